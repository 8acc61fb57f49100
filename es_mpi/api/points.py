"""A function's points as its user knows them: by name, each with its value."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from es_mpi.api.replay import Replay
from es_mpi.config.parameters import ParameterSpace
from es_mpi.core import UNPERTURBED, Floats, InputError
from es_mpi.storage.reader import Columns, Log

KNOWN = -2
"""In place of a sample's number: a call from before the first generation."""
NOT_FINITE = "not finite"
_OWN_COLUMNS = ("generation", "sample", "value", "failed", "reason")


class Best(NamedTuple):
    value: float
    parameters: dict[str, Any] | list[float]
    """By name where the problem has names, as the function was given them."""
    error: float
    """The standard error of the value: 0 without noise, and NaN where it is not known."""
    repeats: int
    """The fresh calls, or episodes, that measured a noisy value. 0: it is not confirmed, and may be luck."""
    generation: int


class Spread(NamedTuple):
    """The distribution that a generation's samples were drawn from."""

    names: list[str]
    deviation: Floats
    """In each parameter's own units."""
    correlation: Floats


def by_name(parameters: dict[str, Any] | list[float]) -> dict[str, Any]:
    return parameters if isinstance(parameters, dict) else {f"x{i}": x for i, x in enumerate(parameters)}


def parameter_columns(space: ParameterSpace | None, points: Floats) -> Columns:
    """A column for each parameter, from a row for each point. Unnamed ones are x0, x1 and so on."""
    if space is None:
        return {f"x{index}": column for index, column in enumerate(points.T)}
    decoded = [space.decode(point) for point in points]
    return {
        name: np.array([each[name] for each in decoded], None if name in space.coordinate else object)
        for name in space.parameters
    }


def in_own_units(
    space: ParameterSpace | None, mean: Floats, deviation: Floats, correlation: Floats
) -> Spread:
    """Choices have no spread. That of a logarithmic parameter is taken at its mean."""
    if space is None:
        return Spread([f"x{index}" for index in range(len(mean))], deviation, correlation)
    names = [name for name in space.parameters if name in space.coordinate]
    kept = [space.coordinate[name] for name in names]
    slopes = [
        np.exp(mean[at]) if space.parameters[name].log else 1.0 for name, at in zip(names, kept, strict=True)
    ]
    return Spread(names, deviation[kept] * slopes, correlation[np.ix_(kept, kept)])


def evaluated_points(log: Log, replay: Replay, space: ParameterSpace | None) -> Iterator[Columns]:
    """The table of `Run.samples`, a few rows at a time."""
    reasons: dict[tuple[int, int], str] = {}
    perturbed = math.prod(log.shape("samples/reward")[1:])
    for (generation, group, index), reason in log.failure_reasons().items():
        sample = {"samples": index, "centre": perturbed + index}.get(group, UNPERTURBED)
        reasons.setdefault((generation, sample), reason)

    def rows(
        generation: int, samples: Sequence[int], points: Floats, values: Any, failed: Any, outputs: Floats
    ) -> Columns:
        parameters = parameter_columns(space, points)
        why = [
            reasons.get((generation, n), NOT_FINITE) if bad else ""
            for n, bad in zip(samples, failed, strict=True)
        ]
        return {
            "generation": np.full(len(points), generation),
            "sample": np.array(samples),
            **{f"parameters.{key}" if key in _OWN_COLUMNS else key: each for key, each in parameters.items()},
            "value": values,
            **{
                f"metrics.{name}" if name in _OWN_COLUMNS or name in parameters else name: outputs[:, index]
                for index, name in enumerate(log.layout.columns)
            },
            "failed": failed.astype(bool),
            "reason": np.array(why, object),
        }

    if not log.length and not len(log.evaluated):
        raise InputError(f"{log.path} has no evaluated point yet")
    known = log.known
    if len(known.values):  # the trial call at the start is the first evaluation too, unless it has noise
        listed = log.evaluations["reward"][:1, :1].ravel()
        other = ~((known.params == log.start()[0]).all(axis=1) & np.isin(known.values, listed))
        if count := int(other.sum()):
            yield rows(
                0,
                [KNOWN] * count,
                known.params[other],
                known.values[other],
                np.zeros(count),
                known.outputs[other],
            )
    evaluations = {int(generation): row for row, generation in enumerate(log.evaluated)}
    for state, samples in replay.walk():
        if (row := evaluations.get(state.generation)) is not None:
            values, failed = (log.evaluations[name][row : row + 1] for name in ("reward", "failed"))
            outputs = log.evaluations.get("outputs", np.empty((row + 1, 1, 0)))[row : row + 1]
            with np.errstate(all="ignore"):
                means = values.mean(1), failed.any(1), outputs.mean(1)
            yield rows(state.generation, [UNPERTURBED], state.params[None], *means)
        if samples is not None:
            count = len(population := replay.strategy.ask(state))
            episodes, points = samples.episodes[:count], population.points(0, count)
            yield rows(
                state.generation,
                range(count),
                points,
                episodes["reward"],
                episodes["failed"],
                samples.outputs[:count],
            )
