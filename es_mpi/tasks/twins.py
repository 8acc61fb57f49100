"""Episodes and their mirror images, in the real environment.

Every random draw is held at its median, which leaves a symmetric task symmetric and without noise. Before
each step a twin is put in the image of the other's state, so that a slight asymmetry cannot grow. What the
task keeps for itself, such as its last action, follows from the mirrored steps.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import mujoco
import numpy as np
from gymnasium import spaces

from es_mpi.core import Floats, seeds
from es_mpi.policies.mirror import NoMirror
from es_mpi.tasks.body_mirror import BodyMirror
from es_mpi.tasks.step_random import StepRandom

LARGEST_DRAW = 64
"""A larger one, such as a terrain, is never shifted."""
MOST_CALLS = 20_000
"""In an episode. A loop that draws until it likes the result may never like the median."""


class Medians(StepRandom):
    """Stands in for a generator. The draws are numbered, and `shifts` moves some to another quantile."""

    def __init__(self, shifts: Mapping[int, float]) -> None:
        self._shifts, self.count, self.bit_generator = shifts, 0, np.random.PCG64(0)
        self._calls = 0

    def _fractions(self, shape: tuple[int, ...]) -> Any:
        self._calls += 1
        if self._calls > MOST_CALLS:
            raise NoMirror("the task draws again and again when every draw is at its median")
        if (size := math.prod(shape)) > LARGEST_DRAW:
            return np.full(shape, 0.5)
        first, self.count = self.count, self.count + size
        return np.reshape([0.5 + self._shifts.get(k, 0.0) for k in range(first, self.count)], shape)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        reach = 3.5 * np.asarray(scale)
        return self.uniform(loc - reach / 2, loc + reach / 2, size)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        options = np.arange(a) if np.ndim(a) == 0 else np.asarray(a)
        shares = np.cumsum(np.full(len(options), 1 / len(options)) if p is None else p)
        return options[np.searchsorted(shares, self.random(size))]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NoMirror(f"the task draws with rng.{name}, which has no median to be held at")


class Record(NamedTuple):
    """A row for each step."""

    states: list[tuple[Floats, Floats]]
    """`qpos` and `qvel` before it. The other fields are of after it."""
    qvel: Floats
    observations: Floats
    rewards: Floats
    terminated: Floats


def joined(records: list[Record]) -> Record:
    _, *fields = zip(*records, strict=True)
    return Record([], *map(np.concatenate, fields))


class Twins:
    """It spoils the environment for other uses. Actions are in [−1, 1], across their range."""

    def __init__(self, env: Any, inputs: int) -> None:
        self._env, self._task, self._inputs = env, env.unwrapped, inputs or None
        self.model, self.data, space = self._task.model, self._task.data, env.action_space
        if not (isinstance(space, spaces.Box) and space.is_bounded() and space.shape == (self.model.nu,)):
            raise NoMirror("the action does not have a bounded entry for each actuator")
        if not self.model.nv:
            raise NoMirror("the model has no joints")
        self._own_rng = getattr(self._task, "_es_mpi_rng", None)

    def actions(self, episode: int, steps: int, size: float) -> Floats:
        """Each is held for some steps, so that the limbs get far."""
        drawn = seeds.generator(episode, seeds.Stream.PROBE, 3).uniform(
            -size, size, (2, steps, self.model.nu)
        )
        return 0.7 * drawn[0, np.arange(steps) // 8] + 0.3 * drawn[1]

    def begin(self, shifts: Mapping[int, float] | None = None) -> int:
        """Returns the number of draws that it took."""
        self._task.np_random = medians = Medians(shifts or {})
        if self._own_rng:
            self._task._es_mpi_rng = medians
        self._env.reset()
        return medians.count

    def episode(self, actions: Floats, shifts: Mapping[int, float] | None = None) -> Record:
        self.begin(shifts)
        return self._steps(actions)

    def twin(
        self, mirror: BodyMirror, of: Record, actions: Floats, shifts: Mapping[int, float] | None = None
    ) -> Record:
        self.begin(shifts)
        return self._steps(mirror.controls.of(actions), [mirror.state(*state) for state in of.states])

    def with_chance(self, seed: int, actions: Floats) -> Record:
        """An episode as training meets it."""
        if self._own_rng:
            self._task._es_mpi_rng = self._own_rng
        self._env.reset(seed=seed)
        return self._steps(actions)

    def _steps(self, actions: Floats, given: list[tuple[Floats, Floats]] | None = None) -> Record:
        """They go on after a fall, which is where arms and heads touch the ground."""
        env, data, space, states, rows = self._env, self.data, self._env.action_space, [], []
        for step, action in enumerate(actions):
            if given:
                data.qpos[:], data.qvel[:] = given[step]
            mujoco.mj_forward(self.model, data)
            states.append((data.qpos.copy(), data.qvel.copy()))
            scaled = (space.high + space.low) / 2 + (space.high - space.low) / 2 * action
            observation, reward, terminated, *_ = env.step(scaled.astype(space.dtype))
            flat = np.array(spaces.flatten(env.observation_space, observation), float)[: self._inputs]
            rows.append((data.qvel.copy(), flat, float(reward), float(terminated)))
        return Record(states, *map(np.array, zip(*rows, strict=True)))
