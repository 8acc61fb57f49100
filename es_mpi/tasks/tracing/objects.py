"""All that a task's code can reach: its attributes, closures and modules, and whatever these hold.

Each *leaf* (a number, an array, or a thing that we do not look into) has a path, such as `self.terms['a']`.
To trace the task, every leaf is swapped for a stand-in. So a lambda, a bound method or a helper finds the
same stand-ins as the task's own methods do.
"""

import builtins
import copy
import dis
import enum
import inspect
import sys
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from itertools import pairwise
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from es_mpi.problems.fresh_code import is_installed
from es_mpi.tasks.tracing.arrays import MOST_ENTRIES, holds_values
from es_mpi.tasks.tracing.branches import CannotTrace
from es_mpi.tasks.tracing.libraries import BUILTINS, foreign

MOST_LEAVES = 20_000
NUMBERS = {bool, int, float, np.bool_, np.int64, np.float64, np.ndarray}
_OUR_FOLDER = str(Path(__file__).parents[2])
_MACHINERY = ("_abc_impl", "_is_protocol", "_field_defaults")


class Branch(NamedTuple):
    """What stands among the leaves for a thing that holds others."""

    kind: Any
    size: Any = None
    can_change: bool = True


class Link(NamedTuple):
    """For one that an earlier path has led to."""

    path: str


class _Chosen:
    """Lets a list take a traced index, by a branch for each of its places."""

    def _known(self: Any, index: Any) -> Any:
        if not holds_values(index):
            return index
        return next((k for k in (*range(len(self)), *range(-len(self), 0)) if index == k), len(self))

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(self._known(index))  # type: ignore[misc]

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(self._known(index), value)  # type: ignore[misc]


_NEVER_TRACED = ("__init__", "__post_init__", "build", "initialize")
_INDEXABLE = {kind: type(kind.__name__, (_Chosen, kind), {}) for kind in (list, tuple, deque)}
_SEQUENCES = {kind: kind for kind in _INDEXABLE} | {ours: kind for kind, ours in _INDEXABLE.items()}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
        elif isinstance(constant, str):  # getattr(x, "name")
            yield constant


@cache
def _slots(kind: Any) -> list[str]:
    return [name for each in kind.__mro__ for name, x in vars(each).items() if inspect.ismemberdescriptor(x)]


def _members(owner: Any) -> dict[str, Any]:
    """Of a thing that is changed in place."""
    if isinstance(owner, dict):
        return owner
    if isinstance(owner, type):
        return dict(vars(owner))
    if isinstance(owner, CellType):
        with suppress(ValueError):  # not yet assigned
            return {"cell_contents": owner.cell_contents}
        return {}
    if isinstance(owner, FunctionType):
        return {"__defaults__": owner.__defaults__, "__kwdefaults__": owner.__kwdefaults__}
    slots = {name: getattr(owner, name) for name in _slots(owner.__class__) if hasattr(owner, name)}
    slots.pop("__dict__", None)
    return slots | getattr(owner, "__dict__", {})


def _assign(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, dict):
        owner[name] = value
    elif isinstance(owner, type | CellType | FunctionType):
        setattr(owner, name, value)
    elif name in _slots(owner.__class__):
        object.__setattr__(owner, name, value)  # a dataclass may be frozen
    else:
        vars(owner)[name] = value


def _restore(owner: Any, saved: dict[str, Any]) -> None:
    now = _members(owner)
    for name in now.keys() - saved.keys():
        if isinstance(owner, dict):
            del owner[name]
        else:
            delattr(owner, name)
    for name, value in saved.items():
        if name not in now or now[name] is not value:
            _assign(owner, name, value)


class Place(NamedTuple):
    path: str
    owner: Any
    name: str
    value: Any


def _line_of_is_true(code: CodeType) -> int | None:
    """Of an `is True` or `is False`. No stand-in can answer for `is`."""
    for pair in pairwise(dis.get_instructions(code)):
        if pair[0].opname == "LOAD_CONST" and type(pair[0].argval) is bool and pair[1].opname == "IS_OP":
            return pair[1].positions and pair[1].positions.lineno
    inner = (_line_of_is_true(each) for each in code.co_consts if isinstance(each, CodeType))
    return next(filter(None, inner), None)


class Objects:
    def __init__(self, task: Any, modules: Iterable[str], skipped: Collection[str]) -> None:
        """The code in `modules` counts as the task's own, as does all that is not installed. `skipped` are
        attributes of the task to leave alone."""
        self._task, self._skipped = task, skipped
        self._packages = {name if name.startswith("es_mpi.") else name.partition(".")[0] for name in modules}
        self._is_own = cache(self._is_own_module)
        self._classes: dict[type, None] = {}
        self._globals: dict[int, tuple[str, dict[str, Any]]] = {}
        self._codes: set[CodeType] = set()
        self.mentioned: set[str] = set()
        """The names in the task's own code."""
        self.closed: dict[str, str] = {}
        """Paths that cannot be traced, with why. They count as leaves."""
        self.discover()

    def discover(self) -> None:
        """Finds the code that the task now leads to."""
        self._note_class(type(self._task))
        found = -1
        while found != (found := len(self._codes) + len(self._classes) + len(self._globals)):
            self.leaves()

    def _is_own_module(self, name: str | None) -> bool:
        if name is None or name in self._packages or name.partition(".")[0] in self._packages:
            return True
        if name not in sys.modules or name == "__main__":
            return not name.startswith("namedtuple_")
        file = getattr(sys.modules[name], "__file__", None)
        return bool(file) and not (is_installed(str(file)) or str(file).startswith(_OUR_FOLDER))

    def is_own(self, value: Any) -> bool:
        """Whether it is the task, or a function, class or module whose code we look into."""
        if isinstance(value, FunctionType):
            return self._is_own(value.__globals__.get("__name__"))
        if isinstance(value, ModuleType):
            return self._is_own(value.__name__)
        return value is self._task or (isinstance(value, type) and self._is_own(value.__module__))

    def _note_class(self, kind: type) -> None:
        if not issubclass(kind, enum.Enum):
            self._classes.update(dict.fromkeys(filter(self.is_own, kind.__mro__)))

    def _note_globals(self, namespace: dict[str, Any]) -> None:
        if id(namespace) not in self._globals:
            name = Path(namespace.get("__file__") or "module").stem
            while name in (each for each, _ in self._globals.values()):
                name += "_"
            self._globals[id(namespace)] = name, namespace

    def roots(self) -> list[Place]:
        own = vars(self._task)
        places = [Place(f"self.{name}", own, name, x) for name, x in own.items() if name not in self._skipped]
        for kind in list(self._classes):
            places += [
                Place(f"{kind.__module__.rpartition('.')[2]}.{kind.__qualname__}.{name}", kind, name, x)
                for name, x in vars(kind).items()
                if self.is_own(x)
                or not (name.startswith("__") or name in _MACHINERY or self._is_descriptor(x))
            ]
        for module, namespace in list(self._globals.values()):
            places += [
                Place(f"{module}.{name}", namespace, name, x)
                for name, x in namespace.items()
                if name in self.mentioned and x is not BUILTINS.get(name, self) and not name.startswith("__")
            ]
        return places

    def _is_descriptor(self, x: Any) -> bool:
        """A named tuple's field, say, which must stay in its class."""
        return hasattr(type(x), "__get__") and type(x).__module__ != "functools" and not self._wrapped(x)

    def _wrapped(self, value: Any) -> list[Any]:
        """The code and the object behind a method."""
        kind = type(value)
        if kind is property:
            return [value.fget, value.fset]
        if kind is cached_property:
            return [value.func]
        if kind in (MethodType, staticmethod, classmethod) and self.is_own(value.__func__):
            return [value.__func__, getattr(value, "__self__", None)]
        return [None, self._task] if kind is MethodType and value.__self__ is self._task else []

    def _open(self, value: Any, path: str) -> tuple[Branch, list[Place]] | None:
        """A thing's parts. Those with no owner are not changed in place."""
        kind = type(value)
        if kind in NUMBERS or path in self.closed or value is self._task:
            return None
        if kind in _SEQUENCES or (issubclass(kind, tuple) and hasattr(kind, "_make")):
            if len(value) > MOST_ENTRIES:
                return None
            if kind not in _SEQUENCES:
                self._note_class(kind)
            size = len(value), getattr(value, "maxlen", None)
            parts = [Place(f"{path}[{k}]", None, "", x) for k, x in enumerate(value)]
            return Branch(_SEQUENCES.get(kind, kind), size, not isinstance(value, tuple)), parts
        if issubclass(kind, dict) and len(value) <= MOST_ENTRIES:
            self._note_class(kind)
            return Branch(kind), [Place(f"{path}[{key!r}]", None, "", x) for key, x in value.items()]
        if kind is partial:
            parts = [
                Place(f"{path}.{name}", None, "", getattr(value, name))
                for name in ("func", "args", "keywords")
            ]
            return Branch(kind), parts
        if wrapped := self._wrapped(value):
            return Branch(kind, None, False), [
                Place(f"{path}.{k}", None, "", x) for k, x in enumerate(wrapped)
            ]
        if issubclass(kind, FunctionType | ModuleType | type):
            return self._open_code(value, path) if self.is_own(value) else None
        if kind is SimpleNamespace or (
            self.is_own(kind) and not issubclass(kind, enum.Enum | float | int | str)
        ):
            self._note_class(kind)
            return Branch(kind), [
                Place(f"{path}.{name}", value, name, x) for name, x in _members(value).items()
            ]
        return None

    def _open_code(self, value: Any, path: str) -> tuple[Branch, list[Place]]:
        if not isinstance(value, FunctionType):
            self._note_class(value) if isinstance(value, type) else self._note_globals(vars(value))
            return Branch(value, None, False), []
        if (code := value.__code__) not in self._codes:
            if code.co_name not in _NEVER_TRACED and (line := _line_of_is_true(code)):
                raise CannotTrace(
                    f"{Path(code.co_filename).name}, line {line}: `is True` and `is False` are not traced. "
                    "Write `if x` or `if not x`"
                )
            self._codes.add(code)
            self.mentioned.update(_names(code))
            self._note_globals(value.__globals__)
        parts = [
            Place(f"{path}'s {name.strip('_')}", value, name, x) for name, x in _members(value).items() if x
        ]
        for variable, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            if variable != "__class__":
                parts += [Place(f"{path}'s {variable}", cell, *each) for each in _members(cell).items()]
        return Branch(code, None, bool({*code.co_freevars} - {"__class__"})), parts

    def leaves(self, roots: Iterable[Place] | None = None) -> dict[str, Any]:
        """By their paths, with a `Branch` or a `Link` for all that is no leaf."""
        found: dict[str, Any] = {}
        seen: dict[Any, str] = {}

        def visit(place: Place) -> None:
            path, owner, _, value = place
            if type(owner) is CellType and seen.setdefault(id(owner), path) != path:
                found[path] = Link(seen[id(owner)])
            elif type(value) in NUMBERS or not (opened := self._open(value, path)):
                found[path] = value
            elif _has_identity(value, opened[1]) and seen.setdefault(id(value), path) != path:
                found[path] = Link(seen[id(value)])
            elif len(found) > MOST_LEAVES:
                raise CannotTrace(f"the task leads to over {MOST_LEAVES:,} objects, through {path}")
            else:
                found[path] = opened[0]
                for part in opened[1]:
                    visit(part)

        for root in self.roots() if roots is None else roots:
            visit(root)
        return found

    @contextmanager
    def swapped(self, replace: Callable[[str, Any], Any]) -> Iterator[None]:
        """Each leaf is `replace(path, leaf)` meanwhile. Whatever the code then assigns is undone too."""
        saved: dict[int, tuple[Any, dict[str, Any]]] = {}
        made: dict[int, Any] = {}

        def visit(place: Place) -> Any:
            path, owner, name, value = place
            if type(owner) is CellType and id(owner) in saved:
                return None
            if owner is not None and id(owner) not in saved:
                saved[id(owner)] = owner, dict(_members(owner))
            if not (opened := self._open(value, path)):
                new = replace(path, value)
            elif _has_identity(value, opened[1]) and id(value) in made:
                new = made[id(value)]
            else:
                made[id(value)] = value
                new = made[id(value)] = _rebuilt(value, list(map(visit, opened[1])))
                if new is value and not opened[1] and opened[0].kind is type(value):  # it may gain attributes
                    saved[id(value)] = value, {}
            if owner is not None and new is not value:
                _assign(owner, name, new)
            return new

        try:
            for root in self.roots():
                visit(root)
            yield
        finally:
            for owner, members in saved.values():
                _restore(owner, members)

    @contextmanager
    def with_our_builtins(self) -> Iterator[None]:
        real_import = builtins.__import__

        def guarded_import(name: str, scope: Any = None, *args: Any, **kwargs: Any) -> Any:
            module = real_import(name, scope, *args, **kwargs)
            is_statement = args and args[1] != []  # C code imports with an empty list
            return (
                foreign(module, f"an import of {name}")
                if id(scope) in self._globals and is_statement
                else module
            )

        with ExitStack() as stack:
            for _, namespace in self._globals.values():
                for name in BUILTINS.keys() - namespace.keys():
                    namespace[name] = BUILTINS[name]
                    stack.callback(namespace.pop, name)
            stack.callback(setattr, builtins, "__import__", real_import)
            builtins.__import__ = guarded_import  # type: ignore[assignment]
            yield


def _has_identity(value: Any, parts: list[Place]) -> bool:
    """Whether two paths to it would see each other's changes."""
    if isinstance(value, tuple | MethodType | type | ModuleType):
        return False
    return bool(parts) or not isinstance(value, FunctionType)


def _rebuilt(value: Any, parts: list[Any]) -> Any:
    """A container is made anew. Anything else has been changed in place."""
    kind = _SEQUENCES.get(type(value), type(value))
    if kind is deque:
        return _INDEXABLE[kind](parts, value.maxlen)
    if kind in _INDEXABLE:
        return _INDEXABLE[kind](parts)
    if isinstance(value, tuple):
        return value._make(parts)  # type: ignore[attr-defined]
    if isinstance(value, dict):
        new = copy.copy(value)
        new.update(zip(value, parts, strict=True))
        return new
    return partial(parts[0], *parts[1], **parts[2]) if kind is partial else value
