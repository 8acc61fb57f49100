"""Runs one of our `MujocoTask`s in place of the Gymnasium task that it restates."""

import inspect
import math
from typing import Any

import mujoco
import numpy as np

from es_mpi.physics.state import STATE
from es_mpi.simd.flow import port
from es_mpi.simd.program import Scalar
from es_mpi.tasks.mujoco_task import MujocoTask
from es_mpi.tasks.robot import FOLLOWS, Robot, objects_of
from es_mpi.tasks.task import Outcome, Unsupported, write
from es_mpi.tasks.tracing.arrays import traced
from es_mpi.tasks.tracing.branches import Results
from es_mpi.tasks.tracing.forms import form_of
from es_mpi.tasks.tracing.methods import START, Methods
from es_mpi.tasks.tracing.views import data_port

_SUMMED_IN_PAIRS = ("Ant", "Humanoid")
_UNLOGGED = ("reward_alive",)
FEWEST_ITERATIONS = 20
"""Pusher's. With fewer, Gymnasium's solver may stop well short of where the lanes' does."""


class _Draws:
    """The `rng` of a traced `initialize`: a reset in Python would cost more than a short episode."""

    def __init__(self) -> None:
        self.taken = 0

    def random(self, size: Any) -> Any:
        first, self.taken = self.taken, self.taken + int(np.prod(size))
        return traced(port("start", self.taken).get()[first:]).reshape(size)

    def uniform(self, low: Any, high: Any, size: Any) -> Any:
        return low + np.subtract(high, low) * self.random(size)

    def standard_normal(self, size: int) -> Any:
        """By Box and Muller's method."""
        radius, turn = self.random((2, size))
        return np.sqrt(-2 * np.log(np.maximum(radius, 2.0**-53))) * np.cos(math.tau * turn)


def _restating(env: Any, kind: type[MujocoTask]) -> MujocoTask:
    """Its settings are read from the environment that Gymnasium built, so `problem.kwargs` hold."""
    task: Any = object.__new__(kind)
    settings = [name for name in dir(kind) if name not in dir(MujocoTask) and name != "xml_file"]
    try:
        vars(task).update(
            {x: getattr(env, f"_{x}") for x in settings if not inspect.isfunction(getattr(kind, x))}
        )
    except AttributeError as error:
        raise Unsupported(f"the task is not as we know it: {error}") from error
    vars(task).update(
        {name: getattr(env, name) for name in ("model", "data", "frame_skip", "init_qpos", "init_qvel")}
    )
    task.before, task.max_episode_steps = 0.0, math.inf
    return task


class BuiltIn(Robot):
    def __init__(self, env: Any, kind: type[MujocoTask]) -> None:
        super().__init__(env, _restating(env, kind))
        starts = {"self.before": [form_of(0.0, self.memory)]}
        self.methods = Methods(
            objects_of(self.task), self.memory, {}, starts, FOLLOWS | {"initialize": (START,)}
        )
        self.methods.settle(self.bodies() | {"initialize": self._initialize})

    def obstacles(self) -> list[str]:
        if (iterations := self.model.opt.iterations) >= FEWEST_ITERATIONS:
            return []
        return [f'the model cuts the solver short (iterations="{iterations}"), which the lanes never do']

    def _initialize(self) -> Results:
        self.task.initialize(self.task.model, self.task.data, draws := _Draws())  # type: ignore[arg-type]
        self.start_size = draws.taken
        return {}

    def _control(self, action: Any) -> Results:
        self.task.data.ctrl[:] = action  # Gymnasium's actions span the controls' range already
        return {}

    def total(self, terms: list[Any]) -> Any:
        """In Gymnasium's order, which decides the last bit."""
        if type(self.task).__name__ in _SUMMED_IN_PAIRS:
            return (terms[0] + terms[1]) + (terms[2] + terms[3])
        return super().total(terms)

    def begin(self, fresh: Scalar, precision: Any) -> None:
        blank = mujoco.MjData(self.model)
        for name in STATE:
            values = np.ravel(getattr(blank, name)).astype(float)
            write(data_port(name, values.size, precision), values, fresh)
        self.methods.run("initialize", self._initialize, precision, fresh)

    def finish(self, action: Any, moving: Scalar, precision: Any) -> Outcome:
        outcome = super().finish(action, moving, precision)
        return outcome._replace(terms={k: term for k, term in outcome.terms.items() if k not in _UNLOGGED})
