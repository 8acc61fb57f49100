"""What the lanes need of MuJoCo: a model that the physics supports, and steps that MuJoCo itself takes."""

import copy
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from es_mpi.envs import simulator
from es_mpi.physics import sensors, support
from es_mpi.physics.fields import DERIVED, STATE
from es_mpi.physics.model import Rows
from es_mpi.physics.step import physics_kernel
from es_mpi.simd.kernel import Kernel
from es_mpi.tasks.task import Task, Unsupported


def checked_physics(task: Task, readers: list[Kernel]) -> tuple[dict[str, list[int]], Kernel]:
    """With the entries of derived fields that it computes: those that the other kernels read."""
    model = task.model
    if feature := support.unsupported(model):
        raise Unsupported(f"the model has {feature}")
    read = {
        name: {row for each in readers for row in each.rows_read.get(name, ())}
        for name in (*DERIVED, "sensordata")
    }
    wanted = {name: sorted(rows) for name, rows in read.items() if rows}
    for sensor in sensors.owners(model, wanted.get("sensordata", [])):
        if not sensors.is_supported(model, sensor):
            kind, name = sensors.sensor_kind(model, sensor).lower(), model.sensor(sensor).name or sensor
            raise Unsupported(f"the {kind} sensor {name} is not computed in lanes")
    return wanted, physics_kernel(model, task.env.frame_skip, wanted, task.varying, readers[0].vector)


def solve_to_convergence(model: mujoco.MjModel) -> None:
    """As the lanes do, whatever the model asks for."""
    options = model.opt
    options.solver, options.iterations, options.ls_iterations = mujoco.mjtSolver.mjSOL_NEWTON, 100, 50
    options.tolerance, options.ls_tolerance, options.ccd_tolerance, options.ccd_iterations = (
        0,
        1e-6,
        1e-14,
        200,
    )


class Stepper:
    """Does in MuJoCo what the physics kernel does, for one lane."""

    def __init__(self, task: Task, wanted: Rows, ports: dict[str, NDArray[Any]]) -> None:
        self.model, self._steps, self._ports = copy.copy(task.model), task.env.frame_skip, ports
        self.data = data = mujoco.MjData(self.model)
        self._blew_up = simulator.blow_up_detector(SimpleNamespace(data=data))
        self._needs_forces = "cfrc_ext" in wanted

        def paired(owner: Any, name: str, port: str) -> tuple[NDArray[Any], NDArray[Any]]:
            values = attrgetter(name)(owner).reshape(-1)
            return values[: len(ports[port])], ports[port][: len(values)]

        sources = {"qpos": "before.qpos", "qvel": "before.qvel"}
        self._inputs = [paired(data, name, sources.get(name, name)) for name in STATE if name != "time"]
        self._varying = [
            (*paired(self.model, name, f"model.{name}"), rows) for name, rows in task.varying.items()
        ]
        self.outputs = {
            name: paired(data, name, name) for name in ("qpos", "qvel", "qacc_warmstart", *wanted)
        }
        """MuJoCo's array, and the port."""

    def simulate(self, lane: int) -> None:
        """From the state that the kernel began with."""
        model, data = self.model, self.data
        for values, port, rows in self._varying:
            values[rows] = port[rows, lane]
        mujoco.mj_resetData(model, data)
        for values, port in self._inputs:
            values[:] = port[:, lane]
        if not self._ports["moving"][0, lane]:
            mujoco.mj_forward(model, data)
            data.cfrc_ext = 0.0
            return
        mujoco.mj_step(model, data, self._steps)
        if self._needs_forces:
            mujoco.mj_rnePostConstraint(model, data)

    def take_over(self) -> int:
        """Redoes the step in the lanes that asked for it, and says how many did."""
        lanes = np.flatnonzero(self._ports["needs_mujoco"][0]).tolist()
        for lane in lanes:
            self.simulate(lane)
            for values, port in self.outputs.values():
                port[:, lane] = values
            self._ports["unstable"][0, lane] = self._blew_up()
        return len(lanes)
