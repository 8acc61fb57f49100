"""Finds, in trial episodes, which leaves of a user's task vary, and which outlast a reset."""

from collections.abc import Callable
from typing import Any

import numpy as np

from es_mpi.tasks.task import Unsupported
from es_mpi.tasks.tracing.branches import CannotTrace
from es_mpi.tasks.tracing.forms import (
    ARRAY,
    PYTHON,
    Fixed,
    Form,
    Numbers,
    Variable,
    form_of,
)
from es_mpi.tasks.tracing.methods import Methods
from es_mpi.tasks.tracing.objects import Branch, Objects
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


def _spoiled(forms: list[Form], now: Form, leaf: Any, turn: int) -> Any:
    """A value that no step would leave: far above any threshold at one turn, and far below at the other."""
    form = now if isinstance(now, Numbers) else forms[turn % len(forms)]
    if isinstance(form, Fixed):
        return form.value if form.is_plain else leaf
    far = np.iinfo(form.dtype).max // 3 if form.dtype.kind in "iu" else 1e15
    values = np.full(form.shape, turn == 0 if form.dtype == bool else far * (-1) ** turn).astype(form.dtype)
    return values if form.holder is ARRAY else values.item() if form.holder is PYTHON else values[()]


def leftovers(objects: Objects, methods: Methods, memory: Memory, start: Callable[[], Snapshot]) -> set[str]:
    """The variables that steps change and a start does not set anew. Raises `Unsupported` if `initialize`
    itself is swayed by one. `start` begins one and the same episode, and says what else that gave."""
    changed = sorted(set().union(*methods.assigned.values()) & methods.variables.keys())

    def around_a_start(spoiled: list[str], turn: int) -> tuple[Snapshot, Snapshot]:
        def replace(path: str, leaf: Any) -> Any:
            if path in spoiled:
                return _spoiled(methods.variables[path].forms, form_of(leaf, memory), leaf, turn)
            return leaf

        with objects.swapped(replace):
            before = snapshot(objects.leaves(), memory)
            return before, start() | snapshot(objects.leaves(), memory)

    (_, plain), (_, again) = around_a_start([], 0), around_a_start([], 0)
    steady = [path for path in plain if plain[path] == again.get(path) and path not in objects.closed]

    def effects(spoiled: list[str]) -> tuple[set[str], bool]:
        """Those that are left as they were, and whether anything else is not as usual."""
        try:
            trials = [around_a_start(spoiled, turn) for turn in range(2)]
        except Exception:
            return set(), True
        left = {x for x in spoiled if any(old.get(x) == new.get(x) != plain.get(x) for old, new in trials)}
        return left, any(new.get(x) != plain[x] for _, new in trials for x in steady if x not in left)

    left, sways = effects(changed)
    if sways:
        culprit = next((path for path in changed if effects([path])[1]), "self")
        raise Unsupported(
            f"initialize reads what the last episode left in {culprit}. Episodes run side by side, "
            "so a curriculum has to go by self.training_steps"
        )
    return left
