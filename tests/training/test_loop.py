"""Stop rules, evaluation and the normalizer, through `es_mpi.train`."""

import sys

import h5py
import numpy as np
import pytest

import es_mpi
from tests.support import FIXTURES, assert_same_run, contents, execute, mpirun, read

MATCH = f"{FIXTURES}/environments.py:Match"


def test_the_first_stop_rule_met_ends_the_run():
    run = es_mpi.train("sphere", "out", {"stop.generations": 50, "stop.steps": 100, "search.directions": 16})
    assert run.history["steps"].tolist() == [32, 64, 96, 128]
    assert run.log.launches[-1]["reason"] == "stop.steps"


def test_stop_seconds_counts_over_launches():
    seconds = [0.0]
    for more in (0.3, 0.2):
        limit = float(seconds[-1]) + more  # on a busy machine, one generation can outlast both
        seconds = es_mpi.train("sphere", "out", {"stop.seconds": limit}).history["seconds"]
        assert max(seconds[:-1], default=0) < limit <= seconds[-1]
    assert (np.diff(seconds) > 0).all()


def test_stop_reward_ends_on_the_point_that_met_it_and_can_be_raised():
    run = es_mpi.train("sphere", "out", {"stop.reward": -1, "eval.every": 3})
    highest = run.history["reward_max"]
    assert highest[:-1].max() < -1 <= highest[-1] == -np.square(run.snapshot().params).sum()
    for folder in ("out", "straight"):
        es_mpi.train("sphere", folder, {"stop.reward": -0.001, "eval.every": 3})
    assert_same_run("out", "straight")


def test_a_finished_run_is_left_as_it_is():
    es_mpi.train("sphere", "out", {"stop.generations": 7})
    before = contents("out")
    assert es_mpi.train("sphere", "out", {"stop.generations": 7}).generations == 7
    assert es_mpi.train("sphere", "out", {"stop.generations": 3}).generations == 7
    assert contents("out") == before


def test_the_logged_settings_repeat_the_run_and_the_log_resumes_it():
    es_mpi.train("Pendulum-v1", "first", {"stop.generations": 2, "search.directions": 3, "eval.episodes": 1})
    with h5py.File("first/run.h5", "r") as file, open("again.toml", "w") as again:  # noqa: PTH123
        again.write(file.attrs["config"])
    es_mpi.train("again.toml", "second", {"stop.generations": 3})
    es_mpi.train("first/run.h5", "first", {"stop.generations": 3})
    assert_same_run("first", "second")


def test_evaluation_changes_nothing_in_training_and_takes_fresh_seeds():
    for every in (0, 1):
        es_mpi.train(
            MATCH, str(every), {"stop.generations": 6, "eval.every": every, "optimizer.step_size": 1e-300}
        )
    for path in ("params", "samples/reward", "normalizer/count", "normalizer/mean"):
        assert np.array_equal(read("0", path), read("1", path))
    assert read("0", "evaluations/reward").size == 0
    assert len(np.unique(read("1", "evaluations/reward"))) == 7 * 10


def test_the_training_horizon_cuts_training_episodes_alone():
    es_mpi.train(MATCH, "out", {"stop.generations": 2, "problem.training_horizon": 4})
    assert set(read("out", "samples/steps").flat) == {4}
    assert set(read("out", "evaluations/steps").flat) == {10}


def test_the_training_horizon_grows_with_the_steps_across_a_resume():
    growing = {"problem.training_horizon": 2, "problem.horizon_growth": 40_000, "search.directions": 10}
    for stop in (2, 6):
        es_mpi.train(MATCH, "out", growing | {"stop.generations": stop})
    # 20 episodes a generation, and a step more for each 25 played, until the episode ends by itself.
    assert [set(steps.flat) for steps in read("out", "samples/steps")] == [{2}, {3}, {6}, {10}, {10}, {10}]


def test_a_spread_horizon_covers_its_range_in_a_few_generations_across_a_resume():
    spread = {"problem.training_horizon": 4, "problem.horizon_spread": 2}
    for stop in (3, 8):
        es_mpi.train(MATCH, "out", spread | {"stop.generations": stop})
    assert [set(steps.flat) for steps in read("out", "samples/steps")] == [
        {k} for k in (2, 5, 3, 7, 4, 3, 6, 4)
    ]
    assert set(read("out", "evaluations/steps").flat) == {10}


def test_the_sides_of_a_pair_share_an_episode_seed():
    es_mpi.train(MATCH, "out", {"stop.generations": 2, "search.sigma": 1e-300})
    rewards = read("out", "samples/reward")
    assert np.array_equal(rewards[..., 0], rewards[..., 1])
    assert len(np.unique(rewards)) == rewards.size / 2


def test_observations_near_1e8_are_learned_though_some_episodes_fail():
    kwargs = {"offset": 1e8, "poisoned": 5}
    run = es_mpi.train(MATCH, "out", {"stop.generations": 80, "problem.kwargs": kwargs})
    assert run.history["failed"].sum() > 100
    np.testing.assert_allclose(read("out", "normalizer/mean"), [1e8, 5], atol=0.05, rtol=0)
    act = run.policy("last")
    np.testing.assert_allclose([act([1e8 + x, 5.0])[0] for x in (-0.7, 0.4)], [-0.7, 0.4], atol=0.1)


def test_cartpole_is_solved_by_its_preset():
    assert es_mpi.train("CartPole-v1", "out").log.checkpoint.best.reward == 500


def test_train_returns_the_run_and_raises_bad_input_on_every_rank():
    script = """
import es_mpi, os
try:
    es_mpi.train("sphere", "out", {"search.sigma": -1})
except es_mpi.InputError:
    os.write(1, b"refused ")
for seed in (1, 2):
    run = es_mpi.train("sphere", f"out{seed}", {"seed": seed, "stop.generations": seed})
    os.write(1, b"%d " % run.generations)
"""
    assert sorted(execute([*mpirun(2), sys.executable, "-c", script]).stdout.split()) == [
        *"1122",
        *["refused"] * 2,
    ]


def test_ctrl_c_in_python_publishes_and_then_interrupts(tmp_path):
    (tmp_path / "own.py").write_text(
        "import itertools, signal\ncalls = itertools.count()\n"
        "def f(x):\n    if next(calls) == 110: signal.raise_signal(signal.SIGINT)\n    return x.sum()"
    )
    with pytest.raises(KeyboardInterrupt):
        es_mpi.train("sphere", "out", {"problem.function": "own.py:f", "eval.every": 0})
    assert es_mpi.load("out").generations == 3
