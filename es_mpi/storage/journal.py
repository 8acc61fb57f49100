"""Evaluations that have finished but are not in the log yet, in files beside it.

Each rank appends lines of JSON to a file of its own. A line that is torn or altered fails its checksum.
Nothing here is needed to read a run: what cannot be written or read costs only the work that it held.
"""

import json
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

NAME = ".journal"
Entry = dict[str, Any]


def _files(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list((folder / NAME).glob("[0-9]*.jsonl"))
    return []


def _checksum(line: bytes) -> bytes:
    return b"%08x " % zlib.crc32(line)


def append(folder: Path, generation: int, rank: int, entries: Iterable[Entry]) -> None:
    text = b"".join(
        b"\n" + _checksum(line) + line for line in (json.dumps(each).encode() for each in entries)
    )
    with suppress(OSError):
        (folder / NAME).mkdir(exist_ok=True)
        # Closed each time, which is when NFS sends it to the server.
        with (folder / NAME / f"{generation}-{rank}.jsonl").open("ab") as file:
            file.write(text)


def read(folder: Path) -> Iterator[Entry]:
    for path in _files(folder):
        with suppress(OSError):
            for line in path.read_bytes().splitlines():
                if line[:9] == _checksum(line[9:]):
                    yield json.loads(line[9:])


def count(entries: Iterable[Entry]) -> int:
    """It grows with every evaluation kept, so it shows progress within a generation."""
    return sum(len(entry["slots"]) for entry in entries)


def prune(folder: Path, generations: int) -> None:
    """Once the log holds that many generations."""
    for path in _files(folder):
        with suppress(OSError, ValueError):
            if int(path.name.partition("-")[0]) < generations:
                path.unlink()


def discard(folder: Path) -> None:
    shutil.rmtree(folder / NAME, ignore_errors=True)
