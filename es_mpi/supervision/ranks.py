"""The ranks of a run: they share out batches, and a stop, a hang or a crash loses no finished one."""

import os
import time
from collections.abc import Iterator, Sequence

from es_mpi.core import RunError, State
from es_mpi.isolation.failures import Failures
from es_mpi.parallel.mpi import World
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.runs.ranks import Ranks
from es_mpi.search.results import Results
from es_mpi.supervision.finished_work import Claimed, FinishedWork
from es_mpi.supervision.stopping import Stop, StopRequest, reason_for
from es_mpi.supervision.watchdog import Watchdog

MOST_SHARED_WORDS = 2**20
"""For each rank. An episode with more weights than that allows takes too long to copy."""


class SupervisedRanks(Ranks):
    def __init__(
        self,
        world: World,
        stop: StopRequest,
        watchdog: Watchdog,
        failures: Failures,
        finished: FinishedWork,
    ) -> None:
        self.world, self.stop, self.watchdog = world, stop, watchdog
        self.failures, self.finished, self.size = failures, finished, world.size
        self._clock_zero = time.perf_counter()
        self.until_allreduce = 0.0
        """The seconds from the start of the latest `evaluate` to the end of its `allreduce`."""
        self._helped: Problem | None = None
        self._helping_seconds = 0.0

    def share_episodes(self, problem: Problem) -> None:
        """From now on the ranks of a node finish each other's episodes, if the problem can."""

        def wait() -> None:
            self.watchdog.excuse()  # were a neighbour frozen, the blame would be its own
            os.sched_yield()

        words = problem.shared_words
        if memory := self.world.node_memory(words if words <= MOST_SHARED_WORDS else 0):
            problem.share_episodes(memory, wait)
            self._helped = problem

    def _help_out(self) -> bool:
        began = time.perf_counter()
        if self.stop.vote or not (self._helped and self._helped.help_out()):
            return False
        self._helping_seconds += time.perf_counter() - began
        return True

    def set_clock(self, seconds: float) -> None:
        """To those that earlier launches have trained for."""
        self._clock_zero = time.perf_counter() - seconds

    def evaluate(self, problem: Problem, state: State, work: Sequence[Slots], results: Results) -> None:
        def evaluate_batches() -> None:
            for slots, start, stop in self.finished.remaining(state, self._claim(problem, work)):
                self.watchdog.begin(slots.seed_index[start])
                batch = self.failures.guard(problem.evaluate, slots, start, stop)
                self.watchdog.end(sum(batch.episodes["steps"].tolist()))
                if batch.fallback_steps and not slots.evaluation:
                    results.fallback_steps += batch.fallback_steps

        results.words.fill(0)
        self._began = time.perf_counter()
        with self.world.alone():
            try:
                self.stop.run_unless_stopped(evaluate_batches)
            finally:
                self.finished.write(state)

    def _claim(self, problem: Problem, work: Sequence[Slots]) -> Iterator[Claimed]:
        """This rank's batches. They are numbered through the work, in its order."""
        cuts = []
        for slots in work:
            size = problem.batch_size(len(slots), self.size, slots.evaluation)
            starts: Sequence[int] = range(0, len(slots), size)
            cuts.append(
                (
                    slots,
                    [each for each in starts if each not in slots.spared] if slots.spared else starts,
                    size,
                )
            )
        for number in self.world.claim(sum(len(starts) for _, starts, _ in cuts)):
            for slots, starts, size in cuts:
                if number < len(starts):
                    yield slots, starts[number], min(starts[number] + size, len(slots))
                    break
                number -= len(starts)

    def allreduce(self, state: State, work: Sequence[Slots], results: Results) -> None:
        """Raises `Stop` on every rank if any has voted for it: the results are then incomplete."""
        world, now = self.world, time.perf_counter()
        # Help comes after a rank's report, so it counts in the next.
        busy, self._helping_seconds = now - self._began + self._helping_seconds, 0.0
        times = busy, now - self._clock_zero, self.watchdog.expected
        results.reports[world.rank] = (state.checksum() if world.size > 1 else 0, self.stop.vote, *times)
        results.with_metrics[0] = any(slots.metrics for slots in work)
        world.allreduce(results.words, self._help_out)
        self.until_allreduce = time.perf_counter() - self._began

        checksums, votes, _, _, longest = zip(*results.reports.tolist(), strict=True)
        self.watchdog.hear(max(longest))
        if len(set(checksums)) > 1:
            stray = next(rank for rank, checksum in enumerate(checksums) if checksum != checksums[0])
            raise RunError(
                f"the parameters on {world.name(stray)} differ from those on rank 0 after generation "
                f"{state.generation}. All ranks need the same software and the same kind of CPU"
            )
        if any(votes):
            raise Stop(reason_for(max(votes)))
        for slots in work:  # these have no fixed size, and most generations have neither
            if slots.metrics is not None and results.with_metrics[0]:
                slots.metrics = [part for parts in world.gather(slots.metrics) for part in parts]
            if self.failures.skip and slots.episodes["failed"].any():
                of_ranks = world.gather(slots.reasons)
                slots.reasons = dict(sorted(pair for reasons in of_ranks for pair in reasons.items()))
