"""Named parameters, and the vector that is searched in their place. Nothing here runs the user's code."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import AfterValidator, model_validator

from es_mpi.config.fields import Section
from es_mpi.core import Floats

Value = bool | int | float | str
NO_BOUND = 1e15
"""A range this many times a typical value was written to mean no bound."""
WIDE, WIDE_AROUND_ZERO = 1e3, 1e6
"""A range so many times the start says little of a parameter's size: (0, 1e10) means "positive"."""
MAX_INTEGER = 2**53
"""Beyond this, a coordinate cannot hold every whole number."""


class Axis(NamedTuple):
    """One coordinate of the searched vector."""

    label: str
    lower: float
    upper: float
    integer: bool
    typical: float = 1.0
    """0 where it is not known."""
    start: float | None = None
    """Where one was given."""
    log: bool = False
    choice_of: str | None = None

    @property
    def wide(self) -> float:
        """The distance between its bounds, or a typical value where one is missing, or is such as 1e30."""
        width = self.upper - self.lower
        return self.typical if width == math.inf or width > NO_BOUND * self.typical > 0 else width

    @property
    def size(self) -> float:
        return self.wide if self.start is None else float(size_from(self.start, self.upper - self.lower))


def size_from(start: Any, width: Any) -> Floats:
    """The distance between the bounds, unless it dwarfs the start: then the start's size, or 1 for 0."""
    typical = np.where(start == 0, 1.0, abs(start))
    return np.where(
        (width > 0) & (width <= np.where(start == 0, WIDE_AROUND_ZERO, WIDE) * typical), width, typical
    )


class Parameter(Section):
    """One table of `problem.parameters`. A bare value in its place, as in `steps = 200`, is fixed."""

    lower: float | None = None
    """The least value. With `upper` equal to it, the parameter is fixed."""
    upper: float | None = None
    """The greatest value."""
    start: Any = None
    """Where the search begins. By default, midway between the bounds, or with no choice preferred."""
    log: bool = False
    """Search the logarithm, for a positive value that may span orders of magnitude."""
    integer: bool = False
    """Only whole numbers."""
    choices: list[Any] | None = None
    """In place of bounds: the strings, numbers or booleans to choose from. Their order means nothing."""

    @model_validator(mode="before")
    @classmethod
    def _from_shorthand(cls, given: Any) -> Any:
        if isinstance(given, list):
            raise ValueError("is a list. Write {lower = …, upper = …} for a range, or {choices = […]}")
        if not isinstance(given, dict):
            return {"choices": [given]} if isinstance(given, Value) else given
        if stray := given.keys() - cls.model_fields.keys():
            raise ValueError(f"has {min(stray)}, and may have only {', '.join(cls.model_fields)}")
        unbounded = [("lower", -math.inf), ("upper", math.inf)]
        return {key: value for key, value in given.items() if (key, value) not in unbounded}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choices is None:
            self._check_numbers()
        elif (self.lower, self.upper, self.log, self.integer) != (None, None, False, False):
            raise ValueError("has choices, so it takes no lower, upper, log or integer")
        elif not self.choices or not all(isinstance(each, Value) and each == each for each in self.choices):
            raise ValueError(f"must choose among strings, numbers or booleans, not {self.choices!r:.60}")
        elif len(set(self.choices)) < len(self.choices):
            raise ValueError(f"lists a choice twice: {self.choices!r:.60}")
        elif self.start is not None and self.start not in self.choices:
            raise ValueError(f"starts at {self.start!r:.60}, which is not one of its choices")
        return self

    def _check_numbers(self) -> None:
        lower, upper = self.bounds
        if self.start is None and None in (self.lower, self.upper):
            raise ValueError("needs both lower and upper, or a start, or choices")
        if self.start is not None and not (type(self.start) in (int, float) and abs(self.start) < 1e308):
            raise ValueError(f"must start at a finite number, not {self.start!r:.60}")
        if self.start is None and upper - lower == math.inf:
            raise ValueError("has so wide a range that it needs a start")
        if lower > upper:
            raise ValueError(f"has lower = {lower:g} above upper = {upper:g}")
        if self.start is not None and not lower <= self.start <= upper:
            raise ValueError(f"starts at {self.start:g}, outside [{lower:g}, {upper:g}]")
        for number in (each for each in (self.lower, self.upper, self.start) if each is not None):
            if self.log and number <= 0:
                raise ValueError(f"is logarithmic, so its bounds and start must be above 0, not {number:g}")
            if self.integer and (number % 1 or abs(number) > MAX_INTEGER):
                raise ValueError(f"is an integer, so it needs whole numbers up to 2^53, not {number:g}")

    @property
    def bounds(self) -> tuple[float, float]:
        return -math.inf if self.lower is None else self.lower, math.inf if self.upper is None else self.upper

    def extremes(self) -> list[Value]:
        """Values that take the most room when written: the bounds, and some of many digits between them."""
        if self.choices:
            return self.choices
        lower, upper = self.bounds
        bounds = [each for each in (lower, upper) if math.isfinite(each)]
        within = [each * share for each in bounds for share in (1 / 3, 3 / math.pi, math.pi / 3, 1e-5 / 3)]
        values = [each for each in (*bounds, *within) if lower <= each <= upper]
        return [round(each) if self.integer else each for each in values]

    def axes(self, name: str) -> list[Axis]:
        """Each choice has a coordinate, and the highest wins: an index would put the choices in an order."""
        if self.choices:
            labels = [f"{name}={choice}" for choice in self.choices] if len(self.choices) > 1 else []
            return [Axis(label, 0.0, 1.0, False, choice_of=name) for label in labels]
        lower, upper = self.bounds
        if lower == upper:
            return []
        if self.log:
            return [Axis(name, math.log(lower) if lower > 0 else -math.inf, math.log(upper), False, log=True)]
        typical = 0.0 if self.start is None else abs(self.start or 1.0)
        return [Axis(name, lower, upper, self.integer, typical, self.start)]

    def encode(self, value: Any) -> list[float]:
        """The coordinates of the nearest allowed value. None stands for the start."""
        if self.choices:
            value = value if value in self.choices else self.start
            return [0.6 if choice == value else 0.5 for choice in self.choices]
        lower, upper = self.bounds
        if type(value) not in (int, float) or (self.log and value <= 0):
            value = self.start
        if value is None:
            middle = sum(self.encode(bound)[0] / 2 for bound in (lower, upper))
            return [float(round(middle)) if self.integer and not self.log else middle]
        value = min(max(value, lower), upper)
        return [math.log(value) if self.log else float(value)]

    def decode(self, x: list[float]) -> Value:
        if self.choices:
            return self.choices[x.index(max(x)) if x else 0]
        lower, upper = self.bounds
        value = x[0] if x else lower
        if self.log and x:  # rounded, so that a start of 0.1 does not come back as 0.10000000000000002
            value = float(f"{math.exp(min(value, 709.0)):.14g}")
        value = min(max(value, lower), upper)
        return round(value) if self.integer else value


def _check_parameters(parameters: dict[str, Parameter]) -> dict[str, Parameter]:
    for name in parameters:
        if not name or set(name) & set(".:{}"):
            raise ValueError(f"has the name {name!r}. A name cannot be empty or hold any of . : {{ }}")
    if not any(each.axes(name) for name, each in parameters.items()):
        raise ValueError("has nothing to search: give a name a lower and an upper, or choices")
    return parameters


Parameters = Annotated[dict[str, Parameter], AfterValidator(_check_parameters)]


class ParameterSpace:
    """Coordinates are in the order of the names, so that reordering a file's tables changes no run."""

    def __init__(self, parameters: Mapping[str, Parameter]) -> None:
        self.parameters = parameters
        self.axes: list[Axis] = []
        self._slices: dict[str, slice] = {}
        for name in sorted(parameters):
            first = len(self.axes)
            self.axes += parameters[name].axes(name)
            self._slices[name] = slice(first, len(self.axes))
        self.searched = [name for name, part in self._slices.items() if part.stop > part.start]
        self.labels = [axis.label for axis in self.axes]
        self.coordinate = {
            name: self._slices[name].start for name in self.searched if not parameters[name].choices
        }
        """The index in the vector of each searched number."""

    def encode(self, values: Mapping[str, Any]) -> Floats:
        """A parameter that is not among the values is at its start."""
        parts = [(name, self.parameters[name]) for name in self.searched]
        return np.concatenate([each.encode(values.get(name)) for name, each in parts])

    def decode(self, x: Floats) -> dict[str, Value]:
        """Every parameter's value, fixed ones too, in the order in which they were declared."""
        numbers = x.tolist()
        return {name: each.decode(numbers[self._slices[name]]) for name, each in self.parameters.items()}
