"""Runs an external program, in a worker."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from es_mpi.isolation import reaper
from es_mpi.isolation.children import LAUNCHER
from es_mpi.isolation.worker import CallError, how_it_ended
from es_mpi.problems.inputs import STDERR, STDOUT
from es_mpi.problems.program import details, last_lines


def run(words: Sequence[str], folder: Path, unused: None) -> None:
    """A request for the worker, whose keeper ends the program if the rank gives up on it."""
    reaper.adopt_orphans()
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
    reaper.end_descendants()  # what it left running would pile up, and write into a deleted folder
    if status:
        said = "".join(f": {line.strip()}" for line in last_lines(folder / STDERR, 1))
        raise CallError(how_it_ended(status) + said, details(folder), status)
