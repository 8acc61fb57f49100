"""The Atari network of Salimans et al. (2017), with their virtual batch normalization.

In the arrays that `unpack` gives, with (a, height, width, b) = image_shape:

    x = observation.reshape(image_shape).transpose(1, 2, 0, 3).reshape(height, width, a * b)
    for k in 0, 1:               x = relu(convolve(x, weights_k, stride_k) * gain_k + shift_k)
    x = x.ravel()
    for each hidden layer k ≥ 2: x = relu(x @ weights_k * gain_k + shift_k)
    outputs = x @ weights_last + bias_last

`convolve` has no padding: y[i, j, f] = Σ x[i·stride + p, j·stride + q, c] · weights[p, q, c, f].

The parameters of a normalized layer are its weights, γ and β. Its gain is γ / √(variance + ε) and its shift
β − mean · gain, by the moments of that layer's sums over the reference frames, under these same parameters.
So an action depends on no other observation, and the moments are found once per episode.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, InputError, Ints
from es_mpi.core.jit import kernel
from es_mpi.policies.actions import decode
from es_mpi.policies.dense import affine
from es_mpi.policies.network import Blueprint, Network, split
from es_mpi.policies.sums import GROUP, connect, convolve, index_tables

LARGE = ((16, 8, 4), (32, 4, 2))
SMALL = ((16, 3, 1), (32, 3, 2))
"""(filters, size, stride) of each convolution. Filters come in multiples of `lanes.WIDTH`."""
SMALL_BELOW = 28
EPSILON = 1e-3

# The layout is [has bias, outputs, first parameter of the last layer, floats of gains and shifts, layers],
# then a row of these for each normalized layer, then the index tables that the rows point to.
HEADER = 5
FIRST, UNITS, PLACES, TAPS, TABLES, MEMORY, ROW = range(7)


@kernel
def _sum_layer(params: Floats, layout: Ints, layer: int, inputs: Floats, memory: Floats) -> None:
    """Leaves the sums at the start of `memory`."""
    row = layout[HEADER + layer * ROW :]
    weights = params[row[FIRST] :]
    if row[TAPS]:
        convolve(weights, layout[row[TABLES] :], row[PLACES], row[TAPS], row[UNITS], inputs, memory)
    else:
        connect(weights, row[UNITS], inputs, memory)


@kernel
def _activate(gain: Floats, shift: Floats, sums: Floats, outputs: Floats) -> None:
    for first in range(0, len(outputs), len(gain)):
        source, target = sums[first:], outputs[first:]
        for j in range(len(gain)):
            value = source[j] * gain[j] + shift[j]
            target[j] = 0.0 if value < 0.0 else value  # NaN stays, and fails the episode


@kernel
def act(
    params: Floats,
    layout: Ints,
    normalizer: Floats,
    table: Floats,
    scratch: Floats,
    observation: Floats,
    action: Floats,
) -> bool:
    """The scratch holds every layer's gain and shift, and then each layer's memory and outputs."""
    inputs, folded, rest = observation, scratch, scratch[layout[3] :]
    for layer in range(layout[4]):
        row = layout[HEADER + layer * ROW :]
        units, memory = row[UNITS], rest[: row[MEMORY]]
        _sum_layer(params, layout, layer, inputs, memory)
        inputs = rest[len(memory) :][: units * row[PLACES]]
        _activate(folded[:units], folded[units:], memory, inputs)
        folded, rest = folded[2 * units :], rest[len(memory) + len(inputs) :]
    outputs = rest[: layout[1]]
    affine(params, layout[2], layout[0], inputs, outputs)
    return decode(table, outputs, action)


def _image_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(channels before, height, width, channels after). Of three axes, the shorter end holds the channels."""
    if len(shape) == 2:
        return (1, *shape, 1)
    if len(shape) == 3:
        return (*shape, 1) if shape[0] < shape[2] else (1, *shape)
    if len(shape) == 4:
        return shape
    raise InputError(
        f"a conv policy needs images: a Box of 2 to 4 axes, and the observations have shape {shape}. "
        "Set policy.kind = mlp"
    )


class _Conv:
    def __init__(self, blueprint: Blueprint) -> None:
        shape, outputs, hidden, self.bias, _, self.reference = blueprint
        self.image = before, height, width, after = _image_shape(shape)
        if self.reference is not None and (self.reference.shape[1:] != shape or not len(self.reference)):
            raise InputError(f"the reference frames are {self.reference.shape}, and observations {shape}")
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.rows: list[list[int]] = []
        self.strides: list[int] = []
        filters = LARGE if min(height, width) >= SMALL_BELOW else SMALL
        tables_at = HEADER + ROW * (len(filters) + len(hidden))
        tables: list[Ints] = []
        # Where each (row, column, channel) of a layer's input lies in its flat array.
        where = np.arange(math.prod(shape)).reshape(self.image).transpose(1, 2, 0, 3)
        where = where.reshape(height, width, before * after)
        for units, size, stride in filters:
            taps = where[:size, :size]
            rows, columns = (where.shape[axis] - taps.shape[axis] + 1 for axis in (0, 1))
            corners = where[:rows:stride, :columns:stride, 0]
            memory = corners.size * units + where.size
            self._add(
                (*taps.shape, units), corners.size, taps.size, tables_at + sum(map(len, tables)), memory
            )
            tables.append(index_tables(corners.ravel(), taps.ravel(), where.size))
            self.strides.append(stride)
            where = np.arange(corners.size * units).reshape(*corners.shape, units)
        fan_in = where.size
        for units in hidden:
            self._add((fan_in, units), 1, 0, 0, units + fan_in + math.ceil(fan_in / GROUP) * units)
            fan_in = units
        folded, self.last = 2 * sum(row[UNITS] for row in self.rows), len(self.rows)
        header = [self.bias, outputs, self.dim, folded, self.last]
        self.layout = np.concatenate([header, *self.rows, *tables], dtype=np.int64)
        self.shapes[f"weights_{self.last}"] = (fan_in, outputs)
        if self.bias:
            self.shapes[f"bias_{self.last}"] = (outputs,)
        self.outputs = outputs
        self.scratch = folded + sum(row[MEMORY] + row[UNITS] * row[PLACES] for row in self.rows) + outputs

    @property
    def dim(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def _add(self, weights: tuple[int, ...], places: int, taps: int, tables: int, memory: int) -> None:
        layer, units = len(self.rows), weights[-1]
        self.rows.append([self.dim, units, places, taps, tables, memory])
        self.shapes |= {f"weights_{layer}": weights, f"gamma_{layer}": (units,)}
        if self.bias:
            self.shapes[f"beta_{layer}"] = (units,)

    def initial_params(self, generator: np.random.RandomState) -> Floats:
        params = np.zeros(self.dim)
        arrays = split(params, self.shapes)
        for layer in range(self.last):
            weights = arrays[f"weights_{layer}"]
            weights[:] = generator.normal(0, 1 / math.sqrt(math.prod(weights.shape[:-1])), weights.shape)
            arrays[f"gamma_{layer}"][:] = 1.0
        return params

    def _fold(self, params: Floats) -> list[tuple[Floats, Floats]]:
        """Each layer's gain and shift. With no reference frames, they are γ and β."""
        arrays, batch, folded = split(params, self.shapes), self.reference, []
        for layer, row in enumerate(self.rows):
            gain, shift = arrays[f"gamma_{layer}"], arrays.get(f"beta_{layer}", np.zeros(row[UNITS]))
            if batch is not None:
                sums, memory = np.empty((len(batch), row[PLACES] * row[UNITS])), np.zeros(row[MEMORY])
                for inputs, into in zip(batch, sums, strict=True):
                    _sum_layer(params, self.layout, layer, inputs.astype(float).ravel(), memory)
                    into[:] = memory[: len(into)]
                by_unit = sums.reshape(-1, row[UNITS])
                gain = gain / np.sqrt(by_unit.var(axis=0) + EPSILON)
                shift = shift - by_unit.mean(axis=0) * gain
                _activate(gain, shift, sums.ravel(), sums.ravel())
                batch = sums
            folded.append((gain, shift))
        return folded

    def prepare(self, params: Floats) -> Floats:
        return np.concatenate([array for pair in self._fold(params) for array in pair])

    def unpack(self, params: Floats) -> dict[str, NDArray[Any]]:
        arrays = {"image_shape": np.array(self.image), f"bias_{self.last}": np.zeros(self.outputs)}
        arrays |= {f"stride_{layer}": np.array(stride) for layer, stride in enumerate(self.strides)}
        for layer, (gain, shift) in enumerate(self._fold(params)):
            arrays |= {f"gain_{layer}": gain, f"shift_{layer}": shift}
        learned = split(params, self.shapes).items()
        return arrays | {name: array for name, array in learned if name.startswith(("weights", "bias"))}


def conv(blueprint: Blueprint) -> Network:
    made = _Conv(blueprint)
    return Network(
        act, made.layout, made.dim, made.scratch, made.initial_params, made.unpack, prepare=made.prepare
    )
