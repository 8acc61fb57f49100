"""What an actuator pulls on: its length, and its moment about each degree of freedom."""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.linear import Row
from es_mpi.physics.model import BALL, FREE
from es_mpi.physics.spatial import (
    conjugate,
    normalized,
    quaternion_product,
    rotation_matrix,
    rotation_vector,
    wrench_at,
    zeros,
)
from es_mpi.physics.tendons import Tendon
from es_mpi.simd.functions import sqrt
from es_mpi.simd.program import Scalar, is_zero

JOINT, JOINT_IN_PARENT, TENDON, SITE = (
    int(getattr(mujoco.mjtTrn, f"mjTRN_{name}")) for name in ("JOINT", "JOINTINPARENT", "TENDON", "SITE")
)


class Transmission(NamedTuple):
    length: Scalar
    moment: Row
    period: Scalar = 0.0
    """Of a length that is an angle about a ball joint or a site."""


def _joint(kinematics: Kinematics, actuator: int) -> Transmission:
    model, qpos, joint = kinematics.model, kinematics.state.qpos, kinematics.model.actuator_trnid[actuator, 0]
    dofs, kind = model.dofs(joint), model.jnt_type[joint]
    gear = model.actuator_gear[actuator, : len(dofs)].copy()
    if kind not in (FREE, BALL):
        return Transmission(gear[0] * qpos[model.jnt_qposadr[joint]], Row({dofs[0]: gear[0]}))
    quaternion, period = normalized(qpos[model.rotation_address(joint)])[0], math.tau * sqrt(gear @ gear)
    if model.actuator_trntype[actuator] == JOINT_IN_PARENT:
        gear[-3:] = gear[-3:] @ rotation_matrix(quaternion)
    moment = Row(zip(dofs, gear, strict=True))
    return (
        Transmission(0.0, moment)
        if kind == FREE
        else Transmission(gear @ rotation_vector(quaternion), moment, period)
    )


def _site(kinematics: Kinematics, actuator: int) -> Transmission:
    """The gear is a force and a torque: in the site's frame, or in that of a reference site."""
    model, (site, reference) = kinematics.model, kinematics.model.actuator_trnid[actuator]
    force, torque = model.actuator_gear[actuator].reshape(2, 3)
    sites = [site, reference][: 1 + (reference >= 0)]
    bodies, moment = model.site_bodyid[sites], Row()
    frame = kinematics.site_pose(sites[-1], zeros(3)).rotation
    shared = set(model.chain[bodies[0]]) & set(model.chain[bodies[-1]]) if reference >= 0 else set()
    for each, body, sign in zip(sites, bodies, (1.0, -1.0), strict=False):
        point = kinematics.site_pose(each, kinematics.origin[body]).position
        wrench = wrench_at(-point, np.concatenate([frame @ torque, frame @ force]) * sign)
        moment |= {dof: kinematics.axis[dof] @ wrench for dof in model.chain[body] if dof not in shared}
    if reference < 0:
        return Transmission(0.0, moment)
    own, other = (kinematics.site_pose(each, kinematics.origin[bodies[1]]).position for each in sites)
    turns = [
        quaternion_product(kinematics.quaternion[b], model.site_quat[s])
        for b, s in zip(bodies, sites, strict=True)
    ]
    length = (own - other) @ frame @ force + rotation_vector(
        quaternion_product(conjugate(turns[1]), turns[0])
    ) @ torque
    return Transmission(length, moment, math.tau * sqrt(torque @ torque) if all(map(is_zero, force)) else 0.0)


def transmission(kinematics: Kinematics, tendons: list[Tendon], actuator: int) -> Transmission:
    model, kind = kinematics.model, kinematics.model.actuator_trntype[actuator]
    if kind != TENDON:
        return (_site if kind == SITE else _joint)(kinematics, actuator)
    tendon, gear = tendons[model.actuator_trnid[actuator, 0]], model.actuator_gear[actuator, 0]
    return Transmission(tendon.length * gear, Row().plus(tendon.jacobian, gear))
