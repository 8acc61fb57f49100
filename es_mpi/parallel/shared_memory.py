"""MPI's shared memory is a file in /dev/shm. Where that is too small, a job dies later of SIGBUS."""

import math
import shutil
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from es_mpi.core import InputError

FOLDER = Path("/dev/shm")
BYTES_PER_RANK = 2**21
"""Room left for MPI's own queues, which it touches only as it goes."""


def _needed_and_free(size: int, ranks_on_node: int) -> tuple[int, float]:
    is_limited = ranks_on_node > 1 and FOLDER.is_dir()
    return size + ranks_on_node * BYTES_PER_RANK, shutil.disk_usage(FOLDER).free if is_limited else math.inf


def has_room(size: int, ranks_on_node: int) -> bool:
    needed, free = _needed_and_free(size, ranks_on_node)
    return free >= needed


def check_room(size: int, ranks_on_node: int, what: str) -> None:
    needed, free = _needed_and_free(size, ranks_on_node)
    if free < needed:
        raise InputError(
            f"{FOLDER} on {socket.gethostname()} has {free / 1e6:,.0f} MB free, and {what} needs "
            f"{needed / 1e6:,.0f} MB. Free or enlarge it (in Docker: --shm-size), or run one rank per node"
        )


def unlink_mpich_segments() -> None:
    """MPICH 5 removes its files only at a clean exit. Those of a killed job would fill the folder, and hang a
    requeued job, which gets the same names. The memory stays for the ranks that have mapped it."""
    if any(FOLDER.glob("mpich_shm_*")):
        for region in psutil.Process().memory_maps():
            if Path(region.path).match(f"{FOLDER}/mpich_shm_*"):
                with suppress(OSError):
                    Path(region.path).unlink()
