"""Tells whether a row of `problem.known` still holds, allowing for rounded digits and for noise."""

from collections.abc import Callable, Iterable
from decimal import Decimal

import numpy as np

from es_mpi.core import Floats

ROUNDING, NEGLIGIBLE = 1e-6, 1e-12
FEW_DIGITS = 3
"""Parameters with fewer were chosen so, and not rounded."""
REPEATS = 8
"""The calls that measure noise. Twice as many show that a count has none."""
SURELY_NOISE, BEYOND_NOISE = 4, 10
"""In standard deviations. The best of a noisy table is a lucky one."""

Call = Callable[[Floats], Floats | None]
"""The value and the constraints at a point, or None where the call fails."""


def rounding(column: Floats, number: float, least_digits: int = 0) -> float:
    """How far rounding may have moved a number, whether its column has fixed decimals or fixed digits."""
    written = [Decimal(repr(each)).normalize() for each in column[np.isfinite(column)].tolist() if each]
    digits = max((len(each.as_tuple().digits) for each in written), default=0)
    if not written or digits < least_digits:
        return 0.0
    last = min(0, *(int(each.as_tuple().exponent) for each in written))
    if number:
        last = max(last, Decimal(repr(number)).adjusted() + 1 - max(digits, FEW_DIGITS))
    return 0.5 * 10.0**last


def _tolerance(column: Floats, number: float) -> float:
    """Another CPU may round otherwise, but a large constant in the value must not hide a change."""
    size, spread = float(np.median(np.abs(column))), float(np.ptp(column)) or np.inf
    return rounding(column, number) + min(ROUNDING * abs(number), spread / 1000) + NEGLIGIBLE * size


def stale_column(
    table: Floats, row: int, point: Floats, now: Floats, call: Call, nudged: Iterable[Floats]
) -> int | None:
    """The first column in which `now`, the call at that row's point, is not what the table says.

    `nudged` are the point with one parameter as it may have been before it was rounded.
    """
    gap = np.abs(now - table[row])
    allowed = np.array([_tolerance(*each) for each in zip(table.T, table[row].tolist(), strict=True)])
    if (gap <= allowed).all():
        return None
    calls = [now]
    for made in range(1, REPEATS if (now % 1).all() else 2 * REPEATS):
        if (again := call(point)) is None:
            continue
        calls.append(again)
        noise = np.std(np.array(calls) - now, axis=0, ddof=1)
        if (gap <= allowed + (SURELY_NOISE if made < REPEATS - 1 else BEYOND_NOISE) * noise).all():
            return None
        if not noise.any() and (now[gap > allowed] % 1).all():
            break
    for near in nudged:
        if (there := call(near)) is not None:
            allowed += np.abs(there - now)
        if (gap <= allowed).all():
            return None
    return int(np.argmax(gap > allowed))
