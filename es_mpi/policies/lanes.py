"""Sixteen floats as one value, which a kernel keeps in vector registers. numba would keep them in memory.

Every lane is multiplied and then added, never fused, so the CPU's vector width changes no bit.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 16
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes("Lanes")


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of array[index], the first two arguments. No bounds are checked."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _spread(builder: Any, value: Any) -> Any:
    spread = ir.Constant(ir.VectorType(value.type, WIDTH), ir.Undefined)
    for lane in range(WIDTH):
        spread = builder.insert_element(spread, value, ir.IntType(32)(lane))
    return spread


def _zeros(typing: Any) -> Any:
    return _LANES(), lambda *_: ir.Constant(_VECTOR, [0.0] * WIDTH)


def _load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _LANES(array, types.intp), emit


def _store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES), emit


def _add_scaled(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(_spread(builder, arguments[1]), arguments[2]))

    return _LANES(_LANES, types.float64, _LANES), emit


def _masked(builder: Any, verb: str, count: Any, before: list[Any], after: list[Any]) -> Any:
    """LLVM's masked load or store of the first `count` lanes. It touches no memory beyond them."""
    numbers = ir.VectorType(count.type, WIDTH)
    mask = builder.icmp_signed("<", numbers(list(range(WIDTH))), _spread(builder, count))
    arguments = [*before, ir.IntType(32)(8), mask, *after]
    kind = ir.FunctionType(_VECTOR if after else ir.VoidType(), [each.type for each in arguments])
    name = f"llvm.masked.{verb}.v{WIDTH}f64.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load_first(typing: Any, array: Any, index: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return _masked(builder, "load", arguments[2], [address], [_VECTOR([0.0] * WIDTH)])

    return _LANES(array, types.intp, types.intp), emit


def _store_first(typing: Any, array: Any, index: Any, count: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        _masked(builder, "store", arguments[2], [arguments[3], address], [])
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, _LANES), emit


zeros, load, store, add_scaled = map(intrinsic, (_zeros, _load, _store, _add_scaled))
load_first, store_first = map(intrinsic, (_load_first, _store_first))
