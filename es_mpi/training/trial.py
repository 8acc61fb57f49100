"""The trial before a launch: a few episodes near the start, on fixed seeds.

Ranks compare theirs bitwise, the log keeps a short form for later launches, and `submit` times one.
"""

from dataclasses import replace

import numpy as np

from es_mpi.core import Floats, checksum, moments, seeds
from es_mpi.parallel.mpi import World
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.training.machines import cpu

NOISE = 0.1
"""On an environment's starting parameters, which are often all zero."""
LONG_STEPS = 1000
SHORT_EPISODES, SHORT_STEPS = 3, 10
"""Too few steps for chaos to make much of another CPU's rounding."""


def episodes(problem: Problem, start: Floats, cap: int | None, count: int = 1) -> Slots:
    params = start
    if problem.spaces:
        params = start + NOISE * seeds.generator(0, seeds.Stream.PROBE).standard_normal(problem.dim)
    empty = moments.empty(problem.normalized)
    slots = replace(Slots.scoring(params, from_moments(empty), np.arange(count)), cap=cap)
    if problem.normalized:
        slots.stats_row, slots.observation_stats = np.arange(count), np.tile(empty, (count, 1))
    problem.evaluate_alone(slots)
    return slots


def signature(problem: Problem, start: Floats) -> list[list[float]]:
    """Of each short episode in the real simulator: its return, its steps and the size of its observations."""
    if not problem.spaces:
        return []
    try:
        slots = episodes(problem.reference, start, SHORT_STEPS, SHORT_EPISODES)
    except Exception:  # these episodes are no part of the run, which reports its own failures
        return []
    sizes = np.abs(slots.observation_stats[:, 1:]).sum(axis=1) if problem.normalized else np.zeros(len(slots))
    return np.column_stack([slots.episodes["reward"], slots.episodes["steps"], sizes]).tolist()


def ranks_agree(problem: Problem, start: Floats, world: World) -> bool:
    """A function may be costly, so it is called only where the ranks' CPUs differ."""
    if world.size == 1:
        return True
    # Gymnasium's check ends by the clock, so it is compared as far as all ranks came.
    trace = list(problem.trial.trace[: min(world.gather(len(problem.trial.trace)))])
    if problem.spaces or len(set(world.gather(cpu()))) > 1:
        engines = [each for each in dict.fromkeys((problem, problem.reference)) if each.engine != "gymnasium"]
        trace += world.agree(
            lambda: [checksum(episodes(each, start, LONG_STEPS).episodes) for each in engines]
        )
    return len(set(world.gather(checksum(np.array(trace, np.int64))))) == 1
