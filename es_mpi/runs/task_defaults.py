"""Gives a new run on a `MujocoTask` its defaults. Only the built problem can tell that it is one."""

from contextlib import closing

from es_mpi.config.checking import check
from es_mpi.config.schema import Config
from es_mpi.config.task_defaults import with_task_defaults
from es_mpi.problems.problem import Problem
from es_mpi.runs.build import build_problem

Lengths = tuple[int | None, int | None]
"""Of an episode: its telling steps, and all."""


def _lengths(problem: Problem) -> Lengths:
    return problem.telling_steps(), problem.horizon


def _suited(config: Config, telling: int | None, horizon: int | None) -> Config:
    if not telling:
        config.problem.require_training_horizon()
        return config
    stated, directions = config.stated.settings, config.search.directions
    return check(
        with_task_defaults(
            stated,
            directions if isinstance(directions, int) and "directions" in stated.get("search", {}) else None,
            max(config.policy.hidden, default=0),
            None if telling == horizon else telling,
        )
    )


def suited_to_task(config: Config, problem: Problem) -> Config:
    """Where the result differs from `config`, the problem must be built anew."""
    return _suited(config, *_lengths(problem)) if config.stated.leaves_the_search_open else config


def settled(config: Config, seen: dict[str, Lengths]) -> Config:
    """The same, for those who have built no problem. Through `seen`, a sweep builds each only once."""
    if not config.stated.leaves_the_search_open:
        return config
    if (key := repr(config.problem)) not in seen:
        with closing(build_problem(config)) as problem:
            seen[key] = _lengths(problem)
    return _suited(config, *seen[key])
