"""Finds on the login node what would otherwise be found after hours in the queue. It starts no MPI."""

import math
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from es_mpi.config.compose import compose_strategy
from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.isolation.worker import CallError
from es_mpi.policies import normalizer
from es_mpi.problems.batches import Slots
from es_mpi.problems.importing import describe
from es_mpi.runs import build, calls
from es_mpi.runs.capacity import check_memory
from es_mpi.runs.logs import open_own_log, without_lost_start
from es_mpi.runs.progress import idle_note, samples_at_a_time
from es_mpi.search.node import Alone, Fill
from es_mpi.search.noise import Table
from es_mpi.storage.reader import Log
from es_mpi.storage.schema import LOG_NAME


@dataclass(frozen=True)
class Trial:
    dim: int
    engine: str
    seconds: float
    """Of one episode."""


class _Unfilled(Alone):
    def share(self, length: int, fill: Fill) -> Table:
        return np.zeros(length, np.float32)


def _try_one_episode(config: Config, log: Log | None) -> Trial:
    config, failures = without_lost_start(config, log), calls.failures(config.problem)
    constants, began_on = (log.constants(), log.launches[0]["engine"]) if log else (None, None)
    with closing(build.build_for_training(config, constants, failures, began_on)) as plain:
        check_memory(config, plain.dim, 1)
        problem = build.choose_engine(config, plain, is_new=log is None, began_on=began_on)
        began = time.perf_counter()
        params, moments = log.start() if log else build.starting_point(config, problem)
        if config.problem.command and not log:  # finding the start has tried it out
            return Trial(problem.dim, problem.engine, time.perf_counter() - began)
        slots = Slots.scoring(params, normalizer.from_moments(moments), np.zeros(1, np.int64))
        try:
            if config.problem.env:
                problem.evaluate_alone(replace(slots, cap=1))  # so that compiling is not timed
            began = time.perf_counter()
            problem.evaluate_alone(replace(slots, cap=config.problem.training_horizon))
        except InputError:
            raise
        except CallError as error:
            if not failures.skip:
                raise InputError(f"in the trial, {error}") from None
        except (Exception, SystemExit) as error:
            raise InputError(f"the trial episode failed: {describe(error)}") from error
        return Trial(problem.dim, problem.engine, time.perf_counter() - began)


class Preflight:
    """Runs that share a problem and a policy share one trial episode."""

    def __init__(self, ranks: int, time_limit: float) -> None:
        self._ranks, self._time_limit = ranks, time_limit
        self._trials: dict[str, Trial] = {}
        self.notes: set[str] = set()

    def check(self, config: Config, folder: Path) -> None:
        """Raises `InputError` for a run that could not start."""
        if (key := repr((config.problem, config.policy, config.warm_start))) not in self._trials:
            self._trials[key] = _try_one_episode(config, open_own_log(folder / LOG_NAME, config))
        trial = self._trials[key]
        check_memory(config, trial.dim, 1)
        samples = compose_strategy(config, trial.dim, _Unfilled()).size
        if note := idle_note(config, trial.dim, self._ranks, trial.engine):
            self.notes.add(note)
        # One episode takes as long as all lanes do.
        together = samples_at_a_time(config, trial.engine) if trial.engine == "simd" else 1
        self._weigh(samples, trial.seconds * config.problem.episodes / together)

    def _weigh(self, samples: int, seconds: float) -> None:
        if (needed := math.ceil(samples / self._ranks) * seconds) > self._time_limit:
            self.notes.add(
                f"a sample took {seconds:.3g} s here, so a generation of {samples:,} would take about "
                f"{needed / 60:,.0f} min and not fit in --time. Give it more time or more ranks"
            )
