"""Text with `{name}` in it: a command's arguments, and its input files."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from es_mpi.core import InputError, did_you_mean

_IDENTIFIER = r"[^\W\d]\w*"
_WIDTH = re.compile(r"(?:.?[<>=^])?[-+ ]?z?#?0?(\d*)")
Examples = Mapping[str, Sequence[Any]]
"""For every name, its start and then the values that are likely to be its widest."""


class TooWideError(Exception):
    """A value would shift the columns of an input file."""


def _text(value: Any, spec: str) -> str:
    text = format(str(value).lower() if isinstance(value, bool) else value, spec)
    width = int(match[1] or 0) if (match := _WIDTH.match(spec)) else 0
    # A width that not even 0 fits, as in 1.6e, is a habit from C and no column.
    if 0 < width < len(text) and (isinstance(value, str | bool) or len(format(type(value)(), spec)) <= width):
        raise TooWideError(f"{text.strip()}, which is wider than {width} characters")
    return text


def _misfit(match: re.Match[str], examples: Examples) -> str | None:
    if unknown := match["unknown"]:
        return (
            f"{match[0]} is not one of problem.parameters{did_you_mean(unknown, examples)}. "
            f"If the braces are the program's own, write {{{match[0]}}}"
        )
    if not match["spec"]:
        return None
    values = examples[match["name"]]
    try:
        texts = {_text(value, match["spec"]) for value in values}
    except ValueError as error:
        return f"cannot fill in {match[0]}: {error}"
    except TooWideError as error:
        return f"{match[0]} can be {error}. Widen the format, or narrow the bounds"
    if len(set(values)) > 1 and len(texts) == 1:
        return f"{match[0]} is {texts.pop().strip()} for every value within the bounds. Give it more digits"
    return None


class Template:
    """Other braces stay as they are, so JSON and a shell's `${HOME}` need no escapes.

    `where` names the text in a message.
    """

    def __init__(self, text: str, examples: Examples, where: str) -> None:
        known = "|".join(map(re.escape, examples))
        self._text = text
        self._pattern = re.compile(
            rf"\{{(?P<escaped>\{{(?:{known}|{_IDENTIFIER})\}})\}}"
            rf"|(?<!\$)\{{(?:(?P<name>{known})(?::(?P<spec>[^{{}}\r\n]{{1,20}}))?|(?P<unknown>{_IDENTIFIER}))\}}"
        )
        self.names: set[str] = set()
        for match in self._pattern.finditer(text):
            if problem := _misfit(match, examples):
                line = f", line {text.count(chr(10), 0, match.start()) + 1}" if "\n" in text else ""
                raise InputError(f"{where}{line}: {problem}")
            if match["name"]:
                self.names.add(match["name"])

    def fill(self, values: Mapping[str, Any]) -> str:
        """In one pass, so a value that holds braces stays text. Raises `TooWideError`."""

        def filled(match: re.Match[str]) -> str:
            try:
                return match["escaped"] or _text(values[match["name"]], match["spec"] or "")
            except TooWideError as error:
                raise TooWideError(f"{match[0]} is {error}") from None

        return self._pattern.sub(filled, self._text)
