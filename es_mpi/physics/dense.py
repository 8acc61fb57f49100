"""Positive definite systems to which entries are added by traced addresses, as the links between bodies are.

Each starts as a sparse matrix. An entry's address is `as_row[j] + as_column[i]`, where j ≤ i.
"""

import numpy as np

from es_mpi.physics import linear
from es_mpi.physics.linear import Matrix
from es_mpi.physics.spatial import accumulate, zeros
from es_mpi.simd.flow import Array, array, counting, variable, variables, when
from es_mpi.simd.functions import any_of
from es_mpi.simd.indexing import Rows, Table
from es_mpi.simd.operations import INDEX
from es_mpi.simd.program import Scalar

SIDE = 4
MOST_UNROLLED = 40
"""Degrees of freedom. The code of an `UnrolledSystem` grows with their cube."""


class UnrolledSystem:
    """Entries may be added in the pattern alone. Where none is, the result has the sparse solver's bits."""

    def __init__(self, matrix: Matrix, pattern: set[tuple[int, int]]) -> None:
        size, self._matrix, self._pattern = len(matrix), matrix, sorted(pattern)
        self.entries, self.as_row = Rows("dense.entries", size * size), Table(np.arange(size))
        self.as_column = Table(np.arange(size) * size)
        for i, j in self._pattern:
            self.entries[i * size + j] = matrix[i].get(j, 0.0)

    def solve(self, right: Array) -> Array:
        matrix = [dict(row) for row in self._matrix]
        for i, j in self._pattern:
            matrix[i][j] = self.entries[i * len(matrix) + j][0]
        return linear.solve(matrix, right)


def _forward(lower: Array, vector: Array) -> Array:
    """L⁻¹ · vector, for a unit lower triangle."""
    solved = zeros(SIDE)
    for i in range(SIDE):
        solved[i] = accumulate(vector[i], -lower[i, :i], solved[:i])
    return solved


def _factor(tile: Array) -> tuple[Array, Array]:
    """L, and the inverse of D."""
    lower, inverse = zeros(SIDE, SIDE), zeros(SIDE)
    for i in range(SIDE):
        scaled = _forward(lower, tile[i])[:i]
        lower[i, :i] = scaled * inverse[:i]
        inverse[i] = 1 / accumulate(tile[i, i], -lower[i, :i], scaled)
    return lower, inverse


class TiledSystem:
    """LDLᵀ in square tiles, in loops. The last degree of freedom comes first, which keeps a tree's sparsity.

    A tile that is zero in every lane is skipped. Working on it would subtract exact zeros, so a lane's result
    does not depend on the others.
    """

    def __init__(self, matrix: Matrix) -> None:
        self._size, self._count = len(matrix), -(-len(matrix) // SIDE)
        count, places = self._count, np.arange(len(matrix))[::-1]
        self._tiles = Rows("dense.tiles", count * count, SIDE * SIDE)
        self.entries = Rows("dense.tiles", (count * SIDE) ** 2)
        parts = np.stack(
            [
                places // SIDE * count * SIDE**2 + places % SIDE * SIDE,
                places // SIDE * SIDE**2 + places % SIDE,
            ]
        )
        self.as_row, self.as_column = map(Table, parts)
        with counting(0, count) as i, counting(0, i + 1) as j:
            self._tiles[i * count + j] = zeros(SIDE, SIDE)
        for i, row in enumerate(matrix):
            for j, entry in row.items():
                self.entries[self.as_row[j] + self.as_column[i]] = entry
        for padding in range(len(matrix) % SIDE or SIDE, SIDE):
            self._tiles.write(count * count - 1, [padding * (SIDE + 1)], [1.0])

    def _tile(self, i: Scalar, j: Scalar) -> Array:
        return self._tiles[i * self._count + j].reshape(SIDE, SIDE)

    def solve(self, right: Array) -> Array:
        count, tiles = self._count, self._tiles
        x, scaled = Rows("dense.x", count, SIDE), Rows("dense.scaled", count, SIDE * SIDE)
        # The rows of each column's tiles that are not zero, and how many they are.
        filled, heights = (
            Rows("dense.filled", count * count, uniform=True),
            Rows("dense.heights", count, uniform=True),
        )
        for k, part in enumerate(
            np.concatenate([right[::-1], zeros(count * SIDE - self._size)]).reshape(-1, SIDE)
        ):
            x[k] = part

        with counting(0, count) as k:
            lower, inverse = _factor(self._tile(k, k))
            known, height = _forward(lower, x[k]), variable(0, INDEX)
            tiles[k * count + k], x[k] = lower, known * inverse
            with counting(k + 1, count) as i, when(any_of(self._tile(i, k).ravel())):
                column = array([_forward(lower, row) for row in self._tile(i, k)])
                factors = column * inverse
                tiles[i * count + k], scaled[i], filled[k * count + height.get()] = factors, column, i
                x[i] = [accumulate(entry, -row, known) for entry, row in zip(x[i], factors, strict=True)]
                height.add(1)
                with counting(0, height.get()) as place:
                    j = filled[k * count + place][0]
                    tile, own, other = self._tile(i, j), self._tile(i, k), scaled[j].reshape(SIDE, SIDE)
                    tiles[i * count + j] = [
                        accumulate(tile[a, b], -own[a], other[b]) for a, b in np.ndindex(SIDE, SIDE)
                    ]
            heights[k] = height.get()

        with counting(0, count) as from_end:
            k = count - 1 - from_end
            rest = variables(x[k])
            with counting(0, heights[k][0]) as place:
                i = filled[k * count + place][0]
                known = x[i]
                rest.set(
                    [accumulate(a, -b, known) for a, b in zip(rest.get(), self._tile(i, k).T, strict=True)]
                )
            x[k] = _forward(self._tile(k, k).T[::-1, ::-1], rest.get()[::-1])[::-1]
        return np.concatenate([x[k] for k in range(count)])[self._size - 1 :: -1]
