"""A plain function from a vector to a value, or to a dict of several numbers."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from es_mpi.core import Episode, Floats, InputError, Ints, RunError, did_you_mean
from es_mpi.core.outputs import Malformed, floats, parse
from es_mpi.problems.batches import Batch
from es_mpi.problems.builtin_functions import FUNCTIONS
from es_mpi.problems.importing import import_callable
from es_mpi.problems.problem import BATCH_FLOATS, Problem

Start = float | list[float] | str
Decode = Callable[[Floats], dict[str, Any]]
"""From a vector to the values of named parameters."""
SEEDED: dict[str, Callable[[int], Any]] = {"seed": int, "rng": np.random.default_rng}
"""Arguments that give a noisy function common random numbers, made from the sample's seed."""
SEEDED_BATCH: dict[str, Callable[[Ints], Any]] = {"seed": np.copy, "rng": np.random.default_rng}


def _find(reference: str) -> Callable[..., Any]:
    if ":" not in reference and reference.lower() not in FUNCTIONS:
        raise InputError(
            f"problem.function: unknown function {reference}{did_you_mean(reference, FUNCTIONS)}. "
            f"Use {', '.join(FUNCTIONS)}, module:callable or file.py:callable"
        )
    return FUNCTIONS.get(reference.lower()) or import_callable(reference, "problem.function")


def _seed_arguments(
    function: Callable[..., Any], reference: str, kwargs: Mapping[str, Any], point: str
) -> list[str]:
    """Which of `seed` and `rng` the function takes from us. Refuses one that cannot be called.

    With `seed=42` the user has fixed the noise, so even an `rng=None` beside it is left alone.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:  # a function written in C may have no signature to check
        return []
    defaults = {name: each.default for name, each in list(signature.parameters.items())[1:] if name in SEEDED}
    required = [name for name in defaults if defaults[name] is signature.empty and name not in kwargs]
    optional = [name for name in defaults if defaults[name] is None and name not in kwargs]
    wanted = required + optional if len(required + optional) == len(defaults) else required
    try:
        signature.bind(None, **kwargs, **dict.fromkeys(wanted))
    except TypeError as error:
        raise InputError(f"{reference} cannot be called with {point} and problem.kwargs: {error}") from None
    return wanted


def _read_start(start: Start) -> Floats:
    """A vector, or a 0-d array that stands for every coordinate."""
    if not isinstance(start, str):
        return np.array(start, float)
    try:
        values = np.lib.format.open_memmap(start, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"problem.start: cannot read {start} as a .npy file of numbers: {error}") from None
    if values.dtype.kind not in "fiu" or values.squeeze().ndim > 1 or not values.size:
        raise InputError(f"problem.start: {start} must hold a vector, not {values.dtype} {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"problem.start: {start} holds NaN or infinity")
    return np.array(values, float).ravel()


class CalledProblem(Problem):
    """A function or a command."""

    name: str

    @abstractmethod
    def call(self, params: Floats, seed: int) -> Any:
        """What it returned. `params` is its to spoil."""

    def rollout(
        self,
        params: Floats,
        normalizer: Floats,
        seed: int,
        observation_stats: Floats | None = None,
        cap: int | None = None,
    ) -> Episode:
        outcome = parse(self.call(params, seed))
        return Episode(outcome.value, 1, outcome.failed)

    def evaluate(self, batch: Batch) -> None:
        plain = batch.layout is not None and not batch.layout.width
        for slot, seeds in enumerate(batch.seeds.tolist()):
            params = batch.params[slot]
            returned = [self.call(params.copy() if len(seeds) > 1 else params, seed) for seed in seeds]
            if (
                plain and len(seeds) == 1 and isinstance(value := returned[0], float)
            ):  # the usual case, quickly
                batch.episodes[slot] = value, 1, not math.isfinite(value)
            else:
                self.take(batch, slot, returned)

    def take(self, batch: Batch, slot: int, returned: list[Any]) -> None:
        """Fills the slot with the mean of those calls."""
        try:
            outcomes = list(map(parse, returned))
            if batch.layout is None:
                batch.layout = outcomes[0].layout
                batch.outputs = np.zeros((len(batch.seeds), batch.layout.width))
            rows = np.array([np.append(each.value, each.row_for(batch.layout)) for each in outcomes])
        except Malformed as error:
            raise Malformed(f"{self.name} {error}") from None
        with np.errstate(invalid="ignore"):  # unlike sum, cumsum adds in the written order
            mean = rows[0] if len(rows) == 1 else 0.0 + (rows / len(rows)).cumsum(axis=0)[-1]
        batch.episodes[slot] = mean[0], len(rows), any(each.failed for each in outcomes)
        batch.outputs[slot] = mean[1:]


class FunctionProblem(CalledProblem):
    engine = "function"

    def __init__(
        self,
        reference: str,
        kwargs: Mapping[str, Any],
        dim: int | None,
        start: Start,
        decode: Decode | None = None,
    ) -> None:
        if decode and reference.lower() in FUNCTIONS:
            raise InputError(f"problem.parameters is for your own functions: {reference} takes a vector")
        self.name, self._kwargs, self._decode = reference, kwargs, decode
        self._function = _find(reference)
        self._seeded = _seed_arguments(
            self._function, reference, kwargs, "one dict" if decode else "a vector"
        )
        self.noisy = bool(self._seeded)
        self._start = _read_start(start)
        if dim is None and not self._start.ndim:
            raise InputError("problem.function needs problem.dim, or a problem.start that is a vector")
        if dim is not None and self._start.ndim and self._start.size != dim:
            raise InputError(f"problem.start has {self._start.size} values, and problem.dim is {dim}")
        self.dim = dim or self._start.size

    def initial_params(self, seed: int) -> Floats:
        return np.full(self.dim, self._start)

    def call(self, params: Floats, seed: int) -> Any:
        point = self._decode(params) if self._decode else params
        return self._function(point, **self._kwargs, **{name: SEEDED[name](seed) for name in self._seeded})


def _row(returned: Any, row: int, count: int) -> Any:
    """One point's part of a dict that a vectorized function returned."""
    if isinstance(returned, Mapping):
        return {name: _row(each, row, count) for name, each in returned.items()}
    if np.shape(returned)[:1] != (count,):
        raise Malformed(
            f"got {count} points, so each array in its dict needs {count} rows, not {np.shape(returned)}"
        )
    return returned[row]


def _columns(decode: Decode, points: Floats) -> dict[str, Any]:
    rows = list(map(decode, points))
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    # Else numpy would make text of the 4 among the choices ["auto", 4].
    mixed = {name for name, column in columns.items() if len({isinstance(each, str) for each in column}) > 1}
    return {name: np.array(column, object if name in mixed else None) for name, column in columns.items()}


class VectorizedProblem(FunctionProblem):
    """A function from a k × d array, or from a dict with an array of k for each name, to k values."""

    def __init__(
        self,
        reference: str,
        kwargs: Mapping[str, Any],
        dim: int | None,
        start: Start,
        decode: Decode | None,
        batch_size: int,
    ) -> None:
        if reference.lower() in FUNCTIONS:
            raise InputError(f"problem.vectorized is for your own functions: {reference} takes one point")
        super().__init__(reference, kwargs, dim, start, decode)
        self._batch_size = max(1, min(batch_size, BATCH_FLOATS // self.dim))

    def values(self, points: Floats, seeds: Ints) -> Any:
        """One call. `seed` is an array with one for each point, and `rng` is one generator for all."""
        seeded = {name: SEEDED_BATCH[name](seeds) for name in self._seeded}
        returned = self._function(
            _columns(self._decode, points) if self._decode else points, **self._kwargs, **seeded
        )
        if isinstance(returned, Mapping):
            try:
                return [_row(returned, row, len(seeds)) for row in range(len(seeds))]
            except Malformed as error:
                raise RunError(f"{self.name} {error}") from None
        try:
            values = floats(returned, "numbers")
        except Malformed:
            values = None
        if values is None or values.shape not in ((len(seeds),), (len(seeds), 1)):
            what = f"{returned!r:.60}" if values is None else f"an array of shape {values.shape}"
            raise RunError(
                f"{self.name} got {len(seeds)} points as the rows of an array of shape "
                f"{(len(seeds), self.dim)}, and returned {what}. With problem.vectorized, it must return one "
                "value for each row, as x.sum(axis=1) does"
            )
        return values.ravel()

    def call(self, params: Floats, seed: int) -> Any:
        return self.values(params[None], np.array([seed]))[0]

    def batch_size(self, slots: int, ranks: int, evaluation: bool) -> int:
        """Whatever the ranks: BLAS may round a row otherwise in a matrix of another height."""
        return self._batch_size

    def evaluate(self, batch: Batch) -> None:
        last = batch.seeds.shape[1] - 1
        returned = [
            self.values(batch.params if repeat == last else batch.params.copy(), seeds)
            for repeat, seeds in enumerate(batch.seeds.T)
        ]
        if batch.layout is None or batch.layout.width or any(isinstance(each, list) for each in returned):
            for slot, calls in enumerate(zip(*returned, strict=True)):
                self.take(batch, slot, list(calls))
        else:
            values = np.array(returned).T
            batch.report(values, np.ones(values.shape, np.int64), ~np.isfinite(values))
