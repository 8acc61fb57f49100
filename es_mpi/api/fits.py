"""The error bars of a fit, from the Jacobian that `gauss-newton` measured last."""

import math
from typing import NamedTuple

import numpy as np

from es_mpi.config.coordinates import coordinates
from es_mpi.config.schema import Config
from es_mpi.core import Floats, Mask
from es_mpi.search.methods import gauss_newton
from es_mpi.search.strategy import Coordinates
from es_mpi.storage.records import Checkpoint


class Fit(NamedTuple):
    """Of the real parameters that were searched, in their own units."""

    names: list[str]
    values: Floats
    stderr: Floats
    """From s²(JᵀJ)⁻¹, with s² = RSS / (m − d). Infinite where the data do not determine the parameter, and
    NaN where it sits on a bound or there is no estimate."""
    correlation: Floats
    residuals: Floats
    """At the best point."""
    jacobian: Floats
    """residuals × parameters. NaN where it was not measured."""
    bound: Floats
    """−1 on the lower bound, 1 on the upper, and else 0."""
    warnings: list[str]


def _covariance(rows: Floats, errors: Floats) -> tuple[Floats, Mask]:
    """(JᵀJ)⁻¹ over the directions whose effect exceeds the Jacobian's errors, and which parameters also move
    along the others."""
    errors = np.where(errors > 0, errors, 1.0)
    scaled = np.pad(rows / errors[:, None], [(0, 0), (0, max(len(rows) - rows.shape[1], 0))])
    directions, effects, _ = np.linalg.svd(scaled, full_matrices=False)
    seen = directions[:, effects > 1] / effects[effects > 1] / errors[:, None]
    return seen @ seen.T, np.square(directions[:, effects <= 1]).sum(axis=1) > 1e-4


def fit_of(config: Config, checkpoint: Checkpoint, residuals: int) -> Fit | None:
    """None unless the function returns residuals, and has a best point."""
    best, saved, space = checkpoint.best, checkpoint.state.strategy_state, config.problem.space
    if not (residuals and best):
        return None
    box = coordinates(config.problem, len(best.params)) or Coordinates.unbounded(len(best.params))
    axes = np.flatnonzero(~box.integer & (box.groups < 0) & (box.lower < box.upper))
    names = [f"x{axis}" for axis in axes]
    if space:
        names = [
            name
            for name in space.parameters
            if name in space.coordinate and not space.parameters[name].integer
        ]
        axes = np.array([space.coordinate[name] for name in names], int)
    x, log = best.params[axes], box.logarithmic[axes]
    values = np.array([space.decode(best.params)[name] for name in names], float) if space else x
    least = saved.get("least_sizes", gauss_newton.NEAR_ZERO * box.scale)
    near = 1e-6 * np.minimum(box.scale, box.upper - box.lower)[axes]
    near = np.minimum(near, 1e-6 * abs(x)) + 1e-12 * least[axes]
    bound = 1.0 * (box.upper[axes] - x <= near) - (x - box.lower[axes] <= near)
    warnings = [
        f"{name} sits on its {'lower' if side < 0 else 'upper'} bound, so it has no error bar, and the "
        "others' take it as fixed"
        for name, side in zip(names, bound, strict=True)
        if side
    ]
    stderr, correlation = np.full(len(axes), np.nan), np.full((len(axes), len(axes)), np.nan)
    jacobian, left = np.full((residuals, len(axes)), np.nan), best.outputs[:residuals]
    state = gauss_newton.Fit.load(saved) if "jacobian" in saved else None
    if not state or not np.array_equal(state.axes, np.sort(axes)) or not state.row_errors.any():
        why = "gauss-newton has not measured all slopes at this point"
        warnings += [f"there are no error bars: {why}"] * bool(names)
        return Fit(names, values, stderr, correlation, left, jacobian, bound, warnings)

    left, rows = left if len(left) else state.residuals, np.searchsorted(state.axes, axes)
    slopes, free = np.where(log, values, 1.0), np.flatnonzero(bound == 0)
    covariance, loose = _covariance(state.jacobian[rows[free]], state.row_errors[rows[free]])
    deviation, spare = np.sqrt(covariance.diagonal()), residuals - len(free)
    with np.errstate(all="ignore"):
        s = math.sqrt(np.square(left).sum() / spare) if spare > 0 else math.nan
        stderr[free] = np.where(loose, np.inf, s * deviation)
        among = np.clip(covariance / np.outer(deviation, deviation), -1, 1)
    correlation[np.ix_(free, free)] = np.where(loose[:, None] | loose, np.nan, among)
    if spare <= 0:
        warnings.append(f"{residuals:,} residuals give no error bars for {len(free):,} parameters")
    if undetermined := [names[at] for at in free[loose]]:
        how = (
            "it has no effect" if len(undetermined) == 1 else "they have no effect, or make up for each other"
        )
        warnings.append(f"the data do not determine {', '.join(undetermined)}: {how}")
    sizes = np.where(log, 1.0, np.maximum(abs(x), 3 * least[axes]))
    for at in np.flatnonzero(np.isfinite(stderr) & (stderr > sizes)):
        warnings.append(f"the data barely determine {names[at]}: its error is larger than its value")
    if state.phase != gauss_newton.Phase.CONVERGED:
        warnings.append("the fit has not converged, so its error bars are rough")
    return Fit(
        names, values, stderr * slopes, correlation, left, state.jacobian[rows].T / slopes, bound, warnings
    )
