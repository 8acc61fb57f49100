"""One generation: ask, evaluate, allreduce, tell. `training/loop.py` repeats it, and so do the studies."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from es_mpi.config.schema import Config
from es_mpi.core import Episodes, Ints, RunError, Samples, State, seeds
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.runs.memo import Memo
from es_mpi.runs.ranks import Ranks
from es_mpi.search.advance import Goal, advance
from es_mpi.search.results import Results
from es_mpi.search.strategy import Strategy
from es_mpi.storage.records import Checkpoint, Scored


class EverySampleFailed(RunError):
    """On every rank. A resume must call them again: the licence server may be back."""


@dataclass(frozen=True)
class Generation:
    config: Config
    strategy: Strategy
    problem: Problem
    goal: Goal
    results: Results
    ranks: Ranks = field(default_factory=Ranks)
    memo: Memo | None = None

    def run(
        self,
        checkpoint: Checkpoint,
        beside: Sequence[Slots] = (),
        review: Callable[[Slots], Checkpoint] | None = None,
    ) -> tuple[Checkpoint, Samples, Slots]:
        """`beside` is evaluated along with the population. `review` sees the results before the update: it
        may choose a new best, or end the run by raising `Stop`."""
        population = self.ask(checkpoint)  # lazy, and the same on every rank
        self.evaluate(checkpoint, [*beside, population])  # an evaluation is often the longest, so it is first
        checkpoint = review(population) if review else checkpoint
        samples = self.results.samples(len(population))
        return self.tell(checkpoint, samples, population), samples, population

    def evaluate(self, checkpoint: Checkpoint, work: Sequence[Slots]) -> None:
        state, memo = checkpoint.state, None if checkpoint.noisy else self.memo
        if memo:
            memo.spare(work)  # no point is called twice
        self.ranks.evaluate(
            self.problem, state, work, self.results
        )  # each takes the batches that it can claim
        self.ranks.allreduce(state, work, self.results)  # scalars; one writer per slot, so the sum is exact
        if memo:
            memo.fill(work)

    def ask(self, checkpoint: Checkpoint) -> Slots:
        state, results, settings = checkpoint.state, self.results, self.config.problem
        population = self.strategy.ask(state)
        results.seed_index = population.seed_index
        return Slots(
            points=population.points,
            seeds=population.episode_seeds(settings.episodes),
            normalizer=from_moments(state.moments),
            cap=settings.training_cap(state.generation, checkpoint.steps, checkpoint.sample_steps),
            evaluation=False,
            stats_row=results.stats_row,
            observation_stats=results.observation_stats,
            episodes=results.episodes[: len(population)],
            training_steps=checkpoint.steps,
            layout=results.layout,
            outputs=results.outputs[: len(population)],
            seed_index=population.sample_seed_index,
            as_factors=self.problem.takes_factors,
        )

    def tell(self, checkpoint: Checkpoint, samples: Samples, population: Slots) -> Checkpoint:
        """Pure, and the same on every rank. Where every sample was skipped, the run goes on only if some
        call has worked and the method can."""
        checkpoint, skipped = (
            replace(checkpoint, calls=checkpoint.calls + population.calls),
            population.reasons,
        )
        if len(skipped) < len(population):
            return self._update(checkpoint, samples)
        if checkpoint.best or checkpoint.closest or not math.isnan(checkpoint.score):
            with suppress(RunError):
                return self._update(checkpoint, samples)
        raise EverySampleFailed(
            f"every one of the {len(skipped):,} samples of generation {checkpoint.state.generation + 1} "
            f"failed. The first {skipped[0]}. To see it in full, resume with problem.on_error=stop"
        )

    def _update(self, checkpoint: Checkpoint, samples: Samples) -> Checkpoint:
        episodes = samples.episodes
        return replace(
            checkpoint,
            state=advance(self.strategy, checkpoint.state, samples, self.goal),  # replay calls it too
            steps=checkpoint.steps + int(episodes["steps"].sum()),
            failed=checkpoint.failed + int(np.count_nonzero(episodes["failed"])),
            sample_steps=int(samples.perturbed["steps"].sum()) / samples.perturbed.size,
            seconds=max(self.results.reports["clock"].tolist()),
        )

    def evaluation(self, state: State) -> Slots:
        """The unperturbed parameters, on fresh seeds."""
        fresh = seeds.evaluation_seeds(self.config.seed, state.generation, self.config.eval.episodes)
        slots = Slots.scoring(state.params, from_moments(state.moments), fresh, self.results.evaluation)
        return replace(slots, metrics=[], layout=self.results.layout, outputs=self.results.evaluation_outputs)

    def score(
        self, state: State, problem: Problem, policies: Sequence[Scored], seeds: Ints, cap: int | None = None
    ) -> Episodes:
        """Each policy on each seed, as policies × seeds. The generation's own results stay as they are."""
        results = Results(self.strategy, len(policies) * len(seeds), 0, self.ranks.size)
        episodes = results.evaluation.reshape(len(policies), len(seeds))
        work = [
            replace(Slots.scoring(policy.params, from_moments(policy.moments), seeds, row), cap=cap)
            for policy, row in zip(policies, episodes, strict=True)
        ]
        self.ranks.evaluate(problem, state, work, results)
        self.ranks.allreduce(state, work, results)
        return episodes
