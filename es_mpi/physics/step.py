"""The physics kernel: some time steps of one model in every lane, as `mj_step` and `mj_rnePostConstraint`.

Its ports are named as `MjData`'s fields. Beside them:

    busy        1 in the lanes that hold an episode.
    moving      0 in a lane that is to have its fields computed, as after a reset, but is not to advance.
    unstable    Set to 1 where MuJoCo would say that the simulation blew up.
"""

import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from es_mpi.physics.clock import acting_controls, advance_clock
from es_mpi.physics.collision import native
from es_mpi.physics.collision.scene import Scene
from es_mpi.physics.contact_list import MOST_CONTACTS
from es_mpi.physics.fields import DERIVED, Fields
from es_mpi.physics.forward import Forward, forward
from es_mpi.physics.integrators import INTEGRATORS
from es_mpi.physics.model import Model, Rows
from es_mpi.physics.sensors import sensor_data
from es_mpi.physics.spatial import choose
from es_mpi.physics.state import State, StatePorts
from es_mpi.physics.support import model_digest
from es_mpi.simd.cache import source_digest
from es_mpi.simd.flow import Array, array, call, port, repeat, variable, when
from es_mpi.simd.functions import all_of, any_of, unsigned_zero, where
from es_mpi.simd.kernel import BoundKernel, Kernel, Vector
from es_mpi.simd.operations import MASK
from es_mpi.simd.program import Scalar, current

CLOCK = 0
"""A row of the port `native.FUNCTIONS`."""


def _unsigned(values: Array) -> Array:
    """Whether a skipped block was run decides the sign of a zero, and nothing else."""
    return array([unsigned_zero(x) for x in values.flat])


def _write(name: str, values: Array, rows: list[int]) -> None:
    cells = port(name, values.size)
    for row, value in zip(rows, _unsigned(values.ravel()[rows]), strict=True):
        cells[row].set(value)


def _trace(model: Model, steps: int, wanted: Rows, applies_forces: bool) -> None:
    call(native.FUNCTIONS, CLOCK, 0)
    ports, busy, moving = (
        StatePorts(model.source),
        *(port(name, 1)[0].get() > 0 for name in ("busy", "moving")),
    )
    start, crowded = ports.load(), variable(False, MASK)
    scene = Scene(model, start)
    is_pushed = applies_forces and any_of([*start.qfrc_applied, *start.xfrc_applied.flat])
    if model.varies("hfield_data"):  # MuJoCo's colliders read it
        current().port("model.hfield_data", model.source.nhfielddata)

    with repeat(steps) as step:

        def dynamics(state: State, is_first_stage: Scalar) -> Forward:
            state = state._replace(ctrl=acting_controls(model.source, state.ctrl, steps, step))
            found = forward(scene, state, busy, is_pushed)
            if found.contacts:
                crowded.set(crowded.get() | (found.contacts.in_lane.get() > MOST_CONTACTS))
            if rows := list(wanted.get("sensordata", ())):
                with when((step == steps - 1) & is_first_stage):
                    _write("sensordata", sensor_data(Fields(found, is_pushed), rows, busy), rows)
            return found

        state = ports.load()
        following, last, qacc = INTEGRATORS[model.opt.integrator](model, state, moving, dynamics)
        ports.store(following, state)

    fields = Fields(last, is_pushed)
    for name in sorted(wanted.keys() & DERIVED):
        values = qacc if name == "qacc" else getattr(fields, name)
        _write(name, values * moving if name == "cfrc_ext" else values, list(wanted[name]))
    end = ports.load()
    # A step of no length would still normalize the quaternions, and move the warm start.
    kept = {
        name: choose(moving, getattr(end, name), getattr(start, name)) for name in ("qpos", "qacc_warmstart")
    }
    kept |= {"qvel": end.qvel, "act": end.act}
    ports.store(end._replace(**{name: _unsigned(values) for name, values in kept.items()}), end)
    sound = all_of(abs(x) <= mujoco.mjMAXVAL for x in (*end.qpos, *end.qvel, *last.qacc))
    port("unstable", 1).set(where(sound & ~crowded.get(), 0.0, 1.0))


class PhysicsKernel(Kernel):
    """`wanted` are the entries of derived fields and of sensordata that it writes. `varying` are those of the
    model that differ from lane to lane. Unless it `applies_forces`, those of the state are taken as 0."""

    def __init__(
        self,
        source: mujoco.MjModel,
        steps: int,
        wanted: Rows,
        varying: Rows,
        vector: Vector,
        applies_forces: bool = True,
    ) -> None:
        rows = [
            sorted((name, np.array(each).tobytes()) for name, each in table.items())
            for table in (wanted, varying)
        ]
        key = source_digest(Path(__file__).parent) + model_digest(source)
        key = hashlib.sha256(key + repr((steps, rows, applies_forces)).encode()).digest()
        super().__init__(lambda: _trace(Model(source, varying), steps, wanted, applies_forces), vector, key)
        wide = Vector(np.dtype(np.float64), vector.lanes)
        self._clock = Kernel(
            partial(advance_clock, source, steps, vector.dtype), wide, key + vector.dtype.str.encode()
        )
        self._source, self._varying = source, varying
        self.rows, self.dtypes = (
            self._clock.rows | self.rows,
            self._clock.dtypes | self.dtypes,
        )  # for `allocate`

    def bind(self, arrays: Mapping[str, NDArray[Any]]) -> BoundKernel:
        clock, bound = self._clock.bind(arrays), super().bind(arrays)
        arrays[native.FUNCTIONS][CLOCK, :2] = clock.call[:2]
        bound.kept += [clock, native.connect(self._source, self._varying, arrays)]
        return bound
