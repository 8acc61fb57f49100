"""A reported best, and a target that ends a run, are not luck."""

import itertools
import signal

import numpy as np
import pytest

import es_mpi
from es_mpi.runs import build
from tests.fixtures.bowls import Bowl, Model
from tests.support import FIXTURES, assert_same_run, cli, read

SEARCH = {"search.method": "random-search", "search.directions": 16, "optimizer.step_size": 0.05}
SEARCH |= {"search.sigma": 0.5, "eval.every": 1}
MATCH = f"{FIXTURES}/environments.py:Match"


def bowl(x):
    return -np.square(x - 1).sum()


def seeded(x, rng):
    return bowl(x) + rng.normal()


def unseeded(seed):
    rng = np.random.default_rng(seed)
    return lambda x: bowl(x) + rng.normal()


def train(function, out, **settings):
    given = {key.replace("_", ".", 1): value for key, value in settings.items()}
    return es_mpi.train(function, out, SEARCH | {"problem.dim": 10} | given).log


@pytest.fixture
def on(monkeypatch):
    def train_on(problem, **settings):
        monkeypatch.setattr(build, "build_problem", lambda *_: problem)
        return train(bowl, "out", problem_dim=problem.dim, **settings)

    return train_on


@pytest.mark.parametrize("takes_rng", [True, False])
@pytest.mark.slow
def test_the_reported_best_of_a_noisy_sphere_is_its_true_value_on_average(takes_rng):
    errors = []
    for seed in range(20):
        log = train(seeded if takes_rng else unseeded(seed), str(seed), seed=seed, stop_generations=40)
        errors.append(log.best_score - bowl(log.checkpoint.best.params))
        assert log.scores.max() > 0.5  # where the best evaluation is beyond what any point can give
    assert np.abs(errors).mean() < 0.3
    assert abs(np.mean(errors)) < 0.12  # twice the standard error of 20 means of 16 calls


@pytest.mark.parametrize("takes_rng", [True, False])
@pytest.mark.slow
def test_a_target_ends_a_noisy_run_only_where_it_is_truly_met(takes_rng):
    for seed in range(3):
        log = train(
            seeded if takes_rng else unseeded(seed),
            str(seed),
            seed=seed,
            stop_reward=-0.2,
            stop_generations=999,
        )
        assert log.launches[-1]["reason"] == "stop.reward"
        assert min(log.best_score, bowl(log.checkpoint.best.params)) >= -0.2


def test_a_target_that_only_luck_can_reach_is_not_reached():
    log = train(seeded, "out", stop_reward=0.3, stop_generations=300)
    assert (log.scores > 0.3).sum() > 50
    assert log.launches[-1]["reason"] == "stop.generations"


def test_noise_that_begins_only_near_the_optimum_is_noticed_at_the_end():
    rng = np.random.default_rng(0)
    log = train(lambda x: bowl(x) + (bowl(x) > -2) * rng.normal(), "out", stop_generations=40)
    assert log.checkpoint.noisy
    assert log.best_score == pytest.approx(bowl(log.checkpoint.best.params), abs=0.75)


def test_without_noise_the_best_is_the_best_call_and_costs_a_trial_and_two_checks():
    calls = []

    def counted(x):
        calls.append((bowl(x) + np.pi, x.tolist()))
        return calls[-1][0]

    run = es_mpi.train(counted, "out", SEARCH | {"problem.dim": 2, "eval.every": 0, "stop.generations": 5})
    best = run.log.checkpoint.best
    assert (best.reward, best.params.tolist()) == max(calls)
    assert (best.error, run.log.checkpoint.calls, len(calls)) == (0, 5 * 32 + 3, 5 * 32 + 3)
    run.replay.verify()


def test_the_reference_gives_the_score_and_takes_under_8_percent_of_a_long_run(on):
    reference = Bowl(offset=-100, noise=0.5)
    model = Model(reference, noise=0.5)
    log = on(model, stop_generations=1500, search_directions=32, eval_every=10, optimizer_step_size=0.001)
    assert log.best_score == pytest.approx(reference.mean(log.checkpoint.best.params), abs=0.4)
    assert log.checkpoint.best.generation > 1000
    assert 2 * 16 < reference.calls < 0.08 * model.calls / 40
    assert read("out", "confirmations/episodes")[read("out", "confirmations/judged")].sum() == reference.calls


@pytest.mark.slow
def test_a_run_that_the_reference_keeps_just_under_its_target_is_seldom_judged(on):
    reference = Bowl(offset=-0.2, noise=0.2)
    model = Model(reference, noise=0.2)
    log = on(model, stop_reward=-0.1, stop_generations=2000, search_directions=64, eval_every=2)
    assert log.launches[-1]["reason"] == "stop.generations"
    assert (log.scores > -0.1).sum() > 500
    assert reference.calls < 0.08 * model.calls / 40


def test_a_target_that_the_reference_confirms_ends_the_run_at_once(on):
    log = on(Model(reference := Bowl(offset=0.01)), stop_reward=-0.5)
    assert log.scores[-2] < -0.5 <= log.scores[-1]
    assert log.best_score == pytest.approx(log.scores[-1] + 0.01)
    assert reference.calls == 16


def test_a_good_policy_that_came_while_the_reference_was_too_dear_is_not_lost(on):
    # Steps of a fixed length reach the optimum, and then wander around it.
    wandering = {"search_method": "ars", "optimizer_step_size": 1.0, "stop_generations": 30}
    log = on(Model(Bowl(offset=5)), **wandering)
    assert 0 < log.scores.argmax() < 30
    assert set(read("out", "confirmations/generation")) == {30}
    assert log.best_score == pytest.approx(log.scores.max() + 5)


@pytest.mark.slow
def test_a_policy_that_only_the_model_prefers_does_not_replace_the_best(on):
    reference = Bowl(centre=0.3)
    log = on(Model(reference), stop_generations=900, search_directions=64, optimizer_step_size=0.001)
    assert reference.mean(log.checkpoint.state.params) < log.best_score - 0.1
    assert log.best_score == pytest.approx(reference.mean(log.checkpoint.best.params))


@pytest.mark.slow
def test_ranks_and_stops_change_no_confirmation():
    settings = {"stop.generations": 90, "stop.reward": -0.001, "eval.every": 1, "eval.episodes": 2}
    cli("train", MATCH, *(f"{key}={value}" for key, value in settings.items()), "--out", "whole", ranks=2)
    for stop in (*range(1, 90, 19), None):
        run = es_mpi.train(MATCH, "out", settings, callback=lambda at, stop=stop: at.generation == stop)
    assert_same_run("out", "whole")
    assert {b"routine", b"target"} <= set(read("out", "confirmations/purpose"))
    run.replay.verify()


def test_a_signal_within_a_confirmation_leaves_it_to_the_resume():
    def interrupted(x, rng):
        if next(calls) == 5 * 33 + 12:
            signal.raise_signal(signal.SIGINT)
        return seeded(x, rng)

    calls = itertools.count()
    with pytest.raises(KeyboardInterrupt):
        train(interrupted, "out", stop_generations=5)
    assert es_mpi.load("out").log.evaluated[-1] == 5
    train(interrupted, "out", stop_generations=5)
    train(seeded, "whole", stop_generations=5)
    assert_same_run("out", "whole")
