from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from es_mpi import InputError
from es_mpi.problems.measured import Data, Measured
from es_mpi.problems.output import OutputError, tail

MEASURED = "time,mg\n0.5,1.25\n2,-1004.5\n"
WRITTEN = "time,mg\n0,0\n1,2\n2,4\n"
RESIDUALS = [-0.25, 1008.5]
RULE = "-" * 40


def read(measured=MEASURED, written=WRITTEN, trial=None):
    for name, text in (("m.csv", measured), ("out", written)):
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    table = Measured(Path("m.csv"))
    return table.read(tail(Path("out")), trial and table.read(trial, None).place)


def residuals(*arguments, **options):
    return read(*arguments, **options).result["residuals"].tolist()


@pytest.mark.parametrize(
    "measured",
    [
        b"\xef\xbb\xbftime,mg\r\n0.5,1.25\r\n2,-1004.5",
        b"time,mg,place\r0.5,1.25,Z\xfcrich\r2,-1004.5,\r",
        "sep=;\nTime ; MG;;\n0,5;1,25;;\n;;;\n2;-1.004,5;;\n",
        '"time","mg"\n"0,5","1,25"\n"2","−1 004,5"\n',
        'time,mg\n.5,+1.25E0\n2.,"-1,004.5"\n',
        "time\t\tmg\n0.5\t\t1.25\n2.00000000\t-1004.5\n",
        "# time mg\n5e-1 1.25\n#1 7\n\n2 -1.0045D3\n",
        "| time | mg |\n|---|---|\n| 0.5 | 1.25 |\n| 2 | -1004.5 |\n",
        "Run, May\nheat,25\n\nPlasma, left arm\ntime,mg\nh,mg/l\n0.5,1.25\n2,-1004.5\nTotal,-1003\n",
        "time,a,time,mg\n0.5,7,0.5,1.25\n2,7,2,-1004.5\n",
        "time,mg,time,a\n0.5,1.25,3,7\n2,-1004.5,4,7\n",
        "time,mg\nh,g\n0.5,1.25\n\n# day two\ntime,mg\nh,g\n2,-1004.5\n",
        ",time,mg\n0,0.5,1.25\n1,2,-1004.5\n",
        'time,note,mg\n0.5,"a, b",1.25\n0.7,lost,NA\n1\ntime,note,mg\n2,,-1004.5\n',
    ],
)
def test_a_table_as_people_save_it_gives_the_same_residuals(measured):
    assert residuals(measured) == RESIDUALS


@pytest.mark.parametrize(
    "written",
    [
        " time  mg  time  v(a) \n 0e0 0e0 0 7 \n 2.0e+00 4.0e+00 2 7 \n",
        f"Circuit: a\nRows : 3\n{RULE}\nIndex   time   mg  \n{RULE}\n0\t0\t0\t\n1\t1\t2\t\n\f\n"
        f"Index   time   mg  \n{RULE}\n2\t2\t4\t\n\nIndex time other\n0 0 9\ntime = 0.1 s\nngspice-39 done\n",
        "time and mg follow\n# time mg\n2 4\nwarning: step 3 is small\n0 0\n7 iterations in all\n",
        "mg;time\n0;0\n4,00;2,0\n",
        "time,mg\n2,4\n0,nan\n0.5,1\n",
    ],
)
def test_a_table_as_programs_write_it_gives_the_same_residuals(written):
    assert residuals(written=written) == residuals(written=written, trial=written) == RESIDUALS


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(",;\t "))
def test_printed_floats_are_read_to_the_bit(tmp_path_factory, values, separator):
    path = tmp_path_factory.mktemp("table") / "m.csv"
    path.write_text("x,y\n" + "".join(f"{x},0\n" for x in range(len(values))))
    written = f"x{separator}y\n" + "".join(f"{x}{separator}{y!r}\n" for x, y in enumerate(values))
    assert Measured(path).read(written, None).result["residuals"].tolist() == values


def test_shared_columns_are_weighted_by_their_errors_and_the_others_are_named():
    measured = "t (s),a,a error,b,c\n1,10,2,,5\n2,20,4,7,5\n"
    reading = read(measured, "t (s)  b  a  a_error\n1 0 14 9\n2 8 16 9\n")
    assert reading.result["residuals"].tolist() == [2, -1, 1]
    assert str(reading) == "2 values of a, 1 value of b by t (s), and none of c"
    axis, (a, b) = Data.of(Measured(Path("m.csv")).data(reading.place).constants())
    assert (axis, a.name, a.error.tolist(), b.x.tolist(), b.y.tolist()) == ("t (s)", "a", [2, 4], [2], [7])


def test_rows_are_matched_by_a_name_or_a_date_and_a_loop_in_its_order():
    assert residuals("day,q\n2026-01-02,5\n2026-01-01,1\n", "day q\n2026-01-01 2\n2026-01-02 9\n") == [4, 1]
    assert residuals("h,b\n0,1\n1,2\n0,3\n", "h,b\n0,1\n1,4\n0,7\n") == [0, 2, 4]


@pytest.mark.parametrize(
    ("measured", "message"),
    [
        ("", "needs a header"),
        ("0.5,1.25\n2,4\n", "needs a header"),
        ("time,mg\n0,5,1,25\n", "decimal commas"),
        ("time,mg\n0,1\n0,5,1,25\n", "line 3 has 4 cells.*decimal commas"),
        ("time mg other\n0 1 2\n1 3\n", "line 3 has 2 cells"),
        ("time;mg\n1;1,250\n", "line 2 has 1,250, whose comma may mark decimals or thousands"),
        ("time;mg\n0,5;1.250\n", "same decimal sign"),
        ("time,mg\n0,1\n1,<0.1\n", "line 3 has '<0.1' for mg"),
        ("time,mg\n0,1\n1,2\n#DIV/0!,3\n", "line 4 has '#DIV/0!' for time"),
        ("time,mg\n0,1\n1,2\nabout 2,3\n", "line 4 has 'about 2' for time"),
        ("time,mg\n0,1\n1,2\n,3\n", "line 4 has no time"),
        ("time,mg,mg_error\n0,1,0\n", "line 2 has no mg_error above 0"),
        ("time,mg,MG\n0,1,2\n", "two columns named mg"),
        ("time,a,time,mg\n0,1,0,2\n1,1,2,3\n", "line 3 has '1' for time, and '2' in a second column"),
        ("time,a,,Time.1,mg\n0,1,,0,2\n1,1,,2,3\n", "line 3 .* second column, Time.1"),
        ("time,mg\n0,1\n2,3\n\nmean,\n1,2\n", "line 5 has 'mean', so the numbers below"),
        ("time,mg\n0,1\n2,3\nmean time,mean mg\n1,2\n", "line 4 has 'mean time'"),
        ("time,mg,other\n0,,2\n", "no number for mg"),
        (MEASURED.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(measured, message):
    with pytest.raises(InputError, match=rf"problem.measured: m.csv.*{message}"):
        read(measured)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("v-sweep i(v1)\n0 1\n", "'time', 'mg'. Its own header has 'v-sweep', 'i\\(v1\\)'"),
        ("0 1\n2 3\n", "set wr_vecnames"),
    ],
)
def test_a_trial_without_the_measured_columns_names_both_headers(written, message):
    with pytest.raises(OutputError, match=message):
        read(written=written)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("time,mg\n0,0\n1,2\n", "from 0 to 1, and 2 was measured"),
        ("time,mg\n0,0\n2,4", "cut short"),
        ("time,mg\n0,0\n1,failed\n2,4\n", "line 3"),
        ("time mg\n0 0\n1.0-2.0\n2 4\n", "line 3"),
        ("time mg\n0 0\n2 4\n3\n", "line 4"),
        ("time,mg\n0,0\n2,4\ntime,mg\n0,0\n2,5\n", "both up and down"),
        ("time,mg\n0,0\n2,4\n2,5\n", "several values at time = 2"),
        ("time a time mg\n0 0 0 0\n2 1 4 4\n", "two columns named time that differ"),
        ("diverged\n", "no table of time and mg"),
    ],
)
def test_a_broken_table_fails_the_call(written, message):
    with pytest.raises(OutputError, match=message):
        read(written=written, trial=WRITTEN)


@pytest.mark.parametrize("cell", ["NaN", "*******", "inf"])
def test_a_value_that_is_no_number_is_not_bridged(cell):
    assert np.isnan(residuals(written=f"time mg\n0 0\n1 {cell}\n2 4\n")[0])
