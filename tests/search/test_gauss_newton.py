"""`gauss-newton` and `least_squares`, against SciPy and on what real simulators do."""

import json
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

import es_mpi
from tests.analysis.helpers import command
from tests.support import assert_same_run, cli, read

T = np.linspace(0, 8, 25)
MEASURED = 4 * np.exp(-0.6 * T) + 1 + np.random.default_rng(0).normal(0, 0.02, len(T))
START = [1.0, 2.0, 3.0]


def decay(t, a, k, c):
    return a * np.exp(-k * t) + c


def misfit(x):
    return decay(T, *x) - MEASURED


BEST, COVARIANCE = scipy.optimize.curve_fit(decay, T, MEASURED, [4, 0.6, 1], xtol=1e-14, ftol=1e-14)
STDERR = np.sqrt(COVARIANCE.diagonal())


def test_a_fit_has_scipys_answer_and_error_bars_in_tens_of_calls():
    calls = []
    fit = es_mpi.least_squares(lambda x, y: calls.append(x) or decay(T, *x) - y, START, args=(MEASURED,))
    assert fit.success
    assert fit.nfev == len(calls) < 50
    np.testing.assert_allclose(fit.x, BEST, rtol=1e-6)
    np.testing.assert_allclose(fit.stderr, STDERR, rtol=1e-3)
    np.testing.assert_allclose(fit.correlation, COVARIANCE / np.outer(STDERR, STDERR), atol=1e-3)
    theirs = scipy.optimize.least_squares(misfit, BEST)
    assert theirs.keys() - dict(fit).keys() == {"njev"}
    for name in ("cost", "fun", "jac"):
        np.testing.assert_allclose(fit[name], theirs[name], atol=1e-4)
    assert fit.warnings == []


def printed(digits):
    return lambda x: np.array([float(f"{each:.{digits}g}") for each in decay(T, *x)]) - MEASURED


def noisy(rng):
    return lambda x: misfit(x) + rng.normal(0, 1e-4, len(T))


def flaky(rng):
    return lambda x: misfit(x) * (np.nan if rng.random() < 0.25 else 1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [lambda _: printed(6), lambda _: printed(4), noisy, flaky])
def test_it_copes_with_few_digits_noise_and_failed_calls(make, seed):
    fit = es_mpi.least_squares(make(np.random.default_rng(seed)), START, options={"seed": seed})
    assert fit.success
    assert fit.nfev < 200
    assert (abs(fit.x - BEST) < 0.3 * STDERR).all()
    np.testing.assert_allclose(fit.stderr, STDERR, rtol=0.05)


def test_no_call_leaves_the_bounds_and_a_parameter_on_one_is_named():
    calls, bounds = [], ([0, 0.7, 0], [10, 2, 3])
    fit = es_mpi.least_squares(lambda x: calls.append(x) or misfit(x), START, bounds=bounds)
    assert (np.clip(calls, *bounds) == calls).all()
    rest, covariance = scipy.optimize.curve_fit(lambda t, a, c: decay(t, a, 0.7, c), T, MEASURED)
    np.testing.assert_allclose(fit.x, [rest[0], 0.7, rest[1]], rtol=1e-6)
    np.testing.assert_allclose(fit.stderr[::2], np.sqrt(covariance.diagonal()), rtol=1e-3)
    assert fit.active_mask.tolist() == [0, -1, 0]
    assert "x1 sits on its lower bound" in fit.warnings[0]


@pytest.mark.parametrize(
    ("model", "loose"),
    [(lambda x: misfit([x[0] * x[3], *x[1:3]]), "x0, x3"), (lambda x: misfit(x[:3]), "x3")],
)
def test_parameters_that_the_data_do_not_determine_are_named(model, loose):
    fit = es_mpi.least_squares(model, [*START, 2.0])
    assert fit.success
    assert fit.nfev < 150
    assert fit.warnings[0].startswith(f"the data do not determine {loose}:")
    assert fit.stderr[3] == np.inf
    np.testing.assert_allclose(fit.stderr[1:3], STDERR[1:], rtol=0.03)


@pytest.mark.parametrize(
    ("residuals", "start"),
    [
        (lambda x: x[0] * x[1] * T + x[2] - (2 * T + 1), [0, 0, 0]),
        (lambda x: np.exp(-x[0] * T) + np.exp(-x[1] * T) - np.exp(-T) - np.exp(-T / 5), [1, 1]),
        (lambda x: np.rint(x) - [7, -3], [0.2, 0.2]),
    ],
    ids=["a saddle", "two terms that start alike", "stairs"],
)
def test_a_start_where_the_slopes_mislead_is_no_answer(residuals, start):
    assert es_mpi.least_squares(residuals, start).cost < 1e-12


def test_residuals_that_never_change_are_no_success():
    assert not es_mpi.least_squares(lambda x: [1.0, 2.0], [1.0]).success


def test_a_robust_loss_is_scipys():
    spoiled = MEASURED + 3 * (np.arange(len(T)) == 5)
    ours, theirs = (
        solve(lambda x: decay(T, *x) - spoiled, START, loss="soft_l1", f_scale=0.05)
        for solve in (es_mpi.least_squares, scipy.optimize.least_squares)
    )
    for name in ("x", "cost", "fun"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-3)


def test_spare_samples_buy_fewer_generations():
    thrifty, wide = (
        es_mpi.least_squares(misfit, START, options=each) for each in ({}, {"search.directions": 16})
    )
    np.testing.assert_allclose(wide.x, BEST, rtol=1e-6)
    assert wide.nit <= min(10, 0.6 * thrifty.nit)


@pytest.mark.slow
def test_many_parameters_are_fitted_in_subspaces():
    wanted = np.random.default_rng(0).uniform(1, 2, 600)
    fit = es_mpi.least_squares(lambda x: x * x + np.roll(x, 1) / 3 - wanted, np.ones(600), max_nfev=12_000)
    assert fit.cost < 1e-12


def test_with_integers_and_choices_cma_es_searches_and_the_real_parameters_get_error_bars():
    def model(p):
        return {
            "residuals": misfit([p["a"], p["k"], p["c"]]) + {"off": 0, "on": T / 9}[p["drift"]],
            "k2": p["k"] ** 2,
        }

    parameters = {"k": {"lower": 0.01, "upper": 10, "log": True}, "a": {"start": 1}}
    parameters |= {"c": {"lower": 0, "upper": 5, "integer": True}, "drift": {"choices": ["on", "off"]}}
    run = es_mpi.train({"problem.function": model, "problem.parameters": parameters}, "out")
    (a, k), covariance = scipy.optimize.curve_fit(lambda t, a, k: decay(t, a, k, 1), T, MEASURED)
    assert run.best.parameters == {"k": pytest.approx(k), "a": pytest.approx(a), "c": 1, "drift": "off"}
    assert run.outputs == {"k2": pytest.approx(k * k)}
    said = json.loads(command("best", "out", "--json"))
    errors = np.sqrt(covariance.diagonal())
    assert said["stderr"] == pytest.approx({"a": errors[0], "k": errors[1]}, rel=1e-3)
    assert said["correlation"]["a"]["k"] == pytest.approx(covariance[0, 1] / errors.prod(), rel=1e-3)
    assert f"± {errors[1]:.3g}" in command("best", "out")
    run.replay.verify()


@pytest.mark.slow
@pytest.mark.parametrize("more", [[], ["search.directions=8", "problem.on_error=skip"]])
def test_a_fit_is_the_same_on_any_ranks_and_across_resumes(more):
    Path("f.py").write_text(
        "import numpy as np\nt = np.arange(9.0)\n"
        "def f(x): return {'residuals': x[0] * np.exp(-x[1] * t) - 4 / (1 + t), 'sum': x.sum()}"
    )
    words = ["train", "f.py:f", "problem.start=[1, 2]", *more]
    assert "gauss-newton" in cli(*words, "--out", "whole").stdout
    cli(*words, "stop.generations=3", "--out", "parts")
    cli(*words, "stop.generations=999", "--out", "parts", "-n", "3")
    assert_same_run("whole", "parts")
    run = es_mpi.load("parts")
    run.replay.verify()
    squares = np.square(read("parts", "samples/outputs")[..., :9]).sum(axis=2)
    np.testing.assert_allclose(squares, read("parts", "samples/reward").reshape(squares.shape))
    np.testing.assert_array_equal(run.samples["sum"], run.samples["x0"] + run.samples["x1"])


def test_the_residuals_of_an_unfinished_generation_are_kept_in_the_journal():
    calls, crash_at = [], [10]

    def f(x):
        calls.append(x.tolist())
        if len(calls) in crash_at:
            raise OSError("the licence server is down")
        return {"residuals": misfit(x), "first": x[0]}

    settings = {"problem.start": START, "search.directions": 8}
    with pytest.raises(OSError, match="licence"):
        es_mpi.train(f, "parts", settings)
    finished, crash_at[0] = calls[7:9], None
    es_mpi.train(f, "parts", settings).replay.verify()
    assert sum(calls.count(x) for x in finished) <= 3  # a resume repeats one, to see that nothing has changed
    es_mpi.train(f, "whole", settings)
    assert_same_run("whole", "parts")


@pytest.mark.parametrize(
    ("centre", "width", "height"), [(1e6, 10, 1), (1.7e9, 10, 1), (0, 1e-6, 1), (0, 1e-12, 1), (0, 1, 1e15)]
)
def test_units_and_origins_change_neither_the_fit_nor_its_error_bars(centre, width, height):
    """The peak's place and the floor start far from their own sizes, or at 0."""

    def peak(u, a, middle, w, floor):
        return a * np.exp(-0.5 * ((u - middle) / w) ** 2) + floor

    u, units = np.linspace(-5, 5, 40), np.array([height, width, width, height])
    y = peak(u, 2, 0.5, 1, 0.1) + np.random.default_rng(0).normal(0, 0.02, 40)
    best, covariance = scipy.optimize.curve_fit(peak, u, y, [2, 0.5, 1, 0.1])
    origin = np.array([0, centre, 0, 0])
    fit = es_mpi.least_squares(
        lambda x: peak(centre + width * u, *x) - height * y, origin + units * [1, 0, 1.5, 0]
    )
    assert (fit.success, fit.warnings) == (True, [])
    assert fit.nfev < 300
    np.testing.assert_allclose((fit.x - origin) / units, best, atol=1e-4)
    np.testing.assert_allclose(fit.stderr / units, np.sqrt(covariance.diagonal()), rtol=0.01)


def test_a_tiny_parameter_may_start_on_its_bound_of_0():
    def diode(x):
        return x[0] * np.expm1(np.linspace(0.4, 0.7, 40) / x[1] / 0.02585)

    y = diode([1e-14, 1.1]) + np.random.default_rng(0).normal(0, 1e-6, 40)
    fit = es_mpi.least_squares(lambda x: diode(x) - y, [0, 1], bounds=([0, 1], [1, 2]))
    assert (fit.success, fit.warnings) == (True, [])
    assert (abs(fit.x - [1e-14, 1.1]) < np.minimum(3 * fit.stderr, [2e-15, 0.01])).all()


@pytest.mark.parametrize("start", [[4, 1, 1], [1, 1, 0], START])
def test_inputs_that_are_rounded_leave_the_error_bars_about_right(start):
    fit = es_mpi.least_squares(lambda x: misfit([float(f"{each:.3g}") for each in x]), start)
    np.testing.assert_allclose(fit.stderr, STDERR, rtol=0.35)


def test_a_robust_loss_keeps_within_max_nfev():
    for most in range(8, 16):
        assert es_mpi.least_squares(misfit, START, loss="huber", max_nfev=most).nfev <= most
