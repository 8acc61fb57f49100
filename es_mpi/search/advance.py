"""The pure step from one generation's state to the next. Training and replay both take it."""

import math
from typing import Any, NamedTuple

import numpy as np

from es_mpi.core import Floats, RunError, Samples, State, failed_as_worst, moments
from es_mpi.core.jit import kernel
from es_mpi.search.strategy import Sequential, Strategy


class Goal(NamedTuple):
    """How a return becomes the fitness that is maximized."""

    sense: int = 1
    survival_bonus: float = 0.0


def first_state(strategy: Strategy, params: Floats, observation_stats: Floats) -> State:
    return State(0, params, strategy.start(params), observation_stats)


@kernel
def _all_finite(values: Floats) -> bool:
    finite = True
    for value in values.flat:
        finite &= math.isfinite(value)
    return finite


def _is_finite(value: Any) -> bool:
    return _all_finite(value) if type(value) is np.ndarray and value.ndim else math.isfinite(value)


def advance(strategy: Strategy, state: State, samples: Samples, goal: Goal) -> State:
    generation, episodes = state.generation + 1, samples.episodes
    failures = np.count_nonzero(episodes["failed"])
    if failures == len(episodes) and strategy.failed_fitness is None:
        raise RunError(
            f"generation {generation} has no finite reward: in each of its {len(episodes)} episodes, "
            "a reward or observation was NaN or infinite, the simulation blew up, "
            "or MuJoCo dropped contacts (raise <size memory> in the model)"
        )
    with np.errstate(all="ignore"):  # an overflow is reported below, once
        earned = episodes["reward"]
        if goal.survival_bonus:
            earned = earned - goal.survival_bonus * episodes["steps"]
        fitness = goal.sense * earned
        if failures and strategy.failed_fitness is not None:
            fitness = np.where(episodes["failed"], strategy.failed_fitness, fitness)
        elif failures:
            fitness = failed_as_worst(fitness, episodes["failed"])
        outputs = [samples.outputs] if isinstance(strategy, Sequential) else []
        params, strategy_state = strategy.tell(state, samples.seed_index, *strategy.split(fitness), *outputs)
    if not all(map(_is_finite, (params, *strategy_state.values()))):
        raise RunError(f"the update of generation {generation} overflowed. Lower optimizer.step_size")
    return State(generation, params, strategy_state, moments.merge(state.moments, samples.moments[None]))
