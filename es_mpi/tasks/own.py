"""A user's `MujocoTask`, traced as it is written."""

import contextlib
import copy
import math
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.simd.arrays import NoRandomNumbers, TracingMath, TracingNumpy
from es_mpi.simd.flow import Array, port
from es_mpi.simd.program import CannotTrace
from es_mpi.tasks.hidden_state import HiddenState, Line, user_namespaces
from es_mpi.tasks.mujoco_task import MujocoTask
from es_mpi.tasks.robot import Robot
from es_mpi.tasks.starts import Starts
from es_mpi.tasks.task import Unsupported
from es_mpi.tasks.views import read_only, traced_data, traced_model

_LIBRARIES = (f"{Path(np.__file__).parent}/", f"{Path(__file__).parents[1]}/", contextlib.__file__)
TRIAL_STEPS = 20
_FIXED = ("step", "reset", "begin_episode")


def _stand_in(value: Any) -> Any:
    """For numpy, math and the functions that were imported from them."""
    for module, tracing in ((np, TracingNumpy()), (math, TracingMath())):
        if value is module:
            return tracing
        name = getattr(value, "__name__", None)
        if callable(value) and isinstance(name, str) and vars(module).get(name) is value:
            return getattr(tracing, name)
    return None


def _users_line(error: Exception) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(_LIBRARIES):
            return str(Line(frame.filename, frame.lineno or 0, frame.line or ""))
    return "the task"


class OwnTask(Robot):
    def __init__(self, env: MujocoTask) -> None:
        super().__init__(env)
        for name in _FIXED:
            if getattr(type(env), name) is not getattr(MujocoTask, name):
                raise Unsupported(f"{type(env).__name__} has its own {name}, which runs in Python")
        first, *actions = np.random.RandomState(0).uniform(
            -1, 1, (TRIAL_STEPS, *(env.action_space.shape or ()))
        )
        env.reset(seed=0)
        env.step(first)  # which may fill a cache
        self._hidden = HiddenState(env)
        for action in actions:
            env.step(action)
            self._hidden.refuse_changes("from step to step")
        self._first_before, self._before_shape = type(env).before, np.shape(env.before)
        self._starts = Starts(env, self._hidden)
        self.model, self.varying, self.start_size = (
            self._starts.model,
            self._starts.varying,
            self._starts.size,
        )
        self._twin: Any = None

    def starts(self, seeds: Ints) -> tuple[Floats, NDArray[np.bool_]]:
        return self._starts.draw(seeds)

    def start(self, numbers: Array) -> dict[str, Any]:
        return self._starts.ports(numbers) | {"qacc_warmstart": np.zeros(self.model.nv)}

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """The methods run on a copy of the environment, whose data, model and episode are traced."""
        twin: Any = object.__new__(type(self.env))
        self._twin = twin
        episode = {
            name: read_only(port(f"episode.{name}", *shape).get())
            for name, shape in self._starts.episode.items()
        }
        vars(twin).update(vars(self.env), **copy.deepcopy(self._hidden.attributes()))
        vars(twin).update(data=traced_data(self.env.data), model=traced_model(self.model, self.varying))
        twin.episode, twin._np_random = MappingProxyType(episode), NoRandomNumbers()
        del twin._steps
        hidden = HiddenState(twin)
        try:
            with ExitStack() as stack:
                for namespace in user_namespaces(self.env):
                    stand_ins = {
                        name: each for name, value in namespace.items() if (each := _stand_in(value))
                    }
                    stack.callback(namespace.update, {name: namespace[name] for name in stand_ins})
                    namespace.update(stand_ins)
                yield
        except Exception as error:
            cause = error.__cause__ if isinstance(error.__cause__, CannotTrace) else error
            raise Unsupported(f"{_users_line(error)} cannot be traced: {cause}") from error
        hidden.refuse_changes("from step to step")

    @property
    def _rules(self) -> Any:
        self._twin.before = self.before
        return self._twin

    def live_arrays(self) -> dict[str, Floats]:
        return super().live_arrays() | {"before": np.asarray(self.env.before)}

    def control(self, data: Any, action: Any) -> Any:
        return self._rules.control(data, action)

    def remember(self, data: Any) -> Any:
        return self._rules.remember(data)

    def observe(self, data: Any) -> Any:
        return self._rules.observe(data)

    def reward(self, data: Any, action: Any) -> dict[str, Any]:
        reward = self._rules.reward(data, action)
        return (
            {f"reward_{name}": term for name, term in reward.items()}
            if isinstance(reward, Mapping)
            else {"": reward}
        )

    def terminated(self, data: Any) -> Any:
        return self._rules.terminated(data)
