"""`problem.measured`: the differences between a table of measurements and the one that a program writes."""

import json
import math
import re
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from es_mpi.core import Constants, Floats, InputError
from es_mpi.problems import tables
from es_mpi.problems.output import OutputError, Place, Reading
from es_mpi.problems.tables import Line, TableError, column, is_heading, is_missing, is_number, key, quoted
from es_mpi.problems.written import simulated, tables_in

ERROR = "_error"
LOOKED_AT = 2000
"""The lines that decide a table's separator and header."""
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$)")
"""But for a spreadsheet's errors, such as #DIV/0!."""


class Series(NamedTuple):
    """One column's measurements, in the order of their residuals."""

    name: str
    x: Floats | list[str]
    y: Floats
    error: Floats
    """1 where the table gives none."""


class Data(NamedTuple):
    """What a run is fitted to. Its log keeps this, for the report."""

    axis: str
    series: list[Series]

    def constants(self) -> Constants:
        plain = [
            self.axis,
            [[name, *(np.asarray(each).tolist() for each in rest)] for name, *rest in self.series],
        ]
        return {"measured": np.frombuffer(json.dumps(plain).encode(), np.uint8)}

    @classmethod
    def of(cls, constants: Constants) -> "Data | None":
        if "measured" not in constants:
            return None
        axis, series = json.loads(constants["measured"].tobytes())
        return cls(
            axis,
            [
                Series(name, x if isinstance(x[0], str) else np.array(x), np.array(y), np.array(error))
                for name, x, y, error in series
            ],
        )


class _Layout(NamedTuple):
    rows: int
    separator: str
    headings: list[Line]
    """The lines right above the rows. Which has the names, and which a title or units, the program shows."""


def _layout(text: str, separator: str) -> _Layout:
    """The headings with the most rows of their own width below them."""
    best, headings = _Layout(0, separator, []), list[Line]()
    counts: dict[str, _Layout] = {}
    for are_headings, group in groupby(islice(tables.split(text, separator), LOOKED_AT), is_heading):
        if are_headings:
            headings = [Line(line.number, tables.uncommented(line.cells)) for line in group]
        elif headings:
            names = max((line.cells for line in headings), key=len)
            rows = sum(
                1 < len(cells) <= len(names)
                and any(map(is_number, cells))
                and all(name or not cell for name, cell in zip(names[1:], cells[1:], strict=False))
                for _, cells in group
            )
            earlier = counts.get(repr(names), _Layout(0, separator, headings))  # a header may be repeated
            counts[repr(names)] = earlier._replace(rows=earlier.rows + rows)
    return max([best, *counts.values()], key=lambda each: each.rows)


def _first_name(header: Line) -> int:
    """pandas and R save the rows' numbers first, under no name."""
    return next(at for at, name in enumerate(header.cells) if name)


def _rows(lines: list[Line], header: Line, first: int, separator: str) -> tuple[list[Line], bool]:
    """Those of a person's table, and whether its first column holds numbers. What might be a measurement is
    never passed over."""
    width = len(header.cells)

    def label(row: Line) -> str:
        return "".join(row.cells[first : first + 1])

    below = (line for line in lines if line.number > header.number and line.cells != header.cells)
    rows = [row for row in below if any(map(is_number, row.cells)) or label(row)[:1].isdigit()]  # no units
    rows = [row for row in rows if not _COMMENT.match(row.cells[0])] or rows  # unless they are #1, #2…
    numeric = 2 * sum(is_number(label(row)) for row in rows) > len(rows)
    while numeric and re.fullmatch(r"[^\d#]+", last := label(rows[-1])) and not is_missing(last):
        rows.pop()  # a total, or a footnote
    for number, cells in rows:
        if len(cells) > width or (len(cells) < width and separator == " "):
            hint = ". With decimal commas, part the columns by semicolons" * (separator == ",")
            raise TableError(f"line {number} has {len(cells)} cells, and the header has {width}{hint}")
    return [Line(number, cells + [""] * (width - len(cells))) for number, cells in rows], numeric


def _require_one_axis(header: Line, rows: list[Line], first: int, used: list[int]) -> None:
    """Series side by side may each have their own times, under a name such as time, time.1 or time_2."""
    axis = header.cells[first]
    stem = re.sub(r"[._]?\d+$", "", key(axis))
    for at in range(first + 1, max(used)):
        if at not in used and re.fullmatch(rf"{re.escape(stem)}[._]?\d*", key(header.cells[at])):
            for number, cells in rows:
                if cells[at] and cells[at] != cells[first]:
                    raise TableError(
                        f"line {number} has {cells[first]!r:.40} for {axis}, and {cells[at]!r:.40} in a "
                        f"second column, {header.cells[at]}. Give all series one column of {axis}, and leave "
                        "a cell empty where a series was not measured"
                    )


def _require_one_table(lines: list[Line], rows: list[Line], columns: list[int]) -> None:
    """What follows a caption, such as "mean", may be no measurement."""
    taken = {row.number for row in rows}
    headings = {tuple(line.cells) for line in lines if line.number < rows[0].number}
    for number, cells in lines:
        if number in taken or not rows[0].number < number < rows[-1].number:
            continue
        words = [cells[at] for at in columns if at < len(cells) and not is_missing(cells[at])]
        if words and tuple(cells) not in headings and not _COMMENT.match(cells[0]):
            raise TableError(
                f"line {number} has {words[0]!r:.40}, so the numbers below it may be no measurements. Delete "
                "them, or if they are, delete that line"
            )


def _data(lines: list[Line], header: Line, wanted: list[str], separator: str) -> Data:
    """`wanted` are the keys of the columns to compare."""
    keys, first = list(map(key, header.cells)), _first_name(header)
    used = [at for at, each in enumerate(keys) if each.removesuffix(ERROR) in wanted]
    if twice := [header.cells[at] for at in used if keys.count(keys[at]) > 1]:
        raise TableError(f"has two columns named {twice[0]}")
    rows, numeric = _rows(lines, header, first, separator)
    _require_one_axis(header, rows, first, used)
    if numeric:
        _require_one_table(lines, rows, [first, *used])
    point = tables.decimal_sign((n, cells[at]) for n, cells in rows for at in [first] * numeric + used)
    axis, labels = header.cells[first], [cells[first] for _, cells in rows]
    x = (
        column(rows, first, axis, point)
        if numeric
        else np.array([0.0 if each else math.nan for each in labels])
    )
    series = []
    for each in wanted:
        name = header.cells[keys.index(each)]
        y, error = column(rows, keys.index(each), name, point), np.ones(len(rows))
        if each + ERROR in keys:
            error = column(rows, keys.index(each + ERROR), name + ERROR, point)
        known = np.flatnonzero(~np.isnan(y))
        for values, what in (
            (x, axis),
            (y, f"finite {name}"),
            (np.where(error > 0, error, np.nan), f"{name}{ERROR} above 0"),
        ):
            if len(bad := known[~np.isfinite(values[known])]):
                raise TableError(f"line {rows[bad[0]].number} has no {what}")
        if not len(known):
            raise TableError(f"has no number for {name}")
        series.append(
            Series(name, x[known] if numeric else [labels[at] for at in known], y[known], error[known])
        )
    return Data(axis, series)


class Measured:
    """The file is read once. Its columns are checked once the trial call has shown which are compared."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._data: dict[str, Data] = {}
        try:
            text = tables.read_text(path)
            self._layout = max(
                (_layout(text, each) for each in tables.SEPARATORS), key=lambda each: each.rows
            )
            if not self._layout.rows:
                raise TableError(
                    "needs a header with the names of two columns or more, and below it rows of as many "
                    "numbers. With decimal commas, part the columns by semicolons"
                )
        except TableError as error:
            raise self._refusal(error) from None
        self._lines = list(tables.split(text, self._layout.separator))

    def _refusal(self, error: TableError) -> InputError:
        return InputError(f"problem.measured: {self._path}{',' * str(error).startswith('line')} {error}")

    def data(self, place: Place) -> Data:
        """Its columns that a trial call shared."""
        if place.words not in self._data:
            axis, *wanted = place.words.split()
            fitting = (each for each in self._layout.headings if {axis, *wanted} <= set(map(key, each.cells)))
            try:
                if (header := next(fitting, None)) is None:
                    raise TableError(f"no longer has the columns that the run began with: {place.words}")
                self._data[place.words] = _data(self._lines, header, wanted, self._layout.separator)
            except TableError as error:
                raise self._refusal(error) from None
        return self._data[place.words]

    def _shared(self, text: str) -> tuple[list[str], list[str]]:
        """The keys of the first column and of those to compare, and the names of the others."""
        for header in reversed(self._layout.headings):
            axis, *names = (key(name) for name in header.cells if name)
            written = {each for table in tables_in(text, axis, names) for each in table.keys}
            shared = [each for each in dict.fromkeys(names) if each in written and each != axis]
            if shared := [each for each in shared if each.removesuffix(ERROR) not in set(shared) - {each}]:
                known = {"", axis, *shared, *(each + ERROR for each in shared)}
                return [axis, *shared], [name for name in header.cells if key(name) not in known]
        theirs = max((_layout(text, each) for each in tables.SEPARATORS), key=lambda each: each.rows)
        ours = " or ".join(quoted(line) for line in self._layout.headings[-2:])
        raise OutputError(
            f"wrote no table with the first column of {self._path.name} and another of its columns: {ours}. "
            + (
                f"Its own header has {quoted(theirs.headings[-1])}. Rename them in either"
                if theirs.rows
                else "It wrote no header above rows of numbers. In ngspice, use: set wr_vecnames"
            )
        )

    def read(self, text: str, trial: Place | None) -> Reading:
        """`trial` is None for the trial call itself."""
        keys, others = (trial.words.split(), []) if trial else self._shared(text)
        place = Place("table", " ".join(keys), text.endswith("\n"))
        if trial:
            trial.require(place, "its table")
        data, found = self.data(place), tables_in(text, keys[0], keys[1:])
        residuals = []
        for series in data.series:
            if not (holders := [table for table in found if key(series.name) in table.keys]):
                raise OutputError(f"wrote no table of {data.axis} and {series.name}")
            residuals.append(
                (simulated(holders[-1], data.axis, series.name, series.x) - series.y) / series.error
            )
        compared = ", ".join(
            f"{len(each.y):,} value{'s' * (len(each.y) > 1)} of {each.name}" for each in data.series
        )
        left_out = f", and none of {', '.join(others)}" if others else ""
        return Reading(
            {"residuals": np.concatenate(residuals)}, place, f"{compared} by {data.axis}{left_out}"
        )
