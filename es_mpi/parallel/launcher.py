"""What a process must know and do about `mpirun` or `srun`, outside MPI and before numpy loads."""

import os
import signal
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FrameType

from es_mpi.parallel import cgroups

_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
OUR_LIMITS = "ES_MPI_THREAD_LIMITS"
"""Names those of them that we set, for the ranks that this process starts."""
THREADS_PER_CORE = 2
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGHUP)
_held: list[int] = []
_forking = threading.local()


def _first_number(*names: str) -> int:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdigit()), 0)


def leave_interactive_step() -> None:
    """A shell of `srun -n 4 --pty bash` is one task of four, but a command typed there is a program alone."""
    by_mpiexec = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_SIZE"} & os.environ.keys()
    # The task itself leads the terminal's session, and the tasks of a further srun have no terminal.
    if "SLURM_PTY_PORT" not in os.environ or by_mpiexec or os.getpgrp() == os.getsid(0):
        return
    try:
        Path("/dev/tty").open("rb").close()
    except OSError:
        return
    for name in list(os.environ):
        if name.startswith(("PMI_", "PMIX_", "SLURM_STEP_", "SLURM_STEPID", "SLURM_PROCID")):
            del os.environ[name]
    os.environ.setdefault("SLURM_OVERLAP", "1")  # the shell's step holds the cores that mpiexec needs


def launched_ranks() -> int:
    """How many copies of this program a launcher started: 0 without a launcher."""
    return _first_number(*_SIZES)


def launched_rank() -> int:
    return _first_number(*_RANKS)


def ranks_on_node() -> int:
    """0 where the launcher does not say."""
    return _first_number("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


def job_time(which: str) -> int:
    """The START or END of the SLURM job in seconds since 1970, or 0."""
    return _first_number(f"SLURM_JOB_{which}_TIME")


def threads_are_set() -> bool:
    return any(name in os.environ for name in _THREADS)


def keep_to_one_thread() -> None:
    """Ranks already fill the cores. A limit that the user set stands, and OpenMP's goes for the rest."""
    unset = [name for name in _THREADS if name not in os.environ]
    if "OMP_NUM_THREADS" in unset:
        os.environ[OUR_LIMITS] = " ".join(unset)
    os.environ.update(dict.fromkeys(unset, str(_first_number("OMP_NUM_THREADS") or 1)))


def in_place_of_one_thread(threads: int) -> dict[str, str]:
    """The limits that the user has not set."""
    ours = os.environ.get(OUR_LIMITS, "").split() if "OMP_NUM_THREADS" in os.environ else _THREADS
    free = [
        name
        for name in ours
        if name not in os.environ or (OUR_LIMITS in os.environ and os.environ[name] == "1")
    ]
    return dict.fromkeys(free, str(threads))


def own_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def usable_cores() -> int:
    return max(1, round(min([len(own_cpus()), *cgroups.cpu_quotas()])))


def undo_default_binding() -> None:
    """Open MPI's mpirun binds a rank to one core, which all the processes of its command would share."""
    if "OMPI_COMM_WORLD_SIZE" in os.environ and len(own_cpus()) <= THREADS_PER_CORE:
        with suppress(OSError, AttributeError):
            os.sched_setaffinity(0, os.sched_getaffinity(os.getppid()))


def yield_when_crowded() -> None:
    """With more ranks than cores, MPICH's waiting ranks starve the working ones. Call before MPI starts."""
    if ranks_on_node() > usable_cores():
        os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")


def hold_signals() -> None:
    """Keep a stop that is asked for during start-up until the loop can honour it. A second SIGTERM kills."""

    def hold(number: int, frame: FrameType | None) -> None:
        _held.append(number)
        if number == signal.SIGTERM:
            signal.signal(number, signal.SIG_DFL)

    shield_forked_children()
    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, hold)


def held_signal() -> int:
    return _held[0] if _held else 0


def _before_fork() -> None:
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def _after_fork() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_forked_child() -> None:
    for number in STOP_SIGNALS:
        if str(getattr(signal.getsignal(number), "__module__", "")).startswith("es_mpi."):
            signal.signal(number, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
    _after_fork()


@cache
def shield_forked_children() -> None:
    """A simulator's own workers must not inherit our handlers: ending one would stop the run."""
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_forked_child)
