"""The start of a run, taken from another run or from an exported policy."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from es_mpi.config.resolve import from_toml
from es_mpi.config.schema import Config, flatten
from es_mpi.core import Constants, Floats, InputError
from es_mpi.policies import spaces
from es_mpi.policies.actions import CHOICES, ActionMap
from es_mpi.problems.problem import Problem
from es_mpi.runs.race import log_of
from es_mpi.storage.reader import Log


class WarmStart(NamedTuple):
    params: Floats
    moments: Floats
    constants: Constants
    config: Config
    spaces: str


def _from_log(path: Path, which: str) -> WarmStart:
    log = Log(log_of(path))
    chosen = log.checkpoint.state if which == "last" else log.checkpoint.chosen
    return WarmStart(
        chosen.params, chosen.moments, log.constants(), from_toml(log.config), log.attributes["spaces"]
    )


def _from_export(path: Path) -> WarmStart:
    try:
        with path.open("rb") as data, np.lib.npyio.NpzFile(data, allow_pickle=False) as file:
            params, moments = (file[name].astype(float) for name in ("params", "moments"))
            names = [name for name in file if name.startswith("constant_")]
            constants = {name.removeprefix("constant_"): file[name] for name in names}
            config, described = from_toml(str(file["config"])), str(file["spaces"])
        if config.problem.env:
            spaces.from_json(described)
        return WarmStart(params, moments, constants, config, described)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a policy that es-mpi exported: {error}") from None


def read_warm_start(config: Config, any_policy: bool = False) -> WarmStart:
    """Refuses a source whose policy settings are not those of `config`, unless `any_policy`."""
    assert config.warm_start
    where, _, which = config.warm_start.rpartition(":")
    path = Path(where if which in ("best", "last") else config.warm_start)
    if path.suffix.lower() in (".pt", ".pth"):
        raise InputError(
            f"warm_start takes a run or an exported .npz. To start from {path}, load it in your policy's make"
        )
    try:
        source = _from_export(path) if path.suffix.lower() == ".npz" else _from_log(path, which)
    except InputError as error:
        raise InputError(f"warm_start: {error}") from None
    theirs = source.config
    if bool(theirs.problem.env) != bool(config.problem.env):
        raise InputError(
            f"warm_start: {path} was trained on {theirs.problem.name}, "
            "and a function's parameters and a policy's cannot stand for each other"
        )
    wanted, given = (each.to_settings().get("policy", {}) for each in (theirs, config))
    if theirs.policy.is_own and config.policy.is_own:  # its code may have moved, and its sizes are checked
        wanted["kind"] = given["kind"]
    if wanted != given and not any_policy:
        if (mirror := wanted.pop("mirror", False)) != given.get("mirror", False):
            wanted["mirror"] = mirror
        words = " ".join(
            f"policy.{key}={value if isinstance(value, str) else json.dumps(value).replace(' ', '')}"
            for key, value in flatten(wanted).items()
        )
        raise InputError(f"warm_start: {path} has another policy. To match it, set {words}")
    return source


def _interface(text: str, bins: int) -> str:
    """What a network's numbers rest on. Bounds and types may differ between two tasks."""
    observations, actions = spaces.from_json(text)
    choices = ActionMap(actions, bins).table[:, CHOICES].astype(int).tolist()
    shape = spaces.input_shape(observations)
    return f"observations of shape {shape} and " + (
        f"actions with {choices} choices" if any(choices) else f"{len(choices)} continuous actions"
    )


def start_from(config: Config, problem: Problem) -> tuple[Floats, Floats]:
    """The parameters and the normalizer's moments."""
    source, name = read_warm_start(config), f"warm_start: {config.warm_start}"
    if config.problem.env:
        theirs, ours = (_interface(text, config.policy.bins) for text in (source.spaces, problem.spaces))
        if theirs != ours:
            raise InputError(f"{name} has {theirs}, and this environment has {ours}")
    if (named := source.config.problem.space) and config.problem.space:
        if not np.isfinite(source.params).all() or source.params.shape != (len(named.axes),):
            raise InputError(f"{name} is damaged: its parameters cannot be used")
        values = named.decode(source.params)
        if not values.keys() & config.problem.space.searched:
            raise InputError(f"{name} has none of this run's parameters, but {', '.join(values)}")
        source = source._replace(params=config.problem.space.encode(values))
    elif named or config.problem.space:
        raise InputError(f"{name} and this run must both have problem.parameters, or neither")
    if source.params.shape != (problem.dim,):
        raise InputError(f"{name} has {source.params.size:,} parameters, and this run has {problem.dim:,}")
    finite = np.isfinite(source.params).all() and np.isfinite(source.moments).all()
    if not finite or source.moments.shape != (1 + 2 * problem.normalized,):
        raise InputError(f"{name} is damaged: its parameters or its normalizer cannot be used")
    return source.params, source.moments
