"""Runs calls in another process, so that a crash or a hang costs one call.

    rank ── keeper ── worker ── whatever the call starts

The keeper is forked once, before the user's code is loaded, and never runs it. It forks each worker,
adopts its orphans, and ends them all when the worker dies, when the rank asks, or when the rank is gone.
"""

import math
import os
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from select import POLLIN, poll
from typing import Any, NoReturn

import numpy as np

from es_mpi.core import InputError, RunError
from es_mpi.isolation import reaper
from es_mpi.problems.importing import describe

STOPS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
"""What a batch system or a terminal may send to every process of a job."""
TICK_SECONDS = 1.0


class CallError(RunError):
    """A call gave no value. `status` is that of the process, where one ended: negative for a signal."""

    folder: Path | None = None
    """Where a command ran."""

    def __init__(self, reason: str, details: str = "", status: int = 0) -> None:
        super().__init__(reason, details, status)
        self.reason, self.details, self.status = reason, details, status

    def __str__(self) -> str:
        return f"a call {self.reason}\n{self.details}".rstrip()


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"crashed: {signal.strsignal(-status) or 'unknown signal'} (signal {-status})"


def _readable(seconds: float, *sources: Connection | socket.socket) -> list[Any]:
    watched = poll()
    for source in sources:
        watched.register(source, POLLIN)
    ready = dict(watched.poll(1000 * seconds))
    return [source for source in sources if source.fileno() in ready]


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _fork(life: Callable[[], None]) -> int:
    """The child never returns: what is below on the stack, and the exit handlers, are the rank's."""
    _flush()
    if pid := os.fork():
        return pid
    status = 1
    try:
        life()
        status = 0
    except SystemExit as asked:
        status = asked.code if isinstance(asked.code, int) else int(asked.code is not None)
    except (EOFError, ConnectionError):  # the rank is gone
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        _flush()
        os._exit(status)


def _serve(calls: Connection, build: Callable[[], Any]) -> NoReturn:
    """The worker's life. Its first answer says that it is ready."""

    def answer(action: Callable[..., Any], *arguments: Any) -> None:
        try:
            result = action(*arguments)
        except (InputError, RunError) as error:
            result = error
        except Exception as error:
            result = CallError(f"raised {describe(error)}", traceback.format_exc())
        _flush()
        calls.send(result)

    target: list[Any] = []
    answer(lambda: target.append(build()))
    while True:
        answer(calls.recv(), *target)


class _Keeper:
    def __init__(self, control: Connection, build: Callable[[], Any]) -> None:
        self._control, self._build, self._rank = control, build, os.getppid()
        os.setsid()  # a launcher kills a rank's whole group, and someone must be left to clean up
        reaper.adopt_orphans()
        self._signals, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        signal.set_wakeup_fd(self._bell.fileno(), warn_on_full_buffer=False)
        for number in (*STOPS, signal.SIGCHLD):
            signal.signal(number, lambda *arguments: None)

    def _work(self, calls: Connection) -> None:
        signal.set_wakeup_fd(-1)
        for number in (*STOPS, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        for handle in (self._control, self._signals, self._bell):
            handle.close()
        os.setpgid(0, 0)  # a script's `kill 0` must not reach the keeper
        reaper.signal_when_orphaned(signal.SIGKILL)
        np.random.seed()  # noqa: NPY002 (else every worker would draw the numbers of the one before)
        _serve(calls, self._build)

    def _await(self, worker: int) -> int | None:
        """The worker's exit status, or None once the rank speaks."""
        while os.getppid() == self._rank:
            ready = _readable(TICK_SECONDS, self._control, self._signals)
            if self._control in ready:
                return None
            if ready:
                self._signals.recv(4096)
            with suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] == worker:
                        return os.waitstatus_to_exitcode(ended[1])
        raise EOFError

    def keep(self) -> None:
        """The rank says True for a worker, and False for its end. Each worker's end gets one answer."""
        while True:
            self._await(0)
            if self._control.recv():
                with Connection(recv_handle(self._control)) as calls:
                    os.set_inheritable(calls.fileno(), False)
                    worker = _fork(lambda: self._work(calls))
                try:
                    status = self._await(worker)
                finally:
                    reaper.end_descendants()
                self._control.send(status)


class Worker:
    """Holds what `build` returns, in a process that is replaced after a crash or a time-out.

    `tidy` is called in the keeper at the end, even where the rank was killed.
    """

    def __init__(self, build: Callable[[], Any], tidy: Callable[[], None] = lambda: None) -> None:
        self._control, theirs = Pipe()
        self._calls: Connection | None = None

        def keep() -> None:
            self._control.close()
            try:
                _Keeper(theirs, build).keep()
            finally:
                tidy()

        with theirs:
            self._keeper = _fork(keep)

    def call(self, request: Callable[[Any], Any], timeout: float | None = None) -> Any:
        """`request(built)`, in the worker. The time to build does not count. Raises `CallError`."""
        began = time.monotonic()
        try:
            if _readable(0, self._control):  # it died between two calls, which is no fault of this one
                self._end_worker()
            calls = self._calls or self._start()
            with suppress(ConnectionError):  # the keeper will say why
                calls.send(request)
            return self._receive(calls, timeout)
        except CallError as error:
            # A job's stop may end a call just before it reaches the rank, and must not pass for a failure.
            by_stop = {-error.status, error.status - 128} & {*STOPS, signal.SIGKILL}
            time.sleep(1.0 if by_stop else min((time.monotonic() - began) / 10, 0.1))
            raise
        except (EOFError, ConnectionError):
            time.sleep(1.0)
            raise RunError("the process that runs the calls was killed") from None
        except (InputError, RunError):
            raise
        except BaseException:
            self.close()
            raise

    def _start(self) -> Connection:
        ours, theirs = Pipe()
        with theirs:
            self._control.send(True)
            send_handle(self._control, theirs.fileno(), self._keeper)
        self._calls = ours
        try:
            self._receive(ours, None)
        except (InputError, RunError):
            self._end_worker()
            raise
        return ours

    def _receive(self, calls: Connection, timeout: float | None) -> Any:
        left = timeout or math.inf
        # In ticks, so that the time for which a job was suspended does not count.
        while not (ready := _readable(min(left, TICK_SECONDS), calls, self._control)):
            if (left := left - TICK_SECONDS) <= 0:
                self._end_worker()
                raise CallError(f"timed out after {timeout:g} s")
        with suppress(EOFError, OSError):
            if calls in ready:
                if isinstance(result := calls.recv(), InputError | RunError):
                    raise result
                return result
        self._control.poll(TICK_SECONDS)  # its end of the pipe closes a moment before it has a status
        status = self._end_worker() or 0
        raise CallError(how_it_ended(status), status=status)

    def _end_worker(self) -> int | None:
        """Returns once it and all that it started are gone, with its exit status if it ended by itself."""
        calls, self._calls = self._calls, None
        if calls is None:
            return None
        with calls:
            self._control.send(False)
            return self._control.recv()

    @property
    def running(self) -> bool:
        return self._calls is not None

    def close(self) -> None:
        """Ends every process, for good."""
        if self._control.closed:
            return
        # Closing would not do: any process forked since holds a copy.
        with self._control, socket.socket(fileno=os.dup(self._control.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR)
        with suppress(ChildProcessError):
            os.waitpid(self._keeper, 0)
        if calls := self._calls:
            self._calls = None
            calls.close()
