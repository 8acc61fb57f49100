"""The tables within a program's output, and their values at the places that were measured."""

import re
from typing import NamedTuple

import numpy as np

from es_mpi.core import Floats
from es_mpi.problems import tables
from es_mpi.problems.output import OutputError
from es_mpi.problems.tables import Line, TableError, column, is_heading, is_missing, is_number, key, quoted

REACH = 1e-3
"""Rounding may put a measurement beyond the program's last row, by this share of the step to that row."""


class Written(NamedTuple):
    """A table in the program's output."""

    header: Line
    lines: list[Line]
    """All up to the next header."""

    @property
    def keys(self) -> list[str]:
        return list(map(key, self.header.cells))


def tables_in(text: str, axis: str, names: list[str]) -> list[Written]:
    """Those with a column of the key `axis`, and one of `names`. ngspice, for one, repeats the header on each
    page, and prints a wide table in several parts."""
    word = axis.partition("_")[0]
    candidates = "\n".join(line for line in text.split("\n") if word in line.casefold())
    for separator in tables.SEPARATORS:
        headers = (
            list(map(key, tables.uncommented(cells))) for _, cells in tables.split(candidates, separator)
        )
        if any(axis in keys and set(names) & set(keys) for keys in headers):
            break
    else:
        return []
    found: list[Written] = []
    for line in tables.split(text, separator):
        if is_heading(line) and axis in map(key, cells := tables.uncommented(line.cells)):
            if not found or found[-1].header.cells != cells:
                found.append(Written(Line(line.number, cells), []))
        elif found:
            found[-1].lines.append(line)
    return [each for each in found if any(any(map(is_number, cells)) for _, cells in each.lines)]


def _written_rows(table: Written, first: int, at: int, numeric: bool) -> list[Line]:
    """Messages may stand among them. A row that is broken must not pass for one, and be bridged."""
    rows, broken, width = [], None, len(table.header.cells)
    for line in table.lines:
        cells = line.cells
        begins = len(cells) > first and (is_number(cells[first]) or not numeric)
        if begins and len(cells) == width and (is_number(cells[at]) or is_missing(cells[at])):
            rows.append(line)
            if broken:
                break
        elif numeric and (
            begins or (rows and (is_missing(cells[0]) or re.fullmatch(r"[-+\d.*eEdD]+", cells[0])))
        ):
            broken = broken or line
            if all(is_number(cell) or is_missing(cell) for cell in cells):
                break
    else:
        return rows
    assert broken
    raise OutputError(
        f"wrote a row that does not fit the header {quoted(table.header)}: line {broken.number} has "
        f"{quoted(broken)}"
    )


def _interpolated(x: Floats, y: Floats, wanted: Floats, axis: str) -> Floats:
    if len(x) == len(wanted) and np.allclose(x, wanted, rtol=0, atol=REACH * _finest(wanted)):
        return y  # in any order, as in a loop of hysteresis
    if x[0] > x[-1]:
        x, y = x[::-1], y[::-1]
    if not (np.diff(x) >= 0).all():
        if len(set(x)) < len(x) or not np.isin(wanted, x).all():
            raise OutputError(f"wrote a table in which {axis} goes both up and down, and is not as measured")
        x, y = np.sort(x), y[np.argsort(x)]
    steps = np.diff(np.unique(x)) if x[0] < x[-1] else np.zeros(1)
    beyond = wanted[(wanted < x[0] - REACH * steps[0]) | (wanted > x[-1] + REACH * steps[-1])]
    if len(beyond):
        raise OutputError(f"wrote {axis} from {x[0]:.9g} to {x[-1]:.9g}, and {beyond[0]:.9g} was measured")
    repeated = x[1:][(np.diff(x) == 0) & (np.diff(y) != 0)]
    if len(unclear := wanted[np.isin(wanted, repeated)]):
        raise OutputError(
            f"wrote several values at {axis} = {unclear[0]:.9g}, in other rows than were measured"
        )
    return np.interp(wanted, x, y)


def _finest(values: Floats) -> float:
    return float(min(np.diff(np.unique(values)), default=0.0))


def simulated(table: Written, axis: str, name: str, places: Floats | list[str]) -> Floats:
    """The program's values of that column, at those places along the axis."""
    first, at = table.keys.index(key(axis)), table.keys.index(key(name))
    if table.keys.count(key(name)) > 1:
        raise OutputError(f"wrote two columns named {name}")
    if not (rows := _written_rows(table, first, at, not isinstance(places, list))):
        raise OutputError(f"wrote no row below the header {quoted(table.header)}")
    for other in (each for each in range(first + 1, at) if table.keys[each] == key(axis)):
        if any(cells[other] != cells[first] for _, cells in rows):
            raise OutputError(f"wrote two columns named {axis} that differ. Write a table for each")
    used = [at] if isinstance(places, list) else [first, at]
    try:
        point = tables.decimal_sign((number, cells[each]) for number, cells in rows for each in used)
        y = column(rows, at, name, point)
        if not isinstance(places, list):
            return _interpolated(column(rows, first, axis, point), y, places, axis)
    except TableError as error:
        raise OutputError(f"wrote a table whose {error}") from None
    labels = [key(cells[first]) for _, cells in rows]
    if labels == list(map(key, places)):
        return y
    rows_by_label = {label: row for row, label in enumerate(labels)}
    if len(rows_by_label) < len(labels):
        raise OutputError(f"wrote several rows for one {axis}")
    if lacking := [label for label in places if key(label) not in rows_by_label]:
        raise OutputError(f"wrote no row for {axis} = {lacking[0]}")
    return y[[rows_by_label[key(label)] for label in places]]
