"""Finds what a `MujocoTask` keeps on itself or in its module. Tracing would freeze it, and so be wrong."""

import inspect
import linecache
import pickle
import re
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from es_mpi.tasks.mujoco_task import MujocoTask
from es_mpi.tasks.task import Unsupported

_OUR_OWN = {
    "model",
    "data",
    "episode",
    "before",
    "mujoco_renderer",
    "spec",
    "action_space",
    "observation_space",
}
_OUR_OWN |= {"_steps", "_as_loaded", "_np_random", "_np_random_seed"}
_SETTING_UP = ("__init__", "initialize")
_CODE = (FunctionType, ModuleType, property, type)
_ADVICE = {
    "from step to step": "Let the method remember give it, and read self.before; data.time counts the time",
    "from episode to episode": 'Return it from initialize, and read self.episode["…"]',
}


def _user_classes(env: MujocoTask) -> list[type]:
    return [kind for kind in type(env).__mro__ if kind not in MujocoTask.__mro__]


def _methods(env: MujocoTask) -> list[tuple[str, FunctionType]]:
    return [pair for kind in _user_classes(env) for pair in vars(kind).items() if inspect.isfunction(pair[1])]


def user_namespaces(env: MujocoTask) -> list[dict[str, Any]]:
    """The globals of the task's methods."""
    return list({id(method.__globals__): method.__globals__ for _, method in _methods(env)}.values())


class Line(NamedTuple):
    file: str
    number: int
    text: str

    def __str__(self) -> str:
        return f"{Path(self.file).name}, line {self.number} (`{self.text.strip()}`)"


def _lines_of_an_episode(env: MujocoTask) -> list[Line]:
    """All of the task's files but its set-up, with its methods first. Code typed at a prompt has none."""
    lines: list[Line] = []
    setting_up: set[Line] = set()
    for name, method in _methods(env):
        with suppress(OSError):
            text, first = inspect.getsourcelines(method)
            own = [Line(inspect.getfile(method), *each) for each in enumerate(text, first)]
            lines += own
            setting_up.update(own if name in _SETTING_UP else ())
    for file in dict.fromkeys(line.file for line in lines):
        lines += [Line(file, *each) for each in enumerate(linecache.getlines(file), 1)]
    return [line for line in lines if line not in setting_up]


def _fingerprint(value: Any) -> Any:
    with suppress(Exception):  # each type fails to pickle in its own way
        return pickle.dumps(value)
    return id(value)


class HiddenState:
    """As it is now."""

    def __init__(self, env: MujocoTask) -> None:
        self._env, self._lines = env, _lines_of_an_episode(env)
        self._mentioned = set(re.findall(r"\.(\w+)", "".join(line.text for line in self._lines)))
        methods = [each for name, each in _methods(env) if name not in _SETTING_UP]
        self._globals = [(each.__globals__, name) for each in methods for name in each.__code__.co_names]
        self._saved = self._fingerprints()

    def attributes(self) -> dict[str, Any]:
        """Those that can be copied."""
        own = {name: value for name, value in vars(self._env).items() if name not in _OUR_OWN}
        return {name: value for name, value in own.items() if isinstance(_fingerprint(value), bytes)}

    def _fingerprints(self) -> dict[str, Any]:
        """Of what code that runs during an episode mentions, or of all attributes where it has no source."""
        found = {name: namespace[name] for namespace, name in self._globals if name in namespace}
        for owner in (*_user_classes(self._env)[::-1], self._env):
            for name, value in vars(owner).items():
                if name not in _OUR_OWN and (name in self._mentioned or not self._lines):
                    found[f"self.{name}"] = value
        return {name: _fingerprint(value) for name, value in found.items() if not isinstance(value, _CODE)}

    def changed(self) -> list[str]:
        now = self._fingerprints()
        return sorted(
            name for name in now.keys() | self._saved.keys() if now.get(name) != self._saved.get(name)
        )

    def refuse_changes(self, when: str) -> None:
        for name in self.changed():
            mentions = [each for each in self._lines if re.search(rf"\b{re.escape(name)}\b", each.text)]
            where = str(mentions[0]) if mentions else "the task"
            raise Unsupported(f"{where} cannot be traced: {name} changes {when}. {_ADVICE[when]}")
