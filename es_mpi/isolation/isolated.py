"""A problem whose code runs in a worker process alone, for `problem.on_error` and `problem.timeout`."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from operator import methodcaller
from typing import IO, Any, Self

from es_mpi.core import Constants, Floats, InputError, RunError
from es_mpi.isolation.failures import ADVICE, Failures
from es_mpi.isolation.sources import keep_sources
from es_mpi.isolation.worker import CallError, Worker
from es_mpi.problems.batches import NO_STATS, Batch
from es_mpi.problems.problem import Problem, Trial

FACTS = (
    "noisy",
    "takes_factors",
    "reference_cost",
    "engine",
    "engine_note",
    "dim",
    "normalized",
    "spaces",
    "horizon",
    "trial",
)
CLOSE_SECONDS = 5.0


def _facts(problem: Problem) -> dict[str, Any]:
    facts = {name: getattr(problem, name) for name in (*FACTS, "constants", "survival_bonus")}
    return facts | {"has_reference": problem.reference is not problem}


def _evaluate(batch: Batch, problem: Problem) -> Batch:
    problem.evaluate(batch)
    return replace(batch, params=NO_STATS, centre=None)


def _build(build: Callable[[], Problem], sources: IO[bytes]) -> Problem:
    keep_sources(sources)
    return build()


def _of_reference(request: Callable[[Any], Any], problem: Problem) -> Any:
    return request(problem.reference)


def isolate(build: Callable[[], Problem], timeout: float, failures: Failures) -> Problem:
    """Each worker builds the problem anew, so none inherits a simulator that a crash has spoiled."""
    with ExitStack() as unless_built:
        with tempfile.TemporaryFile("a+b", buffering=0) as sources:  # the keeper's copy stays open
            worker = unless_built.enter_context(closing(Worker(partial(_build, build, sources))))
        try:
            problem = IsolatedProblem(worker, timeout, failures)
        except CallError as error:
            raise InputError(f"the problem's code {error.reason} while it was being loaded") from None
        unless_built.pop_all()
    return problem


class IsolatedProblem(Problem):
    """Stands for the worker's problem or, with `is_reference`, for that problem's reference."""

    def __init__(
        self, worker: Worker, timeout: float, failures: Failures, is_reference: bool = False
    ) -> None:
        self._worker, self._timeout, self._failures, self._is_reference = (
            worker,
            timeout,
            failures,
            is_reference,
        )
        self._facts = self._ask(_facts)
        vars(self).update({name: self._facts[name] for name in FACTS})
        self._reference = (
            IsolatedProblem(worker, timeout, failures, True) if self._facts["has_reference"] else self
        )
        self._batch_sizes: dict[tuple[int, int, bool], int] = {}

    def after_trial(self, check: Callable[[Any], Trial]) -> Self:
        """The trial's episodes may fail like any other, and a run that skips those goes without it."""
        if self._reference.engine == "gymnasium":
            try:
                self.trial = self._try_out(check)
            except CallError as error:
                if not self._failures.skip:
                    raise RunError(f"in the trial before training, {error}\n  {ADVICE}") from None
        return self

    def _try_out(self, request: Callable[[Any], Any]) -> Any:
        """Of the reference, with time for a few episodes."""
        return self._reference._ask(request, self._timeout and 5 * self._timeout + 10)

    def _ask(self, request: Callable[[Any], Any], timeout: float | None = None) -> Any:
        """`request(problem)`, in the worker."""
        return self._worker.call(partial(_of_reference, request) if self._is_reference else request, timeout)

    @property
    def reference(self) -> Problem:
        return self._reference

    @property
    def constants(self) -> Constants:
        return self._facts["constants"]

    @property
    def survival_bonus(self) -> float:
        return self._facts["survival_bonus"]

    def telling_steps(self) -> int | None:
        try:
            return self._try_out(methodcaller("telling_steps"))
        except CallError:  # only a task's episodes are tried, and any of them may fail
            return self.horizon

    def initial_params(self, seed: int) -> Floats:
        return self._ask(methodcaller("initial_params", seed))

    def batch_size(self, slots: int, ranks: int, evaluation: bool) -> int:
        if (key := (slots, ranks, evaluation)) not in self._batch_sizes:
            self._batch_sizes[key] = self._ask(methodcaller("batch_size", *key))
        return self._batch_sizes[key]

    def evaluate(self, batch: Batch) -> None:
        self._failures.attempt(self._send, batch)

    def _send(self, batch: Batch) -> None:
        rows = batch.stats_row[batch.stats_row >= 0]
        own = replace(batch, reasons={}, observation_stats=batch.observation_stats if len(rows) else NO_STATS)
        own.metrics = None if batch.metrics is None else []
        done = self._ask(partial(_evaluate, own), self._timeout * len(batch.seeds))
        batch.episodes[:], batch.fallback_steps = done.episodes, done.fallback_steps
        if batch.layout is None:
            batch.layout, batch.outputs = done.layout, done.outputs
        else:
            batch.outputs[:] = done.outputs
        if batch.metrics is not None:
            batch.metrics += done.metrics
        if len(rows):
            batch.observation_stats[rows] = done.observation_stats[rows]

    def close(self) -> None:
        with suppress(RunError):
            if self._worker.running:
                self._ask(methodcaller("close"), CLOSE_SECONDS)
        self._worker.close()
