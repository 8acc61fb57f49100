"""Tasks on other people's robots, written as a user would. `xml_file` comes through `problem.kwargs`."""

import os
from pathlib import Path

import mujoco
import numpy as np

import es_mpi

SPEED = 0.8


def model_file(name: str) -> Path:
    if "ES_MPI_ROBOTS" not in os.environ:
        raise SystemExit("set ES_MPI_ROBOTS to the folder that docs/evidence/real-robots.md describes")
    return Path(os.environ["ES_MPI_ROBOTS"], f"{name}.xml").resolve()


class Go1(es_mpi.MujocoTask):
    """Unitree's Go1 is to walk at 0.8 m/s for 10 s, with its masses and friction randomized."""

    max_episode_steps = 500

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.frame_skip = round(0.02 / self.model.opt.timestep)
        self.home = self.model.key("home").ctrl.copy()

    def initialize(self, model, data, rng):
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qpos[7:] += rng.uniform(-0.05, 0.05, 12)
        model.body_mass[1:] *= rng.uniform(0.9, 1.1, model.nbody - 1)
        model.geom_friction[:, 0] = rng.uniform(0.5, 1.0)

    def control(self, data, action):
        return self.home + 0.5 * action

    def observe(self, data):
        rotation = data.xmat[1].reshape(3, 3)
        clock = [np.sin(15 * data.time), np.cos(15 * data.time)]
        return np.concatenate(
            [rotation[2], rotation[1, :1], data.qvel[:3] @ rotation, data.qvel[3:6], data.qpos[7:], clock]
        )

    def reward(self, data, action):
        return {
            "alive": 1.0,
            "track": -abs(data.qvel[0] - SPEED),
            "straight": -0.1 * abs(data.qvel[1]) - 0.5 * (1 - data.xmat[1][0]),
            "level": -2 * (1 - data.xmat[1][8]),
            "effort": -0.01 * np.sum(action**2),
        }

    def terminated(self, data):
        return (data.qpos[2] < 0.15) | (data.xmat[1][8] < 0.5)


class Runner(es_mpi.MujocoTask):
    """dm-control's walker or cheetah is to run along x."""

    def initialize(self, model, data, rng):
        data.qpos[3:] += rng.uniform(-0.1, 0.1, model.nq - 3)

    def observe(self, data):
        return np.concatenate([data.qpos[2:], data.qvel, data.body("torso").xpos[2:]])

    def reward(self, data, action):
        return {"speed": data.sensor("torso_subtreelinvel").data[0], "upright": data.body("torso").xmat[8]}


class Hold(es_mpi.MujocoTask):
    """Playground's Panda starts with its fingers about the cube, closes them, and is to lift it."""

    frame_skip, max_episode_steps = 4, 200

    def initialize(self, model, data, rng):
        mujoco.mj_resetDataKeyframe(model, data, model.key("pickup").id)
        data.qvel[:7] = rng.uniform(-0.05, 0.05, 7)

    def control(self, data, action):
        ctrl = self.model.key("pickup").ctrl.copy()
        ctrl[1] -= np.clip(data.time - 0.3, 0, 0.3)
        ctrl[:7] += 0.1 * min(data.time, 1) * action[:7]
        ctrl[7] = 0
        return ctrl

    def reward(self, data, action):
        return data.body("box").xpos[2]
