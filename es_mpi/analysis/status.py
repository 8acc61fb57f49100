"""A row per run: its state, progress, speed and scores."""

import json
import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table
from rich.text import Text

from es_mpi.analysis import wording
from es_mpi.analysis.finding import Unreadable
from es_mpi.analysis.race import Standings
from es_mpi.analysis.runs import DIED, Record
from es_mpi.core import State
from es_mpi.runs.budgets import seconds_left
from es_mpi.storage.records import Checkpoint

_HEADINGS = ("RUN", "STATE", "GENS", "STEPS", "STEPS/S", "LEFT", "LAST", "BEST", "WHY")
_COLOURS = {"running": "cyan", "finished": "green", "stopped": "yellow", "failed": "red", "unreadable": "red"}
_NOTHING = np.zeros(0)


@dataclass(frozen=True)
class Status:
    run: str
    state: str
    reason: str
    problem: str | None = None
    ranks: int | None = None
    generations: int | None = None
    steps: int | None = None
    seconds: float | None = None
    core_hours: float | None = None
    steps_per_second: float | None = None
    seconds_left: float | None = None
    last: float | None = None
    best: float | None = None
    seed: int | None = None
    settings: dict[str, Any] | None = None
    """The swept ones."""


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def status_of(record: Record) -> Status:
    """The pace is that of the last launch that finished a generation."""
    log, columns = record.log, record.log.columns("steps", "seconds")

    def after(generation: int) -> Checkpoint:
        spent = {name: column[generation - 1].item() for name, column in columns.items() if generation}
        return Checkpoint(State(generation, _NOTHING, {}, _NOTHING), **spent)

    firsts = [int(launch["first_generation"]) for launch in record.launches]
    earlier, now = after(max((first for first in firsts if first < log.length), default=0)), after(log.length)
    elapsed = now.seconds - earlier.seconds
    return Status(
        record.name,
        record.state,
        record.reason,
        record.problem,
        int(record.launches[-1]["ranks"]),
        log.length,
        now.steps,
        now.seconds,
        record.core_hours,
        steps_per_second=(now.steps - earlier.steps) / elapsed if elapsed > 0 else None,
        seconds_left=None
        if record.state == "finished"
        else seconds_left(record.settings.get("stop", {}), earlier, now),
        last=_finite(log.scores[-1]) if len(log.scores) else None,
        best=_finite(log.best_score),
        seed=record.settings.get("seed"),
    )


def with_swept_settings(found: list[tuple[Record, Status]]) -> list[Status]:
    from es_mpi.analysis.groups import swept_settings  # it needs each run's whole `config`

    swept = swept_settings([run for run, _ in found])
    return [replace(status, settings=settings) for (_, status), settings in zip(found, swept, strict=True)]


def with_unreadable(rows: list[Status], unreadable: list[Unreadable]) -> list[Status]:
    return rows + [Status(wording.printable(str(path)), "unreadable", why) for path, why in unreadable]


def as_json(rows: list[Status]) -> str:
    """A swept setting can be a date, or infinite. JSON has neither, so they become text."""
    return json.dumps(json.loads(json.dumps(list(map(asdict, rows)), default=str), parse_constant=str))


def _cells(row: Status) -> tuple[str, ...]:
    short_reason = "died" if row.reason == DIED else "see below" if _needs_explaining(row) else row.reason
    return (
        row.run,
        row.state,
        wording.MISSING if row.generations is None else f"{row.generations:,}",
        wording.amount(row.steps),
        wording.amount(row.steps_per_second),
        wording.duration(row.seconds_left),
        wording.score(row.last),
        wording.score(row.best),
        wording.printable(short_reason),
    )


def _needs_explaining(row: Status) -> bool:
    return row.state in ("failed", "unreadable")


def _lines(table: Table) -> list[str]:
    # So wide that nothing is cut or wrapped. The caller takes the colours out of what goes to a file.
    console = Console(width=2**16, force_terminal=True, color_system="standard")
    with console.capture() as capture:
        console.print(table)
    return [line.rstrip() for line in capture.get().splitlines()]


def race_table(standings: Standings) -> str:
    table = Table(*standings.headings, box=None, pad_edge=False, header_style=None)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in standings.rows:
        table.add_row(*map(Text, row))
    return "\n".join([standings.title, *_lines(table)])


def as_table(rows: list[Status]) -> str:
    """A line per run, in colour, and then the reasons that are too long for one."""
    table = Table(*_HEADINGS, box=None, pad_edge=False, header_style=None)
    for column in table.columns[2:-1]:
        column.justify = "right"
    for run, state, *rest in map(_cells, rows):
        table.add_row(Text(run), Text(state, _COLOURS.get(state, "")), *map(Text, rest))
    lines = _lines(table)
    notes = [
        wording.printable(f"{row.run}: {row.reason}" if row.state == "failed" else row.reason)
        for row in filter(_needs_explaining, rows)
    ]
    return "\n".join([*lines, "", *notes] if notes else lines)
