"""The programs that the user's code starts: they must not take themselves for ranks, nor outlive a stop."""

import ctypes
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, takewhile

import psutil

LAUNCHER = re.compile(
    r"""
    PMI_.* | PMIX_(?!MCA_|PREFIX).* | MPI_LOCAL.* | PRTE_LAUNCHED | PALS_.* | ALPS_APP_.*
    | OMPI_(COMM_WORLD_|WORLD_|UNIVERSE_|APP_|NUM_APP_|FIRST_|ARGV|COMMAND|FILE_LOCATION).*
    | OMPI_MCA_(ess|orte_|pmix|initial_wdir|num_procs).*
    | SLURM_(STEP|SRUN_|PMI).*
    # With these, a child's mpiexec would ask for the job's nodes, which the ranks already fill.
    | SLURM_(JOBID|NODELIST|JOB_NODELIST) | PBS_(NODEFILE|ENVIRONMENT) | LSB_(MCPU_)?HOSTS | PE_HOSTFILE
    """,
    re.VERBOSE,
)
"""The variables by which a process finds its MPI job. The user's own MPI settings are not among them."""
RANK_NUMBERS = re.compile(r"PMI_RANK|MPI_LOCALRANKID|OMPI_COMM_WORLD_(LOCAL_|NODE_)?RANK")
"""These alone mislead no MPI, and Python code may read them to choose a GPU or a scratch folder."""
MARK = "ES_MPI_PARENT"


def _environment() -> dict[str, str]:
    """As a child inherits it. `os.environ` lacks what MPI has set since Python started."""
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    texts = takewhile(bool, (entries[i] for i in count()))
    return dict(os.fsdecode(text).partition("=")[::2] for text in texts)


@contextmanager
def launcher_hidden() -> Iterator[None]:
    """Enter once MPI has started."""
    hidden = {
        name: value
        for name, value in _environment().items()
        if LAUNCHER.fullmatch(name) and not RANK_NUMBERS.fullmatch(name)
    }
    known = {name: os.environ.pop(name) for name in hidden if name in os.environ}
    for name in hidden:
        os.unsetenv(name)
    try:
        yield
    finally:
        os.environ.update(known)
        for name, value in hidden.items():
            os.putenv(name, value)


class Children:
    """The processes started within the context. A variable marks them, since one whose parent has ended is
    no longer a descendant."""

    def __enter__(self) -> "Children":
        self._outer = os.environ.get(MARK)
        os.environ[MARK] = self._mark = f"{self._outer or ''}/{secrets.token_hex(8)}"
        self._older = set(psutil.pids())
        return self

    def __exit__(self, *exception: object) -> None:
        os.environ.pop(MARK, None)
        if self._outer is not None:
            os.environ[MARK] = self._outer

    def _alive(self) -> Iterator[psutil.Process]:
        descendants = set(psutil.Process().children(recursive=True))
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                ours = process in descendants and process.pid not in self._older
                marked = ours or (
                    process.pid != os.getpid() and self._mark in process.environ().get(MARK, "")
                )
                if marked and process.status() != psutil.STATUS_ZOMBIE:
                    yield process

    def end(self) -> None:
        killed: set[psutil.Process] = set()
        while found := set(self._alive()) - killed:  # again, since one may have forked meanwhile
            for process in found:
                with suppress(psutil.Error):
                    process.kill()
            killed |= found
