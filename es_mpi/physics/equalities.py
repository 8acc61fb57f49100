"""Equality constraints: between joints, between tendons, and connects and welds between bodies."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from es_mpi.physics.constraints import Constraint, compliance, softness
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.laws import Bilateral
from es_mpi.physics.linear import Row
from es_mpi.physics.spatial import conjugate, cross, force_at, motion_at, quaternion_product, zeros
from es_mpi.physics.tendons import Tendon
from es_mpi.simd.flow import Array, array
from es_mpi.simd.functions import sqrt, where
from es_mpi.simd.program import Scalar

CONNECT, WELD, JOINT, TENDON = (
    int(getattr(mujoco.mjtEq, f"mjEQ_{name}")) for name in ("CONNECT", "WELD", "JOINT", "TENDON")
)


class _Equation(NamedTuple):
    error: Scalar
    jacobian: Row
    weight: Scalar
    drift: Scalar = 0.0
    """The error's acceleration, were qacc zero."""
    wrenches: tuple[tuple[int, Array], ...] = ()
    tendons: Row = Row()


class _Anchor(NamedTuple):
    body: int
    point: Array
    """About the body's origin."""
    quaternion: Array


def _coupling(kinematics: Kinematics, tendons: list[Tendon], equality: int) -> list[_Equation]:
    """The first joint or tendon follows a quartic of the second."""
    model = kinematics.model

    def coordinate(index: int) -> _Equation:
        if index < 0:
            return _Equation(0.0, Row(), 0.0)
        if model.eq_type[equality] == TENDON:
            length, jacobian, _ = tendons[index]
            return _Equation(
                length - model.tendon_length0[index],
                jacobian,
                model.tendon_invweight0[index],
                tendons=Row({index: 1.0}),
            )
        address, dof = model.jnt_qposadr[index], int(model.jnt_dofadr[index])
        travel = kinematics.state.qpos[address] - model.qpos0[address]
        return _Equation(travel, Row({dof: 1.0}), model.dof_invweight0[dof])

    first, second = coordinate(model.eq_obj1id[equality]), coordinate(model.eq_obj2id[equality])
    value, slope = 0.0, 0.0
    for coefficient in model.eq_data[equality, 4::-1]:
        value, slope = value * second.error + coefficient, slope * second.error + value
    jacobian, pulled = (
        first.jacobian.plus(second.jacobian, -slope),
        first.tendons.plus(second.tendons, -slope),
    )
    return [_Equation(first.error - value, jacobian, first.weight + second.weight, tendons=pulled)]


def _anchors(kinematics: Kinematics, equality: int) -> list[_Anchor]:
    model, data = kinematics.model, kinematics.model.eq_data[equality]
    owners = [model.eq_obj1id[equality], model.eq_obj2id[equality]]
    if model.eq_objtype[equality] == int(mujoco.mjtObj.mjOBJ_SITE):
        bodies, offsets, turns = model.site_bodyid[owners], model.site_pos[owners], model.site_quat[owners]
    else:
        bodies, offsets = owners, data[:6].reshape(2, 3)[:: -1 if model.eq_type[equality] == WELD else 1]
        turns = [data[6:10], array([1.0, 0.0, 0.0, 0.0])]
    return [
        _Anchor(
            body,
            kinematics.pose[body].position + kinematics.pose[body].rotation @ offset,
            quaternion_product(kinematics.quaternion[body], turn),
        )
        for body, offset, turn in zip(bodies, offsets, turns, strict=True)
    ]


def _between_bodies(kinematics: Kinematics, equality: int) -> list[_Equation]:
    model, anchors = kinematics.model, _anchors(kinematics, equality)
    first, second = anchors
    weights = model.body_invweight0[first.body] + model.body_invweight0[second.body]

    def equation(error: Scalar, wrenches: list[Array], weight: Scalar, drift: Scalar) -> _Equation:
        on_bodies, jacobian = ((first.body, wrenches[0]), (second.body, -wrenches[1])), Row()
        for body, wrench in on_bodies:
            jacobian = jacobian.plus(Row({dof: kinematics.axis[dof] @ wrench for dof in model.chain[body]}))
        return _Equation(
            error, jacobian, weight, drift, tuple((body, wrench[None]) for body, wrench in on_bodies)
        )

    def drift_of(anchor: _Anchor) -> Array:
        spin, speed = motion_at(anchor.point, kinematics.velocity[anchor.body]).reshape(2, 3)
        acceleration = motion_at(anchor.point, kinematics.bias_acceleration[anchor.body])
        return np.concatenate([acceleration[:3], acceleration[3:] + cross(spin, speed)])

    gap = first.point - second.point + (kinematics.origin[first.body] - kinematics.origin[second.body])
    drift = drift_of(first) - drift_of(second)
    equations = [
        equation(gap[k], [force_at(each.point, axis) for each in anchors], weights[0], drift[3 + k])
        for k, axis in enumerate(array(np.eye(3)))
    ]
    if model.eq_type[equality] == CONNECT:
        return equations

    def between(quaternion: Array) -> Array:
        """The vector part of q₂⁻¹ · quaternion · q₁, scaled."""
        product = quaternion_product(
            quaternion_product(conjugate(second.quaternion), quaternion), first.quaternion
        )
        return product[1:] * model.eq_data[equality, 10]

    spins = [array([0.0, *kinematics.velocity[each.body][:3]]) * 0.5 for each in anchors]
    rate = spins[0] - spins[1]
    bend = quaternion_product(rate, spins[0]) - quaternion_product(spins[1], rate)
    error, turning = between(array([1.0, 0.0, 0.0, 0.0])), between(array([0.0, *drift[:3]]) * 0.5 + bend)
    torques = array([between(axis * 0.5) for axis in array(np.eye(4)[1:])]).T
    return equations + [
        equation(error[k], [np.concatenate([torques[k], zeros(3)])] * 2, weights[1], turning[k])
        for k in range(3)
    ]


def equality_constraints(kinematics: Kinematics, tendons: list[Tendon]) -> Iterator[Constraint]:
    model, state = kinematics.model, kinematics.state
    for equality in range(model.neq) if model.has("CONSTRAINT", "EQUALITY") else ():
        kind = model.eq_type[equality]
        equations = (
            _between_bodies(kinematics, equality)
            if kind in (CONNECT, WELD)
            else _coupling(kinematics, tendons, equality)
        )
        errors = array([each.error for each in equations])
        size = abs(errors[0]) if len(errors) == 1 else sqrt(errors @ errors)
        curve = compliance(model.source, model.eq_solref[equality], model.eq_solimp[equality])
        for error, jacobian, weight, drift, wrenches, pulled in equations:
            soft = softness(error, curve, weight, size)
            reference = soft.reference(array([jacobian.dot(state.qvel)]), True) - drift
            law = Bilateral(where(state.eq_active[equality] > 0, soft.stiffness, 0.0))
            yield Constraint.along(jacobian, reference, law, wrenches=wrenches, tendons=pulled)
