from decimal import Decimal

import numpy as np
import pytest

import es_mpi
from es_mpi.core.outputs import Layout, Malformed, parse


def test_a_dict_becomes_a_row_in_an_order_of_its_own():
    outcome = parse(
        {
            "mass": 7,
            "note": "text",
            "equalities": 1e-7,
            "constraints": {"b": [1, 2], "a": -1},
            "residuals": [[3], [4]],
        }
    )
    names = [
        "residuals.0",
        "residuals.1",
        "constraints.a",
        "constraints.b.0",
        "constraints.b.1",
        "equalities.0",
    ]
    assert outcome.layout.columns == [*names, "mass"]
    assert (outcome.value, outcome.row.tolist()) == (25, [3, 4, -1, 1, 2, 1e-7, 7])
    assert outcome.layout.violations(outcome.row).tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize("number", [2, np.float32(2), np.array([2.0]), Decimal(2), {"value": 2}])
def test_any_kind_of_number_is_a_value(number):
    assert parse(number)[:2] == (2.0, Layout())


@pytest.mark.parametrize(
    "returned",
    [
        np.ma.masked,
        {"residuals": np.ma.masked_less([1.0, -1.0], 0)},
        {"residuals": [1, None]},
        {"value": 1, "constraints": {"a": np.nan}},
    ],
)
def test_a_missing_number_fails_the_call(returned):
    assert parse(returned).failed


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (None, "one number"),
        ({"cost": 1}, 'either "value" or "residuals"'),
        ({"value": 1, "constraint": 2.0}, "did you mean constraints"),
        ({"residual": [1, 2]}, "did you mean residuals"),
        ({"residuals": [1j]}, "real numbers"),
        ({"residuals": []}, "not 0"),
    ],
)
def test_anything_else_is_refused(returned, cause):
    with pytest.raises(Malformed, match=cause):
        parse(returned)


def test_only_metrics_may_come_and_go():
    layout = parse({"value": 1, "constraints": [1], "a": 1, "b": 2}).layout
    np.testing.assert_equal(
        parse({"value": 1, "constraints": [5], "b": 6, "c": 7}).row_for(layout), [5, np.nan, 6]
    )
    assert np.isnan(parse(np.inf).row_for(layout)).all()
    with pytest.raises(Malformed, match=r"its first call returned constraints\.0"):
        parse(1.0).row_for(layout)


def test_a_vectorized_function_returns_a_row_for_each_point():
    settings = {"problem.dim": 2, "problem.vectorized": True}
    run = es_mpi.train(lambda x: {"residuals": x - [1, 2], "first": x[:, 0]}, "out", settings)
    assert run.config.search.method == "gauss-newton"
    assert [*run.best.parameters, run.outputs["first"]] == pytest.approx([1, 2, 1])
