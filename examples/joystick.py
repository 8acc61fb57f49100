"""A quadruped follows a joystick: forward, sideways and turning. With `bumps`, the ground is rough."""

import mujoco
import numpy as np

import es_mpi

REACH = np.array([0.8, 0.4, 1.0])  # m/s, m/s and rad/s
RHYTHM, LIFT = 20.0, 0.07  # rad/s, and m
DIAGONALS = np.array([1, -1, -1, 1])


class Joystick(es_mpi.MujocoTask):
    xml_file = "quadruped.xml"
    frame_skip = 4  # an action every 20 ms
    feet = ("front_left_foot", "front_right_foot", "rear_left_foot", "rear_right_foot")

    def __init__(self, bumps=0.0, **kwargs):
        self.bumps = bumps  # their height in m. `build` runs within the next line
        super().__init__(**kwargs)
        self.home = self.model.key("home")

    def build(self, spec):
        if self.bumps:
            heights = np.random.default_rng(0).random(200 * 200)  # a point every 20 cm
            spec.add_hfield(name="bumps", size=[20, 20, self.bumps, 1], nrow=200, ncol=200, userdata=heights)
            floor = spec.geom("floor")
            floor.type, floor.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, "bumps"

    def initialize(self, model, data, rng):
        mujoco.mj_resetDataKeyframe(model, data, self.home.id)
        data.qpos[:3] += [*rng.uniform(-2, 2, 2), self.bumps]
        model.body_mass[1] *= rng.uniform(0.8, 1.2)
        model.geom_friction[:, 0] = rng.uniform(0.6, 1.1)
        self.command, self.change_at = rng.uniform(-REACH, REACH), rng.exponential(3)
        self.last_action = np.zeros(12)

    def control(self, data, action):
        if data.time > self.change_at:
            self.command = self.rng.uniform(-REACH, REACH)
            self.change_at = data.time + self.rng.exponential(3)
        return self.home.ctrl + 0.5 * action

    def velocity(self, data):
        """As the trunk sees it."""
        return data.qvel[:3] @ data.xmat[1].reshape(3, 3)

    def observe(self, data):
        sensed = np.concatenate([data.xmat[1][6:], self.velocity(data), data.qvel[3:6], data.qpos[7:]])
        clock = np.array([np.sin(RHYTHM * data.time), np.cos(RHYTHM * data.time)])
        stride = np.outer(clock, self.command).ravel()  # a stride's length is a rhythm times a speed
        return np.concatenate([sensed + self.rng.normal(0, 0.02, 21), self.command, clock, stride])

    def reward(self, data, action):
        change, self.last_action = action - self.last_action, action
        heights = np.array([data.site(foot).xpos[2] for foot in self.feet])
        wanted = LIFT / 2 * np.sin(RHYTHM * data.time) * DIAGONALS
        return {
            "alive": 2.0,
            "velocity": -np.linalg.norm(self.command[:2] - self.velocity(data)[:2]),
            "turn": -0.4 * abs(self.command[2] - data.qvel[5]),
            "steps": -4 * np.sum(abs(heights - heights.mean() - wanted)),
            "level": -4 * (1 - data.xmat[1][8]),
            "smooth": -0.01 * np.sum(change**2),
        }

    def terminated(self, data):
        return data.qpos[2] < 0.5 * self.home.qpos[2] or data.xmat[1][8] < 0.5
