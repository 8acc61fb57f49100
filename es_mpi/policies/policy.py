"""A network fitted to an environment's spaces."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces

from es_mpi.core import Constants, Floats, InputError
from es_mpi.policies.actions import ActionMap
from es_mpi.policies.conv import conv
from es_mpi.policies.dense import dense
from es_mpi.policies.mirror import Mirror, fitted, symmetric
from es_mpi.policies.network import Blueprint, Network
from es_mpi.policies.recurrent import recurrent
from es_mpi.policies.spaces import Space, input_shape
from es_mpi.search.low_rank import Factoring

REFERENCE = "reference_frames"
"""The constant that holds the observations for virtual batch normalization."""


class Kind(NamedTuple):
    build: Callable[[Blueprint], Network]
    hidden: tuple[int, ...]
    """The default. A kind with none takes none."""
    by_reference: bool = False
    """Whether it normalizes over reference frames, in place of running moments."""
    activation: str | None = None
    """The default, where there is a choice."""


KINDS = {
    "linear": Kind(dense, ()),
    "mlp": Kind(dense, (64, 64), activation="tanh"),
    "recurrent": Kind(recurrent, (16,), activation="tanh"),
    "conv": Kind(conv, (256,), by_reference=True),
}
LAYERED_KINDS = ("linear", "mlp", "recurrent")
"""Their parameters are a matrix and a bias for each layer."""
OwnNetwork = Callable[[Blueprint, Constants], tuple[Network, Constants]]
"""Builds the user's network and its constants, given those of the log if there is one."""


def _ignoring(network: Network, unread: int) -> Network:
    """It is exported with zero weights for the entries that it leaves unread."""

    def unpack(params: Floats) -> dict[str, Floats]:
        arrays = network.unpack(params)
        return arrays | {"weights_0": np.pad(arrays["weights_0"], [(0, unread), (0, 0)])}

    return replace(network, unpack=unpack)


class Architecture:
    """All of a policy but its numbers."""

    def __init__(
        self,
        observations: Space,
        actions: Space,
        *,
        kind: str,
        hidden: Sequence[int],
        bias: bool,
        bins: int,
        normalize: bool,
        activation: str | None = None,
        inputs: int = 0,
        mirror: Mapping[str, Any] | Literal["auto"] | None = None,
        constants: Constants | None = None,
        own: OwnNetwork | None = None,
        rank: int | None = None,
    ) -> None:
        self.kind, self.is_own, self.activation = kind, own is not None, activation or "tanh"
        self.observations = observations
        self.shape = input_shape(observations)
        self.inputs = math.prod(self.shape)
        self.actions = ActionMap(actions, bins)
        by_reference = not own and KINDS[kind].by_reference
        self.normalized = self.inputs if normalize and not by_reference else 0
        reference = (constants or {}).get(REFERENCE) if normalize and by_reference else None
        self.constants = {} if reference is None else {REFERENCE: reference}
        self.lacks_reference = normalize and by_reference and reference is None
        if inputs > self.inputs:
            raise InputError(f"policy.inputs is {inputs}, and an observation has only {self.inputs} entries")
        shape = (inputs,) if inputs else self.shape
        blueprint = Blueprint(shape, self.actions.outputs, hidden, bias, self.activation, reference)
        if isinstance(mirror, str):
            found = Mirror.logged(constants or {})
            mirror, self.constants = found.settings(), found.constants()
        self.mirror = fitted(mirror, self.inputs, math.prod(shape), self.actions.outputs) if mirror else None
        if own:
            self.network, self.constants = own(blueprint, constants or {})
        else:
            network = KINDS[kind].build(blueprint)
            network = symmetric(network, self.mirror) if self.mirror else network
            self.network = _ignoring(network, self.inputs - inputs) if inputs else network
        self.factoring = Factoring(self.matrices(), bias, rank) if rank else None

    def matrices(self) -> tuple[tuple[int, int], ...]:
        """The inputs and outputs of each layer of a layered kind. A recurrent state counts as inputs."""
        widths = self.network.layout[1:].tolist()
        hidden = len(widths) - 2 if self.kind == "recurrent" else 0
        return tuple((below + own * (k < hidden), own) for k, (below, own) in enumerate(pairwise(widths)))


class Policy:
    """`policy(observation)` gives the action. Call `reset` between episodes."""

    def __init__(self, architecture: Architecture, params: Floats, normalizer: Floats) -> None:
        network, actions = architecture.network, architecture.actions
        if architecture.lacks_reference:
            raise InputError("the policy's reference frames are missing")
        self.architecture = architecture
        self.observation = np.zeros(architecture.inputs)
        """The last observation, flat."""
        self._scratch, self._action = np.zeros(network.scratch), np.zeros(len(actions.table))
        self._buffers = (actions.table, self._scratch, self.observation, self._action)
        self._act, self._to_action = network.act, actions.to_action
        self._shape, self._shaped = architecture.shape, self.observation.reshape(architecture.shape)
        self._is_box = isinstance(architecture.observations, spaces.Box)
        self._fitting = ((network.dim,), (2, architecture.normalized))
        self.load(params, normalizer)

    def load(self, params: Floats, normalizer: Floats) -> None:
        """Become another policy of the same architecture. Making one anew takes as long as 50 cheap steps."""
        network = self.architecture.network
        if (params.shape, normalizer.shape) != self._fitting:  # the kernels check no bounds
            raise InputError(f"the policy takes {network.dim} parameters, and {params.size} do not fit it")
        self.params, self.normalizer = params, normalizer
        self.finite = True
        """Whether the network's last outputs were. If not, the action was made of zeros in their place."""
        self.arguments = (network.weights(params), network.layout, normalizer, *self._buffers)
        """What the network's kernel is called with."""
        self._prepared = network.prepare(params) if network.prepare else None
        self.reset()

    def reset(self) -> None:
        if act_for := self.architecture.network.act_for:
            self._act = act_for(self.params)
        self._scratch.fill(0.0)
        if self._prepared is not None:
            self._scratch[: len(self._prepared)] = self._prepared

    def see(self, observation: Any) -> None:
        if not self._is_box:
            observation = spaces.flatten(self.architecture.observations, observation)
        if getattr(observation, "shape", None) != self._shape and np.shape(observation) != self._shape:
            raise ValueError(f"the observation has shape {np.shape(observation)}, not {self._shape}")
        self._shaped[...] = observation

    def __call__(self, observation: Any) -> Any:
        self.see(observation)
        self.finite = self._act(*self.arguments)
        return self._to_action(self._action)
