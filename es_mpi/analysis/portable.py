"""A policy as float32 arrays, from which the ONNX model and the C header are written."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from es_mpi.api.loading import Run
from es_mpi.core import InputError
from es_mpi.policies import actions

KINDS = ("linear", "mlp", "recurrent")
LARGEST = np.finfo(np.float32).max
Singles = NDArray[np.float32]


class Layer(NamedTuple):
    weights: Singles
    """inputs × outputs. A recurrent layer's inputs are those from below, and then its own last outputs."""
    bias: Singles


class Portable(NamedTuple):
    shape: tuple[int, ...]
    """Of an observation. The normalizer covers only the entries that are read."""
    mean: Singles
    mean_rest: Singles
    """What rounding took off the mean. An observation of 1000 ± 0.01 needs it."""
    scale: Singles
    layers: list[Layer]
    activation: str
    state: int
    """The size of a recurrent policy's memory, else 0."""
    table: Singles
    """As in `policies.actions`."""


def _single(array: ArrayLike) -> Singles:
    if not (np.abs(array) <= LARGEST).all():
        raise InputError("the policy holds numbers that float32 cannot. Export it as FILE.npz")
    return np.asarray(array, np.float32)


def _table(exact: NDArray[np.float64]) -> Singles:
    """Bounds are rounded inwards, so that every action stays within its space."""
    table = np.clip(exact, -LARGEST, LARGEST).astype(np.float32)
    low, high = table[:, actions.LOW], table[:, actions.HIGH]
    np.nextafter(low, LARGEST, out=low, where=low < exact[:, actions.LOW])
    np.nextafter(high, -LARGEST, out=high, where=high > exact[:, actions.HIGH])
    return table


def portable(run: Run, which: str | int) -> Portable:
    settings = run.config.policy
    if run.config.problem.env is None or settings.kind not in KINDS:
        what = f"this one is {settings.kind}" if run.config.problem.env else "a function has no policy"
        raise InputError(
            f"ONNX and C take a linear, mlp or recurrent policy, and {what}. Export it as FILE.npz"
        )
    policy = run.policy(which)
    architecture = policy.architecture
    arrays = architecture.network.unpack(policy.params)
    read = settings.inputs or math.prod(architecture.shape)
    arrays["weights_0"] = arrays["weights_0"][:read]
    layers = []
    for k in range(len(settings.hidden) + 1):
        parts = [arrays.pop(name) for name in (f"weights_{k}", f"recurrent_{k}") if name in arrays]
        layers.append(Layer(_single(np.vstack(parts)), _single(arrays.pop(f"bias_{k}"))))
    assert not arrays, f"the export would leave out {list(arrays)}"
    mean, scale = policy.normalizer[:, :read] if architecture.normalized else (np.zeros(read), np.ones(read))
    return Portable(
        architecture.shape,
        _single(mean),
        _single(mean - _single(mean)),
        _single(scale),
        layers,
        architecture.activation,
        sum(settings.hidden) if settings.kind == "recurrent" else 0,
        _table(architecture.actions.table),
    )
