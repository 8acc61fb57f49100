import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from es_mpi.problems.output import ambiguity, last_number, tail


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (b"3", 3),
        (b"step 1 of 2\r\nmisfit = 1.5D-03\r\n", 0.0015),
        (b" 0.25d+2\n\n\n", 25),
        (b"  -.5E1", -5),
        (b"1.5-103", 1.5e-103),
        (b"-0.1234+200", -1.234e199),
        (b"  1.0000000000000000-2.5000000000000000", -2.5),  # Fortran's columns may touch
        (b"12.\n", 12),
        (b"The error is 0.75.", 0.75),
        (b"4.5 is chi2 of run_07", 4.5),
        (b"peak 9.81 m/s^2", 9.81),
        (b"took 20ms", 20),
        (b"step,loss\n7,0.125\n", 0.125),
        (b'{"steps": 3, "loss": -2e-7}', -2e-7),
        (b"\x1b[1;32m0.5\x1b[0m", 0.5),
        (b"\xef\xbb\xbf0.5", 0.5),
        ("−0.5 °C".encode(), -0.5),
        (b"\xe9cart 0.5", 0.5),
        (b"2.5\ninfo: finance done\n*** the end ***", 2.5),
        (b"1 -Infinity", -math.inf),
        (b"nothing", None),
        (b"", None),
    ],
)
def test_the_value_is_the_last_number(tmp_path, written, value):
    (tmp_path / "out").write_bytes(written)
    text = tail(tmp_path / "out")
    assert (last_number(text), ambiguity(text)) == (value, None)


@pytest.mark.parametrize("text", ["step 9 loss NaN", "9 -nan", "[1] NA\n", "step 9 rms = ********\r\n"])
def test_a_value_that_is_no_number_is_not_mistaken_for_the_number_before_it(text):
    assert math.isnan(last_number(text))


@given(
    st.floats(allow_nan=False), st.sampled_from(["{!r}", "{:.17e}", "{:+.17G}"]), st.sampled_from(" =,;\n")
)
def test_a_printed_float_is_read_to_the_bit(value, form, separator):
    assert last_number(f"iteration 12{separator}{form.format(value)}\n") == value


@pytest.mark.parametrize("text", ["0,0015", "loss 1,5e-3", "1,234.5", "1.5".encode("utf-16-le").decode()])
def test_output_that_can_be_read_in_two_ways_is_noticed(text):
    assert ambiguity(text)


def test_only_the_end_of_a_long_output_is_read(tmp_path):
    (tmp_path / "out").write_bytes(b"1 " * 10**7 + b"2")
    text = tail(tmp_path / "out")
    assert last_number(text) == 2
    assert len(text) < 10**6
