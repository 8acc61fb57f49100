"""What the tasks on MuJoCo's physics share: rules written in numpy on `MjData`, as a `MujocoTask`'s are."""

import math
from abc import abstractmethod
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from es_mpi.core import Floats
from es_mpi.simd.arrays import plain, traced
from es_mpi.simd.flow import Array, port
from es_mpi.simd.functions import negation
from es_mpi.simd.program import Scalar, number, truth
from es_mpi.tasks.task import Outcome, Task, write_ports
from es_mpi.tasks.views import FIELDS, read_only, traced_data


class Robot(Task):
    before: Any = 0.0
    """What `remember` gave before the physics of this step."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.model, self.start_size = env.model, env.model.nq + 2 * env.model.nv
        self._first_before, self._before_shape = self.before, np.shape(self.before)

    def initialize(self, uniforms: Any) -> tuple[Any, Any]:
        """qpos and qvel, from numbers in [0, 1). By default, with uniform noise."""
        nq, nv = self.model.nq, self.model.nv
        return self.env.init_qpos + self.noise(uniforms[:nq]), self.env.init_qvel + self.noise(
            uniforms[nq:][:nv]
        )

    def noise(self, uniforms: Any, scale: float | None = None) -> Any:
        scale = self.env._reset_noise_scale if scale is None else scale
        return -scale + 2 * scale * uniforms

    def control(self, data: Any, action: Any) -> Any:
        return action

    def remember(self, data: Any) -> Any:
        return 0.0

    @abstractmethod
    def observe(self, data: Any) -> Any: ...

    @abstractmethod
    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        """Its terms. One with an empty name is not logged."""

    def total(self, terms: list[Any]) -> Any:
        return reduce(add, terms)

    def terminated(self, data: Any) -> Any:
        return False

    def start(self, numbers: Array) -> dict[str, Any]:
        qpos, qvel = self.initialize(traced(numbers))
        reset = {name: getattr(self.env.data, name) for name in ("mocap_pos", "mocap_quat")}
        reset |= {"time": 0.0, "ctrl": np.zeros(self.model.nu), "qacc_warmstart": np.zeros(self.model.nv)}
        return reset | {"qpos": plain(qpos), "qvel": plain(qvel)}

    def _remembered(self) -> Any:
        return read_only(port("before", *self._before_shape).get())

    def prepare(self, action: Array) -> dict[str, Array]:
        data, self.before = traced_data(self.env.data), self._remembered()
        self.before = read_only(plain(self.remember(data)))
        ctrl = np.broadcast_to(plain(self.control(data, traced(action))), self.model.nu)
        return {"before": plain(self.before), "ctrl": ctrl}

    def finish(self, action: Array, moving: Scalar) -> Outcome:
        data, self.before = traced_data(self.env.data), self._first_before
        write_ports({"before": plain(self.remember(data))}, negation(moving))
        self.before = self._remembered()
        observation = plain(self.observe(data)).ravel()
        terms = {name: number(plain(term).item()) for name, term in self.reward(data, traced(action)).items()}
        reward, terminated = self.total(list(terms.values())), truth(plain(self.terminated(data)).item())
        return Outcome(observation, reward, {name: term for name, term in terms.items() if name}, terminated)

    def live_arrays(self) -> dict[str, Floats]:
        return {name: np.asarray(getattr(self.env.data, name)) for name in FIELDS}


class GaussianSpeeds(Robot):
    """It starts with normal noise on the velocities, by Box and Muller's method."""

    def initialize(self, uniforms: Any) -> tuple[Any, Any]:
        size, turn = uniforms[self.model.nq :].reshape(2, -1)
        normal = np.sqrt(-2 * np.log(np.maximum(size, 2.0**-53))) * np.cos(math.tau * turn)
        return super().initialize(uniforms)[0], self.env.init_qvel + self.env._reset_noise_scale * normal


def control_cost(weight: float, action: Any) -> Any:
    """`weight * np.sum(np.square(action))` as numpy computes it: in float32, and eight terms abreast."""

    def plus(a: Any, b: Any) -> Any:
        return (a + b).astype(np.float32)

    squares, whole = np.square(action).astype(np.float32), len(action) // 8 * 8
    abreast = reduce(plus, squares[:whole].reshape(-1, 8)) if whole else squares[:0]
    while len(abreast) > 1:
        abreast = plus(abreast[::2], abreast[1::2])
    return (float(np.float32(weight)) * reduce(plus, [*abreast, *squares[whole:]])).astype(np.float32)


def within(values: Any, bounds: tuple[float, float]) -> Any:
    return np.all((bounds[0] < values) & (values < bounds[1]))
