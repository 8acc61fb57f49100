"""The settings of a resume: what the user did not state comes from the log, whatever presets and defaults
have become since."""

import os
from contextlib import suppress
from pathlib import Path

from es_mpi.config.checking import check
from es_mpi.config.fields import Settings
from es_mpi.config.schema import Config
from es_mpi.config.sources import merge, parse_logged
from es_mpi.core import InputError
from es_mpi.core.outputs import Layout
from es_mpi.search.methods import FOR_RESIDUALS, METHODS
from es_mpi.storage.reader import Outline
from es_mpi.storage.schema import LOG_NAME

NAMING = ("env", "function", "command")
DEFINING = (*NAMING, "kwargs", "wrappers", "horizon", "parameters", "lower", "upper", "minimize")
"""Where users write out a problem, leaving one of these out states that it has none."""


def suited_to(layout: Layout, config: Config) -> Config:
    """Residuals are minimized, and by default with `gauss-newton`, unless there are constraints too."""
    if not layout.residuals:
        return config
    settings = config.to_settings()
    settings["problem"]["minimize"] = True
    if settings["search"].pop("auto_method", False) and not layout.constrained:
        defaults = METHODS[config.search.method].search | {"method": config.search.method}
        search = {key: value for key, value in settings["search"].items() if defaults.get(key) != value}
        settings |= {"search": search | {"method": FOR_RESIDUALS}, "optimizer": {}}
    return check(settings)


def resumed(folder: Path | None, stated: Settings, written_out: bool) -> Config | None:
    """None for a new run, and where `stated` contradicts the log so that the two make no run together."""
    if folder is None or not os.path.lexists(folder / LOG_NAME):
        return None
    log = Outline(folder / LOG_NAME)
    logged = parse_logged(log.config)
    if stated.get("stop"):
        logged.pop("stop", None)
    for key in DEFINING if written_out else NAMING:
        logged.get("problem", {}).pop(key, None)
    with suppress(InputError):
        return suited_to(log.layout, check(merge(logged, stated)))
    return None
