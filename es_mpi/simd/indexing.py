"""Memory reached by a traced index: ports, which have a value per lane, and tables, which lanes share.

An index is either the same in all lanes (`INDEX`), and must be in range, or differs between them (`INTEGER`).
Then it is clipped to the range, since an idle lane may hold anything.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np

from es_mpi.simd.flow import Array, array, port_kind, variable
from es_mpi.simd.functions import clip
from es_mpi.simd.operations import INDEX, INTEGER, REAL, Op
from es_mpi.simd.program import Scalar, current, is_traced, kind_of, promoted


def _first_entry(index: Scalar, count: int, width: int) -> Scalar:
    index = clip(index, 0, count - 1) if kind_of(index) is INTEGER else promoted(index, INDEX)
    return index * width if width > 1 else index


class Table:
    """Constants, compiled into the kernel. `table[i]` is an entry of a vector, or a row of a matrix.

    An entry that is the same in every row stays a constant, so that it folds.
    """

    def __init__(self, values: Any) -> None:
        values = np.asarray(values)
        self._kind, self._shape = REAL if values.dtype.kind == "f" else INTEGER, values.shape
        self._rows = values.reshape(len(values), -1)
        self._varies = (self._rows != self._rows[0]).any(axis=0)
        stored = current().dtype if self._kind is REAL else np.dtype(f"i{current().dtype.itemsize}")
        with np.errstate(over="ignore"):
            self._bytes = self._rows[:, self._varies].astype(stored).tobytes()

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Scalar) -> Any:
        row = array(self._rows[0 if is_traced(index) else index])
        if is_traced(index):
            first = _first_entry(index, len(self), int(self._varies.sum()))
            kind = REAL if self._kind is REAL else index.kind
            for offset, column in enumerate(np.flatnonzero(self._varies)):
                row[column] = current().pure(Op.LOOK_UP, kind, self._bytes, first, offset)
        return row.reshape(self._shape[1:])[()]


class Rows:
    """A port as `count` records of `width` rows. With `uniform`, an entry is one integer for all lanes."""

    def __init__(
        self, name: str, count: int, width: int = 1, dtype: Any = None, uniform: bool = False
    ) -> None:
        self._name, self._count, self.width = name, count, width
        self._port = current().port(name, count * width, np.int32 if uniform else dtype)
        self._kind = INDEX if uniform else port_kind(self._port.dtype)

    def read(self, index: Scalar, columns: Iterable[int]) -> Array:
        program, first = current(), _first_entry(index, self._count, self.width)
        for cell in self._port.cells.values():
            program.blocks[-1].last_stores.pop(cell, None)
        return array([program.append(Op.LOAD_AT, self._kind, self._name, first, k) for k in columns])

    def write(self, index: Scalar, columns: Iterable[int], values: Iterable[Scalar]) -> None:
        program, first = current(), _first_entry(index, self._count, self.width)
        self._port.indexed_stores = True
        for cell in self._port.cells.values():
            program.blocks[-1].contents.pop(cell, None)
            program.blocks[-1].last_stores.pop(cell, None)
        for column, value in zip(columns, values, strict=True):
            program.append(Op.STORE_AT, self._kind, self._name, first, column, promoted(value, self._kind))

    def __getitem__(self, index: Scalar) -> Array:
        return self.read(index, range(self.width))

    def __setitem__(self, index: Scalar, values: Any) -> None:
        self.write(index, range(self.width), array(values).ravel())


class Cursor:
    """Walks along a port in a loop."""

    def __init__(self, name: str, start: int, stop: int) -> None:
        self._rows, self._next = Rows(name, stop), variable(start, INDEX)

    def read(self, count: int) -> Array:
        return self._rows.read(self._advance(count), range(count))

    def write(self, values: Any) -> None:
        self._rows.write(self._advance(len(values)), range(len(values)), values)

    def _advance(self, rows: int) -> Scalar:
        first = self._next.get()
        self._next.add(rows)
        return first


class SharedCursor:
    """Walks along a port of reals that the lanes share, and that the kernel only reads."""

    def __init__(self, name: str, count: int) -> None:
        current().port(name, count).shared = True
        self._name, self._next = name, variable(0, INDEX)

    def read(self, count: int) -> Array:
        first = self._next.get()
        self._next.add(count)
        return array([current().append(Op.LOAD_SHARED, REAL, self._name, first, k) for k in range(count)])


class Records:
    """Rows whose entries have names: `Records(port, count, point=3, depth=1)`."""

    def __init__(self, name: str, count: int, **widths: int) -> None:
        starts = [0, *accumulate(widths.values())]
        self._columns = dict(zip(widths, map(range, starts, starts[1:]), strict=True))
        self._rows = Rows(name, count, starts[-1])

    def read(self, index: Scalar, field: str) -> Array:
        return self._rows.read(index, self._columns[field])

    def write(self, index: Scalar, **fields: Any) -> None:
        """A field may be given fewer values than it has room for."""
        for field, values in fields.items():
            values = array(values).ravel()
            self._rows.write(index, self._columns[field][: len(values)], values)


class LaneTable:
    """A matrix of traced values and constants, whose rows may be read by a traced index.

    The columns that hold a traced value are stored in the port, where the table is made.
    """

    def __init__(self, name: str, values: Any, stored: bool = True) -> None:
        self._values = values = array(values)
        self._traced = np.vectorize(is_traced, otypes=[bool])(values).any(axis=0)
        self._constants = Table(np.where(self._traced, 0.0, values).astype(float))
        if stored:
            self._rows = Rows(name, len(values), int(self._traced.sum()))
            for index, row in enumerate(values[:, self._traced]):
                self._rows[index] = row

    def __getitem__(self, index: Scalar) -> Array:
        if not is_traced(index):
            return self._values[index]
        row = self._constants[index]
        row[self._traced] = self._rows[index]
        return row
