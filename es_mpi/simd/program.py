"""A traced program: blocks of operations, recorded while ordinary Python computes with `Value`s.

Constants fold as they are met, so a planar model becomes 2-D code by itself. Products are fused into sums
here and never by LLVM, so a lane's result depends on neither the vector's width nor the CPU.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from es_mpi.simd.operations import FLAG, INDEX, INTEGER, MASK, REAL, Kind, Op

Scalar = Any
"""A `Value`, or a constant: a float, an int, or a bool in place of a mask."""
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)
_tracing: list[Program] = []


class CannotTrace(Exception):
    """The code needs a number that is not known until it runs. The message says how to write it."""


@dataclass(eq=False)
class Region:
    """Blocks that are skipped unless the flag holds or, in a loop, repeated while it does."""

    outer: Region | None
    flag: Value | None = None
    rare: bool = False


@dataclass(eq=False)
class Block:
    region: Region | None
    nodes: list[Value] = field(default_factory=list)
    branch: tuple[Region, Block] | None = None
    """Where it may jump at its end: past a region, or back to the start of one."""
    contents: dict[Cell, Scalar] = field(default_factory=dict)
    last_stores: dict[Cell, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Port:
    """An array that the kernel is given, with a row for each entry and a column for each lane."""

    dtype: np.dtype[Any]
    rows: int = 0
    cells: dict[int, Cell] = field(default_factory=dict)
    """The rows that are mentioned by a constant."""
    indexed_stores: bool = False
    shared: bool = False
    """Whether it is read as a flat array, an entry at a time for all lanes. `rows` then counts entries."""


class Program:
    def __init__(self, dtype: Any, exact: bool = False) -> None:
        self.dtype = np.dtype(dtype)
        self.exact = exact
        """Round as plain Python does, with the C library's functions. For one lane of float64."""
        self.blocks = [Block(None)]
        self.ports: dict[str, Port] = {}
        self.result: Scalar = False
        """The flag that the kernel returns."""
        self.scopes: list[dict[tuple[Any, ...], Value]] = [{}]
        self._count = 0

    def append(self, op: Op, kind: Kind, *args: Any) -> Value:
        self._count += 1
        block = self.blocks[-1]
        block.nodes.append(node := Value(op, kind, args, block, self._count))
        return node

    def pure(self, op: Op, kind: Kind, *args: Any) -> Value:
        """One operation, unless its result is at hand already."""
        key = (op, kind, *[arg.number if type(arg) is Value else (arg,) for arg in args])
        for scope in self.scopes:
            if key in scope:
                return scope[key]
        node = self.scopes[-1][key] = self.append(op, kind, *args)
        return node

    def port(self, name: str, rows: int, dtype: Any = None) -> Port:
        """The first mention decides its type, which by default is the program's."""
        port = self.ports.setdefault(name, Port(np.dtype(dtype or self.dtype)))
        if dtype is not None and port.dtype != dtype:
            raise TypeError(f"the port {name} holds {port.dtype}, not {np.dtype(dtype)}")
        port.rows = max(port.rows, int(rows))
        return port

    def new_block(self, region: Region | None) -> Block:
        self.blocks.append(Block(region))
        return self.blocks[-1]


@contextmanager
def tracing(dtype: Any, exact: bool = False) -> Iterator[Program]:
    _tracing.append(Program(dtype, exact))
    try:
        yield _tracing[-1]
    finally:
        _tracing.pop()


def current() -> Program:
    return _tracing[-1]


class Cell:
    """A place in memory: a variable of the kernel's own, or a row of a port."""

    __slots__ = ("kind", "port", "row", "stores")

    def __init__(self, kind: Kind = REAL, port: str | None = None, row: int = 0) -> None:
        self.kind, self.port, self.row = kind, port, row
        self.stores: list[Value] = []

    def get(self) -> Scalar:
        contents = current().blocks[-1].contents
        if self not in contents:
            contents[self] = current().append(Op.LOAD, self.kind, self)
        return contents[self]

    def set(self, value: Scalar) -> None:
        program = current()
        block, value = program.blocks[-1], promoted(value, self.kind)
        if block.contents.get(self) is value:
            return
        if self in block.last_stores:  # nothing can have read it: the block knows what it holds
            self.stores.pop()
        block.contents[self] = value
        block.last_stores[self] = program.append(Op.STORE, self.kind, self, value)
        self.stores.append(block.last_stores[self])
        if self.port and program.ports[self.port].dtype.itemsize < program.dtype.itemsize:
            del block.contents[self], block.last_stores[self]  # what it holds is rounded

    def add(self, value: Scalar) -> None:
        self.set(self.get() + value)


def is_traced(x: Any) -> bool:
    return type(x) is Value


def is_zero(x: Any) -> bool:
    """Whether it is known to be 0 in every lane and at all times."""
    return type(x) is not Value and bool(x == 0)


def kind_of(x: Scalar) -> Kind:
    """A constant has the least kind that can hold it."""
    if type(x) is Value:
        return x.kind
    return FLAG if isinstance(x, bool | np.bool_) else INDEX if isinstance(x, int | np.integer) else REAL


def common_kind(*values: Scalar) -> Kind:
    kinds = {kind_of(x) for x in values}
    return INTEGER if max(kinds) is INDEX and MASK in kinds else max(kinds)


def promoted(x: Scalar, kind: Kind) -> Scalar:
    """As a value of that kind, which must be able to hold it. A truth counts as 0 or 1."""
    if type(x) is not Value:
        return float(x) if kind is REAL else bool(x) if kind <= MASK else operator.index(x)
    if x.kind is kind:
        return x
    if x.kind > kind or (x.kind, kind) == (MASK, INDEX):
        raise TypeError(f"a traced {x.kind.name} where a {kind.name} is needed")
    if x.kind <= MASK < kind:
        return current().pure(Op.SELECT, kind, x, promoted(1, kind), promoted(0, kind))
    return current().pure(Op.CONVERT, kind, promoted(x, INTEGER) if kind is REAL else x)


def number(x: Scalar) -> Scalar:
    return promoted(x, REAL)


def truth(x: Scalar) -> Scalar:
    if type(x) is not Value:
        return bool(x)
    return x if x.kind <= MASK else x != 0


def _unsigned(x: Scalar) -> tuple[Scalar, bool]:
    return (x.args[0], True) if type(x) is Value and x.op is Op.NEGATE else (x, False)


def _add(a: Value, b: Scalar) -> Scalar:
    program, a, b = current(), number(a), number(b)
    if program.exact:
        return program.pure(Op.ADD, REAL, a, b)
    if is_zero(b):
        return a
    (size_a, negated_a), (size_b, negated_b) = _unsigned(a), _unsigned(b)
    if size_a is size_b and negated_a != negated_b:
        return 0.0
    if type(b) is Value and size_b.number < size_a.number:
        a, b = b, a
    for term, rest in ((b, a), (a, b)):
        product, negated = _unsigned(term)
        if type(product) is Value and product.op is Op.MULTIPLY and product.block is program.blocks[-1]:
            left, right = product.args
            return program.pure(Op.FMA, REAL, -left if negated else left, right, rest)
    return program.pure(Op.ADD, REAL, a, b)


def _multiply(a: Value, b: Scalar) -> Scalar:
    program, a, b = current(), number(a), number(b)
    if program.exact:
        return program.pure(Op.MULTIPLY, REAL, a, b)
    (a, negated), (b, also) = _unsigned(a), _unsigned(b)
    if type(b) is Value:
        product = program.pure(Op.MULTIPLY, REAL, *((a, b) if a.number <= b.number else (b, a)))
    elif b == 0:
        return 0.0
    else:
        also, b = b < 0, abs(b)
        product = a if b == 1 else program.pure(Op.MULTIPLY, REAL, a, b)
    return -product if negated != also else product


def _divide(a: Scalar, b: Scalar) -> Scalar:
    program, a, b = current(), number(a), number(b)
    if not program.exact:
        if is_zero(a):
            return 0.0
        if type(b) is not Value and b != 0:
            return a * (1 / b)
    return program.pure(Op.DIVIDE, REAL, a, b)


def apply(op: Op, *operands: Scalar) -> Scalar:
    """On their common kind, which the result has too."""
    kind = common_kind(*operands)
    return current().pure(op, kind, *(promoted(x, kind) for x in operands))


def _arithmetic(op: Op, of_reals: Callable[[Value, Scalar], Scalar], of_truths: Op) -> Any:
    """As in numpy, the sum of two truths is a truth."""

    def function(a: Value, b: Scalar) -> Scalar:
        if a.kind is REAL or (kind := common_kind(a, b)) is REAL:
            return of_reals(a, b)
        return _logical(of_truths, a, b) if kind <= MASK else apply(op, a, b)

    return function


def _compare(op: Op, a: Scalar, b: Scalar) -> Scalar:
    kind = common_kind(a, b, 0)
    return current().pure(op, FLAG if kind is INDEX else MASK, promoted(a, kind), promoted(b, kind))


def _logical(op: Op, a: Value, b: Scalar) -> Scalar:
    """Bit by bit on integers."""
    if type(b) is Value or common_kind(a, b) > MASK:
        return apply(op, a, b)
    return {Op.AND: a if b else False, Op.OR: True if b else a, Op.XOR: ~a if b else a}[op]


def _operator(function: Any) -> Any:
    """Leaves arrays to numpy, which comes back with their entries."""

    def method(self: Value, other: Any) -> Any:
        return (
            function(self, other) if type(other) is Value or isinstance(other, _NUMBERS) else NotImplemented
        )

    return method


class Value:
    """The result of one operation, in every lane."""

    __slots__ = ("args", "block", "kind", "number", "op")

    def __init__(self, op: Op, kind: Kind, args: tuple[Any, ...], block: Block, number: int) -> None:
        self.op, self.kind, self.args, self.block, self.number = op, kind, args, block, number

    __add__ = __radd__ = _operator(_arithmetic(Op.ADD, _add, Op.OR))
    __sub__ = _operator(lambda a, b: a + -promoted(b, common_kind(a, b, 0)))
    __rsub__ = _operator(lambda a, b: -a + b)
    __mul__ = __rmul__ = _operator(_arithmetic(Op.MULTIPLY, _multiply, Op.AND))
    __truediv__ = _operator(_divide)
    __rtruediv__ = _operator(lambda a, b: _divide(b, a))
    __lt__ = _operator(lambda a, b: _compare(Op.LESS, a, b))
    __gt__ = _operator(lambda a, b: _compare(Op.LESS, b, a))
    __le__ = _operator(lambda a, b: _compare(Op.AT_MOST, a, b))
    __ge__ = _operator(lambda a, b: _compare(Op.AT_MOST, b, a))
    __eq__ = _operator(lambda a, b: _compare(Op.EQUAL, a, b))
    __ne__ = _operator(lambda a, b: ~_compare(Op.EQUAL, a, b))
    __and__ = __rand__ = _operator(lambda a, b: _logical(Op.AND, a, b))
    __or__ = __ror__ = _operator(lambda a, b: _logical(Op.OR, a, b))
    __xor__ = __rxor__ = _operator(lambda a, b: _logical(Op.XOR, a, b))

    def __neg__(self) -> Scalar:
        if self.op is Op.NEGATE:
            return self.args[0]
        return apply(Op.MULTIPLY, self, -1) if self.kind is not REAL else apply(Op.NEGATE, self)

    def __pos__(self) -> Scalar:
        return self

    def __abs__(self) -> Scalar:
        if self.kind is REAL:
            return apply(Op.ABS, _unsigned(self)[0])
        return self if self.kind <= MASK else current().pure(Op.SELECT, self.kind, self < 0, -self, self)

    def __invert__(self) -> Scalar:
        return self.args[0] if self.op is Op.NOT else apply(Op.NOT, self)

    def __bool__(self) -> NoReturn:
        raise CannotTrace(
            "it decides by a value that changes. Write np.where(condition, a, b) for an if, "
            "& | ~ for and, or, not, and np.minimum or np.maximum for min or max"
        )

    def __float__(self) -> NoReturn:
        raise CannotTrace("it needs a plain number where the value changes. Keep to numpy's functions")

    __int__ = __index__ = __float__
