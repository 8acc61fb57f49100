"""What a leaf of a task is, apart from its numbers, and how the lanes keep one that changes."""

import enum
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from es_mpi.simd import functions as f
from es_mpi.simd.flow import port
from es_mpi.simd.program import Scalar, current, is_traced, number
from es_mpi.tasks.tracing.arrays import MOST_ENTRIES, Traced, lift, objects, scalar
from es_mpi.tasks.tracing.branches import CannotTrace, Results, decide
from es_mpi.tasks.tracing.objects import Branch, Link
from es_mpi.tasks.tracing.views import Memory, View, is_accessor

MOST_FORMS = 12
PYTHON, NUMPY, ARRAY = "a number of Python's", "a number of numpy's", "an array"
_PLAIN = (str, bytes, type(None), enum.Enum, range, slice, frozenset, set, PurePath, np.dtype, type(...))


class Numbers(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    holder: str


@dataclass(frozen=True)
class Fixed:
    """Anything else. Each value is a form of its own."""

    key: Any
    value: Any = field(compare=False, default=None)

    @property
    def is_plain(self) -> bool:
        return isinstance(self.value, _PLAIN) or hasattr(type(self.value), "__members__")  # MuJoCo's enums


Form = Numbers | Fixed
_PYTHON = {kind: Numbers(np.dtype(kind), (), PYTHON) for kind in (bool, int, float)}


def form_of(leaf: Any, memory: Memory) -> Form:
    """Of a real leaf."""
    kind = type(leaf)
    if kind in _PYTHON and (kind is not int or abs(leaf) < 2**63):
        return _PYTHON[kind]
    if kind is np.ndarray or issubclass(kind, np.generic):
        if kind is np.ndarray and (location := memory.locate(leaf)):
            return Fixed(location, location)
        if leaf.dtype.kind in "biuf":
            return Numbers(leaf.dtype, leaf.shape, ARRAY if kind is np.ndarray else NUMPY)
    if kind is Branch or kind is Link:
        return Fixed(leaf, leaf)
    if kind is View:
        return form_of(vars(leaf)["real"], memory)
    if leaf is memory.data or leaf is memory.model:
        return Fixed(id(leaf), leaf)
    if is_accessor(leaf):
        return Fixed((kind, getattr(leaf, "id", None)), leaf)
    if Fixed(None, leaf).is_plain:
        return Fixed((kind, repr(leaf)), leaf)
    name = getattr(leaf, "__name__", None) if callable(leaf) or kind.__name__ == "module" else None
    return Fixed((kind, name), leaf)


class Variable:
    """A leaf that differs between episodes or steps. Its ports are named by its path.

    `self.last = None` may become an array, and `0` a float, so a *tag* says which form it has in each lane.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.forms: list[Form] = []
        self.tag_port = f"{path}:form"

    def tag(self, form: Form) -> int:
        if form not in self.forms:
            if isinstance(form, Numbers) and math.prod(form.shape) > MOST_ENTRIES:
                raise CannotTrace(f"{self.path} changes, and has over {MOST_ENTRIES:,} entries")
            if isinstance(form.value if isinstance(form, Fixed) else None, Branch | Link):
                raise CannotTrace(
                    f"{self.path} changes its length or its type. Keep it in an array of one shape"
                )
            if len(self.forms) == MOST_FORMS:
                raise CannotTrace(f"{self.path} keeps changing its shape or its type")
            self.forms.append(form)
        return self.forms.index(form)

    def port_of(self, form: Numbers) -> str:
        return self.path if form.dtype.kind == "f" else f"{self.path}:whole"

    def _entries(self, form: Numbers) -> Any:
        entries = state_port(self.port_of(form), math.prod(form.shape)).get().tolist()
        return [x != 0 for x in entries] if form.dtype == bool else entries

    def load(self, tags: Collection[int], fixed: Callable[[Fixed], Any]) -> Any:
        """It has one of these forms. Those that can share a stand-in do, and the others are branches."""
        tag, groups = state_port(self.tag_port, 1)[0].get(), dict[Any, list[int]]()
        for each in sorted(tags):
            key: Any = (form := self.forms[each])
            if isinstance(form, Numbers):
                key = form.shape, "real" if not form.shape and form.dtype in (int, float) else form.dtype
            groups.setdefault(key, []).append(each)
        *others, last = groups.values()
        group = next((each for each in others if decide(f.any_of(tag == k for k in each))), last)
        if isinstance(first := self.forms[group[0]], Fixed):
            return fixed(first)
        forms: dict[int, Any] = {k: self.forms[k] for k in group}
        if all(form.holder is ARRAY for form in forms.values()) and len(forms) == 1:
            return Traced(np.array(self._entries(first), object).reshape(first.shape), first.dtype)

        def holds(test: Callable[[Numbers], bool]) -> Scalar:
            passing = [k for k, form in forms.items() if test(form)]
            return len(passing) == len(forms) or f.any_of(tag == k for k in passing)

        widest = max(forms.values(), key=lambda form: form.dtype.kind == "f")
        value = self._entries(widest)[0]
        if other := next((form for form in forms.values() if form.dtype != widest.dtype), None):
            value = f.where(
                holds(lambda form: form.dtype == other.dtype), number(self._entries(other)[0]), value
            )
        return scalar(value, widest.dtype, holds(lambda form: form.holder is PYTHON))

    def stored(self, value: Any, form: Form) -> tuple[set[int], Results]:
        """The tags that it may have, and what its ports are to hold."""
        tags = {tag := self.tag(form)}
        if isinstance(form, Fixed):
            return tags, {(self.tag_port, 0): tag}
        if is_traced(in_python := lift(value).in_python):
            tags.add(other := self.tag(form._replace(holder=PYTHON)))
            tag = f.where(in_python, other, tag)
        entries = [x if form.dtype.kind == "f" else f.integer(x) for x in objects(value).flat]
        return tags, {(self.tag_port, 0): tag} | {
            (self.port_of(form), row): x for row, x in enumerate(entries)
        }


def is_whole(name: str) -> bool:
    return name.endswith((":form", ":whole"))


def state_port(name: str, size: int) -> Any:
    return port(name, size, dtype=f"i{current().dtype.itemsize}" if is_whole(name) else None)


def traced_form(value: Traced) -> Numbers:
    holder = ARRAY if value.is_array else PYTHON if value.in_python is True else NUMPY
    return Numbers(value.dtype, value.shape, holder)
