"""What collisions need that stays the same over a kernel's time steps.

A cluster is all the geoms that a moving body carries, or one geom of the world. A group is the pairs between
two clusters, and is passed over whole while their bounds are apart.
"""

from itertools import pairwise

import numpy as np

from es_mpi.core import Ints
from es_mpi.physics.collision.geoms import Geoms
from es_mpi.physics.collision.pairs import contact_pairs
from es_mpi.physics.collision.shapes import COLLIDERS
from es_mpi.physics.constraints import compliance
from es_mpi.physics.model import BOX, CAPSULE, CYLINDER, PLANE, Model, carriers
from es_mpi.physics.state import State
from es_mpi.simd.flow import Array, array
from es_mpi.simd.functions import maximum
from es_mpi.simd.indexing import LaneTable, Table
from es_mpi.simd.program import Scalar

LEAST_FRICTION = 1e-5
MOST_ON_THE_GROUND, MOST_BETWEEN_BODIES, MOST_DOFS = 32, 128, 24
"""A simple robot's contacts each get code of their own, in which constants fold: those with planes if they
are so few, and then the other pairs if those are. These fill the Hessian in, which needs it to be small."""
_CONTACTS_WITH_A_PLANE = {CAPSULE: 2, CYLINDER: 4, BOX: 4}


def _unrolled_pairs(types: Ints, dofs: int) -> tuple[int, int]:
    """How many with a plane, and how many in all."""
    ground, has_collider = (
        types[types[:, 0] == PLANE, 1].tolist(),
        [tuple(each) in COLLIDERS for each in types.tolist()],
    )
    if sum(_CONTACTS_WITH_A_PLANE.get(kind, 1) for kind in ground) > MOST_ON_THE_GROUND or not all(
        has_collider[: len(ground)]
    ):
        return 0, 0
    is_simple = len(types) - len(ground) <= MOST_BETWEEN_BODIES and dofs <= MOST_DOFS and all(has_collider)
    return len(ground), len(types) if is_simple else len(ground)


class Scene:
    def __init__(self, model: Model, state: State) -> None:
        self.model, source, pairs = model, model.source, contact_pairs(model.source)
        self.carrier = carriers(source)[source.geom_bodyid]
        """Of each geom."""
        self._cluster = np.where(self.carrier > 0, self.carrier, -1 - np.arange(source.ngeom))
        # Pairs with a plane come first, and those of the same two carriers together.
        keys = [source.geom_type[pairs.geoms[:, 0]] != PLANE, *np.sort(self.carrier[pairs.geoms]).T]
        keys += [*np.sort(self._cluster[pairs.geoms]).T, *pairs.geoms.T]
        order = np.lexsort(keys[::-1])
        self.pairs = pairs = pairs.take(order)
        self.types, self.reach = source.geom_type[pairs.geoms], pairs.margin + pairs.gap
        starts = np.flatnonzero(np.diff(np.array(keys[:-2])[:, order], prepend=-1).any(axis=0)).tolist()
        groups = [range(*span) for span in pairwise([*starts, len(order)])]
        self.first_listed, unrolled = _unrolled_pairs(self.types, source.nv)
        """From this pair on, contacts may be in the list. An unrolled pair's are, where MuJoCo was asked."""
        self.has_a_list = self.first_listed < len(order)
        self.unrolled = [group for group in groups if group.start < unrolled]
        self.looped = groups[len(self.unrolled) :]
        if not groups:
            return

        kinds, inverse = np.unique(np.hstack([pairs.solref, pairs.solimp]), axis=0, return_inverse=True)
        self.compliance = Table(
            np.array([compliance(source, row[:2], row[2:]) for row in kinds])[inverse.ravel()]
        )
        friction = np.vstack([model.geom_friction[:, [0, 0, 1, 2, 2]], model.pair_friction])
        self._friction = LaneTable("scene.friction", friction, stored=self.has_a_list)
        weight = model.body_invweight0[source.geom_bodyid, :1]
        self._weight = LaneTable("scene.weight", weight, stored=self.has_a_list)
        if self.looped:
            alone = {(geom,) for geom in np.unique(pairs.geoms[self.first_listed :]).tolist()}
            self.clusters = {
                cluster: tuple(geom for (geom,) in sorted(alone) if self._cluster[geom] == cluster)
                for cluster in {self._cluster[geom] for (geom,) in alone}
            }
            self.geoms = Geoms(model, state, alone | set(self.clusters.values()))

    def sides(self, group: range) -> list[tuple[int, ...]]:
        """The geoms of each cluster that have a pair in the group."""
        geoms = self.pairs.geoms[group]
        first = self._cluster[geoms] == self._cluster[geoms[0, 0]]
        return [tuple(np.unique(side).tolist()) for side in (geoms[first], geoms[~first])]

    def cluster_rows(self, group: range) -> list[int]:
        """In `geoms`."""
        return [self.geoms.row[self.clusters[self._cluster[geom]]] for geom in self.pairs.geoms[group.start]]

    def friction(self, pair: Scalar) -> Array:
        """Two of sliding, one of spinning, two of rolling."""
        first, second = (self._friction[row] for row in Table(self.pairs.friction_rows)[pair])
        return array([maximum(maximum(a, b), LEAST_FRICTION) for a, b in zip(first, second, strict=True)])

    def weight(self, pair: Scalar) -> Scalar:
        """The inverse mass that its contacts feel."""
        return sum(self._weight[geom][0] for geom in Table(self.pairs.geoms)[pair])
