"""Reacher and Pusher: an arm pays for distances and for control."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from es_mpi.tasks.mujoco_task import MujocoTask

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
ATTEMPTS = 32
"""Places drawn for a goal or an object. The first that suits is taken: all fail less than once in 10¹³."""


def _distance(data: Any, first: str, second: str) -> Any:
    return np.linalg.norm(data.body(first).xpos - data.body(second).xpos)


def _effort(data: Any) -> Any:
    return np.sum(np.square(data.ctrl.astype(np.float32)))


def _first(places: Any, suits: Any) -> Any:
    return np.select(list(suits), list(places), places[-1])


class Reacher(MujocoTask):
    xml_file = ASSETS / "reacher.xml"
    frame_skip, max_episode_steps = 2, 50
    reward_dist_weight, reward_control_weight = 1.0, 1.0

    def initialize(self, model: Any, data: Any, rng: np.random.Generator) -> None:
        data.qpos[:] = self.init_qpos + rng.uniform(-0.1, 0.1, model.nq)
        goals = rng.uniform(-0.2, 0.2, (ATTEMPTS, 2))
        data.qpos[-2:] = _first(goals, np.linalg.norm(goals, axis=1) < 0.2)
        data.qvel[:] = self.init_qvel + rng.uniform(-0.005, 0.005, model.nv)
        data.qvel[-2:] = 0.0

    def observe(self, data: Any) -> Any:
        angles, gap = data.qpos[:2], data.body("fingertip").xpos - data.body("target").xpos
        return np.concatenate([np.cos(angles), np.sin(angles), data.qpos[2:], data.qvel[:2], gap[:2]])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {
            "dist": -_distance(data, "fingertip", "target") * self.reward_dist_weight,
            "ctrl": -self.reward_control_weight * _effort(data),
        }


class Pusher(MujocoTask):
    xml_file = ASSETS / "pusher_v5.xml"
    frame_skip, max_episode_steps = 5, 100
    reward_dist_weight, reward_control_weight, reward_near_weight = 1.0, 0.1, 0.5

    def initialize(self, model: Any, data: Any, rng: np.random.Generator) -> None:
        places = rng.uniform([-0.3, -0.2], [0.0, 0.2], (ATTEMPTS, 2))
        data.qpos[:] = self.init_qpos
        data.qpos[-4:-2], data.qpos[-2:] = _first(places, np.linalg.norm(places, axis=1) > 0.17), 0.0
        data.qvel[:] = self.init_qvel + rng.uniform(-0.005, 0.005, model.nv)
        data.qvel[-4:] = 0.0

    def observe(self, data: Any) -> Any:
        bodies = [data.body(name).xpos for name in ("tips_arm", "object", "goal")]
        return np.concatenate([data.qpos[:7], data.qvel[:7], *bodies])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {
            "dist": -_distance(data, "object", "goal") * self.reward_dist_weight,
            "ctrl": -self.reward_control_weight * _effort(data),
            "near": -_distance(data, "object", "tips_arm") * self.reward_near_weight,
        }
