"""Lays overrides over a source, and gives the checked settings."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from es_mpi.config.checking import check
from es_mpi.config.fields import Settings
from es_mpi.config.logged import NAMING, resumed
from es_mpi.config.schema import Config
from es_mpi.config.sources import Source, merge, parse_logged, read_overrides, read_source
from es_mpi.core import InputError
from es_mpi.envs import registry
from es_mpi.policies.mirror import MIRRORED_KINDS
from es_mpi.search.schedules import ENDLESS


def _table(settings: Settings, name: str) -> Settings:
    table = settings.get(name)
    return table if isinstance(table, dict) else {}


def _adapt_schedule(preset: Settings, given: Settings, key: str) -> None:
    """A preset's schedule ends at the same share of whatever value it starts from."""
    first = given.get(key)
    shape = str(given.get("schedule")).lower()
    if shape == "constant":
        preset.pop("schedule_generations", None)
    if shape in ("constant", ENDLESS) or f"final_{key}" not in preset or first == 0:
        preset.pop(f"final_{key}", None)
    elif isinstance(first, int | float) and 1e-300 < first < 1e300:  # any other is refused under its own name
        preset[f"final_{key}"] *= first / preset[key]


def _changes_observations(problem: Settings) -> bool:
    kwargs = _table(problem, "kwargs")
    return bool(problem.get("wrappers")) or any(key.endswith(("xml_file", "_observation")) for key in kwargs)


def _without_outdated(source: Source, overrides: Settings) -> Settings:
    """Drop the source's settings that only make sense beside one that the overrides replace."""
    base = copy.deepcopy(source.settings)

    def changed(section: str, key: str) -> bool:
        new = _table(overrides, section).get(key)
        return new is not None and str(new).lower() != str(_table(base, section).get(key)).lower()

    policy, search = _table(base, "policy"), _table(base, "search")
    if changed("policy", "kind") and "kind" in policy:
        for key in ("hidden", "activation", "bias"):
            policy.pop(key, None)
    is_written_by_hand = not source.is_preset and Path(source.file or "").suffix != ".h5"
    if changed("search", "method") and not is_written_by_hand:  # a step size means something else in another
        base.pop("search", None)
        base.pop("optimizer", None)
    if not source.is_preset:
        return base
    if _table(overrides, "policy").get("hidden") and policy.get("kind") == "linear":
        del policy["kind"]
        policy.pop("bias", None)
    if _changes_observations(_table(overrides, "problem")) or changed("problem", "env"):
        policy.pop("inputs", None)
        policy.pop("mirror", None)
    network = _table(overrides, "policy")
    if network.get("bins") or str(network.get("kind", "mlp")).lower() not in MIRRORED_KINDS:
        policy.pop("mirror", None)
    if _table(overrides, "search").get("top"):
        search.pop("group", None)
    if _table(overrides, "search").get("group"):
        search.pop("top", None)
    if "stop" in overrides:
        base.pop("stop", None)
    directions = _table(overrides, "search").get("directions")
    if isinstance(directions, int | float) and directions < search.get("top", 0):
        del search["top"]
    for section, key in (("search", "sigma"), ("optimizer", "step_size"), ("optimizer", "weight_decay")):
        if "schedule" in _table(base, section):
            _adapt_schedule(base[section], _table(overrides, section), key)
    return base


def _as_function(source: Source, overrides: Settings) -> Source:
    """`file.py:name` is taken for an environment, unless the overrides give it a point to be called with."""
    problem = dict(_table(source.settings, "problem"))
    is_code = source.is_preset and ":" in problem.get("env", "")
    if not (is_code and _table(overrides, "problem").keys() & {"dim", "start", "parameters"}):
        return source
    problem["function"] = problem.pop("env")
    return source._replace(settings=source.settings | {"problem": problem})


def _named_by_preset(name: str, settings: Settings) -> Settings:
    """What a preset's name states: the task and, as in `ars/Hopper-v5`, perhaps the method."""
    problem, family = _table(settings, "problem"), name.partition("/")[0].lower()
    named: Settings = {"problem": {key: problem[key] for key in NAMING if key in problem}}
    return named | (
        {"search": {"method": family}} if _table(settings, "search").get("method") == family else {}
    )


def resolve(
    source: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None, folder: Path | None = None
) -> Config:
    """`folder` is the run's. Where it holds a log, that gives what the user has not stated."""
    upper = read_overrides(overrides or {})
    read = read_source(source, ram=_table(_table(upper, "problem"), "kwargs").get("obs_type") == "ram")
    settings = merge(_without_outdated(_as_function(read, upper), upper), upper)
    problem, folders = _table(settings, "problem"), _table(read.settings, "problem").get("path")
    if isinstance(folders, list) and isinstance(problem.get("path"), list):
        problem["path"] = problem["path"] + [each for each in folders if each not in problem["path"]]
    if isinstance(problem.get("env"), str):
        problem["env"] = registry.spelled(problem["env"])
    stated = merge(upper, _named_by_preset(os.fspath(source), settings)) if read.is_preset else settings
    try:
        return resumed(folder, stated, written_out=not read.is_preset) or check(settings)
    except InputError as error:
        if read.file and _complaint(read.settings) == str(error):
            raise InputError(f"{read.file}: {error}") from None
        raise


def _complaint(settings: Settings) -> str | None:
    try:
        check(settings)
    except InputError as error:
        return str(error)
    return None


def from_toml(text: str) -> Config:
    return check(parse_logged(text))
