"""Whether the first seconds of a `MujocoTask`'s episodes are enough to train on."""

from contextlib import suppress
from typing import Any

import numpy as np

from es_mpi.core import Floats, seeds
from es_mpi.envs.environments import Env

SECONDS, LEAST_STEPS = 2.0, 50
"""A few strides."""
MOST_STEPS = 10_000
"""Of a trial episode."""
OUTLIER = 5.0
"""A later reward is a prize if it exceeds the early ones by this factor."""
SHAKES = (0.3, 0.1, 0.0)
"""The size of the random actions in each trial. With the last, a robot that can stand sees the end."""


def _rewards(env: Env, trial: int, limit: int) -> Floats:
    """Without the cost of a fall."""
    random, rewards = seeds.generator(0, seeds.Stream.PROBE, trial), list[float]()
    env.reset(seed=trial)
    for _ in range(limit):
        action = SHAKES[trial] * random.uniform(-1, 1, env.action_space.shape)
        _, reward, terminated, truncated, _ = env.step(action.astype(np.float32))
        if not terminated or len(rewards) + 1 == limit:
            rewards.append(float(reward))
        if terminated or truncated:
            break
    return np.array(rewards)


def _has_a_gait(model: Any) -> bool:
    """Limbs on a trunk that is free to move, if only in a plane. What it does in its first seconds, it will
    do again."""
    trunks = model.body_dofnum[model.body_rootid] >= 3
    is_limb = model.body_rootid != np.arange(model.nbody)
    return bool((trunks & is_limb & (model.body_dofnum > 0)).any())


def telling_steps(env: Env, horizon: int) -> int:
    """A few seconds' worth, where the robot has a gait, an episode is far longer, every step's reward says
    something, and no prize is seen to wait at the end. Otherwise `horizon`."""
    short = max(round(SECONDS / env.get_wrapper_attr("dt")), LEAST_STEPS)
    if horizon <= 2 * short or not _has_a_gait(env.get_wrapper_attr("model")):
        return horizon
    with suppress(Exception):  # the trial before training says what is wrong
        trials = [_rewards(env, trial, min(horizon, MOST_STEPS)) for trial in range(len(SHAKES))]
        early, late = (np.concatenate([each[part] for each in trials]) for part in np.s_[:short, short:])
        # With no action too, since a cost of effort varies in any task.
        is_dense = all(2 * np.count_nonzero(np.diff(each[:short])) >= len(each[:short]) for each in trials)
        if is_dense and np.abs(late).max(initial=0) <= OUTLIER * np.abs(early).max():
            return short
    return horizon
