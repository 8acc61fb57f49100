"""Writes a traced program as LLVM IR: `i32 kernel(ptr ports)`, given its ports' addresses by name.

A value that another block needs goes through the stack frame. LLVM then allocates registers one block at a
time, so compiling takes time in proportion to the program's length.
"""

from typing import Any

from es_mpi.simd.instructions import Instructions
from es_mpi.simd.liveness import liveness
from es_mpi.simd.operations import FLAG, INDEX, Kind, Op
from es_mpi.simd.program import Block, Cell, Program, Value, kind_of


class _Writer(Instructions):
    def __init__(self, program: Program, lanes: int, has_mask_registers: bool) -> None:
        super().__init__(program.dtype, lanes, has_mask_registers)
        self.program, self.live = program, liveness(program)
        self.ports = {name: index for index, name in enumerate(sorted(program.ports))}
        self.offsets: dict[Any, int] = {}
        """In the frame: of variables, and of values by number."""
        self.frame_bytes = 0
        self.shared: set[int] = set()
        """Values that are used outside their own block."""
        self.names: dict[Any, str] = {}
        """What the block in hand has in registers."""
        self.unread: dict[Cell, Value] = {}
        """Loads that wait for their first use, so that they hold no register until then."""

    def _is_free(self, node: Value) -> bool:
        """Whether it costs less to make again wherever it is needed than to keep."""
        if node.op is Op.LOAD:
            cell = node.args[0]
            return not (cell.stores or (cell.port and self.program.ports[cell.port].indexed_stores))
        return node.op in (Op.NEGATE, Op.NOT) or (node.op is Op.LOOK_UP and node.args[1].kind is INDEX)

    def module(self) -> str:
        blocks = self.program.blocks
        for block in blocks:
            for node in self._live_nodes(block):
                if not self._is_free(node):
                    self._note_uses(block, node.args)
            if block.branch and block.branch[0] in self.live.regions:
                self._note_uses(block, [block.branch[0].flag])
        self._note_uses(blocks[-1], [self.program.result])
        labels = {block: index for index, block in enumerate(blocks)}
        for block in blocks:
            self._write_block(block, labels)
        return "\n".join(
            [
                *self.declarations,
                "define i32 @kernel(ptr noalias %ports) nounwind {",
                f"%frame = alloca [{self.frame_bytes} x i8], align 64",
                "br label %b0",
                *self.lines,
                "}",
                '!0 = !{!"branch_weights", i32 1, i32 100}',
            ]
        )

    def _live_nodes(self, block: Block) -> list[Value]:
        return [node for node in block.nodes if node.number in self.live.nodes]

    def _note_uses(self, block: Block, operands: Any) -> None:
        for operand in operands:
            if type(operand) is Value:
                if self._is_free(operand):
                    self._note_uses(block, operand.args)
                elif operand.block is not block:
                    self.shared.add(operand.number)

    def _write_block(self, block: Block, labels: dict[Block, int]) -> None:
        self.block, self.names, self.unread = block, {}, {}
        index = labels[block]
        self.lines.append(f"b{index}:")
        for node in self._live_nodes(block):
            if node.op is Op.LOAD and node.number not in self.shared:
                self.unread[node.args[0]] = node
            elif not self._is_free(node):
                name = self.names[node.number] = self._compute(node)
                if node.number in self.shared:
                    self.store(node.kind, name, self._in_frame(node.number, node.kind))
        if index == len(labels) - 1:
            result = self.emit(f"zext {self.typed(self.program.result, FLAG)} to i32")
            self.lines.append(f"ret i32 {result}")
        elif block.branch and block.branch[0] in self.live.regions:
            region, target = block.branch
            taken, other = sorted((labels[target], index + 1))
            weights = ", !prof !0" if region.rare else ""
            self.lines.append(
                f"br {self.typed(region.flag, FLAG)}, label %b{taken}, label %b{other}{weights}"
            )
        else:
            self.lines.append(f"br label %b{index + 1}")

    def operand(self, x: Any, kind: Kind) -> str:
        if type(x) is not Value:
            return self.constant(x, kind)
        if x.kind is not kind:
            raise TypeError(f"{x.op.name} gives a {x.kind.name}, where a {kind.name} is needed")
        if x.number not in self.names:
            here = x.block is self.block or self._is_free(x)
            name = self._compute(x) if here else self.load(kind, self._in_frame(x.number, kind))
            self.names[x.number] = name
        return self.names[x.number]

    def _in_frame(self, key: Any, kind: Kind) -> str:
        if key not in self.offsets:
            size = 8 if kind in (FLAG, INDEX) else self.lanes * self.dtype.itemsize
            self.offsets[key] = -(-self.frame_bytes // size) * size
            self.frame_bytes = self.offsets[key] + size
        return self.offset("%frame", self.offsets[key])

    def _in_port(self, name: str, row: int, index: Any = 0) -> str:
        """With an index per lane, it gives an address per lane."""
        dtype = self.program.ports[name].dtype
        if name not in self.names:
            self.names[name] = self.emit(f"load ptr, ptr {self.offset('%ports', 8 * self.ports[name])}")
        if type(index) is not Value:
            return self.offset(self.names[name], (row + index) * self.lanes * dtype.itemsize)
        if index.kind is not INDEX:
            start = self.offset(self.names[name], row * self.lanes * dtype.itemsize)
            return self.lane_addresses(start, index, dtype, in_columns=True)
        if (name, index.number) not in self.names:
            step = f"[{self.lanes * dtype.itemsize} x i8]"
            code = f"getelementptr inbounds {step}, ptr {self.names[name]}, {self.typed(index, INDEX)}"
            self.names[name, index.number] = self.emit(code)
        return self.offset(self.names[name, index.number], row * self.lanes * dtype.itemsize)

    def _read_before_store(self, cells: Any) -> None:
        for cell in cells:
            if cell in self.unread:
                self.operand(node := self.unread.pop(cell), node.kind)

    def _compute(self, node: Value) -> str:
        args, kind, ports = node.args, node.kind, self.program.ports
        match node.op:
            case Op.LOAD if args[0].port:
                return self.load_row(
                    kind, self._in_port(args[0].port, args[0].row), ports[args[0].port].dtype
                )
            case Op.LOAD:
                return self.load(kind, self._in_frame(args[0], kind))
            case Op.STORE:
                cell = args[0]
                self._read_before_store([cell])
                value = self.operand(args[1], kind)
                if cell.port:
                    return self.store_row(
                        kind, value, self._in_port(cell.port, cell.row), ports[cell.port].dtype
                    )
                return self.store(kind, value, self._in_frame(cell, kind))
            case Op.LOAD_AT:
                name, index, row = args
                address = self._in_port(name, row, index)
                return self.load_row(kind, address, ports[name].dtype, kind_of(index) is not INDEX)
            case Op.STORE_AT:
                name, index, row, value = args
                self._read_before_store(ports[name].cells.values())
                value, address = self.operand(value, kind), self._in_port(name, row, index)
                return self.store_row(kind, value, address, ports[name].dtype, kind_of(index) is not INDEX)
            case Op.LOAD_SHARED:
                name, index, entry = args
                return self.load_shared(self._in_port(name, 0), index, entry)
            case Op.CALL:
                entry = self._in_port(args[0], args[1])
                function, context = (self.emit(f"load ptr, ptr {self.offset(entry, at)}") for at in (0, 8))
                return self.emit(f"call i64 {function}(ptr {context}, {self.typed(args[2], INDEX)})")
        return self.compute(node)


def llvm_ir(program: Program, lanes: int, has_mask_registers: bool) -> str:
    return _Writer(program, lanes, has_mask_registers).module()
