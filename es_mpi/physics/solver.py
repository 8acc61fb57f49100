"""The acceleration that meets the constraints, by Newton's method on MuJoCo's convex problem:

    minimize  ½ aᵀMa − aᵀf + Σ cost(J·a − aref)

The cost is quadratic within each constraint's zone, so a step that leaves all zones as they were is exact. A
lane that has converged stays as it is while the others go on.
"""

import numpy as np

from es_mpi.physics import linear
from es_mpi.physics.constraints import Group
from es_mpi.physics.linear import Matrix
from es_mpi.physics.spatial import accumulate, choose
from es_mpi.simd.flow import Array, loop, variable, variables, when
from es_mpi.simd.functions import any_of, largest_size, maximum, where
from es_mpi.simd.operations import MASK
from es_mpi.simd.program import Scalar, current

MOST_ITERATIONS, MOST_TRIALS = 60, 20
BOLD_ITERATIONS = 3
"""The first steps are taken whole. That finds the zones in fewer steps, but may go round in circles."""
FLAT_ENOUGH = 0.1
"""A line search ends where the slope is this share of its first."""
NEGLIGIBLE = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-9}
"""A step of this size, relative to the acceleration, is the last."""

Residuals = dict[int, Array]
"""By the constraint's id."""


class _Newton:
    """The step from one acceleration, in the lanes that need one."""

    def __init__(self, mass: Matrix, force: Array, constraints: Group, qacc: Array, lanes: Scalar) -> None:
        self._mass, self._constraints = mass, constraints
        self._inertial = linear.multiply(mass, qacc, -force)
        self._residuals: Residuals = {}
        self._changes: Residuals = {}
        touched = {
            (i, j) for each in constraints.everything() for i in each.dofs for j in each.dofs if j <= i
        }
        hessian = {(i, j): variable(mass[i].get(j, 0.0)) for i, j in sorted(touched)}
        gradient = variables(self._inertial)
        for constraint in constraints.for_lanes(lanes):
            residual = self._residuals[id(constraint)] = constraint.residual(qacc)
            response, columns = constraint.law.respond(residual), constraint.jacobian.T
            for count, (i, column) in enumerate(zip(constraint.dofs, columns, strict=True), start=1):
                gradient[i].set(accumulate(gradient[i].get(), column, response.gradient))
                pulled = response.hessian @ column
                for j, other in zip(constraint.dofs[:count], columns, strict=False):
                    hessian[i, j].set(accumulate(hessian[i, j].get(), pulled, other))
        matrix = [dict(row) for row in mass]
        for (i, j), cell in hessian.items():
            matrix[i][j] = cell.get()
        self._gradient = gradient.get()
        self.step = -linear.solve(matrix, self._gradient)
        self.is_inexact = self._leaves_its_zones(lanes)

    def _leaves_its_zones(self, lanes: Scalar) -> Scalar:
        leaves = variable(False, MASK)
        for constraint in self._constraints.for_lanes(lanes):
            residual = self._residuals[id(constraint)]
            change = self._changes[id(constraint)] = constraint.jacobian @ self.step[constraint.dofs]
            before, after = constraint.law.respond(residual), constraint.law.respond(residual + change)
            crossed = any_of(a ^ b for a, b in zip(before.zone, after.zone, strict=True))
            leaves.set(leaves.get() | crossed | before.curved)
        return leaves.get()

    def search_line(self, needed: Scalar) -> Scalar:
        """The share of the step to take: Newton's method on the cost's slope, kept within a bracket."""
        inertial_slope = self._inertial @ self.step
        inertial_curvature = self.step @ linear.multiply(self._mass, self.step)
        share, low, high, trials = variable(1.0), variable(0.0), variable(1.0), variable(0.0)
        searching, flat = variable(needed, MASK), (self._gradient @ self.step) * -FLAT_ENOUGH
        with loop() as again:
            at = share.get()
            slope, curvature = (
                variable(inertial_slope + at * inertial_curvature),
                variable(inertial_curvature),
            )
            for constraint in self._constraints.for_lanes(searching.get()):
                change = self._changes[id(constraint)]
                response = constraint.law.respond(self._residuals[id(constraint)] + change * at)
                slope.set(accumulate(slope.get(), response.gradient, change))
                curvature.set(accumulate(curvature.get(), response.hessian @ change, change))
            too_far, too_short = slope.get() > flat, (slope.get() < -flat) & (at < 1)
            trials.add(1.0)
            searching.set(searching.get() & (too_far | too_short) & (trials.get() < MOST_TRIALS))
            low.set(where(too_short, at, low.get()))
            high.set(where(too_far, at, high.get()))
            guess = at - slope.get() / curvature.get()
            guess = where((low.get() < guess) & (guess < high.get()), guess, (low.get() + high.get()) * 0.5)
            share.set(where(searching.get(), guess, at))
            again.set(searching.get())
        return share.get()


def solve(mass: Matrix, force: Array, constraints: Group, warm_start: Array, busy: Scalar) -> Array:
    if not constraints.members:
        return linear.solve(mass, force)
    qacc, unsettled, iterations = variables(warm_start), variable(busy, MASK), variable(0.0)
    with loop() as again:
        start, stepping = qacc.get(), unsettled.get()
        newton = _Newton(mass, force, constraints, start, stepping)
        matters = largest_size(newton.step) > NEGLIGIBLE[current().dtype] * maximum(
            largest_size(qacc.get()), 1.0
        )
        iterations.add(1.0)
        unsettled.set(stepping & newton.is_inexact & matters & (iterations.get() < MOST_ITERATIONS))
        share, needed = variable(1.0), unsettled.get() & (iterations.get() > BOLD_ITERATIONS)
        with when(needed, rare=True):
            share.set(newton.search_line(needed))
        qacc.set(choose(stepping, qacc.get() + newton.step * share.get(), qacc.get()))
        again.set(unsettled.get())
    return qacc.get()
