"""What `search.rank` does to speed, on the joystick task of ES_MPI_ROBOTS' Go1, and to learning.

Parts: `speed` and `learning`.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np

from benchmarks import joystick, robots
from benchmarks.common import Figure
from es_mpi.config.compose import compose_strategy
from es_mpi.config.resolve import resolve
from es_mpi.runs import build
from es_mpi.runs.ranks import Ranks
from es_mpi.search.advance import first_state
from es_mpi.storage.records import Checkpoint
from es_mpi.training.startup import assemble

MODEL = "corpus/playground.go1-feetonly-flat"
SEARCH = {"search.directions": 64, "search.sigma": 0.02, "optimizer.step_size": 0.002}
LARGE = {"policy.hidden": [512, 256, 128]}
SMALL = {"policy.hidden": [32, 32]}
RANKS = {"rank 1": {"search.rank": 1}, "rank 4": {"search.rank": 4}, "full rank": {}}
TARGET = 0.55
TASKS = {
    "Hopper-v5": (8_000_000, {}),
    "HalfCheetah-v5": (3_000_000, {"search.method": "openai-es", "problem.training_horizon": 300}),
}
"""The steps to train for, and what differs from the preset."""


def begin(config, problem):
    strategy = compose_strategy(config, problem.dim, spaces=problem.spaces)
    start = build.starting_point(config, problem)
    state = first_state(strategy, start.params, start.observation_stats)
    return assemble(config, strategy, problem, Ranks()), Checkpoint(state)


def in_lanes(config):
    return closing(build.choose_engine(config, build.build_problem(config)))


def speed() -> Iterator[Figure]:
    """Whole generations, update included, in turns so that all meet the same load."""
    task = {"problem.kwargs.xml_file": str(robots.model_file(MODEL)), "problem.training_horizon": 500}
    cases = {"linear": {}} | {f"512-256-128, {name}": LARGE | rank for name, rank in RANKS.items()}
    runs, totals = {}, {name: np.zeros(2) for name in cases}
    with ExitStack() as stack:
        for name, settings in cases.items():
            config = resolve(
                f"{joystick.__file__}:Joystick", task | SEARCH | settings | {"problem.engine": "simd"}
            )
            runs[name] = begin(config, stack.enter_context(in_lanes(config)))
        for turn in range(5):
            for name, (generation, before) in runs.items():
                began = time.process_time()
                runs[name] = generation, (after := generation.run(before)[0])
                totals[name] += np.array([after.steps - before.steps, time.process_time() - began]) * (
                    turn > 0
                )
    rates = {name: steps / seconds for name, (steps, seconds) in totals.items()}
    for name, rate in rates.items():
        share = rate / rates["linear"]
        target = (str(TARGET), bool(share >= TARGET)) if name.endswith("rank 1") else ()
        yield Figure(name, f"{rate:,.0f} steps a core-second, {share:.2f} of linear", *target)


def learning() -> Iterator[Figure]:
    """The mean return of the last centre, on 32 whole episodes, for three seeds."""
    for task, (steps, changes) in TASKS.items():
        for name, rank in RANKS.items():
            settings, scores = (
                SMALL | rank | changes | {"problem.engine": "simd", "eval.episodes": 32},
                [],
            )
            with in_lanes(resolve(task, settings)) as problem:
                for seed in (1, 2, 3):
                    generation, checkpoint = begin(resolve(task, settings | {"seed": seed}), problem)
                    while checkpoint.steps < steps:
                        checkpoint = generation.run(checkpoint)[0]
                    episodes = problem.evaluate_alone(generation.evaluation(checkpoint.state))
                    scores.append(f"{episodes['reward'].mean():,.0f}")
            yield Figure(f"{task}, {name}", " / ".join(scores))


def measure(*parts: str) -> Iterator[Figure]:
    for part in (speed, learning):
        if part.__name__ in parts or not parts:
            yield from part()
