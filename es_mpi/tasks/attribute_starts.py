"""What a `MujocoTask`'s `initialize` leaves on `self`, as a row of numbers for a lane.

A start that changes a leaf which no trial did is *unusual*, and its episode is left to Python.
"""

import itertools
import math
from operator import is_
from typing import Any

import numpy as np

from es_mpi.core import Floats
from es_mpi.simd.flow import Array
from es_mpi.simd.functions import integer
from es_mpi.simd.program import Scalar
from es_mpi.tasks.task import write
from es_mpi.tasks.tracing.forms import Form, Numbers, Variable, form_of, is_whole, state_port
from es_mpi.tasks.tracing.methods import Methods
from es_mpi.tasks.tracing.objects import Branch, Objects, Place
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
            if isinstance(form, Numbers):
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
    """To keep a start cheap, it looks only into the roots that can change without being assigned."""

    def __init__(self, objects: Objects, methods: Methods, memory: Memory, unset: set[str]) -> None:
        """The task has just begun a usual episode. The variables that are `unset` start as zeros."""
        self._objects, self._memory, self.layout = objects, memory, Layout(methods)
        self._variables = [path for path in methods.variables if path not in unset]
        self._ignored = {*methods.variables, *objects.closed, "self._np_random"}
        roots = [root for root in objects.roots() if root.path not in unset | objects.closed.keys()]
        self._attributes, self._count = roots[0].owner, len(roots[0].owner)
        self._active, self._inert, self._inert_values = [], [], []
        for root in roots:
            owner = vars(root.owner) if isinstance(root.owner, type) else root.owner
            if self._can_change(root):
                self._active.append((root.path, owner, root.name))
            else:
                self._inert.append((owner, root.name))
                self._inert_values.append(root.value)
        self._usual, self._usual_active = (
            {path: (form, x and bytearray(x)) for path, (form, x) in self._constants(leaves).items()}
            for leaves in (objects.leaves(), self._active_leaves())
        )

    def _can_change(self, root: Place) -> bool:
        return any(
            path in self._ignored
            or (isinstance(leaf, Branch) and leaf.can_change)
            or isinstance(leaf, set)
            or (isinstance(leaf, np.ndarray) and not self._memory.locate(leaf))
            for path, leaf in self._objects.leaves([root]).items()
        )

    def _active_leaves(self) -> dict[str, Any]:
        return self._objects.leaves(Place(path, None, "", owner.get(x)) for path, owner, x in self._active)

    def _constants(self, leaves: dict[str, Any]) -> dict[str, tuple[Form, Any]]:
        """Their numbers are not copied, since a table may be large."""
        forms = {path: form_of(x, self._memory) for path, x in leaves.items() if path not in self._ignored}
        return {
            path: (form, isinstance(form, Numbers) and np.asarray(leaves[path]).ravel().view(np.uint8).data)
            for path, form in forms.items()
        }

    def row(self) -> Floats | None:
        """Of the episode that has just begun, unless it is unusual."""
        inert = (owner.get(name) for owner, name in self._inert)
        if len(self._attributes) == self._count and all(map(is_, inert, self._inert_values)):
            leaves, usual = self._active_leaves(), self._usual_active
        else:
            leaves, usual = self._objects.leaves(), self._usual
        if usual != self._constants(leaves) or not all(path in leaves for path in self._variables):
            return None
        return self.layout.row({path: leaves[path] for path in self._variables}, self._memory)
