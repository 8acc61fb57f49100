"""What a generation needs of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from es_mpi.core import EPISODE, Constants, Episode, Episodes, Floats
from es_mpi.core.atomic import NodeMemory
from es_mpi.problems.batches import Batch, Slots

BATCH_FLOATS = 2**22
"""The most parameters that a batch should hold: 32 MB."""


class Trial(NamedTuple):
    """What the episodes before training showed."""

    repeatable: bool = True
    """False where the same parameters and seed gave another episode."""
    trace: tuple[int, ...] = ()
    """A checksum of each step. They differ between ranks if their CPUs round otherwise, or if a constructor
    draws its task unseeded."""


class Problem(ABC):
    """One that runs an episode at a time needs only `rollout`. One that is faster on many at once has its
    own `batch_size` and `evaluate` in its place. Callers use `evaluate`."""

    engine: str
    """`simd`, `compiled`, `gymnasium` or `function`."""
    engine_note = ""
    """Why that engine, where a faster one was passed over."""
    dim: int
    normalized = 0
    """Observations that the normalizer tracks: 0 without one."""
    spaces = ""
    """The observation and action spaces as JSON. Empty for a function."""
    horizon: int | None = None
    """The most steps of an episode, where that is known."""
    trial = Trial()
    noisy = True
    """Whether the result is known to depend on the seed. If not, repeated calls find out."""
    takes_factors = False
    """Whether samples of low rank should come as their factors: see `Batch.centre`."""
    reference_cost: float = 1
    """How many of this problem's steps cost as much as one of its reference's. No clock decides it."""
    shared_words = 0
    """Of `NodeMemory` for each rank, with which the ranks of a node can finish each other's episodes."""

    @property
    def reference(self) -> "Problem":
        """What measures every score that is reported as the best: the real simulator, where this problem
        is a faster model of it. It takes the same parameters, normalizer and seeds."""
        return self

    @property
    def constants(self) -> Constants:
        return {}

    @property
    def survival_bonus(self) -> float:
        """The reward per step for staying alive, where the task is known to pay one."""
        return 0.0

    def telling_steps(self) -> int | None:
        """How much of an episode shows what a policy is worth. None, unless this is a `MujocoTask`."""
        return None

    @abstractmethod
    def initial_params(self, seed: int) -> Floats: ...

    def rollout(
        self,
        params: Floats,
        normalizer: Floats,
        seed: int,
        observation_stats: Floats | None = None,
        cap: int | None = None,
    ) -> Episode:
        """One episode of at most `cap` steps, or one call. `params` is the problem's to spoil. Observations
        are added to `observation_stats`, if given."""
        raise NotImplementedError("a problem needs `rollout`, or its own `evaluate`")

    def batch_size(self, slots: int, ranks: int, evaluation: bool) -> int:
        """The same on every rank. If a batch's shape can change a result, it must not depend on `ranks`."""
        return 1

    def evaluate(self, batch: Batch) -> None:
        """Fill the batch's `episodes`, and its rows of `observation_stats`."""
        normalizer, cap, rows = batch.normalizer, batch.cap, batch.stats_row.tolist()
        if batch.seeds.shape[1] == 1 and not batch.centre:  # the usual case, kept free of arrays for speed
            for slot, (seed,) in enumerate(batch.seeds.tolist()):
                stats = None if rows[slot] < 0 else batch.observation_stats[rows[slot]]
                episode = batch.episodes[slot] = self.rollout(
                    batch.params[slot], normalizer, seed, stats, cap
                )
                if episode.failed and stats is not None:
                    stats[:] = 0.0
            return
        outcomes = np.zeros(batch.seeds.shape, EPISODE)
        for (slot, repeat), seed in np.ndenumerate(batch.seeds):
            stats = None if rows[slot] < 0 else batch.observation_stats[rows[slot]]
            outcomes[slot, repeat] = self.rollout(batch.point(slot), normalizer, int(seed), stats, cap)
        batch.report(outcomes["reward"], outcomes["steps"], outcomes["failed"])

    def share_episodes(self, memory: NodeMemory, wait: Callable[[], None]) -> None:
        """`evaluate` then calls `wait` while other ranks run the last of its episodes."""
        raise NotImplementedError("a problem with `shared_words` needs it")

    def help_out(self) -> bool:
        """Runs a short stretch of another rank's episodes, if any wait for that."""
        return False

    def evaluate_alone(self, slots: Slots) -> Episodes:
        """All of them, in this process."""
        size = self.batch_size(len(slots), 1, slots.evaluation)
        for start in range(0, len(slots), size):
            self.evaluate(slots.batch(start, min(start + size, len(slots))))
        return slots.episodes

    def close(self) -> None:  # noqa: B027 (most have nothing to close)
        pass
