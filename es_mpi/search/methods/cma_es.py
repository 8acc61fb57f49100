"""CMA-ES with an active update and diagonal decoding, and restarts that double the population.

A generation has at most `size` samples, so a population may take several: after r restarts 2^r, and with a
surrogate as many as it takes to trust the model. An *outcome* is a row: a sample's fitness, then its
constraints and equalities.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from es_mpi.core import Floats, InputError, Ints, Mask, RunError, State, StrategyState
from es_mpi.core.jit import kernel
from es_mpi.search.detours import CLOSER, FAR, Detours
from es_mpi.search.distribution import Distribution, rates
from es_mpi.search.folding import fold, unfold
from es_mpi.search.lagrangian import Lagrangian
from es_mpi.search.linalg import dot, weighted_gram
from es_mpi.search.named import Named
from es_mpi.search.normal import Normal
from es_mpi.search.orthogonal import Orthogonal
from es_mpi.search.restarts import AUTO_RESTARTS, NOTHING, End, Ending, Progress, Referee
from es_mpi.search.strategy import Coordinates, Method, Need, Sequential, Setup
from es_mpi.search.surrogate import TRUSTED, Archive, Model, kendall

MAX_DIM = 500
SHRINK, MOST_FAILURES = 0.25, 15
"""σ shrinks by this after a population with no finite value. After so many in a row, the run fails."""
GROW = 2.0
"""σ grows by this after a population whose values are all equal."""
MOST_MISSES = 3
"""After so many populations that the surrogate could not rank, it is not used until it ranks one again."""
_OWN_STEPS = "it takes steps of its own. For an optimizer, set search.method = ars or snes"


@kernel
def _limited(
    sigma: Floats,
    mean: Floats,
    first: Floats,
    most: Floats,
    integer: Mask,
    least_integer: float,
    counts: Mask,
) -> tuple[Floats, float]:
    limited, step = first.copy(), 0.0
    for j in range(len(sigma)):
        least = least_integer if integer[j] else 1e-16 * abs(mean[j]) + 1e-300  # any less would move no bit
        if most[j]:
            limited[j] = min(max(sigma[j], least), most[j])
            if counts[j] and limited[j] > 100 * least:
                step = max(step, limited[j] / first[j])
    return limited, step


@dataclass
class Descent(Named):
    """Its points are not folded into the bounds yet."""

    start: Floats
    """Where each restart begins."""
    best_sample: Floats
    bests: Floats
    """The best fitness of each of the last populations."""
    outcomes: Floats
    """Of the population in hand."""
    draw: int
    """The number of the first draw of its directions."""
    wanted: int
    """How many of its samples are called before the model is asked."""
    told: int = 0
    """How many have been."""


@dataclass
class Search:
    """All of the state, while a generation is told."""

    normal: Distribution
    descent: Descent
    progress: Progress
    detours: Detours | None
    archive: Archive | None
    lagrangian: Lagrangian | None

    def save(self) -> StrategyState:
        return {name: each for part in vars(self).values() if part for name, each in part.save().items()}

    def merit(self, outcomes: Floats) -> Floats:
        """What samples are ranked by."""
        if not (self.lagrangian or self.archive):
            return outcomes[:, 0]
        merit = self.lagrangian.merit(outcomes) if self.lagrangian else outcomes[:, 0]
        return np.where((outcomes[:, 0] > NOTHING) & np.isfinite(merit), merit, NOTHING)


class CmaEs(Sequential):
    methods: ClassVar = {
        "cma-es": Method(
            {
                "sampler": "orthogonal",
                "estimator": "antithetic",
                "shaping": "rank",
                "directions": "auto",
                "sigma": 0.3,
            },
            {"kind": "sgd", "step_size": 1.0},
        )
    }
    needs: ClassVar = {
        "search.sampler": Need(("orthogonal", "gaussian"), "it learns from Gaussian samples"),
        "search.estimator": Need(("antithetic", "one-point"), "it has no use for the centre's value"),
        "search.shaping": Need(("rank",), "it weighs the samples by their order alone"),
        "search.schedule": Need(("constant",), "it adapts σ itself"),
        "optimizer.kind": Need(("sgd",), _OWN_STEPS),
        "optimizer.step_size": Need((1,), _OWN_STEPS),
        "optimizer.weight_decay": Need((0,), _OWN_STEPS),
        "optimizer.schedule": Need(("constant",), _OWN_STEPS),
    }
    own_settings = ("search.restarts", "search.surrogate", "search.tolerance")
    max_dim = MAX_DIM
    handles_constraints = True
    sampler: Normal

    @staticmethod
    def auto_directions(dim: int, sides: int) -> int:
        return -(-(4 + int(3 * math.log(dim))) // sides)

    def __init__(self, setup: Setup) -> None:
        n = setup.dim
        if n > MAX_DIM:
            raise InputError(
                f"cma-es learns a d × d matrix, and takes at most {MAX_DIM} parameters, not {n:,}. "
                "Set search.method = snes"
            )
        super().__init__(setup, Normal(setup.seed, n, setup.node, orthogonal=setup.sampler is Orthogonal))
        if self.size < 4:
            raise InputError("cma-es needs at least 4 samples in a generation: raise search.directions")
        self._sides, self._layout = len(self.estimator.signs), setup.known.layout
        box = setup.coordinates or Coordinates.unbounded(n)
        slack = np.where(
            box.integer, 0.499, 0.0
        )  # so that the first and last integers are as wide as the rest
        most = (box.upper + slack) / 3 - (box.lower - slack) / 3
        self._first, self._wide = (
            np.minimum(setup.sigma.first * each, np.where(most > 0, most, np.inf))
            for each in (box.scale, box.wide)
        )
        margin = np.where(box.integer, 0.1, np.minimum(0.15 * most, self._first / 5))
        self._box = np.array([box.lower - slack, box.upper + slack, margin])
        self._last: tuple[tuple[int, int], Floats, Floats, Floats] | None = None
        self._real = ~box.integer & (box.groups < 0)
        self._most, self._integer, self._groups = most, box.integer, box.groups

    def start(self, params: Floats) -> StrategyState:
        origin, known = unfold(params, self._box), self.setup.known
        detours = Detours.first(params, self._groups) if self.setup.revision > 1 else None
        search = self._descent(origin, origin, self._first, Progress(), detours, draw=0)
        if len(known.values):
            outcomes = self._outcomes(known.values, known.outputs)
            self._remember(search, known.params, outcomes)
        if search.archive and len(known.values) == 1:  # so that a trial call alone changes no sample
            search.archive.archived = 0
        return search.save()

    def _descent(
        self,
        start: Floats,
        mean: Floats,
        sigma: Floats,
        progress: Progress,
        detours: Detours | None,
        draw: int,
    ) -> Search:
        n, population, layout = len(start), self.size << progress.restarts, self._layout
        columns = 1 + len(layout.constraints) + len(layout.equalities)
        normal, bests = Distribution.around(mean, sigma), np.zeros(self._referee(self.size).memory)
        self._limit(normal, self.size, detours)
        return Search(
            normal,
            Descent(start, mean, bests, np.zeros((population, columns)), draw, population),
            progress,
            detours,
            Archive.empty(n, columns, population) if self.setup.surrogate else None,
            Lagrangian.first(len(layout.constraints), columns - 1) if layout.constrained else None,
        )

    def _load(self, saved: StrategyState) -> Search:
        return Search(
            Distribution.load(saved),
            Descent.load(saved),
            Progress.load(saved),
            Detours.load(saved) if self.setup.revision > 1 else None,
            Archive.load(saved) if self.setup.surrogate else None,
            Lagrangian.load(saved) if self._layout.constrained else None,
        )

    def _referee(self, population: int) -> Referee:
        return Referee(self.setup.dim, population, self._layout.constrained, self.setup.tolerance)

    def _limit(self, normal: Distribution, population: int, detours: Detours | None) -> float:
        """Keeps σ within its limits. Gives the largest that can still shrink, as a share of its first."""
        least, counts = (
            rates(len(normal.mean), population).least_integer,
            self._real if detours else ~self._integer,
        )
        normal.sigma, step = _limited(
            normal.sigma, normal.mean, self._first, self._most, self._integer, least, counts
        )
        return step

    def _draw(self, first: int, population: int) -> Floats:
        """The directions of a population, from a draw for each generation that it would fill."""
        draws = [self.sampler.draw(first + each, self.directions) for each in range(population // self.size)]
        return self.sampler.directions(np.concatenate(draws))

    def _fold(self, search: Search, unfolded: Floats) -> Floats:
        points, detours = fold(unfolded, self._box), search.detours
        return np.where(self._groups < 0, points, detours.held) if detours and detours.held.any() else points

    def _population(self, search: Search) -> tuple[Floats, Floats]:
        """Its directions, and its samples before folding. The last is kept, as each generation asks again."""
        normal, archive, key = (
            search.normal,
            search.archive,
            (search.descent.draw, len(search.descent.outcomes)),
        )
        if self._last is None or self._last[0] != key or self._last[1] is not normal.sigma:
            z = self._draw(*key)
            self._last = key, normal.sigma, z, normal.samples(z, self._sides)
        z, unfolded = self._last[2:]
        return z, np.concatenate(
            [unfolded[:-1], archive.injected[None]]
        ) if archive and archive.injects else unfolded

    def _next(self, search: Search) -> tuple[Ints, Floats]:
        """The samples of this generation: their numbers in the population, and their points."""
        told, stop = search.descent.told, min(search.descent.wanted, search.descent.told + self.size)
        numbers = search.archive.queue[told:stop] if search.archive else np.arange(told, stop)
        return numbers, self._fold(search, self._population(search)[1][numbers])

    def propose(self, state: State) -> Floats:
        return self._next(self._load(state.strategy_state))[1]

    @staticmethod
    def wanted(strategy_state: StrategyState, size: int) -> int:
        return min(int(strategy_state["wanted"] - strategy_state["told"]), size)

    def _outcomes(self, fitness: Floats, outputs: Floats) -> Floats:
        if not self._layout.constrained:
            return fitness[:, None]
        conditions = np.where(fitness[:, None] > NOTHING, outputs[:, self._layout.conditions], 0.0)
        return np.concatenate([fitness[:, None], conditions], axis=1)

    def _feasible_fitness(self, outcomes: Floats) -> Floats:
        if not self._layout.constrained:
            return outcomes[:, 0]
        return np.where(self._layout._replace(residuals=1).feasible(outcomes), outcomes[:, 0], NOTHING)

    def _remember(self, search: Search, points: Floats, outcomes: Floats) -> None:
        fitness = self._feasible_fitness(outcomes)
        if search.detours and fitness.max() > search.detours.champion_fitness:
            search.detours.champion, search.detours.champion_fitness = points[fitness.argmax()], fitness.max()
        if search.archive:  # the best goes in as the newest
            order = (-outcomes[:, 0]).argsort(kind="stable")[: np.count_nonzero(outcomes[:, 0] > NOTHING)]
            search.archive.add(points[order], outcomes[order])

    def learn(self, state: State, fitness: Floats, outputs: Floats) -> tuple[Floats, StrategyState]:
        search = self._load(state.strategy_state)
        descent, archive = search.descent, search.archive
        if search.progress.finished:
            return state.params, state.strategy_state
        (numbers, points), outcomes = self._next(search), descent.outcomes.copy()
        outcomes[numbers] = self._outcomes(fitness, outputs)
        self._remember(search, points, outcomes[numbers])
        descent.told += len(numbers)
        model, ranked_by = None, outcomes
        if descent.told == descent.wanted:
            called = archive.queue[: descent.told] if archive else np.arange(descent.told)
            z, unfolded = self._population(search)
            if search.lagrangian and (sound := called[outcomes[called, 0] > NOTHING]).size:
                # Penalties that start too low may lead to a point where the violation is least only locally.
                in_vain = search.progress.restarts * (search.progress.record == NOTHING)
                search.lagrangian.scale_to(outcomes[sound], 10.0 * 100**in_vain)
            if archive and archive.archived:
                model, ranked_by = self._consult(search, archive, outcomes, self._fold(search, unfolded))
        if descent.told < descent.wanted:
            descent.outcomes = outcomes
            return state.params, search.save()

        fitness = np.full(len(outcomes), NOTHING)
        fitness[called] = self._feasible_fitness(outcomes[called])
        if fitness.max() > search.progress.best:
            descent.best_sample = unfolded[fitness.argmax()]
        end = self._iterate(search, z, ranked_by, float(fitness.max()), state.generation)
        descent.draw, descent.told = descent.draw + len(outcomes) // self.size, 0
        # While a restart is behind, the parameters stay at the best optimum so far.
        params = self._fold(search, search.normal.mean[None])[0] if search.progress.leads else state.params
        if end:
            search = self._after(search, end)
        elif archive:
            self._plan(search, archive, model)
        return params, search.save()

    def _consult(
        self, search: Search, archive: Archive, outcomes: Floats, points: Floats
    ) -> tuple[Model, Floats]:
        """The model, and the outcomes to rank by. Unless it is trusted, it wants 50% more calls."""
        descent, population = search.descent, len(points)
        merit = search.merit(archive.archived_outcomes[: archive.archived])
        model, told = archive.fit(merit), descent.told
        latest = min(archive.archived, int(max(15, min(1.2 * told, 0.75 * population))))
        tau = kendall(merit[:latest], search.merit(model.predict(archive.archived_points[:latest])))
        if told == population:
            archive.misses = 0 if tau >= TRUSTED else archive.misses + 1
            return model, outcomes
        called, rest, predicted = archive.queue[:told], archive.queue[told:], model.predict(points)
        if not np.isfinite(predicted).all() or (outcomes[called, 0] == NOTHING).any():
            descent.wanted = population  # a model does not know where calls fail
        elif tau < TRUSTED:
            descent.wanted = min(told + math.ceil(told / 2), population)
            archive.queue = np.append(called, rest[(-search.merit(predicted[rest])).argsort(kind="stable")])
        else:
            archive.misses = 0
            predicted[:, 0] += outcomes[called, 0].max() - predicted[called, 0].max()
        return model, predicted

    def _plan(self, search: Search, archive: Archive, model: Model | None) -> None:
        """Puts the model's optimum in the next population, and its favourites first in the queue."""
        population, archive.injects = len(archive.queue), False
        archive.queue, search.descent.wanted = np.arange(population), population
        if model is None or search.progress.failures or archive.misses >= MOST_MISSES:
            return
        if not search.lagrangian:
            optimum = unfold(np.clip(model.optimum(), self._box[0], self._box[1]), self._box)
            z = search.normal.direction_of(optimum)
            # Once the best call is at the optimum, calling there again would teach the model nothing.
            moved = (optimum - unfold(model.centre, self._box)) / search.normal.sigma
            if np.isfinite(optimum).all() and dot(z, z) > 1e-30 and dot(moved, moved) > 1e-12:
                archive.injected, archive.injects = optimum, True
        if self.setup.thrifty:
            merit = search.merit(model.predict(self._fold(search, self._population(search)[1])))
            archive.queue, search.descent.wanted = (-merit).argsort(kind="stable"), 1 + population // 50

    def _iterate(
        self, search: Search, z: Floats, outcomes: Floats, best: float, generation: int
    ) -> End | None:
        normal, descent, progress, merit = (
            search.normal,
            search.descent,
            search.progress,
            search.merit(outcomes),
        )
        order, direction = (-merit).argsort(kind="stable"), np.arange(len(merit)) // self._sides
        injects = bool(search.archive and search.archive.injects)
        if search.archive and injects:
            z, direction[-1] = np.vstack([z, normal.direction_of(search.archive.injected)]), len(z)
        sound = order[merit[order] > NOTHING]
        progress.failures = 0 if len(sound) else progress.failures + 1
        if progress.failures == MOST_FAILURES:
            if progress.record_ending != Ending.NONE and self.setup.revision > 1:
                return End(Ending.HOPELESS, progress.best, 0.0)
            raise RunError(
                f"generation {generation + 1} has no finite value, and nor had the {MOST_FAILURES - 1} "
                "populations before it, each closer than the last to "
                + ("the best point" if progress.iterations else "the start. Start where the value is finite")
            )
        if not len(sound):
            normal.mean, normal.sigma = descent.best_sample, SHRINK * normal.sigma
        elif merit[order[0]] == merit[order[-1]]:
            normal.sigma = GROW * normal.sigma
        else:
            normal.update(z, direction, merit, order, progress.iterations + 1)
        step = self._limit(normal, len(merit), search.detours)
        if not len(sound):
            return None
        lags = False
        if search.lagrangian:
            top, feasible = merit[sound[0]], max(best, progress.best)
            lags = top - feasible > max(1000 * (top - merit[sound[len(sound) // 2]]), 1e-7 * abs(top), 1e-9)
            weights = rates(len(normal.mean), len(merit)).weights[0, : len(sound)]
            search.lagrangian.update(outcomes[sound], weights, z.shape[1], lags)
        # An injected optimum may stand still while the search has far to go.
        ranked = merit[sound[sound < len(merit) - 1] if injects and len(sound) > 1 else sound].tolist()
        descent.bests, referee = np.append(descent.bests[1:], ranked[0]), self._referee(len(merit))
        end = referee.count(progress, best, descent.bests[-referee.memory :].tolist(), ranked, step)
        return None if lags and end and end.ending in (Ending.FLAT, Ending.SETTLED) else end

    def _after(self, search: Search, end: End) -> Search:
        """The next descent, if there is one."""
        descent, detours, before, restarts = (
            search.descent,
            search.detours,
            search.progress,
            self.setup.restarts,
        )
        # Penalties grow along with a value that has no bound, so that it seems to stagnate.
        runs_away = (
            min((search.normal.sigma / self._wide).max(), abs(descent.bests[-1]) / (before.first_spread or 1))
            > 1e9
        )
        if end.ending == Ending.DIVERGED or (search.lagrangian and runs_away and before.best > NOTHING):
            before.finished, before.record_ending = True, Ending.DIVERGED
            return search
        if detours and end.ending in (Ending.FLAT, Ending.SETTLED) and not search.lagrangian:
            settled_at = float(descent.bests[-1])  # a lucky sample may be far from where it ended
            end = end._replace(level=settled_at) if settled_at < end.level - 10 * end.sameness else end
        progress, last = before.after(end), before.is_last(end, restarts)
        if detours:
            moved = end.level > before.record + end.sameness and restarts is None
            if moved:
                detours.last_restart = (
                    min(before.restarts + 3, AUTO_RESTARTS) if detours.on_detour else AUTO_RESTARTS
                )
            if detours.on_detour:  # it began at the best point, so it is no second opinion
                last = detours.restarts_done and not moved
            last |= restarts is None and before.restarts >= detours.last_restart
            detours.restarts_done = last
            margin = max(10 * end.sameness, 1e-9 * abs(progress.record))
            unexplained = detours.champion_fitness > progress.record + margin
            unexplained &= progress.record_ending != Ending.STAGNATED and end.ending != Ending.STAGNATED
            unfelt, detours.unfelt = detours.unfelt == 1, 0 * detours.unfelt
            if unfelt.any() and abs(end.level - before.record) <= end.sameness:
                mean, sigma = (
                    unfold(detours.champion, self._box),
                    np.where(unfelt, FAR, CLOSER[-1]) * self._first,
                )
                return self._descent(descent.start, mean, sigma, progress, detours, descent.draw)
            idle = self._real & (search.normal.sigma > 1e-3 * self._first)
            if (
                end.ending == Ending.FLAT
                and idle.any()
                and (self._real & ~idle).any()
                and not (unexplained or detours.went_back)
            ):
                detours.went_back = detours.on_detour = True
                detours.unfelt = (idle & (descent.start == 0) & np.isinf(self._box[:2]).all(axis=0)).astype(
                    np.int64
                )
                mean = np.where(idle, descent.start, unfold(detours.champion, self._box))
                return self._descent(
                    descent.start, mean, CLOSER[-1] * self._first, progress, detours, descent.draw
                )
            if share := detours.next(self._groups, unexplained):
                size = np.minimum(self._first, np.where(detours.champion, abs(detours.champion), np.inf))
                mean, sigma = unfold(detours.champion, self._box), self._first if share == 1 else share * size
                return self._descent(descent.start, mean, sigma, progress, detours, descent.draw)
        if last:
            search.progress, progress.finished = progress, True
            return search
        progress.restarts += 1
        sigma = self._wide if progress.restarts % 2 else self._first
        return self._descent(descent.start, descent.start, sigma, progress, detours, descent.draw)

    @staticmethod
    def stop_reason(strategy_state: StrategyState) -> str | None:
        return Progress.load(strategy_state).stop_reason() if strategy_state["finished"] else None

    @staticmethod
    def convergence(strategy_state: StrategyState) -> str | None:
        progress = Progress.load(strategy_state)
        return None if strategy_state.get("on_detour") else progress.convergence()

    def spread(self, state: State) -> tuple[Floats, Floats]:
        """Near a bound, folding narrows a coordinate. Beyond one, it mirrors it."""
        normal = Distribution.load(state.strategy_state)
        middle, above, below = fold(normal.mean + np.outer([0.0, 1.0, -1.0], normal.sigma), self._box)
        sign = np.where(above < below, -1.0, 1.0)
        deviation = np.maximum(abs(above - middle), abs(below - middle))
        return deviation, weighted_gram(np.ones(len(sign)), normal.root * sign)
