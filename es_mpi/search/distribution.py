"""The distribution that CMA-ES samples, and its update.

Numbered equations are those of Hansen's tutorial (2016, arXiv:1604.00772). *Diagonal decoding* is what
Akimoto and Hansen (2020) add to them: a sample is x = m + σ √C z, where σ is a vector, their σD, which learns
fast, and C holds correlations.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import kernel
from es_mpi.search.linalg import combination, dot, eigen, product, weighted_gram
from es_mpi.search.named import Named
from es_mpi.search.restarts import NOTHING


class Learning(NamedTuple):
    """The rates of C, or of D."""

    c_c: float
    c_1: float
    c_mu: float


class Rates(NamedTuple):
    """The constants for one size of population."""

    weights: Floats
    """By rank, eq. 49 to 53: a row for the mean and σ, one for C and one for D."""
    c_sigma: float
    d_sigma: float
    for_c: Learning
    for_d: Learning
    t_eig: int
    """Iterations between decompositions of C."""
    least_integer: float
    """The least deviation of an integer coordinate, after Marty et al. (2024)."""


@lru_cache(maxsize=16)
def rates(n: int, population: int) -> Rates:
    """Eq. 55 for σ, and diagonal decoding's for C and D, but for the factors of 0.8 to 1.5: mirrored
    orthogonal samples are less noisy."""
    raw = np.array([math.log((population + 1) / (2 * rank)) for rank in range(1, population + 1)])
    best, worst = np.maximum(raw, 0) / raw[raw > 0].sum(), np.minimum(raw, 0) / -raw[raw < 0].sum()
    mu_w, mu_worst = 1 / np.square(best).sum(), 1 / np.square(worst).sum()
    c_sigma = min(1.3 * (mu_w + 2) / (n + mu_w + 5), 1.0)
    d_sigma = 0.8 * (1 + c_sigma + 2 * max(0.0, math.sqrt((mu_w - 1) / (n + 1)) - 1))

    def learning(freedom: float, rank_one: float, rank_mu: float) -> Learning:
        c = 1 / (2 * (freedom / n + 1) * math.sqrt((n + 1) * math.sqrt(n + 1)) + mu_w / 2)
        c_mu = min(rank_mu * (mu_w + 1 / mu_w - 2 + population / (2 * population + 10)) * c, 1 - rank_one * c)
        return Learning(min(1.3 * math.sqrt(mu_w * c) / 2, 1.0), rank_one * c, c_mu)

    both = for_c, for_d = learning(n * (n + 1) / 2, 1.25, 1.5), learning(n, 1.0, 1.0)
    active = [best + worst * min(1 + each.c_1 / each.c_mu, 1 + 2 * mu_worst / (mu_w + 2)) for each in both]
    t_eig = max(1, int(1 / (n * (for_c.c_1 + for_c.c_mu))))
    return Rates(np.array([best, *active]), c_sigma, d_sigma, for_c, for_d, t_eig, min(mu_w / n, 0.2))


@kernel
def _weigh(
    z: Floats, direction: Ints, fitness: Floats, order: Ints, by_rank: Floats
) -> tuple[Floats, Floats]:
    """Each direction's three weights, and their sums before eq. 46 rescaled the negative ones.

    Tied samples share their weights. A failed sample never draws the mean. A pair that ties draws it to one
    side, or it would never leave a point of symmetry, such as a saddle or a corner of the bounds.
    """
    weights, sums, first = np.zeros((3, len(z))), np.zeros(3), 0
    while first < len(order):
        end = first + 1
        while end < len(order) and fitness[order[end]] == fitness[order[first]]:
            end += 1
        for row in range(3):
            w = 0.0
            for rank in range(first, end):
                w += by_rank[row, rank] / (end - first)
            if fitness[order[first]] == NOTHING:
                w = min(w, 0.0)
            for sample in order[first:end]:
                i = direction[sample]
                sums[row] += w
                if row:
                    weights[row, i] += w if w > 0 else w * z.shape[1] / dot(z[i], z[i])
                else:
                    mirror = sample > 0 and direction[sample - 1] == i
                    weights[row, i] += -w if mirror and fitness[sample] != fitness[sample - 1] else w
        first = end
    return weights, sums


@kernel
def _exp(x: Floats) -> Floats:
    """Rounding to float32 hides the last bits of the C library's."""
    return np.array([np.float64(np.float32(math.exp(each))) for each in x])


@kernel
def _correlations(c: Floats, scale: Floats) -> Floats:
    """In place, and exactly symmetric."""
    for i in range(len(c)):
        for j in range(i + 1):
            c[i, j] = c[j, i] = c[i, j] / (scale[i] * scale[j])
    return c


def _cumulate(
    path: Floats, gamma: float, c: float, mu_w: float, step: Floats, h: bool
) -> tuple[Floats, float]:
    """Eq. 43 and 45. γ is the path's variance under random selection."""
    gain = c * (2 - c) * h
    return (1 - c) * path + math.sqrt(gain * mu_w) * step, (1 - c) * (1 - c) * gamma + gain


@dataclass
class Distribution(Named):
    mean: Floats
    sigma: Floats
    root: Floats
    """√C"""
    inverse_root: Floats
    pending: Floats
    """The change to C since it was last decomposed, in the coordinates of z."""
    p_sigma: Floats
    p_c: Floats
    p_d: Floats
    gamma_sigma: float = 0.0
    gamma_c: float = 0.0
    gamma_d: float = 0.0
    condition: float = 1.0
    """Of √C."""

    @classmethod
    def around(cls, mean: Floats, sigma: Floats) -> "Distribution":
        n = len(mean)
        return cls(mean, sigma, np.eye(n), np.eye(n), np.zeros((n, n)), *np.zeros((3, n)))

    def samples(self, z: Floats, sides: int) -> Floats:
        """Eq. 39 and 40. With two sides, each is followed by its mirror."""
        steps = (self.sigma * product(z, self.root)).repeat(sides, axis=0)
        if sides == 2:
            steps[1::2] *= -1
        return self.mean + steps

    def direction_of(self, x: Floats) -> Floats:
        """The z of an injected point, cut to a length that a sample could have (Hansen 2011)."""
        z, n = combination((x - self.mean) / self.sigma, self.inverse_root), len(x)
        return z * min(1.0, (math.sqrt(n) + 2 * n / (n + 2)) / max(math.sqrt(dot(z, z)), 1e-300))

    def update(self, z: Floats, direction: Ints, fitness: Floats, order: Ints, iteration: int) -> None:
        """Sample i lay along `z[direction[i]]`. `order` has the best first."""
        n, r = len(self.mean), rates(len(self.mean), len(fitness))
        (w, w_c, w_d), (total, total_c, total_d) = _weigh(z, direction, fitness, order, r.weights)
        z_w = combination(w, z)
        y_w = combination(z_w, self.root)  # eq. 41
        self.mean = self.mean + self.sigma * y_w / total  # eq. 42
        # From the weights that are left after mirrors have cancelled, so that random selection leaves σ be.
        mu_w = 1 / max(dot(w, w), 1e-300)

        self.p_sigma, self.gamma_sigma = _cumulate(self.p_sigma, self.gamma_sigma, r.c_sigma, mu_w, z_w, True)
        square, chi = dot(self.p_sigma, self.p_sigma), math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
        growth = r.c_sigma / r.d_sigma * (math.sqrt(square) / chi - math.sqrt(self.gamma_sigma))  # eq. 44
        h_sigma = square / self.gamma_sigma < (2 + 4 / (n + 1)) * n
        self.p_c, self.gamma_c = _cumulate(self.p_c, self.gamma_c, r.for_c.c_c, mu_w, y_w, h_sigma)
        self.p_d, self.gamma_d = _cumulate(self.p_d, self.gamma_d, r.for_d.c_c, mu_w, y_w, h_sigma)

        p, (_, c_1, c_mu) = combination(self.p_c, self.inverse_root), r.for_c  # eq. 47
        self.pending = self.pending + (c_1 * (p[:, None] * p) + c_mu * weighted_gram(w_c, z))
        self.pending.reshape(-1)[:: n + 1] -= c_1 * self.gamma_c + c_mu * total_c

        p, (_, c_1, c_mu) = combination(self.p_d, self.inverse_root), r.for_d  # its diagonal, for D
        squares = w_d[:, None] * z * z
        squares[0] -= total_d
        change = c_1 * (p * p - self.gamma_d) + c_mu * squares.cumsum(axis=0)[-1]
        beta = max(1.0, self.condition - 1)  # D learns less as the correlations grow
        self._rescale(_exp(change / (2 * beta)))
        self.sigma *= _exp(np.array([min(growth, 1.0)]))
        if iteration % r.t_eig == 0:
            self._decompose()

    def _rescale(self, factors: Floats) -> None:
        """Changes D. The paths are in its units, and must keep their direction in those of x."""
        self.sigma, self.p_c, self.p_d = self.sigma * factors, self.p_c / factors, self.p_d / factors

    def _decompose(self) -> None:
        """C′ = √C (I + α pending) √C, with its diagonal moved into σ."""
        n, flat = len(self.mean), self.pending.reshape(-1)
        lowest = eigen(self.pending)[0].min() if dot(flat, flat) > 0.75**2 else 0.0  # else none is that large
        alpha = 0.75 / max(-lowest, 0.75)  # no variance falls below a quarter, so C stays positive definite
        c = product(product(self.root, alpha * self.pending + np.eye(n)), self.root)
        scale = np.sqrt(c.diagonal())
        self._rescale(scale)
        values, vectors = eigen(_correlations(c, scale))
        lengths = np.sqrt(np.maximum(values, 0.0))
        lengths = np.maximum(lengths, 3e-8 * lengths.max())  # below this, it is rounding error
        self.root, self.inverse_root = weighted_gram(lengths, vectors), weighted_gram(1 / lengths, vectors)
        self.condition, self.pending = lengths.max() / lengths.min(), np.zeros((n, n))
