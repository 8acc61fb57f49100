"""`MjData` and `MjModel` as a task's methods see them while they are traced."""

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

import mujoco
import numpy as np

from es_mpi.physics.fields import DERIVED, STATE
from es_mpi.physics.model import Rows, traced_field
from es_mpi.simd.arrays import TracedArray, traced
from es_mpi.simd.flow import Array, port
from es_mpi.simd.program import CannotTrace

FIELDS = (*STATE, *DERIVED, "sensordata")


def read_only(values: Array) -> TracedArray:
    view = traced(values)
    view.flags.writeable = False
    return view


class _View:
    """Has the real object's attributes. `convert` gives the stand-in for each of its arrays."""

    def __init__(self, real: Any, name: str, convert: Callable[[Any, str], Any]) -> None:
        vars(self).update(_real=real, _name=name, _convert=convert)

    def __getattr__(self, name: str) -> Any:
        found, path = getattr(self._real, name), f"{self._name}.{name}"
        if callable(found):  # named access, as in data.body("trunk")
            return lambda *args, **kwargs: _View(found(*args, **kwargs), f"{path}(…)", self._convert)
        if isinstance(found, mujoco.MjOption):
            return _View(found, path, self._convert)
        return found if name in ("id", "name") else self._convert(found, path)

    def __setattr__(self, name: str, value: Any) -> None:
        raise CannotTrace(f"it changes {self._name}.{name} during an episode. Only initialize may")


def _find(part: Any, owner: Any, names: Iterable[str]) -> tuple[str, slice] | None:
    """The field that an array is a view of, and where in it."""
    for name in names if isinstance(part, np.ndarray) else ():
        whole = attrgetter(name)(owner)
        if isinstance(whole, np.ndarray) and np.may_share_memory(part, whole):
            first = (part.ctypes.data - whole.ctypes.data) // whole.itemsize
            return name, slice(first, first + part.size)
    return None


def traced_data(data: mujoco.MjData) -> Any:
    """Each field is read from the port of its name."""

    def convert(found: Any, path: str) -> Any:
        if path == "data.time":
            return read_only(port("time", 1).get())[0]
        if isinstance(found, np.ndarray) and found.size == 0:
            return found
        if not (place := _find(found, data, FIELDS)):
            raise CannotTrace(f"{path} is not among the fields that run in lanes: {', '.join(FIELDS)}")
        return read_only(port(place[0], place[1].stop).get()[place[1]].reshape(found.shape))

    return _View(data, "data", convert)


def traced_model(model: mujoco.MjModel, varying: Rows) -> Any:
    def convert(found: Any, path: str) -> Any:
        if place := _find(found, model, varying):
            return read_only(traced_field(model, place[0], varying).ravel()[place[1]].reshape(found.shape))
        if isinstance(found, np.ndarray):
            found = found.view()
            found.flags.writeable = False
        return found

    return _View(model, "model", convert)
