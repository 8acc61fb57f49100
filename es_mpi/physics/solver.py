"""The acceleration that meets the constraints, by Newton's method on MuJoCo's convex problem:

    minimize  ½ aᵀMa − aᵀf + Σ cost(J·a − aref)

The cost is quadratic within each constraint's zone, so a step that leaves all zones as they were is exact. A
lane that has converged stays as it is while the others go on.
"""

from collections.abc import Iterator

import numpy as np

from es_mpi.core import Ints
from es_mpi.physics import linear
from es_mpi.physics.constraints import Group
from es_mpi.physics.contact_costs import ContactCosts
from es_mpi.physics.contact_list import ContactList
from es_mpi.physics.laws import Law, along_a_line
from es_mpi.physics.linear import Matrix
from es_mpi.physics.spatial import accumulate, choose
from es_mpi.simd.flow import Array, loop, variable, variables, when
from es_mpi.simd.functions import any_of, largest_size, maximum, where
from es_mpi.simd.operations import MASK
from es_mpi.simd.program import Scalar, current

MOST_ITERATIONS, MOST_TRIALS = 60, 20
BOLD_ITERATIONS = 3
"""The first steps are taken whole. That finds the zones in fewer steps, but may go round in circles. On
elliptic cones it takes more."""
FLAT_ENOUGH = 0.1
"""A line search ends where the slope is this share of its first."""
NEGLIGIBLE = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-9}
"""A step of this size, relative to the acceleration, is the last."""
NEARLY_EXACT = {np.dtype(np.float32): 5e-4, np.dtype(np.float64): 1e-6}
"""So is one of this size that leaves no zone. Newton's method then squares the error, except near a cone's
tip."""

LEAST_SHARE = 0.01
"""No tree's acceleration counts as less than this share of the largest, whose rounding reaches it."""
Residuals = dict[int, Array]
"""By the constraint's id."""


class _Newton:
    """The step from one acceleration, in the lanes that need one."""

    def __init__(
        self,
        mass: Matrix,
        force: Array,
        constraints: Group,
        costs: ContactCosts | None,
        qacc: Array,
        lanes: Scalar,
    ) -> None:
        self._mass, self._constraints, self._costs = mass, constraints, costs
        self._inertial = linear.multiply(mass, qacc, -force)
        self._residuals: Residuals = {}
        self._changes: Residuals = {}
        touched = {
            (i, j) for each in constraints.everything() for i in each.dofs for j in each.dofs if j <= i
        }
        hessian = {
            (i, j): variable(mass[i].get(j, 0.0))
            for i, j in sorted(touched | (costs.pattern if costs else set()))
        }
        gradient = variables(self._inertial)
        for constraint in constraints.for_lanes(lanes):
            residual = self._residuals[id(constraint)] = constraint.residual(qacc)
            response, columns = constraint.law.respond(residual), constraint.jacobian.T
            for count, (i, column) in enumerate(zip(constraint.dofs, columns, strict=True), start=1):
                gradient[i].set(accumulate(gradient[i].get(), column, response.gradient))
                pulled = response.hessian @ column
                for j, other in zip(constraint.dofs[:count], columns, strict=False):
                    hessian[i, j].set(accumulate(hessian[i, j].get(), pulled, other))
        if costs:
            contacts = costs.contacts
            with when(contacts.count.get() > 0):
                accelerations = contacts.motions("bodies.acceleration", qacc)
                for slot in contacts.each(lanes):
                    contacts.slots.write(
                        slot.index, residual=(residual := contacts.residual(slot, accelerations))
                    )
                    costs.add(slot, slot.law.respond(residual))
                costs.project(gradient, hessian)

        def matrix() -> Matrix:
            entries = [dict(row) for row in mass]
            for (i, j), cell in hessian.items():
                entries[i][j] = cell.get()
            return entries

        if costs and costs.links:
            self.step = costs.newton_step(matrix, gradient, lanes)
        else:
            self.step = linear.solve(matrix(), -gradient.get())
        self._gradient = gradient.get()
        self.leaves_a_zone, self.is_curved = self._check_zones(lanes)

    def _along_the_step(self, lanes: Scalar, first: bool = False) -> Iterator[tuple[Law, Array, Array]]:
        """Each constraint's law and residual, and its change, which the `first` time computes."""
        for constraint in self._constraints.for_lanes(lanes):
            if first:
                self._changes[id(constraint)] = constraint.jacobian @ self.step[constraint.dofs]
            yield constraint.law, self._residuals[id(constraint)], self._changes[id(constraint)]
        if self._costs:
            contacts, slots = self._costs.contacts, self._costs.contacts.slots
            with when(contacts.count.get() > 0):
                motions = contacts.motions("bodies.acceleration", self.step) if first else None
                for slot in contacts.each(lanes):
                    if motions:
                        slots.write(slot.index, change=(change := slot.along_rows(motions)))
                    else:
                        change = slots.read(slot.index, "change")[: slot.dimension]
                    yield slot.law, slots.read(slot.index, "residual")[: slot.dimension], change

    def _check_zones(self, lanes: Scalar) -> tuple[Scalar, Scalar]:
        """Whether the step leaves a zone, and whether it is on the side of a cone."""
        leaves, curved = variable(False, MASK), variable(False, MASK)
        for law, residual, change in self._along_the_step(lanes, first=True):
            before, after = law.respond(residual), law.respond(residual + change)
            crossed = any_of(a ^ b for a, b in zip(before.zone, after.zone, strict=True))
            leaves.set(leaves.get() | crossed)
            curved.set(curved.get() | before.curved)
        return leaves.get(), curved.get()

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
            for law, residual, change in self._along_the_step(searching.get()):
                rise, bend = along_a_line(law, residual + change * at, change)
                slope.add(rise)
                curvature.add(bend)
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


def _exceeds(step: Array, share: float, qacc: Array, trees: Ints) -> Scalar:
    """Each tree is held to its own acceleration, or an arm's would hide the error of a ball beside it."""
    least = maximum(largest_size(qacc) * LEAST_SHARE, 1.0) if trees.any() else 1.0
    return any_of(
        largest_size(step[trees == tree]) > maximum(largest_size(qacc[trees == tree]), least) * share
        for tree in np.unique(trees)
    )


def solve(
    mass: Matrix,
    force: Array,
    constraints: Group,
    contacts: ContactList | None,
    warm_start: Array,
    busy: Scalar,
    is_bold: bool,
    trees: Ints,
) -> Array:
    """`trees` numbers the kinematic tree of each degree of freedom."""
    if not (constraints.members or contacts):
        return linear.solve(mass, force)
    costs = ContactCosts(contacts) if contacts else None
    qacc, unsettled, iterations = variables(warm_start), variable(busy, MASK), variable(0.0)
    with loop() as again:
        start, stepping = qacc.get(), unsettled.get()
        newton = _Newton(mass, force, constraints, costs, start, stepping)
        now, dtype = qacc.get(), current().dtype
        is_inexact = newton.leaves_a_zone & _exceeds(newton.step, NEGLIGIBLE[dtype], now, trees)
        is_inexact |= newton.is_curved & _exceeds(newton.step, NEARLY_EXACT[dtype], now, trees)
        iterations.add(1.0)
        unsettled.set(stepping & is_inexact & (iterations.get() < MOST_ITERATIONS))
        share, needed = (
            variable(1.0),
            unsettled.get() & (iterations.get() > (BOLD_ITERATIONS if is_bold else 0)),
        )
        with when(needed, rare=is_bold):
            share.set(newton.search_line(needed))
        qacc.set(choose(stepping, qacc.get() + newton.step * share.get(), qacc.get()))
        again.set(unsettled.get())
    return qacc.get()
