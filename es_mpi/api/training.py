"""`es_mpi.train`."""

import inspect
import logging
import os
import signal
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from es_mpi.api.loading import Run, load
from es_mpi.config.checking import check
from es_mpi.config.logged import resumed
from es_mpi.config.resolve import resolve
from es_mpi.config.schema import Config, flatten
from es_mpi.config.sources import merge, read_overrides
from es_mpi.core import Floats, InputError
from es_mpi.problems.fresh_code import fresh_code
from es_mpi.problems.importing import provided, remember_maker
from es_mpi.runs.progress import Callback, Launch, RunResult, idle_note
from es_mpi.storage.records import Checkpoint
from es_mpi.supervision.stopping import STOPPED_EARLY, Vote, reason_for
from es_mpi.training.launching import launch

Source = str | os.PathLike[str] | Mapping[str, Any] | Callable[..., Any]


@dataclass(frozen=True)
class Progress:
    """What a callback gets after each generation."""

    generation: int
    steps: int
    seconds: float
    params: Floats
    """A copy."""
    score: float
    """The mean of the latest evaluation. NaN with none."""
    best_score: float
    x: Floats
    """The best parameters so far: a copy."""

    @property
    def fun(self) -> float:
        return self.best_score


class _Calling(Callback):
    def __init__(self, callback: Callable[[Progress], Any] | None) -> None:
        self._callback = callback

    def started(self, launch: Launch) -> None:
        if note := idle_note(launch.config, len(launch.checkpoint.state.params), launch.ranks, launch.engine):
            logging.getLogger("es_mpi").warning("note: %s", note)

    def advanced(self, checkpoint: Checkpoint) -> bool:
        if self._callback is None:
            return False
        state, best = checkpoint.state, checkpoint.best.reward if checkpoint.best else float("nan")
        spent = state.generation, checkpoint.steps, checkpoint.seconds
        answer = self._callback(
            Progress(*spent, state.params.copy(), checkpoint.score, best, checkpoint.chosen.params.copy())
        )
        # Only a true boolean: `lambda p: file.write(…)` must not stop a run.
        return isinstance(answer, bool | np.bool_) and bool(answer)


def _setting_for(given: Callable[..., Any], settings: Mapping[str, Any]) -> str:
    """An objective needs a vector. An environment's factory needs only `problem.kwargs`."""
    if "problem.dim" in settings or "problem.start" in settings:
        return "problem.function"
    kwargs = {key.split(".")[2]: None for key in settings if key.startswith("problem.kwargs.")}
    try:
        inspect.signature(given).bind(**kwargs)
    except (TypeError, ValueError):
        return "problem.env" if inspect.isclass(given) else "problem.function"
    return "problem.env"


def _read_config(source: Source, overrides: Mapping[str, Any], folder: Path, objects: ExitStack) -> Config:
    def with_references(settings: Mapping[str, Any]) -> dict[str, Any]:
        flat = flatten(dict(settings))
        for key in ("problem.env", "problem.function", "policy.kind"):
            if callable(flat.get(key)):
                flat[key] = objects.enter_context(provided(flat[key]))
        return flat

    if isinstance(source, gymnasium.Env):
        raise InputError(
            "give a function that makes the environment, not the environment: each rank makes its own"
        )
    if isinstance(source, str | os.PathLike):
        return resolve(source, with_references(overrides), folder)
    if callable(source):
        source = {_setting_for(source, flatten(dict(overrides))): source}
    if not isinstance(source, Mapping):
        raise InputError(
            f"the source must be a name, a path, a dict of settings or a callable, not {source!r:.60}"
        )
    stated = merge(*(read_overrides(with_references(layer)) for layer in (source, overrides)))
    return resumed(folder, stated, written_out=True) or check(stated)


def run_to_end(
    source: Source,
    out: Path | None,
    overrides: Mapping[str, Any],
    comm: Any,
    callback: Callable[[Progress], Any] | None,
) -> tuple[Config, RunResult]:
    """After an early stop that the caller did not ask for, the script must not go on as if it were done."""
    with fresh_code(), ExitStack() as objects:
        folder = out or Path(objects.enter_context(tempfile.TemporaryDirectory(prefix="es-mpi-")))
        read_config = cache(lambda: _read_config(source, overrides, folder, objects))
        result = launch(read_config, folder, _Calling(callback), comm, keep_log=out is not None)
    if result.reason == reason_for(signal.SIGINT):
        raise KeyboardInterrupt
    if not result.finished and result.reason != reason_for(Vote.CALLBACK):
        raise SystemExit(STOPPED_EARLY)
    return result.config or read_config(), result


def train(
    source: Source,
    out: str | os.PathLike[str],
    overrides: Mapping[str, Any] | None = None,
    *,
    comm: Any = None,
    callback: Callable[[Progress], Any] | None = None,
) -> Run:
    """Train, or resume the run in `out`. Call it on every rank of `comm`, which defaults to all.

    `source` is a TOML file, a preset's name, a Gymnasium id, a dict of settings, an objective or an
    environment's factory. `overrides` maps dotted keys to values. `callback` is called on rank 0 after each
    generation, and stops the run by returning True.

    Bad input raises `InputError`, and a run that cannot go on `RunError`, on every rank.
    """
    folder = Path(out).absolute()
    run_to_end(source, folder, overrides or {}, comm, callback)
    stated = flatten(dict(source) if isinstance(source, Mapping) else {}) | flatten(dict(overrides or {}))
    if callable(make := stated.get("policy.kind")):
        remember_maker(folder, make)
    return load(folder)
