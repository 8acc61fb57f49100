"""Calls between numba's kernels and other machine code, in both directions."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from es_mpi.core import Ints
from es_mpi.core.jit import bind, step_kernel


@intrinsic  # type: ignore[untyped-decorator]
def _call_c(typing_context: Any, result: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = [builder.extract_value(given[2], k) for k in range(len(arguments))]
        function = ir.FunctionType(context.get_value_type(result.dtype), [value.type for value in values])
        return builder.call(builder.inttoptr(given[1], function.as_pointer()), values)

    return result.dtype(result, numba.int64, arguments), generate


call_c: Any = _call_c
"""`call_c(type of the result, address, arguments)`, in a kernel. Pointers are passed as integers."""


@step_kernel
def call(calls: Ints, row: int) -> bool:
    """A row is the address of a C function, and two pointers for it."""
    return call_c(np.int32, calls[row, 0], (calls[row, 1], calls[row, 2])) != 0


@intrinsic  # type: ignore[untyped-decorator]
def _store(typing_context: Any, address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        builder.store(given[1], builder.inttoptr(given[0], given[1].type.as_pointer()), align=8)

    return numba.void(address, value), generate


@intrinsic  # type: ignore[untyped-decorator]
def _load(typing_context: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        pointer = context.get_value_type(kind.instance_type).as_pointer()
        return builder.load(builder.inttoptr(given[0], pointer), align=8)

    return kind.instance_type(address, kind), generate


@step_kernel
def _pin(address: int, context: Any) -> None:
    _store(address, context)


_function: Any = None
_CONTEXT_TYPE: Any = None


def _enter(address: int, argument: int) -> int:
    return _function(_load(address, _CONTEXT_TYPE), argument)


class Callback:
    """A step kernel `function(context, integer) -> integer`, for `flow.call`. The context is a tuple."""

    def __init__(self, function: Any, context: Any) -> None:
        self._context, self._memory = context, np.zeros(16 * len(context), np.int64)
        _pin(self._memory.ctypes.data, context)
        entry, signature = (
            bind(_enter, {"_CONTEXT_TYPE": numba.typeof(context)}, _function=function),
            (numba.int64,) * 2,
        )
        entry.compile(signature)
        self._compiled = compiled = entry.overloads[signature]
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
        self.addresses = address, self._memory.ctypes.data
