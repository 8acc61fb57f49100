"""`minimize` with its defaults, and what its result says."""

from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

import es_mpi
from es_mpi.config.checking import check
from es_mpi.config.resolve import from_toml
from es_mpi.config.sources import read_overrides
from es_mpi.runs.progress import idle_note
from tests.fixtures.hard_cases import CASES
from tests.support import assert_same_run, cli


def sphere(x):
    return np.square(x - 1).sum()


@pytest.mark.parametrize("name", CASES)
def test_the_defaults_solve(name):
    case = CASES[name](np.random.default_rng(0))
    assert case.is_solved_by(
        es_mpi.minimize(case.function, case.start, bounds=case.bounds, options=case.options)
    )


@pytest.mark.parametrize(
    "options", [{}, {"eval.every": 0}, {"search.method": "snes", "stop.generations": 20}]
)
def test_x_is_the_best_point_of_all_calls_and_nfev_counts_them(options):
    calls = []

    def f(x):
        calls.append((sphere(x), x.tolist()))
        return calls[-1][0]

    result = es_mpi.minimize(f, [3, 4], options=options)
    assert result.nfev == len(calls)
    assert result.fun == min(calls)[0]
    assert (result.fun, result.x.tolist()) in calls


@pytest.mark.parametrize(
    ("function", "options", "success", "words"),
    [
        (sphere, {}, True, "converged"),
        (sphere, {"stop.generations": 3}, False, "stop.generations = 3 before it converged"),
        (sphere, {"stop.generations": 110}, True, "A restart had found nothing better"),
        (sphere, {"Stop": {"REWARD": 1e-3}, "eval.every": 0}, True, "reached the target"),
        (sphere, {"STOP.Reward": -1}, False, "missed the target"),
        (sphere, {"search.method": "cem", "stop.reward": -1}, False, "stop.generations = 2,000"),
        (sphere, {"search.method": "ars", "stop.steps": 64}, False, "ars has no test of convergence"),
        (np.sum, {}, False, "diverged"),
    ],
)
def test_success_means_converged_or_on_target(function, options, success, words):
    result = es_mpi.minimize(lambda x: function(x), [3, 4], options=options)
    assert result.success is success
    assert words in result.message


def test_a_stop_by_the_callback_is_no_success():
    result = es_mpi.minimize(sphere, [3, 4], callback=lambda progress: progress.generation == 2)
    assert (result.success, result.nit, result.message) == (False, 2, "stopped by the callback")


def test_a_function_that_is_nowhere_finite_is_an_error_about_values():
    with pytest.raises(es_mpi.RunError, match="Start where the value is finite"):
        es_mpi.minimize(lambda x: np.inf, [3, 4])


def test_an_optimum_in_a_corner_of_scipys_bounds_is_found():
    result = es_mpi.minimize(sphere, [2, -3, 0], bounds=scipy.optimize.Bounds([2, -np.inf, 0], [5, -1, 0]))
    np.testing.assert_allclose(result.x, [2, -1, 0], atol=1e-9)


@pytest.mark.slow
def test_minimize_train_and_the_command_make_the_same_run():
    Path("f.py").write_text("def objective(x):\n    return ((x - 1) ** 2).sum()")
    with pytest.raises(es_mpi.InputError, match=r"give its problem\.dim"):
        es_mpi.train("f.py:objective", "out")
    cli("train", "f.py:objective", "problem.dim=2", "problem.minimize=true", "--out", "command")
    es_mpi.train(sphere, "train", {"problem.dim": 2, "problem.minimize": True})
    es_mpi.minimize(sphere, [0, 0], out="minimize")
    assert_same_run("command", "train")
    assert_same_run("command", "minimize")


def configured(settings):
    return check(read_overrides({"problem.function": "sphere"} | settings))


@pytest.mark.parametrize(
    ("settings", "method", "scale"),
    [
        ({"problem.dim": 500}, "cma-es", "auto"),
        ({"problem.dim": 501}, "snes", "auto"),
        ({"problem.start": "long.npy"}, "snes", "auto"),
        ({"problem.dim": 5, "search.sigma": 2}, "cma-es", 1),
        ({"problem.dim": 5, "optimizer.step_size": 0.1}, "ars", 1),
        ({"problem.dim": 5, "search.method": "snes"}, "snes", 1),
    ],
)
def test_the_default_method_follows_the_dimension_and_what_was_set(settings, method, scale):
    np.save("long.npy", np.zeros(600))
    config = configured(settings)
    assert (config.search.method, config.problem.scale) == (method, scale)
    assert from_toml(config.to_toml()) == config


@pytest.mark.parametrize(
    "settings", [{"search.method": "snes"}, {"problem.vectorized": True}, {"search.estimator": "forward"}]
)
@pytest.mark.parametrize("ranks", [35, 201])
def test_the_remedy_for_idle_ranks_fills_them(settings, ranks):
    note = idle_note(configured(settings), 10, ranks)
    remedy = dict(word.split("=") for word in note.split() if "=" in word)
    assert not idle_note(configured(settings | {key: int(value) for key, value in remedy.items()}), 10, ranks)


def test_the_advice_on_ranks_stops_where_a_larger_population_would_gain_little():
    assert "search.directions=8 " in idle_note(configured({}), 10, 16)
    assert "search.directions=10 " in idle_note(configured({}), 10, 200)
    assert "search.directions" not in idle_note(configured({"search.directions": 20}), 10, 200)
    assert idle_note(configured({}), 10, 2) is None


TIMES = np.linspace(0, 8, 25)


def decay(x):
    with np.errstate(all="ignore"):
        return np.square(x[0] * np.exp(-x[1] * TIMES) + x[2] - 4 * np.exp(-0.6 * TIMES) - 1).sum()


def saturation(x):
    with np.errstate(all="ignore"):
        return np.square(x[0] * np.expm1(-100 * x[1] * TIMES) - 240 * np.expm1(-0.055 * TIMES)).sum()


@pytest.mark.parametrize(
    ("function", "start", "bounds"),
    [
        (decay, [3, 0.5, 0.8], [(0, 1e10)] * 3),
        (decay, [3, 0.5, 0.8], [(0, 400)] * 3),
        (saturation, [500, 1e-4], None),
        (sphere, [3, 1e-30], None),
        (lambda x: min(1, 1e6 * sphere(x)), [1.0002, 1.0002], None),
    ],
    ids=[
        "bounds that mean positive",
        "wide bounds",
        "a small parameter",
        "a start that means 0",
        "a narrow well",
    ],
)
def test_a_misleading_scale_gives_no_false_success(function, start, bounds):
    result = es_mpi.minimize(function, start, bounds=bounds)
    assert result.success
    assert result.fun < 1e-8


def test_a_constant_or_masked_value_is_no_success():
    assert es_mpi.minimize(lambda x: 5.0, [1, 2]).message.startswith("flat: every call gave the same value")
    assert not es_mpi.minimize(lambda x: 5.0, [1, 2]).success
    result = es_mpi.minimize(lambda x: np.ma.masked if x[0] < 0.9 else sphere(x) + 1, [1.1, 2])
    assert result.fun == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_every_choice_is_tried_with_numbers_fitted_to_it(seed):
    """The best law is the worst wherever the rate suits another, and the solver only adds a constant."""

    def f(p):
        optimum, floor, bend = {"a": (1, 0.5, 1), "b": (2, 0.3, 1), "c": (9, 0, 50)}[p["law"]]
        return bend * (p["rate"] - optimum) ** 2 + floor + 1e-3 * abs(p["solver"] - 3)

    parameters = {"law": {"choices": ["a", "b", "c"]}, "solver": {"choices": [1, 2, 3, 4]}}
    parameters["rate"] = {"lower": 0, "upper": 10, "start": 1}
    run = es_mpi.train(f, "out", {"problem.parameters": parameters, "problem.minimize": True, "seed": seed})
    assert run.best.parameters == {"law": "c", "solver": 3, "rate": pytest.approx(9)}


def test_a_noisy_count_never_passes_as_free_of_noise():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        settings = {"problem.dim": 2, "problem.minimize": True, "stop.steps": 60, "seed": seed}
        run = es_mpi.train(lambda x, draw=rng.poisson: draw(0.5 + x @ x), str(seed), settings)
        assert run.log.checkpoint.noisy


def test_it_takes_what_scipys_users_type():
    def cone(x):
        return abs(x - 1).sum()

    full = es_mpi.minimize(fun=cone, x0=[3, 4], jac=lambda x: np.sign(x - 1))
    assert dict(full).keys() == {"x", "fun", "nit", "nfev", "success", "message", "status"}
    rough = scipy.optimize.minimize(cone, [3, 4], method=es_mpi.minimize, tol=1e-3)
    assert (rough.success, full.fun < rough.fun < 1e-3, rough.nfev < 0.7 * full.nfev) == (True, True, True)
    assert es_mpi.minimize(sphere, [3, 4], options={"maxiter": 3, "disp": False}).nit == 3
    assert scipy.optimize.minimize(sphere, [3, 4], method=es_mpi.minimize, options={"maxfev": 30}).nfev <= 30
    assert es_mpi.minimize(lambda x: (sphere(x), 2 * (x - 1)), [3, 4], jac=True).fun < 1e-10

    seen = []

    def stop(intermediate_result):
        seen.append(intermediate_result.fun == sphere(intermediate_result.x))
        raise StopIteration

    assert es_mpi.minimize(sphere, [3, 4], callback=stop).nit == 1
    es_mpi.minimize(sphere, [3, 4], callback=lambda xk: seen.append(xk.shape), maxiter=1)
    assert seen == [True, (2,)]


def test_an_error_names_no_folder_that_is_gone():
    with pytest.raises(ZeroDivisionError) as raised:
        es_mpi.minimize(lambda x: 1 / 0, [1.0])
    assert "x = [1.0]" in raised.value.__notes__[0]
    assert "/" not in raised.value.__notes__[0]


@pytest.mark.parametrize(("start", "width"), [(1.7e9, 10), (0, 1e-9), (1550.1, 0.05)])
def test_a_start_in_a_narrow_well_is_not_given_up_for_the_plateau_around_it(start, width):
    def f(x):
        return 1 - np.exp(-(((x[0] - start) / width - 0.5) ** 2)) + (x[1] - 2) ** 2

    result = es_mpi.minimize(f, [start, 1])
    assert (result.success, result.fun < 1e-10) == (True, True)


def test_a_huge_parameter_that_starts_at_0_is_found_and_one_with_no_effect_does_no_harm():
    assert es_mpi.minimize(lambda x: (x[0] - 1) ** 2 + (x[1] / 1e30 - 1) ** 2, [0, 0]).fun < 1e-10
    unused = es_mpi.minimize(lambda x: (x[0] - 1) ** 2 + 1, [0, 0])
    assert (unused.success, unused.fun, unused.nfev < 2000) == (True, pytest.approx(1), True)
