"""A policy as a C header, from one observation to its action."""

import math
import re
from collections.abc import Iterable
from importlib.resources import files
from itertools import islice
from string import Template
from typing import Any

import numpy as np

from es_mpi.analysis.portable import Portable

_ACTIVATIONS = {
    "relu": "return x < 0 ? 0 : x;",
    "softsign": "return x / (1 + (x < 0 ? -x : x));",
    "tanh": """/* tanh is g / (g + 2), where g = exp(2|x|) - 1. This needs no math library. */
    const float size = x < 0 ? -x : x, y = (size > 10 ? 10 : size) / 32;
    float g = 0;
    for (int power = 7; power > 0; power--) g = (1 + g) * y / (float)power;
    for (int doubling = 0; doubling < 6; doubling++) g *= g + 2;
    return (x < 0 ? -g : g) / (g + 2);""",
}


def _floats(*arrays: Any) -> str:
    numbers = (f"{number:.8e}f," for array in arrays for number in np.ravel(array).tolist())
    lines: Iterable[str] = iter(lambda: " ".join(islice(numbers, 6)), "")
    return "".join(f"\n    {line}" for line in lines) + "\n"


def c_header(policy: Portable, name: str) -> bytes:
    """`name` begins every identifier, so that one program can hold several policies."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    name = name if name[:1].isalpha() else f"policy_{name}".rstrip("_")
    widths = [len(policy.mean), *(len(layer.bias) for layer in policy.layers)]
    template = Template((files(__package__) / "templates/policy.h").read_text(encoding="ascii"))
    recurrent = bool(policy.state)
    text = template.substitute(
        name=name,
        NAME=name.upper(),
        observations=math.prod(policy.shape),
        actions=len(policy.table),
        state=policy.state,
        state_argument="float *state, " * recurrent,
        state_example=f"float state[{name.upper()}_STATE] = {{0}};  (zero it for each episode)\n *   "
        * recurrent,
        state_passed="state, " * recurrent,
        layers=len(policy.layers),
        widths=", ".join(map(str, widths)),
        widest=max(widths),
        normalizer=_floats(np.column_stack([policy.mean, policy.mean_rest, policy.scale])),
        weights=_floats(*(np.column_stack([layer.weights.T, layer.bias]) for layer in policy.layers)),
        table=_floats(policy.table),
        activation=_ACTIVATIONS[policy.activation],
    )
    return text.encode("ascii")
