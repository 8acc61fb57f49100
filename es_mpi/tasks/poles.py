"""InvertedPendulum and InvertedDoublePendulum: a cart keeps one pole up, or two."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from es_mpi.tasks.mujoco_task import MujocoTask

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"


class InvertedPendulum(MujocoTask):
    xml_file = ASSETS / "inverted_pendulum.xml"
    frame_skip = 2
    reset_noise_scale = 0.01

    def initialize(self, model: Any, data: Any, rng: np.random.Generator) -> None:
        scale = self.reset_noise_scale
        data.qpos[:] = self.init_qpos + rng.uniform(-scale, scale, model.nq)
        data.qvel[:] = self.init_qvel + rng.uniform(-scale, scale, model.nv)

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {"survive": ~self.terminated(data)}

    def terminated(self, data: Any) -> Any:
        return ~(abs(self.observe(data)[1]) <= 0.2)


class InvertedDoublePendulum(MujocoTask):
    xml_file = ASSETS / "inverted_double_pendulum.xml"
    frame_skip = 5
    healthy_reward, reset_noise_scale = 10.0, 0.1

    def initialize(self, model: Any, data: Any, rng: np.random.Generator) -> None:
        scale = self.reset_noise_scale
        data.qpos[:] = self.init_qpos + rng.uniform(-scale, scale, model.nq)
        data.qvel[:] = self.init_qvel + scale * rng.standard_normal(model.nv)

    def observe(self, data: Any) -> Any:
        clipped = np.clip(np.concatenate([data.qvel, data.qfrc_constraint[:1]]), -10, 10)
        return np.concatenate([data.qpos[:1], np.sin(data.qpos[1:]), np.cos(data.qpos[1:]), clipped])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        x, _, height = data.site_xpos[0]
        return {
            "survive": ~self.terminated(data) * self.healthy_reward,
            "distance": -(0.01 * x**2 + (height - 2) ** 2),
            "velocity": -(1e-3 * data.qvel[1] ** 2 + 5e-3 * data.qvel[2] ** 2),
        }

    def terminated(self, data: Any) -> Any:
        return data.site_xpos[0, 2] <= 1
