"""A left-right symmetric network: a mirrored observation gives the mirrored action.

Each weight is tied to its mirror image, so half as many are searched, and what one leg learns the other has.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from es_mpi.core import Constants, Floats, InputError, Ints
from es_mpi.policies.network import Network

MIRRORED_KINDS = ("linear", "mlp")


class Reflection(NamedTuple):
    """The mirror image of x is sign · x[order]."""

    order: Ints
    sign: Floats

    def of(self, values: Floats) -> Floats:
        """Of a vector, or of each row."""
        return self.sign * values[..., self.order]

    def same_as(self, other: "Reflection") -> bool:
        return np.array_equal(self, other)


class NoMirror(Exception):
    """Why none was found."""


class Mirror(NamedTuple):
    """Of the inputs that the policy reads, and of its outputs."""

    inputs: Reflection
    outputs: Reflection

    def constants(self) -> Constants:
        return {f"mirror_{side}": np.array(each, np.int64) for side, each in self._asdict().items()}

    @classmethod
    def logged(cls, constants: Constants) -> Self:
        try:
            return cls(*(Reflection(*constants[f"mirror_{side}"]) for side in cls._fields))
        except (KeyError, TypeError):
            raise InputError("the mirror that policy.mirror = auto found is missing") from None

    def settings(self) -> dict[str, list[Any]]:
        """As it would be given by hand."""
        table: dict[str, list[Any]] = {}
        for side, (order, sign) in self._asdict().items():
            partners = list(enumerate(order.tolist()))
            table[f"swap_{side}"] = [[left, right] for left, right in partners if left < right]
            table[f"negate_{side}"] = [left for left, right in partners if left <= right and sign[left] < 0]
        return table


def reflection(mirror: Mapping[str, Any], side: str, size: int) -> Reflection:
    """`side` is inputs or outputs, of which there are `size`."""
    blocks, negated = [(*block, 1)[:3] for block in mirror[f"swap_{side}"]], mirror[f"negate_{side}"]
    lasts = [max(left, right) + count - 1 for left, right, count in blocks]
    for verb, entries in (("swap", lasts), ("negate", negated)):
        if (last := max(entries, default=0)) >= size:
            raise InputError(f"policy.mirror.{verb}_{side} names entry {last}, and the last is {size - 1}")
    order, sign = np.arange(size), np.ones(size)
    for left, right, count in blocks:
        entries = [*range(left, left + count), *range(right, right + count)]
        if twice := [each for each, times in Counter(entries).items() if times > 1 or order[each] != each]:
            raise InputError(f"policy.mirror.swap_{side} names entry {twice[0]} twice")
        order[entries] = np.roll(entries, count)
    sign[negated] = sign[order[negated]] = -1.0
    return Reflection(order, sign)


def _first(whole: Reflection, count: int) -> Reflection:
    order, sign = whole.order[:count], whole.sign[:count]
    if (partner := order.max()) >= count:
        raise InputError(
            f"policy.inputs reads entry {order.argmax()}, and not {partner}, its partner in policy.mirror"
        )
    return Reflection(order, sign)


def _hidden(width: int) -> Reflection:
    """Neighbouring units swap, and none changes sign, which suits any activation."""
    return Reflection(np.minimum(np.arange(width) ^ 1, width - 1), np.ones(width))


def _of_weights(layers: list[Reflection], bias: bool) -> Reflection:
    indices, signs, first = [], [], 0
    for below, above in pairwise(layers):
        if bias:  # the weights of one more input, which is always 1
            below = Reflection(np.append(below.order, len(below.order)), np.append(below.sign, 1.0))
        indices.append(first + np.add.outer(below.order * len(above.order), above.order).ravel())
        signs.append(np.outer(below.sign, above.sign).ravel())
        first += len(indices[-1])
    return Reflection(np.concatenate(indices), np.concatenate(signs))


def fitted(settings: Mapping[str, Any], observed: int, inputs: int, outputs: int) -> Mirror:
    """To a network that reads the first `inputs` entries of an observation."""
    return Mirror(
        _first(reflection(settings, "inputs", observed), inputs), reflection(settings, "outputs", outputs)
    )


def symmetric(dense: Network, mirror: Mirror) -> Network:
    """Of two tied weights, the earlier is the parameter. One that is its own negative stays 0."""
    bias, _, *hidden, outputs = dense.layout.tolist()
    layers = [mirror.inputs, *map(_hidden, hidden)]
    image, sign = _of_weights([*layers, mirror.outputs], bias)
    own = np.arange(dense.dim)
    leads = (own < image) | ((own == image) & (sign > 0))
    if not leads[-(layers[-1].order.size + bias) * outputs :].any():
        raise InputError("policy.mirror ties every output to 0: name the inputs that a mirror changes")
    source = np.maximum(leads.cumsum() - 1, 0)[np.minimum(own, image)]
    factor = np.select([leads, own > image], [1.0, sign], 0.0)

    def weights(params: Floats) -> Floats:
        return params.take(source, axis=-1) * factor

    return replace(
        dense,
        dim=int(leads.sum()),
        weights=weights,
        initial_params=lambda generator: dense.initial_params(generator)[leads],
        unpack=lambda params: dense.unpack(weights(params)),
    )
