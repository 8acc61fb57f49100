"""Rank 0's record of a launch: it turns generations into rows, and decides when to save them."""

import math
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from es_mpi.core import Episodes, Floats, RunError, Samples, metrics
from es_mpi.problems.batches import Slots
from es_mpi.search.results import Results
from es_mpi.storage import journal
from es_mpi.storage.confirmations import Confirmation
from es_mpi.storage.failures import failure_row
from es_mpi.storage.records import (
    Checkpoint,
    Datasets,
    checkpoint_datasets,
    episode_row,
    reward_figures,
    samples_row,
)
from es_mpi.storage.schema import metric_path
from es_mpi.storage.writer import LogWriter

MIN_SAVE_INTERVAL, MAX_SAVE_INTERVAL = 3.0, 55.0
SAVE_COST_RATIO = 100
"""Between those bounds, the wait after a save is this many times its cost: saving takes 1% of the time."""
OVERDUE_SECONDS = 3.0
"""A save that no generation's end has brought about by then is made beside the loop."""


Reasons = dict[int, str]
"""Why slots were skipped."""


class Timing(NamedTuple):
    until_allreduce: float
    rebuilding: float


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _point_row(group: str, slots: Slots, size: int) -> Datasets:
    """Only for as long as the run keeps a memo."""
    return (
        {f"{group}/point": np.append(slots.keys, np.zeros(size - len(slots), np.int64))}
        if len(slots.keys)
        else {}
    )


def _evaluation_row(generation: int, mean: float, episodes: Episodes, closing: bool) -> Datasets:
    columns = {"generation": generation, "mean": mean, "closing": closing}
    return {f"evaluations/{k}": v for k, v in columns.items()} | episode_row("evaluations", episodes)


class Recorder:
    def __init__(self, writer: LogWriter, checkpoint: Checkpoint, results: Results, launch: int) -> None:
        self._writer = writer
        self._checkpoint, self._results = checkpoint, results
        self._launch = f"launches/{launch}"
        self._busy: Floats = np.zeros(len(results.reports))
        self.fallback_share = 0.0
        self._began = time.perf_counter()
        self._due = self._writing = self.save_seconds = 0.0
        self._saved = checkpoint
        self._status = ("running", "")
        self._metrics: list[str] = []
        """Those seen so far. Each gets a row in every later evaluation."""
        self._lock = threading.Lock()

    def open(self, hosts: list[str], facts: dict[str, Any]) -> None:
        """Save the start of the launch. Every table exists from now on, if only empty."""
        checkpoint, results = self._checkpoint, self._results
        self._writer.declare(self._generation_row(checkpoint, results.samples(), Timing(0.0, 0.0)))
        self._writer.declare(_evaluation_row(0, 0.0, results.evaluation, False))
        self._writer.put({f"{self._launch}/hosts": np.array([host.encode() for host in hosts])})
        first = checkpoint.state.generation
        self._writer.label(self._launch, {**facts, "started": _now(), "first_generation": first})
        self._save()

    def label_run(self, attributes: dict[str, Any]) -> None:
        with self._lock:
            self._writer.label("/", attributes)

    def add_evaluation(
        self, checkpoint: Checkpoint, closing: bool, measured: metrics.Metrics, slots: Slots
    ) -> None:
        episodes, names = self._results.evaluation, self._metrics
        row = _evaluation_row(checkpoint.evaluated, checkpoint.score, episodes, closing)
        row |= _point_row("evaluations", slots, len(slots))
        row |= {"evaluations/outputs": slots.outputs.copy()} if slots.outputs.size else {}
        names += [name for name in measured if name not in names][: metrics.MOST - len(names)]
        row |= {metric_path(name): measured.get(name, np.full(len(episodes), np.nan)) for name in names}
        with self._lock:
            self._writer.append(row)
            self._add_failures(checkpoint.evaluated, "evaluations", slots.reasons)
            self._checkpoint = checkpoint

    def add_confirmations(self, checkpoint: Checkpoint, rows: list[Confirmation]) -> None:
        with self._lock:
            for row in rows:
                self._writer.append(row.row())
            self._checkpoint = checkpoint

    def add_generation(self, checkpoint: Checkpoint, samples: Samples, timing: Timing, slots: Slots) -> None:
        began = time.perf_counter()
        with self._lock:
            self._writer.append(self._generation_row(checkpoint, samples, timing))
            self._writer.append(_point_row("samples", slots, len(samples.episodes)))
            self._add_failures(
                checkpoint.state.generation - 1, "samples", slots.reasons, samples.perturbed.size
            )
            self._checkpoint, self._busy = checkpoint, self._busy + self._results.reports["busy"]
            if began >= self._due:
                self._save()
            self._writing = time.perf_counter() - began

    def _add_failures(self, generation: int, group: str, reasons: Reasons, centre: float = math.inf) -> None:
        """The slots from `centre` on are those of `/centre`."""
        for slot, reason in reasons.items():
            where = (group, slot) if slot < centre else ("centre", slot - int(centre))
            self._writer.append(failure_row(generation, *where, reason))

    def save_if_overdue(self) -> None:
        """Else a generation would stay unsaved while the next one lasts. It never blocks."""

        def save() -> None:
            try:
                with suppress(RunError):  # the loop's own next save reports it
                    self._save()
                    self._writing += self.save_seconds
            finally:
                self._lock.release()

        overdue = time.perf_counter() >= self._due + OVERDUE_SECONDS and self._checkpoint is not self._saved
        if overdue and self._lock.acquire(blocking=False):
            threading.Thread(target=save, name="es-mpi save", daemon=True).start()

    def close(self, status: str, reason: str) -> None:
        """Save why the launch ended: `finished`, `stopped` or `failed`."""
        with self._lock:
            self._status = (status, reason.encode(errors="replace").decode().replace("\0", ""))
            self._save()

    def _save(self) -> None:
        began, checkpoint, (status, reason) = time.perf_counter(), self._checkpoint, self._status
        self._saved = checkpoint
        self._writer.put(checkpoint_datasets(checkpoint) | {f"{self._launch}/seconds_evaluating": self._busy})
        facts = {"status": status, "reason": reason, "last_generation": checkpoint.state.generation}
        figures = {"seconds": began - self._began, "fallback_share": self.fallback_share}
        self._writer.label(self._launch, {**facts, **figures})
        self._writer.save()
        journal.prune(self._writer.path.parent, checkpoint.state.generation)
        now = time.perf_counter()
        self.save_seconds = now - began
        self._due = now + min(max(MIN_SAVE_INTERVAL, SAVE_COST_RATIO * self.save_seconds), MAX_SAVE_INTERVAL)

    def _generation_row(self, checkpoint: Checkpoint, samples: Samples, timing: Timing) -> Datasets:
        busy = self._results.reports["busy"].tolist()
        evaluating = sum(busy) / len(busy)
        with np.errstate(all="ignore"):  # the squares of huge rewards overflow, which harms nothing here
            columns = {
                "steps": checkpoint.steps,
                "seconds": checkpoint.seconds,
                **reward_figures(samples.episodes),
                "update_norm": math.sqrt(
                    np.square(checkpoint.state.params - self._checkpoint.state.params).sum()
                ),
                "seconds_evaluating": evaluating,
                "seconds_waiting": max(0.0, timing.until_allreduce - evaluating),
                "seconds_rebuilding": timing.rebuilding,
                "seconds_writing": self._writing,
                "checksum": checkpoint.state.checksum(),
                "sample_checksum": samples.checksum(),
            }
        return {f"generations/{name}": value for name, value in columns.items()} | samples_row(samples)
