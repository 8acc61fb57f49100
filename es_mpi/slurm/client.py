"""SLURM's own commands."""

import os
import re
import subprocess
import time

from es_mpi.core import InputError, RunError

ATTEMPTS = 4
RETRY_SECONDS = 2.0
_TIME = re.compile(r"(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?", re.ASCII)
_OF_A_JOB = re.compile(
    r"SLURMD_|SRUN_DEBUG|PMI_|PMIX_(?!MCA_|PREFIX)|SLURM_(?!CONF|CLUSTERS|JWT|ACCOUNT|EXPORT_ENV|MPI_TYPE)"
)
"""What SLURM sets within a job or a step: all of its variables but those that a site or a profile sets."""


def call(*command: str) -> subprocess.CompletedProcess[str]:
    # A profile's SQUEUE_STATES or SQUEUE_PARTITION would hide jobs.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    if command[0] == "sbatch" and "SLURM_JOB_ID" in env:  # the new job's srun would obey the outer job's
        env = {name: value for name, value in env.items() if not _OF_A_JOB.match(name)}
    try:
        return subprocess.run(
            command,
            env=env | {"SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            start_new_session=True,  # out of the way of signals meant for the job
        )
    except FileNotFoundError:
        raise InputError(
            f"{command[0]} was not found: this needs a SLURM cluster. On a workstation: es-mpi train -n RANKS"
        ) from None


def ask(*command: str) -> str:
    """Its output. A busy controller drops requests, so a failure is tried again."""
    for attempt in range(ATTEMPTS):
        time.sleep(RETRY_SECONDS * bool(attempt))
        if (result := call(*command)).returncode == 0:
            return result.stdout
    raise RunError(f"{' '.join(command[:2])} failed: {result.stderr.strip()}")


def seconds_in(limit: str) -> float:
    """A time limit as `sbatch --time` reads it."""
    if limit.lower() in ("infinite", "unlimited"):
        return float("inf")
    if not (match := _TIME.fullmatch(limit)):
        raise InputError(f"--time must be MINUTES, H:MM:SS or DAYS-H[:MM[:SS]], not {limit!r:.60}")
    days, *rest = match.groups()
    parts = [int(part) for part in rest if part]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    seconds = 86400 * int(days or 0) + sum(part * unit for part, unit in zip(parts, units, strict=False))
    return -(-seconds // 60) * 60 or float("inf")  # SLURM counts whole minutes, and 0 is no limit
