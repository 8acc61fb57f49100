import os
import re
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import es_mpi
from es_mpi.cli.commands import submit as submit_command
from es_mpi.core import InputError, RunError
from es_mpi.slurm.client import seconds_in
from es_mpi.storage.lock import own_folder
from tests.support import ES_MPI, FIXTURES, contents, execute

AWKWARD = "a b'c\"$HOME`id`%j#;\\d"
OBJECTIVES = f"problem.function={FIXTURES}/objectives.py"


@pytest.fixture
def submit(slurm, monkeypatch):
    """In this process, which is quicker. Errors surface as exceptions."""
    monkeypatch.setenv("SLURM_CONF", slurm.env["SLURM_CONF"])

    def invoke(*words, out="out"):
        words = ["sphere", "--out", out, "-n", "1", "--time", "5", *words]
        return CliRunner().invoke(submit_command.command, words, catch_exceptions=False)

    return invoke


@pytest.mark.slow
def test_a_sweep_trains_the_product_of_its_lists_and_awkward_text_stays_text(slurm):
    home = out = Path(AWKWARD.replace("\\", ""))
    home.mkdir()
    (home / "own.py").write_text("def length(x, note):\n    return len(note)\n")
    command = [*ES_MPI, "submit", "sphere", "problem.function=own:length", "stop.generations=1"]
    command += ["--out", out, "-n", 1, "--time", 5, "--sweep", "seed=4,5"]
    command += ["--sweep", f"problem.kwargs.note=../{AWKWARD}", "--", "--comment", AWKWARD]
    job = slurm.run(*command, cwd=home).stdout.strip()
    for task in (0, 1):
        assert slurm.wait(f"{job}_{task}") == ("COMPLETED", 0)
        assert "finished" in (home / out / f"slurm-{job}_{task}.out").read_text()
    runs = [es_mpi.load(log.parent) for log in sorted((home / out).glob("*/run.h5"))]
    assert [(run.config.seed, run.config.problem.kwargs["note"]) for run in runs] == [
        (seed, f"../{AWKWARD}") for seed in (4, 5)
    ]
    again = slurm.run("sbatch", "--parsable", "--hold", home / out / "job.sbatch").stdout.strip()
    assert slurm.field(f"{job}_0", "Comment") == slurm.field(f"{again}_0", "Comment") == AWKWARD


@pytest.mark.slow
def test_the_output_lands_in_a_folder_with_a_backslash(slurm, submit):
    job = submit("stop.generations=1", out=AWKWARD).stdout.strip()
    assert slurm.wait(job) == ("COMPLETED", 0)
    assert "finished" in Path(AWKWARD, "slurm.out").read_text()


def test_options_reach_sbatch_and_overrule_a_profile(slurm, submit, monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", "99")
    monkeypatch.setenv("SBATCH_PARTITION", "main")
    job = submit("--", "--hold", "-p", "urgent").stdout.strip()
    assert [slurm.field(job, name) for name in ("TimeLimit", "Partition")] == ["5:00", "urgent"]


@pytest.mark.parametrize("limit", ["7", "2:01", "1:02:03", "1-2", "1-2:3", "1-2:3:4", "0", "UNLIMITED"])
def test_a_time_limit_is_read_as_sbatch_reads_it(slurm, limit):
    job = slurm.run("sbatch", "--parsable", "--hold", f"--time={limit}", "--wrap=true").stdout.strip()
    numbers = [int(number) for number in re.findall(r"\d+", slurm.field(job, "TimeLimit"))]
    seconds = sum(n * unit for n, unit in zip(numbers[::-1], (1, 60, 3600, 86400), strict=False))
    assert seconds_in(limit) == (seconds or float("inf"))


def test_a_dry_run_prints_a_script_and_writes_and_queues_nothing(slurm, submit):
    before = slurm.jobs()
    script = submit("--dry-run", "--sweep", "seed=1,2,3").stdout
    assert (list(Path().iterdir()), slurm.jobs()) == ([], before)
    assert "#SBATCH --array=0-2\n" in script
    Path("script").write_text(script)
    slurm.run("sbatch", "--test-only", "script")


def test_a_dry_run_needs_no_slurm_and_a_real_one_says_that_it_is_missing():
    command = [*ES_MPI, "submit", "Hopper-v5", "--out", "out", "-n", 2, "--time", 5]
    bare = {"PATH": os.fspath(Path(sys.executable).parent)}
    assert "#SBATCH --ntasks=2\n" in execute([*command, "--dry-run"], env=bare).stdout
    assert "needs a SLURM cluster" in execute(command, env=bare, status=2).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["search.sigam=1"], "did you mean search.sigma"),
        (["--sweep", "search.sigma=1,-1"], "search.sigma=-1: "),
        ([f"{OBJECTIVES}:vector"], "must return one number"),
        (["problem.dim=1e12"], "too large"),
        (["--time", "2h"], "--time must be"),
        (["--", "--partition=nowhere"], "(?s)sbatch refused the job.*invalid partition"),
        (["--", "--comment=a\ntouch b"], "line break"),
        (["--out", "/dev/null/out"], "it is a file"),
    ],
)
def test_bad_input_is_refused_with_nothing_written_or_queued(slurm, submit, words, message):
    before = slurm.jobs()
    with pytest.raises(InputError, match=message):
        submit(*words, out="deep/out")
    assert (list(Path().iterdir()), slurm.jobs()) == ([], before)


def test_a_folder_with_another_run_or_a_live_job_is_refused_and_kept_as_it_was(submit):
    es_mpi.train("sphere", "out", {"stop.generations": 1})
    Path("out/job.sbatch").write_text("an earlier script")
    before = contents("out")
    with pytest.raises(InputError, match="differs in seed"):
        submit("seed=1")
    with own_folder(Path("out")), pytest.raises(InputError, match="another job is training"):
        submit()
    with pytest.raises(InputError, match="sbatch refused"):
        submit("stop.generations=2", "--", "--no-such-option")
    assert contents("out") == before


@pytest.mark.parametrize(
    ("script", "error", "message"),
    [
        ("echo 'Your account is overdrawn by 12'; exit 1", InputError, "refused the job: Your account"),
        ("exit 0", InputError, "queued no job"),
        ("echo 12; exit 3", RunError, "made job 12, and then failed with status 3"),
    ],
)
def test_a_sites_sbatch_that_fails_is_never_taken_to_have_queued(submit, monkeypatch, script, error, message):
    Path("sbatch").write_text(f"#!/bin/sh\n{script}\n")
    Path("sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    with pytest.raises(error, match=message):
        submit()
    assert Path("out").exists() == (error is RunError)


def test_finished_runs_are_not_queued_again(submit):
    es_mpi.train("sphere", "out/seed=1", {"stop.generations": 1, "seed": 1})
    sweep = ["--sweep", "seed=1,2", "--dry-run"]
    assert "runs=(\n  seed=2\n)" in submit("stop.generations=1", *sweep).stdout
    assert "runs=(\n  seed=1\n  seed=2\n)" in submit("stop.generations=2", *sweep).stdout
    result = submit("stop.generations=1", "seed=1", out="out/seed=1")
    assert (result.stdout, "nothing was queued" in result.stderr) == ("", True)


def test_a_finished_run_whose_data_has_changed_is_refused(submit):
    Path("own.py").write_text("def f(x):\n    return float(open('data' + '.txt').read()) - x @ x")
    Path("data.txt").write_text("0")
    es_mpi.train("sphere", "out", {"stop.generations": 1, "problem.function": "own.py:f"})
    assert "nothing was queued" in submit("problem.function=own.py:f").stderr
    Path("data.txt").write_text("5")
    with pytest.raises(es_mpi.InputError, match="the problem has changed"):
        submit("problem.function=own.py:f")


def test_idle_ranks_and_a_generation_too_long_for_the_limit_draw_a_warning(submit, monkeypatch):
    assert submit("--dry-run", "-n", "32").stderr == ""
    assert "32 samples, so it fills only 32 of the 40 ranks" in submit("--dry-run", "-n", "40").stderr
    monkeypatch.setenv("NAP", "0.1")
    assert "not fit in --time" in submit("--dry-run", f"{OBJECTIVES}:bowl", "search.directions=2000").stderr


def test_job_outside_a_batch_script_points_to_submit():
    assert "es-mpi submit" in execute([*ES_MPI, "job", "sphere", "--out", "out"], status=2).stderr
