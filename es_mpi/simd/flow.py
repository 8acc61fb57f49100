"""Memory, branches and loops of a traced program.

All lanes take a branch together, so the caller keeps a lane's result from depending on it: for a lane that
did not ask for a block, running it must change nothing.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from es_mpi.simd.operations import FLAG, INDEX, INTEGER, MASK, REAL, Kind, Op
from es_mpi.simd.program import Cell, Region, Scalar, current, is_traced

Array = NDArray[Any]
"""Of `Scalar`s, with dtype object."""


def array(values: Any) -> Array:
    """Numpy's own floats become Python's, which leave arithmetic with a `Value` to that value."""
    return np.array(values, object)


def any_lane(mask: Scalar) -> Scalar:
    """A flag for `when`."""
    return current().pure(Op.ANY, FLAG, mask) if is_traced(mask) and mask.kind is MASK else mask


def _flag(condition: Scalar) -> Scalar:
    return any_lane(condition) if is_traced(condition) else current().pure(Op.ANY, FLAG, bool(condition))


def variable(start: Scalar, kind: Kind = REAL) -> Cell:
    cell = Cell(kind)
    cell.set(start)
    return cell


class Cells:
    """An array in memory."""

    def __init__(self, cells: list[Cell], shape: tuple[int, ...]) -> None:
        self.cells, self.shape = cells, shape

    def __getitem__(self, index: int) -> Cell:
        return self.cells[index]

    def get(self) -> Array:
        return array([cell.get() for cell in self.cells]).reshape(self.shape)

    def set(self, values: Any) -> None:
        for cell, value in zip(self.cells, np.broadcast_to(array(values), self.shape).flat, strict=True):
            cell.set(value)


def variables(starts: Any) -> Cells:
    starts = array(starts)
    return Cells([variable(start) for start in starts.flat], starts.shape)


def port_kind(dtype: np.dtype[Any]) -> Kind:
    return REAL if dtype.kind == "f" else INTEGER


def port(name: str, *shape: int, dtype: Any = None) -> Cells:
    """An array that the kernel is given. Its type may differ from the program's: loads and stores convert."""
    found = current().port(name, size := math.prod(shape), dtype)
    for row in range(len(found.cells), size):
        found.cells[row] = Cell(port_kind(found.dtype), name, row)
    return Cells([found.cells[row] for row in range(size)], shape)


@contextmanager
def when(condition: Scalar, rare: bool = False) -> Iterator[None]:
    """Runs the block if any lane asks for it. Its values may be used later under the same condition."""
    program, flag = current(), any_lane(condition)
    if not is_traced(flag) and flag:
        yield
        return
    before = program.blocks[-1]
    region = Region(before.region, _flag(flag), rare)
    program.new_block(region)
    program.scopes.append({})
    yield
    program.scopes.pop()
    before.branch = region, program.new_block(before.region)


@contextmanager
def loop(kind: Kind = MASK) -> Iterator[Cell]:
    """Runs the block, and again while any lane has set the mask that it is given. The values of the last pass
    may be used after it."""
    program, again = current(), Cell(kind)
    region = Region(program.blocks[-1].region)
    first = program.new_block(region)
    yield again
    region.flag = _flag(again.get())
    program.blocks[-1].branch = region, first
    program.new_block(region.outer)


@contextmanager
def counting(start: Scalar, stop: Scalar) -> Iterator[Scalar]:
    """A loop over `range(start, stop)`, which is the same in all lanes. Gives the index."""
    count = variable(start, INDEX)
    with when(start < stop), loop(FLAG) as again:
        yield count.get()
        count.add(1)
        again.set(count.get() < stop)


def repeat(times: int) -> AbstractContextManager[Scalar]:
    """Gives the number of the pass, from 0."""
    return nullcontext(0) if times == 1 else counting(0, times)


def call(functions: str, row: int, argument: Scalar) -> Scalar:
    """Calls `int64 function(void *context, int64 argument)`. A row of the port begins with the two addresses.
    The function may use the ports that the program reaches through `Rows` alone."""
    current().port(functions, row + 1, np.int64)
    return current().append(Op.CALL, INDEX, functions, row, argument)
