"""An `MjModel` as traced code reads it."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import mujoco
import numpy as np

from es_mpi.core import Ints
from es_mpi.simd.flow import Array, array, port

Rows = Mapping[str, Sequence[int]]
"""Entries of arrays, by the array's name and their flat index."""
FREE, BALL, SLIDE, HINGE = range(4)
PLANE, HFIELD, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = range(8)
DOFS = {FREE: 6, BALL: 3, SLIDE: 1, HINGE: 1}


def traced_field(source: mujoco.MjModel, name: str, varying: Rows) -> Array:
    """Constants, but for the entries that differ from lane to lane: the port `model.NAME` has those."""
    values = array(attrgetter(name)(source))
    if name in varying:
        cells = port(f"model.{name}", values.size)
        for row in varying[name]:
            values.flat[row] = cells[row].get()
    return values


def is_enabled(source: mujoco.MjModel, *features: str) -> bool:
    return not any(
        source.opt.disableflags & int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{f}")) for f in features
    )


def carriers(source: mujoco.MjModel) -> Ints:
    """For each body, the nearest at or above it that has joints, or else the world."""
    found = np.arange(source.nbody)
    for body in np.flatnonzero(source.body_dofnum == 0):
        found[body] = found[source.body_parentid[body]]
    return found


class Model:
    """Has the `MjModel`'s attributes, with Python's floats or traced values in its real arrays."""

    def __init__(self, source: mujoco.MjModel, varying: Rows) -> None:
        self.source, self.varying = source, varying
        self.gravity = traced_field(source, "opt.gravity", varying) * float(self.has("GRAVITY"))
        self.is_implicit = source.opt.integrator == int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST)
        self.chain: list[list[int]] = [[]]
        """The degrees of freedom that move each body, from the root."""
        for body in range(1, source.nbody):
            own = range(source.body_dofadr[body], source.body_dofadr[body] + source.body_dofnum[body])
            self.chain.append([*self.chain[source.body_parentid[body]], *own])

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.source, name)
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            value = traced_field(self.source, name, self.varying)
        setattr(self, name, value)
        return value

    def has(self, *features: str) -> bool:
        return is_enabled(self.source, *features)

    def varies(self, *names: str) -> bool:
        return any(name in self.varying for name in names)

    def on_one_branch(self, dofs: Iterable[int]) -> bool:
        """Forces that span branches are not integrated implicitly."""
        ordered = sorted(dofs)
        return not ordered or set(ordered) <= set(self.chain[self.dof_bodyid[ordered[-1]]])

    def joints(self, body: int) -> range:
        return range(self.body_jntadr[body], self.body_jntadr[body] + self.body_jntnum[body])

    def dofs(self, joint: int) -> list[int]:
        return list(range(self.jnt_dofadr[joint], self.jnt_dofadr[joint] + DOFS[self.jnt_type[joint]]))

    def rotation_address(self, joint: int) -> slice:
        """Where a free or ball joint's quaternion is in qpos."""
        first = self.jnt_qposadr[joint] + 3 * (self.jnt_type[joint] == FREE)
        return slice(first, first + 4)
