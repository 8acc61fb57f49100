"""How a run is ended: ranks vote, by a signal's number or a `Vote`, and then all raise `Stop`."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import IntEnum
from select import POLLIN, poll
from types import FrameType

from es_mpi.parallel import launcher
from es_mpi.parallel.launcher import STOP_SIGNALS

STOPPED_EARLY = 75
"""The exit status of a run that can be resumed."""


class Vote(IntEnum):
    """Votes to stop that are not a signal's number. The highest vote gives the reason."""

    CALLBACK = 101
    DEADLINE = 102
    HUNG = 103


def reason_for(vote: int) -> str:
    return signal.Signals(vote).name if vote in STOP_SIGNALS else Vote(vote).name.lower()


class Stop(Exception):
    """Ends the loop, on every rank at once. `finished`: a stop rule was met, and not a vote cast."""

    def __init__(self, reason: str, finished: bool = False) -> None:
        self.reason, self.finished = reason, finished


class Deadline:
    """The end of the SLURM job, if there is one."""

    def __init__(self) -> None:
        now = time.time()
        start, end = (launcher.job_time(name) for name in ("START", "END"))
        # A job can outlive its limit, or have it raised, and then the variable says nothing.
        self.seconds = end - now if end and end > now else float("inf")
        self._stop_at = now + self.seconds - min(max(self.seconds / 20, 10.0), 60.0)
        self.had_most_of_the_job = not start or now - start < self.seconds

    def too_short_for(self, what: str) -> str:
        return (
            f"{what} does not fit in the job's time limit ({self.seconds:,.0f} s were left). "
            "Ask for more time, or cut long calls short with problem.timeout and problem.on_error=skip"
        )

    def near(self, save_seconds: float) -> bool:
        return time.time() + 2 * save_seconds >= self._stop_at


class _Interrupted(BaseException):
    """Not an Exception, so that an environment's own `except` lets it through."""


class StopRequest:
    """This rank's vote to stop early, or 0."""

    def __init__(self) -> None:
        self.vote = 0
        self._interruptible = self._handles_signals = False
        self._arrivals = self._bell = -1

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.vote = self.vote or number
        if self._interruptible:
            self._interruptible = False
            raise _Interrupted

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Only the main thread can handle signals; on another, they do what they did before."""
        with ExitStack() as undo:
            self._arrivals, self._bell = os.pipe()
            for end in (self._arrivals, self._bell):
                undo.callback(os.close, end)
            os.set_blocking(self._bell, False)
            self._handles_signals = threading.current_thread() is threading.main_thread()
            if self._handles_signals:
                # Python runs no handler while the main thread is in native code, but it does write here.
                undo.callback(
                    signal.set_wakeup_fd, signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
                )
                launcher.shield_forked_children()
                for number in STOP_SIGNALS:
                    if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:  # nohup
                        continue
                    before = signal.signal(number, self._on_signal)
                    undo.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
            self.vote = self.vote or launcher.held_signal()
            yield

    def wait(self, seconds: float) -> None:
        """For another thread: sleep, but wake for a signal or for `ring`."""
        watched = poll()  # unlike select, it takes a descriptor above 1,023
        watched.register(self._arrivals, POLLIN)
        if watched.poll(1000 * seconds):
            arrived = os.read(self._arrivals, 512)
            self.vote = self.vote or next((number for number in arrived if number in STOP_SIGNALS), 0)

    def ring(self) -> None:
        os.write(self._bell, b"\0")

    def interrupt(self) -> None:
        """For another thread, once there is a vote: make the main thread drop its evaluation."""
        if self._handles_signals and self._interruptible:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)

    def run_unless_stopped(self, work: Callable[[], None]) -> None:
        """A signal abandons the work at once, even within an evaluation."""
        try:
            try:
                self._interruptible = True
                if not self.vote:
                    work()
            finally:
                self._interruptible = False
        except BaseException:
            if not self.vote:  # after a signal, the interruption may surface as any exception
                raise
