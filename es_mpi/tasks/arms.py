"""Reacher and Pusher: an arm pays for distances and for control."""

from typing import Any

import numpy as np

from es_mpi.simd.arrays import traced
from es_mpi.tasks.robot import Robot, control_cost

ATTEMPTS = 32
"""Places drawn for a goal or an object. The first that suits is taken: all fail less than once in 10¹³."""


def _first(places: Any, suits: Any) -> Any:
    chosen = places[-1]
    for place, suitable in zip(places[::-1], suits[::-1], strict=True):
        chosen = np.where(suitable, place, chosen)
    return chosen


def _distance(data: Any, first: str, second: str) -> Any:
    return np.linalg.norm(data.body(first).xpos - data.body(second).xpos)


class _Arm(Robot):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.start_size = self.model.nq + 2 * ATTEMPTS + self.model.nv

    def speeds(self, uniforms: Any, at_rest: int) -> Any:
        qvel = self.env.init_qvel + self.noise(uniforms[-self.model.nv :], 0.005)
        qvel[-at_rest:] = 0.0
        return qvel


class Reacher(_Arm):
    def initialize(self, uniforms: Any) -> tuple[Any, Any]:
        qpos = self.env.init_qpos + self.noise(uniforms[: self.model.nq], 0.1)
        goals = self.noise(uniforms[self.model.nq :][: 2 * ATTEMPTS], 0.2).reshape(-1, 2)
        qpos[-2:] = _first(goals, np.linalg.norm(goals, axis=1) < 0.2)
        return qpos, self.speeds(uniforms, 2)

    def observe(self, data: Any) -> Any:
        angles, gap = data.qpos[:2], data.body("fingertip").xpos - data.body("target").xpos
        return np.concatenate([np.cos(angles), np.sin(angles), data.qpos[2:], data.qvel[:2], gap[:2]])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {
            "reward_dist": -_distance(data, "fingertip", "target") * self.env._reward_dist_weight,
            "reward_ctrl": -control_cost(self.env._reward_control_weight, action),
        }


class Pusher(_Arm):
    def initialize(self, uniforms: Any) -> tuple[Any, Any]:
        places = np.array([-0.3, -0.2]) + np.array([0.3, 0.4]) * uniforms[: 2 * ATTEMPTS].reshape(-1, 2)
        qpos = traced(self.env.init_qpos)
        qpos[-4:-2], qpos[-2:] = _first(places, np.linalg.norm(places, axis=1) > 0.17), 0.0
        return qpos, self.speeds(uniforms, 4)

    def observe(self, data: Any) -> Any:
        bodies = [data.body(name).xpos for name in ("tips_arm", "object", "goal")]
        return np.concatenate([data.qpos[:7], data.qvel[:7], *bodies])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {
            "reward_dist": -_distance(data, "object", "goal") * self.env._reward_dist_weight,
            "reward_ctrl": -control_cost(self.env._reward_control_weight, action),
            "reward_near": -_distance(data, "object", "tips_arm") * self.env._reward_near_weight,
        }
