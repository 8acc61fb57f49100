"""The `simd` engine as a problem."""

import hashlib
import os
from collections.abc import Callable, Iterator

import numba
import numpy as np

from es_mpi.core import Constants, Episode, Floats, Ints, moments
from es_mpi.core.atomic import NodeMemory
from es_mpi.envs.episodes import GymnasiumProblem
from es_mpi.lanes import driver, totals
from es_mpi.lanes.bench import NONE, Bench, words_per_rank
from es_mpi.lanes.comparison import compare
from es_mpi.lanes.stages import Stages
from es_mpi.policies import traced
from es_mpi.policies.policy import LAYERED_KINDS
from es_mpi.policies.shared_layers import centre_order
from es_mpi.problems.batches import NO_STATS, Batch
from es_mpi.problems.problem import BATCH_FLOATS, Problem
from es_mpi.simd.kernel import native_vector
from es_mpi.tasks.task import Task

STRETCH = 1000
"""The most steps between returns to Python, which is where signals are handled."""
MOST_PARAMETERS = 2**20
"""Each lane holds its own."""
LEAST_BATCH = 8
"""The lanes of AVX2. It is not this CPU's own, since ranks on different kinds must cut the same batches."""


def batch_size(slots: int, ranks: int, dim: int) -> int:
    """A rank's whole share, since lanes stand idle at the end of every batch. One that would take too much
    memory is cut in equal parts, so that no rank gets a part more than the others."""
    share = -(-slots // ranks)
    parts = max(-(-share // max(BATCH_FLOATS // dim, 1)), 1)
    return max(LEAST_BATCH, -(-share // parts))


def at_a_time(precision: str) -> int:
    """The episodes that it takes to fill a rank on this CPU."""
    return max(LEAST_BATCH, native_vector(precision).lanes)


def _mark(*arrays: Floats | None) -> int:
    """Above 0, and the same only for the same values."""
    digest = hashlib.blake2b(b"".join(each.tobytes() for each in arrays if each is not None), digest_size=7)
    return int.from_bytes(digest.digest()) + 1


def _policy_obstacles(problem: GymnasiumProblem) -> Iterator[str]:
    if (kind := problem.architecture.kind) not in LAYERED_KINDS:
        yield f"a {kind} policy does not run in lanes"
    if problem.dim > MOST_PARAMETERS and not problem.architecture.factoring:
        yield f"the policy has more than {MOST_PARAMETERS:,} parameters, and no search.rank"
    if not problem.horizon or problem.horizon > totals.MOST_STEPS:
        yield f"episodes have no limit of at most {totals.MOST_STEPS:,} steps: set problem.horizon"


class LaneProblem(Problem):
    """Raises `Unsupported` unless a trial comes out as in Gymnasium. An episode's result depends only on
    its parameters and seed: not on its lane, its neighbours or the vector's width."""

    engine = "simd"
    noisy = True

    def __init__(self, reference: GymnasiumProblem, task: Task, precision: str) -> None:
        architecture, self._reference, self._task = reference.architecture, reference, task
        self.dim, self.normalized, self.spaces = reference.dim, reference.normalized, reference.spaces
        self.reference_cost = 60 if task.model else 10
        self.horizon, self.trial = reference.horizon, reference.trial
        self._limit = reference.step_limit or 0
        self._factoring = factoring = architecture.factoring
        self.takes_factors = factoring is not None
        self._centre_order = centre_order(factoring) if factoring else None
        obstacles = [*_policy_obstacles(reference), *task.obstacles()]
        self.stages = stages = Stages(task, architecture, native_vector(precision), obstacles)
        compare(stages)
        self.lanes = driver.Lanes(
            stages.calls,
            np.full(stages.vector.lanes, NONE),
            np.full(stages.vector.lanes, NONE),
            np.zeros(driver.NEIGHBOUR + 1, np.int64),
            traced.weight_order(architecture),
            Bench.beside(*stages.episodes),
            *(stages.ports[name] for name in driver.Lanes._fields[6:]),
        )
        # Typing the arguments anew in each call would cost more than a batch of short episodes.
        queue = driver.Queue(NO_STATS, NO_STATS, np.zeros((0, 3), np.int64), 0, 0, 0, NO_STATS, NO_STATS)
        self.drive = driver.drive.compile(tuple(map(numba.typeof, (self.lanes, queue, 0, 0))))  # type: ignore[attr-defined]
        self.drive(self.lanes, queue, driver.STARTING, 0)  # the comparison has left them busy
        # A cart's steps are too cheap for turns to pay.
        self.shared_words = words_per_rank(*stages.episodes) if task.model else 0
        self._wait: Callable[[], None] = os.sched_yield
        self._no_episodes = queue
        """With the `longest` and `mark` of the latest batch, whose ports the lanes still have."""

    def share_episodes(self, memory: NodeMemory, wait: Callable[[], None]) -> None:
        self.lanes, self._wait = self.lanes._replace(bench=Bench.beside(*self.stages.episodes, memory)), wait

    def help_out(self) -> bool:
        before = self.lanes.counts[driver.BORROWED]
        self.drive(self.lanes, self._no_episodes, driver.IDLE, STRETCH)
        return bool(self.lanes.counts[driver.BORROWED] > before)

    @property
    def reference(self) -> Problem:
        return self._reference

    @property
    def constants(self) -> Constants:
        return self._reference.constants

    @property
    def survival_bonus(self) -> float:
        return self._reference.survival_bonus

    def initial_params(self, seed: int) -> Floats:
        return self._reference.initial_params(seed)

    def batch_size(self, slots: int, ranks: int, evaluation: bool) -> int:
        return batch_size(
            slots, ranks, self._factoring.size if self._factoring and not evaluation else self.dim
        )

    def evaluate(self, batch: Batch) -> None:
        (slots, repeats), limit = batch.seeds.shape, min(self._limit, batch.cap or self._limit)
        distinct, start_row = np.unique(batch.seeds, return_inverse=True)
        starts, ordinary = self._task.starts(distinct, batch.training_steps)
        episodes = np.empty((slots * repeats, 3), np.int64)
        episodes[:, 0], episodes[:, 1], episodes[:, 2] = (
            np.arange(len(episodes)) // repeats,
            start_row.ravel(),
            -1,
        )
        stats_row = batch.stats_row.repeat(repeats)
        observed = np.flatnonzero(stats_row >= 0) if self.normalized else stats_row[:0]
        episodes[observed, 2] = np.arange(len(observed))
        stats = np.zeros((len(observed), 1 + 2 * self.normalized))
        episode_totals = np.zeros((len(episodes), len(self.lanes.totals)))

        in_lanes = ordinary[episodes[:, 1]]
        episode_totals[in_lanes] = self._run(batch, starts, episodes[in_lanes], limit, stats)
        for episode in np.flatnonzero(~in_lanes | (episode_totals[:, totals.FOR_PYTHON] != 0)):
            slot, start, row = episodes[episode]
            observed_stats = stats[row] if row >= 0 else None
            result = self._fall_back(batch, slot, int(distinct[start]), observed_stats, limit)
            episode_totals[episode, [totals.RETURN, totals.STEPS, totals.FAILED]] = result
            episode_totals[episode, totals.TERMS :] = [
                self._terms.get(x, 0.0) for x in self.stages.term_names
            ]

        for row, each in zip(stats_row[observed].tolist(), stats, strict=True):
            batch.observation_stats[row] = moments.merge(batch.observation_stats[row], each[None])
        books = episode_totals.reshape(slots, repeats, -1)
        failed = books[..., totals.FAILED] != 0
        # The bits of a blow-up's return would depend on which blocks its neighbours had run.
        books[failed, totals.RETURN :] = np.nan
        batch.report(books[..., totals.RETURN], books[..., totals.STEPS].astype(np.int64), failed)
        if batch.metrics is not None:
            sums = books[:, 0, totals.TERMS :].T
            batch.report_metrics(dict(zip(self.stages.term_names, sums, strict=True)))

    def _fall_back(self, batch: Batch, slot: int, seed: int, stats: Floats | None, limit: int) -> Episode:
        """Runs an episode that the lanes cannot, and leaves its reward's terms in `_terms`."""
        reference = self._reference
        reference.set_training_steps(batch.training_steps)
        reference.metrics = self._terms = dict[str, float]()
        if stats is not None:
            stats[:] = 0.0
        try:
            episode = reference.rollout(batch.point(slot), batch.normalizer, seed, stats, limit)
        finally:
            reference.metrics = None
        batch.fallback_steps += episode.steps
        return episode

    def _groups(self, batch: Batch) -> Iterator[tuple[int, Floats | None, Floats]]:
        """Slots that can run side by side: where they end, the weights that they share, and the lanes' own
        for the whole batch. With `search.rank`, whole points run only beside their equals."""
        params = batch.params
        if not self._factoring:
            yield len(params), None, np.ascontiguousarray(self.stages.architecture.network.weights(params))
        elif batch.centre:
            yield len(params), batch.centre.params, params
        else:
            no_factors = np.zeros((len(params), self._factoring.size))
            for end, point in enumerate(params, start=1):
                if end == len(params) or not np.array_equal(point, params[end]):
                    yield end, point, no_factors

    def _run(self, batch: Batch, starts: Floats, episodes: Ints, limit: int, stats: Floats) -> Floats:
        """Each episode's totals."""
        episode_totals, first = np.zeros((len(episodes), len(self.lanes.totals))), 0
        longest = min(limit, self.horizon or limit) if self.shared_words else 0
        if self.normalized:
            self.stages.ports["normalizer"][:] = batch.normalizer.reshape(-1, 1)
        for end, centre, weights in self._groups(batch):
            if centre is not None:
                with np.errstate(over="ignore"):  # such episodes fail
                    self.stages.ports["centre"].reshape(-1)[: self.dim] = centre[self._centre_order]
            mark = _mark(batch.normalizer, centre) if self.lanes.bench.ranks > 1 else 1
            self._no_episodes = self._no_episodes._replace(longest=longest, mark=mark)
            part = slice(first, first := int(np.searchsorted(episodes[:, 0], end)))
            queue = driver.Queue(
                weights, starts, episodes[part], limit, longest, mark, episode_totals[part], stats
            )
            status = driver.STARTING if len(queue.episodes) else driver.FINISHED
            while status != driver.FINISHED:
                if (status := self.drive(self.lanes, queue, status, STRETCH)) == driver.IDLE:
                    self._wait()
        return episode_totals

    def close(self) -> None:
        self._reference.close()
