"""Sparse symmetric matrices over the degrees of freedom."""

from typing import Any

from es_mpi.physics.spatial import accumulate
from es_mpi.simd.flow import Array, array
from es_mpi.simd.program import Scalar, is_zero

Matrix = list[dict[int, Scalar]]
"""The lower triangle: for each row, its entries by column."""


class Row(dict[int, Any]):
    """A sparse vector: its entries by index."""

    def dot(self, vector: Array) -> Scalar:
        return accumulate(0.0, self.values(), vector[list(self)])

    def plus(self, other: "Row", factor: Scalar = 1.0) -> "Row":
        return Row(self | {i: self.get(i, 0.0) + entry * factor for i, entry in other.items()})

    def add_to(self, vector: Array, factor: Scalar) -> None:
        for i, entry in self.items():
            vector[i] = vector[i] + entry * factor


def empty(size: int) -> Matrix:
    return [{} for _ in range(size)]


def add_outer(matrix: Matrix, row: Row, factor: Scalar) -> None:
    """Adds factor · row · rowᵀ, in place."""
    for i, entry in row.items() if not is_zero(factor) else ():
        for j in (j for j in row if j <= i):
            matrix[i][j] = matrix[i].get(j, 0.0) + (entry * factor) * row[j]


def add(matrix: Matrix, other: Matrix, factor: float = 1.0) -> Matrix:
    total = [dict(row) for row in matrix]
    for row, more in zip(total, other, strict=True):
        for j, entry in more.items():
            row[j] = row.get(j, 0.0) + entry * factor
    return total


def multiply(matrix: Matrix, vector: Array, start: Array | None = None) -> Array:
    """start + matrix · vector."""
    product: list[Scalar] = [0.0] * len(vector) if start is None else list(start)
    for i, row in enumerate(matrix):
        for j, entry in row.items():
            product[i] = product[i] + entry * vector[j]
            if j != i:
                product[j] = product[j] + entry * vector[i]
    return array(product)


def solve(matrix: Matrix, right: Array) -> Array:
    """By LᵀDL from the leaves to the root, which keeps a tree's sparsity. The matrix is positive definite."""
    size, x = len(right), list(right)
    rows, lower = empty(size), empty(size)
    inverse: list[Scalar] = [0.0] * size
    for k in reversed(range(size)):
        row = rows[k] = {j: entry for j, entry in matrix[k].items() if not is_zero(entry)}
        for m in reversed(range(k + 1, size)):
            if k in rows[m]:
                factor = lower[m][k] = rows[m][k] * inverse[m]
                x[k] = x[k] - factor * x[m]
                for j, entry in rows[m].items():
                    if j <= k:
                        row[j] = row.get(j, 0.0) - factor * entry
        inverse[k] = 1 / row[k]
    for k in range(size):
        x[k] = x[k] * inverse[k]
        for j in sorted(lower[k]):
            x[k] = x[k] - lower[k][j] * x[j]
    return array(x)


def solve_unsymmetric(matrix: Array, right: Array) -> Array:
    """A small dense system whose symmetric part is positive definite, so that it needs no pivoting."""
    if not len(right):
        return right
    row, known = matrix[0, 1:] * (1 / matrix[0, 0]), right[0] * (1 / matrix[0, 0])
    rest = solve_unsymmetric(matrix[1:, 1:] - matrix[1:, :1] * row, right[1:] - matrix[1:, 0] * known)
    return array([accumulate(known, -row, rest), *rest])
