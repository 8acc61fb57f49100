"""Early stops take seconds, however long the generation, and lose nothing."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

import es_mpi
from tests import faulty_runs as faulty
from tests.support import background, execute, finish, generations, mpirun, read, wait_until

PROMPT = 30
"""Seconds. The episodes under way would take 600."""


@pytest.mark.slow
@pytest.mark.launcher
@pytest.mark.parametrize(
    ("number", "env"), [(signal.SIGUSR1, {}), (signal.SIGTERM, {"MPIR_CVAR_NUM_CLIQUES": "3"})]
)
def test_a_signal_to_one_rank_stops_another_in_mid_episode(number, env):
    with faulty.start("sleep", ranks=3, on_rank=1, **env) as job:
        sleeper = psutil.Process(faulty.wait_for_fault())
        other = max(set(sleeper.parent().children()) - {sleeper}, key=lambda process: process.pid)
        other.send_signal(number)
        assert finish(job, 75, PROMPT).stdout.count(f"stopped ({number.name})") == 1
    assert generations("out") > 3
    assert (faulty.last_launch()["status"], faulty.last_launch()["reason"]) == ("stopped", number.name)
    faulty.assert_resumes_to_the_undisturbed_run()


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [0, pytest.param(2, marks=pytest.mark.launcher)])
def test_native_code_cannot_hold_up_a_stop(ranks):
    with faulty.start("deaf", ranks, on_rank=0) as job:
        os.kill(faulty.wait_for_fault(), signal.SIGUSR1)
        finish(job, 75, PROMPT)
    assert faulty.last_launch()["status"] == "stopped"
    assert generations("out") > 2


@pytest.mark.parametrize("ranks", [0, pytest.param(2, marks=[pytest.mark.slow, pytest.mark.launcher])])
def test_a_start_up_that_hangs_is_stopped_by_a_signal(ranks):
    Path("slow.py").write_text("import os, time\nos.kill(os.getpid(), 15)\ntime.sleep(600)")
    with background([*mpirun(ranks), *faulty.TRAIN, "problem.function=slow.py:f"]) as job:
        assert finish(job, 75, PROMPT).stdout.count("stopped (SIGTERM) during start-up") == 1
    assert not Path("out").exists()


def test_a_trial_call_that_hangs_is_ended_by_the_watchdog(monkeypatch):
    monkeypatch.setenv("ES_MPI_WATCHDOG", "0.02")
    settings = {"problem.command": ["sleep", "600", "{a}"], "problem.parameters.a": {"lower": 0, "upper": 1}}
    with pytest.raises(es_mpi.RunError, match="start-up has not ended in 1 s"):
        es_mpi.train(settings, "out")
    assert "sleep" not in [child.name() for child in psutil.Process().children(recursive=True)]


@pytest.mark.slow
def test_finished_generations_are_saved_while_a_long_one_goes_on():
    with faulty.start("sleep", ranks=0, on_rank=0):
        faulty.wait_for_fault()
        # 29 samples, 8 to a generation, after the 6 calls at the start
        assert wait_until(lambda: generations("out"), 120) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("after", "status", "words"), [(30, 75, "stopped (deadline)"), (0, 1, "does not fit")]
)
def test_the_run_stops_before_the_jobs_deadline(after, status, words):
    end = int(time.time()) + 21
    with faulty.start("sleep", ranks=0, on_rank=0, AFTER=str(after), SLURM_JOB_END_TIME=str(end)) as job:
        result = finish(job, status)
    assert time.time() < end
    assert words in result.stdout + result.stderr


def test_ending_a_worker_that_the_objective_forked_does_not_stop_the_run():
    def objective(x):
        worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        worker.start()
        worker.terminate()
        worker.join(PROMPT)
        worker.kill()
        return worker.exitcode

    es_mpi.train(objective, "out", {"problem.dim": 1, "search.directions": 2, "stop.generations": 2})
    assert read("out", "samples/reward").tolist() == [[[-signal.SIGTERM] * 2] * 2] * 2


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("output", ["closed pipe", "full disk"])
@pytest.mark.slow
def test_output_that_nothing_takes_does_not_end_the_run(output, ranks):
    Path("chatty.py").write_text("def f(x):\n    print('x' * 1000, flush=True)\n    return -x @ x\n")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe, Path("/dev/full").open("wb") as full:
        train = [*faulty.TRAIN, "problem.function=chatty.py:f", "-n", ranks]
        execute(train, stdout=pipe if output == "closed pipe" else full)
    assert faulty.last_launch()["status"] == "finished"


@pytest.mark.parametrize(("prefix", "status"), [([], 75), (["nohup"], 0)])
@pytest.mark.slow
def test_a_closed_terminal_stops_the_run_cleanly_unless_under_nohup(prefix, status):
    execute([*prefix, *faulty.TRAIN], status, env={"FAULT": "hang up", "FAULTY_RANK": "0"})
    assert faulty.last_launch()["reason"] == ("SIGHUP" if status else "stop.generations")


@pytest.mark.slow
@pytest.mark.launcher
def test_without_threads_in_mpi_a_signal_to_one_rank_still_stops_all():
    with faulty.start("sleep", ranks=2, on_rank=1, MPI4PY_RC_THREAD_LEVEL="funneled") as job:
        os.kill(faulty.wait_for_fault(), signal.SIGUSR1)
        finish(job, 75, PROMPT)
    faulty.assert_resumes_to_the_undisturbed_run()
