"""Ant: paid for speed along x and for health, less the costs of control and of contact."""

from typing import Any

import numpy as np

from es_mpi.tasks.robot import GaussianSpeeds, control_cost


class Ant(GaussianSpeeds):
    def is_healthy(self, data: Any) -> Any:
        low, high = self.env._healthy_z_range
        return (low <= data.qpos[2]) & (data.qpos[2] <= high)

    def remember(self, data: Any) -> Any:
        return data.body(self.env._main_body).xpos[0]

    def observe(self, data: Any) -> Any:
        env = self.env
        observed = [data.qpos[2 * bool(env._exclude_current_positions_from_observation) :], data.qvel]
        if env._include_cfrc_ext_in_observation:
            observed.append(np.clip(data.cfrc_ext[1:], *env._contact_force_range).ravel())
        return np.concatenate(observed)

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        env, forces = self.env, np.clip(data.cfrc_ext, *self.env._contact_force_range)
        return {
            "reward_forward": (self.remember(data) - self.before) / env.dt * env._forward_reward_weight,
            "reward_survive": self.is_healthy(data) * env._healthy_reward,
            "reward_ctrl": -control_cost(env._ctrl_cost_weight, action),
            "reward_contact": -env._contact_cost_weight * np.sum(np.square(forces)),
        }

    def total(self, terms: list[Any]) -> Any:
        return (terms[0] + terms[1]) + (terms[2] + terms[3])

    def terminated(self, data: Any) -> Any:
        return ~self.is_healthy(data) & bool(self.env._terminate_when_unhealthy)
