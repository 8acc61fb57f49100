import json
from pathlib import Path

import click
import numpy as np
import pytest
from scipy import stats

import es_mpi
from tests.analysis.helpers import command, train
from tests.support import FIXTURES

MATCH = f"{FIXTURES}/environments.py:Match-v0"


def evaluate(*words):
    return json.loads(command("eval", *words, "--json"), parse_constant=pytest.fail)


def test_the_mean_comes_with_its_confidence_interval():
    es_mpi.train(MATCH, "out", {"stop.generations": 2})
    found = evaluate("out")
    low, high = stats.t.interval(0.95, 9, np.mean(found["returns"]), stats.sem(found["returns"]))
    assert found["interval"] == pytest.approx([low, high])
    assert f"(95% confidence: {low:.6g} to {high:.6g})" in command("eval", "out")
    assert evaluate("out", "--episodes", 1)["interval"] == [None, None]


def test_a_generation_scores_as_the_run_that_ended_there_normalizer_included():
    for folder, generations in (("long", 6), ("short", 2)):
        es_mpi.train(MATCH, folder, {"stop.generations": generations, "problem.kwargs.offset": 50.0})
    rebuilt = evaluate("long", "--generation", 2)
    assert rebuilt["generation"] == 2
    assert rebuilt["returns"] == evaluate("short", "--policy", "last")["returns"]
    assert rebuilt["returns"] != evaluate("long", "--policy", "last")["returns"]


def test_changed_kwargs_reach_the_environment_beside_the_runs_own():
    es_mpi.train(MATCH, "out", {"stop.generations": 1, "problem.kwargs.length": 7})
    changed = evaluate("out", "problem.kwargs.bonus=2")
    assert changed["returns"] == pytest.approx(np.add(evaluate("out")["returns"], 7 * 2))


@pytest.mark.slow
def test_kwargs_that_change_the_observations_are_refused():
    es_mpi.train("Hopper-v5", "out", {"stop.generations": 0, "eval.every": 0})
    with pytest.raises(es_mpi.InputError, match="spaces have changed"):
        evaluate("out", "problem.kwargs.exclude_current_positions_from_observation=false")


def test_a_copied_run_needs_neither_its_start_nor_its_codes_old_place():
    Path("old.py").write_text("def f(x): return x.sum()")
    np.save("start.npy", np.arange(20))
    train("out", generations=0, problem__function="old.py:f", problem__start="start.npy")
    Path("start.npy").unlink()
    Path("old.py").rename("new.py")
    assert evaluate("out", "problem.function=new.py:f")["mean"] == 190


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--generation 5", "the run has 4"),
        ("--generation 1 --policy best", "either"),
        ("search.sigma=1", "search.sigma cannot be changed"),
        ("problem.kwargs.oops=1", "oops"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(words, cause):
    train("out")
    with pytest.raises((es_mpi.InputError, click.UsageError), match=cause):
        evaluate("out", *words.split())
