"""What running episodes needs to know of a `MujocoTask`, without loading MuJoCo.

The names that are not in the manual begin with `_es_mpi`, so that none is a user's too.
"""

import math
from dataclasses import dataclass
from typing import Any


@dataclass
class Books:
    steps: int | None = None
    as_loaded: Any = None
    """The model's `ModelMemory`, from the first reset on."""
    solver_note: str = ""
    """What we override of the model's options."""


class OwnEnvironment:
    model: Any
    max_episode_steps: int
    """It ends its episodes itself, and may choose another length for each."""
    _es_mpi: Books
    _es_mpi_training_steps = math.inf


def set_training_steps(env: OwnEnvironment, steps: float) -> None:
    env._es_mpi_training_steps = float(steps)
