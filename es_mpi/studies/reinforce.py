"""The rival that explores in actions: REINFORCE with rewards to go, a baseline and Adam."""

from itertools import count

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from es_mpi.core import Floats, State, moments, seeds
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.problem import Problem
from es_mpi.runs.build import survival_bonus
from es_mpi.search.optimizers import Adam
from es_mpi.studies.control import Learning, Task
from es_mpi.studies.lab import Choice
from es_mpi.studies.trajectories import Trajectories, rollout

NOISE_ROWS = 2**17
"""Of the table whose slices are the episodes' noise. Most of a fresh draw would outlast its episode."""


def gradient(batch: Trajectories, normalizer: Floats, noise: float, discount: float, bias: bool) -> Floats:
    """Of the return, by a linear policy's parameters. Without a discount it is unbiased."""
    from scipy.signal import lfilter

    episodes = len(batch.rewards)
    to_go = lfilter([1], [1, -discount], batch.rewards[:, ::-1])[:, ::-1]
    # The other episodes that are still going at that step, so it adds no bias.
    baseline = (to_go.sum(axis=0) - to_go) / np.maximum(batch.taken.sum(axis=0) - 1, 1)
    inputs = batch.observations[batch.taken]
    if normalizer.size:
        inputs = (inputs - normalizer[0]) * normalizer[1]
    pulls = (to_go - baseline)[batch.taken, None] * batch.jitter[batch.taken] / (noise**2 * episodes)
    return np.concatenate([np.einsum("ti,tj->ij", inputs, pulls).ravel(), pulls.sum(axis=0) if bias else []])


def learn(task: Task, problem: Problem, settings: Choice, seed: int) -> Learning:
    """The policy is laid out, scaled and normalized as ES's, and trains on the same reward."""
    adam, params = Adam(Adam.default_momentum), problem.initial_params(seed)
    config = task.config({}, seed)
    bias, bonus = config.policy.bias, survival_bonus(config, problem)
    generator, noise = seeds.generator(seed, seeds.Stream.NOISE, 0), settings["noise"]
    outputs = len(problem.reference.architecture.actions.table)  # type: ignore[attr-defined]
    table = noise * generator.standard_normal((NOISE_ROWS, outputs))
    slices = sliding_window_view(table, problem.horizon or 0, 0).swapaxes(1, 2)
    steps, state = 0, State(0, params, adam.start(params), moments.empty(problem.normalized))
    for generation in count():
        yield steps, state
        normalizer = from_moments(state.moments)
        starts = seeds.training_seeds(seed, generation, settings["episodes"])
        jitter = slices[generator.randint(len(slices), size=len(starts))]
        batch = rollout(problem, state.params, normalizer, starts, jitter)
        batch = batch._replace(rewards=batch.rewards - bonus * batch.taken)
        ascent = gradient(batch, normalizer, noise, settings["discount"], bias)
        stepped = adam.step(state.params, ascent, state.strategy_state, settings["step_size"], generation)
        observed = batch.observations[batch.taken][:, : problem.normalized]
        stats = moments.pack(len(observed), observed.mean(axis=0), len(observed) * observed.var(axis=0))
        steps += len(observed)
        state = State(generation + 1, *stepped, moments.merge(state.moments, stats[None]))
