"""What the lanes need of the physics, and of MuJoCo to check it."""

import copy
from collections.abc import Mapping
from typing import Any

import mujoco
from numpy.typing import NDArray

from es_mpi.physics import sensors, support
from es_mpi.physics.fields import DERIVED
from es_mpi.physics.state import STATE
from es_mpi.physics.step import PhysicsKernel
from es_mpi.simd.kernel import Kernel, Vector
from es_mpi.tasks.task import Task, Unsupported

COMPUTED = (*DERIVED, "sensordata")


def checked_physics(
    task: Task, readers: list[Kernel], vector: Vector, obstacles: list[str]
) -> tuple[dict[str, list[int]], Kernel]:
    """With the entries of derived fields that it computes: those that the other kernels read."""
    model, read = task.model, dict[str, set[int]]()
    for kernel in readers:
        for name, rows in kernel.rows_read.items():
            if rows and name not in STATE and hasattr(mujoco.MjData, name) and name != "model":
                read.setdefault(name, set()).update(rows)
    wanted = {name: sorted(read[name]) for name in COMPUTED if name in read}
    reasons = [*obstacles, *support.obstacles(model)]
    reasons += [
        f"the task reads data.{name}, which the lanes do not compute" for name in read if name not in wanted
    ]
    reasons += filter(
        None, (sensors.obstacle(model, x) for x in sensors.owners(model, wanted.get("sensordata", [])))
    )
    if reasons:
        raise Unsupported(*reasons)
    varying = {name: rows for name, rows in task.varying.items() if name in support.MAY_VARY}
    return wanted, PhysicsKernel(model, task.physics_steps, wanted, varying, vector, task.applies_forces)


class OneStep:
    """Does in MuJoCo what the physics kernel does for the first lane."""

    def __init__(self, task: Task) -> None:
        self._steps, self._model = task.physics_steps, task.env.model
        if self._model.opt.solver != mujoco.mjtSolver.mjSOL_NEWTON:  # Gymnasium's Humanoid
            self._model = copy.copy(self._model)
            self._model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
        self._data = mujoco.MjData(self._model)

    def __call__(self, ports: Mapping[str, NDArray[Any]]) -> mujoco.MjData:
        model, data = self._model, self._data
        mujoco.mj_resetData(model, data)
        for name in STATE:
            if name == "time":
                data.time = ports[name][0, 0]
            elif (values := getattr(data, name).reshape(-1)).size:
                values[:] = ports[name][:, 0]
        mujoco.mj_step(model, data, self._steps)
        mujoco.mj_rnePostConstraint(model, data)
        return data
