"""Constraints, by the adaptive augmented Lagrangian of Dufossé and Hansen (2021): f + Σ(λg + μg²/2).

An outcome is a row: the fitness, −f, and then the g of each constraint and of each equality.
"""

import math
from dataclasses import dataclass

import numpy as np

from es_mpi.core import Floats
from es_mpi.search.linalg import combination
from es_mpi.search.named import Named

K_1, K_2, DAMPING = 10.0, 5.0, 5.0
MARGIN = 2.0
"""As a share of the interquartile range of g in a population."""
LARGEST = 1e100


def _spread(columns: Floats) -> Floats:
    ordered = np.sort(columns, axis=0)
    between = ordered[-1 - len(ordered) // 4] - ordered[len(ordered) // 4]
    return np.where(between > 0, between, ordered[-1] - ordered[0])


@dataclass
class Lagrangian(Named):
    multipliers: Floats
    """λ"""
    penalties: Floats
    """μ. It is 0 until a population has shown the scales."""
    margins: Floats
    """Added to each g while the best feasible call lags: a descent may near its optimum from outside."""
    last_outcome: Floats
    """At the mean."""
    inequalities: int

    @classmethod
    def first(cls, inequalities: int, conditions: int) -> "Lagrangian":
        zeros = np.zeros(conditions)
        return cls(zeros, zeros, zeros, np.zeros(1 + conditions), inequalities)

    def merit(self, outcomes: Floats) -> Floats:
        """The fitness less the penalties. That of an inequality is constant below g = −λ/μ."""
        g, k = outcomes[:, 1:] + self.margins, self.inequalities
        g[:, :k] = np.maximum(g[:, :k], -self.multipliers[:k] / np.maximum(self.penalties[:k], 1e-300))
        terms = g * (self.multipliers + self.penalties * g / 2)
        return outcomes[:, 0] - combination(np.ones(g.shape[1]), terms.T.copy())

    def scale_to(self, outcomes: Floats, weight: float) -> None:
        """A violation as large as the spread of g in a population costs `weight` times the spread of f."""
        if not self.penalties.all():
            spread = _spread(outcomes)
            size = np.where(spread[1:] > 0, spread[1:], abs(outcomes[0, 1:]))
            scaled = weight * (spread[0] or 1.0) / np.clip(size * size, 1 / LARGEST, LARGEST) * (size > 0)
            self.penalties = np.where(self.penalties > 0, self.penalties, np.minimum(scaled, LARGEST))
            self.last_outcome = outcomes[0]

    def update(self, outcomes: Floats, weights: Floats, dim: int, lags: bool) -> None:
        """From a population, best first. The new mean is not called: its outcome is recombined as it was.
        μ rises while its term is small beside the change in merit, or g barely moves, and else falls."""
        outcome = combination(weights / weights.cumsum()[-1], outcomes)
        g, last_g, mu = outcome[1:] + self.margins, self.last_outcome[1:] + self.margins, self.penalties
        now, before = self.merit(np.array([outcome, self.last_outcome]))
        equality = np.arange(len(g)) >= self.inequalities
        active = equality | (mu * g > -self.multipliers)
        rises = (mu * g * g < K_1 * abs(now - before) / dim) | (K_2 * abs(g - last_g) < abs(last_g))
        chi = float(np.float32(2 ** (1 / math.sqrt(dim))))  # the rounding hides the C library's last bits
        multipliers = self.multipliers + mu * g / DAMPING
        self.multipliers = np.clip(multipliers, np.where(equality, -LARGEST, 0.0), LARGEST)
        factor = np.where(active, np.where(rises, math.sqrt(math.sqrt(chi)), 1 / chi), 1.0)
        self.penalties, self.last_outcome = np.minimum(mu * factor, LARGEST), outcome
        self.margins = np.where(lags & ~equality, MARGIN * _spread(outcomes)[1:], 0.0)
