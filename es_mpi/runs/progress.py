"""How far a run has come, and what it tells whoever watches it."""

import math
from dataclasses import dataclass
from pathlib import Path

from es_mpi.config.schema import Config, StopSettings
from es_mpi.search.estimators import ESTIMATORS
from es_mpi.search.methods import UPDATES
from es_mpi.storage.records import Checkpoint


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


class Callback:
    """Called on rank 0 only. This one says nothing."""

    def started(self, launch: Launch) -> None: ...

    def advanced(self, checkpoint: Checkpoint) -> bool | None:
        """True stops the run early."""
        return None

    def ended(self, result: RunResult) -> None: ...


def samples_at_a_time(config: Config, engine: str) -> int:
    """On one rank of this kind of CPU."""
    if engine != "simd":
        return config.problem.batch_size if config.problem.vectorized else 1
    from es_mpi.lanes.engine import at_a_time

    return at_a_time(config.problem.precision)


def idle_note(config: Config, dim: int, ranks: int, engine: str = "") -> str | None:
    """If some ranks would add no speed: how many the population fills, and what would fill them all."""
    estimator, problem = ESTIMATORS[config.search.estimator], config.problem
    sides, per_call = len(estimator.signs), samples_at_a_time(config, engine)
    samples = config.search.directions_for(dim) * sides + estimator.centres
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


def _budgets(stop: StopSettings, checkpoint: Checkpoint) -> list[tuple[float, float]]:
    """(spent, allowed) for each stop rule that time alone will meet."""
    spent = checkpoint.state.generation, checkpoint.steps, checkpoint.seconds
    allowed = stop.generations, stop.steps, stop.seconds
    return [(used, limit) for used, limit in zip(spent, allowed, strict=True) if limit]


def fraction_done(stop: StopSettings, checkpoint: Checkpoint) -> float:
    """Of the nearest budget or, with none, of the way from 0 to a positive `stop.reward`."""
    fractions = [used / limit for used, limit in _budgets(stop, checkpoint)]
    if not fractions and checkpoint.best and stop.reward and stop.reward > max(checkpoint.best.reward, 0):
        fractions = [checkpoint.best.reward / stop.reward]
    return min(max([0.0, *fractions]), 1.0)


def seconds_left(stop: StopSettings, earlier: Checkpoint, now: Checkpoint) -> float | None:
    """Until the nearest budget is spent, at the pace since `earlier`."""
    estimates = [
        max(limit - used, 0) / (used - before) * (now.seconds - earlier.seconds)
        for (before, _), (used, limit) in zip(_budgets(stop, earlier), _budgets(stop, now), strict=True)
        if used > before
    ]
    return min(estimates, default=None)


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
    return None
