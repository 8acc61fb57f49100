"""Traced layers for `search.rank`: the lanes share the centre's weights, and each adds its own factors.

outputs = x · W + (x · Aᵀ) · B, where the bias and its noise are the weights of one more input, which is 1.
Ports: `centre` (shared, in `centre_order`), `weights` (the factors, in `factor_order`) and `layer_inputs`.
"""

from collections.abc import Callable

import numpy as np

from es_mpi.core import Ints
from es_mpi.search.low_rank import Factoring
from es_mpi.simd.flow import Array, array, port, repeat, variables
from es_mpi.simd.indexing import Cursor, SharedCursor
from es_mpi.simd.program import Scalar

TOGETHER = 12
"""Sums that share each load of an input. With more, they would not fit AVX2's registers."""
UNROLLED = 64
"""Inputs in a pass of the inner loop, whose code then stays in the CPU's cache of instructions."""
CHAINS = 4
"""Parts of a dot product that are summed side by side."""


def _by_groups(matrix: Ints) -> list[Ints]:
    return [matrix[:, k : k + TOGETHER].ravel() for k in range(0, matrix.shape[1], TOGETHER)]


def centre_order(factoring: Factoring) -> Ints:
    """The parameters' indices, in the order that they are read."""
    parts = factoring.parts(np.arange(factoring.dim))  # type: ignore[arg-type]
    return np.concatenate([group for part in parts for group in _by_groups(part)])  # type: ignore[arg-type]


def factor_order(factoring: Factoring) -> Ints:
    layers = factoring.layers(np.arange(factoring.size))  # type: ignore[arg-type]
    return np.concatenate([x for left, right in layers for x in (left.ravel(), *_by_groups(right))])  # type: ignore[arg-type]


def _sum_over(count: int, first: int, sums: Array, add: Callable[[Array, Array], Array]) -> Array:
    """`add(sums, some inputs)`, over that many rows of `layer_inputs` from the first."""
    inputs, (passes, rest) = Cursor("layer_inputs", first, first + count), divmod(count, UNROLLED)
    if passes > 1:
        kept = variables(sums)
        with repeat(passes):
            kept.set(add(kept.get(), inputs.read(UNROLLED)))
        return add(kept.get(), inputs.read(rest))
    return add(sums, inputs.read(count))


class SharedLayers:
    """Call it for each layer in turn."""

    def __init__(self, factoring: Factoring) -> None:
        self._rank, self._bias = factoring.rank, int(factoring.bias)
        self._centre = SharedCursor("centre", factoring.dim)
        self._factors = Cursor("weights", 0, factoring.size)

    def _add_shared(self, sums: Array, inputs: Array) -> Array:
        for value in inputs:
            sums = sums + self._centre.read(len(sums)) * value
        return sums

    def _add_own(self, sums: Array, inputs: Array) -> Array:
        for value in inputs:
            sums = sums + self._factors.read(len(sums)) * value
        return sums

    def _add_products(self, sums: Array, inputs: Array) -> Array:
        sums = sums.copy()
        for k, (value, factor) in enumerate(zip(inputs, self._factors.read(len(inputs)), strict=True)):
            sums[k % CHAINS] += factor * value
        return sums

    def __call__(
        self, inputs: list[Scalar], width: int, row: int, finish: Callable[[Scalar], Scalar]
    ) -> Array:
        """`inputs` end with the bias's 1, if any. It keeps outputs in the port `units`, from that row on."""
        count, rank, bias = len(inputs), self._rank, self._bias
        port("layer_inputs", count).set(inputs)
        projections = Cursor("layer_inputs", count, count + rank + bias)
        with repeat(rank):
            projections.write([sum(_sum_over(count - bias, 0, array([0.0] * CHAINS), self._add_products))])
        projections.write([1.0] * bias)

        def units(size: int) -> list[Scalar]:
            sums = _sum_over(count, 0, array([0.0] * size), self._add_shared)
            return [finish(total) for total in _sum_over(rank + bias, count, sums, self._add_own)]

        (whole, rest), written = divmod(width, TOGETHER), Cursor("units", row, row + width)
        if whole:
            with repeat(whole):
                written.write(units(TOGETHER))
        if rest:
            written.write(units(rest))
        return port("units", row + width).get()[row:]
