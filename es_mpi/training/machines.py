"""What a launch runs on."""

import os
import platform
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import es_mpi

SIMULATORS = ("gymnasium", "mujoco", "ale_py")
LIBRARIES = ("numpy", "numba", *SIMULATORS, "h5py", "mpi4py")
Launch = Mapping[str, Any]
"""Its attributes in the log."""


def versions() -> dict[str, str]:
    loaded = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    return {"es-mpi": es_mpi.__version__, "Python": platform.python_version(), **loaded}


@cache
def cpu() -> str:
    """With the C library, whose mathematical functions differ by release, and by the CPU that it sees."""
    name = platform.machine()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        name = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return " ".join(filter(None, (f"{name},", *platform.libc_ver(), os.environ.get("GLIBC_TUNABLES"))))


def _differs(launch: Launch, names: Iterable[str]) -> bool:
    theirs, ours = dict(each.rsplit(" ", 1) for each in launch["versions"].split(", ")), versions()
    return any(theirs[name] != ours[name] for name in names if name in theirs and name in ours)


def is_other_release(launch: Launch) -> bool:
    return _differs(launch, ["es-mpi"])


def has_same_simulator(launch: Launch) -> bool:
    return not _differs(launch, ["es-mpi", *SIMULATORS])


def is_same_platform(launch: Launch) -> bool:
    """Whether it ran on this rank's kind of CPU, with the libraries that this rank has loaded."""
    return launch.get("cpu") == cpu() and not _differs(launch, versions())
