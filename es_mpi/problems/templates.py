"""Text with `{name}` in it: a command's arguments, and its input files."""

import re
from collections.abc import Mapping
from typing import Any

from es_mpi.core import InputError, did_you_mean

_IDENTIFIER = r"[^\W\d]\w*"


def _text(value: Any, spec: str) -> str:
    return format(str(value).lower() if isinstance(value, bool) else value, spec)


class Template:
    """Other braces stay as they are, so JSON and a shell's `${HOME}` need no escapes.

    `example` has a value for every name. `where` names the text in a message.
    """

    def __init__(self, text: str, example: Mapping[str, Any], where: str) -> None:
        known = "|".join(map(re.escape, example))
        self._text = text
        self._pattern = re.compile(
            rf"\{{(?P<escaped>\{{(?:{known}|{_IDENTIFIER})\}})\}}"
            rf"|(?<!\$)\{{(?:(?P<name>{known})(?::(?P<spec>[^{{}}\r\n]{{1,20}}))?|(?P<unknown>{_IDENTIFIER}))\}}"
        )
        self.names: set[str] = set()
        for match in self._pattern.finditer(text):
            if problem := self._misfit(match, example):
                line = f", line {text.count(chr(10), 0, match.start()) + 1}" if "\n" in text else ""
                raise InputError(f"{where}{line}: {problem}")
            if match["name"]:
                self.names.add(match["name"])

    @staticmethod
    def _misfit(match: re.Match[str], example: Mapping[str, Any]) -> str | None:
        if unknown := match["unknown"]:
            return (
                f"{match[0]} is not one of problem.parameters{did_you_mean(unknown, example)}. "
                f"If the braces are the program's own, write {{{match[0]}}}"
            )
        try:
            if match["spec"]:
                _text(example[match["name"]], match["spec"])
        except ValueError as error:
            return f"cannot fill in {match[0]}: {error}"
        return None

    def fill(self, values: Mapping[str, Any]) -> str:
        """In one pass, so a value that holds braces stays text."""
        return self._pattern.sub(
            lambda match: match["escaped"] or _text(values[match["name"]], match["spec"] or ""), self._text
        )
