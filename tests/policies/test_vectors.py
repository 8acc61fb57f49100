"""The vectorized parts of a policy, against the same arithmetic one number at a time."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from es_mpi.policies.activation import tanh
from es_mpi.policies.dense import affine


def tanh_of(values):
    result = np.array(values, float)
    tanh(result)
    return result


def test_tanh_is_within_three_units_in_the_last_place():
    random = np.random.default_rng(0)
    values = np.concatenate(
        [random.uniform(-22, 22, 10**5), random.normal(size=10**5), np.logspace(-300, 300)]
    )
    exact = np.tanh(values.astype(np.longdouble))
    assert np.max(np.abs(tanh_of(values) - exact) / np.spacing(np.abs(exact).astype(float))) <= 3


def test_tanh_keeps_zero_and_nan_and_saturates():
    np.testing.assert_array_equal(tanh_of([0, np.nan, np.inf, -np.inf, 1e308] * 9), [0, np.nan, 1, -1, 1] * 9)


@given(st.lists(st.floats(-30, 30), min_size=1, max_size=70))
def test_tanh_has_the_same_bits_in_any_lane(values):
    assert tanh_of(values).tolist() == [tanh_of([value])[0] for value in values]


@given(st.integers(1, 40), st.integers(1, 50), st.booleans())
def test_a_layer_adds_its_inputs_in_order_and_writes_only_its_outputs(count, width, bias):
    random = np.random.default_rng(count)
    params, inputs = random.normal(size=3 + (count + bias) * width), random.normal(size=count)
    memory, expected = np.full(width + 20, 7.0), np.zeros(width)
    for value, row in zip([*inputs, 1.0], params[3:].reshape(-1, width), strict=False):
        expected += value * row
    assert affine(params, 3, int(bias), inputs, memory[:width]) == len(params)
    assert memory.tolist() == [*expected, *[7.0] * 20]
