import pytest

from es_mpi.analysis.finding import read_runs
from es_mpi.analysis.groups import compare
from es_mpi.analysis.runs import Record
from es_mpi.analysis.sweep import default_target, standings
from tests.analysis.helpers import edit, scored, train


def comparison():
    return compare(read_runs(["."], Record.with_history)[0])[0]


@pytest.mark.parametrize(("minimize", "target", "reached"), [(False, 3400, 2), (True, 3500, 2)])
def test_the_default_target_is_a_round_score_that_half_the_runs_reached(minimize, target, reached):
    for seed, score in enumerate((1234, 3456, 5678)):
        scored(str(seed), [score, score], seed=seed, problem__minimize=minimize)
    assert default_target(comparison()) == target
    assert standings(comparison(), target)[0].reached == reached


def test_the_runs_own_goal_is_the_default_target():
    train("out", stop__reward=-0.125)
    assert default_target(comparison()) == -0.125


def test_a_lucky_evaluation_does_not_reach_the_target():
    scored("out", [0, 99, 5, 7])
    edit("out", {"best/reward": 6.0, "best/generation": 3})
    assert [standings(comparison(), target)[0].reached for target in (50, 6)] == [0, 1]
    assert standings(comparison(), 6)[0].steps.value == 96
    assert default_target(comparison()) == 6
