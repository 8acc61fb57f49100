"""The logged update against each method's formula, computed here from `run.direction`."""

from typing import NamedTuple

import numpy as np
import pytest

import es_mpi
from tests.search.test_methods import ON_VALUES
from tests.support import FIXTURES, datasets, read

N, DIM, SIGMA, ALPHA, BETA, TOP, DECAY, GENERATIONS = 7, 5, 0.1, 0.03, 0.8, 3, 0.05, 4
L, TAU, RATE = 3.0, 0.5, 0.4


class Sample(NamedTuple):
    rewards: np.ndarray
    directions: np.ndarray
    centre: float = np.nan


def antithetic(sample):
    return (
        (sample.rewards[:, 0] - sample.rewards[:, 1]) @ sample.directions / (2 * SIGMA * len(sample.rewards))
    )


def ranks(rewards):
    """From 0 for the worst."""
    return rewards.ravel().argsort().argsort().reshape(rewards.shape)


def random_search(x, sample, past):
    return x + ALPHA * antithetic(sample)


def accelerated(x, sample, past):
    previous, past["x"] = past.get("x", x), x
    return (1 + BETA) * x - BETA * previous + ALPHA * antithetic(sample)


def openai_es(x, sample, past):
    w = ranks(sample.rewards) / (2 * N - 1) - 0.5
    g = (w[:, 0] - w[:, 1]) @ sample.directions / (2 * N) - DECAY * x
    t = past["t"] = past.get("t", 0) + 1
    m = past["m"] = BETA * past.get("m", 0) + (1 - BETA) * g
    v = past["v"] = 0.999 * past.get("v", 0) + 0.001 * g**2
    return x + ALPHA * (m / (1 - BETA**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)


def ars(x, sample, past):
    best = sample.rewards.max(axis=1).argsort()[-TOP:]
    kept = sample.rewards[best]
    return x + ALPHA * (kept[:, 0] - kept[:, 1]) @ sample.directions[best] / (TOP * kept.std())


def nesterov_spokoiny(x, sample, past):
    """As published, for minimizing f = −R with one direction."""
    theta, h = 1 / (16 * (DIM + 4) ** 2 * L), 1 / (4 * (DIM + 4) * L)

    def solve(gamma):
        alpha = np.roots([1 / theta, gamma - TAU, -gamma]).max()
        return alpha, (1 - alpha) * gamma + alpha * TAU, alpha * gamma / (gamma + alpha * TAU)

    y, (alpha, gamma, _) = past.get("centre", x), solve(past.get("gamma", L))
    np.testing.assert_allclose(sample.centre, -y @ y)
    g, lam = (sample.centre - sample.rewards[0, 0]) / SIGMA * sample.directions[0], alpha * TAU / gamma
    x, v, beta = y - h * g, (1 - lam) * past.get("v", x) + lam * y - theta / alpha * g, solve(gamma)[2]
    past.update(v=v, gamma=gamma, centre=(1 - beta) * x + beta * v)
    return x


def cem(x, sample, past):
    sigma = past.get("sigma", SIGMA)
    elite = x + sigma * sample.directions[sample.rewards[:, 0].argsort()[-TOP:]]
    past["sigma"] = np.sqrt((1 - RATE) * sigma**2 + RATE * np.square(elite - x).mean(axis=0))
    return elite.mean(axis=0)


def snes(x, sample, past):
    sigma, rate = past.get("sigma", SIGMA), (3 + np.log(DIM)) / (5 * np.sqrt(DIM))
    u = np.maximum(0, np.log(N / 2 + 1) - np.log(N - ranks(sample.rewards[:, 0])))
    u = u / u.sum() - 1 / N
    past["sigma"] = sigma * np.exp(rate / 2 * u @ (sample.directions**2 - 1))
    return x + sigma * (u @ sample.directions)


def pgpe(x, sample, past):
    sigma, f = past.get("sigma", SIGMA), ranks(sample.rewards) / (2 * N - 1) - 0.5
    delta = sigma * sample.directions
    g = (f[:, 0] - f[:, 1]) / 2 @ delta / N
    g_sigma = (f.mean(axis=1) - f.mean()) @ ((delta**2 - sigma**2) / sigma) / N
    past["sigma"] = np.clip(sigma + RATE * g_sigma, 0.8 * sigma, 1.2 * sigma)
    v = BETA * past.get("v", 0) + ALPHA * g / np.linalg.norm(g)
    past["v"] = v * min(1, 1.5 * ALPHA / np.linalg.norm(v))
    return x + past["v"]


STEP, HEAVY = {"optimizer.step_size": ALPHA}, {"optimizer.step_size": ALPHA, "optimizer.momentum": BETA}
FORMULAS = {
    "random-search": (random_search, STEP),
    "subspace": (random_search, STEP),
    "coordinate": (random_search, STEP | {"search.directions": 3}),
    "finite-difference": (random_search, STEP | {"search.directions": "all"}),
    "accelerated": (accelerated, HEAVY),
    "openai-es": (openai_es, HEAVY | {"optimizer.weight_decay": DECAY}),
    "ars": (ars, STEP | {"search.top": TOP}),
    "nesterov-spokoiny": (
        nesterov_spokoiny,
        {"search.directions": 1, "optimizer.smoothness": L, "optimizer.convexity": TAU},
    ),
    "cem": (cem, {"search.top": TOP, "search.sigma_rate": RATE}),
    "snes": (snes, {}),
    "pgpe": (pgpe, HEAVY | {"search.sigma_rate": RATE, "optimizer.max_speed": 1.5 * ALPHA}),
}


@pytest.mark.parametrize("method", [name for name in ON_VALUES if name != "cma-es"])  # see test_cma_es.py
def test_the_logged_update_equals_the_formula(method):
    formula, extra = FORMULAS[method]
    settings = {"search.method": method, "search.directions": N, "search.sigma": SIGMA, "problem.dim": DIM}
    run = es_mpi.train("sphere", "out", settings | extra | {"stop.generations": GENERATIONS})
    logged, x, past = datasets("out"), np.ones(DIM), {}
    centres = logged.get("centre/reward", np.full((GENERATIONS, 1), np.nan))
    for g, rewards in enumerate(logged["samples/reward"]):
        np.testing.assert_allclose(run.params(g), x, rtol=1e-11)
        directions = np.array([run.direction(g, i) for i in range(len(rewards))])
        sides = np.stack([directions, -directions], axis=1)[:, : rewards.shape[1]]
        points = past.get("centre", x) + past.get("sigma", SIGMA) * sides
        np.testing.assert_allclose(rewards, -np.square(points).sum(axis=2), rtol=1e-11)
        x = formula(x, Sample(rewards, directions, centres[g, 0]), past)
    np.testing.assert_allclose(logged["params"], x, rtol=1e-11)


def train(function, out="out", **settings):
    overrides = {"problem.function": f"{FIXTURES}/objectives.py:{function}", "stop.generations": 20}
    return es_mpi.train("sphere", out, overrides | settings)


@pytest.mark.parametrize("method", ON_VALUES)
def test_a_flat_reward_moves_nothing(method):
    optimizer = {"weight_decay": 0} | ({"smoothness": L} if method == "nesterov-spokoiny" else {})
    run = train("flat", search={"method": method}, optimizer=optimizer, problem={"start": 0.3})
    assert run.params().tolist() == [0.3] * 20
    if method != "cma-es":  # which looks further and further
        assert set(datasets("out").get("memory/sigma", [])) <= {run.config.search.sigma}


@pytest.mark.parametrize(
    ("estimator", "moved"), [("antithetic", False), ("forward", False), ("one-point", True)]
)
def test_only_one_point_runs_are_moved_by_an_offset_in_the_reward(estimator, moved):
    plain, raised = (
        train(
            "bowl",
            str(offset),
            search={"estimator": estimator},
            problem={"kwargs": {"offset": offset}, "start": 0},
            stop={"generations": 3},
        ).params(1)
        for offset in (0.0, 1e6)
    )
    assert np.abs(plain).max() > 0.05
    assert np.abs(plain - raised).max() > 1e3 if moved else np.abs(plain - raised).max() < 1e-8


def test_finite_differences_on_a_quadratic_are_gradient_ascent():
    run = es_mpi.train(
        "quadratic", "out", {"search.method": "finite-difference", "stop.generations": 30} | STEP
    )
    hessian, x = 2 * np.eye(20) - np.eye(20, k=1) - np.eye(20, k=-1), np.zeros(20)
    for _ in range(30):
        x += ALPHA * (np.eye(20)[0] - hessian @ x)
    np.testing.assert_allclose(run.params(), x, atol=1e-14)


@pytest.mark.parametrize(
    ("shape", "shares"),
    [("exponential", [1, 0.5, 0.25, 0.125, 0.125]), ("cosine", [1, 25 / 32, 11 / 32, 0.125, 0.125])],
)
def test_schedules_set_each_generations_step_and_sigma_across_a_resume(shape, shares):
    schedule = {"schedule": shape, "schedule_generations": 3}
    search = schedule | {"method": "finite-difference", "sigma": SIGMA, "final_sigma": SIGMA / 8}
    optimizer = schedule | {"step_size": ALPHA, "final_step_size": ALPHA / 8}
    for stop in (2, 5):
        run = es_mpi.train(
            "sphere", "out", {"search": search, "optimizer": optimizer, "stop.generations": stop}
        )
    for g, share in enumerate(shares):
        x = run.params(g)
        np.testing.assert_allclose(run.params(g + 1), x - share * ALPHA * 2 * x)
        # A pair on the sphere averages R(x) − σ²d.
        np.testing.assert_allclose(
            read("out", "samples/reward")[g].mean() + x @ x, -((share * SIGMA) ** 2) * 20
        )


@pytest.mark.parametrize("hole", ["nan", "inf", "-inf"])
def test_a_reward_that_is_not_finite_is_logged_counted_and_taken_as_the_worst(hole):
    search = {"directions": N, "sigma": SIGMA}
    run = train(
        "holed", problem={"kwargs": {"hole": hole}, "start": 0}, search=search, optimizer={"step_size": ALPHA}
    )
    rewards = read("out", "samples/reward")
    holes = ~np.isfinite(rewards)
    assert {str(value) for value in rewards[holes]} == {hole}
    assert run.history["failed"].tolist() == holes.sum(axis=(1, 2)).tolist()
    for g in range(20):
        mended = np.where(holes[g], rewards[g][~holes[g]].min(), rewards[g])
        directions = np.array([run.direction(g, i) for i in range(N)])
        np.testing.assert_allclose(
            run.params(g + 1), random_search(run.params(g), Sample(mended, directions), {})
        )


def test_an_update_that_overflows_never_reaches_the_log():
    with pytest.raises(es_mpi.RunError, match=r"overflowed\. Lower optimizer\.step_size"):
        train("bowl", optimizer={"step_size": 1e308}, problem={"start": 100})
    assert np.isfinite(read("out", "params")).all()
