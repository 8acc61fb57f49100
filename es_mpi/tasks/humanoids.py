"""Humanoid and HumanoidStandup: one body, paid for the speed of its centre of mass or for its height."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from es_mpi.tasks.mujoco_task import MujocoTask

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"


class _Body(MujocoTask):
    frame_skip = 5
    ctrl_cost_weight, reset_noise_scale = 0.1, 1e-2
    exclude_current_positions_from_observation = True
    include_cinert_in_observation = include_cvel_in_observation = True
    include_qfrc_actuator_in_observation = include_cfrc_ext_in_observation = True

    def initialize(self, model: Any, data: Any, rng: np.random.Generator) -> None:
        scale = self.reset_noise_scale
        data.qpos[:] = self.init_qpos + rng.uniform(-scale, scale, model.nq)
        data.qvel[:] = self.init_qvel + rng.uniform(-scale, scale, model.nv)

    def observe(self, data: Any) -> Any:
        observed = [data.qpos[2 if self.exclude_current_positions_from_observation else 0 :], data.qvel]
        for name, skipped in (("cinert", 1), ("cvel", 1), ("qfrc_actuator", 6), ("cfrc_ext", 1)):
            included = getattr(self, f"include_{name}_in_observation")
            if included and isinstance(included, bool):  # Gymnasium does not take 1 for true
                observed.append(getattr(data, name)[skipped:].ravel())
        return np.concatenate(observed)

    def impact(self, data: Any) -> Any:
        return data.cfrc_ext.ravel() @ data.cfrc_ext.ravel()


class Humanoid(_Body):
    xml_file = ASSETS / "humanoid.xml"
    forward_reward_weight, healthy_reward = 1.25, 5.0
    contact_cost_weight, contact_cost_range = 5e-7, (-np.inf, 10.0)
    healthy_z_range, terminate_when_unhealthy = (1.0, 2.0), True

    def is_healthy(self, data: Any) -> Any:
        low, high = self.healthy_z_range
        return (low < data.qpos[2]) & (data.qpos[2] < high)

    def remember(self, data: Any) -> Any:
        return self.model.body_mass @ data.xipos[:, 0] / self.model.body_mass.sum()

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {
            "forward": self.forward_reward_weight * ((self.remember(data) - self.before) / self.dt),
            "survive": self.is_healthy(data) * self.healthy_reward,
            "ctrl": -self.ctrl_cost_weight * (data.ctrl @ data.ctrl),
            "contact": -np.clip(self.contact_cost_weight * self.impact(data), *self.contact_cost_range),
        }

    def terminated(self, data: Any) -> Any:
        return self.terminate_when_unhealthy and not self.is_healthy(data)


class HumanoidStandup(_Body):
    xml_file = ASSETS / "humanoidstandup.xml"
    impact_cost_weight, impact_cost_range = 0.5e-6, (-np.inf, 10.0)

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {
            "linup": data.qpos[2] / self.model.opt.timestep,
            "quadctrl": -self.ctrl_cost_weight * (data.ctrl @ data.ctrl),
            "impact": -np.clip(self.impact_cost_weight * self.impact(data), *self.impact_cost_range),
            "alive": 1.0,
        }
