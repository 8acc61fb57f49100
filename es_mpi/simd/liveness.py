"""Which operations a program's outputs depend on. No other is compiled, so an unread field costs nothing."""

from dataclasses import dataclass, field

from es_mpi.simd.operations import Op
from es_mpi.simd.program import Cell, Program, Region, Value

_EFFECTS = (Op.STORE_AT, Op.CALL)


@dataclass
class Liveness:
    nodes: set[int] = field(default_factory=set)
    """By number."""
    regions: set[Region] = field(default_factory=set)
    loaded: set[Cell] = field(default_factory=set)

    def rows_read(self) -> dict[str, list[int]]:
        """By port."""
        rows: dict[str, list[int]] = {}
        for name, row in sorted((cell.port, cell.row) for cell in self.loaded if cell.port):
            rows.setdefault(name, []).append(row)
        return rows


def liveness(program: Program) -> Liveness:
    live = Liveness()
    pending = [
        store for port in program.ports.values() for cell in port.cells.values() for store in cell.stores
    ]
    pending += [node for block in program.blocks for node in block.nodes if node.op in _EFFECTS]
    pending.append(program.result)
    while pending:
        node = pending.pop()
        if type(node) is not Value or node.number in live.nodes:
            continue
        live.nodes.add(node.number)
        pending += node.args
        if node.op is Op.LOAD_AT:
            live.loaded.update(program.ports[node.args[0]].cells.values())
        if node.op is Op.LOAD and node.args[0] not in live.loaded:
            live.loaded.add(node.args[0])
            pending += node.args[0].stores
        region = node.block.region
        while region is not None and region not in live.regions:
            live.regions.add(region)
            pending.append(region.flag)  # type: ignore[arg-type]
            region = region.outer
    return live
