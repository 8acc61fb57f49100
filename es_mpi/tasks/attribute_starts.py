"""What a `MujocoTask`'s `initialize` leaves on `self`, as a row of numbers for a lane.

Trial episodes show which leaves vary. A later start that changes any other is *unusual*, and its episode is
left to Python.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from operator import is_
from typing import Any

import numpy as np

from es_mpi.core import Floats
from es_mpi.simd.flow import Array
from es_mpi.simd.functions import integer
from es_mpi.simd.program import CannotTrace, Scalar
from es_mpi.tasks.task import write
from es_mpi.tasks.tracing.forms import (
    ARRAY,
    PYTHON,
    Fixed,
    Form,
    Numbers,
    Variable,
    form_of,
    is_whole,
    state_port,
)
from es_mpi.tasks.tracing.methods import Methods
from es_mpi.tasks.tracing.objects import Branch, Objects, Place
from es_mpi.tasks.tracing.views import Memory

Snapshot = dict[str, tuple[Form, Any]]
"""Each leaf's form, with its numbers as bytes."""


def snapshot(leaves: dict[str, Any], memory: Memory) -> Snapshot:
    forms = {path: form_of(leaf, memory) for path, leaf in leaves.items()}
    return {
        path: (form, np.asarray(leaves[path]).tobytes() if isinstance(form, Numbers) else None)
        for path, form in forms.items()
    }


def _is_inside(path: str, outer: str) -> bool:
    return path.startswith(outer) and path[len(outer) : len(outer) + 1] in ("[", ".", "'")


class Survey:
    """Of the leaves at the trial starts, and after some of their steps."""

    def __init__(self, objects: Objects, memory: Memory) -> None:
        self._objects, self._memory = objects, memory
        self._seen: dict[str, set[tuple[Form, int]]] = {}
        self._at_starts: dict[str, list[Form]] = {}
        self._starts = 0
        self.aliased: set[str] = set()

    def look(self, is_start: bool) -> None:
        self._objects.discover()
        leaves = self._objects.leaves()
        self._starts += is_start
        for path, (form, content) in snapshot(leaves, self._memory).items():
            self._seen.setdefault(path, set()).add((form, hash(content)))
            if is_start:
                self._at_starts.setdefault(path, []).append(form)
        arrays = [(path, x) for path, x in leaves.items() if type(x) is np.ndarray and x.size]
        spans = sorted(
            (*np.lib.array_utils.byte_bounds(x), path) for path, x in arrays if not self._memory.locate(x)
        )
        reach, holder = 0, ""
        for first, end, path in spans:
            self.aliased |= {path, holder} if first < reach else set()
            reach, holder = max((reach, holder), (end, path))

    def variables(self) -> dict[str, list[Form]]:
        """With their forms at a start. Those that no lane could keep are closed instead."""
        closed, found = self._objects.closed, dict[str, list[Form]]()
        for path, seen in self._seen.items():
            forms, starts = {form for form, _ in seen}, self._at_starts.get(path, [])
            if any(_is_inside(path, outer) for outer in closed):
                continue
            if 0 < len(starts) < self._starts:
                outer = max((each for each in self._seen if _is_inside(path, each)), key=len, default=path)
                closed[outer] = f"initialize sets {path} in some episodes only"
            elif len(seen) > 1 or not (
                starts or isinstance(getattr(next(iter(forms)), "value", None), Branch)
            ):
                try:
                    list(map(Variable(path).tag, forms))
                    found[path] = list(dict.fromkeys(starts or sorted(forms, key=repr)[:1]))
                except CannotTrace as why:
                    closed[path] = str(why)
        return {path: x for path, x in found.items() if not any(_is_inside(path, outer) for outer in closed)}

    def missing_at_starts(self) -> set[str]:
        return self._seen.keys() - self._at_starts.keys()


def _spoiled(form: Form, leaf: Any, sign: int) -> Any:
    """A value that no step would leave."""
    if isinstance(form, Fixed):
        return form.value if form.is_plain else leaf
    values = np.full(form.shape, sign > 0 if form.dtype == bool else 101 * sign).astype(form.dtype)
    return values if form.holder is ARRAY else values.item() if form.holder is PYTHON else values[()]


def leftovers(
    objects: Objects, methods: Methods, memory: Memory, start: Callable[[], Snapshot]
) -> Iterator[tuple[str, bool]]:
    """The variables that steps change and a start does not set anew, each with whether `initialize` itself
    is swayed by it. `start` begins one and the same episode, and says what else that gave."""
    changed = sorted(set().union(*methods.assigned.values()) & methods.variables.keys())

    def after(paths: list[str], turn: int) -> tuple[Snapshot, Snapshot]:
        def replace(path: str, leaf: Any) -> Any:
            if path not in paths:
                return (
                    leaf.copy()
                    if path in changed
                    and isinstance(form_of(leaf, memory), Numbers)
                    and type(leaf) is np.ndarray
                    else leaf
                )
            forms = methods.variables[path].forms
            forms = [
                form for form in forms if form == form_of(leaf, memory) and isinstance(form, Numbers)
            ] or forms
            return _spoiled(forms[turn % len(forms)], leaf, (-1) ** turn)

        with objects.swapped(replace):
            before = snapshot(objects.leaves(), memory)
            return before, start() | snapshot(objects.leaves(), memory)

    (_, plain), (_, again) = after([], 0), after([], 0)
    steady = [path for path in plain if plain[path] == again.get(path) and path not in objects.closed]

    def effects(paths: list[str]) -> tuple[set[str], bool]:
        """Those that are left as they were, and whether anything else is not as usual."""
        try:
            trials = [after(paths, turn) for turn in range(2)]
        except Exception:
            return set(), True
        left = {x for x in paths if any(b.get(x) == a.get(x) != plain.get(x) for b, a in trials)}
        return left, any(a.get(x) != plain[x] for _, a in trials for x in steady if x not in left)

    left, sways = effects(changed)
    yield from ((path, False) for path in left)
    if sways:
        yield next((path for path in changed if effects([path])[1]), changed[0]), True


class AttributeStarts:
    def __init__(self, objects: Objects, methods: Methods, memory: Memory, unset: set[str]) -> None:
        """The task has just begun a usual episode. The variables that are `unset` start as zeros."""
        self._objects, self._memory = objects, memory
        self._ignored = unset | objects.closed.keys()
        self._ports: list[tuple[str, int]] = []
        self._places: dict[str, dict[Form, tuple[int, int, int]]] = {}
        """For each variable and form: its tag, and where in a row the tag and the numbers go."""
        self.size, blank = 0, list[float]()
        for path, variable in methods.variables.items():
            tags, firsts = sorted(methods.start_tags(path)), dict[str, int]()
            sizes = {variable.tag_port: 1}
            for form in (form for k in tags if isinstance(form := variable.forms[k], Numbers)):
                sizes[variable.port_of(form)] = max(
                    math.prod(form.shape), sizes.get(variable.port_of(form), 0)
                )
            for name, size in sizes.items():
                firsts[name] = len(blank)
                blank += [0.0] * size * (2 if name.endswith(":whole") else 1)
                self._ports.append((name, size))
            blank[firsts[variable.tag_port]] = tags[0]
            if path not in unset:
                self._places[path] = {
                    form: (
                        k,
                        firsts[variable.tag_port],
                        firsts[variable.port_of(form)] if isinstance(form, Numbers) else 0,
                    )
                    for k in tags
                    for form in [variable.forms[k]]
                }
        self.size, self._blank = len(blank), np.array(blank)

        roots = [root for root in objects.roots() if root.path not in self._ignored]
        self._active = [(root.path, _live(root.owner), root.name) for root in roots if self._can_change(root)]
        inert = [root for root in roots if not self._can_change(root)]
        self._inert, self._inert_values = [(_live(x.owner), x.name) for x in inert], [x.value for x in inert]
        self._attributes = len(roots[0].owner)
        self._own = roots[0].owner
        self._usual, self._usual_active = (
            self._constants(x) for x in (objects.leaves(), self._active_leaves())
        )

    def _can_change(self, root: Place) -> bool:
        """Without its place being assigned anew."""
        return (
            any(
                path in self._places
                or (isinstance(leaf, Branch) and leaf.can_change)
                or isinstance(leaf, set)
                or (isinstance(leaf, np.ndarray) and not self._memory.locate(leaf))
                for path, leaf in self._objects.leaves([root]).items()
            )
            or root.path == "self._np_random"
        )

    def _active_leaves(self) -> dict[str, Any]:
        return self._objects.leaves(
            Place(path, None, "", owner.get(name)) for path, owner, name in self._active
        )

    def _constants(self, leaves: dict[str, Any]) -> Snapshot:
        return snapshot(
            {x: leaf for x, leaf in leaves.items() if x not in self._places and x not in self._ignored},
            self._memory,
        )

    def row(self) -> Floats | None:
        """Of the episode that has just begun, unless it is unusual."""
        inert = (owner.get(name) for owner, name in self._inert)
        if len(self._own) == self._attributes and all(map(is_, inert, self._inert_values)):
            leaves, usual = self._active_leaves(), self._usual_active
        else:
            leaves, usual = self._objects.leaves(), self._usual
        row = self._blank.copy()
        for path, places in self._places.items():
            if path not in leaves or (form := form_of(leaves[path], self._memory)) not in places:
                return None
            tag, at, first = places[form]
            row[at] = tag
            if isinstance(form, Numbers):
                values = np.ravel(leaves[path])
                if form.dtype.kind != "f":  # in halves, which a float holds exactly
                    values = values.astype("<i8").view("<i4")
                row[first : first + len(values)] = values
        return row if self._constants(leaves) == usual else None

    def write(self, row: Array, fresh: Scalar) -> None:
        entries = iter(row)
        for name, size in self._ports:
            if name.endswith(":whole"):
                values = [
                    (integer(next(entries)) & 2**32 - 1) + integer(next(entries)) * 2**32 for _ in range(size)
                ]
            else:
                values = [integer(x) if is_whole(name) else x for x in itertools.islice(entries, size)]
            write(state_port(name, size), values, fresh)


def _live(owner: Any) -> Any:
    return vars(owner) if isinstance(owner, type) else owner
