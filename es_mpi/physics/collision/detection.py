"""Finds contacts in loops over tables of groups and of pairs, so that the code does not grow with them."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from es_mpi.physics.collision import bounds, native
from es_mpi.physics.collision.scene import Scene
from es_mpi.physics.collision.separation import REMEMBERED
from es_mpi.physics.collision.shapes import COLLIDERS, Shape
from es_mpi.physics.collision.terrain import terrain_near
from es_mpi.physics.collision.unrolled import group_near, unrolled_contacts
from es_mpi.physics.constraints import Group
from es_mpi.physics.contact_list import ContactList
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.model import CYLINDER, ELLIPSOID, HFIELD, MESH, PLANE
from es_mpi.simd.flow import counting, variable, when
from es_mpi.simd.functions import any_of, negation
from es_mpi.simd.indexing import Rows, Table
from es_mpi.simd.operations import MASK
from es_mpi.simd.program import Scalar

FEW_GROUPS = 8
"""So few are first tested by code of their own, which costs less than placing the geoms for the loops."""


class _Loops:
    def __init__(self, scene: Scene, contacts: ContactList) -> None:
        self.scene, self.contacts, self.geoms = scene, contacts, scene.geoms
        rows = np.zeros(scene.model.ngeom, int)
        for geoms, row in scene.geoms.row.items():
            if len(geoms) == 1:
                rows[geoms[0]] = row
        self.rows, self.reach = Table(rows[scene.pairs.geoms]), Table(scene.reach)
        has_curves = np.isin(scene.types, (ELLIPSOID, CYLINDER, MESH)).any(axis=1)
        is_iterative = has_curves & (scene.types[:, 0] > HFIELD)
        self._record_count = int(is_iterative.sum()) + 1
        self._records = Table(np.cumsum(is_iterative) * is_iterative)
        """MuJoCo's collider for these is slow, so what separates them is remembered."""

    @contextmanager
    def _near(self, rows: Scalar, reach: Scalar, lanes: Scalar, with_plane: bool) -> Iterator[Scalar]:
        """Runs the block if two rows' capsules meet, and gives the lanes in which they do."""
        first, second = map(self.geoms.bound, rows)
        near = lanes & (bounds.plane_near if with_plane else bounds.spheres_near)(first, second, reach)
        with when(near):
            if not with_plane:
                near = near & bounds.capsules_near(
                    self.geoms.bound(rows[0]), self.geoms.bound(rows[1]), reach
                )
            with when(with_plane or near):
                yield near

    def search(self, groups: list[range], busy: Scalar) -> None:
        """Either all of them have a plane, or none."""
        scene, pairs = self.scene, range(groups[0].start, groups[-1].stop)
        kinds, kind = np.unique(scene.types[pairs], axis=0, return_inverse=True)
        with_plane, kind_of_pair = kinds[0, 0] == PLANE, Table(np.pad(kind.ravel(), (pairs.start, 0), "edge"))
        table = Table([[*scene.cluster_rows(group), group.start, group.stop] for group in groups])
        reach = Table([scene.reach[group].max() for group in groups])
        with (
            counting(0, len(groups)) as group,
            self._near(table[group][:2], reach[group], busy, with_plane) as lanes,
            counting(*table[group][2:]) as pair,
            self._near(self.rows[pair], self.reach[pair], lanes, with_plane) as near,
        ):
            undecided = variable(near, MASK)
            for number, types in enumerate(map(tuple, kinds.tolist())):
                if types in COLLIDERS:
                    with when(kind_of_pair[pair] == number):
                        undecided.set(self._in_lanes(pair, types, near))
            if not with_plane or any(tuple(types) not in COLLIDERS for types in kinds.tolist()):
                with when(undecided.get()):
                    self._by_mujoco(pair, undecided.get(), kinds[:, 0])

    def _shapes(self, pair: Scalar, types: tuple[int, ...]) -> list[Shape]:
        rows = zip(types, self.rows[pair], strict=True)
        return [Shape(kind, self.geoms.size(row), self.geoms.pose(row)) for kind, row in rows]

    def _in_lanes(self, pair: Scalar, types: tuple[int, int], near: Scalar) -> Scalar:
        """Returns the lanes that it leaves to MuJoCo."""
        unsure = False
        for touch in COLLIDERS[types](*self._shapes(pair, types)):
            present = near & (touch.distance < self.reach[pair])
            unsure = present & touch.is_unsure | unsure
            self.contacts.append(pair, touch, present & negation(touch.is_unsure))
        return unsure

    def _by_mujoco(self, pair: Scalar, lanes: Scalar, first_types: Scalar) -> None:
        """Its colliders take one lane at a time, so tighter bounds come first."""
        geoms, rows, reach, near = self.geoms, self.rows[pair], self.reach[pair], variable(False, MASK)
        poses, boxes = list(map(geoms.pose, rows)), list(map(geoms.box, rows))
        model, record = self.scene.model, self._records[pair]
        memory = Rows(native.MEMORY, self._record_count, REMEMBERED, np.float64)
        if first_types[0] == PLANE:
            up = poses[0].rotation[:, 2]
            height = bounds.lowest_point(poses[1], boxes[1], up) - up @ poses[0].position
            near.set(lanes & (height < reach + bounds.SLACK))
        else:
            both = bounds.BoxPair(poses, boxes, reach)
            if self._record_count > 1 and not model.varies("geom_size"):
                seconds, inverse = np.unique(self.scene.pairs.geoms[:, 1], return_inverse=True)
                radius = Table(np.array([bounds.geom_radius(model, geom) for geom in seconds])[inverse])[pair]
                lanes &= ~both.still_apart(memory[record], radius)
            with when(lanes := lanes & both.faces_near()):
                near.set(lanes & both.edges_near())
        if HFIELD in first_types:
            with when(near.get() & (Table(self.scene.types[:, 0])[pair] == HFIELD)):
                near.set(near.get() & terrain_near(self.scene, pair, rows))
        with when(near.get()):
            for touch in native.collide(
                Table(self.scene.pairs.geoms)[pair], record, self._shapes(pair, (0, 0)), reach, near.get()
            ):
                self.contacts.append(pair, touch, touch.distance <= reach)


def _looped_contacts(scene: Scene, kinematics: Kinematics, busy: Scalar, contacts: ContactList) -> None:
    few = len(scene.looped) <= FEW_GROUPS
    with when(
        not few or busy & any_of(group_near(scene, kinematics, each)[0] for each in scene.looped), rare=few
    ):
        scene.geoms.place(kinematics, contacts.origin)
        loops = _Loops(scene, contacts)
        for with_plane in (True, False):
            if groups := [
                each for each in scene.looped if (scene.types[each.start, 0] == PLANE) == with_plane
            ]:
                loops.search(groups, busy)


def find_contacts(
    scene: Scene, kinematics: Kinematics, busy: Scalar
) -> tuple[list[Group], ContactList | None]:
    contacts = ContactList(scene, kinematics) if scene.has_a_list else None
    unrolled = unrolled_contacts(scene, kinematics, busy, contacts)
    if contacts:
        if scene.looped:
            _looped_contacts(scene, kinematics, busy, contacts)
        contacts.prepare()
    return unrolled, contacts
