"""The models of lq-CMA-ES."""

import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import es_mpi
from es_mpi.search.linalg import cholesky, solve
from es_mpi.search.surrogate import Archive, kendall
from tests.search.test_cma_es import descend, ellipsoid
from tests.support import assert_same_run

WITH = {"search.surrogate": True}


@settings(max_examples=20)
@given(st.integers(2, 20), st.integers(0, 1000))
def test_its_parts_agree_with_numpy_and_scipy(size, seed):
    rng = np.random.default_rng(seed)
    rows, right = rng.normal(size=(size + 3, size)), rng.normal(size=(size, 2))
    expected = np.linalg.solve(rows.T @ rows, right)
    np.testing.assert_allclose(solve(cholesky(rows.T @ rows, 1e-15), right), expected, rtol=1e-6)
    assert kendall(rows[0], rows[1]) == pytest.approx(scipy.stats.kendalltau(rows[0], rows[1]).statistic)


def test_the_full_model_of_a_quadratic_has_its_optimum():
    f, points = ellipsoid(4, rotated=True)[0], np.random.default_rng(0).normal(size=(25, 4))
    fitness, archive = np.array([-f(x - 3) for x in points]), Archive.empty(4, 1, 8)
    archive.add(points, fitness[:, None])
    np.testing.assert_allclose(archive.fit(fitness).optimum(), 3, rtol=1e-6)


@pytest.mark.parametrize(("f", "share"), [(ellipsoid(5, True)[0], 0.1), (scipy.optimize.rosen, 0.5)])
def test_it_saves_calls(f, share):
    plain, saving = (descend(f, np.full(5, 0.5), each, target=1e-8)[2] for each in ({}, WITH))
    assert saving < share * plain


def test_a_function_that_no_quadratic_fits_is_still_solved():
    search, best, _ = descend(lambda x: np.sqrt(abs(x - 2)).sum(), np.ones(3), WITH | {"search.restarts": 0})
    assert (search.stop_reason, best < 1e-6) == ("converged", True)


def test_a_resume_within_a_population_changes_nothing():
    settings = {"problem.dim": 3, "problem.minimize": True}
    whole = es_mpi.train(scipy.optimize.rosen, "whole", settings | {"stop.generations": 60})
    assert np.median(np.diff(whole.history["steps"])) < 3
    for end in (11, 12, 13, 60):
        es_mpi.train(scipy.optimize.rosen, "parts", settings | {"stop.generations": end})
    assert_same_run("whole", "parts")
    whole.replay.verify()


def test_a_function_with_noise_gets_none():
    rng = np.random.default_rng(0)
    for name, f in {
        "own": lambda x: x @ x + rng.normal(),
        "seeded": lambda x, seed: x @ x + seed % 2,
    }.items():
        run = es_mpi.train(f, name, {"problem.dim": 3, "problem.minimize": True, "stop.generations": 12})
        assert set(np.diff(run.history["steps"])) == {8}
        run.replay.verify()
