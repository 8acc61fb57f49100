"""The forces of actuators, and their activations."""

from typing import NamedTuple

import mujoco
import numpy as np

from es_mpi.physics import linear, muscles
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.linear import Matrix
from es_mpi.physics.model import Model
from es_mpi.physics.spatial import TINY, zeros
from es_mpi.physics.tendons import Tendon
from es_mpi.physics.transmissions import JOINT, JOINT_IN_PARENT, TENDON, Transmission, transmission
from es_mpi.simd.flow import Array, array
from es_mpi.simd.functions import clip, exp, maximum, rint, where
from es_mpi.simd.program import Scalar, is_zero

NO_DYNAMICS, INTEGRATOR, FILTER, EXACT_FILTER, MUSCLE_DYNAMICS = (
    int(getattr(mujoco.mjtDyn, f"mjDYN_{name}"))
    for name in ("NONE", "INTEGRATOR", "FILTER", "FILTEREXACT", "MUSCLE")
)
CONSTANT, AFFINE, MUSCLE = range(3)
"""Of gains and of biases, whose constant is 0."""


class Actuation(NamedTuple):
    transmissions: list[Transmission]
    velocity: Array
    force: Array
    act_dot: Array
    joint_force: Array
    damping: Matrix
    """How the joint force falls with velocity, for an implicit integrator."""


def _nearest_setpoint(model: Model, actuator: int, setpoint: Scalar, line: Transmission) -> Scalar:
    """A servo on an angle takes the shorter way round."""
    kinds = model.actuator_gaintype[actuator], model.actuator_biastype[actuator]
    if is_zero(line.period) or kinds != (CONSTANT, AFFINE) or model.actuator_dyntype[actuator] > INTEGRATOR:
        return setpoint
    is_servo = model.actuator_gainprm[actuator, 0] == -model.actuator_biasprm[actuator, 1]
    return where(is_servo, setpoint - line.period * rint((setpoint - line.length) / line.period), setpoint)


def _next_activation(model: Model, actuator: int, activation: Scalar, rate: Scalar) -> Scalar:
    time = model.opt.timestep
    if model.actuator_dyntype[actuator] == EXACT_FILTER:
        constant = maximum(model.actuator_dynprm[actuator, 0], TINY)
        time = constant * (1 - exp(-time / constant))
    activation = activation + rate * time
    return (
        clip(activation, *model.actuator_actrange[actuator])
        if model.actuator_actlimited[actuator]
        else activation
    )


def next_activations(model: Model, actuation: Actuation, act: Array, act_dot: Array) -> Array:
    """After one time step."""
    found = act.copy()
    for actuator in np.flatnonzero(model.actuator_actnum).tolist() if model.has("ACTUATION") else ():
        row = model.actuator_actadr[actuator]
        ahead = _next_activation(model, actuator, act[row], act_dot[row])
        found[row] = _nearest_setpoint(model, actuator, ahead, actuation.transmissions[actuator])
    return found


def _input(model: Model, actuator: int, control: Scalar, act: Array, act_dot: Array) -> Scalar:
    """What the gain multiplies. It fills in the actuator's `act_dot`."""
    if model.actuator_ctrllimited[actuator] and model.has("CLAMPCTRL"):
        control = clip(control, *model.actuator_ctrlrange[actuator])
    kind, row, parameters = (
        each[actuator] for each in (model.actuator_dyntype, model.actuator_actadr, model.actuator_dynprm)
    )
    if kind == NO_DYNAMICS:
        return control
    if kind == MUSCLE_DYNAMICS:
        act_dot[row] = muscles.activation_rate(control, act[row], parameters)
    else:
        act_dot[row] = control if kind == INTEGRATOR else (control - act[row]) / maximum(parameters[0], TINY)
    return (
        _next_activation(model, actuator, act[row], act_dot[row])
        if model.actuator_actearly[actuator]
        else act[row]
    )


def _force(
    model: Model, actuator: int, drive: Scalar, length: Scalar, velocity: Scalar
) -> tuple[Scalar, Scalar]:
    """With its derivative by velocity."""
    gains, biases = model.actuator_gainprm[actuator, :3], model.actuator_biasprm[actuator, :3]
    motion, gain, gain_slope, bias, bias_slope = array([1.0, length, velocity]), gains[0], 0.0, 0.0, 0.0
    if model.actuator_gaintype[actuator] == AFFINE:
        gain, gain_slope = gains @ motion, gains[2]
    elif model.actuator_gaintype[actuator] == MUSCLE:
        gain, gain_slope = muscles.gain(model, actuator, length, velocity)
    if model.actuator_biastype[actuator] == AFFINE:
        bias, bias_slope = biases @ motion, biases[2]
    elif model.actuator_biastype[actuator] == MUSCLE:
        bias = muscles.passive_force(model, actuator, length)
    return gain * drive + bias, gain_slope * drive + bias_slope


def _is_within(x: Scalar, bounds: Array) -> Scalar:
    return (bounds[0] < x) & (x < bounds[1])


def _limit_forces(model: Model, force: Array, slope: Array) -> None:
    """By tendon, and then by actuator. A force that is limited no longer changes with velocity."""
    for tendon in np.flatnonzero(model.tendon_actfrclimited):
        pulling = (model.actuator_trntype == TENDON) & (model.actuator_trnid[:, 0] == tendon)
        total, bounds = sum(force[pulling], 0.0), model.tendon_actfrcrange[tendon]
        if pulling.any():
            force[pulling] *= where(total == 0, 1.0, clip(total, *bounds) / total)
            slope[pulling] = [where(_is_within(total, bounds), x, 0.0) for x in slope[pulling]]
    for actuator in np.flatnonzero(model.actuator_forcelimited):
        bounds = model.actuator_forcerange[actuator]
        slope[actuator] = where(_is_within(force[actuator], bounds), slope[actuator], 0.0)
        force[actuator] = clip(force[actuator], *bounds)


def actuate(kinematics: Kinematics, tendons: list[Tendon], compensation: Array) -> Actuation:
    """`compensation` is that of gravity, on the joints where the actuators provide it."""
    model, state = kinematics.model, kinematics.state
    lines = [transmission(kinematics, tendons, actuator) for actuator in range(model.nu)]
    velocity, damping = array([line.moment.dot(state.qvel) for line in lines]), linear.empty(model.nv)
    force, slope, act_dot, joint_force = (zeros(size) for size in (model.nu, model.nu, model.na, model.nv))
    if not model.has("ACTUATION"):
        return Actuation(lines, velocity, force, act_dot, joint_force, damping)
    for actuator, line in enumerate(lines):
        drive = _input(model, actuator, state.ctrl[actuator], state.act, act_dot)
        drive = _nearest_setpoint(model, actuator, drive, line)
        force[actuator], slope[actuator] = _force(model, actuator, drive, line.length, velocity[actuator])
    _limit_forces(model, force, slope)
    for line, pull in zip(lines, force, strict=True):
        line.moment.add_to(joint_force, pull)
    joint_force, free = joint_force + compensation, {}
    for joint in np.flatnonzero(model.jnt_actfrclimited):
        dof, bounds = model.jnt_dofadr[joint], model.jnt_actfrcrange[joint]
        free[dof], joint_force[dof] = _is_within(joint_force[dof], bounds), clip(joint_force[dof], *bounds)
    for line, each, kind in zip(lines, slope, model.actuator_trntype, strict=True):
        if model.on_one_branch(line.moment):
            unclamped = free.get(min(line.moment), True) if kind in (JOINT, JOINT_IN_PARENT) else True
            linear.add_outer(damping, line.moment, where(unclamped, -each, 0.0))
    return Actuation(lines, velocity, force, act_dot, joint_force, damping)
