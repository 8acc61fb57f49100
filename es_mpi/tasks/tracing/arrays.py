"""A number or an array whose entries are traced, with the types and the aliasing of Python and numpy.

It is no ndarray, so numpy can do nothing with it but ask. What we have not listed is refused.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from es_mpi.simd import functions as f
from es_mpi.simd.flow import Array
from es_mpi.simd.operations import INTEGER, MASK
from es_mpi.simd.program import Scalar, Value, is_traced
from es_mpi.tasks.tracing import gathers
from es_mpi.tasks.tracing.branches import CannotTrace, decide, raise_where, way
from es_mpi.tasks.tracing.ufuncs import UFUNCS, converted, fitted

Dtype = np.dtype[Any]
MOST_ENTRIES = 4096
"""A larger array can only be a constant table."""
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""Ours for numpy's. `functions.py` fills it."""
_SEQUENCES = (list, tuple, deque)
_METHODS = (
    "sum prod mean std var min max any all argmin argmax cumsum cumprod round clip dot trace repeat take"
)
_METHODS += " ravel squeeze swapaxes diagonal argsort nonzero"


def _method(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Traced", *others: Any) -> Any:
        operands = (*others, self) if reflected else (self, *others)
        if not all(
            isinstance(each, (Traced, np.ndarray, np.generic, int, float, *_SEQUENCES)) for each in others
        ):
            return NotImplemented
        return operate(ufunc, *operands)

    return method


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self, other: ufunc(self, other, out=self) if self.is_array else operate(ufunc, self, other)


class Traced:
    def __init__(self, values: Array, dtype: Any, is_array: bool = True, in_python: Scalar = False) -> None:
        self.values = values
        """Objects; or numbers of the dtype, in a large table that cannot be written."""
        self.dtype, self.is_array = np.dtype(dtype), is_array
        self.in_python = in_python
        """Whether it is a bool, int or float of Python's own. That may differ from step to step."""

    shape = property(lambda self: self.values.shape)
    ndim = property(lambda self: self.values.ndim)
    size = property(lambda self: self.values.size)
    T = property(lambda self: self.transpose())
    flat = property(lambda self: self.ravel())
    real = property(lambda self: self)

    def __hash__(self) -> NoReturn:
        raise CannotTrace("a value that changes is a key of a dict or a set. Index an np.array by it")

    def like(self, values: Any) -> Any:
        """Of some of its entries. A single one is a number."""
        if isinstance(values, np.ndarray):
            if not self.is_array and not values.ndim:
                return self
            return Traced(values if self.is_array else values.copy(), self.dtype)
        return scalar(values, self.dtype)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, x: Any) -> bool:
        return bool(np.any(self == x))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("the truth value of an array with more than one element is ambiguous")
        return decide(self.values.item())

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        if holds_values(self):
            raise CannotTrace("it gives a value that changes to code that needs plain numbers")
        return np.asarray(concrete(self), dtype)

    def __float__(self) -> float:
        return float(self.__array__())

    def __int__(self) -> int:
        return int(self.__array__())

    def __index__(self) -> int:
        if holds_values(self):
            raise CannotTrace(
                "a value that changes is a size, a slice's end or an index of a list. Index an np.array by it"
            )
        return operator.index(concrete(self))

    def __repr__(self) -> NoReturn:
        raise CannotTrace("it makes text of a value that changes")

    def __format__(self, specification: str) -> NoReturn:
        self.__repr__()

    def __getitem__(self, index: Any) -> Any:
        parts = _index_parts(index)
        if not any(isinstance(part, gathers.Index) for part in parts):
            return self.like(self.values[parts])
        places = gathers.Places(self.shape, parts)
        found = places.read(self.values, self.dtype)
        if not places.is_view:
            return self.like(found if found.ndim else found.item())
        found.flags.writeable = self.values.flags.writeable
        way().views.append(gathers.View(found, self.values, self.dtype, places))
        return self.like(found)

    def __setitem__(self, index: Any, new: Any) -> None:
        if not self.is_array:
            raise TypeError("a number does not support item assignment")
        if not self.values.flags.writeable:
            raise CannotTrace(
                "it changes an array that must stay as it is during an episode: one of the model, one that "
                f"MuJoCo computes, or one of over {MOST_ENTRIES:,} entries"
            )
        new = lift(new).astype(self.dtype)
        if (
            isinstance(index, Traced)
            and index.dtype == bool
            and index.shape == self.shape
            and not lift(new).ndim
        ):
            index, new = ..., np.where(index, new, self)
        parts, values = _index_parts(index), objects(new)
        if any(isinstance(part, gathers.Index) for part in parts):
            gathers.Places(self.shape, parts).write(self.values, values)
        else:
            if values.ndim and not isinstance(self.values[parts], np.ndarray):
                values = values.reshape(())
            self.values[parts] = values[()]
        gathers.note_write(self.values)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,), mask = (
            options.pop("out", (None,)),
            options.pop("where", True) if method == "__call__" else True,
        )
        if method == "__call__" and ufunc not in FUNCTIONS and not options:
            result = elementwise(ufunc, *inputs)
        else:
            result = dispatch(ufunc if method == "__call__" else getattr(ufunc, method), inputs, options)
        if out is None and mask is True:
            return result
        if not isinstance(out, Traced):
            raise CannotTrace("it writes to an array that was not made in this task's own code")
        if not np.can_cast(lift(result).dtype, out.dtype, "same_kind"):
            raise TypeError(f"cannot cast the result of {ufunc.__name__} to {out.dtype}")
        out[...] = np.where(mask, result, out) if mask is not True else result
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS.split():
            return lambda *args, **kwargs: dispatch(getattr(np, name), (self, *args), kwargs)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        raise CannotTrace(f"an array's {name} is not traced")

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if (dtype := np.dtype(dtype)) == self.dtype:
            return self.copy() if copy else self
        if dtype.kind not in "biuf":
            raise CannotTrace(f"an array of {dtype} is not traced")
        return shaped([converted(x, dtype) for x in objects(self).flat], self.shape, dtype, self.is_array)

    def copy(self, order: str = "C") -> "Traced":
        return Traced(self.values.astype(object, order=order), self.dtype, self.is_array)  # type: ignore[call-overload]

    def __copy__(self, memo: Any = None) -> "Traced":
        return self.copy("K") if self.is_array else self

    __deepcopy__ = __copy__

    def flatten(self, order: Any = "C") -> Any:
        return Traced(objects(self).flatten(order), self.dtype)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.like(self.values.reshape(*shape, **options))

    def transpose(self, *axes: Any) -> Any:
        return self.like(self.values.transpose(*axes))

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        self[...] = np.sort(self, axis)

    def item(self, *index: Any) -> Any:
        return scalar(self.values.item(*index), {"b": bool, "f": float}.get(self.dtype.kind, int), True)

    def tolist(self) -> Any:
        return [lift(each).tolist() for each in self] if self.ndim else self.item()

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None and self.in_python is not False:
            raise CannotTrace("Python's round to some digits is not traced. Use np.round")
        return np.round(self, digits) if digits is not None else whole(np.rint(self))

    def __floor__(self) -> Any:
        return whole(np.floor(self))

    def __ceil__(self) -> Any:
        return whole(np.ceil(self))

    def __trunc__(self) -> Any:
        return whole(self)

    def __divmod__(self, other: Any) -> Any:
        return operate(np.floor_divide, self, other), operate(np.remainder, self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return divmod(lift(other), self)

    def __matmul__(self, other: Any) -> Any:
        return np.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return np.matmul(other, self)


_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "pow": np.power}
_BINARY |= {
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
_BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_COMPARING = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_COMPARING |= {"eq": np.equal, "ne": np.not_equal}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
for _name, _ufunc in (*_BINARY.items(), *_BITWISE.items(), *_COMPARING.items(), *_UNARY.items()):
    setattr(Traced, f"__{_name}__", _method(_ufunc))
    if _name in _BINARY or _name in _BITWISE:
        setattr(Traced, f"__r{_name}__", _method(_ufunc, reflected=True))
        setattr(Traced, f"__i{_name}__", _in_place(_ufunc))


def scalar(x: Scalar, dtype: Any, in_python: Scalar = False) -> Any:
    """A constant stays the real thing."""
    if is_traced(x) or is_traced(in_python):
        return Traced(np.array(x, object), dtype, False, in_python)
    real = np.dtype(dtype).type(x)
    return real.item() if in_python else real


def shaped(entries: Sequence[Scalar], shape: tuple[int, ...], dtype: Any, is_array: bool = False) -> Any:
    """With no dimension it is a number, unless `is_array`."""
    if not (shape or is_array):
        return scalar(entries[0], dtype)
    return Traced(np.array(entries, object).reshape(shape), dtype)


def traced(values: Array, dtype: Any = float) -> Traced:
    """Of a program's values."""
    return Traced(np.array(values, object), dtype)


def lift(x: Any) -> Any:
    """As a `Traced`: whatever numpy would make an array of."""
    if type(x) is Traced:
        return x
    if type(x) is Value:
        return Traced(np.array(x, object), {MASK: bool, INTEGER: int}.get(x.kind, float), False)
    if isinstance(x, _SEQUENCES) and any(True for _ in _traced_in(x)):
        parts = list(map(lift, x))
        dtype = np.result_type(*(part.dtype for part in parts))
        return Traced(np.stack([objects(part.astype(dtype, copy=False)) for part in parts]), dtype)
    real = np.asarray(x)
    if real.dtype.kind not in "biuf":
        raise CannotTrace(f"it computes with a {type(x).__name__} of other things than numbers")
    in_python = isinstance(x, int | float) and not isinstance(x, np.generic)
    return Traced(real.astype(object), real.dtype, not (in_python or isinstance(x, np.generic)), in_python)


def objects(x: Any) -> Array:
    return lift(x).values.astype(object, copy=False)


def _traced_in(x: Any) -> Iterator[Traced]:
    if type(x) is Traced:
        yield x
    elif isinstance(x, _SEQUENCES):
        for each in x:
            yield from _traced_in(each)


def holds_values(x: Any) -> bool:
    """Whether anything in it is not known until the program runs."""
    return any(
        is_traced(each.in_python) or (each.values.dtype == object and Value in map(type, each.values.flat))
        for each in _traced_in(x)
    )


def concrete(x: Any) -> Any:
    """The real numbers, where it holds no values. They are a copy, so a write to them must fail."""
    if type(x) is not Traced:
        if not any(True for _ in _traced_in(x)):
            return x
        return tuple(map(concrete, x)) if isinstance(x, tuple) else list(map(concrete, x))
    if not x.is_array:
        return scalar(x.values.item(), x.dtype, x.in_python)
    real = x.values.astype(x.dtype, copy=False)
    real.flags.writeable = False
    return real


def stand_in(x: Any) -> Any:
    """For a real result, so that its arrays can take values."""
    if type(x) in (list, tuple):
        return type(x)(map(stand_in, x))
    if not (isinstance(x, np.ndarray) and x.dtype.kind in "biuf"):
        return x
    if x.size <= MOST_ENTRIES:
        return Traced(x.astype(object), x.dtype)
    table = x.view()
    table.flags.writeable = False
    return Traced(table, x.dtype)


def dispatch(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Any function of numpy's may be used on constants."""
    name = "linalg." * (getattr(function, "__module__", "") == "numpy.linalg") + function.__name__
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        name, ours = f"{ufunc.__name__}.{name}", FUNCTIONS.get(name)
        leading: tuple[Any, ...] = (ufunc,)
    else:
        ours, leading = FUNCTIONS.get(function), ()
    if not getattr(ours, "aliases", False) and not holds_values([*args, *kwargs.values()]):
        return stand_in(function(*concrete(args), **{key: concrete(each) for key, each in kwargs.items()}))
    if ours is None:
        raise CannotTrace(f"np.{name} is not traced")
    try:
        return ours(*leading, *args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next:
            raise
        raise CannotTrace(f"np.{name} is not traced with these arguments") from None


def whole(x: Any) -> Any:
    """Python's `int`."""
    x = lift(x)
    if x.dtype.kind == "f":
        raise_where(f.negation(abs(x.values.item()) < 2.0**63))
    return lift(x.astype(int)).item()


def result_dtype(*operands: Traced) -> Dtype:
    return np.result_type(*(_weak(x, operands)(0) if _weak(x, operands) else x.dtype for x in operands))


def _weak(x: Traced, operands: Sequence[Traced]) -> Any:
    """Python's int or float, where it is one. Beside a float32, such a number does not make it a float64."""
    if x.dtype == bool or x.in_python is False:
        return None
    matters = any(each.dtype.itemsize < 8 and each.dtype != bool for each in operands)
    return (float if x.dtype.kind == "f" else int) if matters and decide(x.in_python) else None


def elementwise(ufunc: np.ufunc, *inputs: Any) -> Any:
    if not holds_values(inputs):
        return stand_in(ufunc(*concrete(inputs)))
    if ufunc.nout != 1:
        raise CannotTrace(f"np.{ufunc.__name__} is not traced")
    operands = list(map(lift, inputs))
    *given, dtype = ufunc.resolve_dtypes((*(_weak(x, operands) or x.dtype for x in operands), None))
    if not (function := UFUNCS.get(given[0].kind, {}).get(ufunc.__name__)):
        raise CannotTrace(f"np.{ufunc.__name__} of {given[0]} is not traced")
    arrays = np.broadcast_arrays(
        *(objects(x.astype(kind, False)) for x, kind in zip(operands, given, strict=True))
    )
    if function is UFUNCS["i"]["power"]:
        raise_where(f.any_of((x < 0) | (x > 63) for x in arrays[1].flat))
    entries = [
        fitted(function(*row), dtype)
        if Value in map(type, row)
        else ufunc(*(kind.type(x) for kind, x in zip(given, row, strict=True))).item()
        for row in zip(*(each.flat for each in arrays), strict=True)
    ]
    return shaped(entries, arrays[0].shape, dtype)


def operate(ufunc: np.ufunc, *inputs: Any) -> Any:
    """An operator. Among Python's own numbers, True + True is 2, ~True is −2, and 1 / 0 is an error."""
    in_python = f.all_of(
        x.in_python if type(x) is Traced else isinstance(x, int | float) and not isinstance(x, np.generic)
        for x in inputs
    )
    if in_python is False:
        if (
            ufunc is np.multiply
            and any(isinstance(x, _SEQUENCES) for x in inputs)
            and not all(map(np.ndim, inputs))
        ):
            raise CannotTrace("it repeats a list a number of times that changes")
        return elementwise(ufunc, *inputs)
    operands = list(map(lift, inputs))
    counts = ufunc in _BINARY.values() or ufunc in _UNARY.values()
    if counts and all(x.dtype == bool for x in operands):
        way().inverts_a_bool |= ufunc is np.invert and in_python is True
        if not (in_python := decide(in_python)):
            return elementwise(ufunc, *inputs)
        operands = [lift(x.astype(int)) for x in operands]
    last = operands[-1].values.item()
    if ufunc is np.power and all(x.dtype.kind != "f" for x in operands) and decide(in_python & (last < 0)):
        operands[0] = lift(operands[0].astype(float))
    result = lift(elementwise(ufunc, *operands))
    if ufunc in (np.divide, np.floor_divide, np.remainder):
        raise_where(in_python & (last == 0))
    if ufunc is np.power:
        raise_where(in_python & f.negation(f.is_finite(result.values.item())))
    return scalar(result.values.item(), result.dtype, in_python)


def _index_parts(index: Any) -> tuple[Any, ...]:
    """A mask decides the result's shape, so each of its entries is a branch."""

    def part(x: Any) -> Any:
        if not holds_values(x):
            return concrete(x)
        x = lift(x)
        if x.dtype.kind == "f":
            raise CannotTrace("it indexes by a value that is a float in some steps. Write int(…)")
        if x.dtype == bool:
            return np.array([decide(each) for each in x.values.flat]).reshape(x.shape)
        return gathers.Index(x.values, x.is_array)

    return tuple(map(part, index if isinstance(index, tuple) else (index,)))
