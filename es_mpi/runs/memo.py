"""The values of the points that a function without noise was called at, so that none is called twice."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence

import numpy as np

from es_mpi.config.schema import Config
from es_mpi.core import Floats, Ints
from es_mpi.core.outputs import Known
from es_mpi.problems.batches import Slots
from es_mpi.search.methods import UPDATES
from es_mpi.storage.reader import Log

MOST_POINTS, MOST_NUMBERS = 100_000, 2**23
"""It forgets the oldest points beyond either."""
MOST_DIM = 1000


def is_wanted(config: Config, dim: int) -> bool:
    """A vectorized function's batches stay whole. Other methods never return to a real point."""
    problem, search = config.problem, config.search
    recurs = UPDATES[search.update].converges or bool(problem.space or problem.known)
    return recurs and search.revision == 2 and not problem.vectorized and dim <= MOST_DIM


class Memo:
    """Every rank has the same. A failed call is not kept: it may work the next time."""

    def __init__(self, config: Config, known: Known, log: Log | None) -> None:
        self._space = config.problem.space
        self._most = min(MOST_POINTS, MOST_NUMBERS // (1 + known.layout.width))
        self._kept: OrderedDict[int, tuple[float, Floats]] = OrderedDict()
        for group in ("evaluations", "samples") if log else ():
            assert log
            if shape := log.shape(f"{group}/point"):
                rows = np.s_[-(self._most // shape[1] + 1) :]
                keys = log.read(f"{group}/point", rows).ravel()
                parts = [group] + ["centre"] * (group == "samples" and bool(log.shape("centre/reward")))
                values, failed = (
                    np.hstack(
                        [
                            (table := log.read(f"{part}/{name}", rows)).reshape(len(table), -1)
                            for part in parts
                        ]
                    ).ravel()
                    for name in ("reward", "failed")
                )
                outputs = log.read(f"{group}/outputs", rows) if known.layout.width else np.empty(0)
                self._keep(
                    keys, np.where(failed, np.nan, values), outputs.reshape(len(keys), known.layout.width)
                )
        self._keep(self.keys(known.params), known.values, known.outputs)

    def keys(self, points: Floats) -> Ints:
        """Of what the function is given: many vectors stand for one choice, or one whole number."""
        space = self._space
        given = (repr(sorted(space.decode(x).items())).encode() if space else x.data for x in points + 0.0)
        return np.frombuffer(b"".join(hashlib.blake2b(each, digest_size=8).digest() for each in given), "<i8")

    def _keep(self, keys: Ints, values: Floats, outputs: Floats) -> None:
        for key, value, row in zip(keys.tolist(), values.tolist(), outputs.copy(), strict=True):
            if value == value and key:
                self._kept.setdefault(key, (value, row))
        while len(self._kept) > self._most:
            self._kept.popitem(last=False)

    def spare(self, work: Sequence[Slots]) -> None:
        """Marks the slots whose point is known, or comes earlier in the work."""
        seen: set[int] = set()
        for slots in work:
            slots.keys = self.keys(slots.points(0, len(slots)))
            for slot, key in enumerate(slots.keys.tolist()):
                if key in self._kept or key in seen:
                    slots.spared.add(slot)
                seen.add(key)

    def fill(self, work: Sequence[Slots]) -> None:
        """Once the other slots are in."""
        called: dict[int, tuple[Slots, int]] = {}
        for slots in work:
            for slot, key in enumerate(slots.keys.tolist() if slots.spared or slots is not work[-1] else ()):
                if slot not in slots.spared:
                    called[key] = slots, slot
                    continue
                if key in self._kept:
                    (value, row), failed = self._kept[key], False
                else:
                    twin, place = called[key]
                    (value, _, failed), row = twin.episodes[place], twin.outputs[place]
                    if place in twin.reasons:
                        slots.reasons = dict(sorted((slots.reasons | {slot: twin.reasons[place]}).items()))
                slots.episodes[slot], slots.outputs[slot] = (value, slots.seeds.shape[1], failed), row
        for slots in work:
            self._keep(
                slots.keys,
                np.where(slots.episodes["failed"], np.nan, slots.episodes["reward"]),
                slots.outputs,
            )
