"""One page that holds everything, and needs no network."""

import base64
import math
import re
import statistics
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

import es_mpi
from es_mpi.analysis import figures, panels, wording
from es_mpi.analysis.diagnosis import Finding, diagnose
from es_mpi.analysis.drawing import POINTS
from es_mpi.analysis.finding import Unreadable
from es_mpi.analysis.fit_figure import MOST_SERIES, fit_and_residuals
from es_mpi.analysis.groups import Comparison, Group, compare, show
from es_mpi.analysis.outputs import needing
from es_mpi.analysis.parameters import course_of
from es_mpi.analysis.race import races_of
from es_mpi.analysis.runs import Record
from es_mpi.analysis.status import Status, status_of
from es_mpi.analysis.sweep import default_target, standings
from es_mpi.api.fits import Fit
from es_mpi.api.loading import Run, load
from es_mpi.api.points import by_name
from es_mpi.core import InputError, RunError, metrics
from es_mpi.core.metrics import Metrics
from es_mpi.problems.measured import Data

with needing("plots"):
    import jinja2

UNITS = {"generations": "generations", "time": "wall time", "core-hours": "core-hours"}
DRAWN_RUNS = 20
"""The most runs that get figures of their own. Each takes a tenth of a second, and 60 kB."""
PAGE_POINTS, LEAST_POINTS = 50_000, 25
"""What the learning curves of all runs share, and the fewest points that one of them is drawn through."""
COMPARED_POINTS = 4
REPLAY_SECONDS = 10
"""The most that the updates of the page's replayed runs may have taken. Each is replayed up to twice."""
_COORDINATES = re.compile(rb"^([ML] -?\d+\.\d)\d*( -?\d+\.\d)\d*", re.MULTILINE)


@dataclass(frozen=True)
class Chapter:
    """All that the page says of one run."""

    run: Record
    status: Status
    findings: list[Finding]
    launches: list[dict[str, Any]]
    metrics: Metrics
    """The mean of each, in every evaluation."""


def _embedded(svg: bytes) -> str:
    """As an image, an SVG can run nothing, and its ids cannot clash with another's."""
    svg = _COORDINATES.sub(rb"\1\2", svg)  # a tenth of a point is fine enough, and halves the size
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def chapter_of(run: Record) -> Chapter:
    def read() -> Chapter:
        launches = [
            launch | {"hosts": len(set(run.log.read(f"launches/{number}/hosts"))), "load": run.load(number)}
            for number, launch in enumerate(run.launches)
        ]
        means = {name: metrics.mean(values) for name, values in run.log.metrics().items()}
        return Chapter(run.with_history(), status_of(run), diagnose(run), launches, means)

    return run.log.in_one_go(read)


def _worth_drawing(chapters: list[Chapter]) -> list[int]:
    """The best run of each problem and of each finding, then each problem's next best, and so on."""
    places: dict[int, int] = {}
    taken: Counter[str] = Counter()

    def shortfall(number: int) -> float:
        best = chapters[number].status.best
        return math.inf if best is None else -chapters[number].run.sense * best

    for number in sorted((n for n, each in enumerate(chapters) if each.run.log.length), key=shortfall):
        names = [chapters[number].run.problem, *(finding.title for finding in chapters[number].findings)]
        places[number] = min(taken[names[0]], *(len(chapters) * taken[name] for name in names))
        taken.update(names)
    return sorted(places, key=places.__getitem__)[:DRAWN_RUNS]


def _figures(chapter: Chapter) -> dict[str, str]:
    """By what they show."""
    run = chapter.run
    details = figures.run_details(run, chapter.launches[run.main_launch]["load"])
    return {"The spread of the samples, the size of the update, and the load per rank": _embedded(details)}


def _metrics(comparison: Comparison, measured: dict[Record, Metrics], points: int) -> dict[str, Any] | None:
    """The curves, and for each setting the median of its seeds' last evaluations."""
    names = sorted({name for run in comparison.runs for name in measured[run]})
    shown = sorted(names, key=lambda name: (metrics.kind(name) != "sum", "success" not in name))[
        : panels.MOST
    ]

    def last(group: Group, name: str) -> float:
        values = [value for run in group.runs for value in measured[run].get(name, ())[-1:] if value == value]
        return statistics.median(values) if values else math.nan

    if not shown:
        return None
    return {
        "figure": _embedded(panels.metric_curves(comparison, measured, shown, points)),
        "kinds": {name: metrics.kind(name) for name in shown},
        "left_out": len(names) - len(shown),
        "last": {group.label: [last(group, name) for name in shown] for group in comparison.groups},
    }


def _fit(run: Run, fit: Fit) -> dict[str, Any]:
    data = Data.of(run.log.constants())
    sound = np.flatnonzero(np.isfinite(fit.stderr))[: panels.MOST]
    correlations = None
    if len(sound) > 1:
        names = [fit.names[at] for at in sound]
        correlations = _embedded(panels.correlations(names, fit.correlation[np.ix_(sound, sound)]))
    count, spare = len(fit.residuals), len(fit.residuals) - int((fit.bound == 0).sum())
    weighted = data and all((each.error != 1).any() for each in data.series)
    return {
        "figure": _embedded(fit_and_residuals(fit.residuals, data)),
        "correlations": correlations,
        "left_out": len(data.series[MOST_SERIES:]) if data else 0,
        "count": count,
        "rms": math.sqrt(np.square(fit.residuals).mean()),
        "chi_square": np.square(fit.residuals).sum() / spare if weighted and spare > 0 else None,
    }


def _parameters(comparison: Comparison, seconds: float) -> dict[str, Any] | None:
    """The best runs' points, and the course of the very best, if it can be replayed in that many seconds."""
    scored = [run for run in comparison.runs if run.is_function and not math.isnan(run.log.best_score)]
    leaders = sorted(scored, key=lambda run: -run.sense * run.log.best_score)[:COMPARED_POINTS]
    if not leaders:
        return None
    shown: dict[str, Any] = {"runs": leaders, "points": [], "figures": {}, "deviations": {}, "note": ""}
    shown |= {"errors": [], "outputs": [], "fit": None}
    try:
        loaded = [load(run.log.path) for run in leaders]
        shown["points"] = [by_name(run.best.parameters) for run in loaded]
        shown["outputs"] = [run.outputs for run in loaded]
        fits = [run.fit for run in loaded]
        shown["errors"] = [
            dict(zip(fit.names, fit.stderr.tolist(), strict=True)) if fit else {} for fit in fits
        ]
        if fits[0] and len(fits[0].residuals):
            shown["fit"] = _fit(loaded[0], fits[0])
        if np.sort(leaders[0].columns["seconds_rebuilding"])[:-2].sum() > seconds:  # but for compiling
            shown["note"] = "The run would take too long to replay here. export --samples gives its course."
        elif loaded[0].generations:
            course = course_of(loaded[0], list(shown["points"][0])[: panels.MOST])
            shown["figures"]["Each parameter over the generations"] = _embedded(
                panels.parameter_courses(course)
            )
            if spread := None if shown["fit"] else course.spread:
                shown["deviations"] = dict(zip(spread.names, spread.deviation.tolist(), strict=True))
            if spread and len(spread.names) > 1:
                shown["figures"]["The correlations"] = _embedded(
                    panels.correlations(spread.names, spread.correlation)
                )
    except (InputError, RunError) as error:
        shown["note"] = f"The run cannot be replayed: {error}"
    return shown


def _section(comparison: Comparison, target: float | None, points: int) -> dict[str, Any]:
    target = default_target(comparison) if target is None else target
    return {
        "comparison": comparison,
        "target": target,
        "standings": standings(comparison, target),
        "colours": dict(zip((g.label for g in comparison.groups), figures.colours(comparison), strict=True)),
        "curves": {
            UNITS.get(unit, comparison.words.steps): _embedded(
                figures.learning_curves([comparison], unit, "svg", for_page=True, points=points)
            )
            for unit in ("steps", *UNITS)
        },
    }


def _sort_key(value: float | None) -> str:
    """As JavaScript reads a number. Nothing, for a cell that sorts last either way."""
    return "" if value is None or math.isnan(value) else str(float(value)).replace("inf", "Infinity")


def render(chapters: list[Chapter], unreadable: list[Unreadable], target: float | None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("es_mpi.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for function in (wording.score, wording.amount, wording.duration, wording.percent, wording.plural, show):
        templates.filters[function.__name__] = function
    templates.filters["digits"] = lambda value: f"{value:.8g}" if isinstance(value, float) else show(value)
    templates.filters["sort_key"] = _sort_key
    templates.filters["sparkline"] = figures.sparkline
    runs = [chapter.run for chapter in chapters]
    findings: dict[str, list[tuple[int, Chapter, Finding]]] = {}
    for number, chapter in enumerate(chapters):
        for finding in chapter.findings:
            findings.setdefault(finding.title, []).append((number, chapter, finding))
    comparisons, measured = compare(runs), {chapter.run: chapter.metrics for chapter in chapters}
    points = min(max(PAGE_POINTS // len(runs), LEAST_POINTS), POINTS)
    drawn = {number: _figures(chapters[number]) for number in _worth_drawing(chapters)}
    page = templates.get_template("report.html").render(
        chapters=chapters,
        sections=[
            _section(comparison, target, points)
            | {"metrics": _metrics(comparison, measured, points)}
            | {"parameters": _parameters(comparison, REPLAY_SECONDS / len(comparisons))}
            for comparison in comparisons
        ],
        words=wording.FOR_FUNCTIONS if all(run.is_function for run in runs) else wording.FOR_ENVIRONMENTS,
        most_parameters=panels.MOST,
        findings=findings,
        drawn=drawn,
        detailed=sorted(enumerate(chapters), key=lambda pair: pair[0] not in drawn),
        unreadable=unreadable,
        races=races_of(run.folder for run in runs),
        phases={phase: sum(run.phases[phase] for run in runs) for phase in runs[0].phases},
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        version=es_mpi.__version__,
        infinity=math.inf,
    )
    return re.sub(r"\n +<", "\n<", page)  # the template's indentation: the user's text has no bare <
