"""Runs the product as its users do, and reads its logs with plain h5py."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from es_mpi.cli.mpiexec import find_mpiexec

ROOT = Path(__file__).parents[1]
FIXTURES = Path(__file__).with_name("fixtures")
ES_MPI = [sys.executable, "-m", "es_mpi"]
TIMEOUT = 120
# Taken before this process starts MPI, which may leave variables that mislead a launcher.
ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}
TIMES = ("seconds", "seconds_evaluating", "seconds_waiting", "seconds_rebuilding", "seconds_writing")


def mpirun(ranks):
    """The words that start a command on that many ranks: none for 0."""
    if not ranks:
        return []
    return [find_mpiexec() or pytest.skip("no mpiexec"), "-n", str(ranks)]


def is_mpich():
    return "HYDRA" in execute([*mpirun(1)[:1], "--version"]).stdout


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for member in [*parent.children(recursive=True), parent]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def background(command, env=None, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    words = [str(word) for word in command]
    with subprocess.Popen(words, env=ENVIRONMENT | (env or {}), text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_tree(process)


def finish(process, status=0, timeout=TIMEOUT):
    """Wait for it, and check its exit status unless that is None."""
    stdout, stderr = process.communicate(timeout=timeout)
    assert status is None or process.returncode == status, f"{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def execute(command, status=0, timeout=TIMEOUT, **options):
    with background(command, **options) as process:
        return finish(process, status, timeout)


def cli(*arguments, ranks=0, **options):
    return execute([*mpirun(ranks), *ES_MPI, *arguments], **options)


def shell(script, env=None):
    """The output of a manual's commands, run by bash."""
    command = f'es-mpi() {{ {shlex.join(ES_MPI)} "$@"; }}\n{script}'
    path = f"{Path(sys.executable).parent}:{ENVIRONMENT['PATH']}"
    return execute(["bash", "-ec", command], env={"PATH": path} | (env or {}), timeout=600).stdout


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return value


def read(folder, path):
    with h5py.File(Path(folder, "run.h5"), "r") as file:
        return file[path][()]


def generations(folder):
    return len(read(folder, "generations/steps")) if Path(folder, "run.h5").exists() else 0


def datasets(folder):
    found = {}

    def visit(path, item):
        if isinstance(item, h5py.Dataset):
            found[path] = item[()]

    with h5py.File(Path(folder, "run.h5"), "r") as file:
        file.visititems(visit)
    return found


def _was_extended(folder):
    with h5py.File(Path(folder, "run.h5"), "r") as file:
        launches = file["launches"]
        return any(launches[str(k)].attrs["status"] == "finished" for k in range(len(launches) - 1))


def _outcome(folder, extended):
    found = datasets(folder)
    if extended:
        on_schedule = ~found["evaluations/closing"]
        per_evaluation = [path for path in found if path.startswith(("evaluations/", "metrics/"))]
        found |= {path: found[path][on_schedule] for path in per_evaluation}
    left_out = ("launches", "best", "candidate", "confirmations", "calls") if extended else ("launches",)
    return {
        path: (np.shape(value), np.asarray(value).tobytes())
        for path, value in found.items()
        if not path.startswith(left_out) and not path.endswith(TIMES)
    }


def assert_same_run(first, second, but=()):
    """Every dataset but times and launches is the same, bit for bit.

    A run that was extended after it had finished also keeps what it measured at that earlier end.
    """
    extended = _was_extended(first) or _was_extended(second)
    ours, theirs = _outcome(first, extended), _outcome(second, extended)
    assert {"params", "samples/reward"} <= ours.keys()
    differing = [path for path in ours | theirs if ours.get(path) != theirs.get(path)]
    assert [path for path in differing if not path.startswith(but)] == []


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
