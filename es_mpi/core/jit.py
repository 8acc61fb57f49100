"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: every sum keeps its written order and is never fused, so vector width cannot change a bit.
_OPTIONS = {"nogil": True, "error_model": "numpy"}


def _compile(function: Function, **options: Any) -> Function:
    # numba renews a cache when the kernel's own file changes, but not when a kernel that it calls does.
    callees: list[Any] = [function.__globals__.get(name) for name in function.__code__.co_names]
    stamps = [callee.source_stamp for callee in callees if hasattr(callee, "source_stamp")]
    function.__qualname__ += f"_{zlib.crc32(repr(stamps).encode()):08x}"
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(Exception):  # no folder is writable, or numba's cache has changed
        from es_mpi.core.kernel_cache import SharedCache

        compiled._cache = SharedCache(function)
    compiled.source_stamp = (Path(function.__code__.co_filename).stat().st_mtime_ns, stamps)
    return compiled


def kernel(function: Function) -> Function:
    """Compile on first use, and cache on disk where some folder is writable."""
    return _compile(function, _nrt=True)


def step_kernel(function: Function) -> Function:
    """A kernel that runs at every step of an episode. It cannot allocate, and so counts no references to its
    arrays, which would take longer than a small policy does."""
    return _compile(function, _nrt=False, forceinline=True)


def inner_kernel(function: Function) -> Function:
    """A step kernel that only kernels call. Where it takes many arrays, it compiles much sooner."""
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


def bind(template: Any, constants: dict[str, Any] | None = None, **callees: Any) -> Any:
    """The template as a step kernel, with these kernels in place of its globals of the same names. Any
    `constants` must follow from the kernels' own files."""
    function = FunctionType(template.__code__, template.__globals__ | (constants or {}) | callees)
    # Both names tell it from the template's other kernels in the cache, even once it is a callee itself.
    function.__qualname__ += "".join(f"_{each.__module__}.{each.__name__}" for each in callees.values())
    function.__name__ += "".join(f"_{each.__name__}" for each in callees.values())
    return step_kernel(function)
