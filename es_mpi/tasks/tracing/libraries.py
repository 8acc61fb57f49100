"""What a task's code finds in place of numpy, math, MuJoCo, Python's built-ins and other libraries."""

import math
import operator
from collections import deque
from collections.abc import Callable
from functools import partial, reduce
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from es_mpi.simd import functions as f
from es_mpi.tasks.tracing import functions
from es_mpi.tasks.tracing.arrays import (
    Traced,
    concrete,
    dispatch,
    elementwise,
    holds_values,
    lift,
    scalar,
    stand_in,
    whole,
)
from es_mpi.tasks.tracing.branches import CannotTrace, raise_where
from es_mpi.tasks.tracing.quaternions import UTILITIES

PURE = {"collections", "copy", "dataclasses", "enum", "functools", "itertools", "operator", "types", "typing"}
PURE |= {"_collections", "_functools", "_operator", "abc", "contextlib", "numbers", "es_mpi"}
"""These packages only pass values on, so they run as they are."""
RANDOM = "it draws random numbers that the episode's seed does not decide in lanes. In a step, use self.rng"
_IMPURE_NUMPY = ("load", "save", "from", "genfromtxt", "memmap", "ndarray", "vectorize", "datetime")
_PURE_MUJOCO = ("mj_name2id", "mj_id2name")


class Refused:
    """Stands for something that cannot be traced. That matters only if it is used."""

    def __init__(self, why: str) -> None:
        vars(self)["why"] = why

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise CannotTrace(vars(self)["why"])


_USES = """
    getattr setattr call getitem setitem iter next len contains bool float int index array eq ne lt le
    gt ge add radd sub rsub mul rmul truediv rtruediv matmul rmatmul neg enter exit str
"""
for _name in _USES.split():
    setattr(Refused, f"__{_name}__", Refused._refuse)


def _plain_call(function: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    if holds_values([*args, *kwargs.values()]):
        raise CannotTrace(f"{name} is not traced")
    return function(*concrete(args), **kwargs)


class _Conversion:
    """For `float` or `np.float32`, which also serve as a dtype and in `isinstance`."""

    def __init__(self, kind: Any) -> None:
        self._kind, self.dtype = kind, np.dtype(kind)

    def __call__(self, *args: Any) -> Any:
        if not holds_values(args):
            return stand_in(self._kind(*concrete(args)))
        x = lift(*args)
        if issubclass(self._kind, np.generic):
            return lift(x.astype(self.dtype))[()]
        if x.size != 1:
            raise TypeError(f"an array of {x.size} entries cannot be made a {self._kind.__name__}")
        return whole(x) if self._kind is int else lift(x.astype(self.dtype)).item()

    def __or__(self, other: Any) -> Any:
        return (self, other)

    __ror__ = __or__


def _example(x: Any) -> Any:
    """A real value of the type that a stand-in stands for."""
    if type(x) is not Traced:
        return x
    return np.ones(x.shape, x.dtype) if x.is_array else scalar(1, x.dtype, bool(lift(x.in_python)))


def _attribute(x: Any, name: str, *default: Any) -> Any:
    return getattr(x if hasattr(_example(x), name) else _example(x), name, *default)


def _type(x: Any) -> type:
    if isinstance(_example(x), int | float | list | tuple | deque | np.generic | np.ndarray):
        raise CannotTrace("the type of a number or a sequence is not traced. Write isinstance")
    return type(x)


def _is_instance(x: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_is_instance(x, kind) for kind in kinds)
    return isinstance(_example(x), kinds._kind if isinstance(kinds, _Conversion) else kinds)


class _Ufunc:
    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._ufunc(
            *(lift(x) if isinstance(x, list | tuple) else x for x in args[:-1]), lift(args[-1]), **kwargs
        )

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: dispatch(getattr(self._ufunc, name), args, kwargs)


class _Joiner:
    """`np.r_`."""

    def __getitem__(self, parts: Any) -> Any:
        if not holds_values(parts):
            return stand_in(np.r_[concrete(parts)])
        return np.concatenate(
            [np.atleast_1d(lift(x)) for x in (parts if isinstance(parts, tuple) else [parts])]
        )


def _of_numpy(found: Any, name: str) -> Any:
    if found is np.random or "random" in (getattr(found, "__module__", None) or ""):
        return Refused(RANDOM)
    if isinstance(found, ModuleType):
        return Library(found)
    if isinstance(found, np.ufunc):
        return _Ufunc(found)
    if found is np.r_:
        return _Joiner()
    if found in (np.float64, np.float32, np.int64, np.int32, np.bool_):
        return _Conversion(found)
    if isinstance(found, type) or not callable(found):
        return found
    if name == "empty":
        return _of_numpy(np.zeros, "zeros")
    if name.startswith(_IMPURE_NUMPY):
        return Refused(f"np.{name} is not traced")
    return lambda *args, **kwargs: dispatch(found, args, kwargs)


def _as_float(x: Any) -> Any:
    return _Conversion(float)(x)


def _real_function(compute: Callable[..., Any], *args: Any) -> Any:
    """It raises where numpy would give NaN or infinity."""
    operands = [lift(_as_float(x)) for x in args]
    result = lift(compute(*operands))
    if result.dtype != bool:
        finite = f.all_of(f.is_finite(x.values.item()) for x in operands)
        raise_where(finite & f.negation(f.is_finite(result.values.item())))
    return result.item()


_SAME = (
    "sqrt exp expm1 log2 log10 log1p sin cos tan sinh cosh tanh fabs fmod copysign degrees radians cbrt exp2"
)
_SAME += " isnan isinf isfinite pow asin acos atan atan2 atanh"
_MATH: dict[str, Callable[..., Any]] = {
    **{name: partial(_real_function, partial(elementwise, getattr(np, name))) for name in _SAME.split()},
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc", "prod")},
    "log": partial(_real_function, lambda x, base=None: np.log(x) / (1 if base is None else np.log(base))),
    "hypot": partial(_real_function, lambda *sides: functions._norm(list(sides))),
    "dist": lambda p, q: _MATH["hypot"](*(lift(p) - lift(q))),
}


def _of_math(found: Any, name: str) -> Any:
    def function(*args: Any, **kwargs: Any) -> Any:
        if name in _MATH and holds_values(args):
            return _MATH[name](*args, **kwargs)
        return _plain_call(found, f"math.{name}", *args, **kwargs)

    return function if callable(found) else found


def _of_mujoco(found: Any, name: str) -> Any:
    if name in _PURE_MUJOCO:
        return lambda model, *args: found(vars(model)["real"], *concrete(args))
    if name.startswith("mju_"):
        return UTILITIES.get(name) or Refused(f"mujoco.{name} is not traced")
    return found if name.startswith("mjt") or not callable(found) else Refused(f"mujoco.{name} is not traced")


_LIBRARIES = {"numpy": _of_numpy, "math": _of_math, "mujoco": _of_mujoco}


class Library:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        found = _LIBRARIES[self._module.__name__.partition(".")[0]](getattr(self._module, name), name)
        setattr(self, name, found)
        return found


def _package(value: Any) -> str:
    if isinstance(value, np.ufunc) and getattr(np, value.__name__, None) is value:
        return "numpy"
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return name.partition(".")[0] if isinstance(name, str) else ""


def foreign(value: Any, name: str) -> Any:
    """For an object that is neither a number, nor a container, nor the task's own code."""
    package, owner = _package(value), getattr(value, "__self__", None)
    if "random" in f"{type(value).__module__} {type(owner).__module__} {getattr(value, '__name__', '')}":
        return Refused(RANDOM)
    if isinstance(value, ModuleType):
        if package in _LIBRARIES:
            return Library(value)
        if package in PURE:
            return value
    elif hasattr(value, "__name__") and (owner is None or isinstance(owner, ModuleType)):
        if package in _LIBRARIES:
            return _LIBRARIES[package](value, value.__name__)
        if package in PURE or package == "builtins":
            return BUILTINS.get(value.__name__, value) if package == "builtins" else value
    kind = f"{package}'s" if package not in ("", "builtins") else "a"
    return Refused(
        f"it uses {name}, {kind} {getattr(value, '__name__', type(value).__name__)}, which is not traced"
    )


def _extreme(real: Any, beats: Any, *args: Any, **kwargs: Any) -> Any:
    """Python's `min` or `max`, with no branch."""
    values = list(args[0]) if len(args) == 1 else args
    if kwargs or not holds_values(values) or any(lift(x).ndim for x in values):
        return real(values, **kwargs)

    def better(a: Any, b: Any) -> Any:
        a, b = lift(a), lift(b)
        wins = lift(beats(b, a))
        chosen = lift(np.where(wins, b, a))
        return scalar(
            chosen.values.item(), chosen.dtype, f.where(wins.values.item(), b.in_python, a.in_python)
        )

    return reduce(better, values)


def _truth_of(real: Any, ufunc: np.ufunc, values: Any) -> Any:
    """Python's `any` or `all`. A generator may have effects, so it stops where Python stops it."""
    if not isinstance(values, Traced | list | tuple) or not holds_values(values):
        return real(values)
    return lift(ufunc.reduce(lift([_Conversion(bool)(x) for x in values]))).item()


BUILTINS: dict[str, Any] = {
    **{kind.__name__: _Conversion(kind) for kind in (bool, int, float)},
    **{name: Refused(f"it calls {name}") for name in ("print", "open", "input", "eval", "exec", "id")},
    "type": _type,
    "hasattr": lambda x, name: hasattr(_example(x), name),
    "getattr": _attribute,
    "isinstance": _is_instance,
    "min": partial(_extreme, min, operator.lt),
    "max": partial(_extreme, max, operator.gt),
    "any": partial(_truth_of, any, np.logical_or),
    "all": partial(_truth_of, all, np.logical_and),
}
