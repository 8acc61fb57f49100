from pathlib import Path

import numpy as np
import pytest

import es_mpi
from es_mpi.problems.builtin_functions import FUNCTIONS
from tests.support import FIXTURES, assert_same_run


@pytest.mark.parametrize(
    ("name", "x", "value"),
    [
        ("sphere", [3, 4], -25),
        ("rosenbrock", [1, 1, 1], 0),
        ("rosenbrock", [-1.2, 1], -24.2),
        ("quadratic", [0.75, 0.5, 0.25], 3 / 8),
    ],
)
def test_built_in_functions_have_their_known_values(name, x, value):
    assert FUNCTIONS[name](np.array(x, float)) == pytest.approx(value)


@pytest.mark.parametrize(
    ("start", "expected"), [("2", [2, 2, 2]), ("[1, 2, 3.5]", [1, 2, 3.5]), ("'x.npy'", [0, 1, 2])]
)
def test_the_start_is_a_number_a_list_or_a_file_beside_the_settings(start, expected):
    Path("sub").mkdir()
    np.save("sub/x.npy", np.arange(3))
    Path("sub/own.py").write_text("def f(x): return -x @ x")
    Path("sub/run.toml").write_text(f"[problem]\nfunction = 'own.py:f'\ndim = 3\nstart = {start}")
    assert es_mpi.train("sub/run.toml", "out", {"stop.generations": 1}).params(0).tolist() == expected


def test_a_function_that_changes_its_argument_harms_nothing():
    for name in ("bowl", "vandal"):
        function = f"{FIXTURES}/objectives.py:{name}"
        es_mpi.train(
            "sphere", name, {"problem.function": function, "problem.start": 0, "stop.generations": 12}
        )
    assert_same_run("bowl", "vandal")


def test_a_function_that_returns_a_vector_is_named():
    with pytest.raises(es_mpi.InputError, match="vector must return one number"):
        es_mpi.train("sphere", "out", {"problem.function": f"{FIXTURES}/objectives.py:vector"})
