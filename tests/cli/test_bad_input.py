"""Each refusal is one line that names the cause, with exit status 2 and nothing written."""

import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import es_mpi
from tests.support import FIXTURES, cli, contents, generations

OBJECTIVES = f"{FIXTURES}/objectives.py"


@pytest.fixture(autouse=True)
def _files():
    Path("broken.toml").write_text("[problem\nenv = 3")
    Path("wide.toml").write_text("seed = 1", encoding="utf-16")
    Path("typo.py").write_text("import nump")
    np.save("pickled.npy", np.array([{}]))
    np.save("holed.npy", np.array([0.0, np.nan]))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("Hopper-v5 search.sigam=1 --out out", "unknown setting search.sigam"),
        ("Hoper-v5 --out out", "unknown environment Hoper-v5 (did you mean Hopper-v5?)"),
        ("broken.toml --out out", "broken.toml: broken TOML"),
        ("sphere --out broken.toml/out", "cannot write in broken.toml/out"),
        ("Hopper-v5 policy.hidden=[1000000,1000000] --out out", "the policy is too large"),
        ("sphere", "Missing option '--out'"),
    ],
)
@pytest.mark.slow
def test_a_refusal_is_said_once_for_all_ranks(arguments, cause):
    before = sorted(Path().iterdir())
    result = cli("train", *arguments.split(), ranks=3, status=2)
    assert [cause in line for line in result.stderr.splitlines() if line.startswith("error")] == [True]
    assert "Traceback" not in result.stderr
    assert sorted(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("source", "overrides", "cause"),
    [
        ("missing.toml", {}, "missing.toml: No such file"),
        ("wide.toml", {}, "wide.toml: not UTF-8"),
        ("ars/Hoper-v5", {}, "did you mean ars/Hopper-v5?"),
        ("Hopper", {}, "did you mean Hopper-v5?"),
        ("Hopper-v5", {"problem.kwargs.gravity": 3}, "gravity"),
        ("Hopper-v5", {"problem.kwargs.ctrl_cost_weight": "low"}, "problem.kwargs"),
        ("Hopper-v5", {"problem.kwargs.xml_file": "./none.xml"}, "none.xml"),
        ("Hopper-v5", {"search.directions": 10**12}, "search.directions is too large"),
        ("Hopper-v5", {"eval.episodes": 10**12}, "eval.episodes is too large"),
        ("Hopper-v5", {"stop.reward": 1, "eval.every": 0}, "eval.every = 0"),
        ("sphere", {"problem.dim": 10**12}, "problem.dim is too large"),
        ("sphere", {"policy.hidden": [3]}, "policy settings do not apply"),
        ("sphere", {"problem.function": "spere"}, "did you mean sphere?"),
        ("sphere", {"problem.function": "none.py:f"}, "no such file"),
        ("sphere", {"problem.function": "typo.py:f"}, "No module named 'nump'"),
        ("sphere", {"problem.function": f"{OBJECTIVES}:bwl"}, "did you mean bowl?"),
        ("sphere", {"problem.kwargs.radius": 2}, "radius"),
        ("sphere", {"problem.start": [1, 2]}, "problem.start has 2 values, and problem.dim is 20"),
        ("sphere", {"problem.start": "none.npy"}, "none.npy"),
        ("sphere", {"problem.start": "pickled.npy"}, "pickled.npy"),
        ("sphere", {"problem.start": "holed.npy"}, "NaN"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(source, overrides, cause):
    with pytest.raises(es_mpi.InputError) as refusal:
        es_mpi.train(source, "out", overrides)
    assert cause in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert not Path("out").exists()


def test_another_run_in_the_folder_is_refused_with_the_keys_that_differ():
    es_mpi.train("sphere", "out", {"stop.generations": 2})
    before = contents("out")
    result = cli("train", "sphere", "seed=4", "search.sigma=0.5", "--out", "out", ranks=2, status=2)
    assert result.stderr.count("seed (0 there, 4 here), search.sigma (0.03 there, 0.5 here).") == 1
    assert contents("out") == before


def test_a_changed_start_file_is_another_run():
    for value in (1.0, 2.0):
        np.save("start.npy", np.full(20, value))
        if value == 1.0:
            es_mpi.train("sphere", "out", {"problem.start": "start.npy", "stop.generations": 1})
    with pytest.raises(es_mpi.InputError, match="began from other parameters"):
        es_mpi.train("sphere", "out", {"problem.start": "start.npy", "stop.generations": 2})


def cut_short(path):
    path.write_bytes(path.read_bytes()[:5000])


def make_foreign(path):
    h5py.File(path, "w").close()


def make_newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99


def change_params(path):
    with h5py.File(path, "r+") as file:
        file["params"][0] = 5


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (cut_short, "truncated"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("notes"), "not a run log"),
        (make_foreign, "not an es-mpi run log"),
        (make_newer, "log format 99"),
        (change_params, "is damaged"),
    ],
)
def test_a_file_that_is_not_a_sound_log_is_named_and_never_overwritten(damage, cause):
    es_mpi.train("sphere", "out", {"stop.generations": 2})
    damage(Path("out/run.h5"))
    before = contents("out")
    with pytest.raises(es_mpi.InputError, match=cause):
        es_mpi.train("sphere", "out")
    assert contents("out") == before


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("raises_on_last_rank", ["in raises_on_last_rank", "ZeroDivisionError: the simulator broke"]),
        ("exits_on_last_rank", ["a call asked to exit, with SystemExit(0)", "The call was at x ="]),
    ],
)
def test_an_exception_on_one_rank_ends_them_all_with_its_traceback(function, words):
    arguments = ["train", "sphere", f"problem.function={OBJECTIVES}:{function}", "--out", "out"]
    result = cli(*arguments, ranks=3, status=None)
    assert time.time() - Path("out/run.h5").stat().st_mtime < 10
    assert result.returncode not in (0, 2, 75)
    for part in ("rank 2", *words):
        assert part in result.stderr


def test_a_generation_with_no_finite_reward_is_one_error():
    function = [f"problem.function={OBJECTIVES}:holed", "problem.start=0.0000035", "search.sigma=1e-12"]
    result = cli("train", "sphere", *function, "--out", "out", ranks=2, status=1)
    assert result.stderr.count("error: generation 1 has no finite reward") == 1
    assert generations("out") == 0
