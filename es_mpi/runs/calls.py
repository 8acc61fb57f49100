"""Turns settings into the parts that guard calls, and into a command's problem."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import threadpoolctl

from es_mpi.config.problem import ProblemSettings
from es_mpi.config.schema import Config
from es_mpi.core import Constants, Floats, InputError
from es_mpi.isolation import isolated
from es_mpi.isolation.commands import CommandProblem
from es_mpi.isolation.failures import Failures
from es_mpi.isolation.kept import KeptCalls
from es_mpi.parallel import launcher
from es_mpi.problems.problem import Problem
from es_mpi.problems.program import Program
from es_mpi.runs.known import trial_points

OnRoot = Callable[[Callable[[], Constants]], Constants]
SHOWN = 30
"""The most coordinates in a message."""


def _show(settings: ProblemSettings, params: Floats) -> str:
    if settings.space:
        return ", ".join(f"{name} = {value!r}" for name, value in settings.space.decode(params).items())
    if settings.env:
        return f"a policy of {len(params):,} parameters"
    return f"x = [{', '.join(map(repr, params[:SHOWN].tolist()))}{', …' if len(params) > SHOWN else ''}]"


def failures(settings: ProblemSettings, folder: Path | None = None, skip: bool = True) -> Failures:
    """`skip=False` overrules the settings. Calls are kept in `folder`, the run's."""
    kept = KeptCalls(folder.absolute(), settings.sense) if folder else None
    return Failures(skip and settings.on_error == "skip", partial(_show, settings), kept)


def isolate(settings: ProblemSettings, build: Callable[[], Problem], failures: Failures) -> Problem:
    def build_on_one_thread() -> Problem:
        problem = build()
        if not launcher.threads_are_set():
            threadpoolctl.threadpool_limits(1)
        return problem

    return isolated.isolate(build_on_one_thread, settings.timeout, failures)


def build_command(settings: ProblemSettings, failures: Failures, constants: Constants | None) -> Problem:
    space = settings.space
    assert settings.command and space
    start = space.encode({})
    examples = {"seed": [0, 2**31 - 1]} | {
        name: [value, *space.parameters[name].extremes()] for name, value in space.decode(start).items()
    }
    program = Program(
        settings.command, examples, settings.templates, settings.result, settings.label, settings.measured
    )
    if unused := [name for name in space.searched if name not in program.names]:
        raise InputError(
            f"the program would never see the parameter {unused[0]}: write {{{unused[0]}}} in "
            "problem.command, or in one of problem.templates"
        )
    return CommandProblem(program, space.decode, start, settings.timeout, failures, constants or {})


def try_out(config: Config, problem: Problem, start: Floats) -> None:
    """For a command whose log does not say where its value stands: one call, or a few where that fails."""
    if isinstance(problem, CommandProblem) and not problem.place:
        problem.try_out(trial_points(config, start))


def share_place(config: Config, problem: Problem, params: Floats, on_root: OnRoot) -> None:
    """Every rank then reads a command's value where rank 0's trial found it."""
    if isinstance(problem, CommandProblem):

        def place() -> Constants:
            try_out(config, problem, params)
            return problem.constants

        problem.adopt(on_root(place))
