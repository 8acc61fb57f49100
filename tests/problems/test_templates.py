import pytest

from es_mpi import InputError
from es_mpi.problems.templates import Template

VALUES = {"rate": 0.1 + 0.2, "n": 3, "k-1": 1e-5, "on": True, "word": "{rate}; $(ls)"}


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
    assert Template(text, VALUES, "in.txt").fill(VALUES) == filled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n{Rate}", r"in.txt, line 2: \{Rate\} is not one .*did you mean rate\?.*write \{\{Rate\}\}"),
        ("{rate:d}", r"in.txt: cannot fill in \{rate:d\}"),
    ],
)
def test_what_cannot_be_filled_in_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        Template(text, VALUES, "in.txt")
