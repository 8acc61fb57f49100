"""Last words for a process that the user's code ends from within: by `os._exit`, by C's `exit` (which is
what Fortran's STOP calls), or by a crash. It costs a call nothing."""

import ctypes
import os
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
PATIENCE_SECONDS = 20
"""For the last words, since a crash may have left a lock held."""

_libc = ctypes.CDLL(None)
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


def _replaceable_action(number: int) -> Any:
    """The signal's `struct sigaction`, unless someone needs it, as a JVM does. MPI's only prints a trace."""
    action, owner = (ctypes.c_void_p * 32)(), (ctypes.c_char_p * 4)()
    _libc.sigaction(number, None, action)
    if action[0] and _libc.dladdr(ctypes.c_void_p(action[0]), owner):
        return action if re.search(rb"lib(open-pal|mpi|ucs)\b", owner[0] or b"") else None
    return None if action[0] else action


@contextmanager
def last_words(speak: Callable[[int | None], None]) -> Iterator[None]:
    """`speak` gets the exit status (None if unknown, negative for a signal), and may end the process.
    Where it returns, the process ends as it was going to."""
    pid, real_exit = os.getpid(), os._exit
    armed = True

    def heard(status: int | None) -> None:
        nonlocal armed
        if armed and os.getpid() == pid:
            armed = False
            _libc.signal(signal.SIGALRM, None)
            signal.alarm(PATIENCE_SECONDS)
            speak(status)

    def python_exit(status: int) -> NoReturn:
        heard(status)
        real_exit(status)

    def crashed(number: int) -> None:
        _libc.signal(number, None)
        heard(-number)
        signal.raise_signal(number)

    on_exit, on_crash = _Handler(lambda unused: heard(None)), _Handler(crashed)
    with ExitStack() as undo:
        undo.callback(setattr, os, "_exit", real_exit)
        os._exit = python_exit
        # Unlike atexit's, this handler can be taken back, as it must be before Python is gone.
        _libc["__cxa_atexit"](on_exit, None, on_exit)
        undo.callback(_libc["__cxa_finalize"], on_exit)
        for number in CRASHES:
            if before := _replaceable_action(number):
                _libc.signal(number, on_crash)
                undo.callback(_libc.sigaction, number, before, None)
        try:
            yield
        finally:
            armed = False
