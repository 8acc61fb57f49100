"""Finds on the login node what would otherwise be found after hours in the queue. It starts no MPI."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from es_mpi.config.compose import compose_strategy
from es_mpi.config.logged import suited_to
from es_mpi.config.schema import Config
from es_mpi.core import InputError, checksum
from es_mpi.core.outputs import Known
from es_mpi.isolation.worker import CallError
from es_mpi.problems.importing import describe
from es_mpi.problems.problem import Problem
from es_mpi.runs import build, calls
from es_mpi.runs.capacity import check_memory
from es_mpi.runs.logs import check_noise, has_finished, open_own_log, seconds_per_sample, without_lost_start
from es_mpi.runs.progress import idle_note, samples_at_a_time
from es_mpi.runs.ranks import Ranks
from es_mpi.search.node import Alone, Fill
from es_mpi.search.noise import Table
from es_mpi.storage.reader import Log
from es_mpi.storage.schema import LOG_NAME
from es_mpi.training import trial
from es_mpi.training.resuming import read_resume_state
from es_mpi.training.startup import assemble
from es_mpi.training.unchanged import check_unchanged


class _Unfilled(Alone):
    def share(self, length: int, fill: Fill) -> Table:
        return np.zeros(length, np.float32)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except CallError as error:
        raise InputError(f"in the trial, {error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"the trial episode failed: {describe(error)}") from error


class Preflight:
    """Consecutive runs with the same problem and policy share its building and its trial."""

    def __init__(self, ranks: int, time_limit: float) -> None:
        self._ranks, self._time_limit = ranks, time_limit
        self._open, self._key = ExitStack(), ""
        self._seconds: float | None = None
        self._known = Known()
        self.notes: set[str] = set()

    def close(self) -> None:
        self._open.close()

    def _build(self, config: Config, log: Log | None) -> Problem:
        config = without_lost_start(config, log) if log else config
        constants, began_on = (log.constants(), log.launches[0]["engine"]) if log else (None, None)
        key = repr((config.problem, config.policy, config.warm_start, began_on))
        if (key := key + repr(constants and checksum(*constants.values()))) != self._key:
            self._open.close()
            plain = build.build_for_training(config, constants, calls.failures(config.problem), began_on)
            check_memory(config, self._open.enter_context(closing(plain)).dim, 1)
            self._problem = build.choose_engine(config, plain, is_new=log is None, began_on=began_on)
            self._key, self._seconds = key, None
        return self._problem

    def _time_a_sample(self, config: Config, problem: Problem, log: Log | None) -> float:
        began = time.perf_counter()
        if log:
            params = log.start()[0]
        else:
            params, _, self._known = build.starting_point(config, problem)
            if len(self._known.values) and self._known.calls:  # finding the start has tried it out
                self.notes |= {f"note: {problem.engine_note}"} if problem.engine_note else set()
                return (time.perf_counter() - began) / self._known.calls
        with _as_refusal():
            if config.problem.env:
                trial.episodes(problem, params, 1)  # so that compiling is not timed
            began = time.perf_counter()
            trial.episodes(problem, params, config.problem.training_horizon)
        # One episode takes as long as all lanes do.
        together = samples_at_a_time(config, problem.engine) if problem.engine == "simd" else 1
        return (time.perf_counter() - began) / together

    def has_work(self, config: Config, folder: Path) -> bool:
        """Raises `InputError` for a run that could not start, or whose problem has changed."""
        log = open_own_log(folder / LOG_NAME, config)
        problem = self._build(config, log)
        check_memory(config, problem.dim, 1)
        if not log:
            self._seconds = self._seconds or self._time_a_sample(config, problem, None)
        known = log.known if log else self._known
        config = suited_to(known.layout, config)
        strategy = compose_strategy(
            config, problem.dim, Alone() if log else _Unfilled(), known, problem.spaces
        )
        if log:
            check_noise(log, strategy.sampler.fingerprint())
            calls.try_out(config, problem, read_resume_state(log, config, problem).checkpoint.state.params)
            with _as_refusal():
                verdict = check_unchanged(assemble(config, strategy, problem, Ranks()), log)
            if has_finished(config, log) and not verdict.rescored:
                return False
        if note := idle_note(config, problem.dim, self._ranks, problem.engine):
            self.notes.add(f"warning: {note}")
        if log and log.length:
            self._weigh(strategy.size, seconds_per_sample(log))
        else:
            self._seconds = self._seconds or self._time_a_sample(config, problem, log)
            self._weigh(strategy.size, self._seconds * config.problem.episodes)
        return True

    def _weigh(self, samples: int, seconds: float) -> None:
        if (needed := math.ceil(samples / self._ranks) * seconds) > self._time_limit:
            self.notes.add(
                f"warning: a sample took {seconds:.3g} s, so a generation of {samples:,} would take about "
                f"{needed / 60:,.0f} min and not fit in --time. Give it more time or more ranks"
            )
