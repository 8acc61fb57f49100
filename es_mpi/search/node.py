"""What the ranks of a node do together, so that none of them does it all."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats

Fill = Callable[[NDArray[Any], int, int], None]
"""(array, worker, workers): writes that worker's part of the array."""
Assemble = Callable[[Fill], Floats]
"""Gives a new array that the workers have filled. Every rank of the node must call it."""


class Node(Protocol):
    def share(self, length: int, fill: Fill) -> NDArray[np.float32]:
        """A filled table, in memory that the ranks share."""

    def assembler(self, length: int) -> Assemble: ...


def filled(array: NDArray[Any], fill: Fill) -> NDArray[Any]:
    fill(array, 0, 1)
    return array


class Alone:
    """A process with no others."""

    def share(self, length: int, fill: Fill) -> NDArray[np.float32]:
        return filled(np.empty(length, np.float32), fill)

    def assembler(self, length: int) -> Assemble:
        return lambda fill: filled(np.empty(length), fill)


ALONE = Alone()
