"""Acrobot: two links, driven at the elbow, swing their tip above a line. One Runge–Kutta step per action."""

import math
from typing import Any

from es_mpi.simd.flow import Array, array, loop, variable
from es_mpi.simd.functions import clip, cos, pow_square, sincos, where
from es_mpi.simd.program import Scalar
from es_mpi.tasks.classic import ClassicTask
from es_mpi.tasks.task import Unsupported

GRAVITY = 9.8


def _wrapped(angle: Scalar) -> Scalar:
    """A turn at a time, which rounds as Gymnasium does."""
    left = variable(angle)
    with loop() as again:
        beyond = (abs(left.get()) > math.pi) & (abs(left.get()) < 1e6)
        left.set(where(beyond, left.get() - where(left.get() > 0, math.tau, -math.tau), left.get()))
        again.set(beyond & (abs(left.get()) > math.pi))
    return left.get()


class Acrobot(ClassicTask):
    bounds = ((-0.1, 0.1),) * 4

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        if env.torque_noise_max or env.book_or_nips != "book" or list(env.AVAIL_TORQUE) != [-1, 0, 1]:
            raise Unsupported("only Acrobot's usual dynamics are compiled")

    def _rates(self, state: Array, torque: Scalar) -> Array:
        """Sutton and Barto's equations."""
        env, (shoulder, elbow, shoulder_rate, elbow_rate) = self.env, state
        upper_mass, mass, length, moment = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_LENGTH_1, env.LINK_MOI
        upper_centre, centre, (sine, cosine) = env.LINK_COM_POS_1, env.LINK_COM_POS_2, sincos(elbow)
        cross, coupling = length * centre, mass * length * centre
        inertia = (
            upper_mass * upper_centre**2
            + mass * (length**2 + centre**2 + 2 * cross * cosine)
            + moment
            + moment
        )
        shared = mass * (centre**2 + cross * cosine) + moment
        sag = mass * centre * GRAVITY * cos(shoulder + elbow - math.pi / 2)
        load = -coupling * pow_square(elbow_rate) * sine - 2 * coupling * elbow_rate * shoulder_rate * sine
        load = (
            load + (upper_mass * upper_centre + mass * length) * GRAVITY * cos(shoulder - math.pi / 2) + sag
        )
        net = torque + shared / inertia * load - coupling * pow_square(shoulder_rate) * sine - sag
        bend = net / (mass * centre**2 + moment - pow_square(shared) / inertia)
        return array([shoulder_rate, elbow_rate, -(shared * bend + load) / inertia, bend])

    def step(self, state: Array, action: Scalar) -> tuple[list[Scalar], Scalar, Scalar]:
        env, dt, torque = self.env, self.env.dt, action - 1
        first = self._rates(state, torque)
        second = self._rates(state + dt / 2 * first, torque)
        third = self._rates(state + dt / 2 * second, torque)
        fourth = self._rates(state + dt * third, torque)
        state = state + dt / 6 * (first + 2 * second + 2 * third + fourth)
        shoulder, elbow = map(_wrapped, state[:2])
        rates = [
            clip(rate, -most, most)
            for rate, most in zip(state[2:], (env.MAX_VEL_1, env.MAX_VEL_2), strict=True)
        ]
        above = -cos(shoulder) - cos(elbow + shoulder) > 1.0
        return [shoulder, elbow, *rates], where(above, 0.0, -1.0), above

    def observe(self, state: Array) -> list[Scalar]:
        return [*sincos(state[0])[::-1], *sincos(state[1])[::-1], *state[2:]]
