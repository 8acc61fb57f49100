"""A network of the user's own: what `make(inputs, outputs)` returns, behind our normalizer and action map."""

import math
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Constants, Floats, InputError, Ints
from es_mpi.policies.actions import decode
from es_mpi.policies.network import Act, Blueprint, Network
from es_mpi.policies.normalizer import normalize

Make = Callable[[int, int], Any]
Forward = Callable[[Floats], Any]
SEED = "make_seed"
"""The constant that holds what `make` was seeded with. Whatever it drew and kept is then drawn again."""
STATE_DICT = "state_dict."
"""Before each key of a PyTorch module, among the arrays of an exported policy."""


class Model(Protocol):
    start: Floats
    frozen: Constants
    """The arrays that are not trained, by name. Writing into them changes the model."""

    def forward(self, params: Floats) -> Forward:
        """From inputs to outputs, for one episode."""

    def unpack(self, params: Floats) -> dict[str, NDArray[Any]]: ...


class _NumpyModel:
    def __init__(self, start: Any, function: Callable[[Floats, Floats], Any]) -> None:
        self.start, self._function = np.array(start, float), function
        self.frozen: Constants = {}

    def forward(self, params: Floats) -> Forward:
        function, own = self._function, params.copy()
        return lambda inputs: function(own, inputs)

    def unpack(self, params: Floats) -> dict[str, NDArray[Any]]:
        return {}


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The global generators of Python, numpy and PyTorch. The caller's own streams go on afterwards."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield


def _model(make: Make, inputs: int, outputs: int, seed: int) -> Model:
    def make_again() -> Any:
        with _seeded(seed):
            return make(inputs, outputs)

    had_torch = "torch" in sys.modules
    with _seeded(seed):
        made = make(inputs, outputs)
        if torch := sys.modules.get("torch"):
            if not had_torch:  # `make` imported it, too late to be seeded
                return _model(make, inputs, outputs, seed)
            if isinstance(made, torch.nn.Module):
                from es_mpi.policies.pytorch import TorchModel

                return TorchModel(made, make_again, inputs, outputs)
    if not (isinstance(made, tuple | list) and len(made) == 2 and callable(made[1])):
        raise InputError(
            f"it returned {made!r:.60}. Return a torch.nn.Module, or a pair: "
            "the starting vector, and a function of (params, observation)"
        )
    return _NumpyModel(*made)


def _trace(model: Model, inputs: int, outputs: int) -> list[bytes]:
    """The outputs of a short episode on made-up inputs."""
    generator = np.random.RandomState(0)
    forward = model.forward(model.start + 0.1 * generator.standard_normal(len(model.start)))
    given = [np.array(forward(each)) for each in generator.standard_normal((3, inputs))]
    if given[0].dtype.kind not in "biuf":
        raise InputError(f"its outputs are {given[0].tolist()!r:.60}, and must be numbers")
    if given[0].size != outputs:
        raise InputError(f"its outputs have shape {given[0].shape}, and the actions need {outputs} of them")
    return [each.tobytes() for each in given]


def _checked_model(make: Make, inputs: int, outputs: int, seed: int) -> Model:
    """Every rank, and every later launch, must get the same function from `make`."""
    model, twin = (_model(make, inputs, outputs, seed) for _ in range(2))
    if model.start.ndim != 1:
        raise InputError(f"its start has shape {model.start.shape}, and must be a flat vector")
    if not len(model.start):
        raise InputError("it has no parameter to train")
    if not np.isfinite(model.start).all():
        raise InputError("its start holds NaN or infinity")
    trace = _trace(model, inputs, outputs)
    if trace != _trace(model, inputs, outputs):
        raise InputError(
            "the same parameters and observations gave different outputs. A policy must draw no random "
            "numbers, and only a PyTorch module may keep state between steps"
        )
    if not np.array_equal(model.start, twin.start) or trace != _trace(twin, inputs, outputs):
        raise InputError(
            "two calls made different policies. Draw from the generators that es-mpi seeds, as "
            "np.random.normal and torch.randn do, or give your own generator a seed"
        )
    return model


def _restore(frozen: Constants, logged: Constants) -> None:
    shapes = [
        {name: array.shape for name, array in each.items() if name != SEED} for each in (logged, frozen)
    ]
    for name in shapes[0] | shapes[1]:
        before, now = (each.get(name, "missing") for each in shapes)
        if before != now:
            raise InputError(f"its untrained tensor {name} is {now} here, and {before} in the earlier run")
        frozen[name][...] = logged[name]


def own(make: Make, blueprint: Blueprint, seed: int, logged: Constants) -> tuple[Network, Constants]:
    """The network, and its constants. Those of an earlier run, if any are `logged`, replace `seed`."""
    inputs, outputs, seed = math.prod(blueprint.shape), blueprint.outputs, int(logged.get(SEED, seed))
    model = _checked_model(make, inputs, outputs, seed)
    if logged:
        _restore(model.frozen, logged)

    def act_for(params: Floats) -> Act:
        forward = model.forward(params)
        normalized, result = np.zeros(inputs), np.zeros(outputs)

        def act(
            params: Floats,
            layout: Ints,
            normalizer: Floats,
            table: Floats,
            scratch: Floats,
            observation: Floats,
            action: Floats,
        ) -> bool:
            normalize(normalizer, observation, normalized)
            result[:] = np.asarray(forward(normalized)).reshape(outputs)
            return decode(table, result, action)

        return act

    network = Network(
        act_for(model.start),
        layout=np.zeros(0, np.int64),
        dim=len(model.start),
        scratch=0,
        initial_params=lambda generator: model.start.copy(),
        unpack=model.unpack,
        act_for=act_for,
    )
    return network, {SEED: np.array(seed), **model.frozen}
