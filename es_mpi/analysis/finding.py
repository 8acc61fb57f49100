"""Finds the logs under some folders. One that cannot be read does not hide the others."""

import multiprocessing
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

from es_mpi.analysis.runs import Record
from es_mpi.analysis.wording import printable
from es_mpi.core import InputError
from es_mpi.runs.race import WINNER_NAME
from es_mpi.storage.schema import LOG_NAME

Reading = TypeVar("Reading")


class Unreadable(NamedTuple):
    path: Path
    message: str


def natural(text: str) -> list[str | float]:
    """A key that sorts seed2 before seed10, and 0.03 before 0.3."""
    return [float(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+(?:\.[0-9]+)?)", text))]


def _walk(top: Path) -> Iterator[Path | Unreadable]:
    errors: list[OSError] = []
    visited = set()
    for folder, folders, files in os.walk(top, onerror=errors.append, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted((name for name in folders if not name.startswith(".")), key=natural)
        folders.sort(key=lambda name: name == WINNER_NAME)  # a race's winner keeps its own name
        if LOG_NAME in files:
            yield Path(folder, LOG_NAME)
    for error in errors:
        yield Unreadable(Path(error.filename), f"cannot read {error.filename}: {error.strerror}")


def _logs(places: Iterable[str]) -> Iterator[Path | Unreadable]:
    seen = set()
    for place in map(Path, places):
        found = list(_walk(place)) if os.path.isdir(place) else [place]  # noqa: PTH112 (Path's can raise)
        for each in found or [Unreadable(place, f"no {LOG_NAME} in {place} or below it")]:
            if (key := os.path.realpath(each) if isinstance(each, Path) else each) not in seen:
                seen.add(key)
                yield each


def _unreadable(log: Path, message: str) -> Unreadable:
    return Unreadable(log.parent if log.name == LOG_NAME else log, message)


def _read_apart(
    logs: list[Path | Unreadable], read: Callable[[Record], Reading]
) -> Iterator[Reading | Unreadable]:
    """In a child process, since a corrupt file can crash HDF5. It ends with the log that did."""

    def read_all() -> None:
        receiver.close()
        for log in logs:
            try:
                sender.send(log if isinstance(log, Unreadable) else read(Record(log)))
            except InputError as error:
                sender.send(_unreadable(cast(Path, log), str(error)))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=read_all, daemon=True)
    child.start()
    sender.close()
    with receiver:
        for log in logs:
            try:
                yield receiver.recv()
            except EOFError:
                yield _unreadable(cast(Path, log), f"{log} is damaged: reading it crashed")
                break
    child.join()


def read_runs(
    places: Iterable[str], read: Callable[[Record], Reading], checked: bool = True
) -> tuple[list[Reading], list[Unreadable]]:
    """What `read` gives of each run, which must pickle, and the logs and places that gave nothing."""
    """Without `checked`, `read` must not need a run's `config`."""
    logs = list(_logs(places))
    found: list[Reading | Unreadable] = []
    while len(found) < len(logs):
        found += _read_apart(logs[len(found) :], lambda run: read(run.checked() if checked else run))
    unreadable = [
        Unreadable(each.path, printable(each.message)) for each in found if isinstance(each, Unreadable)
    ]
    return [each for each in found if not isinstance(each, Unreadable)], unreadable


def require_some(readings: list[Reading], unreadable: list[Unreadable]) -> None:
    if not readings:
        raise InputError("\n       ".join(each.message for each in unreadable))
