"""Reads a program's value from what it wrote.

The trial call shows where the value stands: its `Place`. In later calls a number counts only there.
"""

import json
import math
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from es_mpi.problems.bookkeeping import reads_as

MAX_BYTES = 2**26
"""Of a longer output, only this much of the end is read."""
NEAR = 2**18
"""The last number must be within this many characters of the end."""
CONTEXT = 20
"""The most words on either side of a value that are compared."""
NUMBER = "#"
"""Stands for any number among a place's words."""
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TOKEN = re.compile(
    r"""
      (?P<special>[-+]?(?:nan|inf(?:inity)?))(?!\w)
    | (?P<missing>(?<!\*)\*{3,}(?=[ \t]*$) | (?-i:NA)(?=[ \t]*$) | [=:][ \t]*(?:null|none)\b)
    | [a-z_]\w*(?:\^-?\d+)? | (?u:[^\W\x00-\x7f])+               # chi2 and m/s^2 hold no number
    | (?P<mantissa>[-+]?\d\.\d+)(?P<bare>[-+]\d{3})(?![\d.])     # Fortran drops the E of 1.5E-103
    | (?P<number>[-+]?(?:\d+\.?\d*|(?<![.\w])\.\d+)(?:[edq][-+]?\d+)?)
    """,
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_JOINED = re.compile(
    r"""
      [A-Za-z_]\w*-\d+(?:\.\d+)*               # ngspice-39
    | \d+(?:[-/]\d+)+ | \d+(?::\d\d)+(?:\.\d+)?  # a date, a fraction, a time of day
    | \d+(?:\.\d+){2,} | [A-Za-z]\d+\.\d+      # a version, or columns that have run together
    | \d+(?:['’_\xa0\u202f]\d{3})+[\d.,]*      # 1'000.5
    """,
    re.VERBOSE,
)
_COMMAS = re.compile(
    r"(?<![\d.,])(?:\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?:\d{1,3}(?:\.\d{3})+|\d+),\d+)(?:[eEdD][-+]?\d+)?(?!\d|[.,]\d)"
)
_RESULT_KEY = re.compile(r"""["'](?:value|residuals)["']\s*:""")
_FORTRAN_EXPONENT = str.maketrans("dDqQ", "eeee")


class OutputError(Exception):
    """The message continues "the program…"."""


class Place(NamedTuple):
    kind: str
    """`number`, `object` or `table`."""
    words: str
    """Those around a number, as in `step # cost = [#] ms`; or a table's columns."""
    ended: bool = False
    """Whether a line end followed."""

    def require(self, found: "Place", where: str) -> None:
        if self.ended and not found.ended:
            raise OutputError(f"was cut short in {where}")
        if (found.kind, found.words) != (self.kind, self.words):
            raise OutputError(
                f"wrote no value where the trial call did: {where} reads as '{found.words}', and the trial's "
                f"as '{self.words}'"
            )


class Reading(NamedTuple):
    result: float | dict[str, Any]
    """As a Python function would return it."""
    place: Place
    where: str
    """For people."""
    doubt: str | None = None
    """Of a trial call without a label: what else its last number seems to be, where others precede it."""

    def __str__(self) -> str:
        return f"{self.result!r} from {self.where}" if isinstance(self.result, float) else self.where


def tail(path: Path, size: int = MAX_BYTES) -> str:
    """The end of a file, as a terminal would show it."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - size))
        text = file.read().decode("utf-8-sig", errors="replace")
    return _COLOUR.sub("", text).replace("−", "-").replace("\r\n", "\n").replace("\r", "\n")


def to_float(text: str) -> float:
    """Python's numbers, and Fortran's."""
    if bare := re.fullmatch(r"([-+]?\d\.\d+)([-+]\d{3})", text):
        return float(f"{bare[1]}e{bare[2]}")
    return float(text.translate(_FORTRAN_EXPONENT))


def find_label(text: str, label: str) -> int:
    """Where it last stands as a whole word, or -1. In val_loss, val/loss and loss2, loss does not."""
    before = r"(?<!\w)(?<![^\W\d][-/.])" if re.match(r"\w", label) else ""
    after = r"(?!\w|[-/.](?!nan|inf)[^\W\d])" if re.match(r"\w", label[-1]) else ""
    whole, end = re.compile(before + re.escape(label) + after), len(text)
    while (found := text.rfind(label, 0, end)) >= 0 and not whole.match(text, found):
        end = found + len(label) - 1
    return found


def require_label(text: str, label: str) -> int:
    if (found := find_label(text, label)) < 0:
        raise OutputError(f"wrote no {label!r}" + ", but as a part of a longer word" * (label in text))
    return found


def _tokens(line: str) -> list[re.Match[str]]:
    """Stars are a number too wide for its Fortran format only after a word: else they are decoration."""
    tokens = list(_TOKEN.finditer(line))
    if tokens and tokens[-1][0][0] == "*" and (len(tokens) == 1 or "*" in line[: tokens[-1].start()]):
        tokens.pop()
    return tokens


def words_of(text: str) -> set[str]:
    return {token[0].lower() for token in _tokens(text)}


def _quoted(line: str) -> str:
    line = " ".join(line.split())
    return repr(line if len(line) <= 80 else f"{line[:38]} … {line[-38:]}")


def _value(line: str, token: re.Match[str], trial: bool) -> float:
    """Raises unless the number is whole. Once the trial has shown that commas part columns, they do."""
    start, end = token.span()
    for pattern in (_JOINED, _COMMAS) if trial else (_JOINED,):
        for whole in pattern.finditer(line, max(0, start - 60), end + 60):
            overlaps = whole.start() < end and start < whole.end()
            if not overlaps or (start <= whole.start() and whole.end() <= end):
                continue
            if pattern is _COMMAS:
                raise OutputError(
                    f"wrote {whole[0]}, which may be one number or two. Write the value with a decimal "
                    "point and no commas, and with spaces around it"
                )
            if not re.search(r"\.\d*([eEdD][-+]?\d+)?-\d*\.", line[max(0, start - 30) : end + 30]):
                raise OutputError(f"wrote no whole number: {token[0]} is only a part of {whole[0]}")
    return math.nan if token["missing"] else to_float(token[0])


class NumberReader:
    """`varying` are words that may differ from call to call: the choices of parameters, in lower case."""

    def __init__(self, label: str | None, varying: Collection[str] = ()) -> None:
        self._label, self._varying = label, varying

    def _words(self, tokens: list[re.Match[str]]) -> list[str]:
        return [
            NUMBER if token.lastgroup else token[0]
            for token in tokens
            if token.lastgroup or token[0].lower() not in self._varying
        ]

    def read(self, text: str, trial: Place | None) -> Reading:
        """`trial` is None for the trial call itself."""
        reading = self._labelled(text, trial) if self._label else self._last(text[-NEAR:], trial)
        if trial:
            trial.require(reading.place, reading.where)
        return reading

    def _last(self, text: str, trial: Place | None) -> Reading:
        """Its place is its whole line, and every word after it."""
        lines, below = text.split("\n"), list[re.Match[str]]()
        for row in reversed(range(len(lines))):
            tokens = _tokens(lines[row])
            if numbers := [at for at, token in enumerate(tokens) if token.lastgroup]:
                break
            below = (tokens + below)[:CONTEXT]
        else:
            raise OutputError("wrote no number")
        at = numbers[-1]
        before, after = self._words(tokens[:at])[-CONTEXT:], self._words(tokens[at + 1 :] + below)[:CONTEXT]
        words = " ".join([*before, f"[{NUMBER}]", *after])
        if len(tokens) == 1:  # only counting tells a bare number from those above it
            above = (_tokens(line) for line in reversed(lines[:row]) if line.strip())
            bare = [len(each) == 1 and bool(each[0].lastgroup) for each in above]
            if count := [*bare, False].index(False):
                words += f" below {count} bare numbers"
        value = _value(lines[row], tokens[at], trial is None)
        place, doubt = Place("number", words, row + 1 < len(lines)), None
        if not trial and (
            numbers[1:] or any(each.lastgroup for line in lines[:row] for each in _tokens(line))
        ):
            # The word right after an earlier number is that one's unit, unless it is the only word.
            own = tokens[min(numbers[-2] + 2, max(at - 1, numbers[-2] + 1)) if numbers[1:] else 0 : at]
            unit = "".join(each[0] for each in tokens[at + 1 : at + 2])
            doubt = reads_as(lines[row], tokens[at][0], [each[0] for each in own], unit)
        return Reading(value, place, f"the line {_quoted(lines[row])}", doubt)

    def _labelled(self, text: str, trial: Place | None) -> Reading:
        """Its place runs from the label to the word after the number, which may be its unit."""
        assert self._label
        found = require_label(text, self._label)
        end = found + len(self._label)
        lead = text[max(text.rfind("\n", 0, found) + 1, found - 1000) : found]
        line, newline, below = text[end : end + NEAR].partition("\n")
        where = f"the line {_quoted(lead + self._label + line)}"
        if re.fullmatch(r"[\s=:]*", line):  # the label is a heading
            line, newline, _ = below.lstrip().partition("\n")
            where += f" and {_quoted(line)}"
            tokens = _tokens(line)
            tokens = tokens if tokens and tokens[0].lastgroup else []
        else:
            tokens = _tokens(line)
        at = next((at for at, token in enumerate(tokens) if token.lastgroup), None)
        if at is None or "***" in line[: tokens[at].start()]:
            raise OutputError(f"wrote no number after {self._label!r}, in {where}")
        after = self._words(tokens[at + 1 :])[:CONTEXT]
        unit = next((at for at, word in enumerate(after) if word != NUMBER), CONTEXT)
        words = [self._label, *self._words(tokens[:at]), f"[{NUMBER}]", *after[: unit + 1]]
        # Where progress reports have the label too, the start of the line tells the last from them.
        if trial.words.startswith("^") if trial else find_label(text[: found - len(lead)], self._label) >= 0:
            words = ["^", *self._words(_tokens(lead))[-CONTEXT:], *words]
        value = _value(line, tokens[at], trial is None)
        return Reading(value, Place("number", " ".join(words), bool(newline)), where)


def _object_around(text: str, key: int) -> tuple[dict[str, Any], int, int]:
    """The outermost JSON object that holds that position, with its start and end."""
    start, decoder, why = key, json.JSONDecoder(parse_int=float), "it has no {"
    for _ in range(100):
        if (start := text.rfind("{", 0, start)) < 0:
            break
        try:
            found, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            why = f"{error.msg}, at {text[error.pos : error.pos + 20]!r}"
            break
        except RecursionError as error:
            why = str(error)
            break
        if end > key and not re.search(r'"\s*:\s*\[?\s*\Z', text[max(0, start - 100) : start]):
            return found, start, end
    raise OutputError(f"wrote an object that is not valid JSON: {why}")


def read_object(text: str, label: str | None, trial: Place | None = None) -> Reading | None:
    """The last JSON object with a `value` or `residuals`. With a label, the one that follows it. Only a trial
    call may have none."""
    if label:
        text = text[at + len(label) :] if (at := find_label(text, label)) >= 0 else ""
        text = text if re.match(r"[\s=:]*\{", text) else ""
        with suppress(ValueError, RecursionError):  # a broken one is reported below
            text = text[: json.JSONDecoder().raw_decode(text, text.index("{"))[1]]
    keys = [match.start() for match in _RESULT_KEY.finditer(text)]
    found, start, end = _object_around(text, keys[-1]) if keys else ({}, 0, 0)
    if not found.keys() & {"value", "residuals"}:
        if trial:
            raise OutputError("wrote no JSON object with a value or residuals, as the trial call did")
        return None
    # Where progress reports are such objects too, their keys tell the last from them.
    among_others = trial.words.startswith("{") if trial else keys[0] < start
    words = f"{{{', '.join(sorted(found))}}}" if among_others else "an object"
    place = Place("object", words + " and an open brace" * (text.count("{", end) > text.count("}", end)))
    if trial:
        trial.require(place, "its JSON object")
    return Reading(found, place, f"a JSON object with {', '.join(found):.80}")
