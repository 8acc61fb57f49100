"""The joystick task of MuJoCo Playground (Zakka et al., 2025), from its description: Go1 follows a commanded
velocity. Here it is also pushed, and its actions come late. `xml_file` is Playground's Go1 on its feet."""

import mujoco
import numpy as np

import es_mpi

FEET = ("FR", "FL", "RR", "RL")
REACH, CHANCE = np.array([1.5, 0.8, 1.2]), np.array([0.9, 0.25, 0.5])
NOISE = np.repeat([0.1, 0.2, 0.05, 0.03, 1.5], [3, 3, 3, 12, 12])


class Joystick(es_mpi.MujocoTask):
    frame_skip, patience = 5, 5.0

    def __init__(self, push=3.0, latency=1, **kwargs):
        super().__init__(**kwargs)
        self.push, self.latency, self.home = push, latency, self.model.key("home").qpos[7:].copy()
        self.low, self.high = 0.95 * self.model.jnt_range[1:].T

    def initialize(self, model, data, rng):
        model.geom("floor").friction[0] = rng.uniform(0.4, 1.0)
        model.dof_frictionloss[6:] *= rng.uniform(0.9, 1.1, 12)
        model.dof_armature[6:] *= rng.uniform(1.0, 1.05, 12)
        model.body_mass[:] *= rng.uniform(0.9, 1.1, model.nbody)
        model.body("trunk").mass += rng.uniform(-1, 1)
        model.body("trunk").ipos += rng.uniform(-0.05, 0.05, 3)
        model.qpos0[7:] += rng.uniform(-0.05, 0.05, 12)
        mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
        data.qpos[:2], yaw = rng.uniform(-0.5, 0.5, 2), rng.uniform(-np.pi, np.pi)
        data.qpos[3:7], data.qvel[:6] = (np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)), rng.uniform(-0.5, 0.5, 6)
        self.command, self.next_command = rng.uniform(-REACH, REACH), rng.exponential(self.patience)
        self.actions, self.delay = np.zeros((self.latency + 2, 12)), rng.integers(self.latency + 1)
        self.air_time, self.peak, self.touched = np.zeros(4), np.zeros(4), np.zeros(4, bool)
        self.plan_a_push(data)

    def plan_a_push(self, data):
        self.push_start, self.push_time = data.time + self.rng.uniform(1, 3), self.rng.uniform(0.05, 0.2)
        angle = self.rng.uniform(0, 2 * np.pi)
        self.kick = self.rng.uniform(0, self.push) * np.array([np.cos(angle), np.sin(angle)])

    def control(self, data, action):
        if data.time > self.push_start + self.push_time:
            self.plan_a_push(data)
        swell = 0.5 * np.sin(np.pi * max(data.time - self.push_start, 0) / self.push_time)
        data.body("trunk").xfrc_applied[:2] = (
            swell * self.model.body("trunk").subtreemass * self.kick / self.push_time
        )
        self.actions = np.vstack([action, self.actions[:-1]])
        return self.home + 0.5 * self.actions[self.delay]

    def observe(self, data):
        if data.time > self.next_command:
            drawn = self.rng.uniform(-REACH, REACH) * (self.rng.random(3) < CHANCE)
            self.command = np.where(self.rng.random(3) < 0.5, self.command, drawn)
            self.next_command = data.time + self.rng.exponential(self.patience)
        sensed = [data.sensor("local_linvel").data, data.sensor("gyro").data, -data.site("imu").xmat[6:]]
        sensed = np.concatenate([*sensed, data.qpos[7:] - self.home, data.qvel[6:]])
        return np.concatenate([sensed + self.rng.uniform(-NOISE, NOISE), self.actions[0], self.command])

    def terms(self, data, action):
        touching = np.array([data.sensor(f"{foot}_floor_found").data[0] > 0 for foot in FEET])
        speed = np.array([np.linalg.norm(data.sensor(f"{foot}_global_linvel").data[:2]) for foot in FEET])
        height = np.array([data.site(foot).xpos[2] for foot in FEET])
        lands, moving = (self.air_time > 0) & (touching | self.touched), np.linalg.norm(self.command) > 0.01
        air_time, peak = self.air_time + self.dt, np.maximum(self.peak, height)
        self.air_time, self.peak, self.touched = air_time * ~touching, peak * ~touching, touching
        joints, torque, miss = (
            data.qpos[7:],
            data.actuator_force,
            self.command[:2] - data.sensor("local_linvel").data[:2],
        )
        return {
            "velocity": np.exp(-(miss @ miss) / 0.25),
            "turn": 0.5 * np.exp(-((self.command[2] - data.sensor("gyro").data[2]) ** 2) / 0.25),
            "pose": 0.5 * np.exp(-np.sum(np.tile([1, 1, 0.1], 4) * (joints - self.home) ** 2)),
            "bounce": -0.5 * data.sensor("global_linvel").data[2] ** 2,
            "sway": -0.05 * np.sum(data.sensor("global_angvel").data[:2] ** 2),
            "tilt": -5 * np.sum(data.sensor("upvector").data[:2] ** 2),
            "limits": -np.sum(abs(joints - np.clip(joints, self.low, self.high))),
            "fall": -1.0 * self.terminated(data),
            "stand": -np.sum(abs(joints - self.home)) * ~moving,
            "torque": -0.0002 * (np.linalg.norm(torque) + np.sum(abs(torque))),
            "energy": -0.001 * np.sum(abs(data.qvel[6:] * torque)),
            "jerk": -0.01 * np.sum((action - self.actions[1]) ** 2),
            "clearance": -2 * np.sum(abs(height - 0.1) * np.sqrt(speed)),
            "steps": np.sum(lands * (0.1 * (air_time - 0.1) - 0.2 * (peak / 0.1 - 1) ** 2)) * moving,
            "slip": -0.1 * np.sum(speed**2 * touching) * moving,
        }

    def reward(self, data, action):
        terms = self.terms(data, action)
        scale = self.dt * (sum(terms.values()) > 0)
        return {name: scale * term for name, term in terms.items()}

    def terminated(self, data):
        return data.sensor("upvector").data[2] < 0
