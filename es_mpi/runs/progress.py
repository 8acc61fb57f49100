"""How far a run has come, and what it tells whoever watches it."""

import math
from dataclasses import dataclass
from pathlib import Path

from es_mpi.config.schema import Config
from es_mpi.config.search import SearchSettings
from es_mpi.search.estimators import ESTIMATORS
from es_mpi.search.methods import UPDATES
from es_mpi.storage.confirmations import Purpose
from es_mpi.storage.records import Checkpoint

UNCONVERGED = {
    "diverged": "the steps grew without end, so the function may have no optimum",
    "flat": "every call gave the same value. Does the function use its parameters, and give enough digits?",
    "stalled": "no step helps, although the slopes say that one should",
}
"""How a search may end by itself without an answer."""
CLOSING_CALLS = 40
"""Of `stop.calls`, kept for choosing and scoring the best of a noisy function."""


@dataclass(frozen=True)
class Launch:
    config: Config
    path: Path
    ranks: int
    engine: str
    engine_note: str
    repeatable: bool
    checkpoint: Checkpoint


@dataclass(frozen=True)
class RunResult:
    finished: bool
    """A stop rule was met. If not, the run was stopped early, and can be resumed."""
    reason: str
    checkpoint: Checkpoint
    repeatable: bool = True
    config: Config | None = None
    """As the launch had it, once the function had shown what it returns."""


class Callback:
    """Called on rank 0 only. This one says nothing."""

    def started(self, launch: Launch) -> None: ...

    def advanced(self, checkpoint: Checkpoint) -> bool | None:
        """True stops the run early."""
        return None

    def fell_back(self, share: float) -> None:
        """Of this launch's training steps, a fast engine has left this share to the real environment."""

    def ended(self, result: RunResult) -> None: ...


def samples_at_a_time(config: Config, engine: str) -> int:
    """On one rank of this kind of CPU."""
    if engine != "simd":
        return config.problem.batch_size if config.problem.vectorized else 1
    from es_mpi.lanes.engine import at_a_time

    return at_a_time(config.problem.precision)


def _note_on_calls(search: SearchSettings, dim: int, ranks: int) -> str | None:
    """A generation waits for its slowest call. So beyond some size, more samples lengthen it by more than
    they save in generations: see `benchmarks/bench_fits.py`."""
    sides, samples, is_fit = (
        len(ESTIMATORS[search.estimator].signs),
        search.samples_for(dim),
        search.update != "cma-es",
    )
    useful = min(6 * (dim + 1), 4 * samples if dim > 100 else 256) if is_fit else max(16, 2 * dim)
    directions = max(min(ranks, useful) // sides, UPDATES[search.update].auto_directions(dim, sides))
    rest = (
        "A larger generation gains little, and loses where calls differ in length. Spend the other ranks on "
        "more seeds, with --sweep, or on the simulator itself"
    )
    if search.directions == "auto" and (is_fit or search.surrogate) and ranks >= samples:
        note = f"{search.method} saves calls, and often makes one at a time. On {ranks:,} ranks, "
        note += f"search.directions={directions} would reach the answer sooner"
    elif ranks <= samples:
        return None
    else:
        note = f"a generation has {samples:,} samples, so it fills only {samples:,} of the {ranks:,} ranks"
        if directions * sides > samples:
            note += f". With search.directions={directions} it would need fewer generations"
    return f"{note}. {rest}" if ranks > useful else note


def idle_note(config: Config, dim: int, ranks: int, engine: str = "") -> str | None:
    """If some ranks would add no speed: how many the population fills, and what would be faster."""
    if not config.problem.env and not config.problem.vectorized and UPDATES[config.search.update].converges:
        return _note_on_calls(config.search, dim, ranks)
    estimator, problem = ESTIMATORS[config.search.estimator], config.problem
    sides, per_call = len(estimator.signs), samples_at_a_time(config, engine)
    samples = config.search.samples_for(dim)
    if (filled := math.ceil(samples / per_call)) >= ranks:
        return None
    if engine == "simd":
        remedy = f"search.directions={math.ceil((ranks * per_call - estimator.centres) / sides)}"
    elif ranks <= samples:
        remedy = f"problem.batch_size={samples // ranks}"
    else:
        remedy = f"search.directions={math.ceil((ranks - estimator.centres) / sides)}"
        remedy += " problem.batch_size=1" * (per_call > 1)
    calls = f", up to {per_call:,} {'at a time' if problem.env else 'in a call'}" if per_call > 1 else ""
    return (
        f"a generation has {samples:,} samples{calls}, so it fills only {filled:,} of the {ranks:,} ranks. "
        f"A run with {remedy} would fill them all"
    )


def calls_left(config: Config, checkpoint: Checkpoint) -> float:
    return (config.stop.calls or math.inf) - checkpoint.calls


def spare_calls(config: Config, checkpoint: Checkpoint, noisy: bool) -> float:
    """Those of `stop.calls` that neither the next generation nor the end of the run needs."""
    if not config.stop.calls:
        return math.inf
    state, search = checkpoint.state, config.search
    wanted = UPDATES[search.update].wanted(state.strategy_state, search.samples_for(len(state.params)))
    evaluations = bool(config.eval.every) * (1 + (checkpoint.evaluated < state.generation))
    closing = min(CLOSING_CALLS, config.stop.calls // 3) if noisy else 1
    needed = wanted * config.problem.episodes + evaluations * config.eval.episodes + closing
    return calls_left(config, checkpoint) - needed


def rule_met(config: Config, checkpoint: Checkpoint) -> str | None:
    stop = config.stop
    if checkpoint.has_reached(stop.reward, config.problem.sense):
        return "stop.reward"
    if reason := UPDATES[config.search.update].stop_reason(checkpoint.state.strategy_state):
        return reason
    reached = {
        "generations": checkpoint.state.generation,
        "steps": checkpoint.steps,
        "seconds": checkpoint.seconds,
    }
    for name, value in reached.items():
        if (limit := getattr(stop, name)) is not None and value >= limit:
            return f"stop.{name}"
    # Noise may come to light when a generation's calls are made already. It counts from the next.
    noisy = checkpoint.noisy and checkpoint.spent[Purpose.ROUTINE].generation < checkpoint.state.generation
    return "stop.calls" if spare_calls(config, checkpoint, noisy) < 0 else None
