"""A task's rules for a single episode, on MuJoCo's own arrays."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from es_mpi.simd.flow import port
from es_mpi.simd.kernel import Kernel, Vector, allocate
from es_mpi.simd.program import Scalar
from es_mpi.tasks.task import Task

STEPS, TERMINATED, TRUNCATED, RAISES, RETURN, TERMS = range(6)
"""The rows of the port `totals`."""


class OneLane:
    def __init__(self, task: Task, observations: int, actions: int) -> None:
        """A built-in task rounds as Gymnasium does, and Gymnasium's reset begins its episodes."""
        self.task, self._observations, self._actions = task, observations, actions
        self.term_names: list[str] = []
        self._vector = Vector(np.dtype(np.float64), 1, exact=not task.needs_float64)
        bodies = {"prepare": self._prepare, "finish": self._finish}
        bodies |= (
            {"begin": lambda: task.begin(True, None), "observe": self._observe} if task.needs_float64 else {}
        )
        task.get_ready()
        self.kernels = {name: Kernel(body, self._vector) for name, body in bodies.items()}

    def reads(self, *fields: str) -> bool:
        return any(kernel.rows_read.get(name) for kernel in self.kernels.values() for name in fields)

    def _prepare(self) -> None:
        self.task.prepare(port("action", self._actions).get(), True, None)

    def _observe(self) -> None:
        """An episode's first."""
        outcome = self.task.finish(port("action", self._actions).get(), False, None)
        port("observation", self._observations).set(outcome.observation)
        port("totals", TERMS)[RAISES].set(outcome.raises)

    def _finish(self) -> Scalar:
        outcome = self.task.finish(port("action", self._actions).get(), True, None)
        port("observation", self._observations).set(outcome.observation)
        self.term_names, totals = list(outcome.terms), port("totals", TERMS + len(outcome.terms))
        for row, gain in {
            STEPS: 1.0,
            **dict(enumerate([outcome.reward, *outcome.terms.values()], RETURN)),
        }.items():
            totals[row].add(gain)
        truncated = totals[STEPS].get() >= outcome.limit
        for row, value in {
            TERMINATED: outcome.terminated,
            TRUNCATED: truncated,
            RAISES: outcome.raises,
        }.items():
            totals[row].set(value)
        return truncated | outcome.terminated | outcome.raises


class Bound:
    """The kernels with their ports: the `given` arrays, else the environment's own, else new ones."""

    def __init__(self, lane: OneLane, given: Mapping[str, NDArray[Any]]) -> None:
        self._task, live = lane.task, lane.task.live_arrays()
        vector = lane.kernels["finish"].vector
        self.ports = allocate(lane.kernels.values(), vector) | live | dict(given)
        self.kernels = {name: kernel.bind(self.ports) for name, kernel in lane.kernels.items()}
        self.totals = self.ports["totals"].reshape(-1)
        self._options = [name for name in self.ports.keys() - live.keys() if name.startswith("model.")]

    def begin(self, row: NDArray[Any]) -> None:
        """Of a user's task, whose episode has just begun in Python."""
        self.ports["start"][:, 0] = row
        for name in self._options:
            self.ports[name][0] = attrgetter(name)(self._task.env)
        self.totals.fill(0.0)
        self.kernels["begin"]()
