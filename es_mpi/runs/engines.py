"""Chooses the engine that runs an environment's episodes."""

from collections.abc import Callable
from functools import cache

from es_mpi.core import InputError
from es_mpi.envs.environments import is_own
from es_mpi.envs.episodes import GymnasiumProblem
from es_mpi.lanes.compiled import CompiledProblem
from es_mpi.lanes.engine import LaneProblem
from es_mpi.problems.problem import Problem, Trial
from es_mpi.tasks.table import find_task
from es_mpi.tasks.task import Unsupported

MOST_IN_MUJOCO = 0.5
"""Where MuJoCo takes over a larger share of the steps, lanes gain nothing."""


def choose_engine(
    plain: GymnasiumProblem, engine: str, precision: str, try_out: Callable[[], Trial]
) -> Problem:
    """`auto` takes the fastest that is right, and notes why it passed a faster one over. Any other choice
    must be met. `try_out` checks an environment that runs in Python."""
    try_out = cache(try_out)

    def gymnasium(note: str) -> GymnasiumProblem:
        return GymnasiumProblem(plain.env, plain.architecture, plain.horizon, note, try_out())

    def compiled(note: str) -> GymnasiumProblem:
        if is_own(plain.env):
            raise Unsupported("a MujocoTask runs on simd or gymnasium")
        return CompiledProblem(plain, find_task(plain.env), note)

    def simd(note: str) -> Problem:
        reference = gymnasium(note) if is_own(plain.env) else compiled(note)
        lanes = LaneProblem(reference, find_task(plain.env), precision)
        if engine == "auto" and (share := lanes.share_in_mujoco) > MOST_IN_MUJOCO:
            raise Unsupported(
                f"shapes that only MuJoCo can collide were near in {share:.0%} of a trial's steps"
            )
        return lanes

    note, engines = "", {"simd": simd, "compiled": compiled}
    for name in engines if engine == "auto" else engines.keys() & {engine}:
        try:
            if plain.architecture.is_own:
                raise Unsupported("a policy of your own runs in Python")
            return engines[name](note)
        except Unsupported as reason:
            if engine != "auto":
                raise InputError(f"problem.engine = {engine} is not possible: {reason}") from None
            note = note or str(reason)
    return gymnasium(note)
