"""Steps the lanes, and gives a lane the next episode as soon as its own has ended."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import kernel, step_kernel
from es_mpi.lanes.totals import DONE, LIMIT, OBSERVING, STEPS
from es_mpi.simd.calling import call

STARTING, UNFINISHED, FINISHED = range(3)
IDLE = -1


class Lanes(NamedTuple):
    calls: Ints
    """The first begins episodes, and the others are a step. The last says whether any episode has ended."""
    running: Ints
    """The episode in each lane, or IDLE; and last, how many have been taken."""
    weight_order: Ints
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
    totals: Floats
    moments: Floats


@step_kernel
def _refill(lanes: Lanes, queue: Queue, lane: int) -> None:
    episode = lanes.running[lane]
    if episode != IDLE:
        for row in range(len(lanes.totals)):
            queue.totals[episode, row] = lanes.totals[row, lane]
        observed = queue.episodes[episode, 2]
        if observed >= 0:
            queue.moments[observed, 0] = lanes.totals[STEPS, lane]
            for row in range(len(lanes.moments)):
                queue.moments[observed, 1 + row] = lanes.moments[row, lane]
    for row in range(len(lanes.totals)):
        lanes.totals[row, lane] = 0.0
    episode, lanes.moving[0, lane] = lanes.running[-1], 0.0
    if episode == len(queue.episodes):
        lanes.running[lane], lanes.busy[0, lane] = IDLE, 0.0
        return
    lanes.running[lane], lanes.running[-1], lanes.busy[0, lane] = episode, episode + 1, 1.0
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


@kernel
def drive(lanes: Lanes, queue: Queue, status: int, most_steps: int) -> int:
    """Goes on from the status that it last returned."""
    width = len(lanes.running) - 1
    if status == STARTING:
        lanes.running[:width], lanes.running[width] = IDLE, 0
        for lane in range(width):
            _refill(lanes, queue, lane)
        call(lanes.calls, 0)
    for _ in range(most_steps):
        for row in range(1, len(lanes.calls) - 1):
            call(lanes.calls, row)
        status = UNFINISHED
        if call(lanes.calls, len(lanes.calls) - 1):
            status = FINISHED
            for lane in range(width):
                if lanes.totals[DONE, lane]:
                    _refill(lanes, queue, lane)
                if lanes.running[lane] != IDLE:
                    status = UNFINISHED
            if status == FINISHED:
                break
            call(lanes.calls, 0)
    return status
