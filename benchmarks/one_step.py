"""One time step of the simd physics beside `mj_step`, from the same states."""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from es_mpi.lanes.mujoco_side import solve_to_convergence
from es_mpi.physics.fields import STATE
from es_mpi.physics.step import physics_kernel
from es_mpi.simd.kernel import allocate, native_vector

INPUTS = (*STATE[1:], "qacc_warmstart")


def state_of(data: mujoco.MjData) -> dict[str, np.ndarray]:
    return {name: getattr(data, name).flatten() for name in INPUTS}


def random_states(model: mujoco.MjModel, count: int, seed: int = 0, episode: int = 250) -> list[dict]:
    """Under random controls, each held for five time steps. Nothing ends an episode early, so robots fall."""
    data, random, states = mujoco.MjData(model), np.random.default_rng(seed), []
    low, high = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-1], [1]])
    while len(states) < count:
        mujoco.mj_resetData(model, data)
        if model.nkey and model.key(0).name == "home":
            mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qpos += random.uniform(-0.05, 0.05, model.nq)
        data.qvel += random.normal(0, 0.2, model.nv)
        for _ in range(episode):
            data.ctrl = random.uniform(low, high) * 1.1
            states.append(state_of(data))
            mujoco.mj_step(model, data, 5)
    return states[:count]


class Errors(NamedTuple):
    velocity: np.ndarray
    """For each state that the lanes stepped: of the velocity's change, relative to its largest entry."""
    fields: dict[str, np.ndarray]
    """Relative to the field's largest entry, or to 1."""
    left_to_mujoco: int
    states: list[dict]


def step_errors(
    model: mujoco.MjModel, states: list[dict], precision: str, fields: tuple[str, ...] = ()
) -> Errors:
    vector, exact = native_vector(precision), copy.copy(model)
    solve_to_convergence(exact)
    data = mujoco.MjData(exact)
    wanted = {name: range(size) for name in fields if (size := getattr(data, name).size)}
    kernel = physics_kernel(model, 1, wanted, {}, vector)
    ports = allocate([kernel], vector)
    step, velocity, stepped, errors = kernel.bind(ports), [], [], {name: [] for name in ("qpos", *wanted)}
    for first in range(0, len(states), vector.lanes):
        # MuJoCo starts from the rounded state too.
        chunk = [
            {k: v.astype(precision) for k, v in each.items()} for each in states[first : first + vector.lanes]
        ]
        for name in ports.keys() & INPUTS:
            ports[name][:, : len(chunk)] = np.array([each[name] for each in chunk]).T
        ports["busy"][0] = ports["moving"][0] = np.arange(vector.lanes) < len(chunk)
        step()
        for lane, state in enumerate(chunk):
            if ports["needs_mujoco"][0, lane]:
                continue
            for name, values in state.items():
                getattr(data, name).flat = values
            mujoco.mj_step(exact, data)
            mujoco.mj_rnePostConstraint(exact, data)
            stepped.append(state)
            velocity.append(
                abs(ports["qvel"][:, lane] - data.qvel).max() / abs(data.qvel - state["qvel"]).max()
            )
            for name, found in errors.items():
                theirs = getattr(data, name).ravel()
                found.append(abs(ports[name][:, lane] - theirs).max() / abs(theirs).max(initial=1))
    return Errors(
        np.array(velocity), {k: np.array(v) for k, v in errors.items()}, len(states) - len(stepped), stepped
    )
