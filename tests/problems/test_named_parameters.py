import functools
import math
from pathlib import Path

import numpy as np
import pytest

import es_mpi
from tests.support import assert_same_run

PARAMETERS = {
    "Rate": {"lower": 1e-8, "upper": 1, "log": True},
    "cells": {"lower": 1, "upper": 200, "integer": True},
    "offset": {"start": 100.0},
    "solver": {"choices": ["euler", "rk4", "midpoint", 7]},
    "steps": 200,
}
PENALTIES = {"euler": 1, "rk4": 3, "midpoint": 0, 7: 2}


def misfit(p):
    assert (list(p), type(p["cells"]), p["steps"]) == (list(PARAMETERS), int, 200)
    distances = math.log10(p["Rate"]) + 6, (p["cells"] - 17) / 20, (p["offset"] - 250) / 100
    return sum(each**2 for each in distances) + PENALTIES[p["solver"]]


def misfits(columns):
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [misfit(dict(zip(columns, row, strict=True))) for row in rows]


def train(function, out, parameters=PARAMETERS, **settings):
    problem = {"function": function, "parameters": parameters, "minimize": True}
    return es_mpi.train({"problem": problem}, out, settings)


def named(run, which="best"):
    return run.config.problem.space.decode(run.snapshot(which).params)


def test_parameters_of_every_kind_are_found_by_default():
    best = named(train(misfit, "out", **{"stop.reward": 1e-10}))
    rate, offset = pytest.approx(1e-6, rel=1e-3), pytest.approx(250, rel=1e-3)
    assert best == {"Rate": rate, "cells": 17, "offset": offset, "solver": "midpoint", "steps": 200}


def test_a_vectorized_function_gets_a_column_for_each_name():
    train(misfit, "each", stop={"generations": 5})
    train(misfits, "columns", stop={"generations": 5}, problem={"vectorized": True})
    assert_same_run("each", "columns", but=("calls", "samples/point", "evaluations/point"))


def test_a_warm_start_goes_by_name_and_keeps_within_the_new_bounds():
    first = named(train(misfit, "first", stop={"generations": 5}))
    parameters = {"added": {"start": 2}, "Rate": PARAMETERS["Rate"], "cells": {"lower": 300, "upper": 400}}
    second = train(lambda p: 0.0, "second", parameters, warm_start="first", stop={"generations": 1})
    assert named(second, 0) == {"added": 2, "Rate": first["Rate"], "cells": 300}


def test_a_resume_refuses_other_bounds_and_names_them():
    train(misfit, "out", stop={"generations": 1})
    with pytest.raises(es_mpi.InputError, match=r"problem\.parameters\.Rate\.upper"):
        train(misfit, "out", **{"problem.parameters.Rate.UPPER": 2})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a = [0, 1]", "problem.parameters.a is a list. Write"),
        ("a = {min = 0, max = 1}", "a has max, and may have only lower, upper"),
        ("a = {lower = 0}", "a needs both lower and upper, or a start"),
        ("a = {lower = 2, upper = 1}", "lower = 2 above upper = 1"),
        ("a = {lower = 0, upper = 1, start = 5}", r"starts at 5, outside \[0, 1\]"),
        ("a = {lower = 0, upper = 1, log = true}", "must be above 0, not 0"),
        ("a = {lower = 0, upper = 1.5, integer = true}", "whole numbers .*not 1.5"),
        ("a = {lower = '0', upper = 1}", "a.lower must be a number, not '0'"),
        ("a = {lower = nan, upper = 1}", "a.lower must be a finite number"),
        ("a = {choices = []}", "must choose among"),
        ("a = {choices = ['x', 'x']}", "a choice twice"),
        ("a = {choices = ['x', 'y'], start = 'z'}", "not one of its choices"),
        ("a = {choices = [1, 2], lower = 1}", "takes no lower"),
        ("'a.b' = {start = 1}", "has the name 'a.b'"),
        ("a = 3", "nothing to search"),
        ("a = {start = 1}\n[problem]\ndim = 1", "either problem.parameters or problem.dim"),
    ],
)
def test_bad_parameters_are_refused_by_name(table, message):
    Path("run.toml").write_text(f"[problem.parameters]\n{table}")
    with pytest.raises(es_mpi.InputError, match=message):
        es_mpi.train("run.toml", "out", {"problem.function": misfit})


def noise(x, seed=None, rng=None):
    return x @ x + (rng or np.random.default_rng(seed)).normal()


@pytest.mark.parametrize(
    ("f", "options"),
    [
        (lambda x, seed=42: noise(x, seed), {}),
        (lambda x, seed=42, rng=None: noise(x, seed, rng), {}),
        (functools.partial(noise, seed=42), {}),
        (noise, {"problem.kwargs.seed": 42}),
    ],
)
def test_a_seed_that_the_user_fixed_stays_fixed(f, options):
    result = es_mpi.minimize(f, [1.0, 1.0], options={"stop.generations": 3, **options})
    assert result.fun == noise(result.x, 42)


def test_a_seed_that_defaults_to_none_is_ours_to_give():
    seeds = []
    es_mpi.minimize(lambda x, seed=None: seeds.append(seed) or 0.0, [1.0], options={"stop.generations": 2})
    assert None not in seeds
    assert len(set(seeds)) > 2
