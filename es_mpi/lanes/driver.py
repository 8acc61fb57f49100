"""Steps the lanes, and gives a lane the next episode as soon as its own has ended."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import kernel, step_kernel
from es_mpi.lanes.ledger import DONE, LIMIT, OBSERVING, STEPS
from es_mpi.simd.calling import call

BEGIN, ACT, PREPARE, PHYSICS, FINISH = range(5)
"""The rows of the calls."""
STARTING, UNFINISHED, NEEDS_MUJOCO, FINISHED = range(4)
IDLE = -1


class Lanes(NamedTuple):
    calls: Ints
    playing: Ints
    """The episode in each lane, or IDLE; and last, how many have been taken."""
    weight_order: Ints
    # The ports of these names:
    busy: NDArray[Any]
    moving: NDArray[Any]
    ledger: NDArray[Any]
    weights: NDArray[Any]
    start: NDArray[Any]
    moments: NDArray[Any]


class Queue(NamedTuple):
    """The episodes to play, and where their results go."""

    weights: Floats
    starts: Floats
    episodes: Ints
    """For each, its rows of `weights`, `starts` and `moments`. The last is −1 if it is not observed."""
    limit: int
    ledgers: Floats
    moments: Floats


@step_kernel
def _refill(lanes: Lanes, queue: Queue, lane: int) -> None:
    episode = lanes.playing[lane]
    if episode != IDLE:
        for row in range(len(lanes.ledger)):
            queue.ledgers[episode, row] = lanes.ledger[row, lane]
        observed = queue.episodes[episode, 2]
        if observed >= 0:
            queue.moments[observed, 0] = lanes.ledger[STEPS, lane]
            for row in range(len(lanes.moments)):
                queue.moments[observed, 1 + row] = lanes.moments[row, lane]
    for row in range(len(lanes.ledger)):
        lanes.ledger[row, lane] = 0.0
    episode, lanes.moving[0, lane] = lanes.playing[-1], 0.0
    if episode == len(queue.episodes):
        lanes.playing[lane], lanes.busy[0, lane] = IDLE, 0.0
        return
    lanes.playing[lane], lanes.playing[-1], lanes.busy[0, lane] = episode, episode + 1, 1.0
    weights, start = queue.weights[queue.episodes[episode, 0]], queue.starts[queue.episodes[episode, 1]]
    for row in range(len(lanes.weights)):
        lanes.weights[row, lane] = weights[lanes.weight_order[row]]
    for row in range(len(lanes.start)):
        lanes.start[row, lane] = start[row]
    lanes.ledger[LIMIT, lane] = queue.limit
    if queue.episodes[episode, 2] >= 0:
        lanes.ledger[OBSERVING, lane] = 1.0
        for row in range(len(lanes.moments)):
            lanes.moments[row, lane] = 0.0


@kernel
def drive(lanes: Lanes, queue: Queue, status: int, most_steps: int) -> int:
    """Goes on from the status that it last returned."""
    width = len(lanes.playing) - 1
    if status == STARTING:
        lanes.playing[:width], lanes.playing[width] = IDLE, 0
        for lane in range(width):
            _refill(lanes, queue, lane)
        call(lanes.calls, BEGIN)
    for _ in range(most_steps):
        if status != NEEDS_MUJOCO:
            call(lanes.calls, ACT)
            call(lanes.calls, PREPARE)
            if call(lanes.calls, PHYSICS):
                return NEEDS_MUJOCO
        status = UNFINISHED
        if call(lanes.calls, FINISH):
            status = FINISHED
            for lane in range(width):
                if lanes.ledger[DONE, lane]:
                    _refill(lanes, queue, lane)
                if lanes.playing[lane] != IDLE:
                    status = UNFINISHED
            if status == FINISHED:
                break
            call(lanes.calls, BEGIN)
    return status
