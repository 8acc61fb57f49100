"""How much of its budgets a run has spent. `stop` holds its stop rules, by name."""

from collections.abc import Mapping
from typing import Any

from es_mpi.storage.records import Checkpoint

Rules = Mapping[str, Any]


def _budgets(stop: Rules, checkpoint: Checkpoint) -> list[tuple[float, float]]:
    """(spent, allowed) for each stop rule that time alone will meet."""
    spent = checkpoint.state.generation, checkpoint.steps, checkpoint.calls, checkpoint.seconds
    allowed = map(stop.get, ("generations", "steps", "calls", "seconds"))
    return [(used, limit) for used, limit in zip(spent, allowed, strict=True) if limit]


def fraction_done(stop: Rules, checkpoint: Checkpoint) -> float:
    """Of the nearest budget or, with none, of the way from 0 to a positive `stop.reward`."""
    fractions = [used / limit for used, limit in _budgets(stop, checkpoint)]
    if (
        not fractions
        and checkpoint.best
        and stop.get("reward")
        and stop["reward"] > max(checkpoint.best.reward, 0)
    ):
        fractions = [checkpoint.best.reward / stop["reward"]]
    return min(max([0.0, *fractions]), 1.0)


def seconds_left(stop: Rules, earlier: Checkpoint, now: Checkpoint) -> float | None:
    """Until the nearest budget is spent, at the pace since `earlier`."""
    estimates = [
        max(limit - used, 0) / (used - before) * (now.seconds - earlier.seconds)
        for (before, _), (used, limit) in zip(_budgets(stop, earlier), _budgets(stop, now), strict=True)
        if used > before
    ]
    return min(estimates, default=None)
