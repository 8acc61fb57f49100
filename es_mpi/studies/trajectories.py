"""Episodes of a linear policy whose outputs are jittered, with every step kept: what REINFORCE needs."""

import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import kernel
from es_mpi.envs.episodes import GymnasiumProblem
from es_mpi.lanes import driver
from es_mpi.lanes.engine import LaneProblem
from es_mpi.lanes.totals import RETURN, STEPS
from es_mpi.policies.actions import HIGH, LOW, OFFSET, SCALE
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem


class Trajectories(NamedTuple):
    """Each is episodes × steps, up to the longest episode's end."""

    taken: NDArray[np.bool_]
    rewards: Floats
    observations: Floats
    jitter: Floats


def rollout(
    problem: Problem, params: Floats, normalizer: Floats, seeds: Ints, jitter: Floats
) -> Trajectories:
    """`jitter` is episodes × horizon × outputs."""
    assert isinstance(problem, LaneProblem | GymnasiumProblem)
    if isinstance(problem, LaneProblem):
        lengths, rewards, observations = _in_lanes(problem, params, normalizer, seeds, jitter)
    else:
        lengths, rewards, observations = _in_gymnasium(problem, params, normalizer, seeds, jitter)
    taken = np.arange(lengths.max()) < lengths[:, None]
    return Trajectories(taken, *(each[:, : lengths.max()] for each in (rewards, observations, jitter)))


def _in_gymnasium(
    problem: GymnasiumProblem, params: Floats, normalizer: Floats, seeds: Ints, jitter: Floats
) -> tuple[Ints, Floats, Floats]:
    offset, scale, low, high = problem.architecture.actions.table.T[[OFFSET, SCALE, LOW, HIGH]]
    weights, bias = np.split(params.reshape(-1, len(scale)), [problem.architecture.inputs])
    if normalizer.size:
        weights = normalizer[1, :, None] * weights
        bias = np.vstack([bias, -np.einsum("i,ij", normalizer[0], weights)])
    lengths, rewards = np.zeros(len(seeds), np.int64), np.zeros(jitter.shape[:2])
    observations = np.zeros((*rewards.shape, len(weights)))
    for episode, seed in enumerate(seeds.tolist()):
        observation, _ = problem.env.reset(seed=seed)
        for t, shift in enumerate(jitter[episode] + bias.sum(axis=0)):
            observations[episode, t], lengths[episode] = observation, t + 1
            action = offset + scale * (np.einsum("i,ij", observation, weights) + shift)
            observation, rewards[episode, t], *endings, _ = problem.env.step(action.clip(low, high))
            if any(endings):
                break
    return lengths, rewards, observations


@kernel
def _drive(
    lanes: driver.Lanes,
    queue: driver.Queue,
    status: int,
    observation: NDArray[Any],
    jitter: Floats,
    observations: Floats,
    earned: Floats,
) -> int:
    """Between `driver.drive`'s steps: keeps what each lane sees and has earned, and jitters its bias."""
    outputs = jitter.shape[2]
    bias = queue.weights[0, -outputs:]
    rows = np.argsort(lanes.weight_order)[-outputs:]
    while True:
        status = driver.drive(lanes, queue, status, 1)
        if status != driver.UNFINISHED:
            return status
        for lane in range(lanes.moving.shape[1]):
            if lanes.moving[0, lane]:
                episode, t = lanes.running[lane], int(lanes.totals[STEPS, lane])
                earned[episode, t] = lanes.totals[RETURN, lane]
                for i in range(len(observation)):
                    observations[episode, t, i] = observation[i, lane]
                for j in range(outputs):
                    lanes.weights[rows[j], lane] = bias[j] + jitter[episode, t, j]


def _in_lanes(
    problem: LaneProblem, params: Floats, normalizer: Floats, seeds: Ints, jitter: Floats
) -> tuple[Ints, Floats, Floats]:
    """The policy must have a bias."""
    (count, horizon, _), observation = jitter.shape, problem.stages.ports["observation"]
    observations, earned = np.zeros((count, horizon, len(observation))), np.zeros((count, horizon + 1))
    kept, watched = (observation, np.ascontiguousarray(jitter), observations, earned), copy.copy(problem)
    watched.drive = lambda lanes, queue, status, most_steps: _drive(lanes, queue, status, *kept)
    watched.evaluate(batch := replace(Slots.scoring(params, normalizer, seeds), cap=horizon).batch(0, count))
    lengths = np.where(batch.episodes["failed"], 0, batch.episodes["steps"])  # a blow-up teaches nothing
    earned[np.arange(count), lengths] = batch.episodes["reward"]
    return lengths, np.where(np.arange(horizon) < lengths[:, None], np.diff(earned), 0.0), observations
