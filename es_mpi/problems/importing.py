"""Finds the user's `module:name` or `file.py:name`."""

import importlib
import importlib.util
import re
import sys
import traceback
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from es_mpi.core import InputError, did_you_mean
from es_mpi.problems.fresh_code import FILE_PREFIX, imported_files, importing_anew

IN_MEMORY = "<python>"
_provided: dict[str, ModuleType] = {}
_trained_with: dict[Path, Any] = {}
"""By a run's folder, the policy's maker that this process was given as an object."""


def describe(error: BaseException) -> str:
    """An exception from the user's code on one line, with the place where it was raised."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    own = Path(place.filename).is_relative_to(Path(__file__).parents[1]) or place.filename.startswith("<")
    return f"{type(error).__name__}: {error}" + ("" if own else f" ({place.filename}, line {place.lineno})")


def look_first_in(folders: Sequence[str]) -> None:
    """An earlier run's folder may have a module of the same name."""
    sys.path[:] = [*folders, *(each for each in sys.path if each not in folders)]


def _import_file(path: Path) -> ModuleType:
    name, files = f"{FILE_PREFIX}{zlib.crc32(bytes(path)):08x}", imported_files()
    if path in files and name in sys.modules:
        return files[path]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    look_first_in([str(path.parent)])  # as when it is run as a script: it can import its neighbours
    with importing_anew(path.parent, spare_the_scripts=bool(_provided)):
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    files[path] = module
    return module


def _reference_to(given: Any) -> tuple[str, str]:
    """Where another process, such as `es-mpi eval`, can find the object, if anywhere."""
    name = re.sub(r"\W", "", getattr(given, "__name__", type(given).__name__))
    module = sys.modules.get(getattr(given, "__module__", None) or "")
    # Importing the main script would run it.
    if module is None or module.__name__ == "__main__" or getattr(module, name, None) is not given:
        return IN_MEMORY, name
    file = getattr(module, "__file__", None) or ""
    loose = not module.__package__ and file.endswith(".py")
    return str(Path(file).resolve()) if loose else module.__name__, name


@contextmanager
def provided(given: Any) -> Iterator[str]:
    """A reference to a Python object, which finds that very object while the context lasts."""
    where, name = _reference_to(given)
    before = dict(_provided)
    _provided[where] = ModuleType(where)
    setattr(_provided[where], name, given)
    if where != IN_MEMORY:  # its neighbours, such as a wrapper, must still be found
        vars(_provided[where])["__getattr__"] = partial(getattr, sys.modules[given.__module__])
    try:
        yield f"{where}:{name}"
    finally:
        _provided.clear()
        _provided.update(before)


def remember_maker(folder: Path, given: Any) -> None:
    _trained_with[folder.resolve()] = given


@contextmanager
def recalled_maker(folder: Path, reference: str) -> Iterator[None]:
    """Provides the object that the run was trained with, or the main script's own of that name."""
    where, _, name = reference.rpartition(":")
    in_main = getattr(sys.modules["__main__"], name, None)
    in_main = in_main if getattr(in_main, "__module__", None) == "__main__" else None
    given = _trained_with.get(folder.resolve(), in_main) if where == IN_MEMORY else None
    with nullcontext() if given is None else provided(given):
        yield


def import_module(where: str, setting: str) -> ModuleType:
    if where in _provided:
        return _provided[where]
    if where == IN_MEMORY:
        raise InputError(
            f"{setting} was an object in the script that trained the run, and only that script has it. "
            "Use es_mpi.load there, or move it to a module of its own for later runs"
        )
    if where.endswith(".py") and not Path(where).is_file():
        raise InputError(f"{setting}: no such file: {where}")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # `es-mpi` must find what `python -m es_mpi` finds
    try:
        if where.endswith(".py"):
            return _import_file(Path(where))
        with importing_anew(None, spare_the_scripts=bool(_provided)):
            return importlib.import_module(where)
    except Exception as error:
        raise InputError(f"{setting}: cannot import {where}: {describe(error)}") from error


def find_callable(module: ModuleType, reference: str, setting: str) -> Any:
    where, _, name = reference.rpartition(":")
    found = getattr(module, name, None)
    if not callable(found):
        raise InputError(f"{setting}: {where} has no callable {name}{did_you_mean(name, vars(module))}")
    return found


def import_callable(reference: str, setting: str) -> Any:
    return find_callable(import_module(reference.rpartition(":")[0], setting), reference, setting)
