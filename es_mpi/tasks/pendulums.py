"""CartPole and Pendulum."""

import math
from typing import Any

from es_mpi.simd.flow import Array
from es_mpi.simd.functions import clip, modulo, pow_square, sin, sincos, single, where
from es_mpi.simd.program import Scalar
from es_mpi.tasks.classic import ClassicTask
from es_mpi.tasks.task import Unsupported


class CartPole(ClassicTask):
    bounds = ((-0.05, 0.05),) * 4

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        if env.kinematics_integrator != "euler":
            raise Unsupported("only CartPole's Euler integrator is compiled")

    def step(self, state: Array, action: Scalar) -> tuple[list[Scalar], Scalar, Scalar]:
        env, (_, speed, angle, spin) = self.env, state
        mass, moment, (sine, cosine) = env.total_mass, env.polemass_length, sincos(angle)
        drive = (where(action == 1, env.force_mag, -env.force_mag) + moment * (spin * spin) * sine) / mass
        inertia = env.length * (4.0 / 3.0 - env.masspole * (cosine * cosine) / mass)
        turn = (env.gravity * sine - cosine * drive) / inertia
        rates = speed, drive - moment * turn * cosine / mass, spin, turn
        following = [x + env.tau * rate for x, rate in zip(state, rates, strict=True)]
        fallen = (abs(following[0]) > env.x_threshold) | (abs(following[2]) > env.theta_threshold_radians)
        return following, where(fallen, -1.0, 0.0) if env._sutton_barto_reward else 1.0, fallen


class Pendulum(ClassicTask):
    bounds = ((-math.pi, math.pi), (-1.0, 1.0))

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        if env.max_torque != env.action_space.high[0]:
            raise Unsupported("Pendulum's max_torque is not its action space's bound")

    def step(self, state: Array, action: Scalar) -> tuple[list[Scalar], Scalar, Scalar]:
        env, (angle, spin) = self.env, state
        from_top = modulo(angle + math.pi, 2 * math.pi) - math.pi
        effort = single(single(0.001) * pow_square(action, in_float32=True))
        cost = pow_square(from_top) + 0.1 * pow_square(spin) + effort
        turn = 3 * env.g / (2 * env.l) * sin(angle) + single(single(3.0 / (env.m * env.l**2)) * action)
        spin = clip(spin + turn * env.dt, -env.max_speed, env.max_speed)
        return [angle + spin * env.dt, spin], -cost, False

    def observe(self, state: Array) -> list[Scalar]:
        return [*sincos(state[0])[::-1], state[1]]
