"""What is known of a function before its first generation: a trial call, and `problem.known`."""

import math
from collections.abc import Iterator
from itertools import dropwhile, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from es_mpi.config.coordinates import coordinates
from es_mpi.config.parameters import Parameter
from es_mpi.config.schema import Config
from es_mpi.core import Floats, InputError, RunError, did_you_mean, seeds
from es_mpi.core.outputs import EQUALITY_TOLERANCE, Known, Layout, Malformed, Outcome
from es_mpi.isolation.commands import CommandProblem
from es_mpi.isolation.worker import CallError
from es_mpi.problems import tables
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.runs.memo import Memo
from es_mpi.runs.stale_table import FEW_DIGITS, rounding, stale_column

TRIES = 5


def trial_points(config: Config, start: Floats) -> Floats:
    """The start, and some near it in case it fails."""
    box = coordinates(config.problem, len(start))
    noise = seeds.generator(config.seed, seeds.Stream.PROBE).standard_normal((TRIES - 1, len(start)))
    near = np.clip(start + 0.2 * box.scale * noise, box.lower, box.upper) if box else start + 0.2 * noise
    return np.vstack([start, near])


def _try_function(
    config: Config, problem: Problem, points: Floats, repeat: int = 0
) -> tuple[Outcome | None, int]:
    """The first outcome that shows what the function returns, and the calls that it took. An exception is
    left for the first generation to meet, which can say how to replay it."""
    for tried, point in enumerate(points, 1):
        seed = seeds.evaluation_seeds(config.seed, repeat, 1)
        batch = Slots.scoring(point, np.empty(0), seed).batch(0, 1)
        try:
            problem.evaluate(batch)
        except Malformed as error:
            raise InputError(str(error)) from None
        except (Exception, SystemExit) as error:
            if isinstance(error, InputError | RunError) and not isinstance(error, CallError):
                raise
            return None, tried
        if batch.layout is not None and (batch.layout.width or not batch.episodes["failed"][0]):
            return Outcome(float(batch.episodes["reward"][0]), batch.layout, batch.outputs[0]), tried
    return None, len(points)


def _value_of(parameter: Parameter, text: str, number: float) -> Any:
    """None where the run does not allow it."""
    for choice in parameter.choices or ():
        forms = str(choice), f"'{choice}"  # the export keeps a spreadsheet from taking -O2 for a formula
        as_text = str(choice).lower() == text.lower() if isinstance(choice, bool) else text in forms
        if as_text or (type(choice) in (int, float) and choice == number):
            return choice
    if parameter.choices or not math.isfinite(number) or (parameter.log and number <= 0):
        return None
    inside = parameter.bounds[0] <= number <= parameter.bounds[1]
    return number if inside and not (parameter.integer and number % 1) else None


class _Table:
    """The rows of `problem.known` that did not fail, and whose points this run could call."""

    def __init__(self, config: Config, dim: int) -> None:
        settings, space = config.problem, config.problem.space
        self._config = config
        self._name = f"problem.known: {settings.known}"
        try:
            rows = self._read(Path(settings.known or ""))
        except tables.TableError as error:
            raise InputError(f"{self._name} {error}") from None
        rows = [row for row in rows if row.get("failed", "").lower() not in ("true", "1")]
        if space:
            column = {
                name: f"parameters.{name}"
                for name in space.parameters
                if f"parameters.{name}" in self._header
            }
            column |= {name: name for name in space.parameters if name not in column}
            self._need([column[name] for name in space.searched])
            self._real = {
                name: column[name]
                for name in space.searched
                if not (space.parameters[name].choices or space.parameters[name].integer)
            }
            given = {name: each for name, each in space.parameters.items() if column[name] in self._header}
            values = [
                {
                    name: _value_of(each, row[column[name]], self._number(row[column[name]]))
                    for name, each in given.items()
                }
                for row in rows
            ]
            points = [
                np.full(dim, np.nan) if None in each.values() else space.encode(each) for each in values
            ]
        else:
            self._need(names := [f"x{index}" for index in range(dim)])
            self._real = dict(zip(names, names, strict=True))
            if f"x{dim}" in self._header:
                raise InputError(f"{self._name} has a column x{dim}, and the function has {dim} parameters")
            points = [np.array([self._number(row[name]) for name in names]) for row in rows]
        box = None if space else coordinates(settings, dim)
        usable = [
            math.isfinite(self._number(row["value"]))
            and np.isfinite(x).all()
            and not (box and ((x < box.lower) | (x > box.upper)).any())
            for row, x in zip(rows, points, strict=True)
        ]
        if not any(usable):
            raise InputError(f"{self._name} has no row with a finite value at a point that this run allows")
        self._rows = [row for row, keeps in zip(rows, usable, strict=True) if keeps]
        self.points = np.array(points)[np.array(usable)]

    def _read(self, path: Path) -> list[dict[str, str]]:
        """The header is the first line that names `value`."""
        text = tables.read_text(path)
        for separator in tables.SEPARATORS:
            lines = list(
                dropwhile(
                    lambda line: "value" not in map(tables.key, line.cells), tables.split(text, separator)
                )
            )
            if lines:
                break
        else:
            raise tables.TableError("has no column named value")
        self._header = [
            name.lower() if name.lower() in ("value", "failed") else name
            for name in tables.uncommented(lines[0].cells)
        ]
        lines = [
            line for line in lines[1:] if line.cells != lines[0].cells and not line.cells[0].startswith("#")
        ]
        self._point = tables.decimal_sign((line.number, cell) for line in lines for cell in line.cells)
        for line in lines:
            if len(line.cells) > len(self._header):
                raise tables.TableError(f"has more cells in line {line.number} than its header has names")
        return [dict(zip_longest(self._header, line.cells, fillvalue="")) for line in lines]

    def _number(self, text: str) -> float:
        number = tables.to_number(text, self._point)
        return math.nan if number is None else number

    def _need(self, names: list[str]) -> None:
        if missing := [name for name in names if name not in self._header]:
            raise InputError(
                f"{self._name} has no column {missing[0]}{did_you_mean(missing[0], self._header)}"
            )

    def known(self, layout: Layout) -> Known:
        """Metrics may be missing, but no residual or constraint."""
        self._need(layout.columns[: layout.conditions.stop])
        numbers = np.array(
            [[self._number(row.get(name, "")) for name in ("value", *layout.columns)] for row in self._rows]
        )
        whole = np.isfinite(numbers[:, : 1 + layout.conditions.stop]).all(axis=1)
        return Known(layout, self.points[whole], numbers[whole, 0], numbers[whole, 1:])

    def _nudged(self, point: Floats) -> Iterator[Floats]:
        """The point, with each parameter in turn at either end of what rounds to it."""
        settings, space = self._config.problem, self._config.problem.space
        box, row = coordinates(settings, len(point)), int((self.points == point).all(axis=1).argmax())
        for at, (name, heading) in enumerate(self._real.items()):
            column = np.array([self._number(each[heading]) for each in self._rows])
            value = float(column[row])
            step = rounding(column, value, FEW_DIGITS)
            for moved in (value - step, value + step) if step > 1e-13 * abs(value) else ():
                if space and _value_of(space.parameters[name], "", moved) is not None:
                    yield space.encode(space.decode(point) | {name: moved})
                elif not space:
                    near = np.where(np.arange(len(point)) == at, moved, point)
                    yield np.clip(near, box.lower, box.upper) if box else near

    def checked(self, known: Known, problem: Problem, budget: float) -> Known:
        """Calls the best row's point, where the search would start, and refuses a table that is stale."""
        layout, row = known.layout, best_known(known, self._config.problem.sense)
        point, made = known.params[row], list[Outcome | None]()
        compared = np.r_[0, 1 + layout.residuals : 1 + layout.conditions.stop]

        def call(at: Floats) -> Floats | None:
            if len(made) >= budget:
                return None
            made.append(outcome := _try_function(self._config, problem, at[None], len(made))[0])
            if outcome is None or outcome.failed:
                return None
            return np.append(outcome.value, outcome.row_for(layout))[compared]

        now = next((each for _ in range(TRIES) if (each := call(point)) is not None), None)
        first, table = made[-1], np.column_stack([known.values, known.outputs])[:, compared]
        at = 0 if now is None else stale_column(table, row, point, now, call, self._nudged(point))
        if at is not None and len(made) < budget:
            name = ["value", *layout.columns][compared[at]]
            gives = "fails" if now is None else f"gives {now[at]:.12g}"
            raise InputError(
                f"{self._name} is not of the function as it is now: its best row has {name} = "
                f"{table[row, at]:.12g}, and that point now {gives}. Leave the table out. To search "
                "from that point, make it the start"
            )
        if first and not first.failed and not problem.noisy:  # rounded digits would look like noise
            known.values[row], known.outputs[row] = first.value, first.row_for(layout)
        return known._replace(calls=len(made))


def find_known(config: Config, problem: Problem, start: Floats) -> Known:
    """The trial is at a point that the table lacks. A built-in function needs none."""
    settings = config.problem
    table = _Table(config, len(start)) if settings.known else None
    outcome, tried, points = None, 0, start[None]
    if settings.command or ":" in (settings.function or ""):
        points = trial_points(config, start)
        if table:
            keys = Memo(config, Known(), None).keys
            points = points[np.isin(keys(points), keys(table.points)).argsort(kind="stable")]
        points = points[: config.stop.calls]
        if isinstance(problem, CommandProblem):
            outcome, tried = problem.try_out(points, is_new=True)
        else:
            outcome, tried = _try_function(config, problem, points)
    layout, at = outcome.layout if outcome else Layout(), tried - 1
    if outcome and layout.equalities and tried < (config.stop.calls or math.inf) / 2:
        # A fixed tolerance would be no constraint at all on small quantities. The start alone may keep it.
        other, tried = _try_function(config, problem, points[at - 1][None])[0], tried + 1
        rows = np.array([each.row_for(layout) for each in (outcome, other) if each])
        sizes = np.nan_to_num(abs(rows[:, layout.conditions])).max(axis=0)[len(layout.constraints) :]
        layout = layout._replace(
            tolerances=tuple(EQUALITY_TOLERANCE * min(10 * each or 1, 1) for each in sizes.tolist())
        )
    known = (
        table.known(layout) if table else Known(layout, points[:0], np.empty(0), np.empty((0, layout.width)))
    )
    budget = (config.stop.calls or math.inf) / 2 - tried
    if table and len(known.values) and budget > 0 and (outcome or not tried):
        known = table.checked(known, problem, budget)
        tried += known.calls
    if outcome and not outcome.failed:
        params, outputs = (
            np.vstack([known.params, points[at]]),
            np.vstack([known.outputs, outcome.row]),
        )
        known = Known(layout, params, np.append(known.values, outcome.value), outputs)
    noisy, is_fit = problem.noisy, layout.residuals and not layout.constrained
    if (
        outcome
        and config.search.surrogate
        and not (noisy or is_fit)
        and tried < (config.stop.calls or math.inf) / 2
    ):
        again = _try_function(config, problem, points[at][None])[0]  # a model would learn the noise
        noisy, tried = (
            bool(again and not again.failed and not math.isclose(again.value, outcome.value, rel_tol=1e-4)),
            tried + 1,
        )
    return known._replace(calls=tried, noisy=noisy)


def best_known(known: Known, sense: int) -> int:
    """The row of the best feasible point, or else of the least violation."""
    sense = -1 if known.layout.residuals else sense
    return int(np.lexsort((-sense * known.values, known.layout.violations(known.outputs).sum(axis=1)))[0])
