"""HalfCheetah, Hopper, Walker2d and Swimmer: paid for speed along x and for health, less a control cost."""

from typing import Any

import numpy as np

from es_mpi.tasks.robot import GaussianSpeeds, Robot, control_cost, within


class Swimmer(Robot):
    def remember(self, data: Any) -> Any:
        return data.qpos[0]

    def observe(self, data: Any) -> Any:
        return np.concatenate([data.qpos[self.env.observation_structure["skipped_qpos"] :], data.qvel])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        return {
            "reward_forward": self.env._forward_reward_weight * ((data.qpos[0] - self.before) / self.env.dt),
            "reward_ctrl": -control_cost(self.env._ctrl_cost_weight, action),
        }


class HalfCheetah(GaussianSpeeds, Swimmer):
    pass


class Walker(Swimmer):
    def is_healthy(self, data: Any) -> Any:
        return within(data.qpos[1], self.env._healthy_z_range) & within(
            data.qpos[2], self.env._healthy_angle_range
        )

    def observe(self, data: Any) -> Any:
        position = data.qpos[self.env.observation_structure["skipped_qpos"] :]
        return np.concatenate([position, np.clip(data.qvel, -10, 10)])

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        terms, bonus = super().reward(data, action), self.is_healthy(data) * self.env._healthy_reward
        return {"reward_survive": bonus, **terms}

    def terminated(self, data: Any) -> Any:
        return ~self.is_healthy(data) & bool(self.env._terminate_when_unhealthy)


class Hopper(Walker):
    def is_healthy(self, data: Any) -> Any:
        state = np.concatenate([data.qpos[2:], data.qvel])
        return super().is_healthy(data) & within(state, self.env._healthy_state_range)
