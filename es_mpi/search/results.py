"""The one buffer that ranks exchange. Each word has one writer and is zero on the other ranks."""

import numpy as np

from es_mpi.core import EPISODE, Samples, moments
from es_mpi.search.strategy import Strategy

OBSERVED = 16
"""Directions whose first side feeds the normalizer. Fixed, so the ranks that ran them do not matter."""
REPORT = np.dtype(
    [
        ("checksum", np.int64),
        ("vote", np.int64),
        ("busy", np.float64),
        ("clock", np.float64),
        ("longest", np.float64),
    ]
)
"""What each rank says of itself: its state's checksum, why it wants to stop, and its times in seconds."""


class Results:
    """Its size depends on the episodes, ranks, observations and outputs, and never on the parameters."""

    def __init__(self, strategy: Strategy, evaluations: int, normalized: int, ranks: int) -> None:
        self.layout = strategy.setup.known.layout
        directions, sides = strategy.directions, len(strategy.estimator.signs)
        observed = min(directions, OBSERVED) if normalized else 0
        layout = np.dtype(
            [
                ("reports", REPORT, (ranks,)),
                ("with_metrics", np.int64),
                ("fallback_steps", np.int64),
                ("episodes", EPISODE, (strategy.size,)),
                ("evaluation", EPISODE, (evaluations,)),
                ("outputs", np.float64, (strategy.size, self.layout.width)),
                ("evaluation_outputs", np.float64, (evaluations, self.layout.width)),
                ("observation_stats", np.float64, (observed, 1 + 2 * normalized)),
            ]
        )
        self.words = np.zeros(layout.itemsize // 8, np.int64)
        record = self.words.view(layout)
        self.reports = record["reports"][0]
        self.with_metrics = record["with_metrics"]
        """How many ranks have metrics to gather. All ranks add to this word, and to the next."""
        self.fallback_steps = record["fallback_steps"]
        """Of the population's steps, those that a fast engine left to the real environment."""
        self.episodes = record["episodes"][0]
        """Of the population, in its order."""
        self.evaluation = record["evaluation"][0]
        self.outputs, self.evaluation_outputs = record["outputs"][0], record["evaluation_outputs"][0]
        self.observation_stats = record["observation_stats"][0]
        self.stats_row = np.full(strategy.size, -1)
        """The row of `observation_stats` that each sample feeds, or −1."""
        # Spread over the groups, since those of one group meet the same episode.
        stride = sides * min(strategy.setup.group or 1, directions // max(observed, 1))
        self.stats_row[: observed * stride : stride] = np.arange(observed)
        self.seed_index = np.zeros(directions, np.int64)
        """Not exchanged: every rank has it from the population."""
        self._split, self._nothing_seen = strategy.split(self.episodes), moments.empty(normalized)

    def samples(self, used: int | None = None) -> Samples:
        """Views of the buffer: valid until the next generation. The population had `used` samples."""
        if used is not None and used < len(self.episodes):
            self.episodes["reward"][used:] = self.outputs[used:] = np.nan
        seen = moments.merge(self._nothing_seen, self.observation_stats)
        return Samples(self.seed_index, *self._split, seen, self.outputs)
