"""A model of one generation's time on any number of cores. `bench_scaling` measures its costs, and checks it.

time = the last rank's finish + the allreduce + a rank's part of the rebuild + what every rank repeats
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

LATENCY, BANDWIDTH, MEMORY_BANDWIDTH = 5e-6, 1e9, 100e9
"""Assumed, in seconds and bytes a second: of a message, of the allreduce, and of a node's memory."""


class Costs(NamedTuple):
    """In seconds, on one core."""

    step: float
    episode: float
    """Beside its steps: the perturbed parameters and the reset."""
    rebuild: float
    """The whole sum over the noise."""
    repeated: float
    """Planning, shaping, the optimizer, the checksum and the log."""


def last_finish(seconds: np.ndarray, ranks: int, per_node: int) -> float:
    """Dealt as `World.claim` deals episodes: to the nodes in turn, then to whichever rank is free."""
    free = [[0.0] * min(per_node, ranks - first) for first in range(0, ranks, per_node)]
    for slot, length in enumerate(seconds.tolist()):
        node = free[slot % ranks // per_node]
        heapq.heapreplace(node, node[0] + length)
    return max(map(max, free))


def capped(lengths: np.ndarray, factor: float) -> np.ndarray:
    """Where `problem.horizon_factor` settles, if the policy's lengths stay as they are."""
    played = lengths
    for _ in range(50):
        played = np.minimum(lengths, math.ceil(factor * played.mean()))
    return played


def phases(
    costs: Costs, lengths: np.ndarray, ranks: int, per_node: int, sent: int, read: int, shared: bool = True
) -> dict[str, float]:
    """`sent` is the bytes of the allreduce, and `read` those of the noise that a whole rebuild reads."""
    seconds = costs.episode + costs.step * lengths
    playing, sharers = seconds.sum() / ranks, per_node if shared else 1
    return {
        "episodes": playing,
        "waiting": last_finish(seconds, ranks, per_node) - playing,
        "allreduce": 2 * (LATENCY * math.ceil(math.log2(ranks)) + sent / BANDWIDTH),
        "rebuild": max(costs.rebuild / sharers, read * per_node / sharers / MEMORY_BANDWIDTH),
        "repeated": costs.repeated,
    }


def efficiency(times: dict[str, float]) -> float:
    """The share of the cores' time that goes to episodes."""
    return times["episodes"] / sum(times.values())
