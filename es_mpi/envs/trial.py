"""The episodes that are run before training: the check, and the reference frames."""

import operator
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, InputError, checksum, moments, seeds
from es_mpi.envs import contract
from es_mpi.envs.environments import Env
from es_mpi.envs.episodes import GymnasiumProblem
from es_mpi.policies.actions import ActionMap, decode
from es_mpi.policies.normalizer import from_moments
from es_mpi.policies.policy import Policy
from es_mpi.problems.problem import Trial

STEPS, SECONDS = 1000, 0.3
"""A trial episode ends at either."""
REPEATS, REPEAT_STEPS = 20, 20
"""Short repeats of it, for state that outlasts only one reset in ten."""
PATIENCE_STEPS, PATIENCE_SECONDS = 100_000, 3.0
"""How long an episode may last where nothing is known to end it."""
FRAMES, FRAME_EVERY = 128, 4


def _policy(problem: GymnasiumProblem, params: Floats) -> Policy:
    return Policy(problem.architecture, params, from_moments(moments.empty(problem.normalized)))


def _rollout(env: Env, policy: Policy, seed: int, limit: int, seconds: float) -> tuple[list[int], bool]:
    """A checksum of each step, and whether the episode ended."""
    policy.reset()
    action = policy(contract.reset(env, seed))
    trace, deadline = [checksum(policy.observation)], time.perf_counter() + seconds
    while policy.finite:
        observation, reward, over = contract.step(env, action)
        action = policy(observation)
        trace.append(checksum(policy.observation, np.array([reward, over])))
        if over:
            break
        if len(trace) > limit or time.perf_counter() > deadline:
            return trace, False
    return trace, True


def _require_an_end(env: Env, policy: Policy, seed: int) -> None:
    trace, ended = _rollout(env, policy, seed, PATIENCE_STEPS, PATIENCE_SECONDS)
    if not ended:
        raise InputError(
            f"the environment has no time limit, and a trial episode had not ended after {len(trace) - 1:,} "
            "steps. Set problem.horizon to the most steps that an episode may take"
        )


def check(problem: GymnasiumProblem, is_new: bool) -> Trial:
    """Refuses an environment that breaks the contract or never ends, and notes whether episodes repeat."""
    env, start = problem.env, problem.initial_params(0)
    noise = seeds.generator(0, seeds.Stream.PROBE).standard_normal(problem.dim)
    policy, limit = _policy(problem, start + 0.03 * noise), min(STEPS, problem.horizon or STEPS)
    one, other = (seeds.draw(0, seeds.Stream.PROBE, 0, 2) % 2**29).tolist()
    first, _ = _rollout(env, policy, one, limit, SECONDS)
    _rollout(env, policy, other, limit, SECONDS)  # between the two, to show state that survives a reset
    again, _ = _rollout(env, policy, one, max(1, len(first) - 1), np.inf)
    repeatable, deadline = first == again, time.perf_counter() + SECONDS
    for _ in range(REPEATS):
        if repeatable and time.perf_counter() < deadline:
            start_of, _ = _rollout(env, policy, one, min(REPEAT_STEPS, limit), SECONDS)
            repeatable = all(map(operator.eq, start_of, first))
    if problem.horizon is None and is_new:  # this goes by the clock, which must never refuse a resume
        _require_an_end(env, policy, other)
        _require_an_end(env, _policy(problem, start), other)
    return Trial(repeatable, tuple(first))


def reference_frames(env: Env, actions: ActionMap, seed: int) -> NDArray[Any]:
    """Observations under random actions, for virtual batch normalization."""
    random, flat = seeds.generator(seed, seeds.Stream.PROBE, 1), np.zeros(len(actions.table))
    frames, over = [], True
    for step in range(100 * FRAMES * FRAME_EVERY):
        if over:
            observation, over = contract.reset(env, random.randint(2**29)), False
        if step % FRAME_EVERY == 0 and np.isfinite(observation).all():
            frames.append(np.array(observation))
        if len(frames) == FRAMES:
            return np.stack(frames)
        decode(actions.table, random.uniform(-1, 1, actions.outputs), flat)
        observation, _, over = contract.step(env, actions.to_action(flat))
    raise InputError("nearly all of the environment's observations hold NaN or infinity")
