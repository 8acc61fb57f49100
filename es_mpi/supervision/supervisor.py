"""A thread beside the loop, so that no evaluation, however long, can hold up a stop or hide a failure.

It passes on stop votes, minds the deadline and the watchdog, and ends a job that cannot end itself.
"""

import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn, Protocol, Self

from es_mpi.core import RunError
from es_mpi.parallel.mpi import World
from es_mpi.supervision.backstop import Backstop
from es_mpi.supervision.stopping import STOPPED_EARLY, Deadline, StopRequest, Vote, reason_for
from es_mpi.supervision.watchdog import ADVICE, Finding, Heartbeat, Watchdog

TICK_SECONDS = 0.2
GRACE_SECONDS = 4.0
"""How long a rank waits for the loop, or for rank 0, before it ends the job itself."""


class _Voted(NamedTuple):
    vote: int


class Recorder(Protocol):
    save_seconds: float

    def save_if_overdue(self) -> None: ...

    def close(self, status: str, reason: str) -> None: ...


def say_stopped(vote: int, when: str) -> None:
    print(f"stopped ({reason_for(vote)}) {when}. The same command resumes.", flush=True)


class Supervisor:
    def __init__(
        self,
        world: World,
        stop: StopRequest,
        watchdog: Watchdog,
        recorder: Recorder | None,
        may_exit: bool,
        starting: bool = False,
    ) -> None:
        """`may_exit`: whether a process that is alone may be ended in order to stop it."""
        self._world, self._stop, self._watchdog = world, stop, watchdog
        self._recorder, self._may_exit = recorder, may_exit or world.size > 1
        self._starting = starting
        self.deadline = Deadline()
        self.hang: Finding | None = None
        """What the watchdog found, after a vote of HUNG."""
        self._stopping_for: float | None = None
        self._retired = False
        self._last_word = threading.Lock()
        self._thread = threading.Thread(target=self._run, name="es-mpi supervisor", daemon=True)

    def __enter__(self) -> Self:
        who = self._world.name(self._world.rank)
        self._backstop = Backstop(f"error on {who}: native code has not returned. {ADVICE}")
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._retired = True
        self._stop.ring()
        self._thread.join()
        self._backstop.retire()

    @property
    def ending(self) -> bool:
        return self._last_word.locked()

    def fail(self, rank: int, message: str) -> NoReturn:
        """End the job, with one message however many ranks fail, and with the reason in the log."""
        world = self._world
        self._last_word.acquire()  # never released: a second caller waits here for the end
        self._backstop.retire()
        if world.rank != 0 and rank != 0 and world.mailbox.works:
            world.mailbox.send(0, Finding(rank, message))
            for _ in range(
                round(2 * GRACE_SECONDS / TICK_SECONDS)
            ):  # unless rank 0 is frozen, it ends the job
                world.mailbox.receive()
                time.sleep(TICK_SECONDS)
        world.blame(rank, message)
        headlines = [
            line for line in message.strip().splitlines() if line[:1].strip()
        ]  # details are indented
        self._save("failed", f"{world.name(rank)}: {headlines[-1]}")
        self._end(1)

    def _save(self, status: str, reason: str) -> None:
        """On a thread, since the file system may be what hangs."""

        def save(last: Callable[[str, str], None]) -> None:
            with suppress(RunError):
                last(status, reason)

        if self._recorder:
            thread = threading.Thread(target=save, args=(self._recorder.close,), daemon=True)
            thread.start()
            thread.join(GRACE_SECONDS + 2 * self._recorder.save_seconds)

    def _end(self, status: int) -> NoReturn:
        if self._world.size > 1:
            self._world.abort(status)
        sys.stdout.flush()
        os._exit(status)

    def _run(self) -> None:
        try:
            before = time.monotonic()
            while not self._retired:
                now = time.monotonic()
                self._tick(min(now - before, 1.0))  # a longer gap means that the job was suspended
                before = now
                self._stop.wait(TICK_SECONDS)
        except Exception:
            self.fail(self._world.rank, f"\n{traceback.format_exc()}")

    def _tick(self, elapsed: float) -> None:
        stop, watchdog = self._stop, self._watchdog
        # Later than a neighbour would speak, since that can also have the log say why.
        self._backstop.extend(1.2 * watchdog.limit + GRACE_SECONDS)
        for message in self._world.mailbox.receive():
            if isinstance(message, Heartbeat):
                watchdog.hear_heartbeat(message)
            elif isinstance(message, _Voted):
                stop.vote = stop.vote or message.vote
            else:
                self.fail(*message)
        finding = None
        if not stop.vote and self.deadline.near(self._recorder.save_seconds if self._recorder else 0.0):
            if self._starting and self.deadline.had_most_of_the_job:  # a requeue would end the same way
                finding = Finding(
                    self._world.rank, self.deadline.too_short_for("start-up, with its first call,")
                )
            else:
                stop.vote = Vote.DEADLINE
        if self._recorder:
            self._recorder.save_if_overdue()
        if not stop.vote and (finding := finding or watchdog.check(elapsed)):
            if self._world.size > 1:
                self.fail(*finding)
            self.hang, stop.vote = finding, Vote.HUNG
        if stop.vote:
            self._press_stop(elapsed)

    def _press_stop(self, elapsed: float) -> None:
        world, stop = self._world, self._stop
        if self._stopping_for is None:
            self._stopping_for = 0.0
            for rank in range(1, world.size) if world.rank == 0 else (0,):
                world.mailbox.send(rank, _Voted(int(stop.vote)))
        self._stopping_for += elapsed
        stop.interrupt()  # again and again: the user's code may swallow it
        grace = GRACE_SECONDS if world.rank == 0 else 3 * GRACE_SECONDS
        if self._stopping_for < grace or (world.size > 1 and not (world.mailbox.works or self._starting)):
            return
        if self.hang:
            self.fail(*self.hang)
        if self._may_exit:
            self._last_word.acquire()
            self._save("stopped", reason_for(stop.vote))
            say_stopped(stop.vote, "during start-up" if self._starting else "within native code")
            self._end(STOPPED_EARLY)
