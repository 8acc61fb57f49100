import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from es_mpi.problems.output import NumberReader, OutputError, read_object, tail


def read(text, trial=None, label=None):
    reader = NumberReader(label, {"euler", "rk4"})
    return reader.read(text, trial and reader.read(trial, None).place).result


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
        (b" 1.0E+01-2.5E-01", -0.25),
        (b"12.\n", 12),
        (b"The error is 0.75.", 0.75),
        (b"The error is 1.5e-3.", 0.0015),
        (b"cost.......1.5", 1.5),
        (b"4.5 is chi2 of run_07", 4.5),
        (b"peak 9.81 m/s^2", 9.81),
        (b"took 20ms", 20),
        (b"2026-01-05 12:30:05 cost 0.5", 0.5),
        (b"step,loss\n7,0.125\n", 0.125),
        (b'{"steps": 3, "loss": -2e-7}', -2e-7),
        (b"\x1b[1;32m0.5\x1b[0m", 0.5),
        (b"\xef\xbb\xbf0.5", 0.5),
        ("−0.5 °C".encode(), -0.5),
        ("損失0.5".encode(), 0.5),
        (b"\xe9cart 0.5", 0.5),
        (b"2.5\ninfo: finance done\n*** the end ***\n*********", 2.5),
        (b"1 -Infinity", -math.inf),
    ],
)
def test_the_value_is_the_last_number(tmp_path, written, value):
    (tmp_path / "out").write_bytes(written)
    text = tail(tmp_path / "out")
    assert read(text) == read(text, trial=text) == value


@pytest.mark.parametrize(
    "text",
    ["step 9 loss NaN", "9 -nan", "[1] NA\n", "9 rms = ***\n", "9\nrms ****\n", '{"n": 7, "cost": null}'],
)
def test_a_value_that_is_no_number_is_not_mistaken_for_the_number_before_it(text):
    assert math.isnan(read(text))


@given(
    st.floats(allow_nan=False),
    st.sampled_from(["{!r}", "{:.17e}", "{:+.17G}"]),
    st.sampled_from([" ", "=", ";", "\n", ": "]),
    st.sampled_from([None, "cost"]),
)
def test_a_printed_float_is_read_to_the_bit(value, form, separator, label):
    text = f"iteration 12 cost{separator}{form.format(value)}\n"
    assert read(text, f"iteration 3 cost{separator}0.5\n", label) == value


@pytest.mark.parametrize("label", [None, "cost"])
@pytest.mark.parametrize(
    "number",
    [
        *("0,0015", "1,5e-3", "1,234.5", "1,000,000", "1.000,91", "1'000.5", "1\u202f000.5", "1_000"),
        *("1.2.3", "3/4", "12:30:05", "2026-01-05", "v1.2", "ngspice-39 done"),
    ],
)
def test_a_part_of_a_number_or_of_a_word_is_no_value(number, label):
    with pytest.raises(OutputError, match=r"one number or two|only a part"):
        read(f"cost {number}\n", label=label)


@pytest.mark.parametrize("label", [None, "cost"])
@pytest.mark.parametrize(
    ("trial", "odd"),
    [
        ("cost: 0.91\n", "cost: 1,000.91\n"),
        ("cost: 0.91 17\n", "cost: 1 000.91 17\n"),
        ("cost: 0.91\n", "cost: 0,91\n"),
        ("7 iterations\ncost 0.5\n", "7 iterations\ncost *******\n"),
        ("7 iterations\ncost 0.5\n", "7 iterations\ncost\n"),
        ("cost 0.5 after 7\n", "cost ***** after\n"),
        ('{"iterations": 7, "cost": 0.5}', '{"iterations": 7, "cost": null}'),
        ("case 1\ncost 0.5\n", "case 1\n"),
        ("residual 0.1\nresidual 0.2\ncost 0.05\n", "residual 0.1\nresidual 0.2\n"),
        ("cost 0.125\n", "cost 0.1"),
        ("cost 1.5e+12\n", "cost 1.5e"),
        ("cost 900 ms\n", "cost 1.2 s\n"),
        ("step 1 cost 0.9\nfinal cost 0.5\n", "step 1 cost 0.9\n"),
        ("cost 0.5\n", "cost undefined for case 1\n"),
    ],
)
def test_a_call_that_prints_oddly_gives_no_value(trial, odd, label):
    try:
        assert math.isnan(read(odd, trial, label))
    except OutputError:
        assert math.isfinite(read(trial, trial, label))


@pytest.mark.parametrize(
    ("trial", "odd"),
    [("1\n0.5\n", "1\n"), ("0.1\n0.2\n0.05\n", "0.1\n0.2\n"), ("7 0.5\n", "7\n"), ("1\ndone\n", "1\n")],
)
def test_bare_numbers_are_told_apart_by_their_position(trial, odd):
    with pytest.raises(OutputError, match="where the trial call did"):
        read(odd, trial)


@pytest.mark.parametrize(
    ("trial", "other", "label"),
    [
        ("step 1 cost 9\n", "step 1 cost 9\nstep 2 cost 3\nstep 10   cost -25e-1\n", None),
        ("1\n", "warning: 3 cells clipped\n-2.5\n", None),
        ("euler: cost 1\n", "RK4: cost -2.5\n", None),
        ("t,x\n0,1.5\n", "t,x\n0,1.5\n1,-2.5\n", None),
        ("cost = 1\nngspice-39 done\n", "cost = -2.5\nwarning 7\nngspice-39 done\n", "cost"),
        ("Mon converged, cost (eV): 1\n", "Tue stalled, cost (eV):-2.5\n", "cost"),
        ("cost:\n\n 1\n3 s\n", "cost:\n -2.5\n", "cost"),
        ("cost 1\n", "cost 7\ncost -2.5\n" + "more 1\n" * 100_000, "cost"),
    ],
    ids=range(8),
)
def test_what_may_vary_between_calls_does_not_fail_them(trial, other, label):
    assert read(other, trial, label) == -2.5


@pytest.mark.parametrize("text", ["done 3\n", "cost:\nelapsed 3\n", "cost ***** in 3 s\n", "cost2 = 3\n"])
def test_a_label_without_its_number_takes_no_other(text):
    with pytest.raises(OutputError, match="cost"):
        read(text, label="cost")


@pytest.mark.parametrize(
    "other", ["val_loss", "val-loss", "val/loss", "dloss", "loss_val", "losses", "loss2"]
)
@pytest.mark.parametrize("colon", ["", ":"])
def test_a_label_is_a_whole_word(other, colon):
    text = f"loss{colon} -0.5\n{other}{colon} 7\n"
    assert read(text, label=f"loss{colon}") == read(text, text, f"loss{colon}") == -0.5
    assert read_object(f'loss {{"value": 1}}\n{other} {{"value": 7}}', "loss").result == {"value": 1}


@pytest.mark.parametrize(
    "last",
    [
        *(
            "\nelapsed 0.3 s",
            " eV\nTotal time (s): 0.3",
            "\nDone in 20ms.",
            "\nreal 0.003s",
            " wall_time=3",
        ),
        *("\npeak 12 MB", "\nconverged after 12 iterations\nbye", ', "iters": 7}', " +/- 0.01", " ± 0.01"),
        "\nThu Dec 31 16:00:52 UTC 2026",
    ],
)
def test_a_last_number_about_the_run_itself_is_in_doubt_unless_a_label_is_given(last):
    assert NumberReader(None).read(f"cost 0.5{last}\n", None).doubt
    assert not NumberReader("cost").read(f"cost 0.5{last}\n", None).doubt


@pytest.mark.parametrize(
    "text",
    [
        *("elapsed 0.3 s", "starting\nlap time 83.2 s", "1\n2\n0.5", "elapsed 0.3 s\ncost 0.5"),
        *("step 12 cost 0.5", "after 12 iterations, cost 0.5", "7 cells\nmean squared error: 0.5"),
    ],
)
def test_a_lone_number_or_a_plain_value_is_in_no_doubt(text):
    assert not NumberReader(None).read(text, None).doubt


def test_only_the_end_of_a_long_output_is_searched():
    assert read("1 " * 10**7 + "2") == 2


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("around", "label"), [("%s", None), ("a {b}\nresult: %s\ntook 3 s\n", "result")])
def test_a_json_object_is_found_among_other_output(indent, around, label):
    result = {"value": 1.5, "constraints": {"value": -1}, "mass": 3}
    text = '{"value": 9}\n' + around % json.dumps(result, indent=indent)
    assert read_object(text, None).result == read_object(text, label).result == result


@pytest.mark.parametrize(
    "text", ['{"value": 9}\n{"value": 1, "ma', "{'value': 1, 'n': 3}", '{"value": 1.D0}']
)
def test_a_broken_object_is_not_read_as_a_number(text):
    with pytest.raises(OutputError, match="not valid JSON"):
        read_object(text, None)


@pytest.mark.parametrize(("text", "label"), [('{"cost": {"value": 3}}', None), ('{"value": 3}', "value")])
def test_other_json_holds_a_number_like_any_text(text, label):
    assert read_object(text, label) is None


@pytest.mark.parametrize("odd", ['{"step": 1, "value": 9}\n', '{"value": 9}\n{"val', "case 1\n"])
def test_an_object_counts_only_where_the_trials_stood(odd):
    trial = read_object('{"step": 1, "value": 9}\n{"value": 1}\n', None).place
    assert read_object('{"value": 2}', None, trial).result == {"value": 2}
    with pytest.raises(OutputError, match="trial call"):
        read_object(odd, None, trial)
