"""The physics kernel: some time steps of one model in every lane, as `mj_step` and `mj_rnePostConstraint`.

Its ports are named as `MjData`'s fields. Beside them:

    busy             1 in the lanes that hold an episode.
    moving           0 in a lane that is to have its fields computed, as after a reset, but is not to advance.
    unstable         Set to 1 where MuJoCo would say that the simulation blew up.
    needs_mujoco     Set to 1 where shapes that have no collider here came near each other. The kernel then
                     returns true, and that lane's results are wrong: its step is to be taken by MuJoCo from
    before.qpos, before.qvel.
"""

import hashlib
from pathlib import Path

import mujoco
import numpy as np

from es_mpi.physics import sensors
from es_mpi.physics.fields import DERIVED, Fields
from es_mpi.physics.forward import Forward
from es_mpi.physics.integrators import INTEGRATORS
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.model import Model, Rows
from es_mpi.physics.spatial import choose
from es_mpi.physics.support import model_digest
from es_mpi.simd.cache import source_digest
from es_mpi.simd.flow import Array, port, repeat, variable, when
from es_mpi.simd.functions import all_of, unsigned_zero, where
from es_mpi.simd.kernel import Kernel, Vector
from es_mpi.simd.operations import MASK
from es_mpi.simd.program import Scalar


def _write(name: str, values: Array, rows: list[int]) -> None:
    """Whether a skipped block was run decides the sign of a zero, and nothing else."""
    cells = port(name, values.size)
    for row in rows:
        cells[row].set(unsigned_zero(values.flat[row]))


def _write_sensors(forward: Forward, rows: list[int]) -> None:
    fields, model = Fields(forward), forward.kinematics.model
    values = np.zeros(model.nsensordata, object)
    for sensor in sensors.owners(model.source, rows):
        values[model.sensor_adr[sensor] :][: model.sensor_dim[sensor]] = sensors.reading(fields, sensor)
    _write("sensordata", values, rows)


def _trace(model: Model, steps: int, wanted: Rows) -> Scalar:
    qpos, qvel, warm_start = port("qpos", model.nq), port("qvel", model.nv), port("qacc_warmstart", model.nv)
    busy, moving = port("busy", 1)[0].get() > 0, port("moving", 1)[0].get()
    port("before.qpos", model.nq).set(qpos.get())
    port("before.qvel", model.nv).set(qvel.get())
    port("time", 1)[0].add(moving * (steps * model.opt.timestep))
    needs_mujoco = variable(False, MASK)

    with repeat(steps) as step:

        def dynamics(position: Array, velocity: Array, is_first_stage: Scalar) -> Forward:
            kinematics, ctrl = Kinematics(model, position, velocity), port("ctrl", model.nu).get()
            forward = Forward(kinematics, ctrl, warm_start.get(), busy, needs_mujoco)
            warm_start.set(forward.qacc)
            with when((step == steps - 1) & is_first_stage):
                _write_sensors(forward, list(wanted.get("sensordata", ())))
            return forward

        forward, qacc = INTEGRATORS[model.opt.integrator](
            model, qpos, qvel, moving * model.opt.timestep, dynamics
        )

    fields = Fields(forward)
    for name in sorted(wanted.keys() & DERIVED):
        values = qacc if name == "qacc" else getattr(fields, name)
        _write(name, values * moving if name == "cfrc_ext" else values, list(wanted[name]))
    # A step of no length would still normalize the quaternions, which a reset leaves as they are.
    qpos.set(choose(moving > 0, qpos.get(), port("before.qpos", model.nq).get()))
    for cells in (qpos, qvel):
        cells.set([unsigned_zero(x) for x in cells.get()])
    sound = all_of(abs(x) <= mujoco.mjMAXVAL for x in (*qpos.get(), *qvel.get(), *forward.qacc))
    port("unstable", 1).set(where(sound, 0.0, 1.0))
    port("needs_mujoco", 1).set(needs_mujoco.get())
    return needs_mujoco.get()


def physics_kernel(source: mujoco.MjModel, steps: int, wanted: Rows, varying: Rows, vector: Vector) -> Kernel:
    """`wanted` are the entries of derived fields and of sensordata that it writes. `varying` are those of the
    model that differ from lane to lane."""
    rows = [
        sorted((name, list(map(int, each))) for name, each in table.items()) for table in (wanted, varying)
    ]
    key = source_digest(Path(__file__).parent) + model_digest(source) + repr((steps, rows)).encode()
    return Kernel(lambda: _trace(Model(source, varying), steps, wanted), vector, hashlib.sha256(key).digest())
