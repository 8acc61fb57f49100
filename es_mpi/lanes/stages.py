"""The kernels of a step in every lane: act, prepare, the physics, and finish; and begin, for new episodes.

An episode's first pass only computes its first observation: the port `moving` is 0 until then.
"""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from es_mpi.lanes import totals as rows
from es_mpi.policies import traced
from es_mpi.policies.policy import Architecture
from es_mpi.simd.cache import source_digest
from es_mpi.simd.flow import Cells, port, when
from es_mpi.simd.functions import is_finite, negation, where
from es_mpi.simd.kernel import Kernel, Vector, allocate
from es_mpi.simd.program import Scalar
from es_mpi.tasks.task import Task, write_ports


def _is_set(name: str) -> Scalar:
    return port(name, 1)[0].get() > 0


def _totals(terms: int = 0) -> Cells:
    return port("totals", rows.TERMS + terms)


def _act(architecture: Architecture) -> None:
    totals, moving = _totals(), _is_set("moving")
    observation = port("observation", architecture.inputs).get()
    action, finite = traced.traced_action(architecture, observation, moving)
    acting = moving & finite
    port("action", len(action)).set([where(acting, x, 0.0) for x in action])
    totals[rows.FAILED].set(moving & negation(finite))
    port("moving", 1).set(acting)

    observing = acting & (totals[rows.OBSERVING].get() > 0)
    with when(observing):  # Welford
        share, moments = 1 / (totals[rows.STEPS].get() + 1), port("moments", 2 * architecture.normalized)
        for i in range(architecture.normalized):
            mean, squares = moments[i], moments[architecture.normalized + i]
            gap = where(observing, observation[i] - mean.get(), 0.0)
            mean.add(gap * share)
            squares.add(gap * (gap - gap * share))


class Stages:
    """Raises `Unsupported` where the task cannot be traced or its model cannot be stepped."""

    def __init__(self, task: Task, architecture: Architecture, vector: Vector) -> None:
        self.task, self.architecture, self.vector = task, architecture, vector
        self.term_names: list[str] = []
        self.wanted: dict[str, list[int]] = {}
        """The entries of MuJoCo's derived fields that the task reads."""
        kernels = {"prepare": Kernel(self._prepare, vector), "finish": Kernel(self._finish, vector)}
        kernels |= {"begin": Kernel(self._begin, vector), "act": self._policy_kernel()}
        if task.model:
            from es_mpi.lanes.mujoco_side import checked_physics

            self.wanted, kernels["physics"] = checked_physics(task, [kernels["prepare"], kernels["finish"]])
        else:
            kernels["physics"] = Kernel(lambda: None, vector)
        self.ports: dict[str, NDArray[Any]] = {"moments": vector.zeros(0)} | allocate(
            kernels.values(), vector
        )
        self.begin, self.act, self.prepare, self.physics, self.finish = (
            kernels[name].bind(self.ports) for name in ("begin", "act", "prepare", "physics", "finish")
        )

    def _policy_kernel(self) -> Kernel:
        network = self.architecture
        shape = (
            network.kind,
            network.activation,
            network.inputs,
            network.normalized,
            network.network.layout.tolist(),
        )
        key = source_digest(Path(__file__).parent, Path(traced.__file__).parent) + repr(shape).encode()
        return Kernel(lambda: _act(network), self.vector, key + network.actions.table.tobytes())

    def _action(self) -> Any:
        return port("action", len(self.architecture.actions.table)).get()

    def _begin(self) -> None:
        with self.task.explaining():
            start = self.task.start(port("start", self.task.start_size).get())
        write_ports(start, negation(_is_set("moving")))

    def _prepare(self) -> None:
        self.task.write_before_physics(self._action(), _is_set("moving"))

    def _finish(self) -> Scalar:
        busy, moving, inputs = _is_set("busy"), _is_set("moving"), self.architecture.inputs
        outcome = self.task.outcome(self._action(), moving, inputs)
        port("observation", inputs).set(outcome.observation)
        self.term_names, totals = list(outcome.terms), _totals(len(outcome.terms))
        for row, term in enumerate(outcome.terms.values(), start=rows.TERMS):
            totals[row].add(where(moving, term, 0.0))
        before, earned = (
            totals[rows.RETURN].get(),
            where(moving, outcome.reward, 0.0) + totals[rows.LOST].get(),
        )
        totals[rows.RETURN].add(earned)
        totals[rows.LOST].set(earned - (totals[rows.RETURN].get() - before))  # Kahan
        totals[rows.STEPS].add(moving)

        failed = (totals[rows.FAILED].get() > 0) | negation(is_finite(totals[rows.RETURN].get()))
        failed = failed | (_is_set("unstable") if self.task.model else False)
        terminated = moving & outcome.terminated
        done = busy & (failed | terminated | (totals[rows.STEPS].get() >= totals[rows.LIMIT].get()))
        for row, value in ((rows.FAILED, failed), (rows.TERMINATED, terminated), (rows.DONE, done)):
            totals[row].set(value)
        port("moving", 1).set(busy)
        return done
