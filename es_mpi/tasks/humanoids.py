"""Humanoid and HumanoidStandup: one body, paid for the speed of its centre of mass or for its height."""

from typing import Any

import numpy as np

from es_mpi.tasks.robot import Robot, within


class _Body(Robot):
    def observe(self, data: Any) -> Any:
        observed = [data.qpos[2 * bool(self.env._exclude_current_positions_from_observation) :], data.qvel]
        for name, skipped in (("cinert", 1), ("cvel", 1), ("qfrc_actuator", 6), ("cfrc_ext", 1)):
            if getattr(self.env, f"_include_{name}_in_observation") is True:
                observed.append(getattr(data, name)[skipped:].ravel())
        return np.concatenate(observed)


class Humanoid(_Body):
    def remember(self, data: Any) -> Any:
        return self.model.body_mass @ data.xipos[:, 0] / self.model.body_mass.sum()

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        env, impact = self.env, np.sum(np.square(data.cfrc_ext))
        return {
            "reward_forward": env._forward_reward_weight * ((self.remember(data) - self.before) / env.dt),
            "reward_survive": within(data.qpos[2], env._healthy_z_range) * env._healthy_reward,
            "reward_ctrl": -env._ctrl_cost_weight * np.sum(np.square(action)),
            "reward_contact": -np.clip(env._contact_cost_weight * impact, *env._contact_cost_range),
        }

    def total(self, terms: list[Any]) -> Any:
        return (terms[0] + terms[1]) + (terms[2] + terms[3])

    def terminated(self, data: Any) -> Any:
        return ~within(data.qpos[2], self.env._healthy_z_range) & bool(self.env._terminate_when_unhealthy)


class HumanoidStandup(_Body):
    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        env, impact = self.env, np.sum(np.square(data.cfrc_ext))
        return {
            "reward_linup": data.qpos[2] / self.model.opt.timestep,
            "reward_quadctrl": -env._ctrl_cost_weight * np.sum(np.square(action)),
            "reward_impact": -np.clip(env._impact_cost_weight * impact, *env._impact_cost_range),
        }

    def total(self, terms: list[Any]) -> Any:
        return super().total(terms) + 1
