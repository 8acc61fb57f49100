"""How close the simd engine is to MuJoCo: in one time step, and in a trained policy's score.

Parts: a task's id, `random` for seeded random models, and `robots` for those in ES_MPI_ROBOTS. The
policies are those of the `learning` benchmark's seed 0.
"""

import math
from collections.abc import Iterator
from contextlib import closing

import mujoco
import numpy as np

import es_mpi
from benchmarks import robots
from benchmarks.bench_learning import fresh_returns, kept_run
from benchmarks.common import Figure
from benchmarks.one_step import random_states, state_of, step_errors
from benchmarks.random_models import random_model
from benchmarks.targets import DEFAULTS
from es_mpi.envs import simulator
from es_mpi.envs.environments import make_env
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.runs import build

STATES, EPISODES, RANDOM_MODELS = 10_000, 200, range(100, 120)
TARGETS = {"float64": 1e-6, "float32": 1e-3}
SUITE = ("acrobot", "cartpole", "cheetah", "hopper", "humanoid", "pendulum", "reacher", "walker")


def trained_states(run: es_mpi.Run, count: int) -> list[dict]:
    """With noise on the actions that grows within an episode, so that it ends in a fall."""
    env, policy, random = make_env(run.config.problem.env, {}), run.policy("best"), np.random.default_rng(0)
    space, states = env.action_space, []
    while len(states) < count:
        (observation, _), over, step = env.reset(seed=len(states)), False, 0
        while not over:
            action = policy(observation) + random.normal(0, step / 1000, space.shape) * space.high
            observation, _, terminated, truncated, _ = env.step(action.clip(space.low, space.high))
            states.append(state_of(env.unwrapped.data))
            over, step = terminated or truncated, step + 1
    return states[:count]


def one_step(name: str, cases: list[tuple[mujoco.MjModel, list[dict]]]) -> Iterator[Figure]:
    for precision, target in TARGETS.items():
        found = [step_errors(model, states, precision) for model, states in cases]
        errors = np.concatenate([each.velocity for each in found])
        most = np.quantile(errors, 0.99)
        words = f"median {np.median(errors):.0e}, 99% {most:.0e}, worst {errors.max():.0e} "
        words += f"of {len(errors):,} states"
        yield Figure(f"{name}, {precision}", words, f"{target:g}", bool(most < target))


def carry_over(run: es_mpi.Run) -> Figure:
    best, theirs = run.snapshot("best"), fresh_returns(run, EPISODES)
    with closing(build.choose_engine(run.config, build.build_problem(run.config))) as lanes:
        slots = Slots.scoring(best.params, from_moments(best.moments), np.arange(EPISODES))
        ours = lanes.evaluate_alone(slots)["reward"]
    error = math.sqrt((ours.var(ddof=1) + theirs.var(ddof=1)) / EPISODES)
    words = (
        f"{ours.mean():.6g} in {lanes.engine}, {theirs.mean():.6g} in Gymnasium, standard error {error:.2g}"
    )
    met = bool(abs(ours.mean() - theirs.mean()) <= 2 * error)
    return Figure(f"{run.config.problem.env}, mean of {EPISODES}", words, "within 2 standard errors", met)


def measure(*parts: str) -> Iterator[Figure]:
    simulator.silence()
    for task, trial in DEFAULTS.items():
        if task in parts or not parts:
            run = kept_run(trial, 0)
            if model := getattr(make_env(task, {}).unwrapped, "model", None):
                yield from one_step(
                    task, [(model, random_states(model, STATES) + trained_states(run, STATES))]
                )
            yield carry_over(run)
    if "random" in parts or not parts:
        models = map(random_model, RANDOM_MODELS)
        yield from one_step(
            "random models", [(each, random_states(each, 500, episode=100)) for each in models]
        )
    if "robots" in parts or not parts:
        for name in ("go1-feet", "go1-full", *(f"suite/{each}" for each in SUITE)):
            model = mujoco.MjModel.from_xml_path(str(robots.model_file(name)))
            yield from one_step(name, [(model, random_states(model, STATES))])
