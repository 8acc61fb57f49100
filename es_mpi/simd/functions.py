"""Elementary functions of traced values and of constants alike.

They are built from arithmetic, whose rounding IEEE 754 fixes, so no C library has a say in a lane's result.
"""

import math
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from es_mpi.simd.operations import FLAG, INDEX, INTEGER, MASK, REAL, Op
from es_mpi.simd.program import (
    Scalar,
    apply,
    common_kind,
    current,
    is_traced,
    kind_of,
    number,
    promoted,
    truth,
)


def _by_precision(for_float32: int, for_float64: int) -> int:
    return for_float32 if current().dtype == np.float32 else for_float64


def _unary(op: Op, x: Scalar) -> Scalar:
    return current().pure(op, REAL, number(x))


def where(condition: Scalar, a: Scalar, b: Scalar) -> Scalar:
    if not is_traced(condition):
        return a if condition else b
    condition = truth(condition)
    kind = common_kind(a, b)
    if kind <= MASK:
        return condition & a | ~condition & b
    if kind is INDEX and condition.kind is not FLAG:
        kind = INTEGER
    if kind is not INDEX:
        condition = promoted(condition, MASK)  # on a flag, LLVM would branch
    a, b = promoted(a, kind), promoted(b, kind)
    if a is b or not (is_traced(a) or is_traced(b) or a != b):
        return a
    return current().pure(Op.SELECT, kind, condition, a, b)


def negation(mask: Scalar) -> Scalar:
    return ~truth(mask) if is_traced(mask) else not mask


def any_of(masks: Iterable[Scalar]) -> Scalar:
    return reduce(lambda a, b: a | truth(b), masks, False)


def all_of(masks: Iterable[Scalar]) -> Scalar:
    return reduce(lambda a, b: a & truth(b), masks, True)


def minimum(a: Scalar, b: Scalar) -> Scalar:
    """A NaN in `a` stays."""
    return a if not is_traced(b) and b == math.inf else where(b < a, b, a)


def maximum(a: Scalar, b: Scalar) -> Scalar:
    return a if not is_traced(b) and b == -math.inf else where(a < b, b, a)


def clip(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    return minimum(maximum(x, low), high)


def largest_size(values: Iterable[Scalar]) -> Scalar:
    return reduce(maximum, map(abs, values))


def is_finite(x: Scalar) -> Scalar:
    return abs(x) < math.inf


def sqrt(x: Scalar) -> Scalar:
    return _unary(Op.SQRT, x) if is_traced(x) else math.sqrt(x) if x >= 0 else math.nan


def rint(x: Scalar) -> Scalar:
    return _unary(Op.RINT, x) if is_traced(x) else float(np.rint(x))


def floor(x: Scalar) -> Scalar:
    return _unary(Op.FLOOR, x) if is_traced(x) else float(np.floor(x))


def integer(x: Scalar) -> Scalar:
    """Rounded towards zero. NaN, and what is out of range, give 0."""
    if kind_of(x) is not REAL or not is_traced(x):
        return promoted(x, common_kind(x, 0)) if is_traced(x) else int(x)
    in_range = abs(x) < 2.0 ** (8 * current().dtype.itemsize - 1)
    return current().pure(Op.CONVERT, INTEGER, where(in_range, x, 0.0))


def integer_divmod(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """Python's // and %. As in numpy, both are 0 where b is."""
    # Dividing by 0, or the least integer by −1, would trap.
    divisor = where((b == 0) | (b == -1), 1, b)
    quotient = where(b == 0, 0, where(b == -1, a * -1, apply(Op.DIVIDE, a, divisor)))
    rest = apply(Op.REMAINDER, a, divisor)
    rounded_up = (rest != 0) & ((rest < 0) ^ (b < 0))
    return where(rounded_up, quotient - 1, quotient), where(rounded_up, rest + b, rest)


def shift(op: Op, x: Scalar, count: Scalar) -> Scalar:
    """As in numpy, a count that is out of range shifts every bit out."""
    last = 8 * current().dtype.itemsize - 1
    in_range = (count >= 0) & (count <= last)
    shifted = apply(op, x, where(in_range, count, last))
    return shifted if op is Op.SHIFT_RIGHT else where(in_range, shifted, 0)


def take(values: Sequence[Scalar], index: Scalar) -> Scalar:
    """`values[index]`, for a few values. The first stands in where the index is out of range."""
    return reduce(lambda found, k: where(index == k, values[k], found), range(1, len(values)), values[0])


def single(x: Scalar) -> Scalar:
    """Rounded to float32."""
    if not is_traced(x):
        return float(np.float32(x))
    return x if current().dtype == np.float32 else _unary(Op.SINGLE, x)


def unsigned_zero(x: Scalar) -> Scalar:
    """−0 becomes 0."""
    return current().pure(Op.ADD, REAL, number(x), 0.0) if is_traced(x) else x + 0.0


def modulo(x: Scalar, period: Scalar) -> Scalar:
    """Of reals: with the sign of the period, as in Python."""
    if not current().exact:
        return x - floor(x / period) * period
    rest = current().pure(Op.REMAINDER, REAL, number(x), number(period))
    return where((rest != 0) & ((rest < 0) ^ (period < 0)), rest + period, rest)


def pow_square(x: Scalar, in_float32: bool = False) -> Scalar:
    """x², which an exact program takes from the C library's pow, as Python does. x·x can differ by a bit."""
    return _unary(Op.POWF_SQUARE if in_float32 else Op.POW_SQUARE, x) if current().exact else x * x


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def _less_multiple(x: Scalar, count: Scalar, unit: float, beyond_float64: float) -> Scalar:
    """x − count · unit, with the unit in two parts so that no digits are lost."""
    high = float(current().dtype.type(unit))
    rest = current().pure(Op.FMA, REAL, count, -high, number(x))
    return current().pure(Op.FMA, REAL, count, -(unit - high + beyond_float64), rest)


def sincos(x: Scalar) -> tuple[Scalar, Scalar]:
    """The error is absolute: a few units in the last place of 1."""
    if not is_traced(x):
        return math.sin(x), math.cos(x)
    if current().exact:
        return _unary(Op.SIN, x), _unary(Op.COS, x)
    turns = rint(x * (1 / math.pi))
    r = _less_multiple(x, turns, math.pi, 1.2246467991473532e-16)
    sign = where(rint(turns * 0.5) * 2 == turns, 1.0, -1.0)
    terms = range(_by_precision(7, 12))
    odd = _polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    even = _polynomial(r * r, [(-1) ** k / math.factorial(2 * k) for k in terms])
    return r * sign * odd, sign * even


def sin(x: Scalar) -> Scalar:
    return sincos(x)[0]


def cos(x: Scalar) -> Scalar:
    return sincos(x)[1]


def _exponential_parts(x: Scalar) -> tuple[Scalar, Scalar]:
    """k and e^r − 1, where x = k ln 2 + r."""
    k = rint(x * (1 / math.log(2)))
    r = _less_multiple(x, k, math.log(2), 2.3190468138462996e-17)
    return k, r * _polynomial(r, [1 / math.factorial(n + 1) for n in range(_by_precision(7, 13))])


def exp(x: Scalar) -> Scalar:
    """Results below the normal numbers are 0."""
    if not is_traced(x):
        return float(np.exp(x))
    limit = _by_precision(87, 708)
    k, small = _exponential_parts(clip(x, -limit, limit + 2))
    scale = _unary(Op.POWER_OF_TWO, k - where(k > 0, 2.0, 0.0))
    return where(x < -limit, 0.0, (scale * small + scale) * where(k > 0, 4.0, 1.0))


def tanh(x: Scalar) -> Scalar:
    """With g = e^2x − 1, it is g / (g + 2)."""
    if not is_traced(x):
        return math.tanh(x)
    k, small = _exponential_parts(2 * clip(x, -20.0, 20.0))
    scale = _unary(Op.POWER_OF_TWO, k)
    grown = scale * small + (scale - 1)
    return grown / (grown + 2)


def log(x: Scalar) -> Scalar:
    """With x = 2^k · m and m near 1, ln m = 2 artanh((m − 1) / (m + 1))."""
    if not is_traced(x):
        return float(np.log(x))
    k = minimum(_unary(Op.EXPONENT, x * math.sqrt(2)), float(_by_precision(126, 1022)))
    m = x * _unary(Op.POWER_OF_TWO, -k)
    s = (m - 1) / (m + 1)
    result = k * math.log(2) + s * _polynomial(s * s, [2 / (2 * n + 1) for n in range(_by_precision(6, 12))])
    return where(x > 0, where(x < math.inf, result, x), where(x == 0, -math.inf, math.nan))


def power(x: Scalar, exponent: Scalar) -> Scalar:
    if not is_traced(exponent):
        if not is_traced(x):
            return float(np.float64(x) ** exponent)
        if exponent == 0.5:
            return sqrt(x)
        if float(exponent).is_integer():
            if exponent <= 0:
                return 1 / power(x, -exponent) if exponent else 1.0
            half = power(x, exponent // 2)
            return half * half * x if exponent % 2 else half * half
    whole = exponent == rint(exponent)
    size = exp(exponent * log(where(whole, abs(x), x)))
    odd = whole & (rint(exponent * 0.5) * 2 != exponent)
    return where(exponent == 0, 1.0, where((x < 0) & odd, -size, size))


def arctan2(y: Scalar, x: Scalar) -> Scalar:
    if not (is_traced(y) or is_traced(x)):
        return math.atan2(y, x)
    steep = abs(y) > abs(x)
    small, large = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    past_eighth = small > large * (math.sqrt(2) - 1)
    t = where(past_eighth, small - large, small) / where(past_eighth, small + large, large)
    t = where(large == 0, 0.0, t)
    series = [(-1) ** n / (2 * n + 1) for n in range(_by_precision(9, 21))]
    angle = t * _polynomial(t * t, series) + where(past_eighth, math.pi / 4, 0.0)
    angle = where(steep, math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, -angle, angle)
