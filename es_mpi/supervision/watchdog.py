"""Finds a start-up or an evaluation that never ends, and a rank that has frozen."""

import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NamedTuple

from es_mpi.core import UNPERTURBED, InputError
from es_mpi.parallel.mpi import World

SETTING = "ES_MPI_WATCHDOG"
LEAST_SECONDS = 120.0
"""The limit is never below this, or below $ES_MPI_WATCHDOG where that is set."""
FACTOR = 20
"""The limit, in units of the longest evaluation that can be expected."""
TAIL_FACTOR, TAIL_CAP = 300, 15
"""Short evaluations get more room, since a rare one takes a hundred times as long: up to 15 least limits."""
BLIND_FACTOR = 60
"""The limit, in units of the least one, until any evaluation has ended."""
RETRY_FACTOR = 10
"""Each launch that the watchdog ends leaves the later ones this many times as long."""
SERIAL, SEED_INDEX = range(2)
STARTING = UNPERTURBED - 1
"""In place of a seed index."""
FROZEN = "it has been frozen"
ADVICE = (
    f"A resume waits longer, as does a higher {SETTING} (seconds; 0 for no limit). "
    "To go on without a sample that hangs, set problem.timeout and problem.on_error=skip"
)
START_ADVICE = (
    f"It loads the problem's code and makes a first call. If those are just slow, raise {SETTING} "
    "(seconds; 0 for no limit)"
)


class Heartbeat(NamedTuple):
    expected: float


class Finding(NamedTuple):
    rank: int
    message: str


def least_seconds() -> float:
    text = os.environ.get(SETTING) or LEAST_SECONDS
    try:
        if float(text) >= 0:
            return float(text) or math.inf
    except ValueError:
        pass
    raise InputError(f"{SETTING} must be a number of seconds, or 0 for no limit, not {text!r}")


def patience_after(launches: Sequence[Mapping[str, Any]]) -> float:
    """The factor on the limit, so that a slow but healthy sample cannot end every resume."""

    def died_in_place(launch: Mapping[str, Any]) -> bool:
        """All that the log shows where rank 0 itself stood still."""
        return launch["status"] == "running" and launch["first_generation"] == launch["last_generation"]

    recorded = sum(SETTING in launch["reason"] for launch in launches)
    return math.prod([float(RETRY_FACTOR)] * (recorded + len(list(takewhile(died_in_place, launches[::-1])))))


def _name(seed_index: int) -> str:
    if seed_index == STARTING:
        return "start-up"
    which = "the unperturbed parameters" if seed_index == UNPERTURBED else f"seed index {seed_index}"
    return f"the evaluation of {which}"


class Watchdog:
    """The main thread calls `begin` and `end`; another calls `check`. Each rank watches its own evaluation,
    and listens for the heartbeat of the rank before it."""

    def __init__(self, world: World, least: float, timed: bool = False) -> None:
        """`timed`: evaluations have a timeout of their own, so only frozen ranks are looked for."""
        self._world, self._least, self._timed = world, least, timed
        self.horizon = 0
        """The most steps of a sample, where that is known."""
        self.patience = 1.0
        """The factor on the limit."""
        self.start_up_calls = 0.0
        """The seconds that start-up's own calls may add to its limit."""
        self.heartbeat_seconds = least / 8
        # A frozen rank cannot say what it was evaluating, but a rank on its node can read it here.
        board = world.node_board(2)
        self._watched = (world.rank - 1) % world.size
        self._row, self._watched_row = board[world.rank], board.get(self._watched)
        self._longest = self._seconds = self._began = self._heard = 0.0
        self._steps = self._serial = self._rounds = 0
        self._evaluating_for = self._silence = self._since_heartbeat = 0.0

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Start-up is watched as one evaluation, which says nothing of how long the others take."""
        self.begin(STARTING)
        yield
        self._row[SERIAL] += 1
        self.start_up_calls = 0.0

    def begin(self, seed_index: int) -> None:
        self._row[SEED_INDEX] = seed_index
        self._row[SERIAL] += 1  # odd during an evaluation
        self._began = time.perf_counter()

    def excuse(self) -> None:
        """The evaluation waits for another rank, so its time starts anew."""
        self._row[SERIAL] += 2

    def end(self, steps: int) -> None:
        seconds = time.perf_counter() - self._began
        self._row[SERIAL] += 1
        self._seconds += seconds
        self._steps += steps
        if seconds > self._longest:
            self._longest = seconds

    def hear(self, expected: float) -> None:
        self._heard = max(self._heard, expected)

    def hear_heartbeat(self, heartbeat: Heartbeat) -> None:
        self.hear(heartbeat.expected)
        self._silence = 0.0

    @property
    def expected(self) -> float:
        """The longest evaluation so far or, since a policy learns to last, one that lasts to its horizon."""
        to_limit = self.horizon * self._seconds / max(self._steps, 1)
        return max(self._heard, self._longest, min(to_limit, 100 * self._longest))

    @property
    def limit(self) -> float:
        """In seconds."""
        least, expected = self._least, self.expected
        if not expected:
            return self.patience * BLIND_FACTOR * least + self.start_up_calls
        return self.patience * max(least, FACTOR * expected, min(TAIL_FACTOR * expected, TAIL_CAP * least))

    def check(self, elapsed: float) -> Finding | None:
        serial, limit = int(self._row[SERIAL]), self.limit
        self._evaluating_for = (
            self._evaluating_for + elapsed if serial == self._serial and serial % 2 else 0.0
        )
        self._serial = serial
        starting = self._row[SEED_INDEX] == STARTING
        if self._evaluating_for > limit and (starting or not self._timed):
            what, advice = _name(self._row[SEED_INDEX]), START_ADVICE if starting else ADVICE
            return Finding(self._world.rank, f"{what} has not ended in {limit:,.0f} s. {advice}")
        return self._check_neighbour(elapsed, limit) if self._world.mailbox.works else None

    def _check_neighbour(self, elapsed: float, limit: float) -> Finding | None:
        world, row = self._world, self._watched_row
        if self._rounds != world.rounds:  # an allreduce is a heartbeat from every rank
            self._rounds, self._silence, self._since_heartbeat = world.rounds, 0.0, 0.0
        self._silence += elapsed
        self._since_heartbeat += elapsed
        if self._since_heartbeat >= self.heartbeat_seconds:
            self._since_heartbeat = 0.0
            world.mailbox.send((world.rank + 1) % world.size, Heartbeat(self.expected))
        if self._silence <= limit + self.heartbeat_seconds + 1:
            return None
        where = f", in {_name(row[SEED_INDEX])}" if row is not None and row[SERIAL] % 2 else ""
        return Finding(self._watched, f"{FROZEN} for {limit:,.0f} s{where}. {ADVICE}")
