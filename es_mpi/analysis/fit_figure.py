"""Draws a fit against its measurements, and its residuals."""

import math

import numpy as np

from es_mpi.analysis.drawing import COLOURS, FAINT, INK, LARGEST, saved, styled
from es_mpi.analysis.groups import show
from es_mpi.analysis.outputs import needing
from es_mpi.core import Floats, Ints
from es_mpi.problems.measured import Data, Series

with needing("plots"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, SubFigure
    from matplotlib.ticker import MaxNLocator, NullLocator

MOST_SERIES, MOST_POINTS = 6, 600


def _shown(residuals: Floats) -> Ints:
    """Of many points, some at even distances, and the worst."""
    even = np.linspace(0, len(residuals) - 1, MOST_POINTS, dtype=int)
    return np.union1d(even, np.argsort(-abs(residuals))[: MOST_POINTS // 20])


def _spans_decades(values: Floats) -> bool:
    return bool(values.min() > 0 and values.max() > 1e3 * values.min())


def _draw_residuals(axes: Axes, x: Floats, residuals: Floats, label: str) -> None:
    residuals = np.clip(residuals, -LARGEST, LARGEST)
    axes.axhline(0, color=FAINT, linewidth=0.8)
    axes.plot(x, residuals, "o", color=COLOURS[1], markersize=4 if len(x) < 100 else 2)
    reach = 1.2 * float(abs(residuals).max()) or 1.0
    axes.set(ylabel=label, ylim=(-reach, reach), xmargin=0.02)
    axes.yaxis.set_major_locator(MaxNLocator(4, symmetric=True, steps=[1, 2, 5, 10]))


def _draw_series(figure: SubFigure, axis: str, series: Series, residuals: Floats) -> None:
    above, below = figure.subplots(2, sharex=True, height_ratios=(2.4, 1))
    rows, named = _shown(residuals), isinstance(series.x, list)
    x = rows.astype(float) if named else np.asarray(series.x)[rows]
    y, error, weighted = series.y[rows], series.error[rows], (series.error != 1).any()
    fitted = y + residuals[rows] * error
    # In the table's order if that makes one loop, as hysteresis does. Else from left to right.
    turns = np.count_nonzero(np.diff(np.sign(np.diff(x)[np.diff(x) != 0])))
    is_loop = turns <= 2 and abs(np.diff(x)).max(initial=0) < np.ptp(x) / 2
    order = slice(None) if is_loop else np.argsort(x, kind="stable")
    above.errorbar(
        x,
        y,
        error if weighted else None,
        fmt="o",
        color=INK,
        markersize=3.5 if len(x) < 100 else 1.5,
        elinewidth=0.8,
        label="measured",
    )
    above.plot(x[order], fitted[order], color=COLOURS[0], linewidth=1.6, label="fitted", zorder=1.5)
    above.set(ylabel=show(series.name), xmargin=0.02)
    above.legend()
    if _spans_decades(np.append(y, fitted)):
        above.set_yscale("log")
        above.yaxis.set_major_formatter("{x:g}")
        above.yaxis.set_minor_locator(NullLocator())
    _draw_residuals(below, x, residuals[rows], "residual / error" if weighted else "residual")
    below.set_xlabel(show(axis))
    if named:
        ticks = np.unique(np.linspace(0, len(series.x) - 1, 4, dtype=int))
        below.set_xticks(ticks, [show(series.x[tick]) for tick in ticks])
    elif _spans_decades(x) and np.median(x) < x.max() / 10:
        below.set_xscale("log")
        below.xaxis.set_major_formatter("{x:g}")
        below.xaxis.set_minor_locator(NullLocator())


def fit_and_residuals(residuals: Floats, data: Data | None) -> bytes:
    """An SVG. Without the measurements, it has the residuals in their order."""
    with styled(live_text=True):
        if data is None:
            figure, rows = Figure(figsize=(10.5, 2.6), layout="constrained"), _shown(residuals)
            _draw_residuals(axes := figure.add_subplot(), rows.astype(float), residuals[rows], "residual")
            axes.set_xlabel("its place among the residuals")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            return saved(figure, "svg")
        parts = np.split(residuals, np.cumsum([len(each.y) for each in data.series])[:-1])[:MOST_SERIES]
        across = min(len(parts), 2)
        down = math.ceil(len(parts) / across)
        figure = Figure(figsize=(10.5, 4.2 * down), layout="constrained")
        cells = figure.subfigures(down, across, squeeze=False).flat
        for cell, series, part in zip(cells, data.series, parts, strict=False):
            _draw_series(cell, data.axis, series, part)
        return saved(figure, "svg")
