"""One generation: ask, evaluate in batches, allreduce once, tell. `training/loop.py` repeats it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from es_mpi.config.schema import Config
from es_mpi.core import RunError, Samples, State, seeds
from es_mpi.isolation.failures import Failures
from es_mpi.parallel.mpi import World
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.search.advance import Goal, advance
from es_mpi.search.results import Results
from es_mpi.search.strategy import Strategy
from es_mpi.storage.records import Checkpoint
from es_mpi.supervision.finished_work import FinishedWork
from es_mpi.supervision.stopping import StopRequest
from es_mpi.supervision.watchdog import Watchdog


@dataclass(frozen=True)
class Generation:
    config: Config
    strategy: Strategy
    problem: Problem
    failures: Failures
    goal: Goal
    world: World
    stop: StopRequest
    watchdog: Watchdog
    finished: FinishedWork
    results: Results
    clock_zero: float
    """When the run would have begun, had it never been stopped."""

    def ask(self, checkpoint: Checkpoint) -> Slots:
        """The population: lazy, and the same on every rank."""
        state, results, settings = checkpoint.state, self.results, self.config.problem
        population = self.strategy.ask(state)
        results.seed_index = population.seed_index
        return Slots(
            points=population.points,
            seeds=population.episode_seeds(settings.episodes),
            normalizer=from_moments(state.moments),
            cap=settings.training_cap(checkpoint.steps, checkpoint.sample_steps),
            evaluation=False,
            stats_row=results.stats_row,
            observation_stats=results.observation_stats,
            episodes=results.episodes,
            seed_index=population.sample_seed_index,
        )

    def evaluation(self, state: State) -> Slots:
        """The unperturbed parameters, on fresh seeds."""
        fresh = seeds.evaluation_seeds(self.config.seed, state.generation, self.config.eval.episodes)
        slots = Slots.scoring(state.params, from_moments(state.moments), fresh, self.results.evaluation)
        return replace(slots, metrics=[])

    def evaluate(self, state: State, work: list[Slots]) -> int:
        """Fill `results` on every rank. Returns the highest vote to stop: unless 0, they are incomplete."""
        results, world, watchdog = self.results, self.world, self.watchdog

        def evaluate_batches() -> None:
            for slots, start, stop in self.finished.remaining(state, self._claim(work)):
                watchdog.begin(slots.seed_index[start])
                batch = self.failures.guard(self.problem.evaluate, slots, start, stop)
                watchdog.end(sum(batch.episodes["steps"].tolist()))

        results.words.fill(0)
        began = time.perf_counter()
        with world.alone():
            try:
                self.stop.run_unless_stopped(evaluate_batches)
            finally:
                self.finished.write(state)
        now = time.perf_counter()
        times = now - began, now - self.clock_zero, watchdog.expected
        results.reports[world.rank] = (state.checksum() if world.size > 1 else 0, self.stop.vote, *times)
        results.with_metrics[0] = bool(work and work[0].metrics)
        world.allreduce(results.words)  # the only collective, but for metrics and the reasons of failures

        checksums, votes, _, _, longest = zip(*results.reports.tolist(), strict=True)
        watchdog.hear(max(longest))
        if len(set(checksums)) > 1:
            stray = next(rank for rank, checksum in enumerate(checksums) if checksum != checksums[0])
            raise RunError(
                f"the parameters on {world.name(stray)} differ from those on rank 0 after generation "
                f"{state.generation}. All ranks need the same software and the same kind of CPU"
            )
        return max(votes)

    def _claim(self, work: list[Slots]) -> Iterator[tuple[Slots, int, int]]:
        """This rank's batches. They are numbered through the work, in its order."""
        cuts = []
        for slots in work:
            size = self.problem.batch_size(len(slots), self.world.size, slots.evaluation)
            cuts.append((slots, range(0, len(slots), size)))
        for number in self.world.claim(sum(len(starts) for _, starts in cuts)):
            for slots, starts in cuts:
                if number < len(starts):
                    yield slots, starts[number], min(starts[number] + starts.step, starts.stop)
                    break
                number -= len(starts)

    def tell(self, checkpoint: Checkpoint, samples: Samples) -> Checkpoint:
        """The same on every rank, the clock included: it is read from the reports."""
        episodes = samples.episodes
        return replace(
            checkpoint,
            state=advance(self.strategy, checkpoint.state, samples, self.goal),
            steps=checkpoint.steps + int(episodes["steps"].sum()),
            failed=checkpoint.failed + int(np.count_nonzero(episodes["failed"])),
            sample_steps=int(samples.perturbed["steps"].sum()) / samples.perturbed.size,
            seconds=max(self.results.reports["clock"].tolist()),
        )
