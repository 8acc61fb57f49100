"""CMA-ES, against its paper, against pycma, and on what trips a careless one."""

import math
import pickle

import cma
import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import es_mpi
from es_mpi.search.distribution import Distribution
from es_mpi.search.folding import fold, unfold
from es_mpi.search.linalg import eigen, product
from es_mpi.search.methods.cma_es import MAX_DIM
from es_mpi.search.node import ALONE
from es_mpi.search.normal import Normal
from es_mpi.storage.packed import has_checksum
from tests.support import assert_same_run, cli, read

CMA = {"search.method": "cma-es", "problem.minimize": True}
PLAIN = {"search.surrogate": False}


def descend(f, x0, settings=(), target=-math.inf, calls=50_000):
    """The search, its best value, and the calls that it took."""
    search, best, spent = es_mpi.AskTell(x0, CMA | PLAIN | dict(settings)), math.inf, 0
    while best > target and spent < calls and not search.stop_reason:
        values = [f(x) for x in search.ask()]
        search.tell(values)
        best, spent = min(best, *values), spent + len(values)
    return search, best, spent


def ellipsoid(dim, rotated):
    turn = scipy.stats.ortho_group.rvs(dim, random_state=1) if rotated else np.eye(dim)
    hessian = turn.T @ np.diag(np.logspace(0, 6, dim)) @ turn
    return lambda x: x @ hessian @ x, hessian


def rastrigin(x):
    return float((x * x + 10 * (1 - np.cos(2 * np.pi * x))).sum())


@settings(max_examples=40)
@given(st.integers(1, 30), st.integers(0, 1000), st.sampled_from(["any", "repeated", "graded", "diagonal"]))
def test_eigenvalues_agree_with_lapack_and_the_vectors_rebuild_the_matrix(size, seed, kind):
    rng = np.random.default_rng(seed)
    turn = np.eye(size) if kind == "diagonal" else np.linalg.qr(rng.normal(size=(size, size)))[0]
    wanted = {"repeated": rng.integers(0, 2, size), "graded": np.logspace(0, -15, size)}
    matrix = turn * wanted.get(kind, rng.normal(size=size)) @ turn.T
    values, vectors = eigen(matrix := (matrix + matrix.T) / 2)
    np.testing.assert_allclose(np.sort(values), np.linalg.eigvalsh(matrix), atol=1e-13)
    np.testing.assert_allclose(product(vectors, vectors.T.copy()), np.eye(size), atol=1e-13)
    np.testing.assert_allclose(vectors.T * values @ vectors, matrix, atol=1e-13)


def test_directions_are_standard_normal_and_orthogonal_within_a_block():
    sampler = Normal(0, 3, ALONE, orthogonal=True)
    z = sampler.directions(indices := sampler.draw(0, 9000))
    for place in range(3):
        assert scipy.stats.kstest(z[place::3].ravel(), "norm").pvalue > 1e-3
    np.testing.assert_allclose((z[0::3] * z[2::3]).sum(axis=1), 0, atol=1e-9)
    assert np.array_equal(sampler.directions(indices[5:6]), z[5:6])


@given(st.floats(-1e3, 1e3), st.sampled_from([(-1, 2), (0, np.inf), (-np.inf, 5), (3, 3)]))
def test_folding_stays_within_the_bounds_and_unfolding_undoes_it(y, bounds):
    box = np.array([*bounds, 0.1 * (bounds[0] < bounds[1])])[:, None]
    x = fold(np.array([[y]]), box)
    assert bounds[0] <= x.item() <= bounds[1]
    np.testing.assert_allclose(fold(unfold(x[0], box)[None], box), x, atol=1e-14)


def test_an_iteration_follows_the_papers_equations():
    """Unmirrored, from a later iteration, so that C and the paths are no longer trivial. The weights are
    pycma's, and the rates are Akimoto and Hansen's formulas with the factors that the manual gives."""
    n, population, f = 4, 8, ellipsoid(4, rotated=True)[0]
    search, _, _ = descend(f, np.ones(n), {"search.estimator": "one-point"}, calls=80)
    old, x = Distribution.load(search.state.strategy_state), np.array(search.ask())
    search.tell(values := [f(each) for each in x])
    z = np.linalg.solve(old.root, ((x - old.mean) / old.sigma).T).T[np.argsort(values)]
    raw = np.array(cma.recombination_weights.RecombinationWeights(population))
    w, worst = raw.clip(0), raw.clip(None, 0) / -raw.clip(None, 0).sum()
    mu_w, mu_worst = 1 / (w @ w), 1 / (worst @ worst)
    assert mu_w == pytest.approx(2.6, abs=0.01)

    def cumulated(path, gamma, c, step):
        return (1 - c) * path + math.sqrt(c * (2 - c) * mu_w) * step, (1 - c) ** 2 * gamma + c * (2 - c)

    def change(path, gamma, freedom, rank_one, rank_mu):
        c_1 = 1 / (2 * (freedom / n + 1) * (n + 1) ** 0.75 + mu_w / 2)
        c_mu = rank_mu * (mu_w + 1 / mu_w - 2 + population / 2 / (population + 5)) * c_1
        path, gamma = cumulated(path, gamma, 1.3 * math.sqrt(mu_w * c_1) / 2, old.root @ (w @ z))
        c_1 *= rank_one
        weights = w + worst * min(1 + c_1 / c_mu, 1 + 2 * mu_worst / (mu_w + 2))
        p, shrunk = (
            np.linalg.solve(old.root, path),
            np.where(weights < 0, n / (z * z).sum(axis=1), 1) * weights,
        )
        return c_1 * (np.outer(p, p) - gamma * np.eye(n)) + c_mu * (
            z.T * shrunk @ z - weights.sum() * np.eye(n)
        )

    c_sigma = 1.3 * (mu_w + 2) / (n + mu_w + 5)
    path, gamma = cumulated(old.p_sigma, old.gamma_sigma, c_sigma, w @ z)
    assert path @ path / gamma < (2 + 4 / (n + 1)) * n
    chi = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
    growth = math.exp(c_sigma / (0.8 * (1 + c_sigma)) * (np.linalg.norm(path) / chi - math.sqrt(gamma)))
    beta = max(1, np.linalg.cond(old.root) - 1)
    d = old.sigma * growth * np.exp(np.diag(change(old.p_d, old.gamma_d, n, 1, 1)) / 2 / beta)
    c = old.root @ (np.eye(n) + change(old.p_c, old.gamma_c, n * (n + 1) / 2, 1.25, 1.5)) @ old.root
    deviation, correlation = search._strategy.spread(search.state)
    np.testing.assert_allclose(np.outer(deviation, deviation) * correlation, np.outer(d, d) * c, rtol=1e-5)
    np.testing.assert_allclose(search.params, w @ x[np.argsort(values)])


def test_its_bits_are_those_that_logs_were_written_with():
    """They are the same with numba's generic CPU and glibc's functions for CPUs without FMA."""
    settings = {"problem.lower": [0.5, -9, -9, -9, -np.inf], "problem.upper": 4, "search.restarts": 2}
    settings["search.revision"] = 1
    search, _, _ = descend(lambda x: np.cumsum(np.square(np.cumsum(x)))[-1], [1, 2, 0, -1, 3], settings)
    assert search.generation == 619
    assert has_checksum(search.state, 3144207569)


def test_it_learns_the_inverse_hessian():
    f, hessian = ellipsoid(6, rotated=True)
    search, _, _ = descend(f, np.ones(6), target=1e-12)
    deviation, correlation = search._strategy.spread(search.state)
    stretch = np.linalg.eigvals(hessian @ (np.outer(deviation, deviation) * correlation)).real
    assert stretch.max() / stretch.min() < 20  # of 1e6


@pytest.mark.parametrize(("rotated", "share"), [(True, 1.0), (False, 0.7)])
def test_an_ellipsoid_takes_fewer_calls_than_in_pycma(rotated, share):
    f, _ = ellipsoid(10, rotated)
    options = {"ftarget": 1e-8, "seed": 1, "verbose": -9}
    theirs = cma.CMAEvolutionStrategy(np.ones(10), 1, options).optimize(f).countevals
    _, best, calls = descend(f, np.ones(10), {"search.sigma": 1}, target=1e-8)
    assert best <= 1e-8
    assert calls < share * theirs


@pytest.mark.parametrize("estimator", ["antithetic", "one-point"])
def test_random_values_leave_sigma_without_a_drift(estimator):
    rng = np.random.default_rng(0)
    settings = {"search.estimator": estimator, "search.sigma": 1}
    ends = [
        descend(lambda x: rng.random(), np.zeros(20), settings | {"seed": s}, calls=480) for s in range(20)
    ]
    assert abs(np.mean([np.log(end[0].state.strategy_state["sigma"]) for end in ends])) < 0.4


def test_only_the_order_of_the_values_counts():
    plain, bent = (descend(lambda x, g=g: g(x @ x), np.ones(5), calls=200)[0] for g in (float, math.log))
    assert np.array_equal(plain.params, bent.params)


def test_it_leaves_a_saddle_at_which_every_mirrored_pair_ties():
    assert descend(lambda x: np.square(x * x - 1).sum(), np.zeros(3))[1] < 1e-12


@pytest.mark.parametrize(
    "bend",
    [
        lambda value: value if value < 6 else 1e100,
        lambda value: 1e-40 * value,
        lambda value: 1e6 + value,
        lambda value: float(f"{value + 1e-6:.5g}"),
    ],
    ids=["a huge penalty", "tiny values", "an offset", "five digits"],
)
def test_the_scale_of_the_values_ends_no_descent_early(bend):
    search, _, calls = descend(lambda x: bend(np.square(x - 1).sum()), np.zeros(5), {"search.restarts": 0})
    assert search.stop_reason == "converged"
    assert calls < 2000
    np.testing.assert_allclose(search.params, 1, atol=1e-4)


def test_noise_and_failures_do_not_keep_it_from_ending_near_the_optimum():
    rng = np.random.default_rng(0)

    def f(x):
        return np.square(x - 1).sum() + rng.normal(0, 0.1) if rng.random() > 0.2 else np.inf

    search, _, _ = descend(f, np.zeros(2), {"search.restarts": 2})
    assert search.stop_reason == "converged"
    assert np.square(search.params - 1).sum() < 0.05


def test_restarts_find_what_one_descent_misses():
    settings = {"search.sigma": 2}
    assert descend(rastrigin, np.full(3, 3.0), settings | {"search.restarts": 0})[1] > 0.9
    assert descend(rastrigin, np.full(3, 3.0), settings | {"search.restarts": 6}, target=1e-9)[1] <= 1e-9


def test_the_parameters_stay_at_the_optimum_while_a_restart_is_behind():
    _, _, first = descend(scipy.optimize.rosen, [-1.2, 1], {"search.restarts": 0})
    search, _, _ = descend(scipy.optimize.rosen, [-1.2, 1], calls=first + 60)
    assert abs(np.array(search.ask()) - 1).max() > 0.1
    np.testing.assert_allclose(search.params, 1, atol=1e-6)
    assert pickle.loads(pickle.dumps(search)).ask()[0].tolist() == search.ask()[0].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_integers_keep_moving_after_the_real_parameters_have_settled(seed):
    """The integers matter so little that they are still wrong when the σ of the others has collapsed."""
    names = {f"n{i}": {"lower": -50, "upper": 50, "integer": True} for i in range(4)}
    names |= {f"x{i}": {"lower": -5, "upper": 5} for i in range(4)}

    def f(p):
        return sum(1e-4 * (p[f"n{i}"] - 50 + 31 * i) ** 2 + 10**i * (p[f"x{i}"] - 1) ** 2 for i in range(4))

    run = es_mpi.train(f, "out", CMA | {"problem.parameters": names, "search.restarts": 0, "seed": seed})
    assert run.log.checkpoint.best.reward < 1e-10
    assert run.log.launches[-1]["reason"] == "converged"
    assert read("out", "memory/sigma")[:4].min() >= 0.2


@pytest.mark.slow
def test_a_run_with_restarts_bounds_and_empty_generations_is_the_same_on_any_ranks_and_across_resumes():
    with open("f.py", "w") as file:  # noqa: PTH123
        file.write("def f(x):\n    return abs(x - 1).sum() if abs(x - 0.49).max() < 0.02 else float('nan')")
    words = ["f.py:f", "problem.dim=2", "problem.start=0.5", "problem.upper=0.5", "problem.minimize=true"]
    words += ["search.restarts=2", "search.sigma=30"]
    assert "finished (converged)" in cli("train", *words, "--out", "whole").stdout
    whole = es_mpi.load("whole")
    assert np.isnan(whole.history["reward_mean"][0])
    assert len(read("whole", "memory/outcomes")) == 4 * 6
    whole.replay.verify()
    for short in (whole.generations // 2, whole.generations - 7):  # the last is within a population
        es_mpi.train("whole/run.h5", "parts", {"stop.generations": short})
    cli("train", *words, "stop.generations=9999", "--out", "parts", "-n", "3")
    assert_same_run("whole", "parts")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"problem.dim": MAX_DIM + 1}, "Set search.method = snes"),
        ({"search.directions": 1}, "at least 4 samples"),
        ({"optimizer.step_size": 0.1}, "steps of its own"),
        ({"search.method": "snes", "search.restarts": 1}, "only for cma-es"),
    ],
)
def test_what_it_cannot_do_is_refused(settings, cause):
    with pytest.raises(es_mpi.InputError, match=cause):
        es_mpi.train("sphere", "out", CMA | settings)
