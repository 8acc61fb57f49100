from pathlib import Path

import gymnasium
import numpy as np
import pytest

import es_mpi
from es_mpi.analysis.diagnosis import diagnose
from es_mpi.analysis.runs import Record
from tests.analysis.helpers import edit, scored, train
from tests.support import FIXTURES, cli, read

MATCH = f"{FIXTURES}/environments.py:Match-v0"


def findings(folder="out"):
    return dict(diagnose(Record(Path(folder, "run.h5"))))


@pytest.mark.parametrize("minimize", [False, True])
def test_a_run_that_learns_has_no_findings(minimize):
    train("out", generations=60, problem__minimize=minimize)
    assert findings() == {}


def test_converging_is_not_taken_for_a_small_sigma():
    train("out", generations=400)
    assert np.abs(np.diff(read("out", "samples/reward")[-1])).max() < 1e-12
    assert findings() == {}


def test_a_flat_reward_is_all_tied():
    train("out", "flat", generations=20)
    assert list(findings()) == ["Values all tied", "It is not learning"]
    assert "20 of 20 generations" in findings()["Values all tied"]
    assert "raise search.sigma" in findings()["Values all tied"]


@pytest.mark.parametrize(
    ("minimize", "title", "advice"),
    [(False, "Values all tied after learning", "stop.reward"), (True, "Values all tied", "step_size")],
)
def test_a_tie_at_a_ceiling_is_told_from_one_after_a_fall(minimize, title, advice):
    train("out", generations=10, problem__minimize=minimize)
    edit("out", {"generations/reward_min": [-30] + [500] * 9, "generations/reward_max": [-10] + [500] * 9})
    assert advice in findings()[title]


@pytest.mark.parametrize(("sigma", "too_small"), [(1e-6, True), (0.03, False)])
def test_a_sigma_lost_in_the_noise_of_episodes_is_too_small(sigma, too_small):
    es_mpi.train(MATCH, "out", {"search.sigma": sigma, "stop.generations": 5})
    assert ("σ is too small to matter" in findings()) == too_small


def test_a_sigma_lost_in_rounding_is_too_small():
    train("out", search__sigma=1e-13)
    assert "1e-13" in findings()["σ is too small to matter"]


def test_non_finite_episodes_are_counted():
    train("out", "holed", problem__start=0)
    count = np.isnan(read("out", "samples/reward")).sum()
    assert findings()["Failed calls"].startswith(f"{count} samples ({count / 128:.0%}")


@pytest.mark.parametrize("sense", [1, -1])
@pytest.mark.parametrize(
    ("scores", "titles"),
    [
        (np.arange(21), []),
        (-np.arange(21), ["It is not learning"]),
        (10 - abs(np.arange(21) - 10), ["It has not kept what it gained"]),
    ],
)
def test_progress_is_judged_in_the_problems_own_sense(scores, titles, sense):
    scored("out", sense * scores, problem__minimize=sense < 0)
    assert list(findings()) == titles


@pytest.mark.slow
def test_more_ranks_than_episodes_are_left_idle():
    cli("train", "sphere", "search.directions=1", "stop.generations=3", "--out", "out", ranks=3)
    assert "only 2 calls, so 1 had none" in findings()["Ranks left idle"]


@pytest.mark.parametrize(("waiting", "idle"), [(1.0, True), (0.1, False)])
def test_ranks_that_wait_long_are_left_idle(waiting, idle):
    train("out")
    edit(
        "out",
        {"launches/0@ranks": 16, "generations/seconds_evaluating": 1, "generations/seconds_waiting": waiting},
    )
    assert ("waited for 50%" in findings().get("Ranks left idle", "")) == idle
    assert len(findings()) == idle


def test_slow_writing_and_an_unrepeatable_environment_are_pointed_out():
    train("out")
    times = {
        "generations/seconds": [30, 60, 90, 120],
        "generations/seconds_writing": 15,
        "launches/0@seconds": 120,
    }
    edit("out", {**times, "/@repeatable": False})
    assert list(findings()) == ["Much time goes to writing", "It cannot be repeated exactly"]
    assert "1m 00s, 50% of all" in findings()["Much time goes to writing"]


class Cart(gymnasium.Env):
    """It is paid for staying up and, with `paid`, for moving, which takes an action beyond 0.2. A `wobbly`
    one falls unless its second action is above 0."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Box(-1, 1, (2,))

    def __init__(self, wobbly, paid):
        self.wobbly, self.paid = wobbly, paid

    def reset(self, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        terms = {"reward_alive": 2.0, "reward_effort": -0.001 * float(action[0] ** 2)}
        if self.paid:
            terms["reward_forward"] = 0.001 * float(action[1]) + 2.0 * (action[0] > 0.2)
        return np.ones(1, np.float32), sum(terms.values()), bool(self.wobbly and action[1] <= 0), False, terms


@pytest.mark.parametrize(
    ("wobbly", "paid", "sigma", "stands"),
    [
        (False, True, 0.001, True),
        (True, True, 0.001, True),
        (False, True, 0.5, False),
        (True, False, 0.1, False),
    ],
)
def test_a_policy_that_only_stands_is_told_from_one_that_moves_or_has_nothing_else_to_do(
    wobbly, paid, sigma, stands
):
    problem = {"env": Cart, "kwargs": {"wobbly": wobbly, "paid": paid}, "horizon": 5}
    search = {"sigma": sigma, "sampler": "coordinate", "directions": "all"}
    brief = {"optimizer.step_size": sigma, "stop.generations": 30, "policy.normalize": False}
    es_mpi.train({"problem": problem, "search": search}, "out", brief)
    assert (read("out", "evaluations/steps")[-1] == 5).all()
    assert ("problem.survival_bonus=2." in findings().get("The policy only stands", "")) == stands


@pytest.mark.parametrize(("step", "too_large"), [(2.0, True), (0.1, False)])
def test_a_step_that_the_noise_throws_about_is_too_large(step, too_large):
    def noisy(x, rng):
        return -np.square(x - 1).sum() + 0.1 * rng.normal() * (1 + x[0])

    search = {"method": "ars", "sigma": 0.3, "directions": 2, "sampler": "coordinate"}
    brief = {"optimizer.step_size": step, "stop.generations": 100, "eval.every": 4}
    es_mpi.train({"problem": {"function": noisy, "dim": 4}, "search": search}, "out", brief)
    assert ("optimizer.step_size" in findings().get("The step is too large for the noise", "")) == too_large


def test_a_run_with_no_feasible_point_names_its_worst_violation():
    def impossible(x):
        return {"value": x[0], "constraints": {"easy": -1, "stress": 2 + 0 * x[1]}}

    with pytest.raises(es_mpi.RunError):
        es_mpi.train({"problem": {"function": impossible, "dim": 2}}, "out", {"stop.generations": 3})
    assert "constraints.stress = 2" in findings()["No point keeps the constraints"]


def test_a_search_that_gave_up_says_why_and_single_samples_are_no_tie():
    es_mpi.train({"problem": {"function": lambda x: 1.0, "dim": 2}}, "flat")
    assert "every call gave the same value" in findings("flat")["The search found no answer"]
    bowl = {"function": lambda x: np.square(x - 1).sum() ** 0.8, "dim": 2, "minimize": True}
    es_mpi.train({"problem": bowl}, "out", {"stop.generations": 40})
    assert (read("out", "generations/reward_min") == read("out", "generations/reward_max"))[
        -20:
    ].mean() >= 0.8
    assert findings() == {}
