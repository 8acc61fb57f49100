"""No call is wasted: the memo, `problem.known` and `stop.calls`."""

import math
from pathlib import Path

import numpy as np
import pytest

import es_mpi
from tests.analysis.helpers import command
from tests.support import assert_same_run

GRID = {"n": {"lower": 1, "upper": 8, "integer": True}, "m": {"lower": 1, "upper": 8, "integer": True}}
GRID["law"] = {"choices": ["a", "b", "c"]}


def on_grid(calls, out, **settings):
    def f(p):
        calls.append(tuple(p.values()))
        return math.hypot(p["n"] - 2.7, p["m"] - 6.1) + "bca".index(p["law"])

    return es_mpi.train({"problem": {"function": f, "parameters": GRID, "minimize": True}}, out, settings)


def test_a_point_is_called_again_only_to_check_for_noise_even_across_a_resume():
    run = on_grid(calls := [], "whole")
    assert run.best.parameters == {"n": 3, "m": 6, "law": "b"}
    assert len(calls) == run.log.checkpoint.calls == len(set(calls)) + len(run.log.confirmations)
    assert len(run.log.confirmations) <= 3
    on_grid(again := [], "parts", stop={"generations": 10})
    on_grid(again, "parts", stop={"generations": 9999})
    assert_same_run("whole", "parts")
    assert len(again) <= len(set(again)) + 5


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace(",", ";").replace(".", ",")])
def test_known_points_are_the_start_and_are_not_called_again(saved):
    first = on_grid(before := [], "first", stop={"calls": 25})
    command("export", "first", "--samples", "known.csv")
    Path("known.csv").write_text(saved(Path("known.csv").read_text()))
    run = on_grid(after := [], "second", problem={"known": "known.csv"})
    assert run.config.problem.space.decode(run.params(0)) == first.best.parameters or after[0] not in before
    assert set(after) & set(before) <= {tuple(each.best.parameters.values()) for each in (first, run)}
    assert run.best.parameters == {"n": 3, "m": 6, "law": "b"}
    Path("known.csv").unlink()
    run.replay.verify()
    on_grid([], "second", problem={"known": "known.csv"})


def test_a_fit_goes_on_from_known_residuals():
    def f(x):
        return {"residuals": [10 * (x[1] - x[0] ** 2), 1 - x[0], 0.3]}

    first = es_mpi.train(f, "first", {"problem.start": [-1.2, 1]})
    command("export", "first", "--samples", "known.csv")
    second = es_mpi.train(f, "second", {"problem.start": [-1.2, 1], "problem.known": "known.csv"})
    assert second.params(0).tolist() == first.best.parameters
    assert second.log.checkpoint.calls < first.log.checkpoint.calls / 2


def from_table(function, table, form="{!r}", named=False):
    """A run from a table of the function `table`, near the bottom of its bowl."""
    points = np.random.default_rng(0).normal([1.23456, 20.5], 0.01, (20, 2)).tolist()
    rows = [",".join(map(form.format, [*x, float(table(np.array(x)))])) for x in points]
    Path("known.csv").write_text("\n".join(["x0,x1,value", *rows]))
    start = {"parameters": {"x0": {"start": 1}, "x1": {"start": 9}}} if named else {"start": [1, 9]}
    given = (lambda p: function(np.array([p["x0"], p["x1"]]))) if named else function
    return es_mpi.train(
        {"problem": {"function": given, "minimize": True, "known": "known.csv", **start}}, "out"
    )


def bowl(x):
    return np.square(x - [1.25, 20.52]).sum()


@pytest.mark.parametrize(("form", "constant"), [("{!r}", 0), ("{!r}", 1e6), ("{:.4g}", 0), ("{:.3f}", 0)])
def test_a_table_of_another_function_is_refused_before_the_search(form, constant):
    with pytest.raises(es_mpi.InputError, match=r"known\.csv is not of the function as it is now"):
        from_table(lambda x: constant + bowl(x + 0.1), lambda x: constant + bowl(x), form)
    assert not Path("out/run.h5").exists()


@pytest.mark.parametrize(("form", "named"), [("{:.4g}", False), ("{:.3f}", True), ("{:.6g}", True)])
def test_a_table_with_rounded_digits_leads_to_the_optimum(form, named):
    best = from_table(bowl, bowl, form, named).best
    assert bowl(np.array(list(best.parameters.values()) if named else best.parameters)) < 1e-8


def test_a_noisy_table_is_refused_only_beyond_its_noise():
    rng = np.random.default_rng(0)

    def noisy(x):
        return bowl(x) + rng.normal()

    with pytest.raises(es_mpi.InputError, match="is not of the function"):
        from_table(lambda x: noisy(x) + 50, noisy)
    settings = {"problem.start": [1, 9], "problem.known": "known.csv", "problem.minimize": True}
    for seed in range(5):
        run = es_mpi.train(noisy, str(seed), settings | {"stop.generations": 0})
        assert len(run.log.known.values) == 21


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("n,m,law\n1,1,a", "no column named value"),
        ("n,law,value\n1,a,1", "no column m"),
        ("n,m,law,value\n9,1,a,1", "no row"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_before_any_call(text, cause):
    Path("known.csv").write_text(text)
    with pytest.raises(es_mpi.InputError, match=cause):
        on_grid(calls := [], "out", problem={"known": "known.csv"})
    assert not calls


@pytest.mark.parametrize("limit", [1, 2, 9, 20, 57, 150])
@pytest.mark.parametrize("kind", ["exact", "noisy", "seeded", "count", "fit", "target"])
def test_stop_calls_is_never_exceeded(kind, limit):
    calls, rng = [], np.random.default_rng(limit)

    def f(x):
        calls.append(x)
        if kind == "fit":
            return {"residuals": np.exp(x) - 2 + rng.normal(0, 0.01, 2)}
        return rng.poisson(x @ x) if kind == "count" else abs(x - 3).sum() + (kind != "exact") * rng.normal()

    options = {"stop.calls": limit} | ({"stop.reward": 3} if kind == "target" else {})
    result = es_mpi.minimize((lambda x, seed: f(x)) if kind == "seeded" else f, [1.0, 1.0], options=options)
    assert result.nfev == len(calls) <= limit
    assert limit < 9 or math.isfinite(result.fun)
    assert result.success or len(calls) >= limit / 2 - 6


def test_a_table_of_another_function_is_refused():
    Path("known.csv").write_text("n,m,law,value\n1,1,a,0.5")
    with pytest.raises(
        es_mpi.InputError, match=r"its best row has value = 0\.5, and that point now gives 7\.37"
    ):
        on_grid([], "out", problem={"known": "known.csv"})
