"""Forces that need no control: springs, dampers, the surrounding fluid and gravity compensation."""

import math
from typing import NamedTuple

import numpy as np

from es_mpi.physics import linear
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.linear import Matrix, Row
from es_mpi.physics.model import BALL, FREE
from es_mpi.physics.spatial import (
    TINY,
    conjugate,
    force_at,
    motion_at,
    normalized,
    quaternion_product,
    rotation_vector,
    wrench_at,
    zeros,
)
from es_mpi.physics.tendons import Tendon
from es_mpi.simd.flow import Array, array, variables, when
from es_mpi.simd.functions import clip, maximum, sqrt, where
from es_mpi.simd.program import Scalar, is_zero


class Passive(NamedTuple):
    force: Array
    by_actuators: Array
    """The compensation of gravity on the joints whose actuators provide it."""
    tendon_force: Array
    damping: Matrix
    """How the forces of tendons and of the fluid fall with velocity, for an implicit integrator."""


def _springs(kinematics: Kinematics) -> Array:
    model, qpos, force = kinematics.model, kinematics.state.qpos, zeros(kinematics.model.nv)
    for joint, stiffness in enumerate(model.jnt_stiffness):
        if is_zero(stiffness):
            continue
        kind, first = model.jnt_type[joint], model.jnt_qposadr[joint]
        straight = slice(first, first + {FREE: 3, BALL: 0}.get(kind, 1))
        stretch = qpos[straight] - model.qpos_spring[straight]
        if kind in (FREE, BALL):
            address = model.rotation_address(joint)
            turn = quaternion_product(conjugate(model.qpos_spring[address]), normalized(qpos[address])[0])
            stretch = np.concatenate([stretch, rotation_vector(turn)])
        force[model.dofs(joint)] = stretch * -stiffness
    return force


def _tendon_force(kinematics: Kinematics, index: int, tendon: Tendon) -> tuple[Scalar, Scalar]:
    """With how it falls with velocity."""
    model, (shortest, longest) = kinematics.model, kinematics.model.tendon_lengthspring[index]
    damping = model.tendon_damping[index] * model.has("DAMPER")
    spring = (
        (tendon.length - clip(tendon.length, shortest, longest))
        * model.tendon_stiffness[index]
        * model.has("SPRING")
    )
    damper = tendon.jacobian.dot(kinematics.state.qvel) * damping
    is_cable = bool(tendon.wrenches) and (shortest == 0) & (longest > 0)
    if is_cable is False:
        return -(spring + damper), damping
    # A cable only pulls, and its damper is bounded by its spring.
    bound = where(damper > 0, 2 * spring, spring)
    share = where(spring > 0, bound / maximum(sqrt(bound * bound + damper * damper), TINY), 0.0)
    return -(spring + damper * where(is_cable, share, 1.0)), damping * where(
        is_cable, share * share * share, 1.0
    )


def _drag(kinematics: Kinematics, body: int, damping: Matrix) -> Array:
    """On the box that has the body's inertia. It adds to `damping`."""
    model, (centre, axes) = kinematics.model, kinematics.inertial_pose(body)
    density, viscosity, principal = model.opt.density, model.opt.viscosity, model.body_inertia[body]
    half = [sqrt(maximum(principal.sum() - 2 * x, TINY) * 1.5 / model.body_mass[body]) for x in principal]
    radius, wind = sum(half) / 3, np.concatenate([zeros(3), array(model.opt.wind)])

    def in_box(motion: Array) -> Array:
        return (motion_at(centre, motion).reshape(2, 3) @ axes).ravel()

    viscous = [8 * math.pi * viscosity * radius * radius * radius] * 3 + [
        6 * math.pi * viscosity * radius
    ] * 3
    faces = [(half[i - 1], half[i - 2]) for i in range(3)]
    turbulent = [
        0.5 * density * c * (a * a * a * a + b * b * b * b) for c, (a, b) in zip(half, faces, strict=True)
    ]
    turbulent += [2 * density * a * b for a, b in faces]
    motion, columns = (
        in_box(kinematics.velocity[body] - wind),
        {dof: in_box(kinematics.axis[dof]) for dof in model.chain[body]},
    )
    growing = array(turbulent) * abs(motion)
    for k, slope in enumerate(array(viscous) + 2 * growing if model.is_implicit else ()):
        linear.add_outer(damping, Row({dof: column[k] for dof, column in columns.items()}), slope)
    wrench = (-motion * (array(viscous) + growing)).reshape(2, 3) @ axes.T
    return wrench_at(-centre, wrench.ravel())


def passive_forces(kinematics: Kinematics, tendons: list[Tendon]) -> Passive:
    model, bodies = kinematics.model, range(kinematics.model.nbody)
    force, pulls, damping = zeros(model.nv), zeros(model.ntendon), linear.empty(model.nv)
    if not (model.has("SPRING") or model.has("DAMPER")):  # MuJoCo then leaves out the others too
        return Passive(force, zeros(model.nv), pulls, damping)
    if model.has("SPRING"):
        force = force + _springs(kinematics)
    if model.has("DAMPER"):
        force = force - model.dof_damping * kinematics.state.qvel
    for index, tendon in enumerate(tendons):
        pulls[index], slope = _tendon_force(kinematics, index, tendon)
        tendon.jacobian.add_to(force, pulls[index])
        if model.on_one_branch(tendon.jacobian):
            linear.add_outer(damping, tendon.jacobian, slope)
    if model.opt.density or model.opt.viscosity:
        dragged = [bool(model.chain[body]) and model.source.body_mass[body] >= TINY for body in bodies]
        force = force + kinematics.joint_forces(
            [_drag(kinematics, b, damping) if dragged[b] else zeros(6) for b in bodies]
        )
    if not model.flg_gravcomp:
        return Passive(force, zeros(model.nv), pulls, damping)
    lifts = [model.gravity * -(model.body_mass[body] * model.body_gravcomp[body]) for body in bodies]
    lift = kinematics.joint_forces([force_at(kinematics.inertial_pose(b).position, lifts[b]) for b in bodies])
    by_actuators = model.jnt_actgravcomp[model.dof_jntid]
    return Passive(
        force + np.where(by_actuators, 0.0, lift), np.where(by_actuators, lift, 0.0), pulls, damping
    )


def applied_wrenches(kinematics: Kinematics) -> list[Array]:
    """`xfrc_applied`, about each body's origin."""
    pushes = enumerate(kinematics.state.xfrc_applied)
    return [wrench_at(-kinematics.inertial_pose(body).position, np.roll(push, 3)) for body, push in pushes]


def with_applied_forces(kinematics: Kinematics, force: Array, is_pushed: Scalar) -> Array:
    if is_pushed is False:
        return force
    total = variables(force)
    with when(is_pushed, rare=True):
        total.set(
            total.get()
            + (kinematics.state.qfrc_applied + kinematics.joint_forces(applied_wrenches(kinematics)))
        )
    return total.get()
