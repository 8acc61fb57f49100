"""`--sweep KEY=A,B`: the runs of a product of lists, each with a folder's name."""

import hashlib
import itertools
import json
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from es_mpi.config.resolve import resolve
from es_mpi.config.schema import MAX_RUNS, Config
from es_mpi.config.sources import parse_value
from es_mpi.core import InputError
from es_mpi.runs.logs import open_own_log
from es_mpi.storage.lock import in_use
from es_mpi.storage.schema import LOG_NAME

MAX_NAME = 160
STOPPING_SECONDS = 6.0
"""What the runs of a sweep that was just killed may take to save."""


def split_values(text: str) -> list[Any]:
    """Split at the commas that are outside brackets and quotes."""
    values, pending = [], ""
    for piece in text.split(","):
        word = (pending + piece).strip()
        value = parse_value(word)
        if value == word and word.startswith(("[", "{", '"', "'")):
            pending += piece + ","
        else:
            values.append(value)
            pending = ""
    if pending or "" in values:
        raise InputError(f"--sweep has {'an unclosed' if pending else 'an empty'} value in {text!r:.60}")
    return values


def folder_name(settings: Mapping[str, Any]) -> str:
    """The same for the same values, however they were typed and whatever else is swept."""
    texts = {
        key: value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), default=str)
        for key, value in sorted(settings.items())
    }
    name = quote(",".join(f"{key}={text}" for key, text in texts.items()), "=,[]+", errors="surrogateescape")
    if len(name) > MAX_NAME:
        return f"{name[: MAX_NAME - 13]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    return name


def swept_keys(name: str) -> list[str]:
    """The keys that `folder_name` put in a name. There are none where it cut the name short."""
    return re.findall(r"(?:^|,)([\w.]+)=", name) if len(name) < MAX_NAME else []


def expand(sweeps: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Each run's overrides, by the name of its folder. With nothing to sweep, the one name is empty."""
    lists: dict[str, list[Any]] = {}
    for sweep in sweeps:
        key, equals, text = (part.strip() for part in sweep.partition("="))
        if not equals or not key:
            raise InputError(f"--sweep expects KEY=A,B,..., not {sweep!r:.60}")
        if key in lists or key in overrides:
            raise InputError(f"{key} is swept, so it cannot be given a second time")
        lists[key] = split_values(text)
    if (count := math.prod(map(len, lists.values()))) > MAX_RUNS:
        raise InputError(f"the sweep has {count:,} runs, and the most is {MAX_RUNS:,}. Split it")
    runs = {}
    for values in itertools.product(*lists.values()):
        swept = dict(zip(lists, values, strict=True))
        if (name := folder_name(swept)) in runs:
            raise InputError(f"the sweep has {name} twice")
        runs[name] = {**overrides, **swept}
    return runs


def runs_of(
    source: str, sweeps: Sequence[str], overrides: Mapping[str, Any], folder: Path
) -> tuple[dict[str, dict[str, Any]], bool]:
    """As `expand`, and whether they are the seeds of the setting `race`. A sweep replaces a source's race.
    Races with different seeds have no run in common."""
    runs = expand(sweeps, overrides)
    given = {value != 1 for each in runs.values() for key, value in each.items() if key.lower() == "race"}
    if sweeps and any(given):
        raise InputError("race=N chooses the runs, and so does --sweep. To race a sweep, give --race")
    if sweeps:
        return {name: each if given else each | {"race": 1} for name, each in runs.items()}, False
    config = resolve(source, overrides, folder)
    if not config.race:
        return runs, False
    rest = {key: value for key, value in overrides.items() if key.lower() not in ("seed", "race")}
    seeds = range(config.seed * config.race, (config.seed + 1) * config.race)
    return {folder_name({"seed": seed}): rest | {"seed": seed, "race": 1} for seed in seeds}, True


@contextmanager
def naming(name: str) -> Iterator[None]:
    """A refusal says which run it is of."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}" if name else str(error)) from None


def resolve_all(
    source: str, runs: Mapping[str, Mapping[str, Any]], folder: Path, within: bool = False
) -> dict[str, Config]:
    """Each run's settings, by the name of its folder within `folder`. Refuses a folder that is not free.

    `within`: the source is a file in each run's folder.
    """
    from es_mpi.runs.task_defaults import Lengths, settled  # here, since readers of logs build nothing

    configs, seen, give_up = {}, dict[str, Lengths](), time.monotonic() + STOPPING_SECONDS
    for name, overrides in runs.items():
        with naming(name):
            configs[name] = resolve(folder / name / source if within else source, overrides, folder / name)
            with suppress(InputError):  # a problem that cannot be built is refused where it is started
                configs[name] = settled(configs[name], seen)
            open_own_log(folder / name / LOG_NAME, configs[name])
            while in_use(folder / name):
                if time.monotonic() > give_up:
                    raise InputError(
                        f"another job is training in {folder / name}. Wait for it, or choose another --out"
                    )
                time.sleep(0.1)
    return configs
