"""The linear and quadratic models of lq-CMA-ES (Hansen 2019), which rank a population in place of most calls.

One is fitted to each column of the outcomes: the fitness, and any constraints.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import kernel
from es_mpi.search.linalg import cholesky, combination, eigen, product, solve, weighted_gram
from es_mpi.search.named import Named

TRUSTED = 0.85
"""Kendall's τ between a model and the latest calls."""
FULL_DIM = 20
"""Beyond this dimension a full quadratic takes too long to fit, and the model has no cross terms."""
MOST_POINTS = 512


def _sizes(dim: int) -> list[int]:
    """The coefficients of the linear, the diagonal and the full model."""
    return [1 + dim, 1 + 2 * dim] + [(dim + 1) * (dim + 2) // 2] * (dim <= FULL_DIM)


@kernel
def _features(u: Floats, count: int) -> Floats:
    """The first `count` of 1, each uᵢ, each uᵢ², and each uᵢuⱼ with j < i."""
    n, features = u.shape[1], np.ones((len(u), count))
    for row in range(len(u)):
        column = 1 + 2 * n
        for i in range(n):
            features[row, 1 + i] = u[row, i]
            if count > 1 + n:
                features[row, 1 + n + i] = u[row, i] * u[row, i]
            for j in range(i if count > 1 + 2 * n else 0):
                features[row, column] = u[row, i] * u[row, j]
                column += 1
    return features


@kernel
def kendall(first: Floats, second: Floats) -> float:
    """A tie counts for nothing, so that a model is never trusted on a plateau."""
    total = 0.0
    for i in range(len(first)):
        for j in range(i):
            total += np.sign(first[i] - first[j]) * np.sign(second[i] - second[j])
    return total / max(len(first) * (len(first) - 1) / 2, 1.0)


class Model(NamedTuple):
    """outcome = base + features(u) · coefficients, where u = (x − centre) · whiten."""

    centre: Floats
    whiten: Floats
    colour: Floats
    """The inverse of `whiten`."""
    base: Floats
    coefficients: Floats

    def predict(self, points: Floats) -> Floats:
        features = _features(product(points - self.centre, self.whiten), len(self.coefficients))
        return self.base + product(features, self.coefficients)

    def optimum(self) -> Floats:
        """Of the fitness. Along an axis on which it has none, one deviation uphill."""
        n, fitted = len(self.centre), np.zeros((len(self.centre) + 1) * (len(self.centre) + 2) // 2)
        fitted[: len(self.coefficients)] = self.coefficients[:, 0]
        fitted /= abs(fitted[1:]).max()
        bend = np.diag(fitted[1 + n : 1 + 2 * n])
        bend[np.tri(n, k=-1, dtype=bool)] = fitted[1 + 2 * n :]
        curvatures, axes = eigen(-bend - bend.T)
        slopes = combination(fitted[1 : 1 + n], axes.T.copy())
        steps = np.where(curvatures > 1e-9 * abs(slopes), slopes / curvatures, np.sign(slopes))
        return self.centre + combination(combination(steps, axes), self.colour)


@dataclass
class Archive(Named):
    """The latest calls that did not fail, the newest first, and what the model made of the population."""

    archived_points: Floats
    archived_outcomes: Floats
    archived: int
    queue: Ints
    """The population's samples, in the order in which they are called."""
    injected: Floats
    """The model's optimum, before folding. It stands in for the population's last sample."""
    injects: bool = False
    misses: int = 0
    """Iterations in a row in which the model was never trusted."""

    @classmethod
    def empty(cls, dim: int, columns: int, population: int) -> "Archive":
        rows = max(2 * _sizes(dim)[-1], min(population, MOST_POINTS), 15)
        return cls(np.zeros((rows, dim)), np.zeros((rows, columns)), 0, np.arange(population), np.zeros(dim))

    def add(self, points: Floats, outcomes: Floats) -> None:
        rows = len(self.archived_points)
        self.archived_points = np.concatenate([points, self.archived_points])[:rows]
        self.archived_outcomes = np.concatenate([outcomes, self.archived_outcomes])[:rows]
        self.archived = min(self.archived + len(points), rows)

    def fit(self, merit: Floats) -> Model:
        """To the best 75% by `merit`, with weights that fall from 20 to 1. It takes the largest model for
        which there are 10% more points than coefficients."""
        sizes = _sizes(self.archived_points.shape[1])
        size = max(each for each in sizes if each == sizes[0] or 1.1 * each <= self.archived)
        kept = (-merit).argsort(kind="stable")[: max(size + 2, math.ceil(0.75 * self.archived))]
        points, outcomes, count = self.archived_points[kept], self.archived_outcomes[kept], len(kept)
        offsets, even = points - points[0], np.full(count, 1 / count)
        deviation = np.sqrt(combination(even, offsets * offsets))
        deviation[deviation == 0] = 1.0
        whiten, colour = np.diag(1 / deviation), np.diag(deviation)
        if (
            size > sizes[1]
        ):  # any axes give the same full model, and these keep the equations well conditioned
            variances, axes = eigen(weighted_gram(even, offsets / deviation))
            lengths = np.sqrt(np.maximum(variances, 1e-15))[:, None]
            whiten, colour = (axes / lengths / deviation).T.copy(), axes * lengths * deviation
        features = _features(product(offsets, whiten), size)
        weights = np.square(20 - 19 * np.arange(count) / max(count - 1, 1))
        factor, weighted = cholesky(weighted_gram(weights, features), 1e-13), features.T.copy() * weights
        coefficients, left = np.zeros((size, outcomes.shape[1])), outcomes - outcomes[0]
        for _ in range(2):  # the second wins back what the normal equations lose to rounding
            coefficients += solve(factor, product(weighted, left - product(features, coefficients)))
        return Model(points[0], whiten, colour, outcomes[0], coefficients)
