"""Remembers an `MjModel`, to notice and undo what an episode's start does to it."""

import ctypes
from collections.abc import Collection, Iterable
from functools import cached_property
from operator import attrgetter, eq
from typing import Any

import mujoco
import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from es_mpi.physics.support import any_of, model_fields

ASSETS = any_of(["mesh_*", "tex_*", "skin_*", "oct_*", "bvh_*"])
"""They can be large, and are not meant to change."""
TERRAIN = "hfield_data"
_DERIVING_NOTHING = any_of(
    ["*_friction", "*_rgba", "dof_frictionloss", "*_solref", "*_solimp", "actuator_*range", "opt.*", TERRAIN]
)
"""`mj_setConst` does not read these."""
_PADDING = 64
"""The most bytes between two neighbours in the model's buffer."""


class Saved:
    """Some arrays' memory, in a piece for each group of neighbours: hundreds of comparisons would cost more
    than an episode."""

    def __init__(self, groups: Iterable[list[NDArray[Any]]]) -> None:
        self._groups = [group for group in groups if group[0].size]  # which keeps the memory alive
        bounds = [(byte_bounds(group[0])[0], byte_bounds(group[-1])[1]) for group in self._groups]
        self._spans = [memoryview((ctypes.c_char * (b - a)).from_address(a)).cast("B") for a, b in bounds]
        self._contents = list(map(bytearray, self._spans))

    def differs(self) -> bool:
        return not all(map(eq, self._contents, self._spans))

    def restore(self) -> None:
        for span, content in zip(self._spans, self._contents, strict=True):
            span[:] = content


class ModelMemory:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        fields = {name: attrgetter(name)(model) for name in model_fields()}
        self.arrays = {name: each for name, each in fields.items() if isinstance(each, np.ndarray)}
        self._order = sorted((x.ctypes.data, name) for name, x in self.arrays.items() if x.size)
        self.options = [name for name in fields if name.startswith("opt.") and name not in self.arrays]
        self._scalar_names = [*self.options, "stat.meaninertia"]
        self._scalars = attrgetter(*self._scalar_names)
        self._saved_scalars = self._scalars(model)
        kept = [name for name in self.arrays if not ASSETS.match(name) and name != TERRAIN]
        self._kept, self._large = (
            self.saved(kept),
            {name: self.saved([name]) for name in (TERRAIN, "mesh_vert")},
        )
        self._deriving = self.saved(name for name in kept if not _DERIVING_NOTHING.match(name))
        self.unchanging: Collection[str] = ()
        """Terrain and meshes may be megabytes. Whoever knows that they stay can spare their restoring."""

    def saved(self, names: Iterable[str]) -> Saved:
        """These arrays as they are now."""
        wanted, groups, end = set(names), list[list[NDArray[Any]]](), 0
        for start, name in self._order:
            if name in wanted and start - end >= _PADDING:
                groups.append([])
            if name in wanted:
                groups[-1].append(self.arrays[name])
            end = start + self.arrays[name].nbytes if name in wanted else 0
        return Saved(groups)

    def restore(self) -> None:
        self._kept.restore()
        for name, saved in self._large.items():
            if name not in self.unchanging:
                saved.restore()
        if self._scalars(self._model) != self._saved_scalars:
            for name, value in zip(self._scalar_names, self._saved_scalars, strict=True):
                owner, _, field = name.partition(".")
                setattr(getattr(self._model, owner), field, value)

    @cached_property
    def _scratch(self) -> mujoco.MjData:
        return mujoco.MjData(self._model)

    def update_constants(self) -> None:
        """Those that MuJoCo derives from masses and lengths, if any of these has changed."""
        if self._deriving.differs():
            mujoco.mj_setConst(self._model, self._scratch)
