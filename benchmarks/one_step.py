"""One time step of the simd physics beside `mj_step`, from the same states."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from es_mpi.physics.state import STATE, state_dtype
from es_mpi.physics.step import PhysicsKernel
from es_mpi.simd.kernel import Vector, allocate, native_vector

MOST_TRIES = 300


def converging(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy whose solver goes on to the last digits."""
    options = (model := copy.copy(model)).opt
    options.solver, options.iterations, options.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 100, 50
    options.tolerance, options.ls_tolerance = 0, 1e-6
    return model


def state_of(data: mujoco.MjData) -> dict[str, np.ndarray]:
    return {name: np.ravel(getattr(data, name)).astype(float) for name in STATE}


def set_state(data: mujoco.MjData, state: dict) -> None:
    for name, values in state.items():
        setattr(data, name, values[0] if name == "time" else values.reshape(getattr(data, name).shape))


def random_states(
    model: mujoco.MjModel, count: int, seed: int = 0, episode: int = 250, pushes: bool = False
) -> list[dict]:
    """Under random controls, each held for five time steps. Nothing ends an episode early, so robots fall."""
    model = converging(model)
    data, random, states = mujoco.MjData(model), np.random.default_rng(seed), []
    low, high = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-1], [1]])
    while len(states) < count:
        mujoco.mj_resetData(model, data)
        if model.nkey:
            mujoco.mj_resetDataKeyframe(model, data, 0)
        mujoco.mj_integratePos(model, data.qpos, random.uniform(-0.02, 0.02, model.nv), 1)
        data.qvel += random.normal(0, 0.2, model.nv)
        for step in range(episode):
            data.ctrl = random.uniform(low, high) * 1.1
            for applied in (data.qfrc_applied, data.xfrc_applied) if pushes else ():
                applied[:] = random.normal(0, 0.5, applied.shape) * (step % 7 == 3)
            states.append(state_of(data))
            mujoco.mj_step(model, data, 5)
    return states[:count]


def in_lanes(
    model: mujoco.MjModel, states: list[dict], vector: Vector, fields: tuple[str, ...] = (), steps: int = 1
) -> list[dict]:
    """The states that follow, with those fields. Entries `model.NAME` of a state differ from the model's."""
    data = mujoco.MjData(model)
    wanted = {name: range(size) for name in fields if (size := getattr(data, name).size)}
    varying = {
        name[6:]: range(values.size) for name, values in states[0].items() if name.startswith("model.")
    }
    kernel = PhysicsKernel(model, steps, wanted, varying, vector)
    ports = allocate([kernel], vector)
    step, following = kernel.bind(ports), []
    for first in range(0, len(states), vector.lanes):
        chunk = states[first : first + vector.lanes]
        for name in ports.keys() & chunk[0].keys():
            ports[name][:, : len(chunk)] = np.array([each[name].ravel() for each in chunk]).T
        ports["busy"][0] = ports["moving"][0] = np.arange(vector.lanes) < len(chunk)
        step()
        names = [name for name in (*STATE, *wanted, "unstable") if name in ports]
        following += [{name: ports[name][:, lane].copy() for name in names} for lane in range(len(chunk))]
    return following


class Errors(NamedTuple):
    velocity: np.ndarray
    """For each state: of the velocity's change, relative to its largest entry."""
    fields: dict[str, np.ndarray]
    """Relative to the field's largest entry, or to 1."""
    sensitivity: np.ndarray
    """What `velocity` would be for MuJoCo itself, from positions that are off by their rounding."""


def step_errors(
    model: mujoco.MjModel, states: list[dict], precision: str, fields: tuple[str, ...] = (), steps: int = 1
) -> Errors:
    # MuJoCo starts from the rounded states too.
    states = [
        {k: v.astype(state_dtype(k, precision)).astype(float) for k, v in each.items()} for each in states
    ]
    exact, random = converging(model), np.random.default_rng(0)
    data, rounding = mujoco.MjData(exact), 4 * np.finfo(precision).eps

    def step(state: dict) -> np.ndarray:
        for name in state.keys() - STATE:
            getattr(exact, name[6:]).flat = state[name]
        if state.keys() - STATE:
            mujoco.mj_setConst(exact, data)
        set_state(data, {name: state[name] for name in STATE})
        mujoco.mj_step(exact, data, steps)
        return data.qvel.copy()

    velocity, sensitivity, errors = [], [], {}
    for state, ours in zip(
        states, in_lanes(model, states, native_vector(precision), fields, steps), strict=True
    ):
        exact_qvel, own = step(state), 0.0
        change = max(abs(exact_qvel - state["qvel"]).max(), 1e-6)
        velocity.append(abs(ours["qvel"] - exact_qvel).max() / change)
        # An iterative collider may go another way in only one of many tries.
        for tried in range(MOST_TRIES):
            if tried >= 3 and velocity[-1] < max(10 * own, rounding**0.5):
                break
            nudged = state["qpos"] + rounding * random.normal(size=model.nq)
            own = max(own, abs(step(state | {"qpos": nudged}) - exact_qvel).max() / change)
        sensitivity.append(own)
        step(state)
        mujoco.mj_rnePostConstraint(exact, data)
        for name in ours.keys() & {"time", "history", "qpos", "act", *fields}:
            theirs = np.ravel(getattr(data, name))
            errors.setdefault(name, []).append(
                abs(ours[name] - theirs).max(initial=0) / abs(theirs).max(initial=1)
            )
    return Errors(np.array(velocity), {k: np.array(v) for k, v in errors.items()}, np.array(sensitivity))
