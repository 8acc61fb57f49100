"""Evolution strategies under MPI."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from es_mpi.analysis.summary import summary
    from es_mpi.api.ask_tell import AskTell
    from es_mpi.api.least_squares import FitResult, least_squares
    from es_mpi.api.loading import Run, load
    from es_mpi.api.minimizing import Result, minimize
    from es_mpi.api.training import Progress, train
    from es_mpi.core import InputError, RunError
    from es_mpi.tasks.mujoco_task import MujocoTask

__version__ = "0.6.0"
__all__ = [
    "AskTell",
    "FitResult",
    "InputError",
    "MujocoTask",
    "Progress",
    "Result",
    "Run",
    "RunError",
    "least_squares",
    "load",
    "minimize",
    "summary",
    "train",
]

# Imported on first use: the command line sets thread limits before numpy loads, and `load` needs no MPI.
_HOMES = {
    "InputError": "core",
    "RunError": "core",
    "MujocoTask": "tasks.mujoco_task",
    "Run": "api.loading",
    "load": "api.loading",
    "train": "api.training",
    "Progress": "api.training",
    "AskTell": "api.ask_tell",
    "least_squares": "api.least_squares",
    "FitResult": "api.least_squares",
    "minimize": "api.minimizing",
    "Result": "api.minimizing",
    "summary": "analysis.summary",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'es_mpi' has no attribute {name!r}")
    return getattr(import_module(f"es_mpi.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
