"""CPU time of a conv policy's step against the emulator's, and what a game learns from pixels."""

import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np

import es_mpi
from benchmarks.bench_learning import RUNS, fresh_returns
from benchmarks.common import Figure, returns, run_measured
from benchmarks.targets import FIRST_SEED
from es_mpi.config.resolve import resolve
from es_mpi.envs.atari import FRAME_SKIP
from es_mpi.envs.environments import make_env
from es_mpi.policies.policy import Policy
from es_mpi.runs.build import build_problem

# The cheapest game to emulate, a busy screen, and a scrolling one.
GAMES = ("Pong", "MsPacman", "Riverraid")
STEPS = 3000
PRESET = "atari/Zaxxon-v5"


def _game(game: str) -> Iterator[Figure]:
    config = resolve(f"ALE/{game}-v5")
    with closing(build_problem(config)) as problem, closing(build_problem(config, problem.constants)) as twin:
        noise = np.random.default_rng(0).standard_normal(problem.dim)
        params = problem.initial_params(0) + config.search.sigma * noise
        env, bare, clock = problem.env, twin.env.unwrapped.ale, time.thread_time
        keys = bare.getMinimalActionSet()
        Policy(problem.architecture, params, np.zeros((2, 0)))(env.reset(seed=0)[0])  # loads the kernels
        spent, starts, over = np.zeros(3), [], True
        for step in range(STEPS):
            if over:
                began = clock()
                policy = Policy(problem.architecture, params, np.zeros((2, 0)))
                prepared = clock()
                observation, _ = env.reset(seed=step)
                starts.append((prepared - began, clock() - prepared))
            if over or bare.game_over():
                twin.env.reset(seed=step)
            marks = [clock()]
            action = policy(observation)
            marks.append(clock())
            for _ in range(FRAME_SKIP):
                bare.act(keys[action])
            marks.append(clock())
            observation, _, terminated, truncated, _ = env.step(action)
            spent += np.diff([*marks, clock()])
            over = terminated or truncated
    ours, emulator, wrapped = 1e6 * spent / STEPS
    value = (
        f"{ours / emulator:.2f}x ({ours:.0f} against {emulator:.0f} µs; {wrapped:.0f} µs with preprocessing)"
    )
    yield Figure(f"{game}, a policy step against the bare emulator's", value, "at most 1x", ours <= emulator)
    moments, reset = 1e3 * np.mean(starts, axis=0)
    yield Figure(
        f"{game}, once per episode", f"{moments:.0f} ms for the reference frames, {reset:.0f} ms to reset"
    )


def _learning() -> Iterator[Figure]:
    """The run stays in runs/benchmarks. The baselines need no pictures, so they play from RAM."""
    folder = RUNS / PRESET / str(FIRST_SEED)
    run_measured("train", PRESET, f"seed={FIRST_SEED}", "--out", folder)
    game, random = es_mpi.load(folder).config.problem.env, np.random.default_rng(0)
    blind = make_env(game, {"obs_type": "ram"})
    actions = blind.action_space.n
    chance = returns(blind, lambda _: random.integers(actions), 100)
    constant = max((returns(blind, lambda _, a=a: a, 3) for a in range(actions)), key=np.mean)
    trained = fresh_returns(es_mpi.load(folder), 30)
    for name, each in (
        ("random actions", chance),
        ("the best constant action", constant),
        ("trained", trained),
    ):
        yield Figure(f"{game}, {name}", f"{each.mean():.0f} ± {each.std(ddof=1) / len(each) ** 0.5:.0f}")
    ratio = trained.mean() / max(chance.mean(), constant.mean())
    yield Figure(f"{game}, against the better of those", f"{ratio:.1f}x", "5x", ratio >= 5)


def measure(*parts: str) -> Iterator[Figure]:
    for game in GAMES if "costs" in parts or not parts else ():
        yield from _game(game)
    if "learning" in parts or not parts:
        yield from _learning()
