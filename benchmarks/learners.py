"""What is trained for other people's robots: the tutorials' tasks, and Playground's with a clock."""

import numpy as np

from benchmarks import joystick
from examples import joystick as tutorial
from examples.lift import Lift

FEET = {
    "menagerie.google-barkour-vb-mjx": [
        f"foot_{x}" for x in ("front_left", "front_right", "hind_left", "hind_right")
    ],
    "menagerie.boston-dynamics-spot": ["FL", "FR", "HL", "HR"],
}


class Go1(joystick.Joystick):
    """Playground's task and reward, with no pushes. The observation gains a clock."""

    def __init__(self, **kwargs):
        super().__init__(push=0.0, latency=0, **kwargs)

    def observe(self, data):
        seen = super().observe(data)
        clock = np.array([np.sin(tutorial.RHYTHM * data.time), np.cos(tutorial.RHYTHM * data.time)])
        return np.concatenate([seen, clock, np.outer(clock, self.command).ravel()])

    def miss(self, data):
        return np.linalg.norm(self.command[:2] - data.sensor("local_linvel").data[:2])


class ShapedGo1(Go1):
    """For training: the tutorial's terms beside a share of Playground's, and commands that change sooner."""

    patience, lift = 2.0, tutorial.LIFT

    def reward(self, data, action):
        heights = np.array([data.site(foot).xpos[2] for foot in joystick.FEET])
        wanted = self.lift / 2 * np.sin(tutorial.RHYTHM * data.time) * tutorial.DIAGONALS
        return {
            "alive": 2.0,
            "velocity": -self.miss(data),
            "turn": -0.3 * abs(self.command[2] - data.sensor("gyro").data[2]),
            "steps": -3 * np.sum(abs(heights - heights.mean() - wanted)),
            "playground": 0.3 * sum(self.terms(data, action).values()),
        }

    def terminated(self, data):
        """Only its feet collide, so a trunk that has fallen would go on through the floor."""
        return data.sensor("upvector").data[2] < 0.3 or data.qpos[2] < 0.1


class CarefulGo1(ShapedGo1):
    """For training on rough terrain: higher steps, and a price on leaning and on falling."""

    lift = 0.1

    def reward(self, data, action):
        lean = np.sum(data.sensor("upvector").data[:2] ** 2)
        return super().reward(data, action) | {"lean": -3 * lean, "fall": -100.0 * self.terminated(data)}


class Quadruped(tutorial.Joystick):
    """The tutorial's task on another body, whose feet are these geoms."""

    def __init__(self, soles, **kwargs):
        self.soles = soles
        super().__init__(**kwargs)
        self.frame_skip = round(0.02 / self.model.opt.timestep)

    def build(self, spec):
        for foot, sole in zip(self.feet, map(spec.geom, self.soles), strict=True):
            sole.parent.add_site(name=foot, pos=sole.pos)

    def miss(self, data):
        return np.linalg.norm(self.command[:2] - self.velocity(data)[:2])


class Panda(Lift):
    spread = 0.2
