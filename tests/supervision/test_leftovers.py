"""What a run's programs inherit from it, and that none of them outlives it."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import es_mpi
from es_mpi.parallel import cgroups, launcher
from es_mpi.storage import journal, lock
from tests import faulty_runs as faulty
from tests.support import ES_MPI, background, execute, finish, is_mpich, mpirun, read, wait_until

PARENT = """
import multiprocessing, subprocess, time
from pathlib import Path

def f(x):
    fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    fork.start()
    programs = [subprocess.Popen(["sleep", "600"], start_new_session=each) for each in (False, True)]
    Path("pids").write_text(" ".join(str(each.pid) for each in (fork, *programs)))
    Path("started").touch()
    time.sleep(600)
"""
ONE_GENERATION = "stop.generations = 1\neval.every = 0\n[search]\nmethod = 'ars'\ndirections = 1\n"


def running(pids):
    found = []
    for pid in pids:
        try:
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                found.append(pid)
        except psutil.NoSuchProcess:
            pass
    return found


def values_of(script, *before, ranks=0, env=None):
    """What a shell script prints, as the command of a run."""
    Path("call.sh").write_text(script)
    problem = "[problem]\ncommand = ['sh', 'call.sh', '{a}']\nparameters.a = {lower = 0, upper = 1}"
    Path("run.toml").write_text(ONE_GENERATION + problem)
    execute([*before, *mpirun(ranks), *ES_MPI, "train", "run.toml", "--out", "out"], env=env)
    return set(read("out", "samples/reward").flat)


def test_a_killed_rank_takes_its_objectives_forks_and_programs_along():
    Path("parent.py").write_text(PARENT)
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with background([*ES_MPI, "train", "parent.py:f", "problem.dim=1", "--out", "out"], **silent) as job:
        wait_until(Path("started").exists)
        pids = Path("pids").read_text().split()
        assert len(running(pids)) == 3
        job.kill()
        try:
            wait_until(lambda: not running(pids), 10)
        finally:
            for pid in running(pids):
                os.kill(int(pid), signal.SIGKILL)


def test_a_helper_in_a_session_of_its_own_ends_with_its_call():
    script = f"""cd {Path.cwd()}; alive=0
for pid in $(cat pids); do [ -d /proc/$pid ] && alive=$((alive + 1)); done
setsid sh -c 'echo $$ >> pids; touch ready; exec sleep 60' &
until rm ready 2> /dev/null; do sleep 0.01; done
echo $alive"""
    assert values_of(script) == {0}
    assert len(Path("pids").read_text().split()) > 2


@pytest.mark.parametrize(
    ("asked", "ranks"),
    [("", 0), ("7", 0), pytest.param("", 2, marks=[pytest.mark.slow, pytest.mark.launcher])],
)
@pytest.mark.slow
def test_a_command_gets_a_thread_for_each_core_of_its_rank_unless_told_otherwise(asked, ranks):
    unset = [
        f"-u{name}" for name in os.environ if name.endswith("_NUM_THREADS") or name == "ES_MPI_THREAD_LIMITS"
    ]
    words = ["env", *unset, *([f"OMP_NUM_THREADS={asked}"] if asked else [])]
    share = max(1, launcher.usable_cores() // max(ranks, 1))
    assert values_of("echo $OMP_NUM_THREADS", *words, ranks=ranks) == {int(asked or share)}


@pytest.mark.slow
@pytest.mark.launcher
def test_the_solvers_of_a_commands_own_mpiexec_may_use_every_cpu_of_the_job():
    """SLURM sets that variable, with which MPICH's launcher would wait for a step of its own."""
    solver = f"{sys.executable} -S -c 'import os; print(len(os.sched_getaffinity(0)))'"
    script = f"test -z $HYDRA_BOOTSTRAP && {mpirun(1)[0]} -n 1 {solver}"
    outer = [*mpirun(2), *(["-launcher", "fork"] if is_mpich() else []), "env", "HYDRA_BOOTSTRAP=slurm"]
    assert values_of(script, *outer) == {len(os.sched_getaffinity(0))}


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}),
        ("4:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "300000", "cpu/job/cpu.cfs_period_us": "100000"}),
    ],
)
def test_a_cgroups_quota_limits_the_cores(monkeypatch, own, files):
    monkeypatch.setattr(cgroups, "OWN", Path("cgroup"))
    monkeypatch.setattr(cgroups, "ROOT", Path())
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    assert launcher.usable_cores() == 64
    for name, text in (files | {"cgroup": own}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    assert launcher.usable_cores() == 3


@pytest.mark.slow
def test_a_job_in_another_pid_namespace_leaves_a_live_jobs_folder_alone():
    container = ["unshare", *(["--map-root-user"] if os.geteuid() else []), "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*container, "true"], check=False).returncode:
        pytest.skip("no PID namespaces")
    with lock.own_folder(Path("out")) as check:
        with background([*container, *faulty.TRAIN]) as second:
            assert "another job" in finish(second, 2).stderr
        check()


def test_a_script_with_over_a_thousand_open_files_trains():
    script = """
import es_mpi, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
held = [open("/dev/null") for _ in range(1100)]
for on_error in ("stop", "skip"):
    es_mpi.train("sphere", on_error, {"stop.generations": 2, "problem.on_error": on_error})
"""
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[1] >= 2000
    execute([sys.executable, "-c", script])
    assert es_mpi.load("skip").generations == 2


def test_no_altered_byte_of_the_journal_is_believed():
    entries = [{"slots": [1, 2], "episodes": "00ff"}, {"slots": [3], "episodes": "a0"}]
    journal.append(Path(), 0, 0, entries)
    (path,) = Path(journal.NAME).iterdir()
    written = path.read_bytes()
    assert list(journal.read(Path())) == entries
    for place in range(len(written)):
        path.write_bytes(written[:place] + bytes([written[place] ^ 1]) + written[place + 1 :])
        assert list(journal.read(Path())) in ([], entries[:1], entries[1:])


def test_mpi_starts_with_forks_made_safe_for_libfabric():
    script = (
        "import es_mpi, os; print(es_mpi.minimize(lambda x: int(os.environ['FI_EFA_FORK_SAFE']), [0]).fun)"
    )
    assert float(execute(["env", "-uFI_EFA_FORK_SAFE", sys.executable, "-c", script]).stdout) == 1
