"""`problem.on_error` and `problem.timeout`, and what a call may do to its process."""

import re
import shlex
import signal
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import es_mpi
from tests.fixtures import flaky
from tests.support import (
    ES_MPI,
    FIXTURES,
    assert_same_run,
    background,
    cli,
    datasets,
    execute,
    finish,
    generations,
    mpirun,
    read,
    wait_until,
)

FLAKY = FIXTURES / "flaky.py"
SLOW = pytest.mark.slow
SKIP = {"problem.on_error": "skip"}


def settings(function, dim=2, **kwargs):
    problem = {"problem.function": f"{FLAKY}:{function}", "problem.dim": dim, "problem.minimize": True}
    return problem | {f"problem.kwargs.{name}": value for name, value in kwargs.items()}


def train(given):
    """The command's words."""
    Path("run.toml").write_text(f"problem.function = '{given['problem.function']}'")
    return ["train", "run.toml", *(f"{key}={value}" for key, value in given.items()), "--out", "out"]


def survivors():
    def alive(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(alive, Path("pids").read_text().split()))


@pytest.fixture(autouse=True)
def _end_survivors(_in_own_folder):
    """A rank that the launcher kills cannot end its daemons."""
    yield
    for pid in survivors() if Path("pids").exists() else ():
        psutil.Process(int(pid)).kill()


def assert_same_search(first, second):
    ours, theirs = datasets(first), datasets(second)
    for path in ("params", "samples/failed", "samples/reward", "evaluations/reward"):
        np.testing.assert_array_equal(ours[path], theirs[path])


@SLOW
def test_skip_solves_a_sphere_that_raises_segfaults_and_hangs_and_leaves_no_process():
    goal = {"stop.reward": 1e-8, "search.surrogate": False}  # with it, too few calls meet a fault
    cli(*train(settings("sphere", 10) | SKIP | goal | {"problem.timeout": 1}), ranks=2, timeout=300)
    run = es_mpi.load("out")
    assert np.square(run.snapshot().params - 1).sum() <= goal["stop.reward"]
    assert survivors() == []

    reasons = {key[::2]: text for key, text in run.log.failure_reasons().items() if key[1] == "samples"}
    words = {"raise": "raised ZeroDivisionError", "segfault": "crashed: Segm", "hang": "timed out after 1 s"}
    faults = {
        (generation, index): flaky.fault_at(point)
        for generation in range(run.generations)
        for index, point in enumerate(run.replay.strategy.ask(run.replay.state(generation)))
        if flaky.fault_at(point)
    }
    assert set(faults.values()) == words.keys()
    assert reasons.keys() == faults.keys()
    assert all(reasons[key].startswith(words[fault]) for key, fault in faults.items())
    assert sorted(path.name for path in Path("out/failures").iterdir()) == list("12345")

    es_mpi.train(settings("holed_sphere", 10) | goal, "holed")
    assert_same_search("out", "holed")


def test_only_the_points_at_fault_fail_in_a_vectorized_call():
    short = {"stop.generations": 6, "search.method": "snes", "search.directions": 8, "problem.timeout": 0.2}
    es_mpi.train(settings("rows", 10) | SKIP | short | {"problem.vectorized": True}, "rows")
    es_mpi.train(settings("holed_sphere", 10) | short, "holed")
    assert 0 < read("rows", "samples/failed").mean() < 0.2
    assert_same_search("rows", "holed")


@pytest.mark.parametrize("fault", ["raise", "segfault"])
def test_an_environment_that_fails_trains_as_one_that_gives_nan(fault):
    given = {"problem.env": f"{FLAKY}:Slider", "search.directions": 4, "stop.generations": 3}
    given |= {"eval.episodes": 4, "problem.horizon": 5}
    run = es_mpi.train(given | SKIP | {"problem.kwargs.fault": fault}, "skipped")
    es_mpi.train(given, "nan")
    assert_same_search("skipped", "nan")
    assert read("skipped", "normalizer/mean") == read("nan", "normalizer/mean") != 0
    assert {group for _, group, _ in run.log.failure_reasons()} == {"samples", "evaluations"}


@SLOW
def test_a_fast_engine_gives_the_same_run_under_a_timeout():
    short = {"stop.generations": 2, "problem.engine": "simd"}
    runs = [es_mpi.train("CartPole-v1", str(limit), short | {"problem.timeout": limit}) for limit in (0, 60)]
    assert runs[1].log.launches[0]["engine"] == "simd"
    assert_same_run("0", "60")


def test_a_worker_that_replaces_a_crashed_one_runs_the_code_as_it_was_at_the_start():
    Path("edited.py").write_text(
        "import os, pathlib\n"
        "def f(x):\n"
        "    own = pathlib.Path(__file__)\n"
        "    if x[0] and 'os' in own.read_text():\n"
        "        own.write_text('def f(x): return 2.0')\n"
        "        os._exit(1)\n"
        "    return 1.0"
    )
    es_mpi.train({"problem.function": "edited.py:f", "problem.dim": 1, "stop.generations": 1} | SKIP, "out")
    assert np.nanmax(read("out", "samples/reward")) == 1
    assert Path("out/failures/1").exists()


def test_a_run_that_asks_for_neither_calls_in_its_own_process():
    calls = []
    es_mpi.minimize(lambda x: calls.append(x) or x @ x, [1.0], options={"stop.generations": 1})
    seen = len(calls)
    es_mpi.minimize(lambda x: calls.append(x) or x @ x, [1.0], options={"stop.generations": 1, **SKIP})
    assert len(calls) == seen > 0


def test_an_exception_stays_what_it_was_and_names_the_point_before_the_call_spoiled_it(monkeypatch):
    monkeypatch.setattr(flaky, "HOME", Path.cwd())
    with pytest.raises(ZeroDivisionError) as raised:
        es_mpi.minimize(flaky.cliff, [0.0, 0.0])
    assert f"x = {Path('points').read_text().strip()}" in raised.value.__notes__[0]


@pytest.mark.parametrize(
    ("fault", "ranks", "said"),
    [
        pytest.param("raise", 2, "ZeroDivisionError: division by zero", marks=[pytest.mark.launcher, SLOW]),
        pytest.param("sys.exit", 0, "a call asked to exit, with SystemExit(0)", marks=SLOW),
        ("os._exit", 0, "a call exited with status 0"),
        pytest.param("exit", 0, "a call ended the process", marks=SLOW),
        pytest.param("hang", 0, "a call timed out after 1 s", marks=SLOW),
        pytest.param("segfault", 2, "a call crashed: Segmentation fault", marks=[pytest.mark.launcher, SLOW]),
    ],
)
def test_stop_saves_the_run_and_gives_the_point_its_replay_and_the_setting_that_goes_on(fault, ranks, said):
    given = settings("cliff", fault=fault) | {"search.method": "snes", "search.sigma": 0.02}
    timeout = {"problem.timeout": 1} if fault == "hang" else {}
    message = cli(*train(given | timeout), ranks=ranks, status=1).stderr
    assert message.count(said) == message.count("problem.on_error=skip") == 1
    assert said in es_mpi.load("out").log.launches[-1]["reason"]
    point = re.search(r"x = (\[.*\])", message)[1]
    assert point in Path("points").read_text().splitlines()
    saved = generations("out")
    assert saved > 0

    if fault in ("raise", "segfault"):
        Path("points").unlink()
        replay = cli(*shlex.split(re.search("es-mpi (replay .*)", message)[1]), status=None)
        assert replay.returncode
        assert re.search(r'flaky.py", line \d+,? in cliff', replay.stderr)
        assert Path("points").read_text().strip() == point
    going_on = SKIP | {"problem.timeout": 0.5, "stop.generations": saved + 1}
    assert es_mpi.train(given | going_on, "out").log.failure_reasons()


@pytest.mark.parametrize(
    ("code", "isolated", "status"),
    [
        ("sys.exit(0)", False, 2),
        pytest.param("os._exit(0)", False, 1, marks=SLOW),
        pytest.param("os._exit(0)", True, 2, marks=SLOW),
    ],
)
def test_code_that_exits_as_it_is_loaded_is_no_success(code, isolated, status):
    Path("script.py").write_text(f"import os, sys\n{code}")
    given = {"problem.function": "script.py:f", "problem.dim": 1} | (SKIP if isolated else {})
    assert "the problem's code" in cli(*train(given), status=status).stderr


def test_a_function_that_always_fails_is_not_skipped_for_ever():
    with pytest.raises(es_mpi.RunError, match=r"every one of .* raised NameError"):
        es_mpi.minimize(lambda x: typo, [0.0], options=SKIP)  # noqa: F821


@pytest.mark.slow
def test_an_outage_ends_the_run_with_its_reason_and_a_resume_calls_again():
    def licensed(x):
        if Path("down").exists():
            time.sleep(0.3)  # slow enough for the journal
            raise ConnectionError("no licence")
        return x @ x

    given = SKIP | {"problem.dim": 1, "search.method": "ars", "search.directions": 3}
    es_mpi.train(licensed, "out", given | {"stop.generations": 1})
    given |= {"stop.generations": 3}
    with pytest.raises(
        es_mpi.RunError, match=r"generation 3 failed. The first raised ConnectionError: no lic"
    ):
        es_mpi.train(licensed, "out", given, callback=lambda progress: Path("down").touch())
    with pytest.raises(es_mpi.InputError, match=r"now fails \(it raised ConnectionError: no lic"):
        es_mpi.train(licensed, "out", given)
    Path("down").unlink()
    assert not es_mpi.train(licensed, "out", given).log.read("samples/failed").any()


@pytest.mark.parametrize(
    ("stop", "isolated", "ranks"),
    [
        (signal.SIGTERM, False, 0),
        pytest.param(signal.SIGKILL, True, 0, marks=SLOW),
        pytest.param(signal.SIGUSR1, False, 2, marks=[pytest.mark.launcher, SLOW]),
        pytest.param(signal.SIGUSR1, True, 2, marks=[pytest.mark.launcher, SLOW]),
    ],
)
def test_a_stop_leaves_no_child_of_the_objective_running(stop, isolated, ranks):
    given = settings("cliff", fault="wait") | (SKIP if isolated else {})
    with background([*mpirun(ranks), *ES_MPI, *train(given)]) as job:
        wait_until(Path("waiting").exists)
        assert survivors()
        job.send_signal(stop)
        finish(job, status=-stop if stop == signal.SIGKILL else 75)
    wait_until(lambda: not survivors(), 10)
    assert not es_mpi.load("out").log.failure_reasons()


@pytest.mark.launcher
@SLOW
@pytest.mark.parametrize("children", [0, 3])
def test_an_objective_on_two_ranks_may_start_mpi_in_a_child(children):
    launch = ["env", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe", *mpirun(children)]
    given = settings("through_mpi", launch=launch) | {"stop.generations": 1, "eval.every": 0}
    cli(*train(given | {"search.method": "ars", "search.directions": 1}), ranks=2)
    assert read("out", "samples/reward").ravel().tolist() == [children or 1] * 2


@SLOW
def test_a_script_gets_its_process_back_as_it_was():
    script = """
import os, es_mpi
from mpi4py import MPI
os.environ["PMI_KVS_NAME"] = "kept"
before = os._exit
seen = es_mpi.minimize(lambda x: "PMI_KVS_NAME" in os.environ, [0.0], options={"stop.generations": 1}).fun
assert (seen, os._exit, os.environ["PMI_KVS_NAME"]) == (0, before, "kept")
"""
    execute([sys.executable, "-c", script])
