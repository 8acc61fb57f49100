"""Dense linear algebra that is bitwise reproducible, which BLAS and LAPACK are not from one CPU to another.

Inner loops add multiples of one row to another. Those run in vector lanes without reordering any sum.
"""

import math

import numpy as np

from es_mpi.core import Floats
from es_mpi.core.jit import kernel, step_kernel

EPSILON = 2.0**-52


@step_kernel
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for j in range(len(target)):
        target[j] += factor * source[j]


@step_kernel
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@step_kernel
def add_combination(target: Floats, factors: Floats, rows: Floats) -> None:
    """target += factors @ rows"""
    whole = len(factors) // 4 * 4
    for i in range(0, whole, 4):  # four at once, so that the target is read and written less
        a, b, c, d = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(len(target)):
            target[j] += a * rows[i, j] + b * rows[i + 1, j] + c * rows[i + 2, j] + d * rows[i + 3, j]
    for i in range(whole, len(factors)):
        for j in range(len(target)):
            target[j] += factors[i] * rows[i, j]


@kernel
def combination(factors: Floats, rows: Floats) -> Floats:
    """factors @ rows"""
    total = np.zeros(rows.shape[1])
    add_combination(total, factors, rows)
    return total


@kernel
def product(left: Floats, right: Floats) -> Floats:
    """left @ right"""
    total = np.zeros((len(left), right.shape[1]))
    for i in range(len(left)):
        add_combination(total[i], left[i], right)
    return total


@kernel
def weighted_gram(weights: Floats, rows: Floats) -> Floats:
    """Σ weight · row rowᵀ, exactly symmetric."""
    size, factors = rows.shape[1], np.empty(len(weights))
    total = np.zeros((size, size))
    for i in range(size):
        for k in range(len(weights)):
            factors[k] = weights[k] * rows[k, i]
        add_combination(total[i, : i + 1], factors, rows)
        for j in range(i):
            total[j, i] = total[i, j]
    return total


@kernel
def _tridiagonalize(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Householder's reduction, from the last row up: the diagonal, the one beside it, and the rotation."""
    size = len(matrix)
    a, diagonal, beside = matrix.copy(), np.empty(size), np.zeros(size)
    for i in range(size - 1, 0, -1):
        u = a[i, :i]  # becomes the reflection I − uuᵀ, in the row that is no longer needed
        diagonal[i], length, factor = a[i, i], math.sqrt(dot(u, u)), 0.0
        if length > 1e-150:
            beside[i - 1] = -length if u[-1] > 0 else length
            factor = 1 / math.sqrt(length * (length + abs(u[-1])))
        u[-1] -= beside[i - 1]
        for j in range(i):
            u[j] *= factor
        p = np.zeros(i)
        add_combination(p, u, a)
        add_multiple(p, -dot(p, u) / 2, u)
        for k in range(i):
            add_multiple(a[k, :i], -u[k], p)
            add_multiple(a[k, :i], -p[k], u)
    diagonal[0] = a[0, 0]
    rotation = np.zeros((size, size))
    for i in range(size):
        u, p, rotation[i, i] = a[i, :i], np.zeros(i), 1.0
        add_combination(p, u, rotation)
        for k in range(i):
            add_multiple(rotation[k, :i], -u[k], p)
    for i in range(size):
        for j in range(i):
            rotation[i, j], rotation[j, i] = rotation[j, i], rotation[i, j]
    return diagonal, beside, rotation


@kernel
def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Of a symmetric matrix with entries near 1: the eigenvalues, and the eigenvectors, as rows.

    This is the implicit QR iteration with Wilkinson's shift.
    """
    diagonal, beside, vectors = _tridiagonalize(matrix)
    last = len(matrix) - 1
    for _ in range(30 * len(matrix)):  # it takes about two for each, but never ends on NaN
        first = last
        while first and abs(beside[first - 1]) > EPSILON * (abs(diagonal[first - 1]) + abs(diagonal[first])):
            first -= 1
        if first == last:
            if (last := last - 1) <= 0:
                break
            continue
        half, corner = (diagonal[last - 1] - diagonal[last]) / 2, beside[last - 1]
        reach = math.copysign(math.sqrt(half * half + corner * corner), half)
        x, bulge = diagonal[first] - diagonal[last] + corner * corner / (half + reach), beside[first]
        for k in range(first, last):
            length = math.sqrt(x * x + bulge * bulge)
            c, s = (x / length, bulge / length) if length else (1.0, 0.0)
            if k > first:
                beside[k - 1] = length
            upper, between, lower = diagonal[k], beside[k], diagonal[k + 1]
            diagonal[k] = c * c * upper + 2 * c * s * between + s * s * lower
            diagonal[k + 1] = s * s * upper - 2 * c * s * between + c * c * lower
            beside[k] = x = c * s * (lower - upper) + (c * c - s * s) * between
            if k + 1 < last:
                bulge = s * beside[k + 1]
                beside[k + 1] *= c
            for j in range(len(matrix)):
                one, other = vectors[k, j], vectors[k + 1, j]
                vectors[k, j], vectors[k + 1, j] = c * one + s * other, c * other - s * one
    return diagonal, vectors


@kernel
def cholesky(matrix: Floats, ridge: float) -> Floats:
    """U, with UᵀU = a positive semidefinite matrix whose diagonal is raised by the share `ridge`.

    An unknown on which nothing depends gets a pivot so large that `solve` leaves it at 0.
    """
    size = len(matrix)
    u, factors = np.zeros((size, size)), np.empty(size)
    for i in range(size):
        row = u[i]
        for j in range(size):
            row[j] = matrix[i, j]
        for k in range(i):
            factors[k] = -u[k, i]
        add_combination(row, factors[:i], u)
        least = ridge * matrix[i, i]
        pivot = math.sqrt(max(row[i], 0.0) + least) if least > 0 else 1e300
        for j in range(size):
            row[j] = row[j] / pivot if j > i else 0.0
        row[i] = pivot
    return u


@kernel
def solve(u: Floats, right: Floats) -> Floats:
    """X with UᵀUX = right."""
    x = right.T.copy()
    for column in x:
        for i in range(len(u)):
            column[i] /= u[i, i]
            add_multiple(column[i + 1 :], -column[i], u[i, i + 1 :])
        for i in range(len(u) - 1, -1, -1):
            column[i] = (column[i] - dot(u[i, i + 1 :], column[i + 1 :])) / u[i, i]
    return x.T.copy()
