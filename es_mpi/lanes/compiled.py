"""The `compiled` engine: Gymnasium's episodes to the bit, on MuJoCo itself, with no Python in a step."""

import ctypes
import math
from functools import cache
from typing import Any

import numba
import numpy as np

from es_mpi.core import Floats, InputError, Ints, moments, seeds
from es_mpi.core.jit import bind
from es_mpi.core.moments import observe
from es_mpi.envs import simulator
from es_mpi.envs.episodes import GymnasiumProblem
from es_mpi.policies.network import Act
from es_mpi.policies.normalizer import from_moments
from es_mpi.policies.policy import Policy
from es_mpi.simd.calling import call
from es_mpi.simd.flow import port
from es_mpi.simd.kernel import Kernel, Vector, allocate
from es_mpi.simd.program import Scalar
from es_mpi.tasks.task import Task, Unsupported

EXACT = Vector(np.dtype(np.float64), 1, exact=True)
RUNNING, TERMINATED, NOT_FINITE = range(3)
STRETCH = 2000
"""The most steps between returns to Python, which is where signals are handled."""
PROBE_STEPS = 40
_UNOBSERVED = np.empty(0)
act: Act


def _steps(
    calls: Ints,
    policy: tuple[Floats, Ints, Floats, Floats, Floats, Floats, Floats],
    stats: Floats,
    limit: int,
) -> tuple[int, int]:
    """The steps taken, and how they ended. The last of the calls says whether the episode terminated."""
    params, layout, normalizer, table, scratch, observation, action = policy
    for steps in range(limit):
        if not act(params, layout, normalizer, table, scratch, observation, action):  # noqa: F821
            return steps, NOT_FINITE
        if len(stats):
            observe(stats, observation)
        for row in range(len(calls) - 1):
            call(calls, row)
        if call(calls, len(calls) - 1):
            return steps + 1, TERMINATED
    return limit, RUNNING


@cache
def _episode_loop(act: Act) -> Any:
    return bind(_steps, act=act)


def _physics_calls(env: Any, needs_forces: bool) -> list[tuple[int, int, int]]:
    """Gymnasium computes the contact forces after every step, and few tasks read them."""
    if (path := simulator.library()) is None:
        raise Unsupported("MuJoCo's shared library is not beside its Python package")
    library, names = (
        ctypes.CDLL(str(path)),
        ["mj_step"] * env.frame_skip + ["mj_rnePostConstraint"] * needs_forces,
    )
    addresses = [ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0 for name in names]
    return [(address, env.model._address, env.data._address) for address in addresses]


class CompiledProblem(GymnasiumProblem):
    """Raises `Unsupported` unless a trial episode comes out as in Gymnasium."""

    engine = "compiled"

    def __init__(self, reference: GymnasiumProblem, task: Task, engine_note: str) -> None:
        super().__init__(reference.env, reference.architecture, reference.horizon, engine_note)
        self._task, self._term_names = task, list[str]()
        try:
            expected = self._probe(reference)
        except (TypeError, ValueError, KeyError, IndexError) as error:
            raise InputError(f"problem.kwargs do not suit the environment: {error}") from error
        self._policy = Policy(
            self.architecture, np.zeros(self.dim), from_moments(moments.empty(self.normalized))
        )
        self._link(self._policy)
        reward, exact = self._probe(self)
        # A few rewards go through BLAS in Gymnasium, so their last bits depend on the CPU. No state does.
        if exact != expected[1] or not math.isclose(reward, expected[0], rel_tol=1e-12, abs_tol=1e-11):
            raise Unsupported("a trial episode came out otherwise than in Gymnasium")

    def _link(self, policy: Policy) -> None:
        task, (*_, observation, action) = self._task, policy.arguments

        def prepare() -> None:
            task.write_before_physics(port("action", len(action)).get())

        def finish() -> Scalar:
            outcome = task.outcome(port("action", len(action)).get(), True, len(observation))
            port("observation", len(observation)).set(outcome.observation)
            self._term_names = list(outcome.terms)
            totals = port("totals", 1 + len(outcome.terms))
            totals.set(totals.get() + [outcome.reward, *outcome.terms.values()])  # noqa: RUF005
            return outcome.terminated

        kernels = [Kernel(prepare, EXACT), Kernel(finish, EXACT)]
        self._ports = (
            allocate(kernels, EXACT) | task.live_arrays() | {"action": action, "observation": observation}
        )
        self._kernels = first, last = [kernel.bind(self._ports) for kernel in kernels]
        physics = _physics_calls(task.env, "cfrc_ext" in kernels[1].rows) if task.model else []
        self._calls = np.array([first.call, *physics, last.call], np.int64)
        # Typing the arguments anew in each call would cost more than a short episode.
        types = tuple(map(numba.typeof, (self._calls, policy.arguments, _UNOBSERVED, 0)))
        self._loop = _episode_loop(self.architecture.network.act).compile(types)

    def run_episode(
        self, policy: Policy, seed: int, observation_stats: Floats | None, limit: int
    ) -> tuple[float, int, bool]:
        policy.see(self._task.env.reset(seed=seed)[0])
        if not self._task.model:  # MuJoCo's arrays are used in place
            self._ports["state"][:] = self._task.live_arrays()["state"]
        totals, stats = self._ports["totals"], _UNOBSERVED if observation_stats is None else observation_stats
        totals.fill(0.0)
        steps, ending = 0, RUNNING
        while ending == RUNNING and steps < limit:
            taken, ending = self._loop(self._calls, policy.arguments, stats, min(STRETCH, limit - steps))
            steps += taken
        if self.metrics is not None:
            self.metrics.update(zip(self._term_names, totals[1:, 0].tolist(), strict=True))
        return totals.item(0), steps, ending != NOT_FINITE

    def _probe(self, problem: GymnasiumProblem) -> tuple[float, bytes]:
        """The return of a short episode of a random policy; and its length, with all that it saw."""
        params = 0.1 * seeds.generator(0, seeds.Stream.PROBE).standard_normal(self.dim)
        stats = moments.empty(self.architecture.inputs)
        episode = problem.rollout(params, from_moments(moments.empty(self.normalized)), 0, stats, PROBE_STEPS)
        return episode.reward, np.array([episode.steps, episode.failed, *stats]).tobytes()
