"""Numbers that a program prints about its own run, which are seldom the value to optimize."""

import re
from collections.abc import Sequence

_COUNTS = r"iter(?:ation)?s?|steps?|epochs?|cycles?|calls|evals|evaluations|sweeps|warnings"
_KINDS = {
    "a time": (
        r"elapsed|took|(?:run|wall|cpu)?time|wall|wallclock|cpu|duration|seconds",
        r"[mun]?s|m?secs?|(?:milli)?seconds?|mins?|minutes?|h|hrs?|hours?",
    ),
    "a size in memory": (r"mem|memory|(?:max)?rss|ram|heap", r"[kmgt]i?b|[kmg]?bytes"),
    "a count": (rf"n?(?:{_COUNTS})|nit|nfev", rf"{_COUNTS}|errors|threads"),
    "a status": (r"status|exit|seed|pid|version", r"(?!)"),
}
"""The words before such a number, and those right after it."""
_MONTH = re.compile(r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\b")


def reads_as(line: str, number: str, before: Sequence[str], after: str) -> str | None:
    """`before` are the words that lead up to the line's last number, and `after` is the one that follows."""
    parts = [part for word in before for part in word.lower().split("_")]
    for kind, (leading, unit) in _KINDS.items():
        if re.fullmatch(unit, after.lower()) or any(re.fullmatch(leading, part) for part in parts):
            return kind
    if re.fullmatch(r"20\d\d\.?", number) and _MONTH.search(line):
        return "a date"
    return "an error bar" if re.search(rf"(?:±|\+/)\s*-?\s*{re.escape(number)}", line) else None
