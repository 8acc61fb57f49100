"""InvertedPendulum and InvertedDoublePendulum: a cart keeps one pole up, or two."""

from typing import Any

import numpy as np

from es_mpi.tasks.robot import GaussianSpeeds, Robot


class InvertedPendulum(Robot):
    def observe(self, data: Any) -> Any:
        return np.concatenate([data.qpos, data.qvel])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {"reward_survive": ~self.terminated(data)}

    def terminated(self, data: Any) -> Any:
        return ~(abs(self.observe(data)[1]) <= 0.2)


class InvertedDoublePendulum(GaussianSpeeds):
    def observe(self, data: Any) -> Any:
        clipped = np.clip(np.concatenate([data.qvel, data.qfrc_constraint[:1]]), -10, 10)
        return np.concatenate([data.qpos[:1], np.sin(data.qpos[1:]), np.cos(data.qpos[1:]), clipped])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        x, _, height = data.site_xpos[0]
        return {
            "reward_survive": ~self.terminated(data) * self.env._healthy_reward,
            "reward_distance": -(0.01 * x**2 + (height - 2) ** 2),
            "reward_velocity": -(1e-3 * data.qvel[1] ** 2 + 5e-3 * data.qvel[2] ** 2),
        }

    def terminated(self, data: Any) -> Any:
        return data.site_xpos[0, 2] <= 1
