"""Rebuilding an update of the size of Salimans et al.'s Humanoid network: its time, and a rank's memory."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import psutil

from benchmarks.common import Figure, train_command
from es_mpi.search import noise
from es_mpi.search.gaussian import Gaussian
from es_mpi.search.node import ALONE

DIM, DIRECTIONS, ROUNDS = 166_000, 1000, 9


def times() -> Iterator[Figure]:
    sampler, table = Gaussian(0, DIM, ALONE), noise.make_table(0, DIM, ALONE)
    starts, weights = sampler.draw(0, DIRECTIONS), np.random.default_rng(0).normal(size=DIRECTIONS)

    def stacked(batch: int) -> np.ndarray:
        return sum(
            weights[first : first + batch].astype(np.float32)
            @ np.stack([table[start : start + DIM] for start in starts[first : first + batch]])
            for first in range(0, DIRECTIONS, batch)
        )

    ways = {
        "ours": lambda: sampler.combine(starts, weights),
        "stacking all": lambda: stacked(DIRECTIONS),
        "stacking 20 at a time": lambda: stacked(20),
    }
    taken = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            began, total = time.perf_counter(), way()
            taken[name].append(time.perf_counter() - began)
            np.testing.assert_allclose(total, ways["ours"](), atol=1e-2)
    ours = statistics.median(taken.pop("ours"))
    for name, seconds in taken.items():
        theirs = statistics.median(seconds)
        words = f"{theirs / ours:.1f}x ({1e3 * ours:.0f} against {1e3 * theirs:.0f} ms)"
        yield Figure(f"against {name} for BLAS", words, "3x", theirs / ours >= 3)


def peak_megabytes(directions: int) -> float:
    settings = [f"problem.dim={DIM}", f"search.directions={directions}", "search.method=openai-es"]
    with tempfile.TemporaryDirectory() as folder:
        command = train_command("sphere", [*settings, "stop.generations=2"], folder, 1)
        process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.002)
    assert process.returncode == 0
    return peak / 1e6


def measure() -> Iterator[Figure]:
    yield from times()
    peak_megabytes(1)  # compiling takes memory too
    few, many = peak_megabytes(10), peak_megabytes(4000)
    words = f"{few:.0f} MB with 10 directions, {many:.0f} MB with 4,000"
    yield Figure("a rank's peak memory, the table included", words, "within 10%", many < 1.1 * few)
