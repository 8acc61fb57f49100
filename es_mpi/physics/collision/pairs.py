"""Which geoms may touch, and the constants of their contacts."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.physics.model import HFIELD, carriers, is_enabled


class Pairs(NamedTuple):
    """A row for each pair."""

    geoms: Ints
    """In the order of their types. A contact's normal points from the first to the second."""
    dimension: Ints
    margin: Floats
    gap: Floats
    """Beyond the margin, a contact exerts no force but is seen by sensors."""
    solref: Floats
    solimp: Floats
    friction_rows: Ints
    """Its friction is the larger of two rows, of the geoms' friction followed by the explicit pairs'."""

    def take(self, rows: NDArray[Any]) -> "Pairs":
        return Pairs(*(column[rows] for column in self))


def _implicit(source: mujoco.MjModel) -> Ints:
    """The pairs that MuJoCo's filters let through."""
    colliding = np.flatnonzero(source.geom_contype | source.geom_conaffinity)
    meets = source.geom_contype[colliding, None] & source.geom_conaffinity[colliding] != 0
    geoms = colliding[np.argwhere(np.triu(meets | meets.T, 1))]
    bodies = np.sort(source.geom_bodyid[geoms]).astype(np.int64)
    welds = source.body_weldid[bodies]
    parents = source.body_weldid[source.body_parentid[welds]]
    is_parent = (
        welds.all(axis=1) & (parents == welds[:, ::-1]).any(axis=1) & is_enabled(source, "FILTERPARENT")
    )
    listed = np.sort([source.pair_geom1, source.pair_geom2], axis=0).T.astype(np.int64)
    is_listed = np.isin(geoms @ [source.ngeom, 1], listed @ [source.ngeom, 1])
    return geoms[~(is_parent | is_listed | np.isin(bodies @ [2**16, 1], source.exclude_signature))]


def _mixed(source: mujoco.MjModel, geoms: Ints) -> Pairs:
    """A geom of higher priority decides alone."""
    priority = source.geom_priority[geoms]
    deciding = np.where(priority < priority[:, ::-1], geoms[:, ::-1], geoms)
    solref = source.geom_solref[deciding]
    solref = np.where((solref[..., :1] > 0).all(axis=1), solref.mean(axis=1), solref.min(axis=1))
    margin, gap = source.geom_margin[geoms].sum(axis=1), source.geom_gap[geoms].sum(axis=1)
    solimp = source.geom_solimp[deciding].mean(axis=1)
    return Pairs(geoms, source.geom_condim[deciding].max(axis=1), margin, gap, solref, solimp, deciding)


def contact_pairs(source: mujoco.MjModel) -> Pairs:
    rows = (source.ngeom + np.arange(source.npair))[:, None].repeat(2, axis=1)
    given = (getattr(source, f"pair_{name}") for name in ("dim", "margin", "gap", "solref", "solimp"))
    explicit = (np.stack([source.pair_geom1, source.pair_geom2], axis=1), *given, rows)
    pairs = Pairs._make(map(np.concatenate, zip(explicit, _mixed(source, _implicit(source)), strict=True)))
    types = source.geom_type[pairs.geoms]
    pairs = pairs._replace(geoms=np.where(types[:, :1] > types[:, 1:], pairs.geoms[:, ::-1], pairs.geoms))
    first, second = carriers(source)[source.geom_bodyid[pairs.geoms]].T
    return pairs.take(
        (first != second) & (types.max(axis=1) > HFIELD) & is_enabled(source, "CONTACT", "CONSTRAINT")
    )
