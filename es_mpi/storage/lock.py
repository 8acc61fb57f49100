"""One job at a time writes in a run's folder.

It holds a lease: a file that names it, and that it touches while it lives. A system lock would not do, since
a cluster's file system may have none, or one per node, or keep that of a client that crashed.
"""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from es_mpi.core import InputError, RunError

LEASE_NAME = ".run.lease"
NAMESPACE_NAME = ".run.namespace"
"""Says in which PID namespace the lease's process id holds: containers on a host may share its name."""
HEARTBEAT_SECONDS, LEASE_SECONDS = 2.0, 15.0
LINGER_SECONDS = 3.0
"""The ranks of a job that was just killed can outlive their launcher by a moment."""
SKEW_SECONDS = 45.0
"""Allowed for other hosts' clocks and caches, by a reader that cannot wait for a heartbeat."""


def _lease(folder: Path) -> filelock.SoftFileLease:
    return filelock.SoftFileLease(
        folder.absolute() / LEASE_NAME,
        thread_local=False,
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=HEARTBEAT_SECONDS,
    )


def _last_heartbeat(folder: Path) -> float | None:
    with suppress(OSError), (folder / LEASE_NAME).open("rb"):  # opening it refreshes NFS's cache
        return (folder / LEASE_NAME).stat().st_mtime
    return None


def _namespace_note(token: str | None) -> str:
    with suppress(OSError):
        return f"{token} {Path('/proc/self/ns/pid').readlink()}"
    return f"{token}"


def _shares_namespace(folder: Path, token: str | None) -> bool:
    with suppress(OSError, ValueError):
        return (folder / NAMESPACE_NAME).read_text() == _namespace_note(token)
    return False


def _held_from_this_host(folder: Path) -> bool | None:
    """Whether the lease's owner has it open. None where only the heartbeat can tell."""
    owner, path = _lease(folder).owner, (folder / LEASE_NAME).resolve()
    if owner is None or owner.hostname != socket.gethostname() or not _shares_namespace(folder, owner.token):
        return None
    try:
        return any(Path(file.path) == path for file in psutil.Process(owner.pid).open_files())
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:  # another user's job
        return None


def _take_lease(folder: Path) -> filelock.SoftFileLease:
    lease, first_heartbeat, began = _lease(folder), _last_heartbeat(folder), time.monotonic()
    while True:
        owner, held = lease.owner, _held_from_this_host(folder)
        if held is False and lease.owner == owner:  # its job is dead, or this folder is a copy
            lease.force_break()
        # The library would take the lease of a process that it cannot see, under this host's name.
        unseen = owner and held is None and owner.hostname == socket.gethostname()
        if not held and not (unseen and time.time() - (_last_heartbeat(folder) or 0) < LEASE_SECONDS):
            with suppress(filelock.Timeout):
                lease.acquire(blocking=False)
                with suppress(OSError):  # without it, the heartbeat decides
                    (folder / NAMESPACE_NAME).write_text(_namespace_note(lease.token))
                return lease
        alive = held or _last_heartbeat(folder) not in (first_heartbeat, None)
        if time.monotonic() - began > (LINGER_SECONDS if alive else 2 * LEASE_SECONDS):
            who = f" (process {owner.pid} on {owner.hostname})" if owner else ""
            raise InputError(
                f"another job{who} is training in {folder}. Wait for it, or choose another --out"
            )
        time.sleep(0.1)


@contextmanager
def own_folder(folder: Path) -> Iterator[Callable[[], None]]:
    """Make the folder if need be, and hold it. Gives a check that it still is held, for each write."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lease = _take_lease(folder)
    except FileExistsError:
        raise InputError(f"cannot write in {folder}: it is a file, not a folder") from None
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from None

    folder = folder.absolute()  # the user's code may change the working directory

    def check() -> None:
        owner = lease.owner
        if owner.token != lease.token if owner else not Path(lease.lock_file).exists():
            raise RunError(f"this job no longer holds {folder}: it was moved, or another job took it over")

    try:
        yield check
    finally:
        if _shares_namespace(folder, lease.token):
            (folder / NAMESPACE_NAME).unlink(missing_ok=True)
        lease.release()


def in_use(folder: Path) -> bool:
    """Whether a live job holds the folder. It only reads, and does not wait."""
    if (held := _held_from_this_host(folder)) is not None:
        return held
    heartbeat = _last_heartbeat(folder)
    return heartbeat is not None and time.time() - heartbeat < LEASE_SECONDS + SKEW_SECONDS
