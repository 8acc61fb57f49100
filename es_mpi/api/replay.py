"""Rebuilds any generation's state from a log's scalars, with the very step that training took."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from es_mpi.config.compose import compose_strategy
from es_mpi.config.schema import Config
from es_mpi.core import RunError, Samples, State, score
from es_mpi.runs.logs import check_noise
from es_mpi.search.advance import Goal, advance, first_state
from es_mpi.search.strategy import Strategy
from es_mpi.storage.packed import has_checksum
from es_mpi.storage.reader import Log
from es_mpi.storage.records import Scored, read_episodes, reward_figures


def _agrees(logged: float, expected: float, size: float) -> bool:
    """But for rounding: numpy's sums may differ between machines in their last bits."""
    return bool(np.isclose(logged, expected, rtol=0, atol=1e-13 * size, equal_nan=True))


class Replay:
    def __init__(self, log: Log, config: Config) -> None:
        self._log, self._config = log, config
        self._last = log.checkpoint.state
        self._latest: State | None = None

    @cached_property
    def strategy(self) -> Strategy:
        dim, spaces = len(self._last.params), self._log.attributes["spaces"]
        strategy = compose_strategy(self._config, dim, known=self._log.known, spaces=spaces)
        check_noise(self._log, strategy.sampler.fingerprint())
        return strategy

    def _first(self) -> State:
        return first_state(self.strategy, *self._log.start())

    def _parted(self, generation: int, how: str) -> RunError:
        return RunError(f"{self._log.path}: generation {generation}: {how}")

    def _steps_after(self, state: State, stop: int) -> Iterator[tuple[Samples, State]]:
        """Raises `RunError` at the first generation where the log and its replay part."""
        logged, strategy = self._log.generations, self.strategy
        goal = Goal(self._config.problem.sense, self._log.attributes["survival_bonus"])
        for samples in self._log.samples(state.generation, stop):
            row = state.generation
            if samples.checksum() != logged["sample_checksum"][row]:
                raise self._parted(row + 1, f"its samples (row {row}) are not those that were written")
            state = advance(strategy, state, samples, goal)
            if not has_checksum(state, logged["checksum"][row]):
                raise self._parted(row + 1, "the rebuilt parameters differ from the run's")
            yield samples, state

    def state(self, generation: int) -> State:
        """It goes on from the state last asked for, so walking through a run takes one pass."""
        if generation == self._last.generation:
            return self._last
        state = self._latest if self._latest and self._latest.generation <= generation else self._first()
        for _, later in self._steps_after(state, generation):
            state = later
        self._latest = state
        return state

    def walk(self) -> Iterator[tuple[State, Samples | None]]:
        """Every state, with the samples that were drawn from it. The last has none."""
        state = self._first()
        for samples, later in self._steps_after(state, self._last.generation):
            yield state, samples
            state = later
        yield state, None

    def verify(self) -> None:
        """Raises `RunError`, naming the first generation at fault, unless the scalars rebuild all that the
        log stores."""
        rows = {int(generation): row for row, generation in enumerate(self._log.evaluated)}
        first = state = self._first()
        with np.errstate(all="ignore"):
            self._check_stored(first, rows.get(0))
            for samples, state in self._steps_after(first, self._last.generation):
                self._check_figures(state.generation, samples)
                self._check_stored(state, rows.get(state.generation))
        if state.checksum() != self._last.checksum():
            raise self._parted(state.generation, "/memory differs from the rebuilt one")

    def _check_figures(self, generation: int, samples: Samples) -> None:
        logged, row, episodes = self._log.generations, generation - 1, samples.episodes
        figures = reward_figures(episodes)
        figures["steps"] = (logged["steps"][row - 1] if row else 0) + episodes["steps"].sum()
        size = max(abs(figures["reward_min"]), abs(figures["reward_max"]))
        for name, expected in figures.items():
            scale = size if name in ("reward_mean", "reward_std") else 0
            if logged[name][row] != expected and not _agrees(logged[name][row], expected, scale):
                raise self._parted(generation, f"/generations/{name} does not follow from its samples")

    def _check_stored(self, state: State, evaluation: int | None) -> None:
        """The evaluation and the policies that the log holds of this generation."""
        log, mean = self._log, np.nan
        if evaluation is not None:
            row = {f"evaluations/{name}": column[evaluation] for name, column in log.evaluations.items()}
            episodes, mean = read_episodes(row, "evaluations"), log.scores[evaluation]
            size = np.abs(episodes["reward"][episodes["failed"] == 0]).max(initial=0)
            if not _agrees(mean, score(episodes, self._config.problem.sense), size):
                raise self._parted(state.generation, "/evaluations/mean does not follow from its episodes")
        best, candidate = log.checkpoint.best, log.checkpoint.candidate
        for group, kept in (("", self._last), ("/best", best), ("/candidate", candidate)):
            if kept is None or kept.generation != state.generation:
                continue
            if isinstance(kept, Scored) and self._is_known(kept):
                continue
            sample = kept.sample if isinstance(kept, Scored) else -1
            params = state.params if sample < 0 else self.strategy.ask(state)[sample]
            if not (np.array_equal(kept.params, params) and np.array_equal(kept.moments, state.moments)):
                raise self._parted(
                    state.generation, f"{group}/params or its normalizer differs from the rebuilt one"
                )
            if isinstance(kept, Scored) and kept.reward != self._measured(kept, mean):
                raise self._parted(state.generation, f"{group}/reward is not the score that was measured")

    def _is_known(self, kept: Scored) -> bool:
        """Whether it is a call from before the first generation."""
        known = self._log.known
        if kept.identity != (0, -1) or not len(known.values):
            return False
        there = (known.params == kept.params).all(axis=1)
        return bool((there & ((known.values == kept.reward) | self._log.checkpoint.noisy)).any())

    def _measured(self, kept: Scored, evaluation: float) -> float | None:
        """The score that the log's tables give for it."""
        if kept.episodes and self._log.checkpoint.noisy:
            own = [
                row.mean for row in self._log.confirmations if row.judged and row.policy == kept.generation
            ]
            return kept.reward if kept.reward in own else None
        if kept.sample < 0:
            return evaluation
        return next(self._log.samples(kept.generation, kept.generation + 1)).episodes["reward"][kept.sample]
