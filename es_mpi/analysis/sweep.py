"""Which setting won: each group's scores, and its steps to a chosen score, over its seeds."""

import math
from dataclasses import dataclass

import numpy as np

from es_mpi.analysis.groups import Comparison, Group
from es_mpi.analysis.intervals import Estimate, median_of
from es_mpi.analysis.runs import Curve


@dataclass(frozen=True)
class Standing:
    group: Group
    final: Estimate
    best: Estimate
    reached: int
    steps: Estimate
    """To the target. A run with no confirmed score that good counts as infinite."""
    core_hours: float


def default_target(comparison: Comparison) -> float:
    """The `stop.reward` that all runs share, or else a round score that at least half of them reached."""
    wanted = {run.config.stop.reward for run in comparison.runs}
    if len(wanted) == 1 and (reward := wanted.pop()) is not None:
        return reward
    sense = comparison.sense
    bests = [sense * run.confirmed_best for run in comparison.runs if not math.isnan(run.confirmed_best)]
    if not bests:
        return math.nan
    middle = float(np.quantile(bests, 0.5, method="lower"))
    digit = 10.0 ** (math.floor(math.log10(max(abs(middle), 1e-300))) - 1)
    return sense * min(float(f"{math.floor(middle / digit) * digit:.2g}"), middle)


def cost_to(target: float, curve: Curve, sense: int) -> float:
    """Where the curve first reaches it, in the curve's own unit. Infinite if it never does."""
    reached = np.flatnonzero(sense * curve.y >= sense * target)
    return float(curve.x[reached[0]]) if len(reached) else math.inf


def standings(comparison: Comparison, target: float) -> list[Standing]:
    """The best final score comes first, and of equals the quickest."""
    sense, rows = comparison.sense, []
    for group in comparison.groups:
        curves = comparison.curves(group, "steps")
        steps = [cost_to(target, run.confirmed("steps"), sense) for run in group.runs]
        rows.append(
            Standing(
                group,
                final=median_of([curve.y[-1] for curve in curves]),
                best=median_of([best for run in group.runs if not math.isnan(best := run.log.best_score)]),
                reached=sum(map(math.isfinite, steps)),
                steps=median_of(steps),
                core_hours=sum(run.core_hours for run in group.runs),
            )
        )
    return sorted(
        rows, key=lambda row: (math.isnan(row.final.value), -sense * row.final.value, row.steps.value)
    )
