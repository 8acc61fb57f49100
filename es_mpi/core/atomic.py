"""Words that the processes of a node share. Each verb is one CPU instruction: unlike MPI's one-sided calls,
it needs nothing of a rank that is busy."""

from typing import Any, NamedTuple

import numba
from numba.extending import intrinsic

from es_mpi.core import Ints
from es_mpi.core.jit import kernel, step_kernel


class NodeMemory(NamedTuple):
    """Zeros that the ranks of a node share."""

    words: Ints
    place: int
    """Of this rank among them."""
    ranks: int


@intrinsic  # type: ignore[untyped-decorator]
def _fetch_and_increment(typing_context: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", address, context.get_constant(numba.int64, 1), "seq_cst")

    return numba.int64(counter), generate


@intrinsic  # type: ignore[untyped-decorator]
def _compare_and_swap(typing_context: Any, words: Any, index: Any, old: Any, new: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        outcome = builder.cmpxchg(builder.gep(first, [arguments[1]]), *arguments[2:], "seq_cst")
        return builder.extract_value(outcome, 1)

    return numba.boolean(words, numba.int64, numba.int64, numba.int64), generate


@kernel
def take_ticket(counter: Ints) -> int:
    return _fetch_and_increment(counter)


@step_kernel
def swap(words: Ints, index: int, old: int, new: int) -> bool:
    """Only if the word is still `old`. Whoever next swaps it sees all that was written before this."""
    return _compare_and_swap(words, index, old, new)
