"""An arm finds a cube on the table, grips it and holds it up. The last actuator opens the gripper."""

import mujoco
import numpy as np

import es_mpi

HEIGHT = 0.2  # m


class Lift(es_mpi.MujocoTask):
    xml_file = "arm.xml"
    frame_skip = 4  # an action every 20 ms
    max_episode_steps = 150
    spread = 0.1  # m: how far the cube may lie from its place in the keyframe

    def initialize(self, model, data, rng):
        mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
        data.qpos[-7:-5] += rng.uniform(-self.spread, self.spread, 2)

    def control(self, data, action):
        low, high = self.model.actuator_ctrlrange.T
        ctrl = data.ctrl + 0.04 * action  # the arm's actions are speeds
        ctrl[-1] = high[-1] * (1 + action[-1]) / 2
        return np.clip(ctrl, low, high)

    def observe(self, data):
        gripper, cube = data.site("gripper"), data.body("box").xpos
        gap = cube - gripper.xpos
        # The last centimetres decide, so they get inputs of their own.
        close_up = [*np.tanh(gap @ gripper.xmat.reshape(3, 3) / 0.03), np.exp(-np.linalg.norm(gap) / 0.03)]
        return np.concatenate([data.qpos[: self.model.nu], gripper.xmat[6:], cube, gap, close_up])

    def lifted(self, data):
        return data.body("box").xpos[2] - self.model.body("box").pos[2]

    def reward(self, data, action):
        distance = np.linalg.norm(data.body("box").xpos - data.site("gripper").xpos)
        near, opening = np.exp(-((distance / 0.03) ** 2)), (1 + action[-1]) / 2
        return {
            "reach": 1 - np.tanh(5 * distance) + 0.5 * near,
            "grip": 0.5 * near * (1 - opening) + 0.15 * (1 - near) * opening,
            "lift": 3 * max(1 - abs(self.lifted(data) / HEIGHT - 1), 0) * (distance < 0.05),
            "calm": -0.02 * np.sum(action[:-1] ** 2),
        }
