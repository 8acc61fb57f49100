"""Reads settings: from a TOML file, a preset, a log, `KEY=VALUE` words or a mapping."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from es_mpi import presets
from es_mpi.config.fields import Settings
from es_mpi.config.paths import anchor
from es_mpi.core import InputError, did_you_mean
from es_mpi.envs import atari, registry
from es_mpi.storage.reader import Log

MAX_FILE_BYTES = 2**24


class Source(NamedTuple):
    settings: Settings
    is_preset: bool
    file: str | None = None


def parse_toml(text: str) -> Settings:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"\(at line (\d+),", str(error))
        # As a repr, which shows what an editor hides, such as a pasted no-break space.
        quoted = " in " + repr(re.split("\r?\n", text)[int(place[1]) - 1][:80]) if place else ""
        raise InputError(f"broken TOML: {error}{quoted}") from None


def parse_logged(text: str) -> Settings:
    """The settings of a log. One from before `search.revision` keeps the rules that it began with."""
    settings = parse_toml(text)
    if "env" not in settings.get("problem", {}):
        settings.setdefault("search", {}).setdefault("revision", 1)
    return settings


def lower_keys(value: Any) -> Any:
    """Our own keys may be in any letter case. Names in `kwargs` and `parameters` stay as they are."""
    if isinstance(value, list):
        return list(map(lower_keys, value))
    if not isinstance(value, dict):
        return value
    spellings: dict[str, str] = {}
    for key in value:
        if (first := spellings.setdefault(key.lower(), key)) != key:
            raise InputError(f"{first} and {key} are the same setting. Keep one")
    return {low: _lower_within(low, value[key]) for low, key in spellings.items()}


def _lower_within(key: str, value: Any) -> Any:
    if key == "parameters" and isinstance(value, dict):
        return {name: lower_keys(table) for name, table in value.items()}
    return value if key == "kwargs" else lower_keys(value)


def _read_file(path: Path) -> Settings:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(
                f"settings cannot exceed {MAX_FILE_BYTES >> 20} MB. Put a long start in a .npy file"
            )
        return lower_keys(parse_toml(data.decode("utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_source(source: str | os.PathLike[str], ram: bool = False) -> Source:
    """`ram` is whether an Atari game will be observed through its RAM, which takes another preset."""
    name, path = os.fspath(source), Path(source)
    if path.suffix == ".h5":
        return Source(parse_logged(Log(path).config), is_preset=False, file=name)
    if path.suffix == ".py":
        raise InputError(f"name what to train in the file, as in {name}:MyEnv or {name}:objective")
    if path.suffix.lower() == ".toml" or os.path.isfile(name) or name.startswith("/dev/"):  # noqa: PTH113
        return Source(anchor(_read_file(path), path.absolute().parent), is_preset=False, file=name)
    if atari.is_game(name := registry.spelled(name) if presets.find(name) is None else name):
        preset = parse_toml(presets.find(presets.ATARI_RAM if ram else presets.ATARI_PIXELS) or "")
        return Source(merge(preset, {"problem": {"env": name}}), is_preset=True)
    if (text := presets.find(name)) is not None:
        return Source(parse_toml(text), is_preset=True)
    if "/" in name and name.partition("/")[0].lower() in presets.families() and ":" not in name:
        raise InputError(f"unknown preset {name}{did_you_mean(name, presets.names())}")
    return Source(anchor({"problem": {"env": name}}, Path.cwd()), is_preset=True)


def parse_value(text: str) -> Any:
    """TOML, or what people type in its place (True, .5), or else a bare string."""
    with suppress(ValueError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(ValueError):
        return float(text)
    return text


def parse_assignments(words: Iterable[str]) -> dict[str, Any]:
    overrides = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key.strip():
            raise InputError(f"expected KEY=VALUE with no spaces around =, not {word!r}")
        overrides[key.strip()] = parse_value(text.strip())
    return overrides


def _plain(key: str, value: Any) -> Any:
    """The value as TOML would give it: a resumed run has nothing else."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(key, value.tolist())
    if isinstance(value, Mapping):
        return {str(name): _plain(f"{key}.{name}", each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(key, each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, bool | int | float | str):
        raise InputError(f"{key} must be a number, string, boolean, list or table, not {value!r:.60}")
    return value


def merge(lower: Settings, upper: Settings) -> Settings:
    merged = dict(lower)
    for key, value in upper.items():
        both_tables = isinstance(value, dict) and isinstance(lower.get(key), dict)
        merged[key] = merge(lower[key], value) if both_tables else value
    return merged


def read_overrides(overrides: Mapping[str, Any]) -> Settings:
    """Nest dotted keys. Paths are relative to the working directory."""
    settings: Settings = {}
    for key, given in overrides.items():
        value = _plain(key, given)
        for part in reversed(key.split(".")):
            value = {part: value}
        settings = merge(settings, lower_keys(value))
    return anchor(settings, Path.cwd())
