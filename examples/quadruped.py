"""A quadruped learns to walk at a commanded speed, whatever its load and the floor's friction. Its sensors
are noisy, and it is shoved harder as it learns."""

import mujoco
import numpy as np

import es_mpi


class Walk(es_mpi.MujocoTask):
    xml_file = "quadruped.xml"
    frame_skip = 4  # an action every 20 ms
    max_episode_steps = 500

    def initialize(self, model, data, rng):
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qpos[7:] += rng.uniform(-0.05, 0.05, 12)
        model.body("trunk").mass *= rng.uniform(0.8, 1.2)
        model.geom_friction[1:, 0] = rng.uniform(0.6, 1.1)
        self.speed, self.shove = rng.uniform(0.5, 1.0), 0.2 * min(1, self.training_steps / 4e6)
        self.last_action, self.steps = np.zeros(12), 0

    def control(self, data, action):
        self.steps += 1
        if self.steps % 100 == 0:
            data.qvel[:2] += self.rng.normal(0, self.shove, 2)
        return self.model.key("home").ctrl + 0.5 * action

    def observe(self, data):
        up, heading = data.body("trunk").xmat[6:], data.body("trunk").xmat[3]
        sensed = np.concatenate([up, data.sensor("velocity").data, data.sensor("spin").data, data.qpos[7:]])
        clock = [np.sin(15 * data.time), np.cos(15 * data.time)]
        return np.concatenate([sensed + self.rng.normal(0, 0.01, 21), clock, [heading, self.speed]])

    def reward(self, data, action):
        forward, sideways, _ = data.sensor("velocity").data
        change, self.last_action = action - self.last_action, action
        return {
            "alive": 1.5,
            "speed": -abs(forward - self.speed),
            "straight": -0.1 * abs(sideways) - 0.5 * (1 - data.body("trunk").xmat[0]),
            "level": -2 * (1 - data.body("trunk").xmat[8]),
            "smooth": -0.0125 * np.sum(change**2),
        }

    def terminated(self, data):
        return data.qpos[2] < 0.15 or data.body("trunk").xmat[8] < 0.5
