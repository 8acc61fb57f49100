"""HalfCheetah, Hopper, Walker2d and Swimmer: paid for speed along x and for health, less a control cost."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from es_mpi.tasks.mujoco_task import MujocoTask

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"


def within(values: Any, bounds: tuple[float, float]) -> Any:
    return np.all((bounds[0] < values) & (values < bounds[1]))


class _Runner(MujocoTask):
    frame_skip = 4
    forward_reward_weight, ctrl_cost_weight, reset_noise_scale = 1.0, 1e-3, 5e-3
    exclude_current_positions_from_observation = True

    def initialize(self, model: Any, data: Any, rng: np.random.Generator) -> None:
        scale = self.reset_noise_scale
        data.qpos[:] = self.init_qpos + rng.uniform(-scale, scale, model.nq)
        data.qvel[:] = self.init_qvel + self.speed_noise(rng, scale, model.nv)

    def speed_noise(self, rng: np.random.Generator, scale: float, size: int) -> Any:
        return rng.uniform(-scale, scale, size)

    def remember(self, data: Any) -> Any:
        return data.qpos[0]

    def positions(self, data: Any) -> Any:
        return data.qpos[1 if self.exclude_current_positions_from_observation else 0 :]

    def observe(self, data: Any) -> Any:
        return np.concatenate([self.positions(data), data.qvel])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {
            "forward": self.forward_reward_weight * ((data.qpos[0] - self.before) / self.dt),
            "ctrl": -self.ctrl_cost_weight * np.sum(np.square(data.ctrl.astype(np.float32))),
        }


class Swimmer(_Runner):
    xml_file = ASSETS / "swimmer.xml"
    ctrl_cost_weight, reset_noise_scale = 1e-4, 0.1

    def positions(self, data: Any) -> Any:
        return data.qpos[2 if self.exclude_current_positions_from_observation else 0 :]


class HalfCheetah(_Runner):
    xml_file = ASSETS / "half_cheetah.xml"
    frame_skip = 5
    ctrl_cost_weight, reset_noise_scale = 0.1, 0.1

    def speed_noise(self, rng: np.random.Generator, scale: float, size: int) -> Any:
        return scale * rng.standard_normal(size)


class Walker(_Runner):
    xml_file = ASSETS / "walker2d_v5.xml"
    healthy_reward, terminate_when_unhealthy = 1.0, True
    healthy_z_range, healthy_angle_range = (0.8, 2.0), (-1.0, 1.0)

    def is_healthy(self, data: Any) -> Any:
        return within(data.qpos[1], self.healthy_z_range) & within(data.qpos[2], self.healthy_angle_range)

    def observe(self, data: Any) -> Any:
        return np.concatenate([self.positions(data), np.clip(data.qvel, -10, 10)])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {"survive": self.is_healthy(data) * self.healthy_reward, **super().reward(data, action)}

    def terminated(self, data: Any) -> Any:
        return self.terminate_when_unhealthy and not self.is_healthy(data)


class Hopper(Walker):
    xml_file = ASSETS / "hopper.xml"
    healthy_z_range, healthy_angle_range, healthy_state_range = (0.7, np.inf), (-0.2, 0.2), (-100.0, 100.0)

    def is_healthy(self, data: Any) -> Any:
        state = np.concatenate([data.qpos[2:], data.qvel])
        return super().is_healthy(data) & within(state, self.healthy_state_range)
