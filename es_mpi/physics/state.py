"""All that a time step depends on, beside the model. Each field has a port, shaped as in `MjData`."""

from typing import Any, NamedTuple

import mujoco
import numpy as np

from es_mpi.simd.flow import Array, Cells, port


class State(NamedTuple):
    qpos: Array
    qvel: Array
    act: Array
    qacc_warmstart: Array
    ctrl: Array
    qfrc_applied: Array
    xfrc_applied: Array
    mocap_pos: Array
    mocap_quat: Array
    eq_active: Array


CLOCK = ("time", "history")
"""Ports of float64 in any precision, since times are compared exactly. `clock.py` advances them."""
STATE = (*CLOCK, *State._fields)


def state_dtype(name: str, precision: Any) -> np.dtype[Any]:
    return np.dtype(np.float64 if name in CLOCK else precision)


class StatePorts:
    def __init__(self, source: mujoco.MjModel) -> None:
        data = mujoco.MjData(source)
        self._cells: list[Cells] = [port(name, *getattr(data, name).shape) for name in State._fields]

    def load(self) -> State:
        return State(*(cells.get() for cells in self._cells))

    def store(self, new: State, old: State) -> None:
        """Only the fields that differ."""
        for cells, values, before in zip(self._cells, new, old, strict=True):
            if values is not before:
                cells.set(values)
