"""What a `MujocoTask` gets where its user states no search."""

import numpy as np
import pytest

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.runs.sweep import resolve_all
from es_mpi.runs.task_defaults import settled
from tests.support import ROOT, assert_same_run, cli, read

ROBOTS = f"{ROOT}/tests/fixtures/robots.py"
BRIEF = {"stop.generations": 2, "search.directions": 32, "eval.episodes": 2, "problem.horizon": 300}


def config_of(task, overrides=None):
    return settled(resolve(f"{ROBOTS}:{task}", overrides), {})


@pytest.mark.parametrize("task", ["Endless", "endless"])
def test_a_task_gets_a_network_groups_and_short_episodes(task):
    config = config_of(task)
    assert (config.policy.hidden, config.search.directions, config.search.group) == ([32], 128, 8)
    assert (config.optimizer.schedule, config.stop.steps) == ("inverse-root", 3e7)
    assert config.problem.training_horizon == round(2 / 0.015)


@pytest.mark.parametrize("task", ["Pogo", "Sparse", "SparseWithEffort", "PrizeAtTheEnd"])
def test_episodes_stay_whole_where_they_are_short_or_their_reward_comes_late(task):
    config = config_of(task)
    assert (config.search.group, config.problem.training_horizon) == (8, None)


def test_an_arm_has_no_gait_and_keeps_its_long_episodes():
    config = resolve(f"{ROOT}/examples/lift.py:Lift", {"problem.kwargs.max_episode_steps": 1000})
    assert settled(config, {}).problem.training_horizon is None


def test_another_method_on_a_logs_settings_brings_its_own():
    es_mpi.train(f"{ROBOTS}:Pogo", "first", BRIEF)
    config = resolve("first/run.h5", {"search.method": "openai-es"})
    assert (config.search.shaping, config.search.group, config.optimizer.kind) == ("rank", None, "adam")
    assert config.policy.hidden == [32]


@pytest.mark.parametrize(
    "chosen",
    [{"search.method": "ars"}, {"search.top": 4}, {"search.shaping": "rank"}, {"optimizer.kind": "adam"}],
)
def test_whoever_chooses_a_search_gets_none_of_them(chosen):
    config = config_of("Endless", chosen)
    assert (config.policy.kind, config.search.group, config.problem.training_horizon) == (
        "linear",
        None,
        None,
    )


def test_other_environments_get_none_of_them():
    config = resolve(f"{ROOT}/examples/own_env.toml")
    bare = resolve(config.problem.env)
    assert settled(bare, {}) == bare


def test_what_is_stated_stands_and_the_rest_follows_it():
    stated = {"policy.kind": "linear", "problem.training_horizon": 7, "optimizer.schedule": "constant"}
    config = config_of("Endless", stated | {"search.sigma": 0.5, "search.directions": 32, "stop.seconds": 9})
    assert (config.policy.hidden, config.problem.training_cap(0, 10**9, 0), config.stop.steps) == (
        [],
        7,
        None,
    )
    assert (config.search.sigma, config.search.group) == (0.5, 4)
    assert config.optimizer.stepper().step_size.at(1000) == 0.05
    wide = config_of("Endless", {"policy.hidden": [256, 64]})
    assert (wide.search.sigma, wide.optimizer.step_size) == (0.015, 0.05)


def test_a_spread_takes_the_tasks_own_short_episodes_and_is_refused_where_there_are_none():
    plain, spread = (config_of("Endless", each).problem for each in ({}, {"problem.horizon_spread": 2}))
    assert (spread.training_cap(0, 10**8, 0), plain.training_cap(0, 10**8, 0)) == (333, 665)
    bare = resolve(resolve(f"{ROOT}/examples/own_env.toml").problem.env, {"problem.horizon_spread": 2})
    with pytest.raises(es_mpi.InputError, match=r"needs a problem\.training_horizon"):
        settled(bare, {})


def test_a_warm_start_joins_the_steps_curve_later():
    es_mpi.train(f"{ROBOTS}:Pogo", "first", BRIEF)
    cold, warm = (config_of("Pogo", x).optimizer.stepper().step_size for x in ({}, {"warm_start": "first"}))
    assert [warm.at(g) for g in (0, 500)] == pytest.approx([cold.at(g) for g in (300, 800)], rel=0.01)


def test_a_sweep_writes_them_out(tmp_path):
    configs = resolve_all(
        f"{ROBOTS}:Endless", {"a": {"seed": 1}, "b": {"optimizer.step_size": 0.3}}, tmp_path
    )
    assert [(x.search.group, x.optimizer.step_size) for x in configs.values()] == [(8, 0.1), (8, 0.3)]


def test_a_run_has_them_resumes_with_them_and_replays():
    run = es_mpi.train(f"{ROBOTS}:Endless", "straight", BRIEF)
    assert run.config == config_of("Endless", BRIEF)
    assert read("straight", "samples/steps").max() == run.config.problem.training_horizon
    es_mpi.train(f"{ROBOTS}:Endless", "resumed", BRIEF | {"stop.generations": 1})
    es_mpi.train(f"{ROBOTS}:Endless", "resumed", BRIEF)
    assert_same_run("straight", "resumed")
    np.testing.assert_array_equal(run.params(2), run.params("last"))


@pytest.mark.slow
@pytest.mark.parametrize("guard", [[], ["problem.timeout=60"]])
def test_two_ranks_and_a_worker_give_the_same_run(guard):
    es_mpi.train(f"{ROBOTS}:Endless", "one", BRIEF)
    cli(
        "train", f"{ROBOTS}:Endless", *(f"{k}={v}" for k, v in BRIEF.items()), *guard, "--out", "two", ranks=2
    )
    assert read("one", "params").tobytes() == read("two", "params").tobytes()
