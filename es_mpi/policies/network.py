"""What a kind of policy provides."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints

Act = Callable[[Floats, Ints, Floats, Floats, Floats, Floats, Floats], bool]
"""A kernel (params, layout, normalizer, action table, scratch, observation, action) that fills the action,
and says whether the network's outputs were finite."""


class Blueprint(NamedTuple):
    """What a network is built from."""

    shape: tuple[int, ...]
    """Of an observation."""
    outputs: int
    hidden: Sequence[int]
    bias: bool
    activation: str = "tanh"
    reference: NDArray[Any] | None = None
    """Observations for virtual batch normalization, where the kind has it and it is on."""


@dataclass(frozen=True)
class Network:
    act: Act
    layout: Ints
    """Whatever integers `act` needs to find its way in the parameters."""
    dim: int
    scratch: int
    """Floats of working memory. They are kept between the steps of an episode."""
    initial_params: Callable[[np.random.RandomState], Floats]
    unpack: Callable[[Floats], dict[str, NDArray[Any]]]
    """The parameters as named arrays in their own shapes, for export."""
    _: KW_ONLY
    weights: Callable[[Floats], Floats] = np.asarray
    """From the parameters, or rows of them, what `act` reads: the same, unless some weights are tied."""
    prepare: Callable[[Floats], Floats] | None = None
    """From the parameters, what the scratch begins with in every episode. The rest of it is zero."""
    act_for: Callable[[Floats], Act] | None = None
    """From the parameters, the `act` of one episode. Only a network that runs in Python has it."""


def split(params: Floats, shapes: dict[str, tuple[int, ...]]) -> dict[str, Floats]:
    """Views of the parameters, in the order of `shapes`."""
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    pieces = zip(shapes, np.split(params, ends[:-1]), strict=True)
    return {name: piece.reshape(shapes[name]) for name, piece in pieces}
