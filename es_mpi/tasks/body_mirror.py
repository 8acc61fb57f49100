"""What a mirror does to a robot's joints and actuators, from where they are in a symmetric pose."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from es_mpi.core import Floats
from es_mpi.policies.mirror import NoMirror, Reflection

NEAR = 0.02
"""How far a joint may lie from its partner's image, as a share of the robot's size."""
ALIGNED = 0.05
"""Likewise for an axis or an actuator's pull, which have length 1."""


class BodyMirror(NamedTuple):
    model: Any
    pose: Floats
    """A `qpos` that is its own image."""
    dofs: Reflection
    controls: Reflection

    def state(self, qpos: Floats, qvel: Floats) -> tuple[Floats, Floats]:
        moved, image = np.zeros(len(qvel)), self.pose.copy()
        mujoco.mj_differentiatePos(self.model, moved, 1.0, self.pose, qpos)
        mujoco.mj_integratePos(self.model, image, self.dofs.of(moved), 1.0)
        return image, self.dofs.of(qvel)


def _paired(vectors: Floats, images: Floats, apart: Floats, names: list[str]) -> Reflection:
    """Each image is ± a vector. `apart` is how ill two rows suit each other otherwise: 1 is too much."""
    order, sign = np.full(len(vectors), -1), np.ones(len(vectors))
    for row, image in enumerate(images):
        if order[row] < 0:
            gaps = np.linalg.norm([vectors - image, vectors + image], axis=2) / ALIGNED + apart[row]
            gaps[:, order >= 0] = np.inf
            negated, partner = np.unravel_index(gaps.argmin(), gaps.shape)
            if not gaps.min() < 1:
                raise NoMirror(f"{names[row]} has no mirror image")
            order[[row, partner]], sign[[row, partner]] = (partner, row), 1 - 2 * negated
    return Reflection(order, sign)


def _dofs(model: Any, data: Any, axis: int) -> Reflection:
    flip, places = np.where(np.arange(3) == axis, -1.0, 1.0), data.xanchor[model.dof_jntid]
    places = places - places.mean(axis=0)
    apart = np.linalg.norm((places * flip)[:, None] - places, axis=2) / (NEAR * model.stat.extent)
    turns = data.cdof[:, :3]
    axes = np.hstack([turns, data.cdof[:, 3:] * ~turns.any(axis=1, keepdims=True)])
    names = [f"the joint {model.joint(joint).name or joint}" for joint in model.dof_jntid]
    return _paired(axes, axes * np.append(-flip, flip), apart, names)


def _controls(model: Any, data: Any, dofs: Reflection) -> Reflection:
    pulls = np.zeros((model.nu, model.nv))
    mujoco.mju_sparse2dense(
        pulls, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind
    )
    pulls /= np.maximum(np.linalg.norm(pulls, axis=1, keepdims=True), 1e-300)
    names = [f"the actuator {model.actuator(k).name or k}" for k in range(model.nu)]
    return _paired(pulls, dofs.of(pulls), np.zeros(model.nu), names)


def body_mirror(model: Any, data: Any, axis: int) -> BodyMirror:
    """The mirror that turns that axis of the world round. Only transitions can show that it is right."""
    mujoco.mj_forward(model, data)
    dofs = _dofs(model, data, axis)
    return BodyMirror(model, data.qpos.copy(), dofs, _controls(model, data, dofs))
