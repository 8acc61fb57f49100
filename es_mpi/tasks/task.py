"""What an engine needs of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.simd.flow import Array, array, port
from es_mpi.simd.functions import where
from es_mpi.simd.program import Scalar
from es_mpi.tasks.draws import uniforms


class Unsupported(Exception):
    """A fast engine would not give Gymnasium's result. The message says why."""


class Outcome(NamedTuple):
    observation: Array
    reward: Scalar
    terms: dict[str, Scalar]
    """Of the reward, each named `reward_…`."""
    terminated: Scalar


class Task(ABC):
    """Its constants are read from the environment that Gymnasium built, so `problem.kwargs` hold."""

    start_size: int
    """The numbers that decide an episode."""
    model: Any = None
    """The `MjModel`, where MuJoCo's physics runs between `prepare` and `finish`."""
    varying: Mapping[str, Sequence[int]] = {}
    """The model's entries that differ from episode to episode."""

    def __init__(self, env: Any) -> None:
        self.env = env

    def starts(self, seeds: Ints) -> tuple[Floats, NDArray[np.bool_]]:
        """Those numbers for each seed, and whether they say all about its episode."""
        return uniforms(seeds, self.start_size), np.ones(len(seeds), bool)

    @abstractmethod
    def start(self, numbers: Array) -> dict[str, Any]:
        """What the ports hold as an episode begins."""

    @abstractmethod
    def prepare(self, action: Array) -> dict[str, Array]:
        """What the ports hold before the physics."""

    @abstractmethod
    def finish(self, action: Array, moving: Scalar) -> Outcome:
        """A lane that is not `moving` has just been reset, and needs only its observation."""

    @abstractmethod
    def live_arrays(self) -> dict[str, Floats]:
        """The real environment's state, by port."""

    def write_before_physics(self, action: Array, moving: Scalar = True) -> None:
        with self.explaining():
            write_ports(self.prepare(action), moving)

    def outcome(self, action: Array, moving: Scalar, observations: int) -> Outcome:
        with self.explaining():
            outcome = self.finish(action, moving)
        if len(outcome.observation) != observations:
            raise Unsupported("the model's joints are not laid out as the task's are")
        return outcome

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Around the tracing of its rules."""
        try:
            yield
        except (AttributeError, IndexError, KeyError, ValueError) as error:
            raise Unsupported(f"the task or its model is not as we know it: {error}") from error


def write_ports(contents: Mapping[str, Any], condition: Scalar) -> None:
    """In the lanes where the condition holds."""
    for name, values in contents.items():
        flat = array(values).ravel()
        cells = port(name, len(flat))
        cells.set([where(condition, new, old) for new, old in zip(flat, cells.get(), strict=True)])
