"""Steps the lanes, and gives a lane the next episode as soon as its own has ended.

Toward the end of a batch its episodes take turns, the youngest first. Else a long one that began last would
run on alone, with the other lanes idle.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import kernel, step_kernel
from es_mpi.lanes.totals import DONE, LIMIT, OBSERVING, STEPS
from es_mpi.simd.calling import call

STARTING, UNFINISHED, FINISHED = range(3)
IDLE = -1
TAKEN, ENDED_EARLY = range(2)
WAITING = 3
"""For each lane, the episodes that take turns with its own."""
TURNS, SHORTEST_TURN = 10, 20
"""A turn is this share of the longest episode, but enough steps to pay for the copying."""


class Bench(NamedTuple):
    """Where episodes wait between their turns."""

    narrow: NDArray[np.uint32]
    wide: NDArray[np.uint64]
    """All that the lanes hold of their episodes: see `Stages`."""
    kept_narrow: NDArray[np.uint32]
    kept_wide: NDArray[np.uint64]
    episode: Ints
    """In each seat, or IDLE."""
    steps: Ints

    @classmethod
    def beside(cls, narrow: NDArray[np.uint32], wide: NDArray[np.uint64]) -> "Bench":
        seats = WAITING * narrow.shape[1] + 1
        kept = (np.empty((seats, len(each)), each.dtype) for each in (narrow, wide))
        return cls(narrow, wide, *kept, np.full(seats, IDLE), np.zeros(seats, np.int64))  # type: ignore[call-arg,arg-type,unused-ignore]


class Lanes(NamedTuple):
    calls: Ints
    """The first begins episodes, and the others are a step. The last says whether any episode has ended."""
    running: Ints
    """The episode in each lane, or IDLE."""
    counts: Ints
    """Of the batch's episodes: those TAKEN from the queue, and those that ENDED_EARLY."""
    weight_order: Ints
    bench: Bench
    # The ports of these names:
    busy: NDArray[Any]
    moving: NDArray[Any]
    totals: NDArray[Any]
    weights: NDArray[Any]
    start: NDArray[Any]
    model: NDArray[Any]
    moments: NDArray[Any]


class Queue(NamedTuple):
    """The episodes to run, and where their results go."""

    weights: Floats
    starts: Floats
    episodes: Ints
    """For each, its rows of `weights`, `starts` and `moments`. The last is −1 if it is not observed."""
    limit: int
    longest: int
    """The steps of an episode that nothing ends early. With 0, episodes take no turns."""
    totals: Floats
    moments: Floats


@step_kernel
def _hand_in(lanes: Lanes, queue: Queue, lane: int) -> None:
    episode = lanes.running[lane]
    for row in range(len(lanes.totals)):
        queue.totals[episode, row] = lanes.totals[row, lane]
    observed = queue.episodes[episode, 2]
    if observed >= 0:
        queue.moments[observed, 0] = lanes.totals[STEPS, lane]
        for row in range(len(lanes.moments)):
            queue.moments[observed, 1 + row] = lanes.moments[row, lane]
    lanes.counts[ENDED_EARLY] += lanes.totals[STEPS, lane] < queue.longest


@step_kernel
def _youngest(bench: Bench) -> int:
    """Its seat, or IDLE."""
    found = IDLE
    for seat in range(len(bench.episode)):
        if bench.episode[seat] != IDLE and (found == IDLE or bench.steps[seat] < bench.steps[found]):
            found = seat
    return found


@step_kernel
def _set_aside(lanes: Lanes, lane: int) -> None:
    bench, seat = lanes.bench, 0
    while bench.episode[seat] != IDLE:
        seat += 1
    bench.episode[seat], bench.steps[seat] = lanes.running[lane], lanes.totals[STEPS, lane]
    for row in range(len(bench.narrow)):
        bench.kept_narrow[seat, row] = bench.narrow[row, lane]
    for row in range(len(bench.wide)):
        bench.kept_wide[seat, row] = bench.wide[row, lane]


@step_kernel
def _resume(lanes: Lanes, seat: int, lane: int) -> None:
    bench = lanes.bench
    lanes.running[lane], bench.episode[seat] = bench.episode[seat], IDLE
    for row in range(len(bench.narrow)):
        bench.narrow[row, lane] = bench.kept_narrow[seat, row]
    for row in range(len(bench.wide)):
        bench.wide[row, lane] = bench.kept_wide[seat, row]


@step_kernel
def _refill(lanes: Lanes, queue: Queue, lane: int) -> None:
    for row in range(len(lanes.totals)):
        lanes.totals[row, lane] = 0.0
    episode, lanes.moving[0, lane] = lanes.counts[TAKEN], 0.0
    if episode == len(queue.episodes):
        seat = _youngest(lanes.bench)
        if seat == IDLE:
            lanes.running[lane], lanes.busy[0, lane] = IDLE, 0.0
        else:
            _resume(lanes, seat, lane)
        return
    lanes.running[lane], lanes.counts[TAKEN], lanes.busy[0, lane] = episode, episode + 1, 1.0
    weights, start = queue.weights[queue.episodes[episode, 0]], queue.starts[queue.episodes[episode, 1]]
    for row in range(len(lanes.weights)):
        lanes.weights[row, lane] = weights[lanes.weight_order[row]]
    for row in range(len(lanes.start)):
        lanes.start[row, lane] = start[row]
    for row in range(len(lanes.model)):
        lanes.model[row, lane] = start[len(lanes.start) + row]
    lanes.totals[LIMIT, lane] = queue.limit
    if queue.episodes[episode, 2] >= 0:
        lanes.totals[OBSERVING, lane] = 1.0
        for row in range(len(lanes.moments)):
            lanes.moments[row, lane] = 0.0


@step_kernel
def _take_turns(lanes: Lanes, queue: Queue, turn: int) -> None:
    """Episodes of one length end together anyway."""
    width = len(lanes.running)
    if len(queue.episodes) - lanes.counts[TAKEN] > WAITING * width or not lanes.counts[ENDED_EARLY]:
        return
    for lane in range(width):
        least = 0
        if lanes.counts[TAKEN] == len(queue.episodes):
            seat = _youngest(lanes.bench)
            if seat == IDLE:
                break
            least = lanes.bench.steps[seat]
        if lanes.totals[STEPS, lane] >= least + turn:
            _set_aside(lanes, lane)
            _refill(lanes, queue, lane)
    call(lanes.calls, 0)


@kernel
def drive(lanes: Lanes, queue: Queue, status: int, most_steps: int) -> int:
    """Goes on from the status that it last returned."""
    width, turn = len(lanes.running), max(min(queue.longest, most_steps) // TURNS, SHORTEST_TURN)
    if status == STARTING:
        lanes.running[:], lanes.counts[:], lanes.bench.episode[:] = IDLE, 0, IDLE
        for lane in range(width):
            _refill(lanes, queue, lane)
        call(lanes.calls, 0)
    left = turn + 1  # an episode's first pass is no step
    for _ in range(most_steps):
        for row in range(1, len(lanes.calls) - 1):
            call(lanes.calls, row)
        status, left = UNFINISHED, left - 1
        if call(lanes.calls, len(lanes.calls) - 1):
            status = FINISHED
            for lane in range(width):
                if lanes.totals[DONE, lane]:
                    _hand_in(lanes, queue, lane)
                    _refill(lanes, queue, lane)
                if lanes.running[lane] != IDLE:
                    status = UNFINISHED
            if status == FINISHED:
                break
            call(lanes.calls, 0)
        if not left:
            left = turn + 1
            _take_turns(lanes, queue, turn)
    return status
