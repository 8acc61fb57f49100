"""Where episodes wait between their turns in the lanes.

The ranks of a node share one bench, and each owns some of its seats. An episode keeps to its owner's seats,
but any rank may give it a turn. Whoever swaps a seat's mark for HELD has the seat, until it leaves another.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Ints
from es_mpi.core.atomic import NodeMemory, swap
from es_mpi.core.jit import inner_kernel

WAITING = 3
"""For each lane, the episodes that take turns with its own."""
NONE = -1
"""In place of a seat, or of an episode."""
HELD, ENDED = 0, -1
"""Marks. That of an episode which waits for a turn is above 0: see `Queue.mark`."""


def _seats(lanes: int) -> int:
    """Of a rank: enough for all that take turns, since other ranks may be running every one."""
    return (WAITING + 1) * lanes


def words_per_rank(narrow: NDArray[np.uint32], wide: NDArray[np.uint64]) -> int:
    seats = _seats(narrow.shape[1])
    return seats * (2 + len(wide)) + seats * len(narrow) // 2


class Bench(NamedTuple):
    narrow: NDArray[np.uint32]
    wide: NDArray[np.uint64]
    """All that the lanes hold of their episodes: see `Stages`."""
    own: int
    ranks: int
    """This rank's place among those of the node, and their number."""
    episode: Ints
    """In each of this rank's seats."""
    # For every seat of the node, rank by rank:
    marks: Ints
    steps: Ints
    kept_wide: NDArray[np.uint64]
    kept_narrow: NDArray[np.uint32]

    @classmethod
    def beside(
        cls, narrow: NDArray[np.uint32], wide: NDArray[np.uint64], memory: NodeMemory | None = None
    ) -> Self:
        words, own, ranks = memory or (np.zeros(words_per_rank(narrow, wide), np.int64), 0, 1)
        episode = np.full(_seats(narrow.shape[1]), NONE)
        seats = len(episode) * ranks
        marks, steps, of_wide, of_narrow = np.split(words, seats * np.array([1, 2, 2 + len(wide)]))
        kept_wide = of_wide.view(np.uint64).reshape(seats, len(wide))
        kept_narrow = of_narrow.view(np.uint32).reshape(seats, len(narrow))
        return cls(narrow, wide, own, ranks, episode, marks, steps, kept_wide, kept_narrow)


@inner_kernel
def youngest(bench: Bench, rank: int, mark: int) -> int:
    """Of a rank's seats with that mark, the one whose episode has had the fewest steps."""
    found, seats = NONE, len(bench.episode)
    for seat in range(rank * seats, (rank + 1) * seats):
        if bench.marks[seat] == mark and (found == NONE or bench.steps[seat] < bench.steps[found]):
            found = seat
    return found


@inner_kernel
def fetch(bench: Bench, seat: int, mark: int, lane: int) -> bool:
    """Holds the seat and copies its episode into the lane, unless another rank was quicker."""
    if not swap(bench.marks, seat, mark, HELD):
        return False
    kept_narrow, kept_wide = bench.kept_narrow[seat], bench.kept_wide[seat]
    for row in range(len(kept_narrow)):
        bench.narrow[row, lane] = kept_narrow[row]
    for row in range(len(kept_wide)):
        bench.wide[row, lane] = kept_wide[row]
    return True


@inner_kernel
def put(bench: Bench, lane: int, steps: int, seat: int, mark: int) -> None:
    """Copies the lane's episode into a seat that this rank holds, and lets go of it."""
    kept_narrow, kept_wide = bench.kept_narrow[seat], bench.kept_wide[seat]
    for row in range(len(kept_narrow)):
        kept_narrow[row] = bench.narrow[row, lane]
    for row in range(len(kept_wide)):
        kept_wide[row] = bench.wide[row, lane]
    bench.steps[seat] = steps
    swap(bench.marks, seat, HELD, mark)
