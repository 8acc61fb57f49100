import pytest

from es_mpi import InputError
from es_mpi.config.parameters import Parameter
from es_mpi.problems.templates import Template, TooWideError

VALUES = {"rate": 0.1 + 0.2, "n": 3, "k-1": 1e-5, "on": True, "word": "{rate}; $(ls)"}
EXAMPLES = {name: [value] for name, value in VALUES.items()}


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("--rate={rate}", "--rate=0.30000000000000004"),
        ("{n} {k-1} {on}\r\n", "3 1e-05 true\r\n"),
        ("{rate:8.3f}{n:4d}", "   0.300   3"),
        ('{"a": {"n": {n}}, "b": {}}', '{"a": {"n": 3}, "b": {}}'),
        ("${HOME} ${n} {print $1} {a:1} {1}", "${HOME} ${n} {print $1} {a:1} {1}"),
        ("{{n}} {{other}}", "{n} {other}"),
        ("{word}", "{rate}; $(ls)"),
    ],
)
def test_names_are_filled_in_and_other_braces_stay(text, filled):
    assert Template(text, EXAMPLES, "in.txt").fill(VALUES) == filled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n{Rate}", r"in.txt, line 2: \{Rate\} is not one .*did you mean rate\?.*write \{\{Rate\}\}"),
        ("{rate:d}", r"in.txt: cannot fill in \{rate:d\}"),
    ],
)
def test_what_cannot_be_filled_in_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        Template(text, EXAMPLES, "in.txt")


@pytest.mark.parametrize(
    ("spec", "parameter", "message"),
    [
        ("8.3f", {"lower": 0, "upper": 1e4}, "can be 10000.000, which is wider than 8"),
        ("8.3f", {"lower": -1000, "upper": 0}, "can be -1000.000"),
        (">8g", {"lower": 0, "upper": 1}, "wider than 8"),
        ("02d", {"lower": 1, "upper": 100, "integer": True}, "can be 100"),
        ("4s", {"choices": ["rk4", "euler"]}, "can be euler"),
        ("8.3f", {"lower": 1e-6, "upper": 1e-4}, "is 0.000 for every value"),
        ("8.3f", {"lower": -999, "upper": 9999}, None),
        ("10.3e", {"lower": -1e30, "upper": 1e30}, None),
        ("1.6e", {"lower": 0, "upper": 1}, None),
    ],
)
def test_a_format_must_fit_the_bounds(spec, parameter, message):
    examples = {"k": Parameter(**parameter).extremes()}
    if message is None:
        assert Template(f"{{k:{spec}}}", examples, "in").names == {"k"}
    else:
        with pytest.raises(InputError, match=message):
            Template(f"{{k:{spec}}}", examples, "in")


def test_an_unbounded_value_never_shifts_the_columns():
    with pytest.raises(TooWideError, match=r"\{k:6.3f\} is 123.000"):
        Template("{k:6.3f}", {"k": [1.0]}, "in").fill({"k": 123.0})
