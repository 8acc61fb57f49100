import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from es_mpi.simd.flow import counting, loop, port, repeat, variable, when
from es_mpi.simd.functions import integer, integer_divmod, maximum, shift, take, where
from es_mpi.simd.indexing import Cursor, Rows, Table
from es_mpi.simd.kernel import Kernel, Vector, allocate, trace
from es_mpi.simd.liveness import liveness
from es_mpi.simd.operations import REAL, Op
from es_mpi.simd.program import current
from tests.simd.helpers import in_lanes

INPUTS = np.random.default_rng(0).uniform(-2, 2, (19, 3))
OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, maximum),
    lambda a, b: -a * b,
    lambda a, b: a / (abs(b) + 1),
    lambda a, b: where(a < b - 0.123, a, -b),
]
OPERAND = st.integers(0, 40) | st.sampled_from([0.0, 1.0, -1.0, 2.5])
STEPS = st.lists(st.tuples(st.sampled_from(OPERATIONS), OPERAND, OPERAND), min_size=1, max_size=12)


def _run(steps, inputs):
    values = list(inputs)
    for operation, *operands in steps:
        values.append(operation(*(values[x % len(values)] if isinstance(x, int) else x for x in operands)))
    return values


@given(STEPS)
def test_folded_arithmetic_is_pythons_and_the_same_at_any_width(steps):
    wide, narrow = (in_lanes(lambda x: _run(steps, x), INPUTS, lanes=lanes) for lanes in (8, 2))
    np.testing.assert_allclose(wide, [_run(steps, row) for row in INPUTS.tolist()], rtol=1e-9, atol=1e-9)
    assert wide.tobytes() == narrow.tobytes()


def test_each_lane_leaves_a_loop_with_its_own_result():
    def collatz(inputs):
        number, steps = variable(inputs[0]), variable(0.0)
        with loop() as again:
            going, half = number.get() > 1, number.get() / 2
            with when(going):
                steps.add(going)
                is_even = half + 2**52 - 2**52 == half
                number.set(where(going, where(is_even, half, 3 * number.get() + 1), 1.0))
            again.set(number.get() > 1)
        return [steps.get()]

    assert in_lanes(collatz, [[1], [2], [3], [6], [7], [27]]).ravel().tolist() == [0, 1, 7, 8, 16, 111]


def test_a_value_read_before_a_store_stays_what_it_was():
    def swap(inputs):
        a, b = variable(inputs[0]), variable(inputs[1])
        with repeat(3):
            old = a.get()
            a.set(b.get())
            b.set(old)
        return [a.get(), b.get()]

    assert np.array_equal(in_lanes(swap, INPUTS), INPUTS[:, [1, 0]])


def test_a_cursor_walks_along_a_port():
    def total(_):
        cursor, sum_ = Cursor("inputs", 0, 3), variable(0.0)
        with repeat(3):
            sum_.add(cursor.read(1)[0])
        return [sum_.get()]

    assert np.array_equal(in_lanes(total, INPUTS)[:, 0], INPUTS[:, 0] + INPUTS[:, 1] + INPUTS[:, 2])


def test_what_no_output_depends_on_is_not_read():
    def body():
        a, b, c = port("inputs", 3).get()
        variable(c * c)
        port("outputs", 1).set(a + 0.0 * b)

    assert liveness(trace(body, Vector(np.dtype(float), 4))).rows_read() == {"inputs": [0]}


WHOLE = np.vstack([np.random.default_rng(0).integers(-70, 70, (60, 2)), [[5, 0], [-7, -1], [0, 3]]])
ON_INTEGERS = {
    **{each: each for each in (operator.add, operator.sub, operator.mul, operator.lt, operator.eq)},
    **{each: each for each in (operator.and_, operator.or_, operator.xor)},
    np.floor_divide: lambda a, b: integer_divmod(a, b)[0],
    np.remainder: lambda a, b: integer_divmod(a, b)[1],
    lambda a, b: (a << b) & 0xFFFF: lambda a, b: shift(Op.SHIFT_LEFT, a, b) & 0xFFFF,
    np.right_shift: lambda a, b: shift(Op.SHIFT_RIGHT, a, b),
    lambda a, b: ~a + abs(b) + (a < b): lambda a, b: ~a + abs(b) + (a < b),
}


@pytest.mark.parametrize("bits", [32, 64])
def test_integers_are_numpys(bits):
    def body(inputs):
        return [each(*map(integer, inputs)) for each in ON_INTEGERS.values()]

    with np.errstate(divide="ignore"):
        expected = [each(*WHOLE.T.astype(f"int{bits}")) for each in ON_INTEGERS]
    assert np.array_equal(in_lanes(body, WHOLE + np.sign(WHOLE) / 2, f"float{bits}").T, expected)


def test_an_unknown_operation_and_one_on_the_wrong_kind_raise():
    with pytest.raises(TypeError, match="no operation cube"):
        in_lanes(lambda x: [current().pure("cube", REAL, x[0])], INPUTS)
    with pytest.raises(TypeError, match="no operation AND on a REAL"):
        in_lanes(lambda x: [x[0] & x[1]], INPUTS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_lane_looks_up_its_own_row_and_an_index_out_of_range_is_clipped(dtype):
    rows, indices = np.array([[1.5, 7, -2], [2.5, 7, 0], [4, 7, 9]]), np.array([2, 0, 1, -5, 99])

    def body(inputs):
        index = integer(inputs[0])
        return [*Table(rows)[index], Table([10, 20, 40])[index] & 30, take([3.0, 4.0, 5.0], index)]

    found = in_lanes(body, indices[:, None], dtype)
    assert np.array_equal(found[:, :3], rows[indices.clip(0, 2)])
    assert found[:, 3:].T.tolist() == [[8, 10, 20, 10, 8], [5, 3, 4, 3, 3]]


def test_loops_over_a_tables_rows_may_nest_and_be_empty():
    spans, weights = [[0, 2], [2, 2], [1, 3]], [1.0, 10.0, 100.0]

    def body(inputs):
        total = variable(0.0)
        with counting(0, 3) as row, counting(*Table(spans)[row]) as column:
            total.add(Table(weights)[column] * Rows("inputs", 3)[column][0])
        return [total.get()]

    np.testing.assert_allclose(in_lanes(body, INPUTS)[:, 0], INPUTS @ [1, 20, 100])


def test_a_port_is_written_and_read_by_constant_and_traced_indices_in_order():
    def body(inputs):
        cells, rows, index = port("store", 3), Rows("store", 3), integer(inputs[0])
        cells.set([1.0, 2.0, 3.0])
        old = rows[index][0]
        cells[0].set(7.0)
        first = port("inputs", 1)[0].get()
        rows[index] = old * 10
        Rows("inputs", 1)[0] = -1.0
        return [*cells.get(), first]

    assert in_lanes(body, [[0], [2], [1]]).tolist() == [[10, 2, 3, 0], [7, 2, 30, 2], [7, 20, 3, 1]]


def test_a_port_may_have_another_type_than_the_program():
    def body():
        narrow, count = port("narrow", 1, dtype=np.float32)[0], port("count", 1, dtype=np.int64)[0]
        narrow.set(narrow.get() + 0.1)
        port("wide", 1).set(narrow.get())
        count.add(2**60 + 1)

    kernel = Kernel(body, vector := Vector(np.dtype(float), 16))
    kernel.bind(ports := allocate([kernel], vector))()
    assert (ports["wide"] == float(np.float32(0.1))).all() and (ports["count"] == 2**60 + 1).all()
