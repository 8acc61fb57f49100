"""Constraints and equalities, under CMA-ES."""

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, NonlinearConstraint

import es_mpi
from benchmarks.designs import DESIGNS
from tests.analysis.helpers import command


def distance(x):
    return np.square(x - [2, 2]).sum()


@pytest.mark.parametrize(
    "constraints",
    [
        {"type": "ineq", "fun": lambda x, most: most - x.sum(), "args": (2,)},
        [{"type": "eq", "fun": lambda x: x.sum() - 2}],
        LinearConstraint([[1, 1], [1, -1]], [-np.inf, -5], [2, 5]),
        (NonlinearConstraint(lambda x: x @ x, 0.5, 2), LinearConstraint([1, -1], 0, 0)),
    ],
)
def test_scipys_constraints_have_scipys_signs(constraints):
    result = es_mpi.minimize(distance, [3, -1], constraints=constraints)
    assert result.success
    np.testing.assert_allclose(result.x, [1, 1], atol=2e-3)
    assert result.fun == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize("surrogate", [True, False])
def test_the_best_is_feasible_although_infeasible_calls_were_better(surrogate):
    (design,) = (each for each in DESIGNS if each.name == "g04")
    box = {"problem.lower": design.lower, "problem.upper": design.upper, "problem.start": design.start(0)}
    settings = {"problem.minimize": True, "search.restarts": 0, "search.surrogate": surrogate}
    run = es_mpi.train(design.__call__, "out", box | settings)
    assert run.best.value == pytest.approx(design.optimum, rel=1e-6)
    assert run.samples["value"].min() < design.optimum - 1
    assert list(run.outputs.values()) == design(np.array(run.best.parameters))["constraints"]
    assert max(run.outputs.values()) <= 0
    assert "constraints.5" in command("best", "out")
    run.replay.verify()


def test_a_noisy_value_has_a_feasible_best():
    def f(x, rng):
        return {"value": -distance(x) + rng.normal(0, 0.01), "constraints": [x.sum() - 2]}

    run = es_mpi.train(f, "out", {"problem.dim": 2, "stop.calls": 800})
    assert sum(run.best.parameters) <= 2
    assert run.best.value == pytest.approx(-2, abs=0.1)
    run.replay.verify()


def test_with_no_feasible_point_the_run_fails_and_names_the_worst_violation():
    def f(x):
        return {"value": x[0], "constraints": {"mass": x[0] - 9, "stress": x @ x + 3}}

    with pytest.raises(es_mpi.RunError, match=r"worst violation is constraints\.stress = 3"):
        es_mpi.train(f, "out", {"problem.dim": 2, "stop.calls": 300})
    assert es_mpi.load("out").log.launches[-1]["status"] == "failed"
    result = es_mpi.minimize(
        np.sum, [1.0], constraints={"type": "ineq", "fun": lambda x: -1 - x @ x}, maxfev=200
    )
    assert not result.success
    assert "no point kept the constraints" in result.message


def test_a_method_that_would_ignore_them_is_refused():
    with pytest.raises(es_mpi.InputError, match="snes cannot keep constraints"):
        es_mpi.minimize(distance, [0, 0], method="snes", constraints={"type": "ineq", "fun": np.sum})


def test_a_value_with_no_bound_is_no_success():
    result = es_mpi.minimize(
        lambda x: -x[0], [1, 1], constraints={"type": "ineq", "fun": lambda x: 1 - x[1] ** 2}
    )
    assert (result.success, result.message[:8]) == (False, "diverged")


def test_an_equality_of_small_quantities_holds_too():
    total = LinearConstraint([1, 1], 4e-9, 4e-9)
    result = es_mpi.minimize(lambda x: np.square(1e9 * x - 1).sum(), [2e-9, 2e-9], constraints=total)
    assert result.fun == pytest.approx(2, rel=1e-4)
