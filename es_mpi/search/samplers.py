"""Samplers: each direction is named by one integer, its seed index. Its second moment is the identity."""

from typing import Protocol

from es_mpi.core import Floats, Ints
from es_mpi.search.axes import Axes
from es_mpi.search.gaussian import Gaussian
from es_mpi.search.node import Node
from es_mpi.search.orthogonal import Orthogonal


class Directions(Protocol):
    def fingerprint(self) -> str:
        """Changes if the directions behind the seed indices do."""

    def draw(self, generation: int, count: int) -> Ints:
        """The seed indices of a generation."""

    def perturb(self, params: Floats, seed_index: Ints, scale: Floats) -> Floats:
        """params + scale · ε for each seed index and its scale, as the rows of a new array."""

    def combine(self, seed_index: Ints, weights: Floats) -> Floats:
        """Σ weight · ε, the same to the bit on every rank. The ranks of a node must all call it."""


class Sampler(Directions, Protocol):
    """Directions that need only the dimension: a value of `search.sampler`."""

    def __init__(self, seed: int, dim: int, node: Node) -> None: ...

    @staticmethod
    def shared_bytes(dim: int) -> int:
        """The memory that a node's ranks share."""


SAMPLERS: dict[str, type[Sampler]] = {"gaussian": Gaussian, "orthogonal": Orthogonal, "coordinate": Axes}
