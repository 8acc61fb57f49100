"""The work that ranks share out: slots, each of which is one set of parameters with its episode seeds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import EPISODE, NO_OUTPUTS, UNPERTURBED, Episodes, Floats, Ints
from es_mpi.core.metrics import Part
from es_mpi.core.outputs import Layout
from es_mpi.search.low_rank import Centre, Factored
from es_mpi.search.population import Points

NO_STATS = np.empty((0, 1))


@dataclass(slots=True)
class Batch:
    """k consecutive slots, which one call of `Problem.evaluate` fills."""

    params: Floats
    """k × d. They are the problem's to spoil."""
    seeds: Ints
    """k × repeats: an episode for each."""
    normalizer: Floats
    cap: int | None
    """The most steps of an episode, beside the problem's own limit."""
    evaluation: bool
    """Whether these slots score a point, or are samples of the population."""
    stats_row: Ints
    """The row of `observation_stats` that each slot's episodes add their observations to, or −1."""
    observation_stats: Floats
    episodes: Episodes
    """The k results."""
    start: int = 0
    """The number of the first slot."""
    reasons: dict[int, str] = field(default_factory=dict)
    """Why a slot was skipped, by its number."""
    metrics: list[Part] | None = None
    """None unless they are wanted."""
    layout: Layout | None = None
    """Of a function's outputs. None: any, and the problem sets both fields to what it found."""
    outputs: Floats = field(default_factory=lambda: NO_OUTPUTS)
    """A row for each of the k."""
    training_steps: float = math.inf
    """The run's, when this generation began: for a task's curriculum. Infinite unless these are samples."""
    fallback_steps: int = 0
    """Of the steps in `episodes`, those that a fast engine left to the real environment."""
    centre: Centre | None = None
    """If given, the rows of `params` are the factors of what each slot adds to it."""

    def point(self, slot: int) -> Floats:
        """The parameters of one of the k, as a new array."""
        return self.centre.points(self.params[slot][None])[0] if self.centre else self.params[slot].copy()

    def report_metrics(self, columns: Mapping[str, Any]) -> None:
        """By name, a value for each of the k slots."""
        if self.metrics is not None and columns:
            self.metrics.append((self.start, {name: np.array(each, float) for name, each in columns.items()}))

    def single(self, slot: int) -> "Batch":
        """One of the k, as a view."""
        parts = {
            name: getattr(self, name)[slot : slot + 1]
            for name in ("params", "seeds", "stats_row", "episodes", "outputs")
        }
        return replace(self, start=self.start + slot, **parts)

    def report(self, rewards: Floats, steps: Ints, failed: NDArray[Any]) -> None:
        """Each is k × repeats. A slot's reward is the mean, and it fails if any of its episodes does."""
        episodes, repeats = self.episodes, rewards.shape[1]
        if repeats == 1:
            episodes["reward"], episodes["steps"], episodes["failed"] = (
                rewards[:, 0],
                steps[:, 0],
                failed[:, 0],
            )
        else:
            with np.errstate(invalid="ignore"):  # unlike sum, cumsum adds in the written order
                episodes["reward"] = 0.0 + (rewards / repeats).cumsum(axis=1)[:, -1]
            episodes["steps"], episodes["failed"] = steps.sum(axis=1), failed.any(axis=1)
        if len(self.observation_stats) and np.count_nonzero(failed):
            self.observation_stats[self.stats_row[(episodes["failed"] != 0) & (self.stats_row >= 0)]] = 0.0


@dataclass(slots=True)
class Slots:
    """A population or an evaluation, to be cut into batches. The fields are those of `Batch`."""

    points: Points
    seeds: Ints
    normalizer: Floats
    cap: int | None
    evaluation: bool
    stats_row: Ints
    observation_stats: Floats
    episodes: Episodes
    seed_index: Ints
    """Of each slot, to name it in a message."""
    reasons: dict[int, str] = field(default_factory=dict)
    metrics: list[Part] | None = None
    training_steps: float = math.inf
    layout: Layout | None = None
    outputs: Floats = field(default_factory=lambda: NO_OUTPUTS)
    keys: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Of each slot's point, where a run keeps a memo."""
    spared: set[int] = field(default_factory=set)
    """The slots that the memo fills, with no call."""
    as_factors: bool = False
    """Whether batches hold the points' factors, where they have any."""

    @property
    def calls(self) -> int:
        """Of a function."""
        return int(self.episodes["steps"].sum()) - len(self.spared) * self.seeds.shape[1]

    @classmethod
    def scoring(
        cls, params: Floats, normalizer: Floats, seeds: Ints, episodes: Episodes | None = None
    ) -> Self:
        """An episode for each seed: all at one vector of parameters, or each at its row of a matrix."""
        count = len(seeds)
        rows = np.broadcast_to(params, (count, params.shape[-1]))
        return cls(
            lambda start, stop: rows[start:stop].copy(),
            seeds.reshape(count, 1),
            normalizer,
            None,
            True,
            np.full(count, -1),
            NO_STATS,
            np.zeros(count, EPISODE) if episodes is None else episodes,
            np.full(count, UNPERTURBED),
        )

    def __len__(self) -> int:
        return len(self.seeds)

    def batch(self, start: int, stop: int) -> Batch:
        centre, rows = None, self.points
        if self.as_factors and isinstance(rows, Factored):
            centre, rows = rows.centre, rows.factors
        return Batch(
            rows(start, stop),
            self.seeds[start:stop],
            self.normalizer,
            self.cap,
            self.evaluation,
            self.stats_row[start:stop],
            self.observation_stats,
            self.episodes[start:stop],
            start,
            self.reasons,
            self.metrics,
            training_steps=self.training_steps,
            layout=self.layout,
            outputs=self.outputs[start:stop],
            centre=centre,
        )
