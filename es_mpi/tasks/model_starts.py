"""What a `MujocoTask`'s `initialize` does to the model.

Trial starts show which entries it randomizes. A later start that changes any other that matters is *unusual*,
and its episode is left to MuJoCo.
"""

import copy
from collections.abc import Collection
from operator import attrgetter

import mujoco
import numpy as np

from es_mpi.core import Floats
from es_mpi.physics import support
from es_mpi.tasks.model_memory import ASSETS, TERRAIN, ModelMemory

_NO_EFFECT = support.any_of(support.NO_EFFECT)
_DERIVED = support.any_of(["*_invweight0", "body_subtreemass"])
"""By MuJoCo, so any of their entries may change with another field."""


class ModelSurvey:
    def __init__(self, model: mujoco.MjModel) -> None:
        """At the first trial start."""
        self._model, self.memory = model, ModelMemory(model)
        self.first = copy.copy(model)
        names = [*self.memory.arrays, *self.memory.options]
        self._arrays = {
            x: np.ravel(attrgetter(x)(self.first)) for x in names if not x.startswith(("tex_", "bvh_"))
        }
        self._changed: dict[str, np.ndarray] = {}
        self._unchanged = self.memory.saved(self._arrays.keys() & self.memory.arrays)

    def look(self) -> None:
        """At each other."""
        names = self._arrays if self._unchanged.differs() else [*self._changed, *self.memory.options]
        known = len(self._changed)
        for name in names:
            now, first = np.ravel(attrgetter(name)(self._model)), self._arrays[name]
            if now.tobytes() != first.tobytes():
                self._changed[name] = self._changed.get(name, False) | (now != first)
        if len(self._changed) > known:
            self._unchanged = self.memory.saved(
                (self._arrays.keys() & self.memory.arrays) - self._changed.keys()
            )

    def varying(self) -> dict[str, list[int]]:
        """A height field's entries count as all varying, since a few trials need not show each."""
        return {
            name: np.flatnonzero(mask | bool(_DERIVED.match(name) or name == TERRAIN)).tolist()
            for name, mask in sorted(self._changed.items())
        }

    def obstacles(self) -> list[str]:
        fixed = [f"model.{x}" for x in sorted(self._changed) if not may_vary(x) and matters(self._model, x)]
        return (
            [f"initialize randomizes {', '.join(fixed)}, which cannot differ between lanes"] if fixed else []
        )

    def physical(self) -> list[str]:
        return [name for name in self._arrays if matters(self._model, name)]


def may_vary(name: str) -> bool:
    return name in support.MAY_VARY


def matters(model: mujoco.MjModel, name: str) -> bool:
    """To the physics."""
    if name in support.SEEN_BY_RAYS:
        return int(mujoco.mjtSensor.mjSENS_RANGEFINDER) in model.sensor_type
    return name in support.READ or not _NO_EFFECT.match(name)


def is_large(name: str) -> bool:
    return name == TERRAIN or bool(ASSETS.match(name))


class Watch:
    """Over some fields of the model, which has just begun a usual episode."""

    def __init__(self, model: mujoco.MjModel, survey: ModelSurvey, names: Collection[str]) -> None:
        self._model, varying, arrays = model, survey.varying(), survey.memory.arrays
        self.varying = {name: rows for name, rows in varying.items() if name in names}
        self._saved = survey.memory.saved(x for x in names if x in arrays and x not in varying)
        self._get_options = attrgetter(
            "nq", "nv", *(x for x in names if x not in arrays and x not in varying)
        )
        self._options = self._get_options(model)
        self._get_varying = attrgetter("nq", "nv", *self.varying)
        sizes = [np.size(attrgetter(name)(model)) for name in self.varying]
        is_fixed = [
            ~np.isin(np.arange(size), rows) for size, rows in zip(sizes, self.varying.values(), strict=True)
        ]
        self._fixed = np.flatnonzero(np.concatenate([[], *is_fixed]))
        self.size, self._usual = sum(sizes), self._entries()[self._fixed].tobytes()

    def _entries(self) -> Floats:
        return np.concatenate(self._get_varying(self._model), axis=None, dtype=float)[2:]

    def row(self) -> Floats | None:
        """The varying fields, whole, unless the start is unusual."""
        if self._saved.differs() or self._get_options(self._model) != self._options:
            return None
        entries = self._entries()
        return entries if entries[self._fixed].tobytes() == self._usual else None
