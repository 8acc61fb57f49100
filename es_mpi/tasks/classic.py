"""What the classic control tasks share. Their dynamics are Python's, and an exact program redoes them to the
bit: the same operations in the same order, and float32 wherever numpy ends up in it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from es_mpi.core import Floats
from es_mpi.simd.flow import Array, array, port
from es_mpi.simd.functions import single
from es_mpi.simd.program import Scalar
from es_mpi.tasks.task import Outcome, Task, Unsupported, write


class ClassicTask(Task):
    bounds: Sequence[tuple[float, float]]
    """An episode starts uniformly within these: a pair for each entry of the state."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.start_size = len(self.bounds)

    @abstractmethod
    def step(self, state: Array, action: Scalar) -> tuple[list[Scalar], Scalar, Scalar]:
        """The next state, the reward, and whether the episode terminated."""

    def observe(self, state: Array) -> Sequence[Scalar] | Array:
        return state

    def begin(self, fresh: Scalar, precision: Any) -> None:
        low, high = array(self.bounds).T
        write(
            port("state", self.start_size), low + (high - low) * port("start", self.start_size).get(), fresh
        )

    def prepare(self, action: Array, moving: Scalar, precision: Any) -> None:
        pass

    def finish(self, action: Array, moving: Scalar, precision: Any) -> Outcome:
        state = port("state", self.start_size)
        try:
            following, reward, terminated = self.step(state.get(), action[0])
        except AttributeError as error:
            raise Unsupported(f"the task is not as we know it: {error}") from error
        write(state, following, moving)
        return Outcome(array([single(x) for x in self.observe(state.get())]), reward, {}, terminated)

    def live_arrays(self) -> dict[str, Floats]:
        return {"state": np.array(self.env.state, float)}
