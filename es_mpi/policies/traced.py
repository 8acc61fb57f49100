"""Linear, MLP and recurrent policies as traced code, with other parameters in each lane.

Ports: `weights` (in `weight_order`), `normalizer`, `units` and `memory`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from es_mpi.core import Floats, Ints
from es_mpi.policies.actions import CHOICES, HIGH, LOW, OFFSET, ROUNDING, SCALE, SINGLE, WHOLE
from es_mpi.policies.policy import Architecture
from es_mpi.policies.shared_layers import SharedLayers, factor_order
from es_mpi.simd.flow import Array, array, port, repeat
from es_mpi.simd.functions import all_of, clip, is_finite, maximum, rint, single, tanh, where
from es_mpi.simd.indexing import Cursor
from es_mpi.simd.program import Scalar

TOGETHER = 8
"""Sums that are built side by side, which hides the time that an addition takes."""
_ACTIVATIONS: dict[str, Callable[[Scalar], Scalar]] = {
    "tanh": tanh,
    "relu": lambda x: maximum(x, 0.0),
    "softsign": lambda x: x / (1 + abs(x)),
}


def _layers(architecture: Architecture) -> list[tuple[int, int]]:
    """The inputs and outputs of each. The bias's 1 counts as an input."""
    bias = int(architecture.network.layout[0])
    return [(inputs + bias, outputs) for inputs, outputs in architecture.matrices()]


def weight_order(architecture: Architecture) -> Ints:
    """The indices of a lane's own weights or factors, in the order that they are read."""
    if architecture.factoring:
        return factor_order(architecture.factoring)
    order, first = [], 0
    for inputs, outputs in _layers(architecture):
        indices = first + np.arange(inputs * outputs).reshape(inputs, outputs)
        order += [indices[:, k : k + TOGETHER].ravel() for k in range(0, outputs, TOGETHER)]
        first += indices.size
    return np.concatenate(order)


def _layer(
    weights: Cursor, inputs: list[Scalar], width: int, row: int, finish: Callable[[Scalar], Scalar]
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
    values, row, factoring = observation[:inputs], 0, architecture.factoring
    layer = (
        SharedLayers(factoring)
        if factoring
        else partial(_layer, Cursor("weights", 0, len(weight_order(architecture))))
    )
    if architecture.normalized:
        mean, scale = port("normalizer", 2, architecture.normalized).get()[:, :inputs]
        values = (values - mean) * scale
    *hidden, (_, outputs) = _layers(architecture)
    for _, width in hidden:
        memory = port("memory", row + width).cells[row:] if architecture.kind == "recurrent" else []
        read = [*values, *(cell.get() for cell in memory), *[1.0] * bias]
        values = layer(read, width, row, _ACTIVATIONS[architecture.activation])
        for cell, value in zip(memory, values, strict=False):
            cell.set(where(acting, value, 0.0))
        row += width
    values = layer([*values, *[1.0] * bias], outputs, row, lambda x: x)
    return _action(architecture.actions.table, values), all_of(map(is_finite, values))
