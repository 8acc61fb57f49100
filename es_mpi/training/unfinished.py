"""Which runs of a sweep are still to train."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from es_mpi.config.resolve import resolve
from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.runs.logs import open_own_log
from es_mpi.runs.progress import rule_met
from es_mpi.storage.lock import in_use
from es_mpi.storage.schema import LOG_NAME
from es_mpi.training.unchanged import files_changed


def _has_finished(config: Config, folder: Path) -> bool:
    log = open_own_log(folder / LOG_NAME, config)
    if in_use(folder):
        raise InputError(f"another job is training in {folder}. Wait for it, or choose another --out")
    closed = log and log.launches[-1]["status"] == "finished"
    return bool(log and closed and rule_met(config, log.checkpoint) and not files_changed(log))


def unfinished_runs(
    source: str,
    runs: Mapping[str, Mapping[str, Any]],
    folder: Path,
    check: Callable[[Config, Path], object] = lambda config, folder: None,
) -> dict[str, Config]:
    """The settings of the runs that are still to train, by the name of their folder within `folder`.

    `check` may refuse one, by raising `InputError`.
    """
    configs, name = {}, ""
    try:
        for name, overrides in runs.items():  # all settings first: they are the quickest to refuse
            configs[name] = resolve(source, overrides, folder / name)
        for name in runs:
            if _has_finished(configs[name], folder / name):
                del configs[name]
            else:
                check(configs[name], folder / name)
    except InputError as error:
        raise InputError(f"{name}: {error}" if name else str(error)) from None
    return configs
