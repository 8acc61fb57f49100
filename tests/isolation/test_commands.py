"""`problem.command`, with real programs."""

import os
import re
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest

import es_mpi
from tests.support import assert_same_run, cli, contents, read

SHORT = {"stop.generations": 2, "search.method": "ars", "search.directions": 3, "search.sigma": 0.3}
X = "[problem.parameters]\nx = {lower = -1, upper = 1}\n"
CASE = {"case/run": "#!/bin/sh\ncat case/system/in", "case/system/in": "{x}"}


def write(problem, script="", parameters=X, **files):
    """The settings lie in a folder of their own, so that no path works by accident."""
    home = Path("my model")
    home.mkdir(exist_ok=True)
    for name, text in {"sim": f"#!/bin/sh\n{script}", **files}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    (home / "sim").chmod(0o755)
    (home / "run.toml").write_text(f"[problem]\n{problem}\n{parameters}")
    return home / "run.toml"


def sampled(run):
    space, replay = run.config.problem.space, run.replay
    return [space.decode(x) for g in range(run.generations) for x in replay.strategy.ask(replay.state(g))]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    yield
    assert list((tmp_path / "scratch").iterdir()) == []


@pytest.mark.parametrize(
    ("problem", "script", "files"),
    [
        ('command = ["./sim", "{x}"]', 'echo "step 1"; echo "loss $1"', {}),
        ('command = ["sim", "{x}"]', "echo $1", {}),
        ('command = ["sh", "-e", "model.sh", "{x}", 2]', "", {"model.sh": "test $2 = 2; echo $1"}),
        ('command = ["cat", "in"]\ntemplates = ["in"]', "", {"in": b"\xef\xbb\xbf# \xe9\r\nx = {x}\r\n"}),
        ('command = ["./run"]\ntemplates = ["run"]', "", {"run": "#!/bin/sh\nv={x}; echo ${v}"}),
        ('command = ["./sim", "{x}"]\nresult = "out/r"', "mkdir out; echo $1 | tr e D > out/r; echo 7", {}),
        ('command = ["./sim", "{x}", "log"]', "test ! -e $2 && echo $1 > $2 && cat $2", {"log": "mine"}),
        ('command = ["./sim", "{x}"]\nlabel = "cost"', 'echo "cost = $1"; echo ngspice-39 done', {}),
        (
            'command = ["cat", "a/in", "b/in"]\ntemplates = ["a/in", "./b/in"]',
            "",
            {"a/in": "x ", "b/in": "{x}"},
        ),
        ('command = ["case/run"]\ntemplates = ["case/"]', "", CASE),
        ('command = ["sh", "case/run"]\ntemplates = ["../my model/case"]', "", CASE),
    ],
)
def test_a_program_that_echoes_its_parameter_gives_it_back_to_the_bit(problem, script, files):
    source = write(problem, script, **files)
    before = contents(source.parent)
    run = es_mpi.train(source, "out", SHORT)
    assert read("out", "samples/reward").ravel().tolist() == [values["x"] for values in sampled(run)]
    assert contents(source.parent) == before


def test_values_reach_the_program_as_text_and_never_a_shell():
    word = "$(touch ~/pwned); `ls` 'a b' {x} *"
    parameters = f'{X}Word = "{word}"\nn = {{lower = 3, upper = 3, integer = true}}\n'
    command = 'command = ["./sim", "{Word}", "{n}", "{x}"]\ntemplates = ["data"]'
    data = b"\0{x}\xff"
    es_mpi.train(write(command, 'printf "%s\\n" "$@"', parameters, data=data), "out", SHORT)
    (best,) = Path("out/best-call").iterdir()
    assert (best / "stdout.txt").read_text().splitlines()[:2] == [word, "3"]
    assert (best / "data").read_bytes() == data


@pytest.mark.parametrize(
    ("problem", "script", "message"),
    [
        ('command = ["./simm", "{x}"]', "", "there is no program /.*/my model/simm"),
        ('command = ["sim {x}"]', "", "Give each argument as a string of its own"),
        ('command = "./sim {x}"', "", "must be a list of arguments"),
        ('command = ["./in", "{x}"]', "", "in is not executable"),
        ('command = ["./sim", "{X}"]', "", r"\{X\} is not one of problem.parameters \(did you mean x\?\)"),
        ('command = ["./sim"]\ntemplates = ["in"]', "", r"in, line 2: \{y\} is not one of"),
        ('command = ["./sim", "{x}"]\ntemplates = ["gone"]', "", "cannot read .*gone"),
        ('command = ["./sim", "{x}"]\ntemplates = ["sim", "../sim"]', "", "another file of that name"),
        ('command = ["./sim", "{x}"]\ntemplates = ["."]', "", "name the files and folders within"),
        ('command = ["./sim", "{x}"]\ntemplates = ["old"]\nresult = "old/r"', "", "wrote no old/r"),
        ('command = ["./sim", "{x:5.3f}"]', "", "can be -1.000, which is wider than 5"),
        ('command = ["./sim", "{x}"]', "echo $1; echo ngspice-39 done", r"(?s)of ngspice-39.*problem.label"),
        ('command = ["./sim", "{x}"]\nlabel = "cost"', "echo $1", "wrote no 'cost'"),
        ('command = ["./sim", "{x}"]', "echo cost NaN", "no finite number in the line 'cost NaN'"),
        ('command = ["./sim", "${x}"]', "", "never see the parameter x"),
        ('command = ["./sim", "{x}"]\nresult = "../r"', "", "within the call's own folder"),
        ('command = ["./sim", "{x}"]\nresult = "r"', "echo 1", "wrote no r"),
        ('command = ["./sim", "{x}"]', "echo done", "wrote no number\n  stdout: done"),
        ('command = ["./sim", "{x}"]', "echo 0,25", "0,25, which may be one number or two"),
        ('command = ["./sim", "{x}"]', "echo 1; echo no licence >&2; exit 3", "status 3: no licence"),
        ('command = ["./windows", "{x}"]\ntemplates = ["windows"]', "", "no Windows line ends"),
    ],
)
def test_a_command_that_cannot_work_is_refused_before_the_run_starts(problem, script, message):
    source = write(problem, script, **{"in": "{x}\n{y}", "old/r": "1", "windows": "#!/bin/sh\r\necho 1\r\n"})
    with pytest.raises(es_mpi.InputError, match=message):
        es_mpi.train(source, "out")
    assert not Path("out").exists()


def test_failures_are_skipped_and_the_first_few_and_the_best_call_are_kept():
    script = "echo $1 > mine; case $1 in -*|0.0) echo unstable >&2; exit 9;; esac; echo $1"
    source = write('command = ["./sim", "{x}"]\nminimize = true', script)
    run = es_mpi.train(source, "out", SHORT | {"search.directions": 8})
    xs = np.array([values["x"] for values in sampled(run)])
    assert read("out", "samples/failed").ravel().tolist() == (xs <= 0).tolist()
    assert set(run.log.failure_reasons().values()) == {"exited with status 9: unstable"}
    kept = sorted(Path("out/failures").iterdir())
    assert [(folder / "files/stderr.txt").read_text() for folder in kept] == ["unstable\n"] * 5
    (best,) = Path("out/best-call").iterdir()
    assert best.name == f"value={float((best / 'mine').read_text())}" == f"value={run.snapshot().reward}"

    assert "exited with status 9" in cli("replay", kept[1], status=1).stderr
    assert (kept[1] / "replay/mine").read_text() == (kept[1] / "files/mine").read_text()


ODD = 'echo "case 1"; case $1 in -*) exit;; esac; echo "cost $1"'


@pytest.mark.parametrize("ranks", [0, pytest.param(2, marks=[pytest.mark.launcher, pytest.mark.slow])])
def test_a_value_counts_only_where_the_trials_stood_on_every_rank_and_after_a_resume(ranks):
    source = write('command = ["./sim", "{x}"]\nminimize = true', ODD)
    settings = SHORT | {"search.directions": 8, "optimizer.step_size": 1e-6}
    if ranks:
        words = (f"{key}={value}" for key, value in settings.items())
        said = cli("train", source, *words, "--out", "out", ranks=ranks).stdout
        assert "the trial call read 0.0 from the line 'cost 0.0'" in said
    else:
        es_mpi.train(source, "out", settings)
    run = es_mpi.train(source, "out", settings | {"stop.generations": 4})
    assert read("out", "samples/failed").ravel().tolist() == [each["x"] < 0 for each in sampled(run)]
    assert set(run.log.failure_reasons().values()) == {
        "wrote no value where the trial call did: the line 'case 1' reads as 'case [#]', and the trial's as "
        "'cost [#]'"
    }


def test_a_json_object_gives_constraints_and_metrics_and_the_best_call_keeps_them():
    script = """echo '{"value":' $1 ', "constraints": {"least":' -$1 '}, "n": 3} in 2 s' | sed s/--//"""
    source = write('command = ["./sim", "{x}"]\nminimize = true', script)
    samples = es_mpi.train(source, "out", {"stop.generations": 3}).samples
    assert samples["x"].tolist() == samples["value"].tolist() == (-samples["constraints.least"]).tolist()
    assert set(samples["n"]) == {3}
    assert samples["x"].min() < 0
    assert [each.name for each in Path("out/best-call").iterdir()] == ["value=0.0"]


LINE = 'awk -v a=$1 \'BEGIN { print "t y"; for (t = 0; t <= 4; t += 2) printf "%d %.17g\\n", t, a * t }\''


@pytest.mark.parametrize(
    ("problem", "script"),
    [
        ('measured = "m.csv"', LINE),
        ('measured = "m.csv"\nlabel = "final"', f"printf 't y\\n0 7\\n9 7\\nfinal\\n'; {LINE}"),
        ("", """awk -v a=$1 'BEGIN { printf "{\\"residuals\\": [%.17g, %.17g]}", a - 1, 3 * a - 1 }'"""),
    ],
)
def test_a_table_or_printed_residuals_are_fitted_by_least_squares(problem, script):
    source = write(f'command = ["./sim", "{{x}}"]\n{problem}', script, **{"m.csv": "t;y\n1;1,0\n3;1,0\n"})
    run = es_mpi.train(source, "out")
    assert run.config.search.method == "gauss-newton"
    assert (run.best.parameters["x"], run.best.value) == pytest.approx((0.4, 0.4))


@pytest.mark.parametrize("edited", ["t,y\n1,1\n3,2\n", "t,y\n1,1\n3,1\n4,1.6\n", "t,z\n1,1\n3,1\n"])
def test_a_run_whose_measurements_have_changed_is_refused(edited):
    source = write('command = ["./sim", "{x}"]\nmeasured = "m.csv"', LINE, **{"m.csv": "t,y\n1,1\n3,1\n"})
    es_mpi.train(source, "out", {"stop.generations": 2})
    es_mpi.train(source, "out", {"stop.generations": 3})
    (source.parent / "m.csv").write_text(edited)
    with pytest.raises(es_mpi.InputError, match=r"has changed|no longer has"):
        es_mpi.train(source, "out")


def test_a_timeout_ends_the_whole_process_group_and_stop_says_how_to_go_on():
    pids = Path("pids").absolute()
    script = f"sleep 600 & echo $! $$ >> '{pids}'; case $1 in -*) wait;; esac; echo $1"
    source = write('command = ["./sim", "{x}"]\ntimeout = 1\non_error = "stop"', script)
    with pytest.raises(es_mpi.RunError, match=r"(?s)timed out after 1 s.*at x = -0.*on_error=skip"):
        es_mpi.train(source, "out", SHORT)
    assert not any(psutil.pid_exists(int(pid)) for pid in pids.read_text().split())


@pytest.mark.launcher
@pytest.mark.slow
def test_a_command_sees_no_launcher_and_its_seed_makes_the_run_the_same_on_two_ranks():
    script = "env | grep -E '^(PMI_|PMIX_(RANK|SERVER)|OMPI_COMM|MPI_LOCAL)' && exit 1; echo $1 $2"
    source = write('command = ["./sim", "{x}", "{seed}"]', script)
    cli("train", source, *(f"{key}={value}" for key, value in SHORT.items()), "--out", "two", ranks=2)
    es_mpi.train(source, "one", SHORT)
    assert_same_run("one", "two")
    assert len(set(read("two", "samples/reward").flat)) == 6
    assert len(os.listdir("two/best-call")) == 1  # noqa: PTH208


@pytest.mark.slow
def test_eval_calls_the_command():
    es_mpi.train(write('command = ["./sim", "{x}"]', "echo 2.5"), "out", SHORT)
    assert re.search(r"\b2\.5\b", cli("eval", "out", "--episodes", "1").stdout)


def test_a_closing_time_is_not_optimized_without_a_label():
    settings = write('command = ["./sim", "{x}"]', "echo cost $1; echo elapsed 0.3 s")
    with pytest.raises(es_mpi.InputError, match=r"(?s)reads as a time.*elapsed 0\.3 s.*problem\.label"):
        es_mpi.train(settings, "out", SHORT)
    best = es_mpi.train(settings, "out", SHORT | {"problem.label": "cost"}).best
    assert best.value == best.parameters["x"]
