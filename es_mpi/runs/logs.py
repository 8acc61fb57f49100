"""What a folder's log says of a launch to come: whether it is that run's, and how far it has got."""

import math
import os
from pathlib import Path

from es_mpi.config.resolve import from_toml
from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.runs.progress import rule_met
from es_mpi.runs.race import Race
from es_mpi.storage.reader import Log


def open_own_log(path: Path, config: Config) -> Log | None:
    """The log in the folder, if there is one. Refuses one of another run, and a race's folder."""
    if not os.path.lexists(path):
        if race := Race.read(path.parent):
            raise InputError(f"{path.parent} holds a race, and this is one run. {race.advice(path.parent)}")
        return None
    log = Log(path)
    changes = [
        f"{key} ({'unset' if old is None else old!s:.60} there, {'unset' if new is None else new!s:.60} here)"
        for key, (old, new) in from_toml(log.config).differences(config).items()
        if not key.startswith("stop.")
    ]
    if changes:
        raise InputError(
            f"{path.parent} holds another run, which differs in {', '.join(changes)}. "
            f"Choose another --out, or give {path} as SOURCE to continue that run"
        )
    return log


def without_lost_start(config: Config, log: Log | None) -> Config:
    """The settings to build the problem from. A resume needs no start, so its file may be gone."""
    start = config.problem.start
    if log is None or not isinstance(start, str) or Path(start).exists():
        return config
    problem = config.problem.model_copy(update={"start": 0.0, "dim": len(log.checkpoint.state.params)})
    return config.model_copy(update={"problem": problem})


def check_noise(log: Log, fingerprint: str) -> None:
    if log.attributes["noise_hash"] != fingerprint:
        raise InputError(
            f"{log.path} was made from other noise than this installation draws. "
            f"Use the versions that it was made with: {log.launches[0]['versions']}"
        )


def has_finished(config: Config, log: Log) -> bool:
    """By the log alone. Whether its answer still holds takes a call: see `training/unchanged.py`."""
    return log.launches[-1]["status"] == "finished" and bool(rule_met(config, log.checkpoint))


def seconds_per_sample(log: Log) -> float:
    """In the slowest of its last generations. 0 with none."""
    busy = log.columns("seconds_evaluating")["seconds_evaluating"][-10:]
    ranks = max(launch["ranks"] for launch in log.launches[-2:])
    return float(busy.max(initial=0) * ranks / math.prod(log.shape("samples/reward")[1:]))
