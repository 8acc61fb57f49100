"""Descents that CMA-ES makes from the best point, before it may say that it has converged.

- One looks closely at a best point that is better than any level at which a descent has ended.
- One takes the parameters that have ended on a plateau back to their start, which a first σ may dwarf.
  If that changes nothing, and the start is 0, the next looks for them very far away.
- One for each choice of a categorical parameter holds that choice. Left free, a descent soon settles on
  whichever looked best before the numbers were fitted to it.
"""

from dataclasses import dataclass

import numpy as np

from es_mpi.core import Floats, Ints
from es_mpi.search.named import Named
from es_mpi.search.restarts import AUTO_RESTARTS, NOTHING

CLOSER = (1e-1, 1e-3, 1e-5, 1e-8, 1e-11)
"""The σ of each closer look at one point, as a share of the first."""
FAR = 1e20
"""The same, for the look far away."""


def _chosen(point: Floats, groups: Ints) -> Floats:
    """1 at the highest coordinate of each categorical parameter."""
    chosen = np.zeros(len(point))
    for group in range(groups.max() + 1):
        chosen[np.where(groups == group, point, -np.inf).argmax()] = 1.0
    return chosen


@dataclass
class Detours(Named):
    champion: Floats
    """The best feasible point of all calls."""
    held: Floats
    """The choices that the descent in hand holds. All 0: it holds none."""
    anchor: Floats
    """The champion's choices when the last descent ended."""
    untried: Ints
    """1 for a choice that has not been held beside the other choices of `anchor`."""
    unfelt: Ints
    """1 for a parameter that the descent in hand has taken back to a start of 0, with no bounds."""
    champion_fitness: float = NOTHING
    closer_looks: int = 0
    """At this champion."""
    went_back: bool = False
    on_detour: bool = False
    restarts_done: bool = False
    last_restart: int = AUTO_RESTARTS
    """Restarts may never find again what only a detour found, so then fewer of them try."""

    @classmethod
    def first(cls, start: Floats, groups: Ints) -> "Detours":
        return cls(
            start, np.zeros(len(start)), np.zeros(len(start)), (groups >= 0).astype(np.int64), 0 * groups
        )

    def next(self, groups: Ints, unexplained: bool) -> float | None:
        """The share of the first σ for the next detour, if one is due. It sets `held` for the next descent.
        `unexplained` is whether no descent has ended at the champion's level."""
        self.held = chosen = _chosen(self.champion, groups)
        changed = np.unique(groups[chosen != self.anchor])
        if len(changed):  # the choices of the other parameters may now compare otherwise
            again = (groups >= 0) & (groups != changed[0] if len(changed) == 1 else True)
            self.anchor, self.untried = (
                chosen,
                ((again | (self.untried == 1)) & (chosen == 0)).astype(np.int64),
            )
        self.on_detour = True
        if unexplained and self.closer_looks < len(CLOSER):
            self.closer_looks += 1
            return CLOSER[self.closer_looks - 1]
        if not unexplained:
            self.closer_looks = 0
        if self.untried.any():
            one = np.arange(len(groups)) == self.untried.argmax()
            self.held, self.untried = np.where(groups == groups[one], one, chosen), self.untried * ~one
            return 1.0
        self.on_detour = False
        return None
