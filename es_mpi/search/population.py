"""The samples of one generation."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from es_mpi.core import UNPERTURBED, Floats, Ints, seeds

Points = Callable[[int, int], Floats]
"""(start, stop) -> the parameters of those samples, as the rows of a new array."""


@dataclass(frozen=True, eq=False, repr=False)
class Population(Sequence[Floats]):
    """The sides of each direction in turn, then the centre if the estimator has one.

    A sample is made when it is asked for, so that no n × d matrix need exist.
    """

    seed: int
    generation: int
    seed_index: Ints
    """Of each direction."""
    direction: Ints
    """Of each sample. The centre's is one past the last."""
    points: Points
    group: int = 1
    """How many directions in a row share their episodes."""

    @property
    def sample_seed_index(self) -> Ints:
        return np.concatenate((self.seed_index, (UNPERTURBED,))).take(self.direction)

    def episode_seeds(self, repeats: int) -> Ints:
        """samples × repeats. The sides of a direction share theirs."""
        groups = self.direction // self.group
        drawn = seeds.training_seeds(self.seed, self.generation, (int(groups[-1]) + 1) * repeats)
        return drawn.reshape(-1, repeats).take(groups, axis=0)

    @property
    def seeds(self) -> list[int]:
        """A seed per sample, for a noisy objective."""
        return self.episode_seeds(1)[:, 0].tolist()

    def __len__(self) -> int:
        return len(self.direction)

    def __iter__(self) -> Iterator[Floats]:
        return (self.points(index, index + 1)[0] for index in range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Floats: ...
    @overload
    def __getitem__(self, index: slice) -> list[Floats]: ...
    def __getitem__(self, index: int | slice) -> Floats | list[Floats]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        index = range(len(self))[index]
        return self.points(index, index + 1)[0]
