"""A resume repeats only the calls that were in flight, and reaches the bits of an undisturbed run."""

import random
import signal
import time
from collections import Counter
from pathlib import Path

import psutil
import pytest

import es_mpi
from es_mpi.storage import journal
from es_mpi.supervision import finished_work
from es_mpi.training import recorder
from tests.support import ES_MPI, assert_same_run, background, finish, kill_tree, mpirun, wait_until

OBJECTIVE = """
import os, time
from pathlib import Path

def f(x, seed):
    if os.environ.get("COUNTED"):
        with open("calls", "a") as calls:
            calls.write(f"{x.tobytes().hex()} {seed}\\n")
        time.sleep(float(os.environ["COUNTED"]))
    if Path("broken").exists() and x[0] > float(Path("broken").read_text()):
        raise ZeroDivisionError
    return -(x - 1) @ (x - 1)
"""
ENVIRONMENT = """
import os, signal
from pathlib import Path
from tests.fixtures.environments import Match

class Counted(Match):
    def reset(self, *, seed=None, options=None):
        if seed is not None and seed >= 2**29 and Path("resets").exists():
            Path("resets").write_text(Path("resets").read_text() + ".")
            if Path("resets").read_text() == "." * int(os.environ["STOP_AT"]):
                signal.raise_signal(signal.SIGUSR1)
        return super().reset(seed=seed)

    def step(self, action):
        return *super().step(action)[:4], {"target": self.target}
"""
SETTINGS = {"problem.dim": 3, "search.method": "ars", "search.directions": 10, "stop.generations": 2}


def calls():
    return Path("calls").read_text().splitlines() if Path("calls").exists() else []


@pytest.fixture
def train(monkeypatch):
    Path("counted.py").write_text(OBJECTIVE)
    monkeypatch.setenv("COUNTED", "0")
    return lambda out="out", **more: es_mpi.train(
        {"problem.function": "counted.py:f"}, out, SETTINGS | {f"problem.{key}": more[key] for key in more}
    )


def test_after_an_error_finished_calls_are_not_made_again(train):
    Path("broken").write_text("0.03")
    with pytest.raises(ZeroDivisionError):
        train()
    before = calls()
    assert len(before) > 3
    Path("broken").unlink()
    train()
    *check, raised = [call for call, count in Counter(calls()).items() if count > 1]
    assert raised == before[-1]
    assert len(check) <= 2  # of the start for noise, and of whether the problem has changed
    train("undisturbed")
    assert_same_run("out", "undisturbed")
    assert not Path("out", journal.NAME).exists()


def test_a_journal_whose_log_is_gone_is_not_believed(train):
    Path("broken").write_text("0.03")
    with pytest.raises(ZeroDivisionError):
        train()
    before = calls()
    for path in ("broken", "out/run.h5"):
        Path(path).unlink()
    train()
    assert calls()[len(before) : 2 * len(before)] == before


def test_failures_that_ended_the_run_are_tried_again(train, monkeypatch):
    monkeypatch.setattr(finished_work, "WRITE_SECONDS", 0)
    monkeypatch.setattr(finished_work, "WRITES_PER_SECOND", 1e9)
    Path("broken").write_text("-9")
    with pytest.raises(es_mpi.RunError, match="every one of the 20 samples of generation 1 failed"):
        train(on_error="skip")
    assert journal.count(journal.read(Path("out"))) == 0
    Path("broken").unlink()
    assert not train(on_error="skip").history["failed"].any()


@pytest.mark.parametrize("stop_at", [9, 20])
def test_episodes_are_kept_with_their_observations_and_metrics(monkeypatch, stop_at):
    Path("counted_env.py").write_text(ENVIRONMENT)
    monkeypatch.setenv("STOP_AT", "0")
    settings = {"search.directions": 4, "eval.episodes": 5, "eval.every": 1, "stop.generations": 3}

    def resets_in(out):
        Path("resets").write_text("")
        try:
            es_mpi.train("counted_env.py:Counted", out, settings)
        except SystemExit:
            for path in Path(out, journal.NAME).iterdir():  # as a kill in mid-write leaves it
                path.write_text(path.read_text() + '\n{"key": "3')
            monkeypatch.setenv("STOP_AT", "0")
            es_mpi.train("counted_env.py:Counted", out, settings)
        return len(Path("resets").read_text())

    undisturbed = resets_in("undisturbed")
    monkeypatch.setenv("STOP_AT", str(stop_at))
    assert resets_in("out") <= undisturbed + 2  # the one in flight, and the check for a changed problem
    assert len(es_mpi.load("out").log.launches) == 2
    assert_same_run("out", "undisturbed")


@pytest.mark.slow
def test_kills_and_signals_repeat_at_most_two_slow_calls_a_rank(train, capsys):
    settings = SETTINGS | {"search.directions": 6, "stop.generations": 3, "problem.function": "counted.py:f"}
    Path("run.toml").write_text("\n".join(f"{key} = {value!r}" for key, value in settings.items()))
    command, chance, repeats = [*ES_MPI, "train", "run.toml", "--out", "out"], random.Random(0), []
    for number in [signal.SIGKILL, signal.SIGTERM] * 5:
        earlier = calls()
        with background([*mpirun(2), *command], env={"COUNTED": "2"}) as job:
            wait_until(lambda earlier=earlier: set(calls()) - set(earlier), 120)  # past its checks
            time.sleep(chance.uniform(0.1, 2.5))
            if number == signal.SIGKILL:
                kill_tree(job)
            else:
                ranks = [
                    each
                    for each in psutil.Process(job.pid).children(recursive=True)
                    if "train" in each.cmdline()
                ]
                ranks[-1].send_signal(number)
                finish(job, 75)
        repeats.append(len(set(calls()[len(earlier) :]) & set(earlier)))
    earlier = calls()
    es_mpi.train("run.toml", "out")
    repeats.append(len(set(calls()[len(earlier) :]) & set(earlier)))
    with capsys.disabled():
        print(f"\ncalls repeated after each of ten stops: {repeats[1:]}, of {len(set(earlier))} begun")
    assert max(repeats) <= 2 * 2
    assert len(set(earlier)) > 12  # so the stops fell in more than one generation
    es_mpi.train("run.toml", "undisturbed")
    assert_same_run("out", "undisturbed")


def test_the_journal_lets_go_of_generations_that_the_log_holds(monkeypatch):
    monkeypatch.setattr(finished_work, "WRITE_SECONDS", 0)
    monkeypatch.setattr(finished_work, "WRITES_PER_SECOND", 1e9)
    held = []

    def stop_after_three(progress):
        held.append({entry["generation"] for entry in journal.read(Path("out"))})
        return progress.generation == 3

    monkeypatch.setattr(recorder, "MIN_SAVE_INTERVAL", recorder.MAX_SAVE_INTERVAL)
    es_mpi.train("sphere", "out", {"search.method": "ars"}, callback=stop_after_three)
    assert held[-1] >= {0, 1, 2}
    assert all(entry["generation"] == 3 for entry in journal.read(Path("out")))
