import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from operator import methodcaller
from pathlib import Path

import numpy as np
import psutil
import pytest

from es_mpi import RunError
from es_mpi.isolation.worker import CallError, Worker
from tests.support import wait_until


class Simulator:
    def __init__(self):
        self.calls = 0

    def count(self):
        self.calls += 1
        return self.calls

    def pid(self):
        return os.getpid()

    def draw(self):
        return np.random.random()  # noqa: NPY002

    def fail(self, how):
        """Leaves an orphan in a session of its own, and a fork that holds the worker's pipe."""
        subprocess.run("sleep 600 & echo $! > pids", shell=True, start_new_session=True, check=True)
        if not (fork := os.fork()):
            time.sleep(600)
        Path("pids").write_text(f"{Path('pids').read_text()} {fork} {os.getpid()}")
        {
            "segfault": lambda: ctypes.string_at(8),
            "hang": lambda: ctypes.PyDLL(None).sleep(600),
            "sys.exit": lambda: sys.exit(0),
            "os._exit": lambda: os._exit(3),
        }[how]()


@pytest.fixture
def worker():
    with closing(Worker(Simulator)) as started:
        yield started


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("segfault", "crashed: Segmentation fault"),
        ("hang", "timed out after 1.5 s"),
        ("sys.exit", "exited with status 0"),
        ("os._exit", "exited with status 3"),
    ],
)
def test_a_failed_call_ends_all_that_it_started_and_the_next_gets_a_new_worker(worker, how, reason):
    assert [worker.call(methodcaller("count")) for _ in range(2)] == [1, 2]
    with pytest.raises(CallError, match=reason):
        worker.call(methodcaller("fail", how), timeout=1.5 if how == "hang" else None)
    assert [psutil.pid_exists(int(pid)) for pid in Path("pids").read_text().split()] == [False] * 3
    assert worker.call(methodcaller("count")) == 1


def test_an_exception_keeps_the_worker(worker):
    worker.call(methodcaller("count"))
    with pytest.raises(CallError, match="raised AttributeError") as raised:
        worker.call(methodcaller("missing"))
    assert "Traceback" in raised.value.details
    assert worker.call(methodcaller("count")) == 2


def test_a_death_between_calls_fails_neither_and_the_new_worker_draws_new_numbers(worker):
    first, pid = worker.call(methodcaller("draw")), worker.call(methodcaller("pid"))
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: worker._control.poll())
    assert worker.call(methodcaller("draw")) != first


def test_the_time_to_build_is_not_a_calls_time():
    with closing(Worker(lambda: time.sleep(1.2) or Simulator())) as slow:
        assert slow.call(methodcaller("count"), timeout=1.0) == 1


def test_a_killed_keeper_is_an_error_and_takes_its_worker_along(worker):
    process = psutil.Process(worker.call(methodcaller("pid")))
    process.parent().kill()
    wait_until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    with pytest.raises(RunError, match="was killed"):
        worker.call(methodcaller("count"))
