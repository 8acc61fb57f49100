"""Traces a task's methods, with all that they keep between steps.

A leaf of the task is a constant unless it differs between starts, or a method changes it. Then it is a
variable. The methods are traced over and over, until no new variable or form turns up.
"""

import contextlib
import copy
import itertools
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import es_mpi
from es_mpi.physics.model import Rows
from es_mpi.simd.flow import port
from es_mpi.simd.functions import where
from es_mpi.simd.operations import Op
from es_mpi.simd.program import Cell, Program, Scalar, Value, is_traced, tracing
from es_mpi.tasks.task import Unsupported
from es_mpi.tasks.tracing.arrays import Traced, concrete, holds_values, stand_in
from es_mpi.tasks.tracing.branches import RAISES, CannotTrace, Results, explore, way
from es_mpi.tasks.tracing.forms import Fixed, Form, Numbers, Variable, form_of, state_port, traced_form
from es_mpi.tasks.tracing.libraries import Refused, foreign
from es_mpi.tasks.tracing.objects import Branch, Link, Objects
from es_mpi.tasks.tracing.views import Fields, Location, Memory, is_accessor

START = "start"
_LIBRARIES = (
    *(f"{Path(each).parent}/" for each in (np.__file__, es_mpi.__file__)),
    copy.__file__,
    contextlib.__file__,
)
_UNSTEADY = "{} depends on something that we cannot see: traced in two episodes, it gave two programs"
Body = Callable[[], Results]
"""Calls a method of the task. The keys of its results are strings, or tuples that begin with None."""


def explained(error: BaseException) -> str:
    """With the line of the user's code."""
    where = "the task"
    for frame in traceback.extract_tb(error.__traceback__):
        if not frame.filename.startswith(_LIBRARIES):
            where = f"{Path(frame.filename).name}, line {frame.lineno} (`{frame.line}`)"
    return f"{where} cannot be traced: {error}"


def _same(real: Any, new: Any) -> bool:
    """Of two leaves of one form."""
    return not holds_values(new) and np.array_equal(real, concrete(new), equal_nan=True)


def _was_written(values: Any) -> bool:
    return any(np.may_share_memory(values, each) for each in way().written)


def _listing(program: Program, results: Results) -> Any:
    def named(x: Any) -> Any:
        if type(x) is Cell:
            return x.port, x.row
        return [x.number] if type(x) is Value else x if type(x) is bytes else repr(x)

    nodes = [(node.op, *map(named, node.args)) for node in program.blocks[-1].nodes]
    return nodes, {key: named(x) for key, x in results.items()}


class Methods:
    def __init__(
        self,
        objects: Objects,
        memory: Memory,
        varying: Rows,
        starts: Mapping[str, list[Form]],
        follows: Mapping[str, tuple[str, ...]],
    ) -> None:
        """`starts` are the forms of the leaves that differ between starts. `follows` says after which
        methods each may run."""
        self._objects, self._memory, self._varying, self._follows = objects, memory, varying, follows
        self.variables: dict[str, Variable] = {}
        self._tags: dict[str, dict[str, set[int]]] = {name: defaultdict(set) for name in (START, *follows)}
        """The forms that each variable may have after each method."""
        self.assigned: dict[str, set[str]] = {name: set() for name in follows}
        """The variables, and the fields of the data, that each method changes."""
        self.model_read: set[str] = set()
        self.aliased: set[str] = set()
        """Paths whose array may have another name too."""
        self.errors: list[Exception] = []
        """Those that only some ways through a method end in."""
        self.may_raise, self.note = False, ""
        self._changed_in_place: set[str] = set()
        self._sources: dict[str, tuple[Program, Results]] = {}
        for path, forms in starts.items():
            self._add_variable(path, forms)

    def _add_variable(self, path: str, forms: list[Form]) -> None:
        variable = self.variables[path] = Variable(path)
        self._tags[START][path] = set(map(variable.tag, forms))

    def _size(self) -> tuple[int, ...]:
        sets: list[set[Any]] = [
            *(each for tags in self._tags.values() for each in tags.values()),
            *self.assigned.values(),
        ]
        return sum(map(len, sets)), len(self.aliased)

    def settle(self, bodies: Mapping[str, Body]) -> None:
        size = None
        while size != (size := self._size()):
            self.errors.clear()
            for name, body in bodies.items():
                with tracing(np.float64) as program:
                    self._sources[name] = program, self._explore(name, body, None)
        self.may_raise = any(results[RAISES] is not False for _, results in self._sources.values())
        if both := sorted(self.aliased & self._changed_in_place):
            raise Unsupported(
                f"{both[0]} is changed in place while its array has another name too. Assign a .copy()"
            )

    def require_the_same(self, bodies: Mapping[str, Body]) -> None:
        """As when they settled, though the task is in another episode now."""
        for name, body in bodies.items():
            with tracing(np.float64) as program:
                if _listing(program, self._explore(name, body, None)) != _listing(*self._sources[name]):
                    raise Unsupported(_UNSTEADY.format(name))

    def run(self, name: str, body: Body, precision: Any, running: Scalar = True) -> Results:
        """Traces it into the current program. It changes the state only of the lanes that are `running`."""
        size, results = self._size(), self._explore(name, body, precision)
        if size != self._size():
            raise Unsupported(_UNSTEADY.format(name))
        fields = Fields(self._memory, self._varying, precision, set())
        for key in [key for key in results if isinstance(key, tuple) and key[0]]:
            target, row = key
            if target.endswith(":form") and not self._needs_tag(target.removesuffix(":form")):
                continue
            cells = fields.cells(target) if target in self._memory.arrays else state_port(target, row + 1)
            cells[row].set(where(running, results.pop(key), cells[row].get()))
        if results[RAISES] is not False:
            raised = port(RAISES, 1)[0]
            raised.set(where(running & results[RAISES], 1.0, raised.get()))
        return results

    def _before(self, name: str, path: str) -> set[int]:
        return set().union(*(self._tags[each][path] for each in self._follows[name]))

    def start_tags(self, path: str) -> set[int]:
        return self._tags[START][path]

    def covers(self, name: str, other: str) -> bool:
        """Whether tracing one method serves for the other too, whose code is the same."""
        takes_all = all(self._before(other, path) <= self._before(name, path) for path in self.variables)
        return takes_all and not (self.assigned[name] or self.assigned[other])

    def _needs_tag(self, path: str) -> bool:
        return any(len(self._before(name, path)) > 1 for name in self._follows)

    def _explore(self, name: str, body: Body, precision: Any) -> Results:
        try:
            with self._objects.with_our_builtins(), np.errstate(all="ignore"):
                return explore(lambda: self._take_way(name, body, precision), self.errors)
        except Exception as error:
            raise Unsupported(explained(error)) from error

    def _take_way(self, name: str, body: Body, precision: Any) -> Results:
        fields, loaded = Fields(self._memory, self._varying, precision, self.model_read), {}
        before = self._objects.leaves()

        def replace(path: str, leaf: Any) -> Any:
            if path in self._objects.closed:
                new = Refused(self._objects.closed[path])
            elif path in self.variables:
                tags = self._before(name, path) or self._tags[START][path]
                new = self.variables[path].load(tags, lambda form: self._fixed(form, path, fields))
            elif isinstance(form := form_of(leaf, self._memory), Fixed):
                new = self._fixed(form, path, fields)
            else:
                new = stand_in(leaf)
            loaded[path] = new
            return new

        with self._objects.swapped(replace):
            results = body()
            after = self._objects.leaves()
        for path in after.keys() ^ before.keys():
            raise CannotTrace(
                f"{path} appears or vanishes in {name}. Set it in initialize, and keep its length"
            )
        if way().inverts_a_bool:
            self.note = f"{name.split()[-1]} has ~ before a bool of Python's, which gives −1 or −2: write not"
        self._note_aliases(loaded, after, fields)
        for path, new in after.items():
            results |= self._changes(name, path, before[path], loaded.get(path, before[path]), new, fields)
        self.assigned[name] |= fields.written(way().written)
        for field in sorted(self.assigned[name] & self._memory.arrays.keys()):
            results |= {(field, row): x for row, x in enumerate(fields.whole(field).values)}
        return results

    def _fixed(self, form: Fixed, path: str, fields: Fields) -> Any:
        value = form.value
        if isinstance(value, Location):
            return fields.at(value)
        if value is self._memory.data or value is self._memory.model or is_accessor(value):
            return fields.view(value, path.removeprefix("self."))
        if form.is_plain or self._objects.is_own(value):
            return copy.copy(value) if isinstance(value, set) else value
        return foreign(value, path)

    def _form(self, value: Any, fields: Fields) -> Form:
        if not isinstance(value, Traced):
            return form_of(value, self._memory)
        location = fields.locate(value.values)
        return Fixed(location, location) if location else traced_form(value)

    def _changes(self, name: str, path: str, real: Any, old: Any, new: Any, fields: Fields) -> Results:
        """What a variable's ports are to hold after this way."""
        if path in self._objects.closed:
            return {}
        if isinstance(old, Branch | Link) and type(old) is type(new) and old == new:
            return {}
        kept = new is old and not isinstance(new, set)
        if kept and isinstance(new, Traced) and _was_written(new.values):
            kept = fields.locate(new.values) is not None  # a view stays that view
        if path not in self.variables:
            if kept:
                return {}
            form, first = self._form(new, fields), form_of(real, self._memory)
            if form == first and (isinstance(form, Fixed) or _same(real, new)):
                return {}
            self._add_variable(path, [first])
        variable = self.variables[path]
        if kept:
            tags = self._before(name, path) or self._tags[START][path]
            if path not in self.assigned[name]:
                self._tags[name][path] |= tags
                return {}
            if isinstance(new, Refused):
                raise CannotTrace(vars(new)["why"])
        form = self._form(new, fields)
        if (
            isinstance(form, Fixed)
            and not (form.is_plain or isinstance(form.value, Location | Branch | Link))
            and not is_accessor(form.value)
        ):
            raise CannotTrace(f"{name} sets {path} to a {type(new).__name__}, which lanes cannot keep")
        self.assigned[name].add(path)
        tags, contents = variable.stored(new, form)
        self._tags[name][path] |= tags
        return contents

    def _note_aliases(self, loaded: dict[str, Any], after: dict[str, Any], fields: Fields) -> None:
        """Between methods each variable has its own ports, so two names of one array would come apart."""

        def arrays(leaves: dict[str, Any]) -> dict[str, Any]:
            found = {path: x.values for path, x in leaves.items() if isinstance(x, Traced) and x.is_array}
            return {path: values for path, values in found.items() if not fields.locate(values)}

        old, new = arrays(loaded), arrays(after)
        self._changed_in_place |= {path for path, values in old.items() if _was_written(values)}
        for path in [path for path in new if after[path] is not loaded.get(path)]:
            for view in reversed(way().views):
                if np.may_share_memory(new[path], view.values):
                    if (location := fields.locate(view.whole)) and location.field.startswith("data."):
                        raise CannotTrace(f"{path} is a view of {location.field} at an index that changes")
                    new[path] = view.whole
            others = itertools.chain(new.items(), ((each, old[each]) for each in self.aliased & old.keys()))
            for other, values in list(others):
                if (other != path or values is old.get(path)) and np.may_share_memory(new[path], values):
                    self.aliased |= {path, other}

    def first_read(self, paths: set[str]) -> str | None:
        """One of these variables whose value at the start can reach a result, if any can."""
        return next((path for path in sorted(paths) if self._is_read(path)), None)

    def _is_read(self, path: str) -> bool:
        variable = self.variables[path]
        sizes = {
            variable.port_of(form): int(np.prod(form.shape))
            for form in variable.forms
            if isinstance(form, Numbers)
        }
        rows = {(name, row) for name, size in (sizes | {variable.tag_port: 1}).items() for row in range(size)}
        tainted: dict[str, set[Any]] = {START: rows} | {name: set() for name in self._follows}
        count = None
        while count != (count := sum(map(len, tainted.values()))):
            for name, (program, results) in self._sources.items():
                given, reached = set().union(*(tainted[each] for each in self._follows[name])), set()
                for node in program.blocks[-1].nodes if given else ():
                    is_source = node.op is Op.LOAD and (node.args[0].port, node.args[0].row) in given
                    if is_source or any(type(x) is Value and x.number in reached for x in node.args):
                        reached.add(node.number)
                affected = {key for key, x in results.items() if is_traced(x) and x.number in reached}
                if any(
                    not isinstance(key, tuple) or key[0] in (None, *self._memory.arrays) for key in affected
                ):
                    return True
                tainted[name] |= affected | (given - results.keys())
        return False
