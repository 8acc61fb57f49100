"""Runs one peer for some CPU seconds, in the peers' own environment: play.py PEER CASE.npz SECONDS RESULT.

Its imports and set-up are not timed, and ours are.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np


def sb3_ars(case, seconds):
    import torch
    from sb3_contrib import ARS
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)
    env = make_vec_env(str(case["task"]), seed=0)
    if case["normalize"]:
        env = VecNormalize(env, norm_reward=False)
    model = ARS("LinearPolicy", env, n_delta=4, delta_std=float(case["sigma"]), seed=0, device="cpu")
    began = time.process_time()
    while time.process_time() - began < seconds:
        model.learn(1, reset_num_timesteps=False)  # one generation
    return model.num_timesteps / (time.process_time() - began)


def evotorch_pgpe(case, seconds):
    import torch
    from evotorch.algorithms import PGPE
    from evotorch.neuroevolution import GymNE

    torch.set_num_threads(1)
    network = "Linear(obs_length, act_length)"
    problem = GymNE(str(case["task"]), network, observation_normalization=bool(case["normalize"]))
    rates = {"center_learning_rate": 0.01, "stdev_learning_rate": 0.1}
    search = PGPE(problem, popsize=8, stdev_init=float(case["sigma"]), **rates)
    began = time.process_time()
    while time.process_time() - began < seconds:
        search.step()
    return problem.interaction_count / (time.process_time() - began)


def envpool_rollouts(case, seconds):
    """A batch of our run's own policies, each with its normalizer folded in. It keeps no moments."""
    import envpool

    weights, bias = case["weights"], case["bias"]
    pool = envpool.make_gymnasium(str(case["task"]), num_envs=len(weights), num_threads=1, seed=0)
    low, high = pool.action_space.low, pool.action_space.high
    (observations, _), steps, began = pool.reset(), 0, time.process_time()
    while time.process_time() - began < seconds:
        actions = np.clip((np.matmul(observations[:, None], weights)[:, 0] + bias) * high, low, high)
        observations, _, _, _, info = pool.step(actions)
        steps += np.count_nonzero(info["elapsed_step"])  # the step after an episode's end is a reset
    return steps / (time.process_time() - began)


if __name__ == "__main__":
    peer, path, seconds, result = sys.argv[1:]
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.chdir(Path(result).parent)  # MuJoCo drops a log
    play = {"sb3-contrib ARS": sb3_ars, "EvoTorch PGPE": evotorch_pgpe, "EnvPool": envpool_rollouts}[peer]
    Path(result).write_text(str(play(dict(np.load(path)), float(seconds))))
