"""The ranks of a node give turns to each other's episodes."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from es_mpi.core.atomic import NodeMemory
from es_mpi.lanes import driver
from es_mpi.problems.batches import Slots
from tests.lanes.test_lanes import evaluate, problem_for
from tests.support import ROOT, assert_same_run, cli

RESTLESS = f"{ROOT}/tests/fixtures/robots.py:Restless"
CASES = {
    "lengths that differ": ("Hopper-v5", {"policy.kind": "recurrent", "policy.hidden": [4]}, 0.03),
    "one length": ("HalfCheetah-v5", {"problem.horizon": 150}, 0.1),
    "state, noise and a randomized model": (RESTLESS, {"policy.hidden": [4]}, 0.3),
}


def node(env, settings, ranks):
    problems = [problem_for(env, settings) for _ in range(ranks)]
    words = np.zeros(ranks * problems[0].shared_words, np.int64)
    for place, problem in enumerate(problems):
        problem.share_episodes(NodeMemory(words, place, ranks), os.sched_yield)
    return problems


def bits(arrays):
    return [each.tobytes() for each in arrays]


def helped_between_turns(owner, helper):
    """Makes the helper take a turn after each of the owner's."""
    drive = owner.drive

    def by_turns(lanes, queue, status, most_steps):
        status = drive(lanes, queue, status, driver.SHORTEST_TURN)
        helper.help_out()
        return status

    owner.drive = by_turns


@pytest.mark.parametrize("case", CASES)
def test_episodes_that_another_rank_finishes_have_the_bits_of_those_run_alone(case):
    env, settings, scale = CASES[case]
    owner, helper = node(env, settings, 2)
    params = scale * np.random.default_rng(0).normal(size=(90, owner.dim))
    alone = evaluate(owner, params, range(90))
    evaluate(helper, -params[:3], range(3))
    helped_between_turns(owner, helper)
    assert bits(evaluate(owner, params, range(90))) == bits(alone)
    assert helper.lanes.counts[driver.BORROWED]


@pytest.mark.parametrize("other", ["normalizer", "centre", "no batch yet"])
def test_a_rank_whose_lanes_hold_other_weights_or_another_normalizer_keeps_out(other):
    owner, helper = node(
        "HalfCheetah-v5", {"problem.horizon": 150, "search.rank": 1, "policy.hidden": [4]}, 2
    )
    point, normalizer = np.full(owner.dim, 0.1), np.ones((2, owner.normalized))
    ours = Slots.scoring(point, normalizer, np.arange(60))
    assert not helper.lanes.busy.any()
    helped_between_turns(owner, helper)
    if other != "no batch yet":
        theirs = (point, 2 * normalizer) if other == "normalizer" else (2 * point, normalizer)
        helper.evaluate_alone(Slots.scoring(*theirs, np.arange(2)))
    owner.evaluate_alone(ours)
    assert not helper.lanes.counts[driver.BORROWED]
    helper.evaluate_alone(Slots.scoring(point, normalizer, np.arange(2)))
    owner.evaluate_alone(ours)
    assert helper.lanes.counts[driver.BORROWED]


def test_ranks_that_snatch_at_the_same_seats_lose_and_change_no_episode():
    problems = node("Hopper-v5", {"problem.horizon": 200}, 4)
    rng = np.random.default_rng(0)
    batches = [0.03 * rng.normal(size=(size, problems[0].dim)) for size in rng.integers(1, 120, 200)]
    alone = [bits(evaluate(problems[0], params, range(len(params)))) for params in batches]
    together, borrowed = {}, []

    def work(place):
        problem = problems[place]
        for number in range(place, len(batches), len(problems)):
            together[number] = bits(evaluate(problem, batches[number], range(len(batches[number]))))
            while problem.help_out():
                pass
            borrowed.append(problem.lanes.counts[driver.BORROWED])

    with ThreadPoolExecutor(len(problems)) as threads:  # the driver lets go of Python's lock
        list(threads.map(work, range(len(problems))))
    assert [together[number] for number in range(len(batches))] == alone
    assert any(borrowed)


SPY = """
import os, signal
from pathlib import Path
from gymnasium import make
from es_mpi.core.atomic import swap
from es_mpi.lanes import bench as seats, engine

help_out = engine.LaneProblem.help_out

def watched(self):
    if helped := help_out(self):
        Path("helped").touch()
    return helped

def frozen(self):
    bench = self.lanes.bench
    for seat in (bench.marks > 0).nonzero()[0]:
        if (mark := bench.marks[seat]) > 0 and swap(bench.marks, seat, mark, seats.HELD):
            Path(f"frozen.{bench.own}").touch()
            os.kill(os.getpid(), signal.SIGSTOP)
    return False

engine.LaneProblem.help_out = globals()[os.environ["SPY"]]

def hopper():
    return make("Hopper-v5")
"""
SMALL = ["problem.env=spy.py:hopper", "search.directions=96", "eval.every=4", "problem.engine=simd"]


@pytest.mark.slow
@pytest.mark.launcher
def test_real_ranks_help_each_other_and_change_no_bit():
    Path("spy.py").write_text(SPY)
    for ranks in (0, 3):
        train = ["train", "Hopper-v5", *SMALL, "stop.generations=40", "--out", f"on{ranks}"]
        cli(*train, ranks=ranks, env={"SPY": "watched"})
        assert Path("helped").exists() == bool(ranks)
    assert_same_run("on0", "on3")


@pytest.mark.slow
def test_a_rank_that_freezes_with_a_borrowed_episode_gets_the_blame():
    Path("spy.py").write_text(SPY + "from es_mpi.supervision import watchdog\nwatchdog.TAIL_FACTOR = 0\n")
    train = ["train", "Hopper-v5", *SMALL, "stop.steps=1e9", "--out", "out"]
    error = cli(*train, ranks=2, env={"SPY": "frozen", "ES_MPI_WATCHDOG": "2"}, status=1).stderr
    (marker,) = Path().glob("frozen.*")
    assert f"error on rank {marker.suffix[1:]} " in error
    assert "it has been frozen" in error
