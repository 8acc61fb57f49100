import faulthandler
import json
import re
import shutil
import signal
import sys
from pathlib import Path

import h5py
import pytest

import es_mpi
from tests.analysis.helpers import command, edit, scored, status, train
from tests.support import (
    ES_MPI,
    FIXTURES,
    background,
    cli,
    contents,
    execute,
    generations,
    kill_tree,
    wait_until,
)

SLOW = [*ES_MPI, "train", "sphere", f"problem.function={FIXTURES}/objectives.py:bowl", "--out", "out"]


def test_the_figures_are_those_of_the_last_launch():
    train("out", generations=2, eval__every=1)
    train("out", generations=4, eval__every=1)
    times = {
        "generations/seconds": [50, 100, 104, 108],
        "launches/0@seconds": 100.0,
        "launches/1@seconds": 8.0,
    }
    config = es_mpi.load("out").log.config.replace("generations = 4", "generations = 10")
    ending = {"launches/1@status": "stopped", "launches/1@reason": "SIGUSR1", "launches/1@ranks": 100}
    edit("out", {**times, **ending, "/@config": config, "evaluations/mean": [1, 2, 12, 4, 5]})
    edit("out", {"best/reward": 9})  # the 12 was luck
    assert status("out")["out"] == {
        "run": "out",
        "state": "stopped",
        "reason": "SIGUSR1",
        "problem": "sphere",
        "ranks": 100,
        "generations": 4,
        "steps": 128,
        "seconds": 108,
        "core_hours": 0.25,
        "steps_per_second": 8,
        "seconds_left": 24,
        "last": 5,
        "best": 9,
        "seed": 0,
        "settings": {},
    }
    row = command("status", "out").splitlines()[1]
    assert " ".join(row.split()) == "out stopped 4 128 8 24s 5 9 SIGUSR1"


def test_json_has_no_nan():
    scored("out", [5, 1, 3, float("nan")], problem__minimize=True)
    row = json.loads(command("status", "out", "--json"), parse_constant=pytest.fail)[0]
    assert (row["best"], row["last"], row["seconds_left"]) == (1, None, None)


@pytest.mark.slow
def test_a_live_job_is_running_and_a_killed_one_has_failed():
    with background(SLOW, env={"NAP": "0.03"}) as job:
        wait_until(lambda: generations("out"), 120)
        assert status("out")["out"]["state"] == "running"
        assert status("out")["out"]["seconds_left"] > 30
        command("report", "out", "--out", "live.html")
        Path("copy").mkdir()
        shutil.copy("out/run.h5", "copy")
        assert "copy of a running job" in status("copy")["copy"]["reason"]
        kill_tree(job)
    assert status("out")["out"]["state"] == "failed"
    assert re.search(r"out +failed .* died\n", command("status", "out"))


def test_a_failed_run_says_why():
    with pytest.raises(es_mpi.RunError):
        train("out", "flat", problem__kwargs__value=float("inf"))
    assert re.search(r"out +failed .*\n\nout: generation 1 has no finite reward", command("status", "out"))


def test_runs_are_found_once_each_in_natural_order_through_links():
    train("runs/seed10")
    for name in ("runs/seed2", "runs/deep/er/σ=0.3", "runs/deep/er/σ=0.03", "elsewhere/far"):
        shutil.copytree("runs/seed10", name)
    Path("runs/linked").symlink_to("../elsewhere")
    Path("runs/deep/loop").symlink_to("..")
    shutil.copy("runs/seed2/run.h5", "copied.h5")
    assert list(status("runs", "runs/seed2", "copied.h5")) == [
        *("runs/deep/er/σ=0.03", "runs/deep/er/σ=0.3", "runs/linked/far", "runs/seed2", "runs/seed10"),
        "copied.h5",
    ]


@pytest.fixture
def among_bad_logs():
    train("runs/good")
    whole = Path("runs/good/run.h5").read_bytes()
    for name, data in {
        "empty": b"",
        "cut": whole[:9000],
        "text": b"notes",
        "holed": whole,
        "odd": whole,
    }.items():
        Path("runs", name).mkdir()
        Path("runs", name, "run.h5").write_bytes(data)
    Path("runs/foreign").mkdir()
    h5py.File("runs/foreign/run.h5", "w").close()
    with h5py.File("runs/holed/run.h5", "r+") as file:
        del file["generations/seconds"]
    edit("runs/odd", {"/@config": "future = 1"})
    Path("bare").mkdir()
    return {
        "runs/empty": "is empty",
        "runs/cut": "truncated",
        "runs/text": "not a run log",
        "runs/foreign": "not an es-mpi run log",
        "runs/holed": "is damaged",
        "runs/odd": "unknown setting future",
        "bare": "no run.h5 in bare",
        "nowhere": "No such file",
    }


def test_bad_logs_are_named_and_hide_no_other(among_bad_logs, capsys):
    places = ("runs", "bare", "nowhere")
    rows = status(*places)
    assert rows.pop("runs/good")["state"] == "finished"
    assert rows.keys() == among_bad_logs.keys()
    for name, cause in among_bad_logs.items():
        assert rows[name]["state"] == "unreadable"
        assert cause in rows[name]["reason"]
    for name, file in (("plot", "p.png"), ("report", "r.html")):
        assert "1 run" in command(name, *places, "--out", file)
        assert capsys.readouterr().err.count("warning: ") == len(among_bad_logs)
    assert "runs/empty/run.h5 is empty" in Path("r.html").read_text()


def test_with_no_readable_run_it_is_bad_input():
    assert re.fullmatch(r"error: cannot read nowhere: .*\n", cli("status", "nowhere", status=2).stderr)


def test_a_name_cannot_drive_the_terminal_or_break_a_file():
    train("out")
    Path("out").rename("[red]\x1b[2J\udcff$x$")
    assert "[red]?[2J?$x$ " in command("status", ".")
    command("report", ".", "--out", "r.html")
    assert "[red]?[2J?$x$" in Path("r.html").read_text()


def test_watch_waits_for_a_run_and_follows_it_until_interrupted():
    with background([*ES_MPI, "status", "out", "--watch", "--json", "--interval", "0.1"]) as watcher:
        assert json.loads(watcher.stdout.readline())[0]["state"] == "unreadable"
        train("out")
        wait_until(lambda: json.loads(watcher.stdout.readline())[0]["state"] == "finished")
        watcher.send_signal(signal.SIGINT)
        assert watcher.communicate()[1] == ""


@pytest.mark.slow
def test_analysis_needs_no_mpi_runs_no_code_of_the_log_and_changes_nothing():
    Path("mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')\n")
    es_mpi.train("mine.py:make", "out", {"stop.generations": 2, "eval.episodes": 1})
    Path("mine.py").write_text(Path("mine.py").read_text() + "open('ran', 'w')\n")
    before = contents("out")
    script = """
import os, sys
sys.modules["mpi4py"] = None
from es_mpi.cli.main import cli
for line in ("status", "plot --out p.pdf", "report --out r.html", "verify",
             "export --policy p.npz --csv h.csv --tensorboard board"):
    cli([*line.split(), "out"], standalone_mode=False)
assert not os.path.exists("ran")
for line in ("eval", "video --out v.gif --seconds 0.1"):
    cli([*line.split(), "out"], standalone_mode=False)
assert os.path.exists("ran")
"""
    execute([sys.executable, "-c", script])
    assert contents("out") == before
    for name in ("eval", "video"):
        assert "loads the code that the log names" in " ".join(command(name, "--help").split())


def test_a_log_whose_reading_crashes_hides_no_other(monkeypatch):
    for name in "abc":
        train(f"runs/{name}", generations=1)
    opened = h5py.File

    def crashing(source, mode):
        if Path(source.name).parent.name == "b":
            faulthandler.disable()
            signal.raise_signal(signal.SIGSEGV)
        return opened(source, mode)

    monkeypatch.setattr(h5py, "File", crashing)
    rows = status("runs")
    assert [rows[f"runs/{name}"]["state"] for name in "abc"] == ["finished", "unreadable", "finished"]
    assert "damaged" in rows["runs/b"]["reason"]
