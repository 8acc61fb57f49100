"""Shaping: from rewards to the weight of each direction, so that the estimate is Σ weight · ε."""

from collections.abc import Callable

import numpy as np

from es_mpi.core import Floats
from es_mpi.search.estimators import Estimator

Shaping = Callable[[Floats, Floats, Estimator, float], Floats]
"""(rewards: directions × signs, centre rewards, estimator, σ) -> weights."""


def centred_ranks(values: Floats) -> Floats:
    """Ranks scaled to [−½, ½]. Ties share their average rank, so a flat reward gives zeros."""
    if len(values) < 2:
        return np.zeros(len(values))
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    average_rank = np.cumsum(sizes) - (sizes + 1) / 2
    return average_rank[group] / (len(values) - 1) - 0.5


def by_utility(fitness: Floats, utilities: Floats) -> Floats:
    """The k-th best sample weighs `utilities[k]`. Tied samples share theirs."""
    _, group, sizes = np.unique(-fitness, return_inverse=True, return_counts=True)
    return (np.add.reduceat(utilities, np.cumsum(sizes) - sizes) / sizes)[group]


def unshaped(rewards: Floats, centre: Floats, estimator: Estimator, sigma: float) -> Floats:
    return estimator.difference(rewards, centre) / (estimator.span * sigma * len(rewards))


def by_rank(rewards: Floats, centre: Floats, estimator: Estimator, sigma: float) -> Floats:
    ranks = centred_ranks(np.concatenate([rewards.ravel(), centre]))
    sides, middle = ranks[: rewards.size].reshape(rewards.shape), ranks[rewards.size :]
    return estimator.difference(sides, middle) / rewards.size


def by_deviation(rewards: Floats, centre: Floats, estimator: Estimator, sigma: float) -> Floats:
    values = np.concatenate([rewards.ravel(), centre])
    if values.min() == values.max():
        return np.zeros(len(rewards))
    # Scaling by a power of two is exact, and keeps the squares of 1e200 or 1e-200 in range.
    exponent = -np.frexp(np.abs(values).max())[1]
    difference = estimator.difference(np.ldexp(rewards, exponent), np.ldexp(centre, exponent))
    return difference / (len(rewards) * np.ldexp(values, exponent).std())


def by_deviation_in_groups(rewards: Floats, group: int) -> Floats:
    """Of antithetic pairs. Where episodes differ, only samples that met the same one can be compared."""
    whole = len(rewards) // group * group
    blocks = [rewards[:whole].reshape(-1, group, 2), rewards[None, whole:]]
    weights = []
    for block in (each for each in blocks if each.size):
        values = np.ldexp(block, -np.frexp(np.abs(block).max(axis=(1, 2), keepdims=True))[1])
        deviation = values.reshape(len(values), -1).std(axis=1, keepdims=True)
        weights.append((values[..., 0] - values[..., 1]) / np.where(deviation > 0, deviation, 1.0))
    return np.concatenate(weights, axis=None) / len(rewards)


def keep_top(
    shaping: Shaping, top: int, rewards: Floats, centre: Floats, estimator: Estimator, sigma: float
) -> Floats:
    """Shape only the `top` directions whose better side is highest. Of tied ones, the first are kept."""
    if top >= len(rewards):
        return shaping(rewards, centre, estimator, sigma)
    kept = np.argsort(-rewards.max(axis=1), kind="stable")[:top]
    weights = np.zeros(len(rewards))
    weights[kept] = shaping(rewards[kept], centre, estimator, sigma)
    return weights


SHAPINGS: dict[str, Shaping] = {"none": unshaped, "rank": by_rank, "std": by_deviation}
