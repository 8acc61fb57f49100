"""Ends the processes that the user's code has started, wherever they have gone.

A process that has adopted its orphans finds them all among its descendants. A rank cannot count on being
there to look, so it marks them (`Children`), and leaves a guard that runs this file if the rank is killed.
"""

import ctypes
import os
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

import psutil

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
MARK = "ES_MPI_PARENT"
GUARD = 'trap "" HUP INT TERM USR1; read -r released || exec "$@"'
"""A shell does the waiting, so a guard costs no interpreter until it is needed."""
_lifelines: set[int] = set()


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    _prctl(PR_SET_CHILD_SUBREAPER, 1)


def signal_when_orphaned(number: int) -> None:
    _prctl(PR_SET_PDEATHSIG, number)


def _kill(find: Callable[[], Iterable[psutil.Process]]) -> None:
    killed: set[psutil.Process] = set()
    while found := set(find()) - killed:  # again, since one may have forked meanwhile
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        killed |= found


def end_descendants() -> None:
    """Returns once they are gone. With none, it costs one system call."""
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _kill(partial(psutil.Process().children, recursive=True))
                os.wait()


def _marked(mark: str, descriptor: str, pipe: str) -> Iterator[psutil.Process]:
    """A program inherits the variable. A fork shows the environment that its parent began with, but it
    holds the pipe."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and (
                mark in process.environ().get(MARK, "")
                or str(Path(f"/proc/{process.pid}/fd/{descriptor}").readlink()) == pipe
            ):
                yield process


def _drop_lifelines() -> None:
    """In a fork, whose copy would keep the guard waiting."""
    while _lifelines:
        os.close(_lifelines.pop())


class Children:
    """The processes started within the context. They are left running when it ends."""

    def __enter__(self) -> Self:
        self._outer = os.environ.get(MARK)
        mark = f"{self._outer or ''}/{secrets.token_hex(8)}"
        self._pipe, self._lifeline = os.pipe()
        self._marks = mark, str(self._pipe), f"pipe:[{os.fstat(self._pipe).st_ino}]"
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", GUARD, "guard", sys.executable, "-P", __file__, *self._marks],
            stdin=self._pipe,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # a launcher kills a rank's whole group
        )
        _lifelines.add(self._lifeline)
        os.environ[MARK], self._older = mark, set(psutil.pids())
        return self

    def __exit__(self, *exception: object) -> None:
        os.environ.pop(MARK, None)
        if self._outer is not None:
            os.environ[MARK] = self._outer
        if self._lifeline in _lifelines:
            _lifelines.remove(self._lifeline)
            os.write(self._lifeline, b"\n")
            os.close(self._lifeline)
            self._guard.wait()
        os.close(self._pipe)

    def _alive(self) -> Iterator[psutil.Process]:
        yield from (each for each in psutil.Process().children(recursive=True) if each.pid not in self._older)
        yield from _marked(*self._marks)

    def end(self) -> None:
        _kill(self._alive)


if __name__ == "__main__":
    _kill(partial(_marked, *sys.argv[1:]))
else:
    os.register_at_fork(after_in_child=_drop_lifelines)
