"""Decides whether a folder's log may be continued, and from where."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.problems.problem import Problem
from es_mpi.runs.logs import has_finished, seconds_per_sample
from es_mpi.storage import journal
from es_mpi.storage.packed import has_checksum
from es_mpi.storage.reader import Log
from es_mpi.storage.records import Checkpoint
from es_mpi.supervision.watchdog import patience_after
from es_mpi.training.unchanged import was_repeatable


@dataclass(frozen=True)
class ResumeState:
    """What earlier launches left."""

    checkpoint: Checkpoint
    launches: int = 0
    closed: bool = False
    """Whether the run has finished, and the last launch recorded that."""
    finished: Sequence[journal.Entry] = ()
    """Evaluations that finished after the log's last generation."""
    failed_launches: int = 0
    repeatable: bool = True
    patience: float = 1.0
    """The factor on the watchdog's limit."""
    seconds_per_sample: float = 0.0


def read_resume_state(log: Log, config: Config, problem: Problem) -> ResumeState:
    checkpoint = log.checkpoint
    if log.attributes["spaces"] != problem.spaces:
        raise InputError(f"the environment's spaces have changed since {log.path} was written")
    from_file = (
        isinstance(config.problem.start, str)
        and Path(config.problem.start).exists()
        and not config.problem.known
    )
    if from_file and not np.array_equal(log.start()[0], problem.initial_params(config.seed)):
        raise InputError(f"{log.path} began from other parameters: has the file problem.start changed?")
    checksums = log.generations["checksum"]
    if len(checksums) and not has_checksum(checkpoint.state, checksums[-1]):
        raise InputError(f"{log.path} is damaged: its parameters are not those that were written")
    checkpoint = replace(checkpoint, noisy=checkpoint.noisy or problem.noisy)
    statuses = [launch["status"] for launch in log.launches]
    return ResumeState(
        checkpoint,
        len(statuses),
        closed=has_finished(config, log),
        finished=list(journal.read(log.path.parent)),
        failed_launches=statuses.count("failed"),
        repeatable=was_repeatable(log, problem.noisy),
        patience=patience_after(log.launches),
        seconds_per_sample=seconds_per_sample(log),
    )
