"""Makes the paths among the settings absolute, so that the log finds them from anywhere."""

import os
import shutil
from pathlib import Path, PurePath
from typing import Any

from es_mpi.config.fields import Settings
from es_mpi.problems.inputs import KEPT_FROM, destination

SCRIPTS = (".py", ".sh", ".bash", ".r", ".jl", ".m", ".pl", ".rb", ".js", ".lua", ".tcl", ".awk", ".jar")


def _absolute(path: str, folder: Path) -> str:
    if "\0" in path:
        return path  # it names no file, as whoever opens it will say
    return str((folder / os.path.expanduser(path)).resolve())  # noqa: PTH111 (Path raises on ~nobody)


def _beside(path: str, folder: Path) -> str:
    """A link keeps its own name, by which a program such as a venv's python knows what it is."""
    return os.path.normpath(folder.resolve() / os.path.expanduser(path))  # noqa: PTH111


def _holds(folder: Path, module: str) -> bool:
    stem = os.path.join(folder, *module.split("."))  # noqa: PTH118
    return any(map(os.path.isfile, (f"{stem}.py", f"{stem}/__init__.py")))


def _anchor_code(problem: Settings, policy: Any, folder: Path) -> None:
    """A file gets its whole path. A module that lies in the folder puts the folder in `problem.path`."""
    modules = []

    def anchored(reference: Any) -> Any:
        if isinstance(reference, dict) and "name" in reference:
            return reference | {"name": anchored(reference["name"])}
        where, colon, name = reference.rpartition(":") if isinstance(reference, str) else ("", "", "")
        if where.endswith(".py"):
            return _absolute(where, folder) + colon + name
        modules.append(where)
        return reference

    problem |= {key: anchored(problem[key]) for key in ("env", "function") if key in problem}
    if isinstance(problem.get("wrappers"), list):
        problem["wrappers"] = list(map(anchored, problem["wrappers"]))
    if isinstance(policy, dict) and "kind" in policy:
        policy["kind"] = anchored(policy["kind"])
    folders = problem.get("path", [])
    if isinstance(folders, list) and all(isinstance(each, str) for each in folders):
        folders = folders + ["."] * any(module and _holds(folder, module) for module in modules)
        if folders:
            problem["path"] = list(dict.fromkeys(_absolute(each, folder) for each in folders))


def _template(path: str, folder: Path) -> str:
    """One in a subfolder keeps it. One from elsewhere goes by its name."""
    whole = _beside(path, folder)
    if os.path.isabs(path):  # noqa: PTH117 (Path drops the mark)
        return path if KEPT_FROM in path else whole
    within = PurePath(os.path.relpath(whole, folder.resolve()))
    keeps = len(within.parts) != 1 and ".." not in within.parts
    return f"{folder.resolve()}{KEPT_FROM}{within}" if keeps else whole


def _anchor_command(problem: Settings, folder: Path) -> None:
    """Programs and scripts get their whole path. Any other word may name a file that the program writes, and
    must stay within the call's own folder, even where an earlier run by hand has left its like here."""
    templates, own = problem.get("templates"), {PurePath(str(problem.get("result")))}
    if isinstance(templates, list) and all(isinstance(each, str) and each for each in templates):
        problem["templates"] = [_template(each, folder) for each in templates]
        own |= set(map(destination, problem["templates"]))

    def anchored(word: Any, first: bool) -> Any:
        if not isinstance(word, str) or own & {PurePath(word), *PurePath(word).parents[:-1]}:
            return word
        path = _beside(word, folder)
        is_file = os.path.isfile(path)  # noqa: PTH113 (Path raises on a long word)
        runs = is_file and (path.lower().endswith(SCRIPTS) or os.access(path, os.X_OK))
        return path if runs or (first and (os.sep in word or (is_file and not shutil.which(word)))) else word

    if isinstance(problem.get("command"), list):
        problem["command"] = [anchored(word, at == 0) for at, word in enumerate(problem["command"])]


def anchor(settings: Settings, folder: Path) -> Settings:
    if isinstance(source := settings.get("warm_start"), str) and source:
        where, colon, which = source.rpartition(":")
        chosen = bool(where) and which.lower() in ("best", "last")
        settings["warm_start"] = (
            _absolute(where, folder) + colon + which.lower() if chosen else _absolute(source, folder)
        )
    problem = settings.get("problem", {})
    if not isinstance(problem, dict):
        return settings
    _anchor_code(problem, settings.get("policy"), folder)
    if problem:  # a policy's module may have given it a path
        settings["problem"] = problem
    _anchor_command(problem, folder)
    for key in ("start", "known", "measured"):
        if isinstance(problem.get(key), str):
            problem[key] = _absolute(problem[key], folder)
    kwargs = problem.get("kwargs")
    model = kwargs.get("xml_file") if isinstance(kwargs, dict) else None
    # A bare name that is not here is one of Gymnasium's own models.
    if isinstance(model, str) and (model.startswith(".") or Path(_absolute(model, folder)).exists()):
        problem["kwargs"]["xml_file"] = _absolute(model, folder)
    return settings
