"""What the list of contacts adds to the solver's gradient and Hessian, with no Jacobian.

A contact with the world acts on its body as more inertia would: a 6 × 6 matrix. Those are summed up the tree
as composite inertias are, so the Hessian keeps its sparsity. Contacts between two moving bodies make a link.
Its matrix is projected on the degrees of freedom between the two, and needs the dense solver.

A body's sums are about its own position. About the tree's origin, float32 would lose a fingertip's.
"""

from itertools import pairwise

import numpy as np

from es_mpi.physics.contact_list import MOST_SLOTS, ContactList, Slot, unit_wrenches
from es_mpi.physics.dense import DenseSystem
from es_mpi.physics.laws import Response
from es_mpi.physics.model import carriers
from es_mpi.physics.spatial import accumulate, motion_at, wrench_at, zeros
from es_mpi.simd.flow import Array, Cells, array, counting, variable, when
from es_mpi.simd.indexing import LaneTable, Rows, Table
from es_mpi.simd.operations import INDEX, MASK
from es_mpi.simd.program import Cell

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


class ContactCosts:
    """Its sums are zero between uses."""

    def __init__(self, contacts: ContactList) -> None:
        self.contacts, self._kinematics, model = contacts, contacts.kinematics, contacts.scene.model
        carrier = carriers(model.source)
        self._parent = {
            body: int(carrier[model.body_parentid[body]]) for body in np.unique(carrier[carrier > 0]).tolist()
        }
        above = {int(model.dof_bodyid[dof]) for body in contacts.bodies for dof in model.chain[body]}
        self._row = {body: row for row, body in enumerate(dict.fromkeys([*contacts.bodies, *sorted(above)]))}
        self.pattern = {
            (i, j) for body in above for i in model.chain[body] for j in model.chain[body] if j <= i
        }
        """The entries of the Hessian that contacts with the world add to."""
        self._kinds, kind = np.unique(contacts.ends, axis=0, return_inverse=True)
        self._kind = Table(kind.ravel())
        """Of each pair: the row of its two bodies in `_kinds`."""
        self.may_link = bool(self._kinds[:, 1].any())
        most_links = min(len(self._kinds), MOST_SLOTS)
        self._sums, self._links = (
            Rows("costs.sums", len(self._row) + most_links, _WIDTH),
            Rows("costs.links", most_links, uniform=True),
        )
        self._in_use, self._target = (
            Rows("costs.in_use", len(self._row), uniform=True),
            Rows("costs.target", MOST_SLOTS, uniform=True),
        )
        self._link_count, self.linked = variable(0, INDEX), variable(False, MASK)
        """The lanes in which two moving bodies touch."""
        with when(contacts.count.get() > 0):
            self._assign_sums()

    def _assign_sums(self) -> None:
        contacts, last = self.contacts, variable(-1, INDEX)
        with counting(0, contacts.count.get()) as slot:
            pair = contacts.pairs[slot][0]
            self._target[slot], other = Table(contacts.ends)[pair]
            with when(other > 0):
                with when(self._kind[pair] != last.get()):
                    self._links[self._link_count.get()] = self._kind[pair]
                    self._link_count.add(1)
                last.set(self._kind[pair])
                self._target[slot] = self._link_count.get() + (len(self._row) - 1)
                self.linked.set(self.linked.get() | (contacts.slots.read(slot, "present")[0] > 0))
        if self.may_link:
            with when(self._link_count.get() > 0):
                kinematics = self._kinematics
                self._axes = LaneTable("costs.axes", kinematics.axis)
                origins = [kinematics.origin[body] - contacts.origin for body in contacts.bodies]
                self._origins = LaneTable("costs.origins", origins)

    def add(self, slot: Slot, response: Response) -> None:
        unit, target = unit_wrenches(slot.frame, slot.dimension), self._target[slot.index][0]
        record = _packed(response.gradient @ unit, unit.T @ (response.hessian @ unit), -slot.levers[0])
        self._sums[target] = self._sums[target] + record
        self._in_use[slot.body] = 1

    def project(self, gradient: Cells, hessian: dict[tuple[int, int], Cell]) -> None:
        """Adds all but the links' matrices."""
        kinematics, model, positions = self._kinematics, self._kinematics.model, self.contacts.positions
        if self.may_link:
            with counting(0, self._link_count.get()) as link:
                body, other = Table(self._kinds)[self._links[link][0]]
                wrench = self._sums.read(link + len(self._row), range(6))
                for row, share in (
                    (body, wrench),
                    (other, -wrench_at(positions[other] - positions[body], wrench)),
                ):
                    self._sums.write(row, range(6), self._sums.read(row, range(6)) + share)
                    self._in_use[row] = 1
        for body in sorted(self._row, reverse=True)[:-1]:
            row, parent, position = self._row[body], self._parent[body], kinematics.pose[body].position
            with when(self._in_use[row][0] != 0):
                wrench, matrix = _unpacked(self._sums[row])
                self._sums[row], self._in_use[row] = zeros(_WIDTH), 0
                axes = {
                    dof: kinematics.axis_about(dof, position)
                    for dof in model.chain[body][len(model.chain[parent]) :]
                }
                for i, axis in axes.items():
                    gradient[i].set(accumulate(gradient[i].get(), axis, wrench))
                    pulled = matrix @ axis
                    for j in model.chain[body][: model.chain[body].index(i) + 1]:
                        terms = (
                            (axes[j], pulled)
                            if j in axes
                            else (kinematics.axis[j], wrench_at(-position, pulled))
                        )
                        hessian[i, j].set(accumulate(hessian[i, j].get(), *terms))
                if parent:
                    above, shift = self._row[parent], kinematics.pose[parent].position - position
                    self._sums[above], self._in_use[above] = (
                        self._sums[above] + _packed(wrench, matrix, shift),
                        1,
                    )

    def add_links(self, system: DenseSystem) -> None:
        """J is the axes that move the body, less those that move the other. Shared ones cancel."""
        model, bodies, entries, ends = self._kinematics.model, self.contacts.bodies, [], [0]
        for body, other in self._kinds.tolist():
            own, others = (set(model.chain[bodies[row]]) for row in (body, other))
            entries += [
                (dof, body if dof in own else other, 1 if dof in own else -1)
                for dof in sorted(own ^ others)
                if other
            ]
            ends.append(len(entries))
        dofs, owners, signs = np.array(entries).T
        columns = Rows("costs.columns", int(np.diff(ends).max()), 6)
        with counting(0, self._link_count.get()) as link:
            kind, matrix = self._links[link][0], _unpacked(self._sums[link + len(self._row)])[1]
            (first, last), position = (
                Table(list(pairwise(ends)))[kind],
                self.contacts.positions[Table(self._kinds)[kind][0]],
            )
            with (
                when(abs(matrix[3, 3]) + abs(matrix[4, 4]) + abs(matrix[5, 5]) != 0),
                counting(first, last) as i,
            ):
                dof, lever = Table(dofs)[i], position - self._origins[Table(owners)[i]]
                columns[i - first] = column = motion_at(lever, self._axes[dof]) * Table(1.0 * signs)[i]
                pulled, address = matrix @ column, system.as_column[dof]
                with counting(first, i + 1) as j:
                    system.add(address + system.as_row[Table(dofs)[j]], columns[j - first], pulled)

    def clear_links(self) -> None:
        with counting(0, self._link_count.get()) as link:
            self._sums[link + len(self._row)] = zeros(_WIDTH)
