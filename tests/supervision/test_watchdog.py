import time
from pathlib import Path

import pytest

import es_mpi
from es_mpi.parallel import mpi
from es_mpi.supervision.watchdog import LEAST_SECONDS, Watchdog
from tests import faulty_runs as faulty
from tests.support import execute, mpirun


@pytest.mark.parametrize(
    ("longest", "limit"), [(0, 7200), (0.001, 120), (0.4, 120), (2, 600), (6, 1800), (90, 1800), (600, 12000)]
)
def test_the_limit_is_that_of_the_manual(longest, limit):
    with mpi.join() as world:
        watchdog = Watchdog(world, LEAST_SECONDS)
        watchdog.hear(longest)
        assert watchdog.limit == limit


@pytest.mark.slow
def test_a_slow_sample_that_ended_one_launch_does_not_end_the_next(monkeypatch):
    def objective(x):
        points.append(x[0])
        if len(points) > 5 and x[0] == points[5]:
            time.sleep(3)
        return -x @ x

    points = []
    settings = {"problem.dim": 2, "search.method": "ars", "stop.generations": 1}
    monkeypatch.setenv("ES_MPI_WATCHDOG", "0.6")
    monkeypatch.setattr("es_mpi.supervision.watchdog.FACTOR", 0)  # so that a busy machine changes no limit
    monkeypatch.setattr("es_mpi.supervision.watchdog.TAIL_FACTOR", 0)
    with pytest.raises(es_mpi.RunError, match="has not ended in 1 s"):
        es_mpi.train(objective, "out", settings)
    assert es_mpi.train(objective, "out", settings).generations == 1


@pytest.mark.slow
def test_a_stalled_disk_is_not_taken_for_a_frozen_rank():
    """The second save is an overdue one, in a long generation. It stalls for longer than the limit."""
    Path("stalling.py").write_text("""
import itertools, os, time
from es_mpi.supervision import watchdog

watchdog.FACTOR = watchdog.TAIL_FACTOR = 0
saves, plain = itertools.count(1), os.fsync
def fsync(descriptor):
    if next(saves) == 2:
        time.sleep(6)
        open("stalled", "w").close()
    plain(descriptor)
os.fsync = fsync

calls = itertools.count()
def f(x):
    time.sleep(0.01 if next(calls) < 30 else 0.5)
    return -x @ x
""")
    train = [*faulty.TRAIN, "problem.function=stalling.py:f", "search.directions=25", "stop.generations=2"]
    execute([*mpirun(2), *train], env={"ES_MPI_WATCHDOG": "2"})
    assert Path("stalled").exists()
