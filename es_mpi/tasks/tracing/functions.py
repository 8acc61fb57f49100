"""The functions of numpy that are traced, beside its ufuncs. An argument that one lacks here is refused."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from es_mpi.simd import functions as f
from es_mpi.tasks.tracing.arrays import (
    FUNCTIONS,
    Traced,
    concrete,
    holds_values,
    lift,
    objects,
    result_dtype,
    shaped,
)
from es_mpi.tasks.tracing.branches import CannotTrace

_CLIP = np._core.umath.clip  # type: ignore[attr-defined]


def _traces(*functions: Any, aliases: bool = False) -> Callable[[Any], Any]:
    """With `aliases` it gives a view or writes in place, so that numpy cannot stand in even on constants."""

    def register(ours: Any) -> Any:
        ours.aliases = aliases
        FUNCTIONS.update(dict.fromkeys(functions, ours))
        return ours

    return register


def _known(*arguments: Any) -> Any:
    if holds_values(arguments):
        raise CannotTrace("a shape, an axis or a count changes")
    return concrete(arguments)


def _rearranged(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    x = lift(x)
    result = function(x.values, *_known(*args), **dict(zip(kwargs, _known(*kwargs.values()), strict=True)))
    return list(map(x.like, result)) if isinstance(result, list | tuple) else x.like(result)


def _joined(function: Any, parts: Any, axis: Any = np, dtype: Any = None) -> Any:
    parts = list(map(lift, parts))
    dtype = np.dtype(dtype or np.result_type(*(part.dtype for part in parts)))
    arrays = [objects(part.astype(dtype, False)) for part in parts]
    return Traced(function(arrays) if axis is np else function(arrays, axis), dtype)


_REARRANGING = """
    reshape ravel transpose squeeze expand_dims swapaxes moveaxis atleast_1d atleast_2d broadcast_to
    flip fliplr flipud roll tile repeat delete diagonal split array_split hsplit vsplit
"""
for _name in _REARRANGING.split():
    _traces(getattr(np, _name), aliases=True)(partial(_rearranged, getattr(np, _name)))
for _function in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack, np.dstack):
    _traces(_function)(partial(_joined, _function))


@_traces(np.array, aliases=True)
def _array(x: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0) -> Any:
    if not isinstance(x, Traced) and not holds_values(x):
        real = np.array(concrete(x), dtype, ndmin=ndmin)
        return lift(real) if real.dtype.kind in "biuf" else real
    given = lift(x)
    result = lift(given.astype(dtype or given.dtype, copy=bool(copy) or not given.is_array))
    return Traced(result.values.reshape((1,) * (ndmin - result.ndim) + result.shape), result.dtype)


def _filled(x: Any, fill_value: Any, dtype: Any = None, shape: Any = None) -> Any:
    return _full(lift(x).shape if shape is None else shape, fill_value, dtype or lift(x).dtype)


@_traces(np.full)
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _array(np.broadcast_to(lift(fill_value), *_known(shape)), dtype)


@_traces(np.copyto, aliases=True)
def _copy_to(dst: Any, src: Any, *, where: Any = True) -> None:
    dst[...] = _where(where, src, dst)


@_traces(np.where)
def _where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return _nonzero(condition)
    a, b = map(lift, choices)
    dtype = result_dtype(a, b)
    arrays = np.broadcast_arrays(objects(condition), objects(a.astype(dtype)), objects(b.astype(dtype)))
    return shaped(list(map(f.where, *(each.flat for each in arrays))), arrays[0].shape, dtype, is_array=True)


@_traces(np.nonzero)
def _nonzero(x: Any) -> Any:
    return tuple(lift(each)[lift(x) != 0] for each in np.indices(lift(x).shape))


@_traces(np.clip)
def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, min: Any = None, max: Any = None
) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a, options = _array(a), {} if out is None else {"out": out}
    if low is None or high is None:
        return np.minimum(a, high, **options) if low is None else np.maximum(a, low, **options)
    return _CLIP(a, low, high, **options)


@_traces(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if (a := lift(a)).dtype.kind != "f":
        return np.positive(a) if decimals >= 0 else _round(a.astype(float), decimals).astype(a.dtype)
    scale = 10.0 ** abs(decimals)
    return np.rint(np.multiply(a, scale)) / scale if decimals >= 0 else np.rint(np.divide(a, scale)) * scale


@_traces(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if (x := _array(x)).dtype.kind != "f":
        return x[()]
    most = np.finfo(x.dtype).max
    for is_odd, given, default in (
        (x != x, nan, 0),
        (x == np.inf, posinf, most),
        (x == -np.inf, neginf, -most),
    ):
        x[...] = _where(is_odd, default if given is None else given, x)
    return x[()]


@_traces(np.isclose)
def _is_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    a, b = _array(a), _array(b)
    return (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


def _rows(x: Traced, axis: Any) -> tuple[list[Any], tuple[int, ...], tuple[int, ...]]:
    """One for each index along the axes, each of the shape that is left; that shape; and the axes."""
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    left = tuple(size for each, size in enumerate(x.shape) if each not in axes)
    count = math.prod(x.shape[each] for each in axes)
    return list(np.moveaxis(_array(x), axes, range(len(axes))).reshape(count, *left)), left, axes


def _pairwise_sum(terms: Sequence[Any]) -> Any:
    """In numpy's order, eight abreast."""
    if len(terms) < 8:
        return reduce(np.add, terms)
    if len(terms) > 128:
        half = len(terms) // 16 * 8
        return _pairwise_sum(terms[:half]) + _pairwise_sum(terms[half:])
    whole = len(terms) // 8 * 8
    sums = [reduce(np.add, terms[k:whole:8]) for k in range(8)]
    while len(sums) > 1:
        sums = list(map(np.add, sums[::2], sums[1::2]))
    return reduce(np.add, [*sums, *terms[whole:]])


@_traces("reduce")
def _reduce(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = lift(a)
    dtype = ufunc.reduce(np.ones(1, a.dtype), dtype=dtype).dtype
    rows, left, axes = _rows(lift(a.astype(dtype)), axis)
    if not rows:
        return ufunc.reduce(np.zeros(a.shape, dtype), axes, keepdims=keepdims)
    result = _pairwise_sum(rows) if ufunc is np.add and a.ndim - 1 in axes else reduce(ufunc, rows)
    return np.expand_dims(lift(result), axes) if keepdims else _array(result) if left else result


@_traces("accumulate")
def _accumulate(ufunc: np.ufunc, a: Any, axis: Any = 0) -> Any:
    a = lift(a)
    rows = _rows(a.astype(ufunc.accumulate(np.ones(1, a.dtype)).dtype), axis)[0]
    return np.stack([lift(each) for each in itertools.accumulate(rows, ufunc)], axis or 0)


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, *, dtype=None, keepdims=False: _reduce(
        ufunc, a, axis, dtype, keepdims=keepdims
    )


_sum, _all = _reduction(np.add), _reduction(np.logical_and)


@_traces(np.mean)
def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = lift(a)
    total = _sum(a, axis, dtype=a.dtype if a.dtype.kind == "f" else float, keepdims=keepdims)
    return total / (a.size // lift(total).size)


@_traces(np.var)
def _variance(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = _sum(np.square(lift(a) - _mean(a, axis, keepdims=True)), axis, keepdims=keepdims)
    return total / (lift(a).size // lift(total).size - ddof)


@_traces(np.average)
def _average(a: Any, *, weights: Any = None) -> Any:
    return _mean(a) if weights is None else _sum(lift(a) * lift(weights)) / _sum(weights)


def _place_of(beats: np.ufunc, a: Any, axis: Any = None) -> Any:
    """The first of the best, or the first NaN."""
    (best, *rest), left, _ = _rows(lift(a), axis)
    place = np.zeros(left, int)
    for k, row in enumerate(rest, 1):
        wins = beats(row, best) | (np.isnan(row) & ~np.isnan(best))
        best, place = _where(wins, row, best), _where(wins, k, place)
    return lift(place)[()]


@_traces(np.argsort)
def _argsort(a: Any, axis: int = -1, kind: Any = None) -> Any:
    """Stable, as numpy's is for so few entries, or as it may be."""
    rows = _rows(lift(a), axis)[0]
    if len(rows) > 16:
        raise CannotTrace("sorting is traced for up to 16 entries")

    def precedes(i: int, j: int) -> Any:
        if i > j:
            return ~precedes(j, i)
        return np.less_equal(rows[i], rows[j]) | np.isnan(rows[j])

    order = range(len(rows))
    ranks = [sum((precedes(i, j) for i in order if i != j), np.zeros(np.shape(rows[0]), int)) for j in order]
    return np.stack([lift(sum(k * (ranks[k] == rank) for k in order)) for rank in order], axis)


@_traces(np.sort)
def _sort(a: Any, axis: int = -1) -> Any:
    rows = _rows(lift(a), axis)[0]
    if len(rows) > 64:
        raise CannotTrace("sorting is traced for up to 64 entries")
    for turn in range(len(rows)):  # odd-even transposition, with NaN last
        for k in range(turn % 2, len(rows) - 1, 2):
            rows[k : k + 2] = np.fmin(rows[k], rows[k + 1]), np.maximum(rows[k], rows[k + 1])
    return np.stack(list(map(lift, rows)), axis or 0)


@_traces(np.median)
def _median(a: Any, axis: Any = None) -> Any:
    rows = _rows(_sort(a, axis), axis)[0]
    middle = _mean([rows[(len(rows) - 1) // 2], rows[len(rows) // 2]], 0)
    return _where(np.isnan(rows[-1]), np.nan, middle)[()]


def _product(function: Any, operands: Sequence[Any]) -> Any:
    """Numpy does it on arrays of our numbers, which it multiplies and adds by their operators."""
    operands = list(map(lift, operands))
    dtype = np.result_type(*(x.dtype for x in operands))

    def numbers(x: Traced) -> Any:
        entries = np.empty(x.size, object)
        for k, entry in enumerate(_array(x, dtype).ravel()):
            entries[k] = _Number(entry)
        return entries.reshape(x.shape)

    result = np.asarray(function(*map(numbers, operands)), object)
    return _array([getattr(x, "value", x) for x in result.flat], dtype).reshape(result.shape)[()]


class _Number:
    """Hides a number's own array methods from numpy."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __add__(self, other: Any) -> "_Number":
        return _Number(self.value + other.value) if isinstance(other, _Number) else self

    def __mul__(self, other: Any) -> "_Number":
        return _Number(self.value * other.value) if isinstance(other, _Number) else self

    __radd__, __rmul__ = __add__, __mul__  # einsum starts its sums at 0


@_traces(np.cross, np.linalg.cross)
def _cross(a: Any, b: Any) -> Any:
    a, b, following, last = lift(a), lift(b), [1, 2, 0], [2, 0, 1]
    if a.shape[-1:] != (3,) or b.shape[-1:] != (3,):
        raise CannotTrace("np.cross is traced for vectors of three entries")
    return a[..., following] * b[..., last] - a[..., last] * b[..., following]


@_traces(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _array(x, None if lift(x).dtype.kind == "f" else float)
    if (ord is not None and not (x.ndim == 1 or isinstance(axis, int))) or ord not in (None, 1, 2, np.inf):
        raise CannotTrace("of the norms, only those of a vector with ord 1, 2 or inf are traced")
    if ord in (1, np.inf):
        return _reduce(np.add if ord == 1 else np.maximum, abs(x), axis, keepdims=keepdims)
    if axis is None and not keepdims:
        return np.sqrt(x.ravel() @ x.ravel())
    return np.sqrt(_sum(x * x, axis, keepdims=keepdims))


@_traces(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.swapaxes(lift(a), axis, 0)
    for _ in range(n):
        a = a[1:] != a[:-1] if a.dtype == bool else a[1:] - a[:-1]
    return np.swapaxes(a, axis, 0)


@_traces(np.searchsorted)
def _search_sorted(a: Any, v: Any, side: str = "left") -> Any:
    beyond = {"left": np.greater_equal, "right": np.greater}[side]
    return _sum(~beyond(lift(a), _array(v)[..., None]), -1)


@_traces(np.interp)
def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = (_array(each, float) for each in (x, xp, fp))
    k = np.clip(_search_sorted(xp, x, "right") - 1, 0, len(xp) - 2)
    inside = (_diff(fp) / _diff(xp))[k] * (x - xp[k]) + fp[k]
    inside = _where(x > xp[-1], fp[-1] if right is None else right, _where(x == xp[-1], fp[-1], inside))
    return _where(x < xp[0], fp[0] if left is None else left, inside)[()]


@_traces(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


@_traces(np.take)
def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    a = lift(a)
    return a.ravel()[indices] if axis is None else a[(slice(None),) * (axis % a.ndim) + (indices,)]


@_traces(np.roll, aliases=True)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if not holds_values(shift):
        return _rearranged(np.roll, a, shift, axis).copy()
    size = lift(a).size if axis is None else lift(a).shape[axis]
    return _take(a, (np.arange(size) - shift) % size, axis).reshape(lift(a).shape)


@_traces(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return _joined(np.concatenate, [arr, values], axis)


_SHORT: dict[Any, Any] = {
    **{np.sum: _sum, np.all: _all, np.prod: _reduction(np.multiply), np.any: _reduction(np.logical_or)},
    **dict.fromkeys((np.max, np.amax), _reduction(np.maximum)),
    **dict.fromkeys((np.min, np.amin), _reduction(np.minimum)),
    **{np.argmax: partial(_place_of, np.greater), np.argmin: partial(_place_of, np.less)},
    **{each: lambda a, b, product=each: _product(product, [a, b]) for each in (np.matmul, np.dot, np.inner)},
    np.einsum: lambda subscripts, *operands: _product(partial(np.einsum, subscripts), operands),
    np.outer: lambda a, b: lift(a).reshape(-1, 1) * lift(b).reshape(1, -1),
    np.trace: lambda a: _sum(np.diagonal(a), -1),
    np.cumsum: lambda a, axis=None: _accumulate(np.add, a, axis),
    np.cumprod: lambda a, axis=None: _accumulate(np.multiply, a, axis),
    np.std: lambda a, axis=None, *, ddof=0, keepdims=False: np.sqrt(
        _variance(a, axis, ddof=ddof, keepdims=keepdims)
    ),
    np.ptp: lambda a, axis=None: _reduce(np.maximum, a, axis) - _reduce(np.minimum, a, axis),
    np.count_nonzero: lambda a, axis=None: _sum(lift(a) != 0, axis),
    np.flatnonzero: lambda a: _nonzero(lift(a).ravel())[0],
    np.allclose: lambda a, b, rtol=1e-5, atol=1e-8: lift(_all(_is_close(a, b, rtol, atol))).item(),
    np.array_equal: lambda a, b: lift(a).shape == lift(b).shape and lift(_all(lift(a) == lift(b))).item(),
    np.copy: lambda a: _array(a),
    np.zeros_like: lambda a, dtype=None, *, shape=None: _filled(a, 0, dtype, shape),
    np.ones_like: lambda a, dtype=None, *, shape=None: _filled(a, 1, dtype, shape),
    np.empty_like: lambda a, dtype=None, *, shape=None: _filled(a, 0, dtype, shape),
    np.full_like: lambda a, fill_value, dtype=None, *, shape=None: _filled(a, fill_value, dtype, shape),
    np.shape: lambda a: lift(a).shape,
    np.ndim: lambda a: lift(a).ndim,
    np.size: lambda a: lift(a).size,
    np.isscalar: lambda a: isinstance(a, Traced) and not a.is_array,
}
for _function, _ours in _SHORT.items():
    _traces(_function)(_ours)
_traces(np.asarray, np.asanyarray, aliases=True)(lambda a, dtype=None: _array(a, dtype, copy=False))
