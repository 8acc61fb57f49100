"""A function's scale and bounds, once its dimension is known."""

import numpy as np

from es_mpi.config.parameters import NO_BOUND, ParameterSpace, size_from
from es_mpi.config.problem import ProblemSettings
from es_mpi.core import Floats, InputError
from es_mpi.search.strategy import Coordinates

_PER_COORDINATE = ("scale", "lower", "upper")


def _of_parameters(space: ParameterSpace) -> Coordinates:
    names = ("size", "lower", "upper", "integer", "wide", "log")
    categorical = list(dict.fromkeys(axis.choice_of for axis in space.axes if axis.choice_of))
    groups = [categorical.index(axis.choice_of) if axis.choice_of else -1 for axis in space.axes]
    columns = [[getattr(axis, name) for axis in space.axes] for name in names]
    return Coordinates(*map(np.array, [*columns, groups]))


def _auto_scale(settings: ProblemSettings, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """That and the wide one, from the settings alone: a file that holds the start may be gone when the log
    is replayed."""
    start = np.array(0.0 if isinstance(settings.start, str) else settings.start)
    typical = np.maximum(np.abs(start), 1.0)
    with np.errstate(all="ignore"):
        width = upper - lower
        # People write ±1e30 for no bound.
        return size_from(start, width), np.where((width > 0) & (width < NO_BOUND * typical), width, typical)


def coordinates(settings: ProblemSettings, dim: int) -> Coordinates | None:
    """None where there is no scale and no bound."""
    if settings.space:
        return _of_parameters(settings.space)
    if (settings.scale, settings.lower, settings.upper) == (1.0, -np.inf, np.inf):
        return None
    for name in _PER_COORDINATE:
        if isinstance(given := getattr(settings, name), list) and len(given) != dim:
            raise InputError(f"problem.{name} has {len(given)} values, and the dimension is {dim}")
    lower, upper = np.full(dim, settings.lower), np.full(dim, settings.upper)
    if len(crossed := np.flatnonzero(lower > upper)):
        raise InputError(f"problem.lower is above problem.upper at coordinate {crossed[0]}")
    if settings.scale == "auto":
        scale, wide = _auto_scale(settings, lower, upper)
    else:
        scale = wide = np.full(dim, settings.scale)
    return Coordinates.real(scale, lower, upper, wide)


def check_inside(settings: ProblemSettings, start: Floats) -> None:
    box = coordinates(settings, len(start))
    if box and len(outside := np.flatnonzero((start < box.lower) | (start > box.upper))):
        i = outside[0]
        raise InputError(
            f"coordinate {i} starts at {start[i]:g}, outside [{box.lower[i]:g}, {box.upper[i]:g}]. "
            "Set problem.start"
        )
