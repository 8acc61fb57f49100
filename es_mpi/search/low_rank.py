"""Directions that change each of a network's matrices by a product of low rank (Sarkar et al., 2025).

For a matrix of inputs × outputs, ε = AᵀB/√r, where A is r × inputs and B is r × outputs. A bias gets plain
noise. A direction's factors are one slice of the noise table: layer by layer, A, B and the bias's noise.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from es_mpi.core import Floats, Ints, RunError, seeds
from es_mpi.core.jit import kernel
from es_mpi.search import noise
from es_mpi.search.gaussian import WORTH_SPLITTING
from es_mpi.search.node import Node, filled
from es_mpi.search.population import Points


@kernel
def _add_products(left: Floats, right: Floats, matrix: Floats) -> None:
    """matrix += leftᵀ · right. Every entry adds its terms first to last, however the rows are split."""
    for i in range(len(matrix)):
        row = matrix[i]
        for k in range(len(left)):
            factor, term = left[k, i], right[k]
            for j in range(len(row)):
                row[j] += factor * term[j]


class Layer(NamedTuple):
    """Views of factors, each with their leading axes."""

    left: Floats
    """rank × inputs"""
    right: Floats
    """rank × outputs, and then the bias's noise as one more row."""


class Factoring(NamedTuple):
    """How factors stand for the parameters: each layer's matrix, row by row, and then its bias."""

    matrices: tuple[tuple[int, int], ...]
    """The inputs and outputs of each."""
    bias: bool
    rank: int

    @property
    def size(self) -> int:
        """The factors of one sample."""
        return sum(self.rank * inputs + (self.rank + self.bias) * width for inputs, width in self.matrices)

    @property
    def dim(self) -> int:
        return sum((inputs + self.bias) * width for inputs, width in self.matrices)

    def layers(self, factors: Floats) -> Iterator[Layer]:
        """Of one sample's factors, or of rows of them."""
        first, leading = 0, factors.shape[:-1]
        for inputs, width in self.matrices:
            middle = first + self.rank * inputs
            end = middle + (self.rank + self.bias) * width
            yield Layer(
                factors[..., first:middle].reshape(*leading, self.rank, inputs),
                factors[..., middle:end].reshape(*leading, self.rank + self.bias, width),
            )
            first = end

    def scaled(self, draws: Floats, scales: Floats) -> Floats:
        """Turns rows of standard normal draws into the factors of scale · ε, in place."""
        for left, right in self.layers(draws):
            left *= scales[:, None, None] / math.sqrt(self.rank)
            right[:, self.rank :] *= scales[:, None, None]
        return draws

    def add(self, factors: Floats, total: Floats, worker: int = 0, workers: int = 1) -> None:
        """Adds what the rows of factors stand for, in the worker's part of each layer."""
        for rows, (left, right) in zip(self.parts(total), self.layers(factors), strict=True):
            inputs, width = left.shape[-1], right.shape[-1]
            first, end = (len(rows) * part // workers for part in (worker, worker + 1))
            _add_products(
                np.ascontiguousarray(left.reshape(-1, inputs)[:, first:end]),
                np.ascontiguousarray(right[:, : self.rank].reshape(-1, width)),
                rows[first : min(end, inputs)],
            )
            if first <= inputs < end:
                _add_products(np.ones((len(right), 1)), np.ascontiguousarray(right[:, -1]), rows[inputs:])

    def parts(self, params: Floats) -> Iterator[Floats]:
        """A view of each layer's matrix, with its bias as the last row."""
        first = 0
        for inputs, width in self.matrices:
            yield params[first : (first := first + (inputs + self.bias) * width)].reshape(-1, width)


class Centre(NamedTuple):
    """What the factors of a generation's samples are added to."""

    params: Floats
    factoring: Factoring

    def points(self, factors: Floats) -> Floats:
        points = np.tile(self.params, (len(factors), 1))
        for point, row in zip(points, factors, strict=True):
            self.factoring.add(row[None], point)
        return points


@dataclass(frozen=True)
class Factored:
    """`Points` that can also be had as their factors."""

    centre: Centre
    factors: Points

    def __call__(self, start: int, stop: int) -> Floats:
        return self.centre.points(self.factors(start, stop))


class LowRank:
    """A sampler. A seed index is where a direction's factors start in the noise table."""

    TOGETHER = 64
    """Directions whose factors stay in the cache while they are summed."""

    def __init__(self, factoring: Factoring, seed: int, node: Node) -> None:
        self._factoring, self._seed = factoring, seed
        self._table = noise.make_table(seed, factoring.size, node)
        self._slices = np.lib.stride_tricks.sliding_window_view(self._table, factoring.size)
        self._assemble = node.assembler(factoring.dim)

    def fingerprint(self) -> str:
        return noise.fingerprint(self._table)

    def draw(self, generation: int, count: int) -> Ints:
        return seeds.draw(self._seed, seeds.Stream.DIRECTIONS, generation, count) % len(self._slices)

    def _factors(self, seed_index: Ints, scale: Floats) -> Floats:
        if ((seed_index < 0) | (seed_index >= len(self._slices))).any():  # a log may be damaged
            raise RunError("a seed index lies outside the noise table")
        return self._factoring.scaled(self._slices[seed_index].astype(float), scale)

    def factored(self, params: Floats, seed_index: Ints, scale: Floats) -> Factored:
        return Factored(
            Centre(params, self._factoring),
            lambda start, stop: self._factors(seed_index[start:stop], scale[start:stop]),
        )

    def perturb(self, params: Floats, seed_index: Ints, scale: Floats) -> Floats:
        return self.factored(params, seed_index, scale)(0, len(seed_index))

    def combine(self, seed_index: Ints, weights: Floats) -> Floats:
        factoring, starts, counted = self._factoring, seed_index[weights != 0], weights[weights != 0]

        def fill(total: Floats, worker: int, workers: int) -> None:
            for rows in factoring.parts(total):
                rows[len(rows) * worker // workers : len(rows) * (worker + 1) // workers] = 0.0
            for first in range(0, len(starts), self.TOGETHER):
                some = slice(first, first + self.TOGETHER)
                factoring.add(self._factors(starts[some], counted[some]), total, worker, workers)

        if len(seed_index) * factoring.dim < WORTH_SPLITTING:
            return filled(np.empty(factoring.dim), fill)
        return self._assemble(fill)
