"""An external program as a function of named values: what goes into its folder, and what is read there."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from es_mpi.core import InputError, RunError
from es_mpi.problems import output
from es_mpi.problems.inputs import STDERR, STDOUT, Inputs
from es_mpi.problems.measured import Measured
from es_mpi.problems.output import NumberReader, OutputError, Place, Reading
from es_mpi.problems.templates import Examples, Template


def last_lines(path: Path, count: int) -> list[str]:
    return [line[:200] for line in output.tail(path, output.NEAR).splitlines() if line.strip()][-count:]


def details(folder: Path) -> str:
    """The end of what it printed."""
    names = [name for name in (STDOUT, STDERR) if (folder / name).exists()]
    return "\n".join(
        f"  {Path(name).stem}: {line}" for name in names for line in last_lines(folder / name, 5)
    )


def _require_program(program: str) -> None:
    if Path(program).is_file() and os.sep in program and not os.access(program, os.X_OK):
        raise InputError(f"problem.command: {program} is not executable. Run chmod +x on it")
    if not shutil.which(program):
        hint = "" if os.sep in program else " on the PATH, or beside the settings"
        split = ". Give each argument as a string of its own" if " " in program else ""
        raise InputError(f"problem.command: there is no program {program}{hint}{split}")


def _require_room(folder: Path) -> None:
    """Many programs ignore a failed write, and end with status 0."""
    probe = folder.with_name(f"{folder.name}.room")
    try:
        probe.write_bytes(bytes(4096))
    except OSError as error:
        raise OutputError(f"may have been cut short: {error.strerror} in $TMPDIR") from None
    finally:
        probe.unlink(missing_ok=True)


class Program:
    """Raises `InputError` for what can be seen without running it. No shell ever sees the values."""

    def __init__(
        self,
        command: Sequence[str],
        examples: Examples,
        templates: Sequence[str] = (),
        result: str | None = None,
        label: str | None = None,
        measured: str | None = None,
    ) -> None:
        self._result, self._label = result or STDOUT, label
        self.measured = Measured(Path(measured)) if measured else None
        self._inputs = Inputs(templates, self._result, examples)
        self._words = [Template(word, examples, "problem.command") for word in command]
        self.names = self._inputs.names.union(*(word.names for word in self._words))
        choices = [
            str(each) for values in examples.values() for each in values if isinstance(each, str | bool)
        ]
        self._numbers = NumberReader(label, output.words_of(" ".join(choices)))
        program = self._words[0].fill({name: values[0] for name, values in examples.items()})
        self._is_input = self._inputs.make_executable(program)
        if not self._is_input:
            _require_program(program)

    @property
    def rule(self) -> str:
        source = "its output" if self._result == STDOUT else self._result
        if self.measured:
            return f"Its table is looked for in {source}, unless problem.result names another file"
        if self._label:
            return f"Its value is the number after the last {self._label!r} in {source}"
        return f"Its value is the last number in {source}, unless problem.label gives the text before it"

    def prepare(self, values: Mapping[str, Any], folder: Path) -> list[str]:
        """Make the folder, with the input files. Returns the command's words."""
        try:
            self._inputs.write(values, folder)
        except OSError as error:  # no fault of this point, so it must not count as failed
            raise RunError(
                f"cannot write in {folder}: {error.strerror}. Set TMPDIR to another folder"
            ) from None
        program, *arguments = (word.fill(values) for word in self._words)
        return [f"./{program}" if self._is_input else program, *arguments]

    def read(self, folder: Path, trial: Place | None) -> Reading:
        """`trial` is None for the trial call itself. Raises `OutputError`."""
        _require_room(folder)
        try:
            text = output.tail(folder / self._result)
        except OSError:
            raise OutputError(f"wrote no {self._result}") from None
        if text.count("\0") > len(text) // 4:
            raise OutputError(f"wrote {self._result} as binary data or UTF-16, and it must be plain text")
        if self.measured:
            start = text.rfind("\n", 0, output.require_label(text, self._label)) + 1 if self._label else 0
            return self.measured.read(text[start:], trial)
        if trial and trial.kind == "number":
            return self._numbers.read(text, trial)
        return output.read_object(text, self._label, trial) or self._numbers.read(text, trial)
