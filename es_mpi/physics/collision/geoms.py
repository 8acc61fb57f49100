"""Geoms and their bounds as loops read them: by a traced row.

A geom's carrier is the nearest body at or above it that has joints, or else the world.
"""

import numpy as np

from es_mpi.core import Ints
from es_mpi.physics.collision.bounds import Box, enclosing, geom_box, geom_capsule, placed
from es_mpi.physics.collision.shapes import Capsule
from es_mpi.physics.kinematics import Kinematics, Pose, mocap_pose
from es_mpi.physics.model import Model, carriers
from es_mpi.physics.spatial import IDENTITY, zeros
from es_mpi.physics.state import State
from es_mpi.simd.flow import Array, array, counting
from es_mpi.simd.indexing import LaneTable, Rows, Table
from es_mpi.simd.program import Scalar

_UNMOVED = Pose(zeros(3), IDENTITY)


def pose_in_carrier(model: Model, state: State, geom: int) -> Pose:
    def of_body(body: int) -> Pose:
        if body == 0 or model.body_dofnum[body]:
            return _UNMOVED
        if model.body_mocapid[body] >= 0:
            return mocap_pose(state, model.body_mocapid[body])
        return of_body(model.body_parentid[body]).moved(model.body_pos[body], model.body_quat[body])

    return of_body(model.geom_bodyid[geom]).moved(model.geom_pos[geom], model.geom_quat[geom])


def bound_in_carrier(model: Model, state: State, geoms: Ints) -> Capsule:
    """Of geoms that have the same one."""

    def bounds(model: Model) -> list[Capsule]:
        return [
            placed(geom_capsule(model, geom), pose_in_carrier(model, state, geom))
            for geom in np.unique(geoms)
        ]

    own = bounds(model)
    return own[0] if len(own) == 1 else enclosing(own, bounds(Model(model.source, {})))


class Geoms:
    """A row for each set of geoms: one alone has its pose and shape, and several only their common bound.

    It is made outside the loop over time steps, where it places the geoms that cannot move.
    """

    def __init__(self, model: Model, state: State, sets: set[tuple[int, ...]]) -> None:
        carrier = carriers(model.source)[model.geom_bodyid]
        ordered = sorted(sets, key=lambda geoms: (carrier[geoms[0]] == 0, geoms))
        self.row = {geoms: row for row, geoms in enumerate(ordered)}
        owners = carrier[[geoms[0] for geoms in ordered]]
        self._moving = int(np.count_nonzero(owners))
        self._carriers, self._carrier_row = np.unique(owners[: self._moving], return_inverse=True)
        self._is_fixed = Table(1.0 * (owners == 0))
        places, sizes = [], []
        for geoms in ordered:
            pose, bound = (
                pose_in_carrier(model, state, geoms[0]),
                bound_in_carrier(model, state, np.array(geoms)),
            )
            places.append([*pose.position, *bound.centre, *bound.axis, *pose.rotation.T.ravel()])
            centre, half, radius = geom_box(model, geoms[0])
            sizes.append([*bound[2:], *model.geom_size[geoms[0]], *centre, *half, radius])
        self._local, self._sizes = LaneTable("geoms.local", places), LaneTable("geoms.sizes", sizes)
        self._placed = Rows("geoms.placed", len(ordered), 18)
        with counting(self._moving, len(ordered)) as row:
            self._placed[row] = self._local[row]

    def place(self, kinematics: Kinematics, origin: Array) -> None:
        """From then on, positions are about that origin."""
        self._origin = origin
        poses = [kinematics.pose_about(body, origin) for body in self._carriers]
        table = LaneTable("geoms.carriers", [[*pose.position, *pose.rotation.T.ravel()] for pose in poses])
        with counting(0, self._moving) as row:
            pose = table[Table(self._carrier_row)[row]].reshape(4, 3)
            vectors = self._local[row].reshape(6, 3) @ pose[1:]
            vectors[:2] += pose[0]
            self._placed[row] = vectors

    def _vector(self, row: Scalar, k: int) -> Array:
        vector = self._placed.read(row, range(3 * k, 3 * k + 3))
        return vector - self._origin * self._is_fixed[row] if k < 2 else vector

    def bound(self, row: Scalar) -> Capsule:
        return Capsule(self._vector(row, 1), self._vector(row, 2), *self._sizes[row][:2])

    def pose(self, row: Scalar) -> Pose:
        return Pose(self._vector(row, 0), array([self._vector(row, k) for k in (3, 4, 5)]).T)

    def size(self, row: Scalar) -> Array:
        return self._sizes[row][2:5]

    def box(self, row: Scalar) -> Box:
        sizes = self._sizes[row]
        return Box(sizes[5:8], sizes[8:11], sizes[11])
