"""A `MujocoTask` as an engine's task: its methods, traced in the order that a step calls them."""

import ctypes
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from es_mpi.core import Floats
from es_mpi.simd.flow import Array, array, port, when
from es_mpi.simd.functions import negation
from es_mpi.simd.program import Scalar, truth
from es_mpi.tasks.mujoco_task import MujocoTask
from es_mpi.tasks.step_random import StepRandom
from es_mpi.tasks.task import Outcome, Task, Unsupported, write
from es_mpi.tasks.tracing.arrays import lift, objects, traced
from es_mpi.tasks.tracing.branches import RAISES, CannotTrace, Results
from es_mpi.tasks.tracing.methods import START, Body, Methods
from es_mpi.tasks.tracing.objects import Objects
from es_mpi.tasks.tracing.views import Memory

FOLLOWS = {
    "the first remember": (START,),
    "the first observe": ("the first remember",),
    "remember": ("the first observe", "terminated"),
    "control": ("remember",),
    "observe": ("control",),
    "reward": ("observe",),
    "terminated": ("reward",),
}
_OURS = (
    "mujoco_renderer",
    "spec",
    "action_space",
    "observation_space",
    "metadata",
    "_np_random_seed",
    "_es_mpi",
)


def objects_of(task: MujocoTask) -> Objects:
    modules = [kind.__module__ for kind in type(task).__mro__ if kind not in MujocoTask.__mro__]
    return Objects(task, [*modules, StepRandom.__module__], _OURS)


def _number(value: Any) -> Scalar:
    return objects(lift(value).astype(float)).item()


def _named(name: str, values: Iterable[Scalar]) -> Results:
    return {(None, name, k): value for k, value in enumerate(values)}


def _listed(name: str, results: Results) -> list[Scalar]:
    count = sum(isinstance(key, tuple) and key[:2] == (None, name) for key in results)
    return [results[None, name, k] for k in range(count)]


class Robot(Task):
    methods: Methods

    def __init__(self, env: Any, task: MujocoTask) -> None:
        """`task` has the methods, and shares the environment's model and data."""
        super().__init__(env)
        self.task, self.model, self.physics_steps = task, env.model, env.frame_skip
        self.memory = Memory(env.model, env.data)
        self._terms: dict[str, None] = {}
        self._observations = env.observation_space.shape[0]

    def bodies(self, action: Array | None = None) -> dict[str, Body]:
        def given() -> Any:
            return traced(port("action", self.env.action_space.shape[0]).get() if action is None else action)

        return {
            "the first remember": self._remember,
            "the first observe": self._observe,
            "remember": self._remember,
            "control": lambda: self._control(given()),
            "observe": self._observe,
            "reward": lambda: self._reward(given()),
            "terminated": self._terminated,
        }

    def _remember(self) -> Results:
        self.task.before = lift(lift(self.task.remember(self.task.data)).astype(float))[()]
        return {}

    def _control(self, action: Any) -> Results:
        ctrl = self.task.control(self.task.data, action)
        self.task.data.ctrl[:] = ctrl
        return {}

    def _observe(self) -> Results:
        observation = lift(lift(self.task.observe(self.task.data)).astype(float))
        if observation.size != self._observations:
            raise CannotTrace(f"observe gives {observation.size} numbers, not {self._observations}")
        return _named("observation", objects(observation).flat)

    def _reward(self, action: Any) -> Results:
        reward = self.task.reward(self.task.data, action)
        if not isinstance(reward, Mapping):
            return {"reward": _number(reward)} | _named("terms", [0.0] * len(self._terms))
        terms = {f"reward_{name}": lift(term).astype(float).reshape(())[()] for name, term in reward.items()}
        self._terms.update(dict.fromkeys(terms))
        total = _number(self.total(list(terms.values())))
        return {"reward": total} | _named("terms", (_number(terms.get(name, 0.0)) for name in self._terms))

    def total(self, terms: list[Any]) -> Any:
        return reduce(add, terms) if terms else 0.0

    def _terminated(self) -> Results:
        terminated = truth(objects(self.task.terminated(self.task.data)).item())
        return {"terminated": terminated, "limit": _number(self.task.max_episode_steps)}

    def _run(self, action: Array, precision: Any, name: str, running: Scalar) -> Results:
        return self.methods.run(name, self.bodies(action)[name], precision, running)

    def prepare(self, action: Array, moving: Scalar, precision: Any) -> None:
        for name in ("remember", "control"):
            self._run(action, precision, name, moving)

    def finish(self, action: Array, moving: Scalar, precision: Any) -> Outcome:
        run, fresh = partial(self._run, action, precision), negation(moving)
        if fresh is not False:
            run("the first remember", fresh)
        if fresh is True:
            observation = array(_listed("observation", run("the first observe", True)))
            return Outcome(observation, 0.0, {}, False, raises=self._raises())
        if fresh is False or self.methods.covers("observe", "the first observe"):
            observation = array(_listed("observation", run("observe", True)))
        else:
            cells = port("observed", self._observations)
            cells.set(_listed("observation", run("observe", moving)))
            with when(fresh):
                write(cells, _listed("observation", run("the first observe", fresh)), fresh)
            observation = cells.get()
        paid, ended = run("reward", moving), run("terminated", moving)
        terms = dict(zip(self._terms, _listed("terms", paid), strict=True))
        return Outcome(
            observation, paid["reward"], terms, ended["terminated"], ended["limit"], self._raises()
        )

    def _raises(self) -> Scalar:
        return port(RAISES, 1)[0].get() > 0 if self.methods.may_raise else False

    def live_arrays(self) -> dict[str, Floats]:
        data = self.env.data
        arrays = {name.removeprefix("data."): each for name, each in self.memory.arrays.items()}
        # The bindings give no view of the time, which comes just before the energy in mjData.
        time = np.ctypeslib.as_array((ctypes.c_double * 1).from_address(data.energy.ctypes.data - 8))
        now, data.time = data.time, 0.123
        is_there, data.time = time[0] == 0.123, now
        if not is_there:
            raise Unsupported("this MuJoCo keeps its time in another place")
        return arrays | {"time": time, "eq_active": data.eq_active.view(np.uint8)}
