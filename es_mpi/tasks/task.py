"""What an engine needs of a task."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.simd.flow import Array, Cells, array
from es_mpi.simd.functions import where
from es_mpi.simd.program import Scalar
from es_mpi.tasks.draws import uniforms


class Unsupported(Exception):
    """A fast engine would not give Gymnasium's result. Its arguments are the reasons."""

    def __str__(self) -> str:
        return self.args[0] + (f", and {len(self.args) - 1} more: see es-mpi check" if self.args[1:] else "")


class Outcome(NamedTuple):
    observation: Array
    reward: Scalar
    terms: dict[str, Scalar]
    """Of the reward, each named `reward_…`."""
    terminated: Scalar
    limit: Scalar = math.inf
    """The steps after which the task cuts this episode off."""
    raises: Scalar = False
    """Where Python would have raised an error since the episode began."""


class Task(ABC):
    """`begin`, `prepare` and `finish` are traced. Their `precision` is that of the physics' ports, or None
    where the ports are the `live_arrays`."""

    start_size: int
    """The numbers that decide an episode: the rows of the port `start`."""
    model: Any = None
    """The `MjModel`, where MuJoCo's physics runs between `prepare` and `finish`."""
    varying: Mapping[str, Sequence[int]] = {}
    """The model's entries that differ from episode to episode."""
    physics_steps = 1
    """The time steps of one call of the physics."""
    physics_calls = 1
    """For each action. Where there are several, a lane moves in the last `frame_skip()` of them."""
    applies_forces = False
    """Whether `qfrc_applied` or `xfrc_applied` is ever other than 0."""
    needs_float64 = False
    """Whether its rules compute in float64, whatever the physics does."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def obstacles(self) -> list[str]:
        """To running in lanes, beside what the physics lacks."""
        return []

    def starts(self, seeds: Ints, training_steps: float = math.inf) -> tuple[Floats, NDArray[np.bool_]]:
        """For each seed, those numbers and then each varying field of the model, whole. With whether they
        say all about its episode."""
        return uniforms(seeds, self.start_size), np.ones(len(seeds), bool)

    def get_ready(self) -> None:  # noqa: B027 (most always are)
        """To be traced."""

    def frame_skip(self) -> Scalar:
        return self.physics_calls

    @abstractmethod
    def begin(self, fresh: Scalar, precision: Any) -> None:
        """Fills the ports of the lanes that have a `fresh` episode."""

    @abstractmethod
    def prepare(self, action: Array, moving: Scalar, precision: Any) -> None:
        """Before the physics."""

    @abstractmethod
    def finish(self, action: Array, moving: Scalar, precision: Any) -> Outcome:
        """A lane that is not `moving` has just been reset, and needs only its observation."""

    @abstractmethod
    def live_arrays(self) -> dict[str, Floats]:
        """The real environment's state, by port."""


def write(cells: Cells, values: Any, condition: Scalar) -> None:
    """In the lanes where the condition holds."""
    for cell, value in zip(cells.cells, array(values).ravel(), strict=True):
        cell.set(where(condition, value, cell.get()))
