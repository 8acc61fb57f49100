"""A policy as an ONNX model, from a batch of observations to their actions."""

from typing import Any

import numpy as np

from es_mpi import __version__
from es_mpi.analysis.outputs import needing
from es_mpi.analysis.portable import Portable, Singles
from es_mpi.policies.actions import WHOLE

with needing("onnx"):
    from onnx import TensorProto, helper, numpy_helper

OPSET = 13
"""Old enough for the runtimes on robots."""


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def _name(self, given: Any) -> str:
        if isinstance(given, str):
            return given
        self.constants.append(numpy_helper.from_array(np.asarray(given), f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        """An input is the name that an earlier call returned, or an array."""
        output = output or f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(map(self._name, inputs)), [output], **attributes))
        return output

    def columns(self, x: str, start: int, stop: int) -> str:
        return self("Slice", x, [start], [stop], [1])


def _decode(add: _Graph, outputs: str, table: Singles) -> str:
    """As `policies.actions.decode`."""
    choices, offset, scale, low, high, rounding = table.T
    outputs = add("Where", add("Less", add("Abs", outputs), np.float32("inf")), outputs, np.float32(0))
    counts = np.maximum(choices, 1).astype(np.int64)
    first = counts.cumsum() - counts
    x = outputs
    if choices.any():
        # A shorter row repeats its last choice, which the first of equals keeps from winning.
        own = first[:, None] + np.minimum(np.arange(counts.max()), counts[:, None] - 1)
        x = add("ArgMax", add("Gather", outputs, own, axis=1), axis=2, keepdims=0)
        x = add("Cast", x, to=TensorProto.FLOAT)
        if not choices.all():
            x = add("Where", choices > 0, x, add("Gather", outputs, first, axis=1))
    x = add("Min", add("Max", add("Add", add("Mul", x, scale), offset), low), high)
    return add("Where", rounding == WHOLE, add("Round", x), x) if WHOLE in rounding else x


def _batch_of(name: str, *shape: int) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])


def onnx_model(policy: Portable) -> bytes:
    add = _Graph()
    x = add.columns(add("Flatten", "observation"), 0, len(policy.mean))
    x = add("Mul", add("Sub", add("Sub", x, policy.mean), policy.mean_rest), policy.scale)
    hidden, start = [], 0
    for weights, bias in policy.layers[:-1]:
        if policy.state:
            x = add("Concat", x, add.columns("state", start, start + len(bias)), axis=1)
            start += len(bias)
        x = add(policy.activation.capitalize(), add("Gemm", x, weights, bias))
        hidden.append(x)
    add("Identity", _decode(add, add("Gemm", x, *policy.layers[-1]), policy.table), output="action")
    inputs, outputs = [_batch_of("observation", *policy.shape)], [_batch_of("action", len(policy.table))]
    if policy.state:
        add("Concat", *hidden, axis=1, output="next_state")
        inputs.append(_batch_of("state", policy.state))
        outputs.append(_batch_of("next_state", policy.state))
    return helper.make_model_gen_version(
        helper.make_graph(add.nodes, "policy", inputs, outputs, add.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="es-mpi",
        producer_version=__version__,
    ).SerializeToString()
