"""No fault hangs a job or damages its log."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import es_mpi
from es_mpi.storage import lock
from tests import faulty_runs as faulty
from tests.support import (
    ES_MPI,
    FIXTURES,
    ROOT,
    assert_same_run,
    cli,
    execute,
    finish,
    generations,
    is_mpich,
    kill_tree,
    mpirun,
    read,
)

HOST = socket.gethostname()
QUICK = {"ES_MPI_WATCHDOG": "0.5", "AFTER": "131"}


def errors(result):
    return [line for line in result.stderr.splitlines() if line.startswith("error")]


@pytest.mark.slow
@pytest.mark.launcher
@pytest.mark.parametrize("fault", ["raise", "kill", "crash"])
def test_a_rank_that_dies_ends_the_job_and_the_run_resumes(fault):
    with faulty.start(fault, ranks=2, on_rank=1) as job:
        faulty.wait_for_fault()
        result = finish(job, status=None, timeout=10)
    assert result.returncode not in (0, 2, 75)
    if fault == "raise":
        assert faulty.last_launch()["reason"] == f"rank 1 ({HOST}): ZeroDivisionError: division by zero"
    faulty.assert_resumes_to_the_undisturbed_run()


def test_one_traceback_is_printed_when_every_rank_raises():
    Path("own.py").write_text("def f(x):\n    assert not x.any(), 'only the start works'\n    return 0.5")
    result = cli("train", "own.py:f", "problem.dim=3", "--out", "out", ranks=3, status=1)
    assert result.stderr.count("Traceback") == 1


@pytest.mark.parametrize(
    ("fault", "ranks", "rank"),
    [
        ("loop", 0, 0),
        pytest.param("hog", 0, 0, marks=pytest.mark.slow),
        pytest.param("loop", 2, 1, marks=pytest.mark.slow),
        pytest.param("freeze", 2, 1, marks=[pytest.mark.launcher, pytest.mark.slow]),
        pytest.param("hog", 3, 0, marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_the_watchdog_names_the_rank_host_and_seed_index(fault, ranks, rank):
    with faulty.start(fault, ranks, rank, **QUICK) as job:
        faulty.wait_for_fault()
        result = finish(job, status=None, timeout=60)
    assert result.returncode not in (0, 2, 75)
    (message,) = errors(result)
    assert f"rank {rank} ({HOST})" in message
    if (fault, ranks) != ("hog", 0):  # alone and without Python's lock, it has only a fixed text
        index = faulty.seed_index_of_the_fault()
        assert re.search("unperturbed" if index is None else rf"seed index {index}\b", message)


@pytest.mark.slow
def test_the_watchdog_scales_to_the_runs_own_episodes():
    # Episodes of 0.25 s allow one of 3 s, though the least limit is 1 s.
    cue = {"ES_MPI_WATCHDOG": "1", "NAP": "0.25", "FAULT": "slow", "FAULTY_RANK": "1", "AFTER": "2"}
    execute([*mpirun(2), *faulty.TRAIN, "stop.generations=1"], env=cue)
    assert Path("fault").exists()


@pytest.mark.slow
def test_a_suspended_job_does_not_trip_the_watchdog():
    with faulty.start("freeze", ranks=0, on_rank=0, ES_MPI_WATCHDOG="2", NAP="0") as job:
        pid = faulty.wait_for_fault()
        time.sleep(7)
        os.kill(pid, signal.SIGCONT)
        finish(job)


def test_a_second_job_on_the_folder_is_refused_and_a_dead_one_blocks_nobody():
    with faulty.start("sleep", ranks=0, on_rank=0) as job:
        pid = faulty.wait_for_fault()
        shutil.copytree("out", "copy")
        assert (lock.in_use(Path("out")), lock.in_use(Path("copy"))) == (True, False)
        with pytest.raises(es_mpi.InputError, match=rf"another job \(process {pid} on "):
            es_mpi.train("sphere", "out", faulty.SETTINGS)
        es_mpi.train("sphere", "copy", faulty.SETTINGS)
        kill_tree(job)
    assert not lock.in_use(Path("out"))
    faulty.assert_resumes_to_the_undisturbed_run()


def test_a_job_that_stands_still_on_this_host_keeps_its_folder(monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.1)
    monkeypatch.setattr(lock, "LINGER_SECONDS", 1.0)
    with faulty.start("freeze", ranks=0, on_rank=0):
        faulty.wait_for_fault()
        with pytest.raises(es_mpi.InputError, match="another job"), lock.own_folder(Path("out")):
            pass


def test_a_lease_from_a_dead_host_runs_out_and_its_holder_may_not_write_again(monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.2)
    marker = Path("out", lock.LEASE_NAME)
    with lock.own_folder(Path("out")) as check:
        check()
        record = marker.read_text().replace(HOST, "elsewhere")
        marker.unlink()
        marker.write_text(record)
        assert lock.in_use(Path("out"))
        with lock.own_folder(Path("out")), pytest.raises(es_mpi.RunError, match="no longer holds"):
            check()


def with_small_disk(folder, size, script):
    """Run a shell script with a private file system of that size on the folder."""
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("no mount namespaces")
    return execute(
        [*unshare, "sh", "-c", f"mount -t tmpfs -o size={size} tmpfs {folder} && {script}"], status=None
    )


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [0, 2])
def test_a_disk_that_stays_full_is_a_clear_error_and_leaves_the_last_log(ranks):
    Path("disk").mkdir()
    impatient = "from es_mpi.storage import writer; writer.PATIENCE_SECONDS = 2; import es_mpi.__main__"
    train = [
        *mpirun(ranks),
        sys.executable,
        "-c",
        impatient,
        "train",
        "sphere",
        "search.directions=300",
        "--out",
        "disk/out",
    ]
    first, more = shlex.join([*train, "stop.generations=3"]), shlex.join([*train, "stop.generations=100000"])
    result = with_small_disk("disk", "1m", f"{first} && {more}; status=$?; cp -r disk/out kept; exit $status")
    assert result.returncode == 1
    assert ["No space left on device" in line for line in errors(result)] == [True]
    assert "Traceback" not in result.stderr
    assert generations("kept") >= 3
    assert not list(Path("kept").glob("*.tmp"))
    es_mpi.load("kept").replay.verify()


@pytest.mark.slow
def test_a_run_goes_on_after_its_disk_was_full_for_five_seconds():
    Path("disk").mkdir()
    train = shlex.join([*faulty.TRAIN, "--out", "disk/out"])
    script = f"""{{ FAULT=slow FAULTY_RANK=0 {train} >disk/output & }}
    until [ -e fault ]; do sleep 0.1; done
    cat /dev/zero >disk/filler; sleep 5; rm disk/filler
    wait $! && cp -r disk/out out"""
    assert with_small_disk("disk", "4m", script).returncode == 0
    es_mpi.train("sphere", "undisturbed", faulty.SETTINGS)
    assert_same_run("out", "undisturbed")


@pytest.mark.slow
@pytest.mark.launcher
@pytest.mark.parametrize("size", ["64k", "14m"])
def test_too_little_shared_memory_is_an_error_at_the_start(size):
    result = with_small_disk(
        "/dev/shm", size, shlex.join([*mpirun(2), *ES_MPI, "train", "sphere", "--out", "out"])
    )
    assert result.returncode == 2, result.stderr
    assert ["/dev/shm" in line for line in errors(result)] == [True]
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_killed_job_leaves_nothing_in_shared_memory():
    train = shlex.join([*mpirun(2), *faulty.TRAIN])
    result = with_small_disk("/dev/shm", "64m", f"FAULT=kill FAULTY_RANK=1 {train} >&2; ls /dev/shm")
    assert Path("fault").exists()
    assert "mpich" not in result.stdout


def test_separate_worlds_are_refused_with_the_flag_that_mends_them():
    result = cli("train", "sphere", "--out", "out", env={"SLURM_STEP_NUM_TASKS": "64"}, status=2)
    assert "64 separate programs" in result.stderr
    assert f"--mpi={'pmi2' if is_mpich() else 'pmix'}" in result.stderr
    assert not Path("out").exists()


def with_rank_1_changed(change, status):
    """Two ranks, each on a node of its own, of which the second runs this code first."""
    script = f"import numpy, sys\n{change}\nfrom es_mpi.cli.main import main\nmain()"
    train = ["train", "sphere", "--out", "out"]
    command = [*mpirun(1), *ES_MPI, *train, ":", "-n", "1", sys.executable, "-c", script, *train]
    (message,) = errors(execute(command, status, env={"MPIR_CVAR_NUM_CLIQUES": "2"}))
    return message


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("sys.argv.append('seed=5')", "differ in seed: 0 on rank 0"),
        ("numpy.__version__ += '99'", "differ in the version of numpy"),
        ("numpy.random.PCG64 = numpy.random.SFC64", "differ in the noise"),
    ],
)
def test_ranks_that_differ_are_found_at_the_start(change, cause):
    assert cause in with_rank_1_changed(change, status=2)
    assert not Path("out").exists()


def test_parameters_that_diverge_are_found_within_a_generation():
    change = """
from es_mpi import generation
advance = generation.advance
def drifting(*arguments):
    state = advance(*arguments)
    if state.generation == 5:
        state.params[3] = numpy.nextafter(state.params[3], 0)
    return state
generation.advance = drifting
"""
    assert re.search("rank 1 .* differ .* after generation 5", with_rank_1_changed(change, status=1))
    assert generations("out") == 5


@pytest.mark.slow
@pytest.mark.parametrize(("asked", "threads"), [([], 1), (["OMP_NUM_THREADS=2"], min(2, os.cpu_count()))])
def test_a_rank_keeps_to_one_thread_unless_told_otherwise(asked, threads):
    unset = [f"-u{name}" for name in os.environ if name.endswith("_NUM_THREADS")]
    settings = {"problem.function": f"{FIXTURES}/objectives.py:threads", "stop.generations": 1}
    command = [
        *ES_MPI,
        "train",
        "sphere",
        *(f"{key}={value}" for key, value in settings.items()),
        "--out",
        "command",
    ]
    script = [sys.executable, "-c", f"import numpy, es_mpi; es_mpi.train('sphere', 'python', {settings})"]
    for folder, words in (("command", command), ("python", script)):
        execute(["env", *unset, *asked, *words])
        assert set(read(folder, "samples/reward").flat) == {threads}


@pytest.mark.slow
def test_ranks_start_together_on_a_cold_cache_and_on_none_that_can_be_written():
    shutil.copytree(ROOT / "es_mpi", "site/es_mpi", ignore=shutil.ignore_patterns("__pycache__"))
    site, train = (
        {"PYTHONPATH": str(Path("site").absolute())},
        ["train", "sphere", "stop.generations=3", "--out"],
    )
    cli(*train, "cold", ranks=4, env=site | {"NUMBA_CACHE_DIR": "cache"})
    assert list(Path("cache").rglob("*.nbc"))
    cli(*train, "warm", env=site | {"NUMBA_CACHE_DIR": "cache"})
    # A file in the folder's place cannot be written in, even by root.
    for folder in {path.parent for path in Path("site").rglob("*.py")}:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    cli(*train, "none", ranks=2, env=site | {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull})
    assert_same_run("cold", "warm")
    assert_same_run("cold", "none")
