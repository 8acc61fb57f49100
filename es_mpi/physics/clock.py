"""Time, and the controls that an actuator's `delay` holds back. It is traced in float64.

An actuator's part of `history` is a ring: a spare entry, the place of the newest sample, the samples' times,
and their values.
"""

import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from es_mpi.simd.flow import Array, array, counting, port, repeat, variables
from es_mpi.simd.functions import integer, where
from es_mpi.simd.indexing import Rows
from es_mpi.simd.program import Scalar

HOLD, LINEAR, CUBIC = range(3)
SAME_TIME = 1e-15


class _Sample(NamedTuple):
    time: Scalar
    value: Scalar


class _Ring:
    def __init__(self, source: mujoco.MjModel, actuator: int) -> None:
        self._rows, first = (
            Rows("history", source.nhistory, dtype=np.float64),
            source.actuator_historyadr[actuator],
        )
        self._size, self._interpolation = source.actuator_history[actuator].tolist()
        self._newest, self._times = int(first) + 1, int(first) + 2

    def _neighbour(self, time: Scalar, side: float, otherwise: _Sample) -> _Sample:
        """The nearest sample after that time, or with a side of −1 the nearest before it."""
        nearest = variables([math.inf * side, 0.0])
        with counting(self._times, self._times + self._size) as row:
            stamp, value = self._rows[row][0], self._rows[row + self._size][0]
            nearer = (stamp * side > time * side) & (stamp * side < nearest[0].get() * side)
            nearest.set(
                [where(nearer, new, old) for new, old in zip((stamp, value), nearest.get(), strict=True)]
            )
        found = abs(nearest[0].get()) < math.inf
        return _Sample(*(where(found, new, old) for new, old in zip(nearest.get(), otherwise, strict=True)))

    def read(self, time: Scalar) -> Scalar:
        oldest = self._neighbour(-math.inf, 1.0, _Sample(0.0, 0.0))
        later = self._neighbour(time, 1.0, _Sample(math.inf, 0.0))
        low = self._neighbour(later.time, -1.0, oldest)
        held = where(later.time - time < SAME_TIME, later.value, low.value)
        if self._interpolation == HOLD:
            return held
        span = later.time - low.time
        x, rise = (time - low.time) / span, later.value - low.value
        value = low.value + x * rise
        if self._interpolation == CUBIC:  # Catmull–Rom, level at the ends
            before, after = self._neighbour(low.time, -1.0, later), self._neighbour(later.time, 1.0, low)
            left, right = (
                where(a.time == b.time, 0.0, (b.value - a.value) / (b.time - a.time)) * span
                for a, b in ((before, later), (low, after))
            )
            value = value + x * (1 - x) * ((left - rise) * (1 - x) - (right - rise) * x)
        return where((span > 0) & (span < math.inf), value, held)

    def insert(self, time: Scalar, value: Scalar, lanes: Scalar) -> None:
        newest = self._rows[self._newest][0]
        place = where(newest + 1 < self._size, newest + 1, 0.0)
        self._rows[self._newest] = where(lanes, place, newest)
        for first, new in ((self._times, time), (self._times + self._size, value)):
            row = integer(place) + first
            self._rows[row] = where(lanes, new, self._rows[row][0])


def _delayed(source: mujoco.MjModel, steps: int) -> Rows:
    return Rows("delayed_ctrl", steps, source.nu, np.float64)


def advance_clock(source: mujoco.MjModel, steps: int, precision: Any) -> None:
    """Over all the time steps at once. It leaves what `acting_controls` reads."""
    time, moving = port("time", 1)[0], port("moving", 1, dtype=precision)[0].get() > 0
    with repeat(steps) as step:
        for actuator in np.flatnonzero(source.actuator_history[:, 0]).tolist():
            ring = _Ring(source, actuator)
            if delay := float(source.actuator_delay[actuator]):
                _delayed(source, steps).write(step, [actuator], [ring.read(time.get() - delay)])
            ring.insert(time.get(), port("ctrl", source.nu, dtype=precision)[actuator].get(), moving)
        time.add(where(moving, source.opt.timestep, 0.0))


def acting_controls(source: mujoco.MjModel, ctrl: Array, steps: int, step: Scalar) -> Array:
    acting, late = array(ctrl), np.flatnonzero(source.actuator_delay).tolist()
    if late:
        acting[late] = _delayed(source, steps).read(step, late)
    return acting
