"""A model of one generation's time on any number of cores. `bench_scaling` measures its costs, and checks it.

time = the last rank's finish + the allreduce + a rank's part of the rebuild + what every rank repeats
"""

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from es_mpi.core import EPISODE
from es_mpi.lanes.bench import WAITING
from es_mpi.lanes.engine import batch_size
from es_mpi.search.gaussian import WORTH_SPLITTING
from es_mpi.search.results import REPORT

LATENCY, BANDWIDTH, MEMORY_BANDWIDTH, PER_NODE = 5e-6, 1e9, 100e9, 64
"""Assumed: the seconds of a message, the bytes a second of the allreduce and of a node's memory, and its
cores."""

Work = Sequence[np.ndarray]
"""The lengths of a generation's episodes: those of its evaluation, if it has one, and then its samples'."""


class Costs(NamedTuple):
    """In seconds, on one core."""

    step: float
    """Of all lanes together, however few are busy."""
    episode: float
    """Beside its steps: the perturbed parameters and the reset."""
    rebuild: float
    """The part of the update that grows with n: mostly the sum over the noise."""
    repeated: float
    """Planning, the optimizer, the checksum and the log."""


def last_finish(seconds: Sequence[float], ranks: int, per_node: int) -> float:
    """Dealt as `World.claim` deals batches: to the nodes in turn, then to whichever rank is free."""
    free = [[0.0] * min(per_node, ranks - first) for first in range(0, ranks, per_node)]
    for slot, length in enumerate(seconds):
        node = free[slot % ranks // per_node]
        heapq.heapreplace(node, node[0] + length)
    return max(map(max, free))


def batches(work: Work, ranks: int, dim: int) -> list[np.ndarray]:
    sizes = [batch_size(len(each), ranks, dim) for each in work]
    return [
        each[k : k + size] for each, size in zip(work, sizes, strict=True) for k in range(0, len(each), size)
    ]


def vector_steps(batch: np.ndarray, lanes: int) -> float:
    """A lane whose episode has ended takes the next. The last few take turns, and so advance evenly."""
    first, last = np.split(batch, [max(len(batch) - (WAITING + 1) * lanes, 0)])
    if len(last) <= lanes or batch.min() == batch.max():
        return last_finish(batch.tolist(), lanes, lanes)
    level = np.sort(last)[-lanes - 1]  # where no episode waits any more
    return (first.sum() + np.minimum(last, level).sum()) / lanes + last.max() - level


def capped(lengths: np.ndarray, factor: float) -> np.ndarray:
    """Where `problem.horizon_factor` settles, if the policy's lengths stay as they are."""
    played = lengths
    for _ in range(50):
        played = np.minimum(lengths, math.ceil(factor * played.mean()))
    return played


class Job(NamedTuple):
    costs: Costs
    dim: int
    lanes: int
    generations: Sequence[Work]

    def phases(self, ranks: int) -> dict[str, float]:
        """The seconds of a mean generation."""
        each = [self._phases(work, ranks) for work in self.generations]
        return {name: float(np.mean([one[name] for one in each])) for name in each[0]}

    def speed_up(self, ranks: int) -> float:
        return sum(self.phases(1).values()) / sum(self.phases(ranks).values())

    def _phases(self, work: Work, ranks: int) -> dict[str, float]:
        costs, samples, episodes = self.costs, len(work[-1]), sum(map(len, work))
        seconds = [
            costs.step * vector_steps(batch, self.lanes) + costs.episode * len(batch)
            for batch in batches(work, ranks, self.dim)
        ]
        if_full = (costs.step * sum(map(np.sum, work)) / self.lanes + costs.episode * episodes) / ranks
        on_node, noise = min(ranks, PER_NODE), samples // 2 * self.dim
        sharers = on_node if noise >= WORTH_SPLITTING else 1
        sent = EPISODE.itemsize * episodes + REPORT.itemsize * ranks
        return {
            "episodes": if_full,
            "idle lanes": sum(seconds) / ranks - if_full,
            "waiting": last_finish(seconds, ranks, PER_NODE) - sum(seconds) / ranks,
            "allreduce": 2 * (LATENCY * math.ceil(math.log2(ranks)) + (ranks > 1) * sent / BANDWIDTH),
            "rebuild": max(costs.rebuild / sharers, 4 * noise * on_node / sharers / MEMORY_BANDWIDTH),
            "repeated": costs.repeated,
        }
