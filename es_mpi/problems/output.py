"""Reads a program's value from what it wrote."""

import math
import os
import re
from pathlib import Path

TAIL_BYTES = 2**18
"""The value must be within this much of the end."""
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TOKEN = re.compile(
    r"""
      (?P<special>[-+]?(?:nan|inf(?:inity)?))(?!\w)
    | (?P<missing>[=:][ \t]*\*{3,}|(?-i:NA))[ \t]*\r?$           # too wide for its Fortran format; R's NA
    | [^\W\d]\w*(?:\^-?\d+)?                                     # chi2 and m/s^2 hold no number
    | (?P<mantissa>[-+]?\d\.\d+)(?P<bare>[-+]\d{3})(?![\d.])     # Fortran drops the E of 1.5E-103
    | (?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:[edq][-+]?\d+)?)
    """,
    re.ASCII | re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_FORTRAN_EXPONENT = str.maketrans("dDqQ", "eeee")


def tail(path: Path) -> str:
    """The end of a file, as a terminal would show it."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        return _COLOUR.sub("", file.read().decode(errors="replace")).replace("−", "-")


def _last_token(text: str) -> re.Match[str] | None:
    return max(
        (match for match in _TOKEN.finditer(text) if match.lastgroup), key=re.Match.start, default=None
    )


def last_number(text: str) -> float | None:
    if (match := _last_token(text)) is None:
        return None
    if match["bare"]:
        return float(f"{match['mantissa']}e{match['bare']}")
    return math.nan if match["missing"] else float(match[0].translate(_FORTRAN_EXPONENT))


def ambiguity(text: str) -> str | None:
    """Why the last number may not be what the program meant."""
    if "\0" in text and text.count("\0") > len(text) // 4:
        return "is binary or UTF-16, and must be plain text"
    match = _last_token(text)
    before = match and re.search(r"(?<![\d.,])\d+,\Z", text[max(0, match.start() - 40) : match.start()])
    if match and before and re.fullmatch(r"\d+([eEdD][-+]?\d+)?|\d{3}\.\d+", match[0]):
        return (
            f"ends in {before[0]}{match[0]}, which may be one number or two. "
            "Write the value with a decimal point and no commas, and with a space before it"
        )
    return None
