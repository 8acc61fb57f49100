"""Iterations, function calls and wall time against the number of directions, on a quadratic."""

import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from es_mpi.config.checking import check
from es_mpi.config.sources import read_overrides
from es_mpi.core import Floats, RunError
from es_mpi.runs.progress import Callback
from es_mpi.studies import figures
from es_mpi.studies.functions import Objective, bowl, racing
from es_mpi.studies.lab import Choice, Lab, Numbers, step_sizes
from es_mpi.training.launching import launch

DIM = 64
GAP_LEFT = 1e-3
CURVATURES = np.linspace(0.1, 1, DIM)
OBJECTIVE: Objective = bowl(CURVATURES)
CALL_SECONDS = 0.001
TIMED_CALLS = 256
"""A timing runs at least this many calls, and two generations."""
PROJECTED_RANKS = (16, 128)


def costly(x: Floats) -> float:
    """The objective, at the price of a short episode."""
    until = time.thread_time() + CALL_SECONDS
    while time.thread_time() < until:
        pass
    return OBJECTIVE.reward(x)


def _race(lab: Lab, directions: int, quick: bool) -> Numbers:
    # Near the longest stable step: the curvature that the mean of m directions meets is 1 + trace / m.
    choices = step_sizes(np.geomspace(0.7, 2.6, 4 if quick else 10) / (1 + CURVATURES.sum() / directions))
    settings = {"search.method": "random-search", "search.directions": directions}
    cap = 30 + 3_000 // directions
    contenders = {
        sampler: racing(OBJECTIVE, settings | {"search.sampler": sampler}, choices, GAP_LEFT, cap)
        for sampler in ("gaussian", "orthogonal")
    }
    return lab.compare(f"m = {directions}", contenders, 1, 3 if quick else 7)


def _seconds_per_generation(lab: Lab, ranks: int, directions: int, chosen: Choice) -> float:
    """Of the training loop on the first ranks, while the others wait."""
    generations = max(TIMED_CALLS // (2 * directions), 2)
    settings = {"problem.function": f"{__name__}:costly", "problem.start": OBJECTIVE.start, "eval.every": 0}
    settings |= {"search.method": "random-search", "search.directions": directions, **chosen}
    config = check(read_overrides(settings | {"stop.generations": 1 + generations}))
    clock: list[float] = []

    class Timer(Callback):
        def advanced(self, checkpoint: object) -> None:
            clock.append(time.perf_counter())

    with lab.first(ranks) as comm:
        if comm is not None:
            with tempfile.TemporaryDirectory(prefix="es-mpi-study-") as folder:
                result = launch(lambda: config, Path(folder), Timer(), comm)
            if not result.finished:
                raise RunError(f"the study was stopped ({result.reason}), and wrote nothing")
    return lab.on_root(lambda: (clock[-1] - clock[0]) / generations)  # the first loads the kernels


def measure(lab: Lab, quick: bool) -> Numbers:
    counts = [1, 8, 64] if quick else [2**power for power in range(10)]
    races = [_race(lab, directions, quick) for directions in counts]
    lab.say("wall time")
    sizes = sorted({lab.size, *(4**power for power in range(int(math.log(lab.size, 4)) + 1))})
    pace = {
        str(ranks): [
            _seconds_per_generation(lab, ranks, directions, race["gaussian"]["chosen"])
            for directions, race in zip(counts, races, strict=True)
        ]
        for ranks in sizes
    }
    timing = {"call_seconds": CALL_SECONDS, "seconds_per_generation": pace}
    return {"dim": DIM, "gap_left": GAP_LEFT, "directions": counts, "iterations": races, "timing": timing}


def _iterations(numbers: Numbers, sampler: str) -> Floats:
    """Directions × seeds."""
    return figures.floats([race[sampler]["values"] for race in numbers["iterations"]])


def _wall_seconds(numbers: Numbers) -> dict[int, Floats]:
    """By ranks: each seed's iterations, at the measured pace."""
    paces = numbers["timing"]["seconds_per_generation"]
    return {int(ranks): _iterations(numbers, "gaussian") * np.c_[pace] for ranks, pace in paces.items()}


def draw(numbers: Numbers, figure: figures.Figure) -> None:
    speedup, calls, wall = figures.panels(figure, 3)
    m = numbers["directions"]
    for sampler in numbers["iterations"][0]:
        iterations = _iterations(numbers, sampler)
        figures.band(speedup, m, np.median(iterations[0]) / iterations, sampler)
        figures.band(calls, m, 2 * np.c_[m] * iterations, sampler)
    figures.theory(speedup, m, m, "m")
    figures.finish(
        speedup, f"Iterations saved, d = {numbers['dim']}", "directions m", "times fewer than m = 1"
    )
    figures.finish(calls, "Function calls", "directions m", f"calls to {numbers['gap_left']:g} of the gap")
    measured, call = _wall_seconds(numbers), numbers["timing"]["call_seconds"]
    for place, (ranks, seconds) in enumerate(measured.items()):
        figures.band(wall, m, seconds, f"P = {ranks}", color=f"C{place + 2}")
    for ranks, dashes in zip(PROJECTED_RANKS, ("--", ":"), strict=True):
        if ranks > max(measured):
            seconds = (
                np.median(_iterations(numbers, "gaussian"), axis=1) * np.ceil(2 * np.array(m) / ranks) * call
            )
            wall.plot(m, seconds, dashes, color="gray", label=f"P = {ranks}, projected")
    figures.finish(wall, f"Wall time, {1000 * call:g} ms a call", "Gaussian directions m", "seconds")


def summarize(numbers: Numbers) -> Iterator[str]:
    wall = _wall_seconds(numbers)
    for place, (directions, race) in enumerate(
        zip(numbers["directions"], numbers["iterations"], strict=True)
    ):
        times = "; ".join(
            f"{figures.median(each[place]):.2f} s on P = {ranks}" for ranks, each in wall.items()
        )
        yield f"{figures.standings(f'm = {directions}, iterations', race)}; {times}"
