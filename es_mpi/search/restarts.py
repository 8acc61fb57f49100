"""When a descent has ended, and whether another is worth starting: IPOP, of Auger and Hansen (2005).

A *descent* is the search from the start to one optimum. An *iteration* is one whole population of it.
Fitness is maximized. No rule depends on its scale, except that none ends a descent before the values agree to
`TOLERANCE`. In the names of Hansen's tutorial (2016, appendix B.3), FLAT is EqualFunValues, SETTLED is TolFun
with TolX, STAGNATED is Stagnation, and DIVERGED is TolXUp.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from es_mpi.search.named import Named

NOTHING = -float(np.finfo(float).max)
"""The fitness of a failed sample, and the best of none. Unlike −∞, it may stand in a state."""
TOLERANCE = 1e-11
STEP_TOLERANCE = 1e-6
"""A share of the first step."""
ROUNDING = 1e-14
HOPELESS = 1e-4
"""A descent is given up once its values vary by less than this share of their distance from the record."""
DIVERGED = 1e60
AUTO_RESTARTS = 9
INFEASIBLE_RESTARTS = 3
"""It gives up after so many, if no point has kept the constraints."""
SAME_WITH_CONSTRAINTS = 1e-5
"""The best feasible sample lies a little off the optimum, by a share that chance decides."""


class Ending(IntEnum):
    """Logs depend on these values."""

    NONE = 0
    SETTLED = 1
    FLAT = 2
    STAGNATED = 3
    HOPELESS = 4
    DIVERGED = 5


CONVERGED = {
    Ending.SETTLED: "the points and their values have stopped changing",
    Ending.FLAT: "the best values are equal, as far as floating point can tell",
    Ending.STAGNATED: "the values vary, but have stopped improving",
}


class End(NamedTuple):
    """Of a descent."""

    ending: Ending
    level: float
    sameness: float
    """Another descent has found the same level if it comes this close."""


@dataclass
class Progress(Named):
    restarts: int = 0
    finished: bool = False
    record: float = NOTHING
    """The best level at which a descent has ended."""
    record_ending: Ending = Ending.NONE
    first_spread: float = 0.0
    """Of the first population whose values differed: the scale of the fitness."""
    # The rest is of the descent in hand.
    iterations: int = 0
    best: float = NOTHING
    improved_at: int = 0
    window: float = 0.0
    """The mean of the populations' medians, over the window so far."""
    last_window: float = NOTHING
    leads: bool = True
    """Whether it has beaten the record."""
    failures: int = 0
    """Iterations in a row in which every sample failed."""

    def stop_reason(self) -> str | None:
        if not self.finished:
            return None
        if self.record_ending == Ending.DIVERGED:
            return "diverged"
        return "converged" if self.first_spread else "flat"

    def convergence(self) -> str | None:
        """How the best descent so far converged, if it has. A later one may still be under way."""
        return None if self.leads or not self.first_spread else CONVERGED.get(self.record_ending)

    def after(self, end: End) -> "Progress":
        """That of the next descent."""
        better = end.level > self.record or self.record_ending == Ending.NONE
        record, how = (end.level, end.ending) if better else (self.record, self.record_ending)
        return Progress(self.restarts, False, record, how, self.first_spread, leads=False)

    def is_last(self, end: End, restarts: int | None) -> bool:
        """With no count of restarts given, they end once two descents agree on the best level."""
        if restarts is not None:
            return self.restarts == restarts
        agree = abs(end.level - self.record) <= end.sameness and self.record_ending != Ending.NONE
        if end.level == self.record == NOTHING:
            return self.restarts >= INFEASIBLE_RESTARTS
        return agree or self.restarts == AUTO_RESTARTS


class Referee:
    """Of the descents with one size of population."""

    def __init__(self, dim: int, population: int, constrained: bool, tolerance: float | None) -> None:
        self.memory = 10 + 30 * dim // population
        """The iterations whose best values are compared."""
        self._window = int(40 * (1 + dim * math.sqrt(dim) / population))
        self._share = SAME_WITH_CONSTRAINTS if constrained else 100 * ROUNDING
        self._tolerance, self._step_tolerance = (
            tolerance or TOLERANCE,
            math.sqrt(tolerance) if tolerance else STEP_TOLERANCE,
        )
        self._floor = max(100 * self._tolerance, SAME_WITH_CONSTRAINTS * constrained)

    def count(
        self, p: Progress, best: float, bests: list[float], ranked: list[float], step: float
    ) -> End | None:
        """Counts an iteration into `p`, and says if it ends the descent.

        `ranked` are the finite values by which it was ranked, best first, and `bests` the first of those in
        the last iterations. `best` is its best feasible call. `step` is the largest deviation of a
        coordinate, as a share of its first.
        """
        median = ranked[len(ranked) // 2]
        p.iterations += 1
        p.first_spread = p.first_spread or min(ranked[0] - ranked[-1], -NOTHING)
        if best > p.best:
            p.best, p.improved_at = best, p.iterations
        scale = min(1.0, p.first_spread)
        # Under noise the best is luck, and a descent's level is that of its medians.
        noisy = p.record_ending == Ending.STAGNATED
        p.leads = p.leads or (not noisy and p.best > p.record + self._sameness(p.record, scale))
        p.window += median / self._window

        if step > DIVERGED:
            return End(Ending.DIVERGED, p.best, 0.0)
        if p.iterations >= self.memory:
            drift = max(bests) - min(bests)
            spread = max(drift, ranked[0] - median)
            if drift <= max(ROUNDING * abs(ranked[0]), 1e-32 * scale):
                return End(Ending.FLAT, p.best, self._sameness(p.best, scale))
            if spread <= self._tolerance * scale and step <= self._step_tolerance:
                return End(Ending.SETTLED, p.best, self._sameness(p.best, scale))
            if p.record > NOTHING and spread < HOPELESS * (p.record - max(p.best, ranked[0])):
                return End(Ending.HOPELESS, p.best, 0.0)
        if p.iterations % self._window == 0:
            if p.iterations - p.improved_at >= self._window and p.window <= p.last_window:
                return End(Ending.STAGNATED, min(p.window, p.best), 0.05 * (max(bests) - min(bests)))
            p.last_window, p.window = p.window, 0.0
            p.leads = p.leads or p.last_window > p.record
        return None

    def _sameness(self, level: float, scale: float) -> float:
        return max(self._share * abs(level), self._floor * scale)
