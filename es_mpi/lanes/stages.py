"""The kernels of a step in every lane: act, prepare, the physics, and finish; and begin, for new episodes.

An episode's first pass only computes its first observation: the port `moving` is 0 until then.
"""

from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from es_mpi.lanes import totals as rows
from es_mpi.policies import traced
from es_mpi.policies.policy import Architecture
from es_mpi.simd.cache import source_digest
from es_mpi.simd.flow import Cells, port, when
from es_mpi.simd.functions import is_finite, minimum, negation, where
from es_mpi.simd.kernel import Kernel, Vector, allocate
from es_mpi.simd.program import Scalar
from es_mpi.tasks.task import Task, Unsupported


class Stages:
    """Raises `Unsupported` with every reason against the lanes, those in `obstacles` first."""

    def __init__(self, task: Task, architecture: Architecture, vector: Vector, obstacles: list[str]) -> None:
        self.task, self.architecture, self.vector = task, architecture, vector
        self._rules = vector._replace(dtype=np.dtype(np.float64)) if task.needs_float64 else vector
        self.term_names: list[str] = []
        self.wanted: dict[str, list[int]] = {}
        """The entries of MuJoCo's derived fields that the task reads."""
        task.get_ready()
        bodies = {"begin": self._begin, "prepare": self._prepare, "finish": self._finish}
        bodies |= {"gate": self._gate} if task.physics_calls > 1 else {}
        kernels = {name: Kernel(body, self._rules) for name, body in bodies.items()}
        if task.model:
            from es_mpi.lanes.mujoco_side import checked_physics

            self.wanted, kernels["physics"] = checked_physics(task, list(kernels.values()), vector, obstacles)
        elif obstacles:
            raise Unsupported(*obstacles)
        kernels["act"] = self._policy_kernel()
        self.ports: dict[str, NDArray[Any]] = {"moments": vector.zeros(0)} | allocate(
            kernels.values(), vector
        )
        self.ports["start"] = self._rules.zeros(task.start_size)
        self.ports["model"] = vector.zeros(sum(self._model_sizes()))
        ours = {port for name, kernel in kernels.items() if name != "physics" for port in kernel.rows}
        narrow, wide = self._gather({*ours, "start", "model"} - {"centre", "normalizer"})
        self.episodes = narrow, wide
        self._lay_out_the_model()
        self.kernels = {name: kernel.bind(self.ports) for name, kernel in kernels.items()}
        physics = [name for name in ("gate", "physics") if name in kernels] * task.physics_calls
        order = ("begin", "act", "prepare", *physics, "finish")
        self.calls = np.array([self.kernels[name].call for name in order], np.int64)

    def _gather(self, names: set[str]) -> list[NDArray[Any]]:
        """Moves these ports into two arrays, for entries of 4 and 8 bytes. A column of both is then all of an
        episode: the other ports are the physics' scratch, or the same in every lane."""
        arrays = []
        for kind in map(np.dtype, (np.uint32, np.uint64)):
            ports = {x: self.ports[x] for x in sorted(names) if self.ports[x].itemsize == kind.itemsize}
            arrays.append(whole := self.vector.zeros(sum(map(len, ports.values())), kind))
            parts = np.split(whole, np.cumsum([*map(len, ports.values())], dtype=int))
            self.ports |= {x: part.view(ports[x].dtype) for x, part in zip(ports, parts, strict=False)}
        return arrays

    def _model_sizes(self) -> list[int]:
        return [np.size(attrgetter(name)(self.task.model)) for name in self.task.varying]

    def _lay_out_the_model(self) -> None:
        """The port of each varying field is a part of the port `model`, which the driver fills."""
        parts = np.split(self.ports["model"], np.cumsum(self._model_sizes(), dtype=int))
        for name, part in zip(self.task.varying, parts, strict=False):
            self.ports[f"model.{name}"] = part

    def _port(self, name: str, size: int = 1) -> Cells:
        """One that the policy and the physics share."""
        return port(name, size, dtype=self.vector.dtype)

    def _is_set(self, name: str) -> Scalar:
        return self._port(name)[0].get() > 0

    def _totals(self, terms: int = 0) -> Cells:
        return port("totals", rows.TERMS + terms, dtype=self._rules.dtype)

    def _action(self) -> Any:
        return self._port("action", len(self.architecture.actions.table)).get()

    def _policy_kernel(self) -> Kernel:
        network = self.architecture
        shape = (
            network.kind,
            network.activation,
            network.inputs,
            network.normalized,
            network.network.layout.tolist(),
            network.factoring,
        )
        key = source_digest(Path(__file__).parent, Path(traced.__file__).parent)
        return Kernel(
            self._act,
            self.vector,
            key + repr((shape, self._rules)).encode() + network.actions.table.tobytes(),
        )

    def _act(self) -> None:
        architecture, totals, moving = self.architecture, self._totals(), self._is_set("moving")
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

    def _begin(self) -> None:
        self.task.begin(negation(self._is_set("moving")), self.vector.dtype)

    def _prepare(self) -> None:
        moving = self._is_set("moving")
        self.task.prepare(self._action(), moving, self.vector.dtype)
        if self.task.physics_calls > 1:
            port("gate", 2).set([moving, self.task.physics_calls])

    def _gate(self) -> None:
        """A lane with fewer time steps waits first, so that its last is the last call's."""
        moves, calls_left = port("gate", 2).cells
        self._port("moving").set((moves.get() > 0) & (calls_left.get() <= self.task.frame_skip()))
        calls_left.add(-1.0)

    def _finish(self) -> Scalar:
        busy, moving = self._is_set("busy"), self._is_set("moving")
        outcome = self.task.finish(self._action(), moving, self.vector.dtype)
        self._port("observation", self.architecture.inputs).set(outcome.observation)
        self.term_names, totals = list(outcome.terms), self._totals(len(outcome.terms))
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
        unstable = self._is_set("unstable") if self.task.model else False
        # A NaN in a user's rules may be due to the physics' float32, so Python has the last word on it.
        for_python = (outcome.raises | (failed & self.task.needs_float64)) & negation(unstable)
        is_cut_off = totals[rows.STEPS].get() >= minimum(totals[rows.LIMIT].get(), outcome.limit)
        failed, terminated = failed | unstable, moving & outcome.terminated
        done = busy & (failed | terminated | is_cut_off | for_python)
        totals[rows.FAILED].set(failed)
        totals[rows.TERMINATED].set(terminated)
        totals[rows.FOR_PYTHON].set(for_python)
        totals[rows.DONE].set(done)
        self._port("moving").set(busy)
        return done
