"""`train --sweep`, with real processes."""

import os
import signal
import textwrap
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import es_mpi
from es_mpi.cli.pool import spread
from tests.analysis.helpers import command, status
from tests.support import ES_MPI, assert_same_run, background, cli, finish, generations, wait_until

OBJECTIVE = """
    import os, pathlib, time

    def value(x, mode="fine"):
        if mode == "crash" and not pathlib.Path("mended").exists():
            os.abort()
        if mode == "raise":
            raise ValueError("too stiff")
        is_trial = not pathlib.Path("runs/seed=0/run.h5").exists()
        while mode == "wait" and not is_trial and not pathlib.Path("go").exists():
            pathlib.Path(f"waiting-{os.getpid()}").touch()
            time.sleep(0.05)
        return -float(x @ x)
"""
TRAIN = ["train", "run.toml", "--out", "runs"]


@pytest.fixture(autouse=True)
def _files(_in_own_folder):
    Path("objective.py").write_text(textwrap.dedent(OBJECTIVE))
    Path("run.toml").write_text(
        'stop.generations = 3\n[problem]\nfunction = "objective.py:value"\ndim = 2\nstart = 1.0\n'
    )


@given(st.integers(1, 300), st.integers(1, 64))
def test_the_first_runs_share_the_cores_so_that_the_rest_fill_whole_rounds(runs, cores):
    shares = [ranks for ranks, _ in spread(runs, [cores])]
    first = runs % cores
    assert shares[first:] == [1] * (runs - first)
    assert not first or cores - first < sum(shares[:first]) <= cores


def test_a_run_that_fails_is_named_with_its_error_and_the_other_finishes():
    output = cli(*TRAIN, "--sweep", "problem.kwargs.mode=raise,fine", "-n", 1, status=1).stdout
    assert "problem.kwargs.mode=raise: failed: ValueError: too stiff" in output
    assert generations("runs/problem.kwargs.mode=fine") == 3


@pytest.mark.slow
@pytest.mark.launcher
def test_a_sweep_survives_a_run_that_crashes_and_retries_only_that_one():
    words = [*TRAIN, "--sweep", "problem.kwargs.mode=fine,crash,other", "seed=5", "--cores", 2]
    output = cli(*words, status=1).stdout
    assert "problem.kwargs.mode=crash: failed" in output
    assert "2 finished, 1 failed" in output
    rows = {row["settings"]["problem.kwargs.mode"]: row for row in status("runs").values()}
    assert [(rows[mode]["state"], rows[mode]["ranks"]) for mode in ("fine", "other")] == [
        ("finished", 2),
        ("finished", 1),
    ]
    es_mpi.train("run.toml", "alone", {"seed": 5})
    assert_same_run("alone", "runs/problem.kwargs.mode=fine")

    Path("mended").touch()
    assert "2 of the 3 runs have finished\ntraining 1 run" in cli(*words, "-n", 1).stdout
    assert_same_run("alone", "runs/problem.kwargs.mode=crash")


@pytest.mark.slow
def test_a_sweep_fills_its_cores_stops_on_a_signal_and_resumes():
    words = [*TRAIN, "--sweep", "seed=0,1,2", "problem.kwargs.mode=wait", "--cores", 2, "-n", 1]
    with background([*ES_MPI, *words]) as process:
        wait_until(lambda: len(list(Path().glob("waiting-*"))) == 2)
        process.send_signal(signal.SIGTERM)
        assert "3 unfinished" in finish(process, 75).stdout
    assert sorted(path.name for path in Path("runs").iterdir()) == ["seed=0", "seed=1"]
    Path("go").touch()
    cli(*words)
    assert [generations(f"runs/seed={seed}") for seed in range(3)] == [3, 3, 3]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--sweep", "search.sigma=0.1,-1"], "search.sigma=-1: search.sigma must be greater than 0"),
        (["--sweep", "seed=0,1", "problem.function=gone.py:value"], "no such file"),
    ],
)
def test_bad_input_is_refused_once_before_any_run_starts(words, message):
    with pytest.raises(es_mpi.InputError, match=message):
        command(*TRAIN, *words)
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_finished_run_of_a_sweep_is_refused_once_its_function_has_changed():
    cli(*TRAIN, "--sweep", "seed=0", "-n", 1)
    Path("objective.py").write_text("def value(x):\n    return 0.5 - x @ x")
    assert "seed=0: failed: the problem has changed" in cli(*TRAIN, "--sweep", "seed=0", status=1).stdout


@pytest.mark.slow
def test_a_killed_sweeps_runs_save_and_stop_and_the_same_command_goes_on():
    words = [*TRAIN, "--sweep", "seed=0", "problem.kwargs.mode=wait", "-n", 1]
    with background([*ES_MPI, *words]) as process:
        wait_until(lambda: list(Path().glob("waiting-*")))
        process.kill()
        process.wait()
    try:
        wait_until(lambda: es_mpi.load("runs/seed=0").log.launches[-1]["status"] == "stopped", 15)
    finally:
        Path("go").touch()
    assert "1 finished" in cli(*words).stdout


@pytest.mark.slow
@pytest.mark.launcher
def test_a_sweep_under_nohup_outlasts_its_terminal():
    words = [*TRAIN, "--sweep", "seed=0", "problem.kwargs.mode=wait", "-n", 2]
    with background(["nohup", *ES_MPI, *words], start_new_session=True) as process:
        wait_until(lambda: list(Path().glob("waiting-*")))
        os.killpg(process.pid, signal.SIGHUP)
        time.sleep(1)
        Path("go").touch()
        assert "1 finished" in finish(process).stdout
