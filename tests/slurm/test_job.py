"""What becomes of a job under a real SLURM."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import es_mpi
from es_mpi.slurm.job import MAX_LOST_RANKS
from tests.support import ES_MPI, ROOT, assert_same_run, cli, generations, read, wait_until

pytestmark = pytest.mark.slow
SETTINGS = [f"problem.function={Path(__file__).with_name('steered.py')}:bowl", "problem.start=0"]
SETTINGS += ["search.method=accelerated", "search.directions=2", "stop.generations=150"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    cli("train", "sphere", *SETTINGS, "--out", folder)
    return folder


def submit(slurm, pace, *words, ranks=2, time="30", cwd=Path()):
    (cwd / pace).touch()
    command = ["submit", "sphere", *SETTINGS, "--out", "out", "-n", ranks, "--time", time, *words]
    return slurm.run(*ES_MPI, *command, cwd=cwd).stdout.strip()


def output(job, folder="out"):
    path = Path(folder, f"slurm-{job}.out")
    return path.read_text() if path.exists() else ""


def await_progress(slurm, job, start, folder="out"):
    """Until the job, in that start of it, has finished a generation."""

    def advanced():
        assert slurm.state(job) != "FAILED", output(job, folder)
        starts = re.split(r"es-mpi job: \S*(?:srun|mpiexec) ", output(job, folder))[1:]
        return len(starts) > start and "\ngeneration " in starts[start]

    wait_until(advanced, 120)


def launches(folder="out"):
    return [(launch["status"], launch["reason"]) for launch in es_mpi.load(folder).log.launches]


@pytest.fixture(scope="module")
def outliving(slurm, tmp_path_factory):
    """Two jobs that take most of a minute, and so run beside the other tests."""
    homes = {name: tmp_path_factory.mktemp(name) for name in ("deadline", "cut")}
    deadline = submit(slurm, "slow-starts.1", ranks=1, time="1", cwd=homes["deadline"])
    cut = submit(slurm, "slow-starts.1", ranks=1, cwd=homes["cut"])
    await_progress(slurm, cut, 0, homes["cut"] / "out")
    slurm.run("scontrol", "update", f"JobId={cut}", "EndTime=now+2")
    return {"deadline": (deadline, homes["deadline"]), "cut": (cut, homes["cut"])}


def test_a_folder_whose_job_is_still_queued_takes_no_second_one(slurm, outliving):
    job = submit(slurm, "stuck", "--", "--hold")
    command = ["submit", "sphere", "--out", "out", "-n", 1, "--time", 5]
    assert f"job {job} is already queued" in slurm.run(*ES_MPI, *command, status=2).stderr
    assert "steered" in Path("out/submitted.toml").read_text()
    slurm.run("scancel", job)


@pytest.mark.launcher
def test_a_job_signalled_and_requeued_twice_ends_with_the_bits_of_an_undisturbed_run(slurm, undisturbed):
    job = submit(slurm, "slow-starts.2", "--", "--nodes=2", ranks=3)
    mpi = slurm.fitting_type()
    assert f"--mpi={mpi} " in Path("out/job.sbatch").read_text()
    # Without --batch, SLURM signals the job's steps, and under mpiexec those are not the ranks.
    for start, whom in enumerate([["--batch"] * (mpi == "mpiexec"), ["--batch"]]):
        await_progress(slurm, job, start)
        slurm.run("scancel", "--signal=USR1", *whom, job)
    assert slurm.wait(job) == ("COMPLETED", 2), output(job)
    assert launches() == [("stopped", "SIGUSR1")] * 2 + [("finished", "stop.generations")]
    assert_same_run("out", undisturbed)


def test_a_job_outlives_each_kind_of_preemption_but_not_scancel(slurm, undisturbed):
    partitions = ["requeued", "cancelled", "warned"]
    job = submit(slurm, "slow-starts.4", "--", f"--partition={partitions[0]}")
    for start, following in enumerate([*partitions[1:], "cancelled"]):
        await_progress(slurm, job, start)
        slurm.run("srun", "--partition=urgent", "--ntasks=2", "true")
        wait_until(lambda: slurm.field(job, "State") == "PENDING")
        slurm.run("scontrol", "update", f"JobId={job}", f"Partition={following}")
    await_progress(slurm, job, 3)
    slurm.run("scancel", job)
    assert slurm.wait(job) == ("CANCELLED", 3), output(job)
    assert [status for status, _ in launches()] == ["stopped"] * 4

    Path("slow-starts.4").unlink()
    again = slurm.run("sbatch", "--parsable", Path("out/job.sbatch").absolute(), cwd="/").stdout.strip()
    assert slurm.wait(again) == ("COMPLETED", 0), output(again)
    assert_same_run("out", undisturbed)


def test_ranks_that_were_killed_leave_nothing_that_hangs_the_next_start(slurm, undisturbed):
    job = submit(slurm, "slow-starts.1", "--", "--nodelist=one")
    await_progress(slurm, job, 0)
    ranks = [psutil.Process(int(path.suffix[1:])) for path in Path().glob("pid.*")]
    for rank in ranks:
        rank.suspend()  # or the job would end as failed before it is requeued
    slurm.run("scontrol", "requeue", job)
    for rank in ranks:
        with suppress(psutil.NoSuchProcess):
            rank.kill()
    assert slurm.wait(job) == ("COMPLETED", 1), output(job)
    assert_same_run("out", undisturbed)


def test_a_frozen_node_leads_to_a_requeue_and_the_undisturbed_bits(slurm, undisturbed):
    job = submit(slurm, "slow-starts.1", "--", "--nodes=2", "--export=ALL,ES_MPI_WATCHDOG=1")
    await_progress(slurm, job, 0)
    ranks = [psutil.Process(int(path.suffix[1:])) for path in Path().glob("pid.*")]
    (rank,) = [rank for rank in ranks if rank.environ()["SLURMD_NODENAME"] == "two"]
    node = [slurm.daemons["two"], rank.parent(), rank]  # slurmd, slurmstepd, and the rank
    try:
        for process in node:
            process.suspend()
        wait_until(lambda: slurm.field(job, "RestartCnt") == "1", 150)
    finally:
        for process in node:
            process.resume()
    assert slurm.wait(job) == ("COMPLETED", 1), output(job)
    assert "rank 1 (" in launches()[0][1]
    assert "it has been frozen" in launches()[0][1]
    assert_same_run("out", undisturbed)


def test_a_rank_that_vanishes_leads_to_a_requeue_a_bounded_number_of_times(slurm):
    job = submit(slurm, "slow-starts.9", "--", "--export=NONE", ranks=1)
    Path(f"out/.lost-ranks-{job}").write_text("." * (MAX_LOST_RANKS - 1))
    for start in range(2):
        await_progress(slurm, job, start)
        (marker,) = Path().glob("pid.*")
        psutil.Process(int(marker.suffix[1:])).kill()
        wait_until(lambda start=start: output(job).count("a rank froze or vanished") > start)
        marker.unlink()
    assert slurm.wait(job) == ("FAILED", 1), output(job)
    assert f"lost a rank {MAX_LOST_RANKS + 1} times" in output(job)


def test_a_job_that_fails_is_not_requeued(slurm):
    job = submit(slurm, "broken", ranks=1)
    assert slurm.wait(job) == ("FAILED", 0)
    assert "the simulator broke" in output(job)
    assert "is not requeued" in output(job)


def test_a_job_that_makes_no_progress_gives_up_after_three_starts(slurm):
    job = submit(slurm, "stuck", ranks=1)
    for start in range(3):
        wait_until(lambda start=start: slurm.state(job) and Path(f"stuck-in-start-{start}").exists())
        slurm.run("scancel", "--signal=USR1", job)
    assert slurm.wait(job) == ("FAILED", 2), output(job)
    assert "3 starts in a row ended before an evaluation did" in output(job)


@pytest.mark.launcher
def test_where_no_type_of_srun_fits_mpiexec_starts_the_ranks_and_the_job_still_requeues(slurm, undisturbed):
    job = submit(slurm, "slow-starts.1", "--mpi=mpiexec", "--", "--nodes=1")
    await_progress(slurm, job, 0)
    slurm.run("scancel", "--signal=USR1", "--batch", job)
    assert slurm.wait(job) == ("COMPLETED", 1), output(job)
    assert len(read("out", "launches/1/hosts")) == 2
    assert_same_run("out", undisturbed)


def sbatch(slurm, script, *options):
    command = ["sbatch", "--parsable", *options, ROOT / "jobs" / script, "sphere", "my $run", *SETTINGS]
    return slurm.run(*command).stdout.strip()


def test_the_multi_node_script_trains_on_both_nodes(slurm, undisturbed):
    job = sbatch(slurm, "multi_node.sbatch", "--ntasks-per-node=1")
    assert slurm.wait(job) == ("COMPLETED", 0), output(job, ".")
    assert slurm.field(job, "NodeList") == "one,two"
    assert len(read("my $run", "launches/0/hosts")) == 2
    assert_same_run("my $run", undisturbed)


def test_the_seeds_script_gives_a_run_per_seed_and_a_task_requeues_only_itself(slurm, undisturbed):
    Path("slow-starts.1").touch()
    job = sbatch(slurm, "seeds.sbatch", "--array=0-1", "--ntasks=1")
    first, last = f"{job}_0", f"{job}_1"
    for task in (first, last):
        await_progress(slurm, task, 0, ".")
    slurm.run("scancel", "--signal=USR1", last)
    wait_until(lambda: slurm.field(last, "RestartCnt") == "1")
    Path("slow-starts.1").unlink()
    assert [slurm.wait(first), slurm.wait(last)] == [("COMPLETED", 0), ("COMPLETED", 1)]
    assert_same_run("my $run/seed=0", undisturbed)
    assert not np.array_equal(read("my $run/seed=1", "params"), read(undisturbed, "params"))


def test_the_ladder_script_runs_the_same_run_on_each_number_of_ranks(slurm):
    ladder = [ROOT / "jobs/scaling_ladder.sh", "sphere", "my $run", "seed=3", "--", "--comment=a b"]
    for job in slurm.run(*ladder, env={"RANKS": "1 2"}).stdout.split():
        assert (slurm.wait(job), slurm.field(job, "Comment")) == (("COMPLETED", 0), "a b")
    assert [len(read(f"my $run/ranks={ranks}", "launches/0/hosts")) for ranks in (1, 2)] == [1, 2]
    assert generations("my $run/ranks=1") == 20
    assert_same_run("my $run/ranks=1", "my $run/ranks=2")


@pytest.mark.parametrize("name", ["cut", "deadline"])
def test_a_job_outlives_its_time_limit_even_one_that_is_cut_short(slurm, outliving, undisturbed, name):
    job, home = outliving[name]
    assert slurm.wait(job) == ("COMPLETED", 1), output(job, home / "out")
    assert ("DUE TO TIME LIMIT" in output(job, home / "out")) == (name == "cut")
    assert_same_run(home / "out", undisturbed)


@pytest.mark.launcher
def test_a_race_on_two_nodes_is_requeued_and_its_winner_has_the_bits_of_an_undisturbed_run(
    slurm, undisturbed
):
    job = submit(slurm, "slow-starts.1", "--sweep", "problem.dim=20,400", "--race", "--", "--nodes=2")
    wait_until(lambda: len(list(Path().glob("out/*/run.h5"))) == 2, 120)
    slurm.run("scancel", "--signal=USR1", "--batch", job)
    assert slurm.wait(job) == ("COMPLETED", 1), output(job)
    assert [reason for _, reason in launches("out/best")] == ["SIGUSR1", "race", "stop.generations"]
    assert generations("out/problem.dim=400") == 75
    assert_same_run("out/best", undisturbed)


def test_the_setting_race_makes_one_job_of_its_seeds(slurm):
    job = submit(slurm, "plain", "race=2")
    assert slurm.wait(job) == ("COMPLETED", 0), output(job)
    assert sorted(generations(f"out/seed={seed}") for seed in (0, 1)) == [75, 150]
    assert generations("out/best") == 150


def test_a_sweep_in_one_job_finishes_the_runs_that_can_and_is_not_requeued_for_one_that_fails(slurm):
    job = submit(slurm, "plain", "--one-job", "--sweep", "seed=0,1", "--", "--hold")
    settings = Path("out/seed=0/submitted.toml")
    settings.write_text(settings.read_text().replace(":bowl", ":gone"))
    slurm.run("scontrol", "release", job)
    assert slurm.wait(job) == ("FAILED", 0), output(job)
    assert "1 finished, 1 failed" in output(job)
    assert generations("out/seed=1") == 150
