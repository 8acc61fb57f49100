"""One start of a batch job: it trains under `srun`, then decides whether the job is queued again."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from es_mpi.core import InputError, RunError
from es_mpi.parallel.launcher import held_signal
from es_mpi.runs.race import Race
from es_mpi.slurm.client import ask, call
from es_mpi.storage import journal
from es_mpi.storage.reader import Outline
from es_mpi.storage.schema import LOG_NAME
from es_mpi.supervision.stopping import STOPPED_EARLY
from es_mpi.supervision.watchdog import FROZEN

MAX_IDLE_STARTS = 3
"""Starts in a row that may end without a finished evaluation."""
MAX_LOST_RANKS = 5
"""How often a job is requeued for a rank that froze or vanished."""
SUPERVISED, SWEEP_NOTES = "ES_MPI_JOB", ".launches"


class JobOutcome(Enum):
    """What SLURM has done to the job since it started."""

    NOTHING = auto()
    REQUEUED = auto()
    PREEMPTED = auto()
    TIMED_OUT = auto()
    CANCELLED = auto()


_FIELDS = (
    "JobID",
    "JobArrayID",
    "State",
    "Reason",
    "PreemptTime",
    "RestartCnt",
    "StartTime",
    "EndTime",
    "TimeLimit",
)


class Entry(NamedTuple):
    """The job as squeue lists it."""

    id: str
    """With its index, for a task of an array."""
    state: str
    reason: str
    preempted: str
    restarts: str
    start: str
    end: str
    limit: str


class Progress(NamedTuple):
    launches: int = 0
    generations: int = 0
    evaluations: int = 0
    """Those in the journal."""
    status: str = ""
    """Of the last launch, if that was this job's. `running` where it lost a rank."""


def _say(message: str) -> None:
    print(f"es-mpi job: {message}", flush=True)


def look_at_job() -> Entry:
    if not (own := os.environ.get("SLURM_JOB_ID")):
        raise InputError("es-mpi job belongs in a script for sbatch. To queue a run: es-mpi submit")
    layout = ",".join(f"{field}:|" for field in _FIELDS)
    listing = ask("squeue", f"--jobs={own}", "--array", "--noheader", "--states=all", f"--Format={layout}")
    # The plain id of an array's last task also names the whole array.
    for line in listing.splitlines():
        number, *fields, _ = line.split("|")
        if number == own:
            return Entry(*fields)
    raise RunError(f"SLURM no longer lists job {own}")


def forget_outer_binding() -> None:
    """A job that was queued from a shell of `srun --pty` inherits that step's CPU mask, for all its ranks."""
    if "SLURM_CPU_BIND_TYPE" in os.environ:  # only a step sets this one
        for name in [name for name in os.environ if name.startswith("SLURM_CPU_BIND")]:
            del os.environ[name]


def srun(mpi: str, options: Sequence[str]) -> list[str]:
    # srun inherits sbatch's --export=NONE, which would hide the modules that the script loaded, and some
    # versions do not inherit its --cpus-per-task.
    cpus = os.environ.get("SLURM_CPUS_PER_TASK")
    inherited = ["--export=ALL", *([f"--cpus-per-task={cpus}"] if cpus else [])]
    return ["srun", f"--mpi={mpi}", "--kill-on-bad-exit=1", *inherited, *options]


def skip_used_step_numbers(job: Entry) -> None:
    """MPICH 5 and SLURM's PMIx name their files by job and step, and a killed step can leave them in the way.

    A requeued job numbers its steps from 0 again, so empty steps move this start past the earlier ones.
    """
    nothing = "/bin/sh", "-c", "exit"  # by its whole path: under --export=NONE the step has no PATH
    for _ in range(int(job.restarts)):
        ask("srun", "--mpi=none", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", *nothing)


def _deadline(job: Entry) -> dict[str, str]:
    """Older versions of SLURM do not export these."""
    end = "" if job.limit == "UNLIMITED" else job.end
    return {"SLURM_JOB_START_TIME": job.start, "SLURM_JOB_END_TIME": end}


def _outcome(began: Entry, now: Entry) -> JobOutcome:
    if now.restarts != began.restarts:
        return JobOutcome.REQUEUED
    if now.preempted.isdigit() and now.preempted != began.preempted:
        return JobOutcome.PREEMPTED
    if now.reason == "TimeLimit":
        return JobOutcome.TIMED_OUT
    return JobOutcome.NOTHING if now.state == "RUNNING" else JobOutcome.CANCELLED


def note_sweep(folder: Path, status: int | None) -> None:
    """A sweep has no log of its own, so under `job` it notes its start (None) and its exit status."""
    if os.environ.get(SUPERVISED):
        word = {None: "running", 0: "finished", STOPPED_EARLY: "stopped"}.get(status, "failed")
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / SWEEP_NOTES).open("a") as file:
            print(word, file=file)


def _progress(folder: Path) -> Progress:
    if (folder / SWEEP_NOTES).exists():
        notes, runs = (
            (folder / SWEEP_NOTES).read_text().split(),
            [_progress(run) for run in folder.glob("*=*")],
        )
        race = Race.read(folder)
        evaluations = sum(run.evaluations for run in runs) + sum(map(len, race.scores if race else ()))
        return Progress(len(notes), sum(run.generations for run in runs), evaluations, "".join(notes[-1:]))
    if not (folder / LOG_NAME).exists():
        return Progress()
    log = Outline(folder / LOG_NAME)
    last = log.launches[-1]
    status = last["status"] if last["job_id"] == os.environ["SLURM_JOB_ID"] else ""
    if status == "failed" and FROZEN in last["reason"]:
        status = "running"
    return Progress(len(log.launches), log.length, journal.count(journal.read(folder)), status)


def _run(command: Sequence[str], env: dict[str, str]) -> tuple[int, bool]:
    """Its exit status, and whether this process was asked to stop meanwhile."""
    asked = [held] if (held := held_signal()) else []
    started: list[subprocess.Popen[bytes]] = []

    def pass_on(number: int, frame: object) -> None:
        asked.append(number)
        for launcher in started:
            launcher.send_signal(signal.SIGUSR1)  # launchers forward this one, and kill on SIGTERM

    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, pass_on)
    _say(shlex.join(command))
    started.append(subprocess.Popen(command, env=os.environ | env, stdin=subprocess.DEVNULL))
    if asked:
        started[0].terminate()
    status = started[0].wait()
    return status if status >= 0 else 128 - status, bool(asked)


def _count(tally: Path) -> int:
    """One more. A start can end before it reaches the log, so counts have files of their own."""
    tally.parent.mkdir(parents=True, exist_ok=True)
    with tally.open("ab") as file:
        file.write(b".")
        return file.tell()


def supervise(job: Entry, launcher: Sequence[str], train_arguments: Sequence[str], folder: Path) -> int:
    """Train, and requeue the job if the run stopped early or lost a rank. Returns the job's exit status."""
    before = _progress(folder)
    train = [sys.executable, "-P", "-m", "es_mpi", "train", "--out", str(folder), *train_arguments]
    status, asked = _run([*launcher, *train], _deadline(job) | {SUPERVISED: job.id})
    after = _progress(folder)
    # When one rank exits 75, srun kills those that are slower to, and reports the kill. The log knows better.
    recorded = after.status if after.launches > before.launches else ""
    idle_starts, lost_ranks = (folder / f".{name}-{job.id}" for name in ("idle-starts", "lost-ranks"))
    if recorded == "finished" or (status == 0 and not recorded):
        for tally in (idle_starts, lost_ranks):
            tally.unlink(missing_ok=True)
        return 0
    outcome = _outcome(job, look_at_job())
    if outcome in (JobOutcome.REQUEUED, JobOutcome.CANCELLED):
        _say(f"{outcome.name.lower()} after generation {after.generations:,}")
        return STOPPED_EARLY
    stopped = status == STOPPED_EARLY or recorded == "stopped" or asked or outcome is not JobOutcome.NOTHING
    if recorded == "failed" or not (stopped or recorded == "running"):
        _say(f"failed with status {status}, so it is not requeued. Submitting it again resumes the run")
        return status or 1
    if not stopped:
        _say(f"a rank froze or vanished (status {status})")
        if _count(lost_ranks) > MAX_LOST_RANKS:
            raise RunError(
                f"the job has lost a rank {MAX_LOST_RANKS + 1} times, so it is not requeued. "
                "Look above for a host to exclude, or for a lack of memory"
            )
    if (after.generations, after.evaluations) > (before.generations, before.evaluations):
        idle_starts.unlink(missing_ok=True)
    # Preemption says nothing of the run, and is SLURM's to bound.
    elif outcome is not JobOutcome.PREEMPTED and _count(idle_starts) >= MAX_IDLE_STARTS:
        raise RunError(
            f"{MAX_IDLE_STARTS} starts in a row ended before an evaluation did, so the job is not requeued. "
            "Give it more time"
        )
    _say(f"requeueing after generation {after.generations:,}")
    # The requeue signals the job's processes, and may end the very scontrol that asked for it.
    if call("scontrol", "requeue", job.id).returncode and look_at_job().restarts == job.restarts:
        ask("scontrol", "requeue", job.id)
    return STOPPED_EARLY
