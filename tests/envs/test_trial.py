"""The check before training."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.envs import episodes, trial
from es_mpi.problems.importing import import_callable
from es_mpi.runs.build import build_problem, choose_engine
from tests.support import FIXTURES, cli, generations, read

OWN = f"{FIXTURES}/own_environments.py"
ONCE = {"stop.generations": 1, "search.directions": 2, "eval.episodes": 1}
PAIR = spaces.Box(0, 1, (2,))


@pytest.fixture(autouse=True)
def _less_patience(monkeypatch):
    monkeypatch.setattr(trial, "PATIENCE_STEPS", 500)
    monkeypatch.setattr(trial, "STEPS", 50)


def refusal(name, **overrides):
    with pytest.raises(es_mpi.InputError) as refused:
        es_mpi.train(name if callable(name) else f"{OWN}:{name}", "out", ONCE | overrides)
    assert not Path("out").exists()
    assert "\n" not in str(refused.value)
    return str(refused.value)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("FourValues", "old Gym API: its step returns four values"),
        ("FourValues-v0", "old Gym API: its step returns four values"),
        ("BareReset", "old Gym API: its reset"),
        ("SeedlessReset", "old Gym API: its reset"),
        ("VectorReward", "one number as reward"),
        ("Endless", "Set problem.horizon"),
        ("EndsUnlessIdle", "Set problem.horizon"),
    ],
)
def test_a_broken_environment_is_named_before_anything_is_written(name, cause):
    assert cause in refusal(name)


def showing(monkeypatch, space, observations):
    shows = import_callable(f"{OWN}:Shows", "")
    monkeypatch.setattr(shows, "observation_space", space)
    monkeypatch.setattr(shows, "observations", observations)
    return shows


@pytest.mark.parametrize(
    ("space", "observations", "cause"),
    [
        (PAIR, [np.zeros(3)], "has shape (3,), not (2,)"),
        (PAIR, [np.zeros(2), np.zeros(2), 0.5], "from step does not fit"),
        (PAIR, [np.array([0.5, 7])], "holds 7, outside the bounds"),
        (PAIR, [None], "is not numbers"),
        (PAIR, [[1, [2, 3]]], "is ragged"),
        (spaces.Box(0, 255, (2,), np.uint8), [np.array([0.5, 1])], "has fractions"),
        (spaces.Discrete(3, start=1), [1, 0], "it is 0"),
        (spaces.Discrete(3), [1.0], "it is 1.0"),
        (spaces.MultiBinary(2), [np.array([0, 256])], "256"),
        (spaces.Dict(a=PAIR, b=PAIR), [{"a": np.zeros(2)}], "lacks the key 'b'"),
        (spaces.Dict(a=PAIR), [np.zeros(2)], "not a dict"),
        (spaces.Dict(a=PAIR), [{"a": np.zeros((2, 1))}], "at 'a' does not fit"),
        (spaces.Tuple([PAIR, PAIR]), [(np.zeros(2),)], "not a tuple of 2"),
    ],
)
def test_an_observation_that_does_not_fit_is_named(monkeypatch, space, observations, cause):
    assert cause in refusal(showing(monkeypatch, space, observations))


@pytest.mark.parametrize(
    ("space", "observations"),
    [
        (spaces.Box(0, 0.7, (2,)), [np.array([0.7, 0.0])]),
        (PAIR, [[0, 1], (1.5, -2)]),
        (spaces.MultiBinary(2), [np.array([True, False]), np.ones(2)]),
    ],
    ids=["float64-for-float32", "lists-that-drift", "flags"],
)
def test_harmless_liberties_are_let_through(monkeypatch, space, observations):
    assert es_mpi.train(showing(monkeypatch, space, observations), "out", ONCE).generations == 1


@pytest.mark.parametrize(("name", "overrides"), [("Endless", {"problem.horizon": 5}), ("Limited-v0", {})])
def test_a_horizon_or_a_registered_limit_ends_an_endless_environment(name, overrides):
    es_mpi.train(f"{OWN}:{name}", "out", ONCE | overrides)
    assert set(read("out", "samples/steps").flat) == {5}


def test_a_slow_trial_never_refuses_a_resume(monkeypatch):
    es_mpi.train(f"{OWN}:Flat", "out", ONCE)
    monkeypatch.setattr(trial, "PATIENCE_SECONDS", 0)
    assert es_mpi.train(f"{OWN}:Flat", "out", ONCE | {"stop.generations": 2}).generations == 2


def test_a_policy_that_learns_to_play_for_ever_ends_the_run_with_its_log(monkeypatch):
    monkeypatch.setattr(episodes, "ENDLESS", 1000)
    with pytest.raises(es_mpi.RunError, match=r"problem\.horizon"):
        es_mpi.train(f"{OWN}:EndsUntilLearned", "out", {"policy.normalize": False})
    assert generations("out") > 0


@pytest.mark.parametrize(
    ("name", "repeatable"), [("Episodic", True), ("Unseeded", False), ("Remembers", False)]
)
def test_the_log_says_whether_the_run_can_be_repeated(name, repeatable):
    run = es_mpi.train(f"{OWN}:{name}", "out", ONCE)
    assert (run.generations, run.log.attributes["repeatable"]) == (1, repeatable)


@pytest.mark.parametrize(("name", "different"), [("Episodic", 1), ("DrawnOnce", 2)])
def test_the_trial_tells_apart_copies_that_drew_their_own_task(name, different):
    config = resolve(f"{OWN}:{name}")
    assert len({choose_engine(config, build_problem(config)).trial.trace[:2] for _ in range(2)}) == different


@pytest.mark.slow
def test_a_refusal_is_said_once_and_an_environments_own_error_keeps_its_traceback():
    refused = cli("train", f"{OWN}:FourValues", "--out", "out", ranks=2, status=2).stderr
    assert (refused.count("old Gym API"), refused.count("Traceback")) == (1, 0)
    crashed = cli("train", f"{OWN}:Crashes", "--out", "out", status=1).stderr
    assert "Traceback" in crashed
    assert "ValueError: the solver diverged" in crashed
