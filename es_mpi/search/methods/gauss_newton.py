"""Gauss–Newton on finite differences of the residuals, damped as by Levenberg and Marquardt within a trust
region (Moré 1978). Where it stalls, or parameters are integers or choices, CMA-ES takes over.

It works in *rounds*, each a list of points that takes one generation or more. A round either differences the
residuals at x, or tries steps from x. With samples to spare, it tries several radii at once, and differences
at each of those points before it knows which will win. The Jacobian has a row per parameter.
"""

import math
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import ClassVar

import numpy as np

from es_mpi.core import Floats, InputError, Ints, Mask, State, StrategyState, seeds
from es_mpi.core.outputs import Known
from es_mpi.search.linalg import cholesky, combination, dot, eigen, product, solve, weighted_gram
from es_mpi.search.methods.cma_es import MAX_DIM, CmaEs
from es_mpi.search.named import Named
from es_mpi.search.restarts import NOTHING
from es_mpi.search.strategy import Coordinates, Method, Sequential, Setup

SUBSPACE = 250
"""The axes that are differenced at a time, where there are more than `MAX_DIM`."""
TOLERANCE = 1e-10
"""It has converged once a full step promises less than this share of the sum of squares."""
FIRST_STEP, LEAST_STEP, MOST_STEP = 1e-3, 1e-8, 0.3
"""Of a difference, as a share of the parameter's size."""
NEAR_ZERO = 0.03
"""As a share of a parameter's scale."""
PATIENCE = 60
"""It has stalled after so many Jacobians for each parameter."""
WIDEST = 0.7
"""The most radius, unless the model has just proved linear. Longer steps jump into other valleys."""
RETRIES = 4
RUNGS = np.array([float(f"1e{power}") for power in range(-24, 20, 2)])
"""The steps of a ladder, as multiples of the size that was assumed."""
MOST_RESIZES = 4
RADII = (1, 4, 1 / 4, 2, 1 / 2, 16, 1 / 16, 8, 1 / 8, 64, 1 / 64, 1 / 256)
"""Multiples of the trust region's radius, for as many trials as a generation holds."""


class Phase(IntEnum):
    """Logs depend on these values."""

    DIFFERENCES = 0
    TRIALS = 1
    IDLE_AXES = 2
    """Moves the parameters that seem to have no effect, together and far."""
    CMA_ES = 3
    CONVERGED = 4
    STALLED = 5
    LADDER = 6
    """Moves one parameter by every order of magnitude, to find its true size."""


@dataclass
class Fit(Named):
    origin: Floats
    x: Floats
    residuals: Floats
    axes: Ints
    """The coordinates that it moves."""
    jacobian: Floats
    row_errors: Floats
    """How far each of its rows may be off, as a length. 0 before the first differences."""
    steps: Floats
    """Of the differences along `axes`, as shares of their sizes."""
    missing: Ints
    """1 for each row that is still to be measured."""
    last_step: Floats
    bend: Floats
    """What the Jacobian did not foresee of `last_step`: half the second derivative along it."""
    planned: Floats
    """The round's points, of which the first `count` are used."""
    measured: Floats
    """Their residuals. NaN cannot stand in a state, so those of a failed call are `NOTHING`."""
    promised: Floats
    """The gain that each trial promises."""
    least_sizes: Floats
    most_sizes: Floats
    """Of each coordinate. Between the two, its size is its distance from 0."""
    doubted: Ints
    """1 for each row whose differences were not linear, or showed nothing at a value near 0."""
    phase: Phase = Phase.DIFFERENCES
    count: int = 0
    called: int = 0
    trials: int = 0
    with_differences: int = 0
    """The first so many trials bring their differences."""
    knows_residuals: bool = False
    fresh: bool = False
    """Whether the Jacobian was measured at x, and not carried there by a secant update."""
    central: bool = False
    retries: int = 0
    corrections: int = 0
    """Trials in a row that repeated a step with its bend taken into account."""
    radius: float = 1.0
    noise: float = 0.0
    """The length of the residuals' noise or rounding."""
    probes: bool = True
    """Whether the next differences also measure it."""
    spacing: float = 1e-7
    """Of the points that do, as a share of the sizes."""
    most_rank: int = 0
    jacobians: int = 0
    subspaces: int = 0
    quiet: int = 0
    """Subspaces in a row that had nothing to gain."""
    after_cma: bool = False
    first_length: float = 0.0
    """Of the residuals where it began."""
    resizes: int = 0
    resized: bool = False
    """Whether one of the ladders in hand has changed a size."""

    @property
    def cost(self) -> float:
        return dot(self.residuals, self.residuals)

    def rank(self, clearly: float) -> int:
        """The directions whose effect is so many times the error of the differences."""
        scaled = self.jacobian / (clearly * self.row_errors[:, None] + 1e-300)
        return int(np.count_nonzero(eigen(_gram(scaled))[0] > 1))


def _gram(rows: Floats) -> Floats:
    return weighted_gram(np.ones(rows.shape[1]), rows.T.copy())


def _length(vector: Floats) -> float:
    return math.sqrt(dot(vector, vector))


def _lengths(rows: Floats) -> Floats:
    return np.array([_length(row) for row in rows])


class Linear:
    """The linear model of the residuals at x, in units of each parameter's size."""

    def __init__(self, fit: Fit, sizes: Floats, lower: Floats, upper: Floats) -> None:
        self._fit, self._rows = fit, fit.jacobian * sizes[:, None]
        self._below, self._above = ((bound - fit.x)[fit.axes] / sizes for bound in (lower, upper))
        self._gram, self._last = _gram(self._rows), fit.last_step[fit.axes] / sizes
        self._gradient, self._bent = product(self._rows, np.stack([fit.residuals, fit.bend], axis=1)).T
        blocked = np.where(self._gradient > 0, self._below, self._above) == 0
        self._free = ~blocked & (_lengths(fit.jacobian) > fit.row_errors / 10)

    def _damped(self, gradient: Floats, free: Mask, radius: float) -> tuple[Floats, Floats]:
        """The best step within the radius, and the factor of its equations. Newton's method finds λ."""
        gram, damping = self._gram * (free[:, None] & free), 0.0
        for _ in range(30):
            factor = cholesky(gram + np.diag(damping * free), 1e-15)
            step = -solve(factor, (gradient * free)[:, None]).ravel()
            if not (length := _length(step)) > 1.1 * radius:
                break
            damping += (length / radius - 1) * length * length / dot(step, solve(factor, step[:, None])[:, 0])
        return step, factor

    def step(self, radius: float) -> tuple[Floats, float]:
        """A step within the bounds, and the gain that it promises."""
        free, step = self._free.copy(), np.zeros(len(self._free))
        while True:
            fixed = step * ~free
            moved, factor = self._damped(self._gradient + combination(fixed, self._gram), free, radius)
            step = np.clip(fixed + moved, self._below, self._above)
            if not (crossed := free & (step != moved)).any():
                break
            # It stops at the bounds that it meets first, and the other parameters make up for that.
            reach = np.where(crossed, step / moved, np.inf)
            free &= reach > 2 * reach.min()
        change = combination(step, self._rows)
        promised = -dot(change, 2 * self._fit.residuals + change)
        # The last step's bend turns it along a valley (geodesic acceleration, Transtrum and Sethna 2012).
        along = dot(step, self._last) / max(dot(self._last, self._last), 1e-300)
        turn = -along * along * solve(factor, (self._bent * free)[:, None])[:, 0]
        return step + turn if _length(turn) <= 0.75 * _length(step) else step, promised

    def mends(self, radius: float) -> bool:
        """Whether the last step would gain, once turned by its bend."""
        after = self._fit.residuals + self._fit.bend + combination(self.step(radius)[0], self._rows)
        return dot(after, after) < self._fit.cost


class GaussNewton(Sequential):
    methods: ClassVar = {"gauss-newton": Method(*CmaEs.methods["cma-es"])}
    needs, own_settings = CmaEs.needs, CmaEs.own_settings

    @staticmethod
    def auto_directions(dim: int, sides: int) -> int:
        differences = (dim if dim <= MAX_DIM else SUBSPACE) + 3
        return max(CmaEs.auto_directions(dim, sides), -(-differences // sides))

    def __init__(self, setup: Setup) -> None:
        n, layout, sides = setup.dim, setup.known.layout, len(setup.estimator.signs)
        if not layout.residuals:
            raise InputError('gauss-newton needs a function that returns {"residuals": …}')
        directions = CmaEs.auto_directions(n, sides) if setup.thrifty else setup.directions
        self._cma_setup = replace(setup, directions=directions, known=Known(layout))
        self._cma = CmaEs(self._cma_setup) if n <= MAX_DIM else None
        super().__init__(setup, self._cma.sampler if self._cma else None)
        self._box = box = setup.coordinates or Coordinates.unbounded(n)
        self._discrete = box.integer | (box.groups >= 0)
        self._real = np.flatnonzero(~self._discrete & (box.lower < box.upper))
        if self._discrete.any() and not self._cma:
            raise InputError(f"gauss-newton takes integers and choices only among {MAX_DIM} parameters")
        self._tolerance = setup.tolerance or TOLERANCE
        self._jitter = 1 + 0.1 * self._uniform(0, n)
        """Else two terms that start alike would stay alike, at a saddle."""

    def _uniform(self, part: int, count: int) -> Floats:
        return seeds.draw(self.setup.seed, seeds.Stream.GAUSS_NEWTON, part, count) / 2.0**63

    def start(self, params: Floats) -> StrategyState:
        known = self.setup.known
        fit = self._fit_from(known.params[known.values.argmax()] if len(known.values) else params)
        return self._hand_over(fit) if self._discrete.any() or not len(self._real) else fit.save()

    def _fit_from(self, x: Floats, earlier: Fit | None = None) -> Fit:
        """With the sizes of the `earlier` one."""
        m, axes = self.setup.known.layout.residuals, self._subspace(0)
        p, rows = len(axes), max(2 * len(axes) + 4, len(RUNGS), 0 if self.setup.thrifty else self.size)
        per_row = np.zeros(p), np.full(p, FIRST_STEP), np.ones(p, np.int64)
        round_ = np.zeros((rows, len(x))), np.zeros((rows, m)), np.zeros(len(RADII))
        sizes = NEAR_ZERO * self._box.scale, np.full(len(x), -NOTHING), np.zeros(p, np.int64)
        fit = Fit(
            x,
            x,
            np.zeros(m),
            axes,
            np.zeros((p, m)),
            *per_row,
            np.zeros(len(x)),
            np.zeros(m),
            *round_,
            *sizes,
        )
        if earlier:
            fit.origin, fit.least_sizes, fit.most_sizes = (
                earlier.origin,
                earlier.least_sizes,
                earlier.most_sizes,
            )
            fit.residuals, fit.knows_residuals, fit.first_length = (
                earlier.residuals,
                True,
                earlier.first_length,
            )
            fit.after_cma, fit.resizes = earlier.after_cma, earlier.resizes + 1
        self._plan_differences(fit)
        return fit

    def _subspace(self, number: int) -> Ints:
        """Each sweep deals all axes into subspaces, at random."""
        if len(self._real) <= MAX_DIM:
            return self._real
        sweep, place = divmod(number, -(-len(self._real) // SUBSPACE))
        dealt = self._real[self._uniform(2 + sweep, len(self._real)).argsort(kind="stable")]
        return np.sort(dealt.take(np.arange(SUBSPACE) + place * SUBSPACE, mode="wrap"))

    def _sizes(self, fit: Fit, x: Floats) -> Floats:
        """What a step is measured against: a parameter's own size, unless it is near 0."""
        box = self._box
        sizes = np.where(box.logarithmic, 1.0, np.maximum(abs(x), fit.least_sizes))
        return np.minimum(np.minimum(sizes, fit.most_sizes) * self._jitter, box.upper - box.lower)

    def _stencil(self, fit: Fit, x: Floats, rows: Ints) -> Floats:
        """A point for each row, and then a second for central differences. At a bound, both lie inside."""
        axes, lower, upper = fit.axes[rows], self._box.lower, self._box.upper
        step = (
            np.maximum(fit.steps[rows] * self._sizes(fit, x)[axes], 2e-15 * abs(x[axes]))
            * (-1) ** fit.retries
        )

        def inside(offsets: Floats) -> Mask:
            return (lower[axes] <= x[axes] + offsets) & (x[axes] + offsets <= upper[axes])

        step = np.where(inside(step), step, -step)
        offsets = [step, np.where(inside(-step), -step, step / 2)][: 1 + fit.central]
        points = np.tile(x, (len(offsets) * len(axes), 1))
        points[np.arange(len(points)), np.tile(axes, len(offsets))] += np.concatenate(offsets)
        return points

    def _plan(self, fit: Fit, phase: Phase, parts: list[Floats]) -> None:
        points = np.clip(np.vstack(parts), self._box.lower, self._box.upper)
        fit.planned = np.vstack([points, np.zeros((len(fit.planned) - len(points), len(fit.x)))])
        fit.phase, fit.count, fit.called = phase, len(points), 0

    def _plan_differences(self, fit: Fit, rows: Ints | None = None) -> None:
        """x if its residuals are not known, then the stencil, and two points that probe the noise."""
        fit.missing = np.ones(len(fit.axes), np.int64) if rows is None else rows
        parts = [fit.x] * (not fit.knows_residuals) + [self._stencil(fit, fit.x, np.flatnonzero(fit.missing))]
        if fit.probes:
            step = fit.spacing * self._sizes(fit, fit.x) * np.isin(np.arange(len(fit.x)), fit.axes)
            step = np.where(fit.x + 2 * step <= self._box.upper, step, -step)
            parts += [fit.x + step, fit.x + 2 * step]
        self._plan(fit, Phase.DIFFERENCES, parts)

    def _plan_trials(self, fit: Fit, linear: Linear, reach: float) -> bool:
        """`reach` is the length of the undamped step. False if no step promises a gain that would show."""
        stencil = len(fit.axes) * (1 + fit.central)
        room = 1 if self.setup.thrifty else self.size
        full = 0 if fit.probes or len(fit.axes) < len(self._real) else room // (1 + stencil)
        radii = list(dict.fromkeys(min(min(fit.radius, reach) * each, reach) for each in RADII))
        full = min(full, len(radii))
        steps, promised = zip(*map(linear.step, radii[: room - full * stencil]), strict=True)
        if not promised[0] > self._floor(fit) / 10 or _length(steps[0]) < 1e-15:
            return False
        points = np.tile(fit.x, (len(steps), 1))
        points[:, fit.axes] += np.array(steps) * self._sizes(fit, fit.x)[fit.axes]
        # Rounding must not leave a parameter a hair inside the bound at which its step was to end.
        for bound in (self._box.lower, self._box.upper):
            points = np.where(abs(points - bound) <= 1e-14 * abs(points - fit.x), bound, points)
        points, every = np.clip(points, self._box.lower, self._box.upper), np.arange(len(fit.axes))
        self._plan(fit, Phase.TRIALS, [points, *(self._stencil(fit, x, every) for x in points[:full])])
        fit.trials, fit.with_differences = len(points), full
        fit.promised = np.append(promised, np.zeros(len(RADII) - len(points)))
        return True

    def _floor(self, fit: Fit) -> float:
        """The least gain that shows through the noise."""
        noise, (p, m) = fit.noise, fit.jacobian.shape
        return max(2 * noise * math.sqrt(fit.cost / m) + noise * noise * min(p / m, 1), 1e-15 * fit.cost)

    def _take_differences(self, fit: Fit, rows: Ints, points: Floats, measured: Floats) -> Ints:
        """Those rows of the Jacobian, from their stencil. Gives 1 for each that must be measured again."""
        count, axes = len(rows), fit.axes[rows]
        offsets = (points - fit.x)[np.arange(len(points)), np.resize(axes, len(points))].reshape(-1, count, 1)
        slopes = (measured - fit.residuals).reshape(len(offsets), count, -1) / offsets
        bent = _lengths(slopes[0] - slopes[-1]) > 0.3 * _lengths(slopes[0])
        if fit.central:  # the slope at x of the parabola through the three points
            slopes[0] = (offsets[1] * slopes[0] - offsets[0] * slopes[1]) / (offsets[1] - offsets[0])
        failed = (measured[:, 0] == NOTHING).reshape(-1, count).any(axis=0) | ~(_lengths(slopes[0]) < 1e150)
        fit.jacobian, fit.row_errors, fit.steps = fit.jacobian.copy(), fit.row_errors.copy(), fit.steps.copy()
        fit.jacobian[rows] = np.where(failed[:, None], 0.0, slopes[0])
        lengths, steps, sizes = _lengths(fit.jacobian[rows]), fit.steps[rows], self._sizes(fit, fit.x)[axes]
        truncation = np.maximum(steps * steps if fit.central else steps, 1e-7)
        fit.row_errors[rows] = fit.noise / (steps * sizes) + truncation * lengths
        # The best step balances the noise against the curvature, which is taken to go with the size.
        share = fit.noise / np.maximum(lengths * sizes, 1e-300)
        best = 2 * np.sqrt(np.sqrt(share * np.sqrt(share)) if fit.central else share)
        best = np.clip(best, LEAST_STEP, np.minimum(MOST_STEP, 30 * steps))
        fit.doubted, near_zero = fit.doubted.copy(), abs(fit.x[axes]) <= fit.least_sizes[axes]
        fit.doubted[rows] = bent | (near_zero & (lengths <= 10 * fit.row_errors[rows]))
        # A rounded input makes stairs, which also look bent until a step spans many.
        drowned = (bent | (lengths <= fit.row_errors[rows])) & (steps < MOST_STEP)
        best = np.where(drowned, np.minimum(MOST_STEP, 30 * steps), steps if fit.probes else best)
        fit.steps[rows] = np.where(failed, 0.7 * steps, best)
        again = np.zeros(len(fit.axes), np.int64)
        again[rows] = failed | drowned | (fit.central & (best > 10 * steps))
        return again

    def _take_probe(self, fit: Fit, near: Floats, far: Floats) -> None:
        """So close, a second difference is all noise. But rounding shows only where the digits change."""
        if NOTHING in (near[0], far[0]):
            fit.probes, fit.spacing = fit.spacing < 1e-3, 2 * fit.spacing
            return
        fit.noise = min(_length(fit.residuals - 2 * near + far) / math.sqrt(6), 3 * math.sqrt(fit.cost))
        unchanged = np.count_nonzero((near == fit.residuals) | (near == far))
        fit.probes = 2 * int(unchanged) > len(near) and fit.spacing < 1e-4
        fit.spacing *= 100 if fit.probes else 1

    def _after_differences(self, fit: Fit) -> StrategyState:
        points, measured = fit.planned[: fit.count], fit.measured[: fit.count]
        if not fit.knows_residuals:
            if measured[0, 0] == NOTHING:
                fit.retries += 1
                self._plan_differences(fit)
                return fit.save() if fit.retries < 3 else self._hand_over(fit)
            fit.residuals, fit.knows_residuals, points, measured = measured[0], True, points[1:], measured[1:]
        if fit.probes:
            self._take_probe(fit, *measured[-2:])
            points, measured = points[:-2], measured[:-2]
        return self._after_stencil(fit, np.flatnonzero(fit.missing), points, measured)

    def _after_stencil(self, fit: Fit, rows: Ints, points: Floats, measured: Floats) -> StrategyState:
        again = self._take_differences(fit, rows, points, measured)
        fit.first_length = fit.first_length or _length(fit.residuals)
        # A start at 0 tells no size. One that would change the residuals a thousandfold is far too large.
        enough, least = fit.first_length / _lengths(fit.jacobian), fit.least_sizes[fit.axes]
        vast = (1e3 * enough < least) & (abs(fit.x[fit.axes]) < least) & (enough > 0)
        if vast.any() and fit.resizes < MOST_RESIZES and len(again) == len(self._real):
            fit.least_sizes = fit.least_sizes.copy()
            fit.least_sizes[fit.axes[vast]] = NEAR_ZERO * enough[vast]
            return self._fit_from(fit.x, fit).save()
        if again.any() and fit.retries < RETRIES:
            fit.retries += 1
            self._plan_differences(fit, again)
            return fit.save()
        fit.retries, fit.fresh, fit.missing, fit.jacobians = 0, True, again, fit.jacobians + 1
        if self._cma and fit.jacobians > PATIENCE * (len(again) + 1):
            return self._hand_over(fit)
        fit.most_rank = (
            max(fit.most_rank, fit.rank(30)) if self._cma and fit.most_rank < len(again) else fit.most_rank
        )
        return self._go_on(fit)

    def _after_trials(self, fit: Fit) -> StrategyState:
        trials, sizes = fit.trials, self._sizes(fit, fit.x)
        gains = fit.cost - np.minimum(np.square(_lengths(fit.measured[:trials])), -NOTHING)
        has_differences = np.arange(trials) < fit.with_differences
        best = int(np.where(has_differences & (gains > 0), 1.5 * gains, gains).argmax())
        steps = fit.planned[:trials] - fit.x
        lengths = _lengths(steps[:, fit.axes] / sizes[fit.axes])
        step, residuals, ratio = steps[best], fit.measured[best], gains[best] / fit.promised[best]
        unforeseen = residuals - fit.residuals - combination(step[fit.axes], fit.jacobian)
        if fit.fresh and _length(unforeseen) < 1e150:
            fit.last_step, fit.bend = step, unforeseen
        if not gains[best] > 0:
            if not fit.fresh:
                self._plan_differences(fit)
                return fit.save()
            # If the bend is one that the parameters can make up for, the step was not too long.
            linear, radius = self._linear(fit), min(lengths.min(), fit.radius)
            if trials == 1 and fit.corrections < 2 and fit.last_step is step and linear.mends(radius):
                fit.corrections += 1
            else:
                fit.radius, fit.corrections = radius / (2 if ratio > -10 or residuals[0] == NOTHING else 4), 0
            return self._go_on(fit, in_vain=True)

        fit.corrections = 0
        if ratio > 0.75:
            fit.radius = max(
                fit.radius if trials == 1 else 0, lengths[best] * (8 if abs(ratio - 1) < 1e-3 else 2)
            )
        elif fit.fresh:
            fit.radius = lengths[best] / (2 if ratio < 0.25 else 1)
        if abs(ratio - 1) > 0.01:
            fit.radius = min(fit.radius, WIDEST)
        before = fit.cost
        fit.x, fit.residuals, fit.fresh = fit.planned[best], residuals, False
        if has_differences[best]:
            count = len(fit.axes) * (1 + fit.central)
            own = slice(trials + best * count, trials + (best + 1) * count)
            return self._after_stencil(fit, np.arange(len(fit.axes)), fit.planned[own], fit.measured[own])
        if len(fit.axes) < len(self._real):
            return self._next_subspace(fit, quiet=gains[best] < self._tolerance * before)
        if self.setup.thrifty and ratio > 0.5 and gains[best] > 0.1 * before:
            # While that goes well, a secant update (Broyden 1965) stands in for new differences.
            weights = (step / (sizes * sizes))[fit.axes] / (lengths[best] * lengths[best])
            fit.jacobian = fit.jacobian + weights[:, None] * unforeseen
            return self._go_on(fit)
        self._plan_differences(fit)
        return fit.save()

    def _linear(self, fit: Fit, careful: bool = True) -> Linear:
        """With `careful`, a parameter changes its sign only from near 0: a pole often lies there."""
        x, lower, upper = fit.x, self._box.lower, self._box.upper
        if careful:
            far = ~self._box.logarithmic & (abs(x) > fit.least_sizes)
            lower = np.where(far & (x > 0), np.maximum(lower, 0.3 * x), lower)
            upper = np.where(far & (x < 0), np.minimum(upper, 0.3 * x), upper)
        return Linear(fit, self._sizes(fit, x)[fit.axes], lower, upper)

    def _go_on(self, fit: Fit, in_vain: bool = False) -> StrategyState:
        """Tries steps, measures the Jacobian better, or ends. `in_vain`: the last trial gained nothing."""
        step, promised = self._linear(fit, careful=False).step(1e6)
        rounding = 2e-16 * _length(_lengths(fit.jacobian) * fit.x[fit.axes])
        settled = 0 <= promised <= max(self._tolerance * fit.cost, rounding * rounding)
        if in_vain and fit.jacobians == 1 and promised < FIRST_STEP * fit.cost:  # a start at the optimum
            self._plan_differences(fit)
            return fit.save()
        drowned = in_vain and 0 <= promised <= self._floor(fit)
        if not (settled or drowned) and self._plan_trials(fit, self._linear(fit), max(_length(step), 1e-300)):
            return fit.save()
        if fit.fresh and len(fit.axes) < len(self._real):
            return self._next_subspace(fit, quiet=True)
        precise = fit.central or (settled and (fit.row_errors <= 1e-5 * _lengths(fit.jacobian)).all())
        if fit.fresh and precise and (settled or not fit.probes):
            if fit.doubted.any():
                self._plan(fit, Phase.LADDER, [self._ladder(fit)])
                return fit.save()
            return self._end(fit, settled or 0 <= promised <= max(1e-7 * fit.cost, 30 * self._floor(fit)))
        if fit.fresh and not fit.central:
            fit.central = fit.probes = True
            fit.spacing, fit.radius = max(fit.spacing, 1e-5), max(fit.radius, 1.0)
            fit.steps = np.minimum(np.sqrt(fit.steps * np.sqrt(fit.steps)), MOST_STEP)
            fit.bend = np.zeros(len(fit.bend))
        self._plan_differences(fit)
        return fit.save()

    def _ladder(self, fit: Fit) -> Floats:
        """Along the first doubted axis, upwards. Only one near 0 may be larger than was assumed."""
        axis, box = fit.axes[fit.doubted.argmax()], self._box
        x, steps = fit.x[axis], RUNGS * self._sizes(fit, fit.x)[axis]
        sign, room = max((1, box.upper[axis] - x), (-1, x - box.lower[axis]), key=lambda side: side[1])
        useful = (
            (steps > 1e-15 * abs(x)) & (steps <= room) & ((RUNGS <= 1) | (abs(x) <= fit.least_sizes[axis]))
        )
        points = np.tile(fit.x, (max(int(useful.sum()), 1), 1))
        points[: np.count_nonzero(useful), axis] += sign * steps[useful]
        return points

    def _after_ladder(self, fit: Fit) -> StrategyState:
        """A peak of width 10 at 1e9 has a size of 10: that is how far two rungs give the same slope. With the
        wrong size, differences take its curvature for noise, and nothing seems left to gain."""
        row = int(fit.doubted.argmax())
        axis, fit.doubted = fit.axes[row], fit.doubted * (np.arange(len(fit.axes)) != row)
        steps, measured = fit.planned[: fit.count, axis] - fit.x[axis], fit.measured[: fit.count]
        slopes = (measured - fit.residuals) / steps[:, None]
        lengths = _lengths(slopes)
        linear = 1 + np.flatnonzero(_lengths(slopes[1:] - slopes[:-1]) < 0.3 * lengths[:-1])
        if len(linear):
            assumed, size = self._sizes(fit, fit.x)[axis], 10 * abs(steps[linear[-1]])
            if size > assumed:  # then what counts is how far it must go to matter
                size = min(size, max(assumed, math.sqrt(fit.cost) / lengths[linear[-1]]))
            if not assumed / 300 < size < 300 * assumed:
                own = np.arange(len(fit.x)) == axis
                fit.least_sizes, fit.resized = np.where(own, size, fit.least_sizes), True
                fit.most_sizes = np.where(own & (abs(fit.x) > 100 * size), size, fit.most_sizes)
        if fit.doubted.any():
            self._plan(fit, Phase.LADDER, [self._ladder(fit)])
            return fit.save()
        if not fit.resized:
            return self._go_on(fit, in_vain=True)
        return self._fit_from(fit.x, fit).save() if fit.resizes < 2 * MOST_RESIZES else self._hand_over(fit)

    def _next_subspace(self, fit: Fit, quiet: bool) -> StrategyState:
        fit.quiet, fit.subspaces = fit.quiet + 1 if quiet else 0, fit.subspaces + 1
        if fit.quiet > 2 * len(self._real) / SUBSPACE + 1:
            fit.phase = Phase.CONVERGED if fit.jacobian.any() else Phase.STALLED
            return fit.save()
        fit.axes, fit.steps = self._subspace(fit.subspaces), np.full(SUBSPACE, np.median(fit.steps))
        fit.last_step, fit.radius = np.zeros(len(fit.x)), max(fit.radius, 1.0) if quiet else fit.radius
        self._plan_differences(fit)
        return fit.save()

    def _end(self, fit: Fit, converged: bool) -> StrategyState:
        """Where parameters have lost an effect that they had, it has run onto a plateau or a saddle."""
        idle = _lengths(fit.jacobian) <= fit.row_errors
        exact = fit.cost <= 100 * fit.noise * fit.noise
        if not converged or fit.missing.any() or idle.all() or (not exact and fit.rank(1) < fit.most_rank):
            return self._hand_over(fit)
        fit.phase = Phase.CONVERGED
        if idle.any() and not exact and not fit.after_cma:
            steps = (2 * self._uniform(1, 4 * len(fit.x)) - 1).reshape(4, -1) * np.maximum(
                self._box.scale, fit.least_sizes
            )
            self._plan(fit, Phase.IDLE_AXES, [fit.x + steps * np.isin(np.arange(len(fit.x)), fit.axes[idle])])
        return fit.save()

    def _hand_over(self, fit: Fit) -> StrategyState:
        """To CMA-ES, which begins where this did, and knows of the best point so far."""
        if fit.after_cma or not self._cma:
            fit.phase = Phase.CONVERGED if fit.after_cma else Phase.STALLED
            return fit.save()
        known = self.setup.known
        if fit.knows_residuals:
            known = Known(known.layout, fit.x[None], np.array([-fit.cost]), np.zeros((1, known.layout.width)))
        fit.phase = Phase.CMA_ES
        saved = CmaEs(replace(self._cma_setup, known=known)).start(fit.origin)
        return saved | {"phase": fit.phase, "population": self._cma.size}

    def propose(self, state: State) -> Floats:
        if self._cma and state.strategy_state["phase"] == Phase.CMA_ES:
            return self._cma.propose(state)
        fit = Fit.load(state.strategy_state)
        return fit.planned[fit.called : fit.called + self.wanted(state.strategy_state, self.size)]

    @staticmethod
    def wanted(strategy_state: StrategyState, size: int) -> int:
        if strategy_state["phase"] == Phase.CMA_ES:
            return CmaEs.wanted(strategy_state, int(strategy_state["population"]))
        return min(max(int(strategy_state["count"] - strategy_state["called"]), 1), size)

    def learn(self, state: State, fitness: Floats, outputs: Floats) -> tuple[Floats, StrategyState]:
        if self.stop_reason(state.strategy_state):
            return state.params, state.strategy_state
        if self._cma and state.strategy_state["phase"] == Phase.CMA_ES:
            params, saved = self._cma.learn(state, fitness, outputs)
            if self._cma.stop_reason(saved) != "converged" or not len(self._real):
                return params, saved | {"phase": Phase.CMA_ES, "population": self._cma.size}
            fit = self._fit_from(saved["champion"])  # for the last digits, and the error bars
            fit.after_cma = True
            return fit.x, fit.save()
        fit = Fit.load(state.strategy_state)
        fit.measured, residuals = fit.measured.copy(), outputs[:, : len(fit.residuals)]
        fit.measured[fit.called :][: len(fitness)] = np.where(fitness[:, None] > NOTHING, residuals, NOTHING)
        fit.called += len(fitness)
        if fit.called < fit.count:
            saved = fit.save()
        elif fit.phase == Phase.LADDER:
            saved = self._after_ladder(fit)
        elif fit.phase == Phase.IDLE_AXES:
            changes = [_length(each - fit.residuals) for each in fit.measured[:4] if each[0] > NOTHING]
            fit.phase = Phase.CONVERGED
            saved = self._hand_over(fit) if max(changes, default=0) > 5 * fit.noise else fit.save()
        else:
            saved = self._after_trials(fit) if fit.phase == Phase.TRIALS else self._after_differences(fit)
        return fit.x, saved

    @staticmethod
    def stop_reason(strategy_state: StrategyState) -> str | None:
        phase = Phase(int(strategy_state["phase"]))
        if phase == Phase.CMA_ES:
            return CmaEs.stop_reason(strategy_state)
        return phase.name.lower() if phase in (Phase.CONVERGED, Phase.STALLED) else None

    @staticmethod
    def convergence(strategy_state: StrategyState) -> str | None:
        if strategy_state["phase"] == Phase.CMA_ES:
            return CmaEs.convergence(strategy_state)
        return "no step lowers the sum of squares" if strategy_state["phase"] == Phase.CONVERGED else None
