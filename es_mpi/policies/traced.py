"""Linear, MLP and recurrent policies as traced code, with other parameters in each lane.

Ports: `weights` (in `weight_order`), `normalizer`, `units` and `memory`.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from es_mpi.core import Floats, Ints
from es_mpi.policies.actions import CHOICES, HIGH, LOW, OFFSET, ROUNDING, SCALE, SINGLE, WHOLE
from es_mpi.policies.policy import Architecture
from es_mpi.simd.flow import Array, array, port, repeat
from es_mpi.simd.functions import all_of, clip, is_finite, maximum, rint, single, tanh, where
from es_mpi.simd.indexing import Cursor
from es_mpi.simd.program import Scalar

KINDS = ("linear", "mlp", "recurrent")
TOGETHER = 8
"""Sums that are built side by side, which hides the time that an addition takes."""
_ACTIVATIONS: dict[str, Callable[[Scalar], Scalar]] = {
    "tanh": tanh,
    "relu": lambda x: maximum(x, 0.0),
    "softsign": lambda x: x / (1 + abs(x)),
}


def _layers(architecture: Architecture) -> list[tuple[int, int]]:
    """The inputs and outputs of each. A recurrent layer's own state, and the bias's 1, count as inputs."""
    bias, *widths = architecture.network.layout.tolist()
    hidden = len(widths) - 2 if architecture.kind == "recurrent" else 0
    return [(below + own * (k < hidden) + bias, own) for k, (below, own) in enumerate(pairwise(widths))]


def weight_order(architecture: Architecture) -> Ints:
    """The weights' indices, in the order that they are read."""
    order, first = [], 0
    for inputs, outputs in _layers(architecture):
        indices = first + np.arange(inputs * outputs).reshape(inputs, outputs)
        order += [indices[:, k : k + TOGETHER].ravel() for k in range(0, outputs, TOGETHER)]
        first += indices.size
    return np.concatenate(order)


def _layer(
    inputs: list[Scalar], width: int, weights: Cursor, row: int, finish: Callable[[Scalar], Scalar]
) -> Array:
    """It may keep its outputs in the port `units`, from that row on."""

    def units(count: int) -> list[Scalar]:
        sums = array([0.0] * count)
        for value in inputs:
            sums = sums + weights.read(count) * value
        return [finish(total) for total in sums]

    whole, rest = divmod(width, TOGETHER)
    if whole > 1:
        written = Cursor("units", row, row + width)
        with repeat(whole):
            written.write(units(TOGETHER))
        return array([*port("units", row + whole * TOGETHER).get()[row:], *units(rest)])
    return array([*units(whole * TOGETHER), *units(rest)])


def _action(table: Floats, outputs: Array) -> Array:
    action, first = [], 0
    for row in table.tolist():
        value, choices = outputs[first], int(row[CHOICES])
        if choices:
            value, highest = 0.0, value
            for choice, output in enumerate(outputs[first + 1 : first + choices], start=1):
                value, highest = where(output > highest, float(choice), value), maximum(highest, output)
        first += max(choices, 1)
        value = clip(row[OFFSET] + row[SCALE] * value, row[LOW], row[HIGH])
        action.append(
            single(value) if row[ROUNDING] == SINGLE else rint(value) if row[ROUNDING] == WHOLE else value
        )
    return array(action)


def traced_action(architecture: Architecture, observation: Array, acting: Scalar) -> tuple[Array, Scalar]:
    """With whether the network's outputs were finite. A lane that is not `acting` clears its memory."""
    bias, inputs = architecture.network.layout[:2]
    values, weights, row = observation[:inputs], Cursor("weights", 0, len(weight_order(architecture))), 0
    if architecture.normalized:
        mean, scale = port("normalizer", 2, architecture.normalized).get()[:, :inputs]
        values = (values - mean) * scale
    *hidden, (_, outputs) = _layers(architecture)
    for _, width in hidden:
        memory = port("memory", row + width).cells[row:] if architecture.kind == "recurrent" else []
        read = [*values, *(cell.get() for cell in memory), *[1.0] * bias]
        values = _layer(read, width, weights, row, _ACTIVATIONS[architecture.activation])
        for cell, value in zip(memory, values, strict=False):
            cell.set(where(acting, value, 0.0))
        row += width
    values = _layer([*values, *[1.0] * bias], outputs, weights, row, lambda x: x)
    return _action(architecture.actions.table, values), all_of(map(is_finite, values))
