import math
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

import es_mpi
from es_mpi.core import moments
from es_mpi.policies.normalizer import from_moments
from es_mpi.runs.build import build_problem
from es_mpi.studies import figures, lqr, reinforce
from es_mpi.studies.control import Task, at_marks, evolve
from es_mpi.studies.gradients import Regression
from es_mpi.studies.lab import Contender, Lab, Outcome
from es_mpi.studies.trajectories import rollout

HOPPER = {"problem.env": "Hopper-v5", "problem.engine": "simd", "policy.bias": True}


def slopes(function, x, step=1e-6):
    return np.array([(function(x + step * e) - function(x - step * e)) / (2 * step) for e in np.eye(len(x))])


def cost(params):
    return lqr.expected_cost(params.reshape(lqr.STATES, lqr.INPUTS).T)


def test_a_contender_is_tuned_on_other_seeds_than_it_is_judged_on():
    calls = []

    def trial(choice, seed):
        calls.append((choice["x"], seed))
        return Outcome(choice["x"] + seed, math.inf if choice["x"] == 1 else abs(choice["x"] - 20))

    with closing(Lab(lambda _: None)) as lab:
        result = lab.compare("", {"a": Contender(trial, [{"x": 1}, {"x": 10}, {"x": 100}])}, 2, 3)["a"]
    assert (result["chosen"], result["values"]) == ({"x": 10}, [10, 11, 12])
    assert len(calls) == 9
    assert not {seed for _, seed in calls[:6]} & {0, 1, 2}


def test_unequal_tuning_budgets_are_refused():
    contenders = {"a": Contender(pytest.fail, [{}]), "b": Contender(pytest.fail, [{}, {}])}
    with closing(Lab(lambda _: None)) as lab, pytest.raises(ValueError, match="unequal"):
        lab.compare("", contenders, 1, 1)


def test_no_mark_is_credited_with_steps_beyond_it():
    learning = zip([0, 20, 45, 70], "abcd", strict=True)
    assert "".join(at_marks(learning, Task({}, 60).marks())) == "aabbbcc"


@pytest.mark.parametrize("method", ["ars", "cem"])
def test_a_trial_takes_the_steps_of_a_logged_run_bit_for_bit(method):
    task = Task(HOPPER | {"problem.survival_bonus": "auto"}, 1)
    settings = {"search.method": method, "search.directions": 20}
    with task.problem() as problem:
        (steps, state), *_ = islice(evolve(task, problem, settings, 3), 4, 5)
    logged = {"seed": 3, "stop.generations": 4, "eval.every": 0}
    checkpoint = es_mpi.train(task.settings | settings | logged, "run").log.checkpoint
    assert (steps, state.checksum()) == (checkpoint.steps, checkpoint.state.checksum())


def test_final_returns_have_students_and_welchs_intervals():
    """Each mean has a standard error of 100 / √3. The t table gives 4.303 and 2.776 for 2 and 4 degrees."""
    contenders = {"a": {"values": [100, 200, 300]}, "b": {"values": [600, 700, 800]}}
    assert list(figures.final_returns({"task": {"contenders": contenders}})) == [
        "task, a: 200 ± 248",
        "task, b: 700 ± 248; +273 to +727 against a",
    ]


def test_the_riccati_gain_is_where_the_episodes_cost_is_flat():
    best = lqr.optimal_gain().T.ravel()
    assert np.abs(slopes(cost, best)).max() < 1e-3
    assert cost(np.zeros(8)) > 2 * cost(best)


def test_the_expected_cost_is_the_mean_of_the_trained_policys_episodes():
    task = Task(
        {"problem.env": "es_mpi.studies.lqr:Regulator", "policy.bias": False, "policy.normalize": False}, 1
    )
    params = 0.5 * lqr.optimal_gain().T.ravel() + 0.02 * np.arange(8)
    with closing(build_problem(task.config({}, 0))) as problem:
        played = [problem.rollout(params.copy(), from_moments(np.zeros(1)), seed) for seed in range(500)]
    assert -np.mean([episode.reward for episode in played]) == pytest.approx(cost(params), rel=0.1)


def test_reinforce_estimates_the_exact_gradient_of_two_steps_of_the_regulator():
    noise, params = 0.8, 0.3 * np.sin(np.arange(8.0))

    def noisy_cost(params):
        """The noise adds a constant, and reaches the second state through B."""
        gain = params.reshape(lqr.STATES, lqr.INPUTS).T
        loop, stage = lqr.A + lqr.B @ gain, np.eye(lqr.STATES) + gain.T @ gain
        return np.trace(stage @ (np.eye(lqr.STATES) + loop @ loop.T + noise**2 * lqr.B @ lqr.B.T))

    settings = {
        "problem.env": "es_mpi.studies.lqr:Regulator",
        "policy.bias": False,
        "policy.normalize": False,
    }
    jitter, unscaled = noise * np.random.default_rng(0).normal(size=(8000, 2, lqr.INPUTS)), np.zeros((2, 0))
    with Task(settings, 1).problem() as problem:
        played = rollout(problem, params, unscaled, np.arange(8000), jitter)
    estimate, exact = reinforce.gradient(played, unscaled, noise, 1.0, False), -slopes(noisy_cost, params)
    assert np.linalg.norm(estimate - exact) < 0.2 * np.linalg.norm(exact)


@pytest.mark.slow
def test_jittered_episodes_in_lanes_are_those_of_gymnasium():
    """More episodes than lanes, and they end at different steps."""
    random = np.random.default_rng(0)
    params, jitter = 0.1 * random.normal(size=36), 0.5 * random.normal(size=(20, 1000, 3))
    normalizer = from_moments(moments.pack(10, 0.1 * random.normal(size=11), np.full(11, 20.0)))
    with Task(HOPPER, 1).problem() as lanes, closing(build_problem(Task(HOPPER, 1).config({}, 0))) as plain:
        ours, theirs = (rollout(each, params, normalizer, np.arange(20), jitter) for each in (lanes, plain))
    assert len(set(theirs.taken.sum(axis=1))) > 3
    np.testing.assert_array_equal(ours.taken, theirs.taken)
    np.testing.assert_allclose(ours.rewards, theirs.rewards, atol=0.01)
    np.testing.assert_allclose(ours.observations, theirs.observations, atol=0.05)


def test_backpropagation_equals_finite_differences():
    data, params = Regression.from_teacher(), np.random.default_rng(0).normal(size=30)
    np.testing.assert_allclose(data.gradient(params), slopes(data.reward, params), atol=1e-7)
