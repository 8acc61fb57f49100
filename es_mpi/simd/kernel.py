"""Compiles a traced program for this CPU, loads it, and calls it on arrays."""

import ctypes
import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from es_mpi.core import InputError
from es_mpi.simd.cache import cached
from es_mpi.simd.codegen import llvm_ir
from es_mpi.simd.flow import any_lane
from es_mpi.simd.liveness import liveness
from es_mpi.simd.program import Program, Scalar, tracing

_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_library_numbers = itertools.count()


class Vector(NamedTuple):
    """What a kernel computes with."""

    dtype: np.dtype[Any]
    lanes: int
    exact: bool = False
    """See `Program.exact`."""

    def zeros(self, rows: int, dtype: Any = None) -> NDArray[Any]:
        """An array for a port. No row of it straddles two cache lines."""
        dtype = np.dtype(dtype or self.dtype)
        size = rows * self.lanes * dtype.itemsize
        memory = np.zeros(size + 64, np.uint8)
        return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(rows, self.lanes)


@cache
def _host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _has_avx512() -> bool:
    return "+avx512f" in _host()[1].split(",")


def native_vector(dtype: Any) -> Vector:
    """As wide as the CPU's registers, unless ES_MPI_VECTOR_BITS says otherwise."""
    bits = os.environ.get("ES_MPI_VECTOR_BITS") or ("512" if _has_avx512() else "256")
    if bits not in ("128", "256", "512"):
        raise InputError(f"ES_MPI_VECTOR_BITS must be 128, 256 or 512, not {bits!r}")
    return Vector(np.dtype(dtype), int(bits) // (8 * np.dtype(dtype).itemsize))


@cache
def _linker() -> Any:
    _host()
    return llvm.create_lljit_compiler(use_jit_link=True)


def _machine_code(source: str) -> bytes:
    cpu, features = _host()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(cpu, features, opt=2, reloc="pic", codemodel="small")
    return machine.emit_object(llvm.parse_assembly(source))


def trace(body: Callable[[], Scalar], vector: Vector) -> Program:
    with tracing(vector.dtype, vector.exact) as program:
        result = body()
        program.result = False if result is None else any_lane(result)
    return program


class BoundKernel:
    """A kernel with its arrays."""

    def __init__(self, kernel: "Kernel", arrays: list[NDArray[Any]]) -> None:
        self.kept: list[object] = [kernel, arrays]
        """What its code refers to."""
        self._table = np.array([array.ctypes.data for array in arrays], np.int64)
        self.call = kernel.address, self._table.ctypes.data, 0
        """As `calling.call` takes it."""
        self._entry = _ENTRY(kernel.address)

    def __call__(self) -> bool:
        return bool(self._entry(self.call[1]))


class Kernel:
    def __init__(self, body: Callable[[], Scalar], vector: Vector, key: bytes | None = None) -> None:
        """`body` is traced, and may return a mask: the kernel then says whether it held in any lane. `key`
        stands for all that decides the program, so that a cached kernel need not be traced."""

        @cache
        def written() -> tuple[list[Any], str]:
            program = trace(body, vector)
            ports = sorted(program.ports.items())
            rows = {name: -(-port.rows // vector.lanes) if port.shared else port.rows for name, port in ports}
            dtypes = {name: port.dtype.name for name, port in ports}
            return [rows, dtypes, liveness(program).rows_read()], llvm_ir(
                program, vector.lanes, _has_avx512()
            )

        def build() -> bytes:
            ports, source = written()
            return json.dumps(ports).encode() + b"\n" + _machine_code(source)

        target = repr((vector, _host(), llvmlite.__version__)).encode()
        header, _, code = cached(target + (key or repr(written()).encode()), build).partition(b"\n")
        self.vector = vector
        self.rows: dict[str, int]
        """The rows that each port needs."""
        self.rows_read: dict[str, list[int]]
        self.dtypes: dict[str, str]
        self.rows, self.dtypes, self.rows_read = json.loads(header)
        self._ports = list(self.rows)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol("kernel")
        self._library = builder.link(_linker(), f"kernel_{next(_library_numbers)}")
        self.address: int = self._library["kernel"]

    def bind(self, arrays: Mapping[str, NDArray[Any]]) -> BoundKernel:
        for name, rows in self.rows.items():  # the kernel checks no bounds
            array = arrays[name]
            assert array.dtype == self.dtypes[name] and array.flags.c_contiguous, name
            assert array.size >= rows * self.vector.lanes, name
        return BoundKernel(self, [arrays[name] for name in self._ports])


def allocate(kernels: Iterable[Kernel], vector: Vector) -> dict[str, NDArray[Any]]:
    """An array for every port of the kernels."""
    rows: dict[str, int] = {}
    dtypes: dict[str, str] = {}
    for kernel in kernels:
        dtypes |= kernel.dtypes
        rows |= {name: max(count, rows.get(name, 0)) for name, count in kernel.rows.items()}
    return {name: vector.zeros(count, dtypes[name]) for name, count in rows.items()}
