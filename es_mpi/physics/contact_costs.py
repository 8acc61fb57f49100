"""What the list of contacts adds to the solver's gradient and Hessian, with no Jacobian.

A contact with the world acts on its body as more inertia would: a 6 × 6 matrix. Those are summed up the tree
as composite inertias are, so the Hessian keeps its sparsity. Contacts between two moving bodies make a link.
Its matrix is projected on the degrees of freedom between the two, and needs the dense solver.

A body's sums are about its own position. About the tree's origin, float32 would lose a fingertip's.
"""

from collections.abc import Callable
from itertools import combinations_with_replacement, pairwise

import numpy as np

from es_mpi.core import Ints
from es_mpi.physics import linear
from es_mpi.physics.contact_list import MOST_SLOTS, ContactList, Slot, unit_wrenches
from es_mpi.physics.dense import MOST_UNROLLED, TiledSystem, UnrolledSystem
from es_mpi.physics.laws import Response
from es_mpi.physics.linear import Matrix
from es_mpi.physics.spatial import accumulate, choose, motion_at, wrench_at, zeros
from es_mpi.simd.flow import Array, Cells, any_lane, array, counting, variable, variables, when
from es_mpi.simd.functions import any_of
from es_mpi.simd.indexing import LaneTable, Rows, Table
from es_mpi.simd.operations import INDEX, MASK
from es_mpi.simd.program import Cell, Scalar

_UPPER = np.triu_indices(6)
_WIDTH = 6 + len(_UPPER[0])


def _packed(wrench: Array, matrix: Array, point: Array) -> Array:
    """Both about that point."""
    for _ in range(2):
        matrix = array([wrench_at(point, row) for row in matrix]).T
    return np.concatenate([wrench_at(point, wrench), matrix[_UPPER]])


def _unpacked(record: Array) -> tuple[Array, Array]:
    matrix = zeros(6, 6)
    matrix[_UPPER] = matrix[_UPPER[::-1]] = record[6:]
    return record[:6], matrix


class Links:
    """The pairs of moving bodies that touch. Each is one run of slots, and has a row of the sums."""

    def __init__(self, contacts: ContactList, kinds: Ints, first_row: int) -> None:
        """`kinds` are the pairs of rows of `contacts.bodies` that can."""
        self._contacts, self._first_row, model = contacts, first_row, contacts.scene.model
        self._bodies, self._columns, self.pattern = Table(kinds[:, 0]), [], set[tuple[int, int]]()
        ends = [0]
        for body, other in kinds.tolist():
            own, others = (set(model.chain[contacts.bodies[row]]) for row in (body, other))
            dofs = sorted(own ^ others)  # the shared ones cancel
            self._columns += [(dof, body, 1) if dof in own else (dof, other, -1) for dof in dofs]
            self.pattern |= {(i, j) for j, i in combinations_with_replacement(dofs, 2)}
            ends.append(len(self._columns))
        self._spans, self._longest = (
            Table([(a, b, (b - a) * (b - a + 1) // 2) for a, b in pairwise(ends)]),
            int(max(np.diff(ends))),
        )
        self._kinds = Rows("links.kinds", min(len(kinds), MOST_SLOTS), uniform=True)
        self.count, self._last, self.lanes = variable(0, INDEX), variable(-1, INDEX), variable(False, MASK)

    def row_for(self, kind: Scalar, present: Scalar) -> Scalar:
        """Of the next slot."""
        with when(kind != self._last.get()):
            self._kinds[self.count.get()] = kind
            self.count.add(1)
        self._last.set(kind)
        self.lanes.set(self.lanes.get() | present)
        return self.count.get() + (self._first_row - 1)

    def prepare(self) -> None:
        contacts, kinematics = self._contacts, self._contacts.kinematics
        with when(self.count.get() > 0):
            self._axes = LaneTable("links.axes", kinematics.axis)
            origins = [kinematics.origin[body] - contacts.origin for body in contacts.bodies]
            self._origins = LaneTable("links.origins", origins)

    def add_to(self, sums: Rows, system: UnrolledSystem | TiledSystem, gradient: Array) -> Array:
        """J is the axes that move the body, less those that move the other. Returns the new gradient."""
        total, entries = Rows("links.gradient", len(gradient)), system.entries
        for dof, entry in enumerate(gradient):
            total[dof] = entry
        columns, pulled = (Rows(f"links.{name}", self._longest, 6) for name in ("columns", "pulled"))
        places, (dofs, owners, signs) = (
            Rows("links.places", self._longest, 2, uniform=True),
            np.array(self._columns).T,
        )
        with counting(0, self.count.get()) as link:
            kind, row = self._kinds[link][0], link + self._first_row
            first, last, products = self._spans[kind]
            with when(any_of(np.diag(_unpacked(sums[row])[1])) | any_of(sums[row][3:6])):
                with counting(first, last) as k:
                    (wrench, matrix), dof = _unpacked(sums[row]), Table(dofs)[k]
                    lever = self._contacts.positions[self._bodies[kind]] - self._origins[Table(owners)[k]]
                    column = motion_at(lever, self._axes[dof]) * Table(1.0 * signs)[k]
                    columns[k - first], pulled[k - first] = column, matrix @ column
                    places[k - first] = system.as_column[dof], system.as_row[dof]
                    total[dof] = accumulate(total[dof][0], column, wrench)
                with counting(0, products) as product:
                    i, j = Table(np.transpose(np.tril_indices(self._longest)))[product]
                    address = places[i][0] + places[j][1]
                    entries[address] = accumulate(entries[address][0], columns[j], pulled[i])
        return np.concatenate([total[dof] for dof in range(len(gradient))])


class ContactCosts:
    """Its sums are zero between uses."""

    def __init__(self, contacts: ContactList) -> None:
        self.contacts, model = contacts, contacts.scene.model
        kinds, kind = np.unique(contacts.ends[:, ::-1], axis=0, return_inverse=True)  # the world's first
        with_world = [contacts.bodies[body] for other, body in kinds if not other]
        self._tree = sorted({int(model.dof_bodyid[dof]) for body in with_world for dof in model.chain[body]})
        """The carriers that the sums pass through."""
        self._row = {body: row for row, body in enumerate(dict.fromkeys([*contacts.bodies, *self._tree]))}
        self.pattern = {
            (i, j) for body in self._tree for i in model.chain[body] for j in model.chain[body] if j <= i
        }
        """The entries of the Hessian that contacts with the world add to."""
        linking = kinds[len(with_world) :, ::-1]
        self.links = links = Links(contacts, linking, len(self._row)) if len(linking) else None
        self._sums = Rows("costs.sums", len(self._row) + min(len(linking), MOST_SLOTS), _WIDTH)
        self._in_use = Rows("costs.in_use", len(self._row) + MOST_SLOTS, uniform=True)
        self._target = Rows("costs.target", MOST_SLOTS, uniform=True)
        with counting(0, contacts.count.get()) as slot:
            pair = contacts.pairs[slot][0]
            self._target[slot], other = Table(contacts.ends)[pair]
            if links:
                with when(other > 0):
                    present = contacts.slots.read(slot, "present")[0] > 0
                    self._target[slot] = links.row_for(Table(kind.ravel() - len(with_world))[pair], present)
        if links:
            links.prepare()

    def add(self, slot: Slot, response: Response) -> None:
        unit, target = unit_wrenches(slot.frame, slot.dimension), self._target[slot.index][0]
        record = _packed(response.gradient @ unit, unit.T @ (response.hessian @ unit), -slot.levers[0])
        self._sums[target], self._in_use[target] = self._sums[target] + record, 1

    def project(self, gradient: Cells, hessian: dict[tuple[int, int], Cell]) -> None:
        """Adds the contacts with the world."""
        kinematics, model = self.contacts.kinematics, self.contacts.scene.model
        for body in reversed(self._tree):
            row, position = self._row[body], kinematics.pose[body].position
            own = [dof for dof in model.chain[body] if model.dof_bodyid[dof] == body]
            inherited = model.chain[body][: -len(own)]
            with when(self._in_use[row][0] != 0):
                wrench, matrix = _unpacked(self._sums[row])
                self._sums[row], self._in_use[row] = zeros(_WIDTH), 0
                axes = [kinematics.axis_about(dof, position) for dof in own]
                for count, (i, axis) in enumerate(zip(own, axes, strict=True), start=1):
                    gradient[i].set(accumulate(gradient[i].get(), axis, wrench))
                    pulled = matrix @ axis
                    for j, other in zip(own[:count], axes, strict=False):
                        hessian[i, j].set(accumulate(hessian[i, j].get(), other, pulled))
                    for j in inherited:
                        hessian[i, j].set(
                            accumulate(hessian[i, j].get(), kinematics.axis[j], wrench_at(-position, pulled))
                        )
                if inherited:
                    parent = model.dof_bodyid[inherited[-1]]
                    above, shift = self._row[parent], kinematics.pose[parent].position - position
                    self._sums[above], self._in_use[above] = (
                        self._sums[above] + _packed(wrench, matrix, shift),
                        1,
                    )

    def newton_step(self, matrix: Callable[[], Matrix], gradient: Cells, lanes: Scalar) -> Array:
        """With the links added. `matrix` reads the Hessian anew, in whichever branch."""
        links, size = self.links, len(gradient.cells)
        assert links
        step, linked, is_tiled = variables(zeros(size)), links.lanes.get() & lanes, size > MOST_UNROLLED
        with when(lanes & ~linked if is_tiled else ~any_lane(linked)):
            step.set(linear.solve(matrix(), -gradient.get()))
        with when(linked):
            system = TiledSystem(matrix()) if is_tiled else UnrolledSystem(matrix(), links.pattern)
            gradient.set(links.add_to(self._sums, system, gradient.get()))
            step.set(choose(linked if is_tiled else True, system.solve(-gradient.get()), step.get()))
            with counting(len(self._row), len(self._row) + links.count.get()) as row:
                self._sums[row] = zeros(_WIDTH)
        return step.get()
