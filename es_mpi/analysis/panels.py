"""Figures with a small panel for each metric or parameter, as SVG."""

import math
from collections.abc import Mapping

import numpy as np

from es_mpi.analysis.drawing import (
    COLOURS,
    FAINT,
    GREY,
    INK,
    draw_groups,
    label_amounts,
    saved,
    styled,
    thinned,
)
from es_mpi.analysis.figures import colours
from es_mpi.analysis.groups import Comparison, show
from es_mpi.analysis.outputs import needing
from es_mpi.analysis.parameters import Course
from es_mpi.analysis.runs import Curve, Record
from es_mpi.core import Floats, metrics

with needing("plots"):
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter

MOST = 24
"""Panels in a figure."""
PANEL_POINTS = 120


def _grid(titles: list[str], label: str) -> tuple[Figure, list[Axes]]:
    """Margins are fixed, since a layout engine would take longer than all the drawing."""
    across = 3 if len(titles) in (3, 5, 6, 9) else min(max(len(titles), 2), 4)
    down = math.ceil(len(titles) / across)
    figure = Figure(figsize=(10.5, height := 2.1 * down))
    margins = {"left": 0.065, "right": 0.985, "top": 1 - 0.3 / height, "bottom": 0.45 / height}
    cells = figure.add_gridspec(down, across, wspace=0.09 * across, hspace=0.55, **margins)
    panels = [figure.add_subplot(cells[divmod(number, across)]) for number in range(len(titles))]
    for number, (axes, title) in enumerate(zip(panels, titles, strict=True)):
        axes.set_title(title, fontsize=9 if len(title) * across < 110 else 6.5, y=1.02)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.set_xlabel(label if number + across >= len(titles) else "")
    return figure, panels


def _finish(figure: Figure) -> bytes:
    for axes in figure.axes:
        label_amounts(axes, axes.get_xlabel(), whole=True, ticks=3)
    return saved(figure, "svg")


def metric_curves(
    comparison: Comparison, measured: Mapping[Record, metrics.Metrics], names: list[str], points: int
) -> bytes:
    """Of the settings that have a colour."""
    coloured = [pair for pair in zip(comparison.groups, colours(comparison), strict=True) if pair[1] != GREY]
    points = max(min(points // len(names), PANEL_POINTS), 20) if points < 500 else PANEL_POINTS

    def curve(run: Record, name: str) -> Curve:
        values = measured[run].get(name, np.zeros(0))
        known = np.flatnonzero(np.isfinite(values))
        steps = run.spent("steps")[run.log.evaluated[known]]
        return Curve(thinned(steps, most=points), thinned(values[known], most=points))

    with styled(live_text=True):
        figure, panels = _grid([f"{show(name)} ({metrics.kind(name)})" for name in names], "training steps")
        for axes, name in zip(panels, names, strict=True):
            groups = [
                (curves, colour)
                for group, colour in coloured
                if (curves := [each for run in group.runs[:20] if len((each := curve(run, name)).x)])
            ]
            draw_groups(axes, groups, points)
        return _finish(figure)


def _draw_choices(axes: Axes, course: Course, name: str) -> None:
    choices = course.choices[name]
    shares = [(course.samples[name] == choice).mean(axis=1) for choice in choices]
    colour = [COLOURS[number % len(COLOURS)] for number in range(len(choices))]
    layers = axes.stackplot(course.generations, shares, colors=colour, alpha=0.6, linewidth=0)
    axes.set_ylim(0, 1)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    named = sorted(sorted(range(len(choices)), key=lambda number: -shares[number].sum())[:5], reverse=True)
    entries = [layers[number] for number in named], [f" {show(choices[number])}" for number in named]
    axes.legend(
        *entries, loc="center right", frameon=True, edgecolor="none", handlelength=1, handletextpad=0.2
    )


def parameter_courses(course: Course) -> bytes:
    x, blue = course.generations, COLOURS[0]
    with styled(live_text=True):
        figure, panels = _grid([show(name) for name in course.samples], "generations")
        for axes, (name, samples) in zip(panels, course.samples.items(), strict=True):
            if name in course.choices:
                _draw_choices(axes, course, name)
                continue
            least, low, median, high, most = np.quantile(samples, [0, 0.25, 0.5, 0.75, 1], axis=1)
            for edges in ((least, most), (low, high)):
                axes.fill_between(x, *edges, color=blue, alpha=0.17, linewidth=0)
            axes.plot(x, median, color=blue, linewidth=1.3, marker="o" if len(x) == 1 else "")
            axes.axhline(course.best[name], color=COLOURS[1], linewidth=1, linestyle="--")
            if name in course.logarithmic and samples.max() > 10 * samples.min():
                axes.set_yscale("log")
                axes.yaxis.set_major_formatter("{x:g}")
                axes.yaxis.set_minor_formatter(NullFormatter())
                axes.tick_params(which="minor", left=False)
        return _finish(figure)


def correlations(names: list[str], matrix: Floats) -> bytes:
    """The lower triangle."""
    names, count = [show(name) for name in names], len(names) - 1
    lower = np.ma.masked_where(np.triu(np.ones((count, count), bool), 1), matrix[1:, :-1])
    with styled(live_text=True):
        figure = Figure(figsize=(10.5, min(1.1 + 0.5 * count, 8.5)), layout="constrained")
        axes = figure.add_subplot(aspect="equal", anchor="W")
        axes.pcolormesh(lower, cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", linewidth=1)
        size = 9 if count < 14 else 6.5
        for row, column in zip(*np.tril_indices(count), strict=True):
            value = lower[row, column]
            text = f"{value:.2f}".replace("-0.00", "0.00").replace("-", "−")
            colour = "white" if abs(value) > 0.6 else INK
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=size)
        axes.set_xticks(np.arange(count) + 0.5, names[:-1], rotation=35, ha="right", color=FAINT)
        axes.set_yticks(np.arange(count) + 0.5, names[1:])
        axes.invert_yaxis()
        axes.grid(visible=False)
        axes.spines["bottom"].set_visible(False)
        axes.tick_params(length=0)
        return saved(figure, "svg")
