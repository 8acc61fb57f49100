"""One time step of MuJoCo's Euler, implicitfast and RK4 integrators."""

from collections.abc import Callable
from functools import reduce

import mujoco
import numpy as np

from es_mpi.physics import linear
from es_mpi.physics.actuation import next_activations
from es_mpi.physics.forward import Forward
from es_mpi.physics.inertia import body_inertia
from es_mpi.physics.linear import Matrix
from es_mpi.physics.model import BALL, FREE, Model
from es_mpi.physics.spatial import (
    Inertia,
    choose,
    cross,
    normalized,
    quaternion_about,
    quaternion_product,
    zeros,
)
from es_mpi.physics.state import State
from es_mpi.simd.flow import Array, array, repeat, variables
from es_mpi.simd.functions import where
from es_mpi.simd.program import Scalar, is_zero

Dynamics = Callable[[State, Scalar], Forward]
"""Takes a state, and whether it is the step's own and not that of a later stage."""


def _moved(model: Model, qpos: Array, displacement: Array) -> Array:
    moved = qpos.copy()
    for joint, kind in enumerate(model.jnt_type):
        first, way = model.jnt_qposadr[joint], displacement[model.dofs(joint)]
        straight = {FREE: 3, BALL: 0}.get(kind, 1)
        moved[first : first + straight] += way[:straight]
        if kind in (FREE, BALL):
            address, (axis, angle) = model.rotation_address(joint), normalized(way[straight:])
            moved[address] = quaternion_product(normalized(qpos[address])[0], quaternion_about(axis, angle))
    return moved


def _implicit_damping(model: Model, forward: Forward) -> Matrix:
    implicit = model.has("DAMPER") and (model.has("EULERDAMP") or model.is_implicit)
    joints = [{dof: damping * implicit} for dof, damping in enumerate(model.dof_damping)]
    return (
        reduce(linear.add, (joints, forward.actuation.damping, forward.passive.damping))
        if model.is_implicit
        else joints
    )


def _gyroscopic_slope(forward: Forward, root: int) -> Array:
    """The derivative of a loose object's bias force by its velocity."""
    kinematics, model, slope = forward.kinematics, forward.kinematics.model, zeros(6, 6)
    parts = [
        body_inertia(kinematics, body)
        for body in range(model.nbody)
        if model.chain[body] == model.chain[root]
    ]
    (tensor, moment, _), spin, axes = (
        reduce(Inertia.plus, parts),
        kinematics.velocity[root][:3],
        kinematics.pose[root].rotation,
    )
    for k, axis in enumerate(axes.T, start=3):
        slope[:3, k] = cross(axis, cross(spin, moment)) + cross(spin, cross(axis, moment))
        slope[3:, k] = (cross(axis, tensor @ spin) + cross(spin, tensor @ axis)) @ axes
    return slope


def _block(matrix: Matrix, dofs: list[int]) -> Array:
    return array([[matrix[max(i, j)].get(min(i, j), 0.0) for j in dofs] for i in dofs])


def _implicit_correction(model: Model, forward: Forward) -> Array:
    """Solves (M + hD)·a′ = M·a, for the small difference a − a′."""
    damping, step, correction = _implicit_damping(model, forward), model.opt.timestep, zeros(model.nv)
    if not all(is_zero(entry) for row in damping for entry in row.values()):
        correction = linear.solve(
            linear.add(forward.mass, damping, step), linear.multiply(damping, forward.qacc * step)
        )
    for joint in np.flatnonzero(model.jnt_type == FREE).tolist() if model.is_implicit else ():
        body, dofs = model.jnt_bodyid[joint], model.dofs(joint)
        if model.tree_dofnum[model.body_treeid[body]] == len(dofs):  # a loose object, which would gain spin
            slope = (_block(damping, dofs) + _gyroscopic_slope(forward, body)) * step
            correction[dofs] = linear.solve_unsymmetric(
                _block(forward.mass, dofs) + slope, slope @ forward.qacc[dofs]
            )
    return correction


def _advanced(
    model: Model, start: State, forward: Forward, act_dot: Array, moving: Scalar, **fields: Array
) -> State:
    act = choose(moving, next_activations(model, forward.actuation, start.act, act_dot), start.act)
    return start._replace(act=act, qacc_warmstart=forward.qacc, **fields)


def _semi_implicit(
    model: Model, state: State, moving: Scalar, dynamics: Dynamics
) -> tuple[State, Forward, Array]:
    forward, time = dynamics(state, True), where(moving, model.opt.timestep, 0.0)
    qvel = state.qvel + (forward.qacc - _implicit_correction(model, forward)) * time
    qpos = _moved(model, state.qpos, qvel * time)
    return (
        _advanced(model, state, forward, forward.actuation.act_dot, moving, qpos=qpos, qvel=qvel),
        forward,
        forward.qacc,
    )


def _displacement_rate(model: Model, displacement: Array, qvel: Array) -> Array:
    """Rotations do not commute, so their vectors do not grow at the angular velocity (Munthe-Kaas)."""
    rate = qvel.copy()
    for joint, kind in enumerate(model.jnt_type):
        if kind in (FREE, BALL):
            dofs = model.dofs(joint)[-3:]
            first_order = cross(displacement[dofs], qvel[dofs])
            rate[dofs] += first_order * 0.5 + cross(displacement[dofs], first_order) * (1 / 12)
    return rate


def _runge_kutta(
    model: Model, start: State, moving: Scalar, dynamics: Dynamics
) -> tuple[State, Forward, Array]:
    time = where(moving, model.opt.timestep, 0.0)
    changing = {name: variables(getattr(start, name)) for name in ("qpos", "qvel", "act", "qacc_warmstart")}
    (qpos, qvel, act, warm_start), displacement = changing.values(), variables(zeros(model.nv))
    means = [variables(zeros(size)) for size in (model.nv, model.nv, model.na)]
    with repeat(4) as stage:
        forward = dynamics(
            start._replace(**{name: cells.get() for name, cells in changing.items()}), stage == 0
        )
        last, rate = stage == 3, _displacement_rate(model, displacement.get(), qvel.get())
        weight, ahead = where((stage == 0) | last, 1 / 6, 1 / 3), where(stage < 2, time * 0.5, time)
        slopes = []
        for mean, slope in zip(means, (rate, forward.qacc, forward.actuation.act_dot), strict=True):
            mean.set(mean.get() + slope * weight)
            slopes.append(choose(last, mean.get(), slope) * ahead)
        displacement.set(slopes[0])
        qpos.set(_moved(model, start.qpos, displacement.get()))
        qvel.set(start.qvel + slopes[1])
        act.set(start.act + slopes[2])
        warm_start.set(forward.qacc)
    _, qacc, act_dot = (mean.get() for mean in means)
    return _advanced(model, start, forward, act_dot, moving, qpos=qpos.get(), qvel=qvel.get()), forward, qacc


INTEGRATORS = {
    int(mujoco.mjtIntegrator.mjINT_EULER): _semi_implicit,
    int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST): _semi_implicit,
    int(mujoco.mjtIntegrator.mjINT_RK4): _runge_kutta,
}
"""Each gives the next state, its last evaluation of the dynamics, and `MjData.qacc`."""
