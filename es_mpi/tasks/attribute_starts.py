"""What a `MujocoTask`'s `initialize` leaves on `self`, as a row of numbers for a lane.

A start that changes a leaf which no trial did is *unusual*, and its episode is left to Python.
"""

import itertools
import math
from collections.abc import Callable
from operator import is_
from typing import Any

import numpy as np

from es_mpi.core import Floats
from es_mpi.simd.flow import Array
from es_mpi.simd.functions import integer
from es_mpi.simd.program import Scalar
from es_mpi.tasks.model_memory import Saved
from es_mpi.tasks.survey import Snapshot, snapshot
from es_mpi.tasks.task import write
from es_mpi.tasks.tracing.forms import Form, Numbers, Variable, form_of, is_whole, state_port
from es_mpi.tasks.tracing.methods import Methods
from es_mpi.tasks.tracing.objects import NUMBERS, Branch, Objects, Place
from es_mpi.tasks.tracing.views import Memory


class Layout:
    """Of the variables in a row. An integer takes two entries, since a float holds only half of its bits."""

    def __init__(self, methods: Methods) -> None:
        self._ports: dict[str, int] = {}
        self._blank: list[float] = []
        self._places = {path: self._add(x, methods.start_tags(path)) for path, x in methods.variables.items()}
        self.size = len(self._blank)

    def _add(self, variable: Variable, tags: set[int]) -> dict[Form, tuple[int, int, int]]:
        """For each form: its tag, and where the tag and the numbers go."""
        forms, sizes, firsts = {variable.forms[k]: k for k in sorted(tags)}, {variable.tag_port: 1}, {}
        ports: dict[Any, str] = {form: variable.port_of(form) for form in forms if isinstance(form, Numbers)}
        for form, name in ports.items():
            sizes[name] = max(math.prod(form.shape), sizes.get(name, 0))
        for name, size in sizes.items():
            firsts[name] = len(self._blank)
            self._blank += [min(tags) if name == variable.tag_port else 0] * size * (1 + is_whole(name))
        self._ports |= sizes
        return {
            x: (k, firsts[variable.tag_port], firsts[ports[x]] if x in ports else 0) for x, k in forms.items()
        }

    def row(self, leaves: dict[str, Any], memory: Memory) -> Floats | None:
        """Unless one of them has a new form. A variable that is not among them starts as zeros."""
        row = self._blank.copy()
        for path, leaf in leaves.items():
            if not (place := self._places[path].get(form := form_of(leaf, memory))):
                return None
            tag, at, first = place
            row[at] = tag
            if type(leaf) is float:
                row[first] = leaf
            elif isinstance(form, Numbers):
                values = np.asarray(leaf).ravel()
                values = values if form.dtype.kind == "f" else values.astype("<i8").view("<i4")
                row[first : first + len(values)] = values.tolist()
        return np.array(row, float)

    def write(self, row: Array, fresh: Scalar) -> None:
        entries = iter(row)
        for name, size in self._ports.items():
            values = list(itertools.islice(entries, size * (1 + is_whole(name))))
            if name.endswith(":form"):
                values = [integer(values[0])]
            elif is_whole(name):
                halves = zip(values[::2], values[1::2], strict=True)
                values = [(integer(low) & 2**32 - 1) + integer(high) * 2**32 for low, high in halves]
            write(state_port(name, size), values, fresh)


class AttributeStarts:
    """To keep a start cheap, it walks only the *active* roots. Of the others it is enough that they are the
    same objects, with the same bytes in their arrays."""

    def __init__(
        self, objects: Objects, methods: Methods, memory: Memory, unset: set[str], begin: Callable[[], None]
    ) -> None:
        """`begin` begins a usual episode. The variables that are `unset` start as zeros."""
        self._objects, self._memory, self.layout = objects, memory, Layout(methods)
        self._variables = [path for path in methods.variables if path not in unset]
        self._ignored = {*methods.variables, *objects.closed, "self._np_random"}
        earlier = {root.path: root.value for root in objects.roots()}
        begin()
        skipped = {*unset, *objects.closed, "self._np_random"}
        roots = [root for root in objects.roots() if root.path not in skipped]
        self._attributes, self._count = roots[0].owner, len(roots[0].owner)
        self._active, self._inert, self._inert_values, arrays = [], [], [], []
        for root in roots:
            owner, leaves = (
                vars(root.owner) if isinstance(root.owner, type) else root.owner,
                objects.leaves([root]),
            )
            if root.value is not earlier.get(root.path) or any(
                map(self._can_change, leaves, leaves.values())
            ):
                self._active.append((root.path, owner, root.name))
            else:
                self._inert.append((owner, root.name))
                self._inert_values.append(root.value)
                arrays += [x for x in leaves.values() if type(x) is np.ndarray and not memory.locate(x)]
        self._saved = Saved([x] for x in arrays)
        self._usual, self._usual_active = map(self._constants, (objects.leaves(), self._active_leaves()))

    def _can_change(self, path: str, leaf: Any) -> bool:
        return (
            path in self._ignored or isinstance(leaf, set) or (isinstance(leaf, Branch) and leaf.can_change)
        )

    def _active_leaves(self) -> dict[str, Any]:
        leaves = {path: owner.get(name) for path, owner, name in self._active}
        holders = [Place(path, None, "", x) for path, x in leaves.items() if type(x) not in NUMBERS]
        return leaves | self._objects.leaves(holders)

    def _constants(self, leaves: dict[str, Any]) -> Snapshot:
        return snapshot({path: x for path, x in leaves.items() if path not in self._ignored}, self._memory)

    def row(self) -> Floats | None:
        """Of the episode that has just begun, unless it is unusual."""
        inert = [owner.get(name) for owner, name in self._inert]
        is_same = len(self._attributes) == self._count and all(map(is_, inert, self._inert_values))
        if is_same and not self._saved.differs():
            leaves, usual = self._active_leaves(), self._usual_active
        else:
            leaves, usual = self._objects.leaves(), self._usual
        if usual != self._constants(leaves) or not all(path in leaves for path in self._variables):
            return None
        return self.layout.row({path: leaves[path] for path in self._variables}, self._memory)
