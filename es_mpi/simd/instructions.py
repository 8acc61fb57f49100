"""Each operation as LLVM's instructions. One that is not listed for its kind raises."""

import struct
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from es_mpi.simd.operations import FLAG, INDEX, INTEGER, MASK, REAL, Kind, Op
from es_mpi.simd.program import Value

_BITS = {Op.AND: "and", Op.OR: "or", Op.XOR: "xor"}
_WHOLE = _BITS | {
    **{Op.ADD: "add", Op.MULTIPLY: "mul", Op.DIVIDE: "sdiv", Op.REMAINDER: "srem"},
    **{Op.SHIFT_LEFT: "shl", Op.SHIFT_RIGHT: "ashr", Op.SHIFT_RIGHT_LOGICAL: "lshr"},
    **{Op.LESS: "icmp slt", Op.AT_MOST: "icmp sle", Op.EQUAL: "icmp eq"},
}
_REAL = {
    **{Op.ADD: "fadd", Op.MULTIPLY: "fmul", Op.DIVIDE: "fdiv", Op.REMAINDER: "frem", Op.NEGATE: "fneg"},
    **{Op.LESS: "fcmp olt", Op.AT_MOST: "fcmp ole", Op.EQUAL: "fcmp oeq"},
}
_INSTRUCTIONS = {FLAG: _BITS, MASK: _BITS, INDEX: _WHOLE, INTEGER: _WHOLE, REAL: _REAL}
"""By the kind of their operands."""
_INTRINSICS = {op: op.name.lower() for op in (Op.SQRT, Op.RINT, Op.FLOOR, Op.SIN, Op.COS, Op.FMA)}
_INTRINSICS[Op.ABS] = "fabs"


def _element(dtype: np.dtype[Any]) -> str:
    return {4: "float", 8: "double"}[dtype.itemsize] if dtype.kind == "f" else f"i{8 * dtype.itemsize}"


class Instructions(ABC):
    def __init__(self, dtype: np.dtype[Any], lanes: int, has_mask_registers: bool) -> None:
        self.dtype, self.lanes, self.bits = dtype, lanes, 8 * dtype.itemsize
        self.dtypes = {REAL: dtype, INTEGER: np.dtype(f"i{dtype.itemsize}"), INDEX: np.dtype(np.int64)}
        self.real, self.whole = self._vector(dtype), self._vector(self.dtypes[INTEGER])
        self.types = {REAL: self.real, INTEGER: self.whole, INDEX: "i64", MASK: f"<{lanes} x i1>", FLAG: "i1"}
        self._masks_as_bits = has_mask_registers and lanes >= 8
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self._tables: dict[bytes, str] = {}

    @abstractmethod
    def operand(self, x: Any, kind: Kind) -> str: ...

    def typed(self, x: Any, kind: Kind = REAL) -> str:
        return f"{self.types[kind]} {self.operand(x, kind)}"

    def emit(self, code: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {code}")
        return name

    def constant(self, x: Any, kind: Kind) -> str:
        if kind is REAL:
            with np.errstate(over="ignore"):
                rounded = float(self.dtype.type(x))
            return f"splat ({_element(self.dtype)} 0x{struct.pack('>d', rounded).hex()})"
        if kind is INTEGER:
            return f"splat (i{self.bits} {x % 2**self.bits})"
        word = str(x) if kind is INDEX else "true" if x else "false"
        return f"splat (i1 {word})" if kind is MASK else word

    def offset(self, base: str, count: int) -> str:
        return self.emit(f"getelementptr inbounds i8, ptr {base}, i64 {count}")

    def _vector(self, dtype: np.dtype[Any]) -> str:
        return f"<{self.lanes} x {_element(dtype)}>"

    def _call(self, name: str, result: str, *typed: tuple[str, str]) -> str:
        self.declarations[f"declare {result} @llvm.{name}({', '.join(each for each, _ in typed)})"] = None
        code = f"call {result} @llvm.{name}({', '.join(map(' '.join, typed))})"
        if result != "void":
            return self.emit(code)
        self.lines.append(code)
        return ""

    def _spread(self, element: str, name: str) -> str:
        vector = f"<{self.lanes} x {element}>"
        first = self.emit(f"insertelement {vector} poison, {element} {name}, i64 0")
        return self.emit(
            f"shufflevector {vector} {first}, {vector} poison, <{self.lanes} x i32> zeroinitializer"
        )

    def _cast(self, name: str, old: np.dtype[Any], new: np.dtype[Any], per_lane: bool = True) -> str:
        if old.itemsize == new.itemsize:
            return name
        narrower, wider = (
            ("fptrunc", "fpext") if old.kind == "f" else ("trunc", "sext" if old.kind == "i" else "zext")
        )
        old_type, new_type = map(self._vector if per_lane else _element, (old, new))
        return self.emit(
            f"{wider if old.itemsize < new.itemsize else narrower} {old_type} {name} to {new_type}"
        )

    def load(self, kind: Kind, address: str) -> str:
        if kind is MASK and not self._masks_as_bits:
            spread = self.emit(f"load {self.whole}, ptr {address}, align 4")
            return self.emit(f"icmp slt {self.whole} {spread}, zeroinitializer")
        return self.emit(f"load {self.types[kind]}, ptr {address}, align 4")

    def store(self, kind: Kind, name: str, address: str) -> str:
        written = self.types[kind]
        if kind is MASK and not self._masks_as_bits:
            written, name = self.whole, self.emit(f"sext {written} {name} to {self.whole}")
        self.lines.append(f"store {written} {name}, ptr {address}, align 4")
        return ""

    def lane_addresses(self, start: str, index: Value, dtype: np.dtype[Any], in_columns: bool) -> str:
        entry, element = self.operand(index, INTEGER), _element(dtype)
        if in_columns:
            row = self.emit(f"mul {self.whole} {entry}, {self.constant(self.lanes, INTEGER)}")
            columns = ", ".join(f"i{self.bits} {lane}" for lane in range(self.lanes))
            entry = self.emit(f"add {self.whole} {row}, <{columns}>")
        return self.emit(f"getelementptr inbounds {element}, ptr {start}, {self.whole} {entry}")

    def _masked(self, name: str, dtype: np.dtype[Any]) -> tuple[str, str, tuple[str, str]]:
        """The intrinsic's name, the type of its addresses, and its mask."""
        lanes, element = self.lanes, f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return (
            f"masked.{name}.v{lanes}{element}.v{lanes}p0",
            f"<{lanes} x ptr>",
            (self.types[MASK], "splat (i1 true)"),
        )

    def load_row(self, kind: Kind, address: str, dtype: np.dtype[Any], gathered: bool = False) -> str:
        """From memory of that type."""
        stored = _element(dtype) if kind is INDEX else self._vector(dtype)
        if gathered:
            name, pointers, mask = self._masked("gather", dtype)
            value = self._call(name, stored, (pointers, address), ("i32", "1"), mask, (stored, "poison"))
        else:
            value = self.emit(f"load {stored}, ptr {address}, align 1")
        return self._cast(value, dtype, self.dtypes[kind], kind is not INDEX)

    def load_shared(self, start: str, index: Any, entry: int) -> str:
        """The real at start[index + entry], in every lane."""
        element = _element(self.dtype)
        first = self.emit(f"getelementptr inbounds {element}, ptr {start}, {self.typed(index, INDEX)}")
        address = self.offset(first, entry * self.dtype.itemsize)
        return self._spread(element, self.emit(f"load {element}, ptr {address}"))

    def store_row(
        self, kind: Kind, value: str, address: str, dtype: np.dtype[Any], scattered: bool = False
    ) -> str:
        stored = _element(dtype) if kind is INDEX else self._vector(dtype)
        value = self._cast(value, self.dtypes[kind], dtype, kind is not INDEX)
        if scattered:
            name, pointers, mask = self._masked("scatter", dtype)
            return self._call(name, "void", (stored, value), (pointers, address), ("i32", "1"), mask)
        self.lines.append(f"store {stored} {value}, ptr {address}, align 1")
        return ""

    def compute(self, node: Value) -> str:
        """Any operation but those on ports and variables."""
        op, args, kind, real = node.op, node.args, node.kind, self.real
        if op in _INTRINSICS and kind is REAL:
            name = f"{_INTRINSICS[op]}.v{self.lanes}f{self.bits}"
            return self._call(name, real, *((real, self.operand(arg, REAL)) for arg in args))
        given = next((arg.kind for arg in args if type(arg) is Value), kind)
        if op in _INSTRUCTIONS[given]:
            operands = ", ".join(self.operand(arg, given) for arg in args)
            return self.emit(f"{_INSTRUCTIONS[given][op]} {self.types[given]} {operands}")
        match op:
            case Op.NOT if kind is not REAL:
                return self.emit(f"xor {self.typed(args[0], kind)}, {self.constant(-1, kind)}")
            case Op.SELECT if given <= MASK:
                choices = ", ".join(self.typed(arg, kind) for arg in args[1:])
                return self.emit(f"select {self.typed(args[0], given)}, {choices}")
            case Op.ANY:
                name = f"vector.reduce.or.v{self.lanes}i1"
                return self._call(name, "i1", (self.types[MASK], self.operand(args[0], MASK)))
            case Op.CONVERT:
                return self._convert(self.operand(args[0], given), given, kind)
            case Op.LOOK_UP:
                return self._look_up(kind, *args)
            case Op.POWER_OF_TWO | Op.EXPONENT:
                return self._work_on_exponent(op, args[0])
            case Op.SINGLE | Op.POW_SQUARE | Op.POWF_SQUARE:
                return self._round_as_python(op, args[0])
        raise TypeError(f"there is no operation {getattr(op, 'name', op)} on a {given.name}")

    def _convert(self, name: str, old: Kind, new: Kind) -> str:
        if old is FLAG:
            return self._spread("i1", name)
        if old is INDEX:
            return self._spread(f"i{self.bits}", self._cast(name, self.dtypes[old], self.dtypes[new], False))
        instruction = {(INTEGER, REAL): "sitofp", (REAL, INTEGER): "fptosi"}[old, new]
        return self.emit(f"{instruction} {self.types[old]} {name} to {self.types[new]}")

    def _look_up(self, kind: Kind, content: bytes, index: Value, column: int) -> str:
        if content not in self._tables:
            name = self._tables[content] = f"@table{len(self._tables)}"
            text = "\\" + content.hex("\\")
            self.declarations[f'{name} = private constant [{len(content)} x i8] c"{text}", align 64'] = None
        dtype = self.dtypes[REAL if kind is REAL else INTEGER]
        element, start = _element(dtype), self.offset(self._tables[content], column * dtype.itemsize)
        if index.kind is INTEGER:
            return self.load_row(kind, self.lane_addresses(start, index, dtype, False), dtype, gathered=True)
        address = self.emit(f"getelementptr inbounds {element}, ptr {start}, {self.typed(index, INDEX)}")
        if kind is INDEX:
            return self.load_row(kind, address, dtype)
        return self._spread(element, self.emit(f"load {element}, ptr {address}"))

    def _work_on_exponent(self, op: Op, x: Value) -> str:
        info, real, whole, emit = np.finfo(self.dtype), self.real, self.whole, self.emit
        shift, bias = (self.constant(count, INTEGER) for count in (info.nmant, info.maxexp - 1))
        if op is Op.EXPONENT:
            biased = emit(f"lshr {whole} {emit(f'bitcast {self.typed(x)} to {whole}')}, {shift}")
            return emit(f"sitofp {whole} {emit(f'sub {whole} {biased}, {bias}')} to {real}")
        # In this sum the whole number stands in the last bits. Unlike a conversion, it is defined for NaN.
        rounded = emit(f"fadd {self.typed(x)}, {self.constant(1.5 * 2.0**info.nmant, REAL)}")
        biased = emit(f"add {whole} {emit(f'bitcast {real} {rounded} to {whole}')}, {bias}")
        return emit(f"bitcast {whole} {emit(f'shl {whole} {biased}, {shift}')} to {real}")

    def _round_as_python(self, op: Op, x: Value) -> str:
        real, narrow = self.real, f"<{self.lanes} x float>"
        if op is Op.POW_SQUARE:
            operands = (real, self.operand(x, REAL)), (real, self.constant(2.0, REAL))
            return self._call(f"pow.v{self.lanes}f64", real, *operands)
        name = self.emit(f"fptrunc {self.typed(x)} to {narrow}")
        if op is Op.POWF_SQUARE:
            name = self._call(f"pow.v{self.lanes}f32", narrow, (narrow, name), (narrow, "splat (float 2.0)"))
        return self.emit(f"fpext {narrow} {name} to {real}")
