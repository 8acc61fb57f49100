"""Tables in text, as people, spreadsheets and programs save them."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from es_mpi.core import Floats
from es_mpi.problems.output import to_float

SEPARATORS = ("\t", ";", ",", "|", " ")
"""The last stands for any white space."""
MAX_BYTES = 2**26
_SPACED = re.compile(r'"([^"]*)"|(\S+(?: (?:\([^)]*\)|\[[^]]*\]))?)')
"""A unit in brackets belongs to the name before it."""
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[edq][-+]?\d+)?|[-+]?\d\.\d+[-+]\d{3}", re.I | re.ASCII)
_GROUPED = {
    point: re.compile(
        rf"[-+]?(?:[1-9]\d{{0,2}}(?:[{others}'’ \xa0\u202f]\d{{3}})+|\d+|(?=[{point}]\d))"
        rf"(?:[{point}]\d+)?(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for point, others in (".,", ",.")
}
"""By the decimal sign: a number that may have signs between its thousands."""
_MISSING = re.compile(r"|[-–—]|#?n/?a|[-+]?nan|[-+]?inf(?:inity)?|null|none|\*+", re.IGNORECASE)


class TableError(ValueError):
    pass


class Line(NamedTuple):
    number: int
    cells: list[str]
    """Without the empty ones at its end."""


def is_number(cell: str) -> bool:
    return bool(_PLAIN.fullmatch(cell) or any(each.fullmatch(cell) for each in _GROUPED.values()))


def is_missing(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell))


def key(name: str) -> str:
    """Names match whatever their case, and a space is as good as an underscore."""
    return "_".join(name.casefold().split())


def read_text(path: Path) -> str:
    """Raises `TableError`."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TableError(f"cannot be read: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise TableError(f"is over {MAX_BYTES >> 20} MB")
    if "\0" in text:
        raise TableError("is a workbook, or UTF-16. Save it as CSV, in UTF-8")
    return text.replace("−", "-")


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [within or bare for within, bare in _SPACED.findall(line)]
    if separator == "|":
        line = line.strip().strip("|")
    if '"' in line and len(line) < csv.field_size_limit():
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def split(text: str, separator: str) -> Iterator[Line]:
    """The lines that hold anything but a rule."""
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip() for cell in _cells(line, separator)]
        while cells and not cells[-1]:
            cells.pop()
        if any(map(str.isalnum, line)) and cells:
            yield Line(number, cells)


def uncommented(cells: list[str]) -> list[str]:
    """numpy and gnuplot write a header as a comment."""
    first = cells[0].lstrip("#%! ")
    return [first, *cells[1:]] if first or not cells[0] else cells[1:]


def decimal_sign(cells: Iterable[tuple[int, str]]) -> str:
    """Of a table with these cells, each with its line. Refuses to guess whether 1,234 is over a thousand."""
    shown: dict[str, tuple[int, str]] = {}
    for number, cell in cells:
        if "," in cell or ("." in cell and "." not in shown):
            fits = [point for point, pattern in _GROUPED.items() if pattern.fullmatch(cell)]
            if fits:
                shown.setdefault(fits[0] if len(fits) == 1 else f"either {',' in cell}", (number, cell))
    # Among decimal commas, 1.234 may be a thousand or a slip.
    point = shown.get(".") or shown.get("either False")
    if point and "," in shown:
        raise TableError(
            f"line {point[0]} has {point[1]}, and line {shown[','][0]} has {shown[','][1]}. Write every "
            "number with the same decimal sign, and with nothing between its thousands"
        )
    if (doubt := shown.get("either True")) and not shown.keys() & {".", ","}:
        raise TableError(
            f"line {doubt[0]} has {doubt[1]}, whose comma may mark decimals or thousands. Write numbers "
            "with a decimal point, and with no commas"
        )
    return "," if "," in shown else "."


def to_number(cell: str, point: str) -> float | None:
    """NaN for a cell that says it has no value, and None for any other text."""
    if _PLAIN.fullmatch(cell) and (point == "." or "." not in cell):
        return to_float(cell)
    if _GROUPED[point].fullmatch(cell):
        return float(re.sub(rf"[^-+\deE{point}]", "", cell).replace(",", "."))
    return math.nan if is_missing(cell) else None


def is_heading(line: Line) -> bool:
    return sum(not is_missing(cell) for cell in line.cells) > 1 and not any(map(is_number, line.cells))


def quoted(line: Line) -> str:
    return ", ".join(repr(name) for name in dict.fromkeys(line.cells) if name)[:200]


def column(rows: list[Line], at: int, name: str, point: str) -> Floats:
    values = [to_number(cells[at], point) for _, cells in rows]
    if None in values:
        number, cells = rows[values.index(None)]
        raise TableError(f"line {number} has {cells[at]!r:.40} for {name}, which is not a number")
    return np.array(values, float)
