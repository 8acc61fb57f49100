"""The `compiled` engine: a task's rules as machine code, around MuJoCo's own step."""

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
from es_mpi.lanes import one_lane
from es_mpi.lanes.one_lane import Bound, OneLane
from es_mpi.policies.network import Act
from es_mpi.policies.normalizer import from_moments
from es_mpi.policies.policy import Policy
from es_mpi.problems.batches import Batch
from es_mpi.problems.problem import Problem
from es_mpi.simd.calling import call
from es_mpi.tasks.task import Unsupported

RUNNING, ENDED, NOT_FINITE = range(3)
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
    """The steps taken, and how they ended. The last of the calls says whether the episode is over."""
    params, layout, normalizer, table, scratch, observation, action = policy
    for steps in range(limit):
        if not act(params, layout, normalizer, table, scratch, observation, action):  # noqa: F821
            return steps, NOT_FINITE
        if len(stats):
            observe(stats, observation)
        for row in range(len(calls) - 1):
            call(calls, row)
        if call(calls, len(calls) - 1):
            return steps + 1, ENDED
    return limit, RUNNING


@cache
def _episode_loop(act: Act) -> Any:
    return bind(_steps, act=act)


def _physics_calls(env: Any, frame_skip: int, needs_forces: bool) -> list[tuple[int, int, int]]:
    """Gymnasium computes the contact forces after every step, and few tasks read them."""
    if (path := simulator.library()) is None:
        raise Unsupported("MuJoCo's shared library is not beside its Python package")
    library, names = (
        ctypes.CDLL(str(path)),
        ["mj_step"] * frame_skip + ["mj_rnePostConstraint"] * needs_forces,
    )
    addresses = [ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0 for name in names]
    return [(address, env.model._address, env.data._address) for address in addresses]


class _Compiled(GymnasiumProblem):
    engine = "compiled"

    def __init__(self, plain: GymnasiumProblem, lane: OneLane) -> None:
        super().__init__(plain.env, plain.architecture, plain.step_limit, trial=plain.trial)
        self._lane, self._task = lane, lane.task
        self._policy = policy = Policy(
            self.architecture, np.zeros(self.dim), from_moments(moments.empty(self.normalized))
        )
        *_, observation, action = policy.arguments
        self._bound = Bound(lane, {"action": action, "observation": observation})
        self._calls = cache(self._calls_for)
        # Typing the arguments anew in each call would cost more than a short episode.
        types = tuple(map(numba.typeof, (self._calls(1), policy.arguments, _UNOBSERVED, 0)))
        self._loop = _episode_loop(self.architecture.network.act).compile(types)

    def _calls_for(self, frame_skip: int) -> Ints:
        needs_forces, kernels = self._lane.reads("cfrc_ext", "cfrc_int", "cacc"), self._bound.kernels
        physics = _physics_calls(self._task.env, frame_skip, needs_forces) if self._task.model else []
        return np.array([kernels["prepare"].call, *physics, kernels["finish"].call], np.int64)

    def _run_steps(
        self, policy: Policy, observation_stats: Floats | None, limit: int
    ) -> tuple[float, int, bool]:
        totals, stats = self._bound.totals, _UNOBSERVED if observation_stats is None else observation_stats
        calls, steps, ending = self._calls(getattr(self._task.env, "frame_skip", 1)), 0, RUNNING
        while ending == RUNNING and steps < limit:
            taken, ending = self._loop(calls, policy.arguments, stats, min(STRETCH, limit - steps))
            steps += taken
        if self.metrics is not None and not totals[one_lane.RAISES]:
            self.metrics.update(zip(self._lane.term_names, totals[one_lane.TERMS :].tolist(), strict=True))
        return totals.item(one_lane.RETURN), steps, ending != NOT_FINITE


class CompiledBuiltIn(_Compiled):
    """Gymnasium's episodes to the bit. Raises `Unsupported` unless a trial episode comes out so."""

    def __init__(self, plain: GymnasiumProblem, lane: OneLane) -> None:
        super().__init__(plain, lane)
        (reward, exact), expected = probe(self), probe(plain)
        # A few rewards go through BLAS in Gymnasium, so their last bits depend on the CPU. No state does.
        if exact != expected[1] or not math.isclose(reward, expected[0], rel_tol=1e-12, abs_tol=1e-11):
            raise Unsupported("a trial episode came out otherwise than in Gymnasium")

    def run_episode(
        self, policy: Policy, seed: int, observation_stats: Floats | None, limit: int
    ) -> tuple[float, int, bool]:
        policy.see(self._task.env.reset(seed=seed)[0])
        if not self._task.model:  # MuJoCo's arrays are used in place
            self._bound.ports["state"][:] = self._task.live_arrays()["state"]
        self._bound.totals.fill(0.0)
        return self._run_steps(policy, observation_stats, limit)


def probe(problem: GymnasiumProblem) -> tuple[float, bytes]:
    """The return of a short episode of a random policy; and its length, with all that it saw."""
    params = 0.1 * seeds.generator(0, seeds.Stream.PROBE).standard_normal(problem.dim)
    stats, normalizer = (
        moments.empty(problem.architecture.inputs),
        from_moments(moments.empty(problem.normalized)),
    )
    try:
        episode = problem.rollout(params, normalizer, 0, stats, PROBE_STEPS)
    except (TypeError, ValueError, KeyError, IndexError) as error:
        raise InputError(f"problem.kwargs do not suit the environment: {error}") from error
    return episode.reward, np.array([episode.steps, episode.failed, *stats]).tobytes()


class CompiledOwn(_Compiled):
    """A user's task. Its `reference` is its own Python, which also runs the unusual episodes."""

    reference_cost = 10

    def __init__(self, reference: GymnasiumProblem, lane: OneLane) -> None:
        super().__init__(reference, lane)
        self._reference, self._fallback_steps = reference, 0

    @property
    def reference(self) -> Problem:
        return self._reference

    def evaluate(self, batch: Batch) -> None:
        self._fallback_steps = 0
        super().evaluate(batch)
        batch.fallback_steps = self._fallback_steps

    def run_episode(
        self, policy: Policy, seed: int, observation_stats: Floats | None, limit: int
    ) -> tuple[float, int, bool]:
        from es_mpi.tasks.mujoco_task import compute_fields

        task: Any = self._task
        task.begin_in_python(seed)
        if (row := task.attribute_row()) is not None:
            kept = None if observation_stats is None else observation_stats.copy()
            self._bound.begin(row)
            compute_fields(task.env)
            self._bound.kernels["observe"]()
            result = self._run_steps(policy, observation_stats, limit)
            if not self._bound.totals[one_lane.RAISES]:
                return result
            if observation_stats is not None:
                observation_stats[:] = kept
            policy.reset()
        result = super().run_episode(policy, seed, observation_stats, limit)
        self._fallback_steps += result[1]
        return result
