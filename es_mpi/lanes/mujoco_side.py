"""What the lanes need of the physics."""

from es_mpi.physics import sensors, support
from es_mpi.physics.fields import DERIVED
from es_mpi.physics.step import PhysicsKernel
from es_mpi.simd.kernel import Kernel
from es_mpi.tasks.task import Task, Unsupported


def checked_physics(task: Task, readers: list[Kernel]) -> tuple[dict[str, list[int]], Kernel]:
    """With the entries of derived fields that it computes: those that the other kernels read."""
    model = task.model
    read = {
        name: {row for each in readers for row in each.rows_read.get(name, ())}
        for name in (*DERIVED, "sensordata")
    }
    wanted = {name: sorted(rows) for name, rows in read.items() if rows}
    of_sensors = [
        sensors.obstacle(model, each) for each in sensors.owners(model, wanted.get("sensordata", []))
    ]
    if reasons := [*support.obstacles(model), *filter(None, of_sensors)]:
        raise Unsupported("; ".join(reasons))
    return wanted, PhysicsKernel(model, task.env.frame_skip, wanted, task.varying, readers[0].vector)
