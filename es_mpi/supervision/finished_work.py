"""Keeps slow evaluations in the journal as they finish, so that a resume repeats only those in flight."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from es_mpi.core import EPISODE, State, metrics
from es_mpi.parallel.mpi import World
from es_mpi.problems.batches import Slots
from es_mpi.storage import journal
from es_mpi.supervision.stopping import StopRequest

WRITE_SECONDS = 1.5
"""A rank writes after this much work. So quick generations write nothing: the log soon has them."""
WRITES_PER_SECOND = 100
"""The most that all ranks together ask of a shared disk."""
Claimed = tuple[Slots, int, int]


class Kept(NamedTuple):
    """A slot's place in an entry of the journal."""

    entry: journal.Entry
    place: int


def _key(state: State, slots: Slots) -> str:
    """Tells these slots from all others of the run, whatever was cut short or skipped before them."""
    digest = hashlib.blake2b(repr((state.generation, state.checksum(), slots.cap)).encode(), digest_size=16)
    for array in (slots.seeds, slots.points(0, 1), slots.normalizer):
        digest.update(array.tobytes())
    return digest.hexdigest()


def _entry(state: State, slots: Slots, finished: list[int]) -> journal.Entry:
    """Numbers are kept as their bytes, since even the bits of a NaN enter the log's checksums."""
    rows, wanted = slots.stats_row[finished], set(finished)
    measured = metrics.merge(slots.metrics or (), len(slots))
    return {
        "key": _key(state, slots),
        "slots": finished,
        "episodes": slots.episodes[finished].tobytes().hex(),
        "stats": {row: slots.observation_stats[row].tobytes().hex() for row in rows[rows >= 0].tolist()},
        "outputs": [row.tobytes().hex() for row in slots.outputs[finished]] if slots.outputs.size else [],
        "reasons": {slot: reason for slot, reason in slots.reasons.items() if slot in wanted},
        "metrics": {name: column[finished].tolist() for name, column in measured.items()},
    }


def _restore(slots: Slots, slot: int, kept: Kept) -> None:
    entry = kept.entry
    slots.episodes[slot] = entry["episodes"][kept.place]
    if (row := slots.stats_row[slot]) >= 0:
        slots.observation_stats[row] = np.frombuffer(bytes.fromhex(entry["stats"][str(row)]))
    if slots.outputs.size:
        slots.outputs[slot] = np.frombuffer(bytes.fromhex(entry["outputs"][kept.place]))
    if (reason := entry["reasons"].get(str(slot))) is not None:
        slots.reasons[slot] = reason
    if slots.metrics is not None and (columns := entry["metrics"]):
        slots.metrics.append(
            (slot, {name: np.array([column[kept.place]]) for name, column in columns.items()})
        )


class FinishedWork:
    def __init__(
        self, world: World, stop: StopRequest, folder: Path, entries: Iterable[journal.Entry], terms: Any
    ) -> None:
        """`entries` are those of earlier launches. A failure counts only under the same `terms`: it may be
        what the user has just mended."""
        self._rank, self._stop, self._folder, self._terms = world.rank, stop, folder, repr(terms)
        self._interval = max(WRITE_SECONDS, world.size / WRITES_PER_SECOND)
        self._unwritten: list[Claimed] = []
        self._kept: dict[str, dict[int, Kept]] = defaultdict(dict)
        self._last_generation = -1
        for entry in entries:
            episodes = np.frombuffer(bytes.fromhex(entry["episodes"]), EPISODE)
            decoded, failed = entry | {"episodes": episodes}, episodes["failed"].tolist()
            for place, slot in enumerate(entry["slots"]):
                if not failed[place] or entry["terms"] == self._terms:
                    self._kept[entry["key"]][slot] = Kept(decoded, place)
            self._last_generation = max(self._last_generation, entry["generation"])

    def kept(self, state: State, slots: Slots) -> dict[int, Any]:
        """The episodes that an earlier launch finished, by slot."""
        found = self._kept.get(_key(state, slots), {})
        return {slot: kept.entry["episodes"][kept.place] for slot, kept in found.items()}

    def forget(self) -> None:
        self._kept.clear()

    def remaining(self, state: State, batches: Iterable[Claimed]) -> Iterator[Claimed]:
        """Fills the batches that an earlier launch finished, and gives the others. One counts as finished
        when the next is asked for."""
        if state.generation <= self._last_generation:
            batches = self._not_kept(state, batches)
        due = time.perf_counter() + self._interval
        for batch in batches:
            yield batch
            if self._stop.vote:  # the signal may have ended the simulator too, and spoiled the value
                return
            self._unwritten.append(batch)
            if time.perf_counter() >= due:
                self.write(state)
                due = time.perf_counter() + self._interval
        self._unwritten.clear()

    def _not_kept(self, state: State, batches: Iterable[Claimed]) -> Iterator[Claimed]:
        known: dict[int, dict[int, Kept]] = {}
        for slots, start, stop in batches:
            if id(slots) not in known:
                known[id(slots)] = self._kept.get(_key(state, slots), {})
            kept = known[id(slots)]
            if all(slot in kept for slot in range(start, stop)):
                for slot in range(start, stop):
                    _restore(slots, slot, kept[slot])
            else:
                yield slots, start, stop

    def write(self, state: State) -> None:
        """What has finished since the last write. After a round there is nothing, unless it was cut short."""
        if not self._unwritten:
            return
        finished: dict[int, tuple[Slots, list[int]]] = {}
        for slots, start, stop in self._unwritten:
            finished.setdefault(id(slots), (slots, []))[1].extend(range(start, stop))
        about = {"generation": state.generation, "terms": self._terms}
        entries = [_entry(state, *each) | about for each in finished.values()]
        journal.append(self._folder, state.generation, self._rank, entries)
        self._unwritten.clear()
