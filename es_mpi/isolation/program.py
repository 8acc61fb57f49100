"""An external program as a function of named values. No shell ever sees them."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from es_mpi.core import InputError, RunError
from es_mpi.isolation.children import LAUNCHER
from es_mpi.isolation.worker import CallError, how_it_ended
from es_mpi.problems import output
from es_mpi.problems.templates import Template

STDOUT, STDERR = "stdout.txt", "stderr.txt"
MAX_TEMPLATE_BYTES = 2**28


class _Input(NamedTuple):
    content: Template | bytes
    mode: int


def _read_input(path: Path, example: Mapping[str, Any]) -> _Input:
    try:
        with path.open("rb") as file:
            data, mode = file.read(MAX_TEMPLATE_BYTES + 1), os.fstat(file.fileno()).st_mode & 0o777 | 0o600
    except OSError as error:
        raise InputError(f"problem.templates: cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_TEMPLATE_BYTES:
        raise InputError(
            f"problem.templates: {path} is over {MAX_TEMPLATE_BYTES >> 20} MB, too large to copy for every "
            "call. Give the program its absolute path"
        )
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"problem.templates: {path} is UTF-16. Save it as UTF-8")
    if b"\0" in data:  # binary data, in which braces mean nothing
        return _Input(data, mode)
    return _Input(Template(data.decode(errors="surrogateescape"), example, str(path)), mode)


def last_lines(path: Path, count: int) -> list[str]:
    return [line[:200] for line in output.tail(path).splitlines() if line.strip()][-count:]


class Program:
    """Templates are read once, so an edit does not change a run under way. `example` has a value for every
    name. Raises `InputError` for what can be seen without running it."""

    def __init__(
        self, command: Sequence[str], templates: Sequence[str], result: str | None, example: Mapping[str, Any]
    ) -> None:
        self._result = result or STDOUT
        self._inputs = {Path(path).name: _read_input(Path(path), example) for path in templates}
        self._words = [Template(word, example, "problem.command") for word in command]
        texts = [each.content for each in self._inputs.values() if isinstance(each.content, Template)]
        self.names = {name for each in (*self._words, *texts) for name in each.names}
        program = self._words[0].fill(example)
        found = [shutil.which(program) or "", *(word for word in command[1:] if word.startswith(os.sep))]
        self.files = [path for path in (*found, *templates) if os.path.isfile(path)]  # noqa: PTH113
        """Those that its values are known to depend on."""
        if own := self._inputs.get(program.removeprefix("./")):
            self._inputs[program.removeprefix("./")] = own._replace(mode=own.mode | 0o100)
        elif Path(program).is_file() and os.sep in program and not os.access(program, os.X_OK):
            raise InputError(f"problem.command: {program} is not executable. Run chmod +x on it")
        elif not shutil.which(program):
            hint = "" if os.sep in program else " on the PATH, or beside the settings"
            split = ". Give each argument as a string of its own" if " " in program else ""
            raise InputError(f"problem.command: there is no program {program}{hint}{split}")

    def prepare(self, values: Mapping[str, Any], folder: Path) -> list[str]:
        """Make the folder, with the input files. Returns the command's words."""
        try:
            folder.mkdir()
            for name, (content, mode) in self._inputs.items():
                if isinstance(content, Template):
                    content = content.fill(values).encode(errors="surrogateescape")
                (folder / name).write_bytes(content)
                (folder / name).chmod(mode)
        except OSError as error:  # no fault of this point, so it must not count as failed
            raise RunError(
                f"cannot write in {folder}: {error.strerror}. Set TMPDIR to another folder"
            ) from None
        words = [word.fill(values) for word in self._words]
        return [f"./{words[0]}", *words[1:]] if words[0] in self._inputs else words

    def read(self, folder: Path, strict: bool = False) -> float:
        """`strict` also refuses output that could be read in two ways."""
        name = "its output" if self._result == STDOUT else self._result
        try:
            text = output.tail(folder / self._result)
        except OSError:
            raise CallError(f"wrote no {self._result}", details(folder)) from None
        if strict and (doubt := output.ambiguity(text)):
            raise CallError(f"wrote no clear value: {name} {doubt}")
        if (value := output.last_number(text)) is None:
            raise CallError(f"wrote no number in {name}", details(folder))
        return value


def details(folder: Path) -> str:
    """The end of what it printed."""
    lines = [(name, line) for name in (STDOUT, STDERR) for line in last_lines(folder / name, 5)]
    return "\n".join(f"  {Path(name).stem}: {line}" for name, line in lines)


def run(words: Sequence[str], folder: Path, unused: None) -> None:
    """A request for the worker, whose keeper ends the program if the rank gives up on it."""
    env = {name: value for name, value in os.environ.items() if not LAUNCHER.fullmatch(name)}
    with (folder / STDOUT).open("wb") as stdout, (folder / STDERR).open("wb") as stderr:
        try:
            process = subprocess.Popen(
                words,
                cwd=folder,
                env=env | {"PWD": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
        except OSError as error:
            hint = "  A script needs a first line such as #!/bin/sh, and no Windows line ends."
            raise CallError(f"could not be started: {error.strerror}", hint) from None
    status = process.wait()
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)  # what it left running would write into a deleted folder
    if status:
        said = "".join(f": {line.strip()}" for line in last_lines(folder / STDERR, 1))
        raise CallError(how_it_ended(status) + said, details(folder), status)
