"""Objectives and the Python interface."""

import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

import es_mpi
from es_mpi.search.methods import METHODS
from tests.fixtures import objectives
from tests.support import ROOT, assert_same_run, cli, execute, mpirun, read

SMALL = {"problem.dim": 4, "search.method": "ars", "stop.generations": 5}


def test_an_objective_from_a_module_is_found_again_by_eval_elsewhere():
    Path("lib").mkdir()
    Path("lib/mine.py").write_text("def height(x): return -(x @ x) + x[0]")
    script = f"import es_mpi, mine; es_mpi.train(mine.height, '../out', {SMALL})"
    execute([sys.executable, "-c", script], cwd="lib")
    assert f"{es_mpi.load('out').log.checkpoint.best.reward:.6g}" in cli("eval", "out").stdout


def test_a_closure_trains_resumes_and_is_named_when_eval_cannot_have_it():
    def towards(target):
        return lambda x: -np.square(x - target).sum()

    es_mpi.train(towards(1.0), "out", SMALL | {"stop.generations": 2})
    es_mpi.train(towards(1.0), "out", SMALL)
    es_mpi.train({"problem": {"function": objectives.bowl}}, "whole", SMALL)
    assert_same_run("out", "whole")
    assert "an object in the script" in cli("eval", "out", status=2).stderr


def test_a_callable_that_needs_no_vector_makes_an_environment():
    import gymnasium

    few = {"stop.generations": 2, "search.directions": 2}
    es_mpi.train(lambda name: gymnasium.make(name), "made", few | {"problem.kwargs": {"name": "CartPole-v1"}})
    es_mpi.train({"problem.env": "CartPole-v1"}, "named", few)
    assert_same_run("made", "named")


def test_a_numba_function_with_a_seed_works():
    import numba

    run = es_mpi.train(numba.njit(lambda x, seed: x.sum() + seed % 7), "out", SMALL)
    assert (run.params() > 0).all()


def test_common_random_numbers_cancel_an_objectives_noise():
    for function in (objectives.noisy, objectives.bowl):
        es_mpi.train(function, function.__name__, SMALL | {"search.method": "random-search"})
    assert read("noisy", "samples/reward").std() > 50
    np.testing.assert_allclose(read("noisy", "params"), read("bowl", "params"), atol=1e-9)


def test_a_sample_is_the_mean_of_its_episodes_on_seeds_that_its_mirror_shares():
    calls = []

    def f(x, seed):
        calls.append(seed)
        return seed % 1000 + x[0]

    es_mpi.train(f, "out", SMALL | {"problem.episodes": 3, "eval.every": 0, "search.sigma": 1e-9})
    seeds = np.reshape(calls[1 : 1 + 5 * 16 * 2 * 3], (5, 16, 2, 3))  # after the trial call
    assert np.array_equal(seeds[:, :, 0], seeds[:, :, 1])
    assert len(np.unique(seeds)) == seeds.size / 2
    np.testing.assert_allclose(read("out", "samples/reward"), (seeds % 1000).mean(axis=3), atol=0.5)
    assert read("out", "generations/steps")[-1] == seeds.size


def test_minimizing_mirrors_maximizing_and_keeps_the_functions_own_sign():
    common = {"problem.dim": 4, "problem.start": 0.1, "eval.every": 2}
    es_mpi.train(objectives.holed, "up", common | {"stop.reward": -1})
    es_mpi.train(
        lambda x: -objectives.holed(x), "down", common | {"stop.reward": 1, "problem.minimize": True}
    )
    assert np.array_equal(read("down", "params"), read("up", "params"))
    assert read("down", "best/reward") == -read("up", "best/reward") <= 1
    np.testing.assert_array_equal(read("down", "samples/reward"), -read("up", "samples/reward"))
    es_mpi.load("down").replay.verify()


def test_no_call_leaves_the_bounds_and_the_optimum_on_them_is_found():
    lower, upper = np.array([-1, -np.inf, 0]), np.array([0.25, np.inf, 0])

    def f(x):
        assert (lower <= x).all()
        assert (x <= upper).all()
        return objectives.bowl(x)

    box = {"problem.dim": 3, "problem.lower": lower, "problem.upper": upper, "search.sigma": 0.001}
    run = es_mpi.train(f, "out", box | {"search.method": "random-search", "stop.generations": 400})
    np.testing.assert_allclose(run.params(), [0.25, 1, 0], atol=0.02)
    run.replay.verify()


def test_a_scale_makes_a_stretched_function_as_easy_as_a_round_one():
    scale = np.array([2.0**-20, 1, 2.0**20, 4])
    stretched = es_mpi.train(lambda x: objectives.bowl(x / scale), "a", SMALL | {"problem.scale": scale})
    np.testing.assert_allclose(stretched.params() / scale, es_mpi.train(objectives.bowl, "b", SMALL).params())


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"problem.lower": 1}, "coordinate 0 starts at 0"),
        ({"problem.lower": 0, "problem.upper": [1, 1, -1, 1]}, "above problem.upper at coordinate 2"),
        ({"problem.scale": [1, 2]}, "problem.scale has 2 values"),
        ({"problem.scale": 0}, "problem.scale must be a positive number"),
    ],
)
def test_bad_coordinates_are_refused(overrides, cause):
    with pytest.raises(es_mpi.InputError, match=cause):
        es_mpi.train(objectives.bowl, "out", SMALL | overrides)
    assert not Path("out").exists()


def test_the_callback_sees_each_generation_and_can_stop_the_run():
    seen = []

    def callback(progress):
        seen.append(progress.params.copy())
        progress.params[:] = np.nan
        return progress.generation == 3

    run = es_mpi.train("sphere", "out", callback=callback)
    assert np.array_equal(seen, [run.params(g) for g in (1, 2, 3)])
    assert run.log.launches[-1]["reason"] == "callback"


@pytest.mark.launcher
@pytest.mark.slow
def test_runs_share_a_job_on_communicators_of_their_own():
    script = """
import es_mpi
from mpi4py import MPI
seed = MPI.COMM_WORLD.rank % 2
comm = MPI.COMM_WORLD.Split(seed)
es_mpi.train("sphere", f"shared{seed}", {"seed": seed}, comm=comm, callback=lambda now: now.generation == 9)
es_mpi.train("sphere", f"shared{seed}", {"seed": seed}, comm=comm)
"""
    execute([*mpirun(3), sys.executable, "-c", script])
    for seed in (0, 1):
        assert es_mpi.load(f"shared{seed}").log.launches[0]["ranks"] == 2 - seed
        es_mpi.train("sphere", f"alone{seed}", {"seed": seed})
        assert_same_run(f"shared{seed}", f"alone{seed}")


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"nesterov-spokoiny", "gauss-newton"}))
def test_ask_and_tell_take_the_steps_of_train(method):
    search = es_mpi.AskTell(np.zeros(4), {"search.method": method, "seed": 3, "search.surrogate": False})
    for _ in range(5):
        points = search.ask()
        search.tell(
            [
                objectives.noisy(x, np.random.default_rng(seed))
                for x, seed in zip(points, points.seeds, strict=True)
            ]
        )
    run = es_mpi.train(objectives.noisy, "out", SMALL | {"search.method": method, "seed": 3})
    assert np.array_equal(search.params, run.params())


def test_tell_refuses_the_wrong_number_of_rewards():
    with pytest.raises(es_mpi.InputError, match="4 values"):
        es_mpi.AskTell([0.0]).tell([1.0])


@settings(max_examples=3)
@given(st.lists(st.floats(-20, 20), min_size=1, max_size=5))
def test_minimize_finds_the_bottom_of_a_bowl_with_no_tuning(centre):
    result = es_mpi.minimize(lambda x, c: np.square(x - c).sum(), np.zeros(len(centre)), args=(centre,))
    np.testing.assert_allclose(result.x, centre, atol=1e-4)
    assert result.success
    assert result["fun"] == np.square(result.x - centre).sum()


@pytest.mark.parametrize("bounds", [[(None, 0.5), (-2, 2)], scipy.optimize.Bounds(-2, [0.5, 2])])
def test_minimize_agrees_with_scipy_within_bounds(bounds):
    expected = scipy.optimize.minimize(scipy.optimize.rosen, [0, 0], bounds=bounds)
    result = es_mpi.minimize(scipy.optimize.rosen, [0, 0], bounds=bounds)
    np.testing.assert_allclose(result.x, expected.x, atol=1e-5)
    assert result.success
    assert not list(Path().iterdir())


def test_the_objective_example_tunes_its_controller():
    output = execute([*mpirun(2), sys.executable, ROOT / "examples/own_objective.py"]).stdout
    assert len(re.findall("generation", output)) == 5
    scores = read("runs/pid", "evaluations/mean")
    assert scores[-1] < scores[0] / 3


def test_the_ask_tell_example_fits_its_curve():
    assert execute([sys.executable, ROOT / "examples/ask_tell.py"]).stdout == "amplitude 2.000, decay 0.700\n"


@pytest.mark.parametrize("method", ["snes", "openai-es", "cma-es"])
def test_a_pickled_search_is_small_and_goes_on_as_the_original_does(method):
    original = es_mpi.AskTell(np.zeros(4), {"search.method": method, "seed": 3, "problem.upper": 0.5})
    original.tell([objectives.bowl(x) for x in original.ask()])
    pickled = pickle.dumps(original)
    assert len(pickled) < 5000
    restored = pickle.loads(pickled)
    for search in (original, restored):
        search.tell([objectives.bowl(x) for x in search.ask()])
    assert restored.generation == 2
    assert restored.state.checksum() == original.state.checksum()
