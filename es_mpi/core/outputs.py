"""What a function may return beside its value: residuals, constraints, equalities and metrics."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from es_mpi.core import Floats, did_you_mean

EQUALITY_TOLERANCE = 1e-6
MOST_RESIDUALS, MOST_NAMED = 1_000_000, 1000
KEYS = ("value", "residuals", "constraints", "equalities")


class Malformed(TypeError):
    """Its message follows the function's name."""


class Layout(NamedTuple):
    """The numbers of one call, as a row in this order. It is the same for all calls of a run."""

    residuals: int = 0
    constraints: tuple[str, ...] = ()
    equalities: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    tolerances: tuple[float, ...] = ()
    """Of the equalities, once a run has seen their sizes."""

    @property
    def width(self) -> int:
        return self.conditions.stop + len(self.metrics)

    @property
    def conditions(self) -> slice:
        """The columns of the constraints and equalities."""
        return slice(self.residuals, self.residuals + len(self.constraints) + len(self.equalities))

    @property
    def constrained(self) -> bool:
        return bool(self.constraints or self.equalities)

    @property
    def columns(self) -> list[str]:
        """A name for each number."""
        return [
            *(f"residuals.{index}" for index in range(self.residuals)),
            *(f"constraints.{name}" for name in self.constraints),
            *(f"equalities.{name}" for name in self.equalities),
            *self.metrics,
        ]

    def violations(self, rows: Floats) -> Floats:
        """How far each constraint and equality is from holding: 0 where it does."""
        excess = rows[..., self.conditions].copy()
        equalities = excess[..., len(self.constraints) :]
        equalities[:] = np.where(
            abs(equalities) <= (self.tolerances or EQUALITY_TOLERANCE), 0.0, abs(equalities)
        )
        return np.maximum(excess, 0.0)

    def feasible(self, rows: Floats) -> Any:
        return (self.violations(rows) == 0).all(axis=-1)

    def worst_violation(self, row: Floats) -> str:
        column = self.residuals + int(self.violations(row).argmax())
        return f"{self.columns[column]} = {row[column]:.6g}"

    def __str__(self) -> str:
        parts = [f"{self.residuals:,} residuals"] * bool(self.residuals)
        return ", ".join(parts + self.columns[self.conditions]) or "a value alone"


class Outcome(NamedTuple):
    """Of one call."""

    value: float
    layout: Layout
    row: Floats

    @property
    def failed(self) -> bool:
        return not (math.isfinite(self.value) and np.isfinite(self.row[: self.layout.conditions.stop]).all())

    def row_for(self, layout: Layout) -> Floats:
        """In the run's layout. Only metrics may come and go."""
        if self.layout == layout:
            return self.row
        if self.layout[:3] != layout[:3]:
            if self.failed:
                return np.full(layout.width, np.nan)
            first = f"{layout!s:.200}" + (", or failed" if layout == Layout() else "")
            raise Malformed(f"returned {self.layout!s:.200}, where its first call returned {first}")
        end = layout.conditions.stop
        metrics = dict(zip(self.layout.metrics, self.row[end:], strict=True))
        return np.append(self.row[:end], [metrics.get(name, np.nan) for name in layout.metrics])


class Known(NamedTuple):
    """The calls from before the first generation, which the log keeps: trial calls, and `problem.known`."""

    layout: Layout = Layout()
    params: Floats = np.empty((0, 0))
    values: Floats = np.empty(0)
    outputs: Floats = np.empty((0, 0))
    calls: int = 0
    """Those that this run made itself, failed ones too."""
    noisy: bool = False
    """Whether the function takes a seed, or gave two values in its trial."""


NOTHING_KNOWN = Known()


def floats(given: Any, what: str) -> Floats:
    """A masked number is NaN, and so is a JSON null in a list."""
    try:
        array = np.ma.filled(given.astype(float), np.nan) if np.ma.isMaskedArray(given) else np.asarray(given)
        if given is not None and array.dtype.kind in "biufO":
            return array.astype(float)
    except (TypeError, ValueError, OverflowError):
        pass
    raise Malformed(f"must return {what}, not {given!r:.80}")


def _number(given: Any, what: str) -> float:
    if isinstance(given, float):
        return float(given)
    if hasattr(given, "__float__") and not isinstance(given, np.ndarray | np.generic | int):
        given = given.tolist() if hasattr(given, "tolist") else float(given)  # a tensor, or a Decimal
    if (array := floats(given, what)).size != 1:
        raise Malformed(f"must return {what}, not {given!r:.80}")
    return float(array.item())


def _named(given: Any, key: str) -> dict[str, float]:
    """From a dict of numbers or arrays, or from an array. `{"stress": [1, 2]}` gives stress.0, stress.1."""
    named: dict[str, float] = {}
    parts = {str(name): each for name, each in given.items()} if isinstance(given, Mapping) else {"": given}
    for name in sorted(parts):
        array = floats(math.nan if name and parts[name] is None else parts[name], f"numbers as its {key}")
        if len(named) + array.size > MOST_NAMED:
            raise Malformed(f"may return at most {MOST_NAMED:,} {key}")
        for index, number in enumerate(array.ravel().tolist()):
            named[f"{name}.{index}".removeprefix(".") if array.ndim or not name else name] = number
    return named


def sum_of_squares(residuals: Floats) -> float:
    with np.errstate(over="ignore"):  # unlike sum, cumsum adds in the written order
        return float(np.square(residuals).cumsum()[-1])


def parse(returned: Any) -> Outcome:
    """From a number, or a dict as `docs/fitting.md` describes."""
    if not isinstance(returned, Mapping):
        value = _number(returned, 'one number, or a dict such as {"residuals": …}')
        return Outcome(value, Layout(), np.empty(0))
    others = {str(name): each for name, each in returned.items() if name not in KEYS}
    for name in others:  # as a metric, a misspelt constraint would silently not hold
        if name.lower() in (*KEYS, "constraint", "equality") or (
            not isinstance(others[name], Real) and did_you_mean(name, KEYS[1:])
        ):
            raise Malformed(f"returned the key {name!r:.60}{did_you_mean(name, KEYS)}")
    if ("value" in returned) == ("residuals" in returned):
        keys = ", ".join(map(str, returned)) or "nothing"
        raise Malformed(f'must return either "value" or "residuals" in its dict, which has {keys:.200}')
    residuals = np.empty(0)
    if "value" in returned:
        value = _number(returned["value"], "one number as its value")
    else:
        residuals = floats(returned["residuals"], "an array of real numbers as its residuals").ravel()
        if not 0 < len(residuals) <= MOST_RESIDUALS:
            raise Malformed(f"must return 1 to {MOST_RESIDUALS:,} residuals, not {len(residuals):,}")
        value = sum_of_squares(residuals)
    constraints, equalities = (_named(returned.get(key, ()), key) for key in KEYS[2:])
    metrics = {
        name: float(each)
        for name, each in sorted(others.items())[:MOST_NAMED]
        if isinstance(each, Real | np.bool_) or (isinstance(each, np.ndarray) and not each.ndim)
    }
    layout = Layout(len(residuals), tuple(constraints), tuple(equalities), tuple(metrics))
    named = [*constraints.values(), *equalities.values(), *metrics.values()]
    return Outcome(value, layout, np.append(residuals, named))
