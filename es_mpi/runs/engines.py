"""Chooses the engine that runs an environment's episodes."""

from collections.abc import Callable
from functools import cached_property

from es_mpi.core import InputError
from es_mpi.envs.episodes import GymnasiumProblem
from es_mpi.envs.own import OwnEnvironment
from es_mpi.lanes.compiled import CompiledBuiltIn, CompiledOwn, probe
from es_mpi.lanes.engine import LaneProblem
from es_mpi.lanes.one_lane import OneLane
from es_mpi.problems.problem import Problem, Trial
from es_mpi.tasks.table import find_task
from es_mpi.tasks.task import Unsupported

ENGINES = ("simd", "compiled", "gymnasium")
"""From the fastest."""


class Engines:
    """Each stands or falls by its own trial. `try_out` checks an environment that runs in Python."""

    def __init__(self, plain: GymnasiumProblem, precision: str, try_out: Callable[[], Trial]) -> None:
        self._plain, self._precision, self._try_out = plain, precision, try_out
        self._own = plain.env.unwrapped if isinstance(plain.env.unwrapped, OwnEnvironment) else None

    def choose(self, engine: str) -> tuple[Problem | None, dict[str, Unsupported]]:
        """That engine or, for `auto`, the fastest that is right. With those that were refused."""
        refusals: dict[str, Unsupported] = {}
        for name in ENGINES if engine == "auto" else [engine]:
            try:
                return self._make(name), refusals
            except Unsupported as refusal:
                refusals[name] = refusal
        return None, refusals

    def _make(self, name: str) -> Problem:
        """Raises `Unsupported` with every reason against it."""
        if name == "gymnasium":
            return self._gymnasium
        if isinstance(rules := self._rules, Unsupported):
            raise Unsupported(*rules.args, *(self._physics_obstacles() if name == "simd" else ()))
        lane, reference = rules
        if name == "compiled":
            return CompiledOwn(reference, lane) if self._own else CompiledBuiltIn(reference, lane)
        if not self._own:
            try:
                reference = CompiledBuiltIn(reference, lane)  # the same episodes, sooner
            except Unsupported:
                reference = self._gymnasium
        return LaneProblem(reference, lane.task, self._precision)

    def _physics_obstacles(self) -> list[str]:
        if not self._own:
            return []
        from es_mpi.physics import support

        return support.obstacles(self._own.model)

    @cached_property
    def _gymnasium(self) -> GymnasiumProblem:
        plain = self._plain
        return GymnasiumProblem(plain.env, plain.architecture, plain.step_limit, trial=self._try_out())

    @cached_property
    def _rules(self) -> tuple[OneLane, GymnasiumProblem] | Unsupported:
        """What both fast engines need: the task's traced rules, and the environment that they stand for."""
        plain, architecture = self._plain, self._plain.architecture
        if architecture.is_own:
            return Unsupported("a policy of your own runs in Python")
        trial = self._gymnasium.trial if self._own else plain.trial  # it names a user's mistakes best
        try:
            make_task = find_task(plain.env)
            if not self._own:
                probe(plain)
            lane = OneLane(make_task(), architecture.inputs, len(architecture.actions.table))
            if not self._own:
                return lane, plain
            from es_mpi.lanes.witness import Witness  # which loads MuJoCo

            (witness := Witness(plain.env, lane)).try_out()
        except Unsupported as reasons:
            return reasons
        return lane, GymnasiumProblem(witness, architecture, plain.step_limit, trial=trial)

    def notes(self) -> list[str]:
        """Where a user's task is not what its author may think."""
        if not self._own:
            return []
        rules = vars(self).get("_rules")
        of_rules = rules[0].task.methods.note if isinstance(rules, tuple) else ""
        return list(filter(None, [of_rules, self._own._es_mpi.solver_note]))


def choose_engine(
    plain: GymnasiumProblem, engine: str, precision: str, try_out: Callable[[], Trial]
) -> Problem:
    """`auto` notes why it passed a faster one over. Any other choice must be met."""
    engines = Engines(plain, precision, try_out)
    problem, refusals = engines.choose(engine)
    if problem is None:
        raise InputError(f"problem.engine = {engine} is not possible: {refusals[engine]}")
    problem.engine_note = "; ".join([*map(str, list(refusals.values())[-1:]), *engines.notes()])
    return problem
