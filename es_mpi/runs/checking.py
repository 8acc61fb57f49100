"""What `es-mpi check` says of a problem."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

from es_mpi.config.compose import factoring_of
from es_mpi.config.schema import Config, flatten
from es_mpi.core import InputError, seeds
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.runs import build
from es_mpi.runs.task_defaults import settled
from es_mpi.search.low_rank import LowRank
from es_mpi.search.node import ALONE

SECONDS = 1.0
LANE_SAMPLES = 64
"""Enough that lanes seldom stand idle."""


def report(config: Config) -> Iterator[str]:
    given, config = config, settled(config, {})
    with closing(build.build_problem(config)) as problem:
        if config.problem.env is None:
            yield f"{config.problem.name}: {problem.dim:,} parameters"
        else:
            problem, lines = _engine(config, problem)
            yield from lines
            if config != given:
                added = flatten(config.stated.settings).items()
                stated = flatten(given.stated.settings)
                yield "defaults: " + " ".join(f"{key}={value}" for key, value in added if key not in stated)
        yield from _speed(config, problem)


def _engine(config: Config, plain: Problem) -> tuple[Problem, list[str]]:
    from es_mpi.envs import trial
    from es_mpi.envs.episodes import GymnasiumProblem
    from es_mpi.runs.engines import Engines

    assert isinstance(plain, GymnasiumProblem)
    engines = Engines(plain, config.problem.precision, partial(trial.check, plain, is_new=True))
    problem, refusals = engines.choose(config.problem.engine)
    lines = [f"not {name}: {reason}" for name, refusal in refusals.items() for reason in refusal.args]
    if problem is None:
        raise InputError("\n  ".join([f"problem.engine = {config.problem.engine} is not possible", *lines]))
    lines += [f"note: {note}" for note in engines.notes()]
    if config.policy.mirror == "auto" and (mirror := plain.architecture.mirror):
        lines += [f"policy.mirror.{key} = {entries}" for key, entries in mirror.settings().items()]
    if not problem.trial.repeatable:
        lines.append("note: one seed gave different episodes, so a run cannot be repeated exactly")
    return problem, [f"{config.problem.name}: {problem.engine} engine, {problem.dim:,} parameters", *lines]


def _speed(config: Config, problem: Problem) -> Iterator[str]:
    """Of a policy's samples as a run begins, or of a function at its start."""
    params, moments, _ = build.starting_point(config, problem)
    random, is_policy = seeds.generator(config.seed, seeds.Stream.PROBE), config.problem.env is not None
    count = LANE_SAMPLES if problem.engine == "simd" else 1
    sigma = config.search.sigma_schedule().first if is_policy else 0.0
    sharing = 2 * (config.search.group or 1)
    factoring = factoring_of(config, problem.spaces)
    low_rank = factoring and LowRank(factoring, config.seed, ALONE)

    def timed(turn: int) -> list[float]:
        starts = seeds.training_seeds(config.seed, turn, count)[np.arange(count) // sharing]
        slots = Slots.scoring(params, from_moments(moments), starts)
        if low_rank:
            slots.points = low_rank.factored(params, low_rank.draw(turn, count), np.full(count, sigma))
            slots.as_factors = problem.takes_factors
        else:
            slots.points = lambda *_: params + sigma * random.standard_normal((count, problem.dim))
        slots.cap, slots.training_steps = config.problem.training_horizon, 0
        batch, began = slots.batch(0, count), time.perf_counter()
        problem.evaluate(batch)
        took, episodes = time.perf_counter() - began, batch.episodes
        return [
            took,
            count,
            episodes["steps"].sum(),
            batch.fallback_steps,
            episodes["failed"].sum(),
        ]

    turns = [timed(0)]
    while sum(turn[0] for turn in turns) < SECONDS + min(turns[0][0], SECONDS) * is_policy:
        turns.append(timed(len(turns)))
    seconds, episodes, steps, fallback, failed = np.sum(turns[1:] or turns, axis=0)  # the first may compile
    if not is_policy:
        yield f"{_rounded(episodes / seconds)} calls a second on one core"
        return
    length = f"in episodes of {steps / episodes:,.0f} steps"
    yield f"{_rounded(steps / seconds)} steps a second on one core, {length}"
    if fallback:
        yield f"{100 * fallback / steps:.2g}% of the steps were left to MuJoCo, in unusual episodes"
    if failed:
        yield f"{failed:,.0f} of {episodes:,.0f} episodes failed"


def _rounded(rate: float) -> str:
    return f"{float(f'{rate:.3g}'):,.10g}"
