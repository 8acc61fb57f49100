"""`MjData` and `MjModel` as a task's code sees them while it is traced."""

import bisect
from operator import attrgetter
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from es_mpi.physics.model import Rows
from es_mpi.physics.state import STATE, state_dtype
from es_mpi.physics.support import model_fields
from es_mpi.simd.flow import Array, Cells, port
from es_mpi.tasks.tracing.arrays import MOST_ENTRIES, Traced, concrete, holds_values, scalar, stand_in
from es_mpi.tasks.tracing.branches import CannotTrace

WRITABLE = tuple(name for name in STATE if name not in ("time", "history", "qacc_warmstart"))
_CONTACTS = "Read a touch or contact sensor, or data.cfrc_ext"


class Location(NamedTuple):
    """Of a view: in which field, such as `data.qpos`, and where in it, counted in entries."""

    field: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _address(array: NDArray[Any]) -> int:
    return array.__array_interface__["data"][0]


def _location(field: str, whole: NDArray[Any], part: NDArray[Any]) -> Location:
    strides = tuple(
        each // whole.itemsize * (size > 1) for each, size in zip(part.strides, part.shape, strict=True)
    )
    return Location(field, (_address(part) - _address(whole)) // whole.itemsize, part.shape, strides)


def data_port(name: str, size: int, precision: Any) -> Cells:
    """`precision` is that of the physics, or None where the ports are MuJoCo's own arrays."""
    if precision is None:
        return port(name, size, dtype=np.uint8 if name == "eq_active" else np.float64)
    return port(name, size, dtype=state_dtype(name, precision))


class Memory:
    """Where the arrays of a task's data and model are. Those whose size changes are not among them."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self.model, self.data = model, data
        fresh = mujoco.MjData(model)
        names = [name for name in dir(fresh) if name[0] != "_"]
        names = [name for name in names if isinstance(x := getattr(fresh, name), np.ndarray) and x.size]
        found = {f"data.{name}": getattr(data, name) for name in names}
        found = {name: x for name, x in found.items() if x.dtype == float or name[5:] in STATE}
        found |= {f"model.{name}": attrgetter(name)(model) for name in model_fields()}
        self.arrays = {name: x for name, x in found.items() if isinstance(x, np.ndarray) and x.size}
        self._sorted = sorted((_address(x), name) for name, x in self.arrays.items())

    def locate(self, part: NDArray[Any]) -> Location | None:
        owner = part.base
        if owner is None or (type(owner) is np.ndarray and owner.base is None) or not part.size:
            return None
        first, field = self._sorted[bisect.bisect(self._sorted, (_address(part), "~")) - 1]
        whole = self.arrays[field]
        return _location(field, whole, part) if 0 <= _address(part) - first < whole.nbytes else None


def is_accessor(value: Any) -> bool:
    """`data.body("trunk")`, `model.opt` and their like."""
    name = type(value).__name__
    return name.startswith(("_MjData", "_MjModel")) or isinstance(value, mujoco.MjOption | mujoco.MjStatistic)


class Fields:
    """On one way through a method. Each is read from the port of its name: `qpos`, or `model.body_mass`."""

    def __init__(self, memory: Memory, varying: Rows, precision: Any, read: set[str]) -> None:
        """The fields of the model that the code reads are added to `read`."""
        self._memory, self._varying, self._precision, self._read = memory, varying, precision, read
        self._loaded: dict[str, Traced] = {}

    def cells(self, field: str) -> Cells:
        name, real = field.removeprefix("data."), self._memory.arrays[field]
        if self._precision is None and real.dtype == np.float32:  # colours, and a height field
            return port(name, real.size, dtype=np.float32)
        return data_port(name, real.size, self._precision)

    def whole(self, field: str) -> Traced:
        """It is flat."""
        if field not in self._loaded:
            real, name = self._memory.arrays[field].ravel(), field.partition(".")[2]
            if field.startswith("data."):
                values = self.cells(field).get()
                found = Traced(
                    np.array([x != 0 for x in values]) if real.dtype == bool else values, real.dtype
                )
            else:
                self._read.add(name)
                found = stand_in(real)
                if rows := self._varying.get(name):
                    if real.size > MOST_ENTRIES or real.dtype.kind != "f":
                        raise CannotTrace(f"it reads {field}, which initialize changes")
                    found.values[rows] = self.cells(field).get()[rows]
            found.values.flags.writeable = field.startswith("data.") and name in WRITABLE
            self._loaded[field] = found
        return self._loaded[field]

    def at(self, location: Location) -> Traced:
        whole = self.whole(location.field)
        strides = [each * whole.values.itemsize for each in location.strides]
        return Traced(as_strided(whole.values[location.offset :], location.shape, strides), whole.dtype)

    def locate(self, values: Array) -> Location | None:
        for field, whole in self._loaded.items():
            if np.may_share_memory(values, whole.values):
                return _location(field, whole.values, values)
        return None

    def view(self, real: Any, path: str) -> Any:
        return View(real, path, self)

    def convert(self, found: Any, path: str, owner: Any) -> Any:
        """An attribute of the data, the model or one of their accessors."""
        if is_accessor(found):
            return self.view(found, path)
        if isinstance(found, np.ndarray):
            if location := self._memory.locate(found):
                return self.at(location)
            if not found.size and not path.startswith(("data.efc", "data.contact")):
                return stand_in(found)
        elif owner is self._memory.data and path.endswith(".time"):
            return scalar(data_port("time", 1, self._precision)[0].get(), float, True)
        elif owner is self._memory.model.opt or owner is self._memory.model.stat:
            name = f"{'opt' if isinstance(owner, mujoco.MjOption) else 'stat'}.{path.rpartition('.')[2]}"
            self._read.add(name)
            if name in self._varying:
                return scalar(data_port(f"model.{name}", 1, self._precision)[0].get(), float, True)
            return found
        elif owner is not self._memory.data and isinstance(found, int | str | bytes):
            return found
        hint = f". {_CONTACTS}" if "con" in path or "efc" in path else ""
        raise CannotTrace(f"{path} is not traced{hint}")

    def written(self, arrays: list[Array]) -> set[str]:
        return {location.field for values in arrays if (location := self.locate(values))}


class View:
    """Has the attributes of the data, the model or an accessor."""

    def __init__(self, real: Any, path: str, fields: Fields) -> None:
        vars(self).update(real=real, path=path, fields=fields)

    def __getattr__(self, name: str) -> Any:
        real, path, fields = vars(self).values()
        found, path = getattr(real, name), f"{path}.{name}"
        if not callable(found):
            return fields.convert(found, path, real)

        def accessor(*args: Any, **kwargs: Any) -> Any:
            if holds_values(args):
                raise CannotTrace(f"{path}(…) needs a name or a constant. Index a field, as in data.xpos[k]")
            return fields.convert(found(*concrete(args), **kwargs), f"{path}(…)", None)

        return accessor

    def __setattr__(self, name: str, value: Any) -> None:
        if not isinstance(found := getattr(self, name), Traced) or not found.is_array:
            raise CannotTrace(
                f"it changes {vars(self)['path']}.{name} during an episode. Only initialize may"
            )
        found[...] = value
