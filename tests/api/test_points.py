"""`best` and `export --samples`, against what the function itself was called with."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import es_mpi
from es_mpi.core import InputError
from tests.analysis.helpers import command

PARAMETERS = {
    "rate": {"lower": 1e-3, "upper": 10.0, "log": True},
    "stages": {"lower": 1, "upper": 8, "integer": True},
    "value": {"choices": ["=plain", "fancy"]},
    "dose": 100,
}


def minimized(function, **settings):
    """The run, and each call's argument and value. In a keyword, __ stands for a dot."""
    calls = []

    def recorded(x):
        calls.append((x.copy(), function(x)))
        return calls[-1][1]

    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    source = {"problem": {"function": recorded, "minimize": True}, "stop": {"generations": 6}}
    return es_mpi.train(source, "out", {"eval.every": 2, **overrides}), calls


@pytest.mark.parametrize("method", ["ars", "cma-es"])
def test_the_samples_are_the_points_that_were_evaluated_and_the_best_is_the_lowest(method):
    def holed(x):
        return math.inf if x[0] > 1.005 else float(x @ x)

    run, calls = minimized(holed, problem__start=[1.0, 2.0], search__method=method, search__directions=3)
    command("export", "out", "--samples", "samples.csv")
    table = pd.read_csv("samples.csv", converters=dict.fromkeys(["x0", "x1", "value"], float)).fillna("")
    assert list(table) == ["generation", "sample", "x0", "x1", "value", "failed", "reason"]
    assert table.to_dict("list") == {name: column.tolist() for name, column in run.samples.items()}
    assert set(map(tuple, table[["x0", "x1", "value"]].to_numpy())) == {(*x, value) for x, value in calls}
    assert table["generation"][table["sample"] == -1].tolist() == [0, 2, 4, 6]
    assert set(zip(table["failed"], table["value"] == math.inf, table["reason"], strict=True)) == {
        (False, False, ""),
        (True, True, "not finite"),
    }

    x, value = min(calls, key=lambda call: call[1])
    best = json.loads(command("best", "out", "--json"))
    assert (best["value"], best["parameters"], best["error"]) == (value, x.tolist(), 0)
    assert run.best._asdict() == best
    assert [float(line.split()[-1]) for line in command("best", "out").splitlines()[1:]] == x.tolist()


def test_named_parameters_come_as_the_function_got_them():
    def cost(p):
        return math.log(p["rate"]) ** 2 + abs(p["stages"] - 3) + (p["value"] == "fancy")

    run, calls = minimized(cost, problem__parameters=PARAMETERS)
    parameters, value = min(calls, key=lambda call: call[1])
    best = json.loads(command("best", "out", "--json"))
    assert (best["value"], json.dumps(best["parameters"])) == (value, json.dumps(parameters))

    columns = ["rate", "stages", "parameters.value", "dose", "value"]
    assert set(zip(*(run.samples[name] for name in columns), strict=True)) == {
        (*each.values(), value) for each, value in calls
    }
    command("export", "out", "--samples", "samples.csv")
    with Path("samples.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert all(row["stages"].isdigit() for row in rows)
    assert "'=plain" in {row["parameters.value"] for row in rows}


def test_a_skipped_call_has_its_own_reason_in_its_row():
    Path("picky.py").write_text(
        "def cost(x):\n    if x[0] > 0:\n        raise ValueError(float(x[0]))\n    return float(x @ x)\n"
    )
    problem = {"function": "picky.py:cost", "start": [0.0, 1.0], "on_error": "skip"}
    samples = es_mpi.train({"problem": problem}, "out", {"stop.generations": 1, "eval.every": 1}).samples
    assert samples["failed"].any()
    assert np.array_equal(samples["failed"], samples["x0"] > 0)
    for x, reason in zip(samples["x0"].tolist(), samples["reason"], strict=True):
        assert f"ValueError: {x}" in reason if x > 0 else not reason


def test_a_noisy_best_comes_with_its_error_and_is_not_the_luckiest_call():
    def noisy(x, rng):
        return float(x @ x + rng.normal())

    run = es_mpi.train(noisy, "out", {"problem.dim": 2, "problem.minimize": True, "stop.generations": 40})
    assert run.best.value > run.samples["value"].min() + 1
    assert abs(run.best.value - np.square(run.best.parameters).sum()) < 4 * run.best.error
    assert f"standard error of {run.best.repeats} fresh calls" in command("best", "out")


@pytest.mark.parametrize("seed", range(2))
def test_the_spread_is_the_inverse_hessians_in_each_parameters_own_units(seed):
    """CMA-ES learns a covariance in proportion to it. Restarts follow, and must not be taken for it."""
    hessian = np.linalg.inv([[1, 0.9 * 3], [0.9 * 3, 9]])

    def cost(p):
        x = np.array([p["z"] - 1, math.log(p["a"] / 100)])
        return float(x @ hessian @ x)

    parameters = {"z": {"lower": -5, "upper": 5}, "fixed": 1, "a": {"lower": 1, "upper": 1e3, "log": True}}
    settings = {"search.restarts": 1, "search.directions": 10, "eval.every": 1, "stop.generations": 1000}
    run, _ = minimized(cost, problem__parameters=parameters, seed=seed, **settings)
    names, deviation, correlation = run.spread()
    assert names == ["z", "a"]
    assert deviation[1] / deviation[0] == pytest.approx(3 * 100, rel=0.35)
    assert correlation[0, 1] == pytest.approx(0.9, abs=0.2)


def test_a_policy_has_a_best_score_and_no_table_of_samples():
    settings = {"stop.generations": 1, "eval.episodes": 3, "problem.engine": "gymnasium"}
    run = es_mpi.train("CartPole-v1", "out", settings)
    assert command("best", "out").startswith(f"score {run.best.value:.6g}")
    with pytest.raises(InputError, match="only a function"):
        command("export", "out", "--samples", "samples.csv")
    assert not Path("samples.csv").exists()
