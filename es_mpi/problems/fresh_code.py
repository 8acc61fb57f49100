"""Makes each run in one process, as in a notebook, import the user's files as they are now.

No list of what a module has read is complete, so it is imported anew whether or not it seems to have changed.
"""

import importlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, ModuleType

FILE_PREFIX = "_es_mpi_user_"
"""Of the name of a module that was given by its file."""
_INSTALLED = tuple(sysconfig.get_path(each) for each in ("stdlib", "platstdlib", "purelib", "platlib"))
_brought: dict[str, ModuleType] = {}
"""The user's packages that earlier runs imported, and not the script."""


def is_installed(file: str) -> bool:
    """Whether it is of Python's own library or of an installed one, and so not the user's."""
    return file.startswith(_INSTALLED) or "-packages/" in file


def _package(name: str) -> str:
    return name.partition(".")[0]


def _own_packages() -> set[str]:
    """Those that are not installed, and are all Python: an extension cannot be loaded twice."""
    own, others = set[str](), {"__main__", "__mp_main__", _package(__name__)}
    for name, module in sys.modules.copy().items():
        # Asking a lazy module for an attribute would load it.
        names = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        if isinstance(file := names.get("__file__"), str):
            is_own = file.endswith(".py") and not is_installed(file)
            (own if is_own else others).add(_package(name))
    return own - others


def _held_by_the_script() -> set[str]:
    """It may have imported a module after a run did."""
    values = list(vars(sys.modules["__main__"]).values())
    names = [each.__name__ for each in values if type(each) is ModuleType]
    names += [each.__module__ for each in values if issubclass(type(each), type | FunctionType)]
    return {_package(str(name)) for name in names}


def _take_out(packages: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if _package(name) in packages}


class _Imports:
    """Those of one run."""

    def __init__(self) -> None:
        self.files: dict[Path, ModuleType] = {}
        self._earlier: set[str] | None = None
        self._set_aside: dict[str, ModuleType] = {}

    def make_way(self, folder: Path | None, spare_the_scripts: bool) -> None:
        if self._earlier is None:
            brought = {name for name, module in _brought.items() if sys.modules.get(name) is module}
            held = {name for name in brought & _held_by_the_script() if not name.startswith(FILE_PREFIX)}
            _take_out(brought - held)
            _brought.clear()
            self._set_aside = {} if spare_the_scripts else _take_out(held)
            self._earlier = _own_packages()
            importlib.invalidate_caches()
        if folder and not spare_the_scripts:
            beside = {
                name for name in self._earlier if (folder / f"{name}.py").exists() or (folder / name).is_dir()
            }
            self._set_aside |= _take_out(beside)
            self._earlier -= beside

    def close(self) -> None:
        if self._earlier is not None:
            scripts = set(map(_package, self._set_aside))
            _take_out(scripts)
            sys.modules.update(self._set_aside)
            new = _own_packages() - self._earlier - scripts
            _brought.update({name: sys.modules[name] for name in new if name in sys.modules})


_runs = [_Imports()]
"""The first stands for all that is outside a run."""


@contextmanager
def fresh_code() -> Iterator[None]:
    """Within it, each file is imported once, and anew. The script then has its own modules back."""
    _runs.append(imports := _Imports())
    try:
        yield
    finally:
        _runs.remove(imports)
        imports.close()


def imported_files() -> dict[Path, ModuleType]:
    return _runs[-1].files


@contextmanager
def importing_anew(folder: Path | None, spare_the_scripts: bool) -> Iterator[None]:
    """Around an import of the user's code. `folder` is that of a file, whose neighbours it may import."""
    if len(_runs) > 1:
        _runs[-1].make_way(folder, spare_the_scripts)
    # Cached bytecode would hide an edit that keeps the file's size, made within the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, sys.dont_write_bytecode or len(_runs) > 1
    try:
        yield
    finally:
        sys.dont_write_bytecode = before
