"""Remembers an `MjModel`, to notice and undo what an episode's start does to it."""

import ctypes
from functools import cached_property
from operator import attrgetter
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from es_mpi.physics.support import model_fields

_ASSETS = ("mesh_", "tex_", "skin_", "bvh_", "oct_")
"""They can be large, and are not meant to change."""
_PADDING = 64
"""The most bytes between two neighbours in the model's buffer."""


def _spans(arrays: list[NDArray[Any]]) -> list[memoryview]:
    """The arrays' memory in few pieces: hundreds of comparisons would cost more than an episode."""
    bounds: list[list[int]] = []
    for start, size in sorted((each.ctypes.data, each.nbytes) for each in arrays if each.size):
        if bounds and start - bounds[-1][1] < _PADDING:
            bounds[-1][1] = start + size
        else:
            bounds.append([start, start + size])
    return [
        memoryview((ctypes.c_char * (stop - start)).from_address(start)).cast("B") for start, stop in bounds
    ]


class ModelMemory:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        fields = {name: attrgetter(name)(model) for name in model_fields() if not name.startswith(_ASSETS)}
        self.arrays = {name: each for name, each in fields.items() if isinstance(each, np.ndarray)}
        self._scalar_names = [name for name in fields if name.startswith("opt.") and name not in self.arrays]
        self._scalar_names.append("stat.meaninertia")
        self._scalars, self._spans = attrgetter(*self._scalar_names), _spans(list(self.arrays.values()))
        self._saved_bytes, self._saved_scalars = list(map(bytes, self._spans)), self._scalars(model)

    def options_differ(self) -> bool:
        return bool(self._scalars(self._model)[:-1] != self._saved_scalars[:-1])

    def differs(self) -> bool:
        return self.options_differ() or list(map(bytes, self._spans)) != self._saved_bytes

    def restore(self) -> None:
        for span, saved in zip(self._spans, self._saved_bytes, strict=True):
            span[:] = saved
        if self._scalars(self._model) != self._saved_scalars:
            for name, value in zip(self._scalar_names, self._saved_scalars, strict=True):
                owner, _, field = name.partition(".")
                setattr(getattr(self._model, owner), field, value)

    @cached_property
    def _scratch(self) -> mujoco.MjData:
        return mujoco.MjData(self._model)

    def update_constants(self) -> None:
        """Those that MuJoCo derives from masses and lengths, if anything has changed."""
        if self.differs():
            mujoco.mj_setConst(self._model, self._scratch)
