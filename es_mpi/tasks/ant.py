"""Ant: paid for speed along x and for health, less the costs of control and of contact.

Like the other built-in tasks, it is an ordinary `MujocoTask`: copy this file, and train `ant.py:Ant`.
"""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from es_mpi.tasks.mujoco_task import MujocoTask

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"


class Ant(MujocoTask):
    xml_file = ASSETS / "ant.xml"
    frame_skip = 5

    forward_reward_weight, healthy_reward = 1.0, 1.0
    ctrl_cost_weight, contact_cost_weight = 0.5, 5e-4
    healthy_z_range, contact_force_range = (0.2, 1.0), (-1.0, 1.0)
    main_body, reset_noise_scale = 1, 0.1
    terminate_when_unhealthy = True
    exclude_current_positions_from_observation = include_cfrc_ext_in_observation = True

    def initialize(self, model: Any, data: Any, rng: np.random.Generator) -> None:
        scale = self.reset_noise_scale
        data.qpos[:] = self.init_qpos + rng.uniform(-scale, scale, model.nq)
        data.qvel[:] = self.init_qvel + scale * rng.standard_normal(model.nv)

    def is_healthy(self, data: Any) -> Any:
        low, high = self.healthy_z_range
        return (low <= data.qpos[2]) & (data.qpos[2] <= high)

    def remember(self, data: Any) -> Any:
        return data.body(self.main_body).xpos[0]

    def observe(self, data: Any) -> Any:
        observed = [data.qpos[2 if self.exclude_current_positions_from_observation else 0 :], data.qvel]
        if self.include_cfrc_ext_in_observation:
            observed.append(np.clip(data.cfrc_ext[1:], *self.contact_force_range).ravel())
        return np.concatenate(observed)

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        forces = np.clip(data.cfrc_ext, *self.contact_force_range).ravel()
        return {
            "forward": (self.remember(data) - self.before) / self.dt * self.forward_reward_weight,
            "survive": self.is_healthy(data) * self.healthy_reward,
            "ctrl": -self.ctrl_cost_weight * np.sum(np.square(data.ctrl.astype(np.float32))),
            "contact": -self.contact_cost_weight * (forces @ forces),
        }

    def terminated(self, data: Any) -> Any:
        return self.terminate_when_unhealthy and not self.is_healthy(data)
