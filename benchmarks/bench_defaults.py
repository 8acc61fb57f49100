"""What each of a `MujocoTask`'s defaults is worth, on the two tutorials' tasks, and what short episodes cost.

A return is the last policy's mean over 100 episodes in lanes.
"""

import tempfile
import time
from collections.abc import Iterator

import es_mpi
from benchmarks.common import Figure, ratio
from benchmarks.targets import FIRST_SEED
from es_mpi.config.resolve import resolve
from es_mpi.config.schema import flatten
from es_mpi.runs.task_defaults import settled

TASKS = {"examples.joystick:Joystick": 1e7, "examples.lift:Lift": 3e6}
SEEDS = range(FIRST_SEED, FIRST_SEED + 2)
WITHOUT = {
    "the defaults": (),
    "no groups": ("search.group",),
    "a constant step": ("optimizer.schedule", "optimizer.schedule_generations"),
    "whole episodes": ("problem.training_horizon", "problem.horizon_growth"),
    "a linear policy": ("policy.",),
    "plain ars, as for any environment": (
        "search.",
        "optimizer.",
        "policy.",
        "problem.training",
        "problem.horizon",
    ),
}


def _defaults(task: str) -> dict:
    scoring = {"eval.every": 10**6, "eval.episodes": 100}
    return flatten(settled(resolve(task, scoring | {"stop.steps": TASKS[task]}), {}).to_settings())


def _last_return(settings: dict, seed: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return es_mpi.train(settings | {"seed": seed, "search.method": "ars"}, folder).log.scores[-1]


def _rate(settings: dict, horizon: int) -> float:
    marks = []
    with tempfile.TemporaryDirectory() as folder:
        es_mpi.train(
            settings | {"problem.training_horizon": horizon, "eval.every": 0, "stop.steps": 2e6},
            folder,
            callback=lambda progress: marks.append((progress.steps, time.process_time())),
        )
    return (marks[-1][0] - marks[0][0]) / (marks[-1][1] - marks[0][1])


def short_episodes() -> Iterator[Figure]:
    """With samples that stay near standing, so that both lengths meet the same contacts."""
    still = _defaults(next(iter(TASKS))) | {"search.sigma": 0.003, "optimizer.step_size": 1e-9}
    alone = {key: value for key, value in still.items() if key != "search.group"}
    long = _rate(still, 1000)
    yield ratio("episodes of 60 steps against 1,000", _rate(still, 60), long, None)
    yield ratio("the same with no groups", _rate(alone, 60), long, None)


def measure(*parts: str) -> Iterator[Figure]:
    if "short" in parts or not parts:
        yield from short_episodes()
    for task in TASKS if "parts" in parts or not parts else ():
        defaults = _defaults(task)
        for name, dropped in WITHOUT.items():
            settings = {key: value for key, value in defaults.items() if not key.startswith(dropped)}
            if settings != defaults or not dropped:
                yield Figure(f"{task}, {name}", ", ".join(f"{_last_return(settings, x):.0f}" for x in SEEDS))
