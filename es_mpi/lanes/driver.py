"""Steps the lanes, and gives a lane the next episode as soon as its own has ended.

Toward the end of a batch its episodes take turns, the youngest first. Else a long one that began last would
run on alone, with the other lanes idle. The ranks of a node give turns to each other's too, and so end
together.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import inner_kernel, kernel
from es_mpi.lanes.bench import ENDED, HELD, NONE, WAITING, Bench, fetch, put, youngest
from es_mpi.lanes.totals import DONE, LIMIT, OBSERVING, STEPS
from es_mpi.simd.calling import call

STARTING, UNFINISHED, IDLE, FINISHED = range(4)
"""IDLE: no lane has an episode. Any that are left are in the lanes of other ranks."""
TAKEN, HANDED_IN, ENDED_EARLY, BORROWED, NEIGHBOUR = range(5)
TURNS, SHORTEST_TURN = 10, 20
"""Where lengths differ, a turn is this share of the longest. The shortest pays for the copying."""


class Lanes(NamedTuple):
    calls: Ints
    """The first begins episodes, and the others are a step. The last says whether any episode has ended."""
    running: Ints
    """This rank's episode in each lane, or NONE."""
    borrowed: Ints
    """The seat of another rank's episode in each lane, or NONE."""
    counts: Ints
    """The batch's episodes that were TAKEN from the queue, HANDED_IN, and ENDED_EARLY. Then how many were
    BORROWED, and the NEIGHBOUR to borrow from in this turn."""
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
    mark: int
    """Stands for the ports that are the same in every lane. Only lanes with the same may go on with these."""
    totals: Floats
    moments: Floats


@inner_kernel
def _clear(lanes: Lanes, lane: int) -> None:
    for row in range(len(lanes.totals)):
        lanes.totals[row, lane] = 0.0
    lanes.running[lane] = lanes.borrowed[lane] = NONE
    lanes.moving[0, lane] = lanes.busy[0, lane] = 0.0


@inner_kernel
def _hand_in(lanes: Lanes, queue: Queue, lane: int) -> None:
    episode = lanes.running[lane]
    for row in range(len(lanes.totals)):
        queue.totals[episode, row] = lanes.totals[row, lane]
    observed = queue.episodes[episode, 2]
    if observed >= 0:
        queue.moments[observed, 0] = lanes.totals[STEPS, lane]
        for row in range(len(lanes.moments)):
            queue.moments[observed, 1 + row] = lanes.moments[row, lane]
    lanes.counts[HANDED_IN] += 1
    lanes.counts[ENDED_EARLY] += lanes.totals[STEPS, lane] < queue.longest
    _clear(lanes, lane)


@inner_kernel
def _set_aside(lanes: Lanes, lane: int, mark: int) -> None:
    bench, seat = lanes.bench, lanes.borrowed[lane]
    if seat == NONE:
        free = 0
        while bench.episode[free] != NONE:
            free += 1
        bench.episode[free], seat = lanes.running[lane], bench.own * len(bench.episode) + free
    put(bench, lane, int(lanes.totals[STEPS, lane]), seat, mark)
    _clear(lanes, lane)


@inner_kernel
def _resume(lanes: Lanes, seat: int, mark: int, lane: int) -> None:
    bench = lanes.bench
    rank, place = divmod(seat, len(bench.episode))
    if not fetch(bench, seat, mark, lane):
        return
    if rank == bench.own:
        lanes.running[lane], bench.episode[place] = bench.episode[place], NONE
    else:
        lanes.borrowed[lane] = seat
        lanes.counts[BORROWED] += 1


@inner_kernel
def _begin(lanes: Lanes, queue: Queue, lane: int) -> None:
    episode = lanes.counts[TAKEN]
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


@inner_kernel
def _turn(lanes: Lanes, longest: int, steps: int) -> int:
    """For an episode that has had those steps. Turns shorten toward the end, so that all end together."""
    half = (longest - steps) // 2
    return max(SHORTEST_TURN, min(half, longest // TURNS) if lanes.counts[ENDED_EARLY] else half)


@inner_kernel
def _next_seat(lanes: Lanes, queue: Queue) -> int:
    """A neighbour's episode goes first only where it is a whole turn behind."""
    bench = lanes.bench
    ours = youngest(bench, bench.own, queue.mark)
    theirs = youngest(bench, lanes.counts[NEIGHBOUR], queue.mark) if bench.ranks > 1 else NONE
    if ours == NONE or theirs == NONE:
        return max(ours, theirs)
    behind = bench.steps[ours] - bench.steps[theirs]
    return theirs if behind > _turn(lanes, queue.longest, bench.steps[theirs]) else ours


@inner_kernel
def _fill(lanes: Lanes, queue: Queue, lane: int) -> bool:
    """An idle lane. False if no episode is left for it."""
    bench = lanes.bench
    if lanes.counts[TAKEN] < len(queue.episodes):
        _begin(lanes, queue, lane)
    while queue.longest and not lanes.busy[0, lane]:
        ended = youngest(bench, bench.own, ENDED) if bench.ranks > 1 else NONE
        seat = _next_seat(lanes, queue) if ended == NONE else ended
        if seat == NONE:
            break
        _resume(lanes, seat, queue.mark if ended == NONE else ENDED, lane)
        if ended != NONE:
            _hand_in(lanes, queue, lane)
    return lanes.busy[0, lane] != 0


@inner_kernel
def _takes_turns(lanes: Lanes, queue: Queue) -> bool:
    """Not a batch that fits the lanes: it would only put off this rank's next. Episodes of one length end
    together anyway, so they take turns only where other ranks may help."""
    width, unstarted = len(lanes.running), len(queue.episodes) - lanes.counts[TAKEN]
    may_gain = lanes.counts[ENDED_EARLY] > 0 or lanes.bench.ranks > 1
    return queue.longest > 0 and may_gain and len(queue.episodes) > width and unstarted <= WAITING * width


@inner_kernel
def _younger_waits(lanes: Lanes, queue: Queue, lane: int) -> bool:
    lead = lanes.totals[STEPS, lane]
    if lanes.counts[TAKEN] == len(queue.episodes):
        seat = _next_seat(lanes, queue)
        lead = 0 if seat == NONE else lead - lanes.bench.steps[seat]
    return lead >= SHORTEST_TURN


@inner_kernel
def _refill(lanes: Lanes, queue: Queue, new_turn: bool) -> int:
    """Returns the batch's status."""
    status, any_left, swapping = IDLE, True, new_turn and _takes_turns(lanes, queue)
    for lane in range(len(lanes.running)):
        done = lanes.totals[DONE, lane] != 0
        if done and lanes.borrowed[lane] == NONE:
            _hand_in(lanes, queue, lane)
        elif done or (swapping and _younger_waits(lanes, queue, lane)):
            _set_aside(lanes, lane, ENDED if done else queue.mark)
            any_left = True
        if any_left and not lanes.busy[0, lane]:
            any_left = _fill(lanes, queue, lane)
        if lanes.busy[0, lane]:
            status = UNFINISHED
    if status == UNFINISHED:
        call(lanes.calls, 0)
    return FINISHED if 0 < len(queue.episodes) == lanes.counts[HANDED_IN] else status


@inner_kernel
def _give_back(lanes: Lanes, queue: Queue) -> None:
    """And turn to the next neighbour that has episodes waiting."""
    bench = lanes.bench
    for lane in range(len(lanes.running)):
        if lanes.borrowed[lane] != NONE:
            _set_aside(lanes, lane, queue.mark)
    for _ in range(bench.ranks if queue.longest and bench.ranks > 1 else 0):
        lanes.counts[NEIGHBOUR] = rank = (lanes.counts[NEIGHBOUR] + 1) % bench.ranks
        if rank != bench.own and youngest(bench, rank, queue.mark) != NONE:
            break


@inner_kernel
def _run_turn(lanes: Lanes, queue: Queue, most_steps: int) -> tuple[int, int]:
    """Returns the batch's status, and the steps taken."""
    status, taken, steps, ended = UNFINISHED, 0, most_steps, True
    while True:
        if ended:
            status = _refill(lanes, queue, taken == 0 and most_steps >= SHORTEST_TURN)
        if taken == 0 and queue.longest:
            fewest = queue.longest
            for lane in range(len(lanes.running)):
                if lanes.busy[0, lane]:
                    fewest = min(fewest, int(lanes.totals[STEPS, lane]))
            steps = min(_turn(lanes, queue.longest, fewest) + 1, steps)  # an episode's first pass is no step
        if status != UNFINISHED or taken == steps:
            return status, taken
        for row in range(1, len(lanes.calls) - 1):
            call(lanes.calls, row)
        ended, taken = call(lanes.calls, len(lanes.calls) - 1), taken + 1


@kernel
def drive(lanes: Lanes, queue: Queue, status: int, most_steps: int) -> int:
    """Goes on from the status that it last returned, and looks at `most_steps` between turns. It returns with
    nothing borrowed, so that no signal can leave another rank waiting. With an empty queue, it only
    borrows."""
    bench, left = lanes.bench, most_steps
    if status == STARTING:
        for lane in range(len(lanes.running)):
            _clear(lanes, lane)
        for seat in range(len(bench.episode)):
            bench.episode[seat], bench.marks[bench.own * len(bench.episode) + seat] = NONE, HELD
        lanes.counts[:] = 0
        lanes.counts[NEIGHBOUR] = (bench.own + 1) % bench.ranks
    status = UNFINISHED
    while status == UNFINISHED and left > 0:
        status, taken = _run_turn(lanes, queue, most_steps)
        left -= taken
        _give_back(lanes, queue)
    return status
