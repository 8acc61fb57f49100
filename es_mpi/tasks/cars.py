"""MountainCar and MountainCarContinuous: a weak car rocks itself out of a valley."""

from collections.abc import Callable
from typing import Any

import numpy as np

from es_mpi.core import Floats
from es_mpi.simd.flow import Array
from es_mpi.simd.functions import clip, cos, single, where
from es_mpi.simd.program import Scalar
from es_mpi.tasks.classic import ClassicTask

AT_REST = ((-0.6, -0.4), (0.0, 0.0))


def _roll(
    env: Any, state: Array, push: Scalar, rounded: Callable[[Scalar], Scalar]
) -> tuple[list[Scalar], Scalar]:
    """The car's place and speed, and whether it has arrived."""
    top_speed, left = rounded(env.max_speed), rounded(env.min_position)
    speed = clip(rounded(state[1] + push), -top_speed, top_speed)
    place = clip(rounded(state[0] + speed), left, env.max_position)
    speed = where((place == left) & (speed < 0), 0.0, speed)
    return [place, speed], (place >= rounded(env.goal_position)) & (speed >= rounded(env.goal_velocity))


class MountainCar(ClassicTask):
    bounds = AT_REST

    def step(self, state: Array, action: Scalar) -> tuple[list[Scalar], Scalar, Scalar]:
        push = (action - 1) * self.env.force - cos(3 * state[0]) * self.env.gravity
        following, arrived = _roll(self.env, state, push, lambda x: x)
        return following, -1.0, arrived


class MountainCarContinuous(ClassicTask):
    """Gymnasium's state is float64 after a reset, and float32 after a step. A third entry says which."""

    bounds = (*AT_REST, (0.0, 0.0))

    def step(self, state: Array, action: Scalar) -> tuple[list[Scalar], Scalar, Scalar]:
        def rounded(x: Scalar) -> Scalar:
            return where(state[2], single(x), x)

        env, slope = self.env, single(0.0025 * cos(rounded(3 * state[0])))
        push = single(single(clip(action, env.min_action, env.max_action) * single(env.power)) - slope)
        following, arrived = _roll(env, state, push, rounded)
        return [*map(single, following), 1.0], 100.0 * arrived - action * action * 0.1, arrived

    def observe(self, state: Array) -> Array:
        return state[:2]

    def live_arrays(self) -> dict[str, Floats]:
        return {"state": np.array([*self.env.state, self.env.state.dtype == np.float32], float)}
