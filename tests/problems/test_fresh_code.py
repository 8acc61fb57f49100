"""Each run in one process sees the user's files as they are now."""

import importlib
import pickle
import sys
from pathlib import Path

import pytest

import es_mpi
from es_mpi.problems.fresh_code import fresh_code
from es_mpi.problems.importing import import_callable

FUNCTION = """
import pickle
from pathlib import Path
import gain

DATA = float(Path(__file__).with_name("data.txt").read_text())

def f(x):
    pickle.dumps([f, gain.Gain()])  # as a pool of its own would
    return {"residuals": [x[0] - DATA * gain.Gain.k - 0]}
"""


def write(folder=".", data=5, k=1, shift=0):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "f.py").write_text(FUNCTION.replace("- 0", f"- {shift}"))
    Path(folder, "gain.py").write_text(f"class Gain:\n    k = {k}\n\ndef f(x):\n    return Gain.k\n")
    Path(folder, "data.txt").write_text(str(data))


def fit(out, function="f.py:f", **more):
    run = es_mpi.train({"problem": {"function": function, "start": [1.0], **more}}, out)
    return round(run.best.parameters[0], 6)


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    for name in ("f", "gain"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "how", [{}, {"function": "f:f"}, pytest.param({"on_error": "skip"}, marks=pytest.mark.slow)], ids=str
)
def test_new_data_a_new_helper_and_new_code_are_fitted_and_the_old_folder_is_refused(how):
    for wanted, files in {5: (5, 1, 0), 8: (8, 1, 0), 16: (8, 2, 0), 19: (8, 2, 3)}.items():
        write(".", *files)
        assert fit(str(wanted), **how) == wanted
    with pytest.raises(es_mpi.InputError, match="has changed"):
        fit("16", **how)


def test_each_folder_has_its_own_helper():
    write("a", k=1)
    write("b", k=2)
    assert [fit(f"out{at}", f"{folder}/f.py:f") for at, folder in enumerate("aba")] == [5, 10, 5]


@pytest.mark.parametrize("after_a_run", [False, True])
def test_the_script_keeps_the_module_that_it_imported_and_the_file_gets_a_new_one(monkeypatch, after_a_run):
    write()
    if after_a_run:
        fit("first")
    gain = importlib.import_module("gain")
    monkeypatch.setattr(sys.modules["__main__"], "Gain", gain.Gain, raising=False)
    write(k=20)
    assert fit("out") == 100
    assert type(pickle.loads(pickle.dumps(gain.Gain()))) is gain.Gain
    gain.Gain.k = 7
    assert es_mpi.train(gain.f, "object", {"problem.dim": 1, "stop.generations": 1}).best.value == 7


def test_within_a_run_a_file_is_one_module():
    write()
    with fresh_code():
        first = import_callable("f.py:f", "")
        assert import_callable("gain:Gain", "") is first.__globals__["gain"].Gain
        assert import_callable("f.py:f", "") is first
