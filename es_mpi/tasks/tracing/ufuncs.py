"""Numpy's ufuncs on single values, by the kind of their operands: truths, integers or reals.

In float64, arithmetic rounds as Python's does, so that `time >= 0.6` or `steps % 49` comes out the same. The
other functions are right to a few units in the last place.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from es_mpi.simd import functions as f
from es_mpi.simd.operations import Op
from es_mpi.simd.program import Scalar, apply, current, is_traced, number, truth
from es_mpi.tasks.tracing.branches import CannotTrace

Table = dict[str, Callable[..., Any]]


def _as_written(op: Op, simplified: Callable[[Scalar, Scalar], Scalar]) -> Callable[[Scalar, Scalar], Scalar]:
    """A float32 program cannot round as Python does, so it may as well fuse and fold."""

    def function(a: Scalar, b: Scalar) -> Scalar:
        if not (is_traced(a) or is_traced(b)):
            return float(simplified(np.float64(a), b))
        return simplified(a, b) if current().dtype == np.float32 else apply(op, a, b)

    return function


add, multiply = _as_written(Op.ADD, operator.add), _as_written(Op.MULTIPLY, operator.mul)
divide = _as_written(Op.DIVIDE, operator.truediv)


def _is_negative(x: Scalar) -> Scalar:
    """−0 too."""
    return (x < 0) | (divide(1.0, x) < 0)


def _with_sign(size: Scalar, x: Scalar) -> Scalar:
    return f.where(_is_negative(x), -abs(size), abs(size))


def _trunc(x: Scalar) -> Scalar:
    return f.where(x < 0, -f.floor(-x), f.floor(x))


def _fmod(x: Scalar, y: Scalar) -> Scalar:
    """Exact for quotients below 2⁵³: the true remainder is a float, and one fused step gives it."""
    size, unit = abs(x), abs(y)
    count = f.floor(divide(size, unit))
    count = f.where(apply(Op.FMA, -count, unit, size) < 0, add(count, -1.0), count)
    return _with_sign(f.where(size < unit, size, apply(Op.FMA, -count, unit, size)), x)


def _divmod(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    rest = _fmod(x, y)
    wraps, quotient = (rest != 0) & ((rest < 0) ^ (y < 0)), f.rint(divide(add(x, -rest), y))
    quotient = f.where(y == 0, divide(x, y), f.where(wraps, add(quotient, -1.0), quotient))
    return quotient, f.where(wraps, add(rest, y), rest)


def _cos(x: Scalar) -> Scalar:
    """With the right sign near its zeros, where a gait's clock often lands."""
    if current().exact or current().dtype == np.float32:
        return f.cos(x)
    turns = f.floor(x * (1 / math.pi))
    rest = apply(Op.FMA, turns + 0.5, -1.2246467991473532e-16, apply(Op.FMA, turns + 0.5, -math.pi, x))
    return f.where(
        abs(rest) > 0.5, f.cos(x), f.where(f.rint(turns * 0.5) * 2 == turns, -1.0, 1.0) * f.sin(rest)
    )


def _log1p(x: Scalar) -> Scalar:
    """Kahan's way, which keeps the digits of a small x."""
    whole = add(1.0, x)
    return f.where((whole == 1) | (x == math.inf), x, f.log(whole) * divide(x, add(whole, -1.0)))


def _expm1(x: Scalar) -> Scalar:
    half = f.tanh(0.5 * x)
    return f.where(abs(x) < 1, 2 * half / (1 - half), f.exp(x) - 1)


def _arcsin(x: Scalar) -> Scalar:
    return f.arctan2(x, f.sqrt((1 - x) * (1 + x)))


def _arctan2(y: Scalar, x: Scalar) -> Scalar:
    on_axis = f.where(_is_negative(x), math.pi, 0.0)
    return _with_sign(f.where((y == 0) & (x == x), on_axis, f.arctan2(y, x)), y)


def _logaddexp(a: Scalar, b: Scalar) -> Scalar:
    return f.where(a == b, a + math.log(2), f.where(a < b, b, a) + _log1p(f.exp(-abs(a - b))))


def _logarithm(base: float, x: Scalar) -> Scalar:
    """A power of the base gives a whole number, as `floor` may need."""
    result = f.log(x) / math.log(base)
    return f.where(abs(result - f.rint(result)) <= 4e-16 * abs(result), f.rint(result), result)


def _keeping_nan(choose: Callable[[Scalar, Scalar], Scalar]) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda a, b: f.where(b != b, b, choose(a, b))


def _skipping_nan(choose: Callable[[Scalar, Scalar], Scalar]) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda a, b: f.where(a != a, b, choose(a, b))


def _power(x: Scalar, exponent: Scalar) -> Scalar:
    if is_traced(exponent):  # whole powers by products, which are exact where Python's are
        small = (exponent == f.rint(exponent)) & (abs(exponent) < 64)
        whole = _whole_power(x, f.integer(abs(exponent)), 1.0)
        return f.where(small, f.where(exponent < 0, divide(1.0, whole), whole), f.power(x, exponent))
    return multiply(x, x) if exponent == 2 else f.power(x, exponent)


def _whole_power(x: Scalar, exponent: Scalar, result: Scalar = 1) -> Scalar:
    """For exponents below 64."""
    if not is_traced(exponent) and not 0 <= exponent < 64:
        raise CannotTrace(f"an integer's power {exponent} is not traced. Make it a float first")
    for bit in range(6):
        result, x = f.where(exponent & 2**bit, result * x, result), x * x
    return result


_ANY_KIND: Table = {
    **{"less": operator.lt, "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge},
    **{"equal": operator.eq, "not_equal": operator.ne, "absolute": abs, "positive": operator.pos},
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: truth(a) ^ truth(b),
    "logical_not": f.negation,
    "conjugate": operator.pos,
}
_WHOLE: Table = {
    **{"bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor},
    **{"isnan": lambda x: False, "isinf": lambda x: False, "isfinite": lambda x: True},
    **dict.fromkeys(("floor", "ceil", "trunc"), operator.pos),
    "invert": operator.invert,
}
_TRUTHS: Table = {
    **dict.fromkeys(("add", "maximum", "fmax"), operator.or_),
    **dict.fromkeys(("multiply", "minimum", "fmin"), operator.and_),
}
_INTEGERS: Table = {
    **{"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "negative": operator.neg},
    **{"minimum": f.minimum, "maximum": f.maximum, "fmin": f.minimum, "fmax": f.maximum, "clip": f.clip},
    "left_shift": partial(f.shift, Op.SHIFT_LEFT),
    "right_shift": partial(f.shift, Op.SHIFT_RIGHT),
    "floor_divide": lambda a, b: f.integer_divmod(a, b)[0],
    "remainder": lambda a, b: f.integer_divmod(a, b)[1],
    "sign": lambda x: f.clip(x, -1, 1),
    "square": lambda x: x * x,
    "power": _whole_power,
}
_REALS: Table = {
    **{"add": add, "multiply": multiply, "divide": divide, "negative": operator.neg, "fabs": abs},
    **{name: getattr(f, name) for name in ("sqrt", "exp", "log", "tanh", "sin", "floor", "rint")},
    **{"minimum": _keeping_nan(f.minimum), "maximum": _keeping_nan(f.maximum)},
    **{"fmin": _skipping_nan(f.minimum), "fmax": _skipping_nan(f.maximum)},
    **{"cos": _cos, "arcsin": _arcsin, "arctan2": _arctan2, "log1p": _log1p, "expm1": _expm1},
    **{"power": _power, "float_power": _power, "trunc": _trunc, "fmod": _fmod, "logaddexp": _logaddexp},
    **{"log2": partial(_logarithm, 2), "log10": partial(_logarithm, 10), "copysign": _with_sign},
    **{"isnan": lambda x: x != x, "isinf": lambda x: abs(x) == math.inf, "isfinite": f.is_finite},
    **dict.fromkeys(("deg2rad", "radians"), lambda x: multiply(x, math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: multiply(x, 180 / math.pi)),
    "subtract": lambda a, b: add(a, -b),
    "clip": lambda x, low, high: _keeping_nan(f.minimum)(_keeping_nan(f.maximum)(x, low), high),
    "floor_divide": lambda x, y: _divmod(x, y)[0],
    "remainder": lambda x, y: _divmod(x, y)[1],
    "square": lambda x: multiply(x, x),
    "reciprocal": lambda x: divide(1.0, x),
    "hypot": lambda x, y: f.sqrt(x * x + y * y),
    "sign": lambda x: f.where(x > 0, 1.0, f.where(x < 0, -1.0, x)),
    "heaviside": lambda x, at_zero: f.where(x > 0, 1.0, f.where(x < 0, 0.0, f.where(x == 0, at_zero, x))),
    "ceil": lambda x: -f.floor(-x),
    "cbrt": lambda x: _with_sign(f.power(abs(x), 1 / 3), x),
    "exp2": lambda x: _power(2.0, x),
    "tan": lambda x: f.sin(x) / _cos(x),
    "sinh": lambda x: 0.5 * (_expm1(x) - _expm1(-x)),
    "cosh": lambda x: 0.5 * (f.exp(x) + f.exp(-x)),
    "arctan": lambda x: f.arctan2(x, 1.0),
    "arccos": lambda x: f.arctan2(f.sqrt((1 - x) * (1 + x)), x),
    "arctanh": lambda x: 0.5 * (_log1p(x) - _log1p(-x)),
}
UFUNCS = {
    "b": _ANY_KIND | _WHOLE | _TRUTHS,
    **dict.fromkeys("iu", _ANY_KIND | _WHOLE | _INTEGERS),
    "f": _ANY_KIND | _REALS,
}
"""By the `kind` of the dtype that numpy computes in."""


def fitted(x: Scalar, dtype: np.dtype[Any]) -> Scalar:
    """A value of the dtype's kind, rounded or wrapped to its size."""
    if dtype.itemsize == 8 and dtype.kind in "if":
        return x
    if dtype.kind == "b":
        return x
    if dtype == np.float32:
        return f.single(x)
    if dtype.kind not in "iu" or dtype == np.uint64:
        raise CannotTrace(f"it computes in {dtype}, which is not traced. Use float or int")
    if dtype.itemsize >= current().dtype.itemsize:
        return x
    least, span = int(np.iinfo(dtype).min), 256**dtype.itemsize
    return ((x - least) & (span - 1)) + least


def converted(x: Scalar, dtype: np.dtype[Any]) -> Scalar:
    """As `astype` does."""
    if not is_traced(x):
        return np.array(x).astype(dtype).item()
    return fitted({"b": truth, "f": number}.get(dtype.kind, f.integer)(x), dtype)
