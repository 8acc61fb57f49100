"""A PyTorch module as a policy. Imported only once the user's code has returned one."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import Module

from es_mpi.core import Floats, InputError
from es_mpi.policies.network import split
from es_mpi.policies.own import STATE_DICT, Forward


def _tensors(module: Module) -> dict[str, torch.Tensor]:
    """Writing into them changes the module."""
    return {name: each.detach() for name, each in (*module.named_parameters(), *module.named_buffers())}


class TorchModel:
    """The parameters are its tensors that require a gradient, in the order of `module.parameters()`.

    Each episode has a module of its own, so what one keeps between steps never reaches another. It is a copy
    if possible, as `make` may be slow. But `weight_norm` cannot be copied, and the copy of a stored lambda
    goes on calling the original's layers. Such a module is made again.
    """

    def __init__(self, module: Module, make_again: Callable[[], Module], inputs: int, outputs: int) -> None:
        self._make_again, self._inputs = make_again, inputs
        tensors = _tensors(module := self._ready(module))
        trained = {name: tensors[name] for name, each in module.named_parameters() if each.requires_grad}
        if not trained:
            raise InputError("the module has no parameter with requires_grad, and so nothing to train")
        self._shapes = {name: tuple(each.shape) for name, each in trained.items()}
        self._dtype = next(iter(trained.values())).dtype
        self.start = np.concatenate([each.numpy().ravel() for each in trained.values()], dtype=float)
        self._prototype: Module | None = None
        with suppress(Exception):
            self._prototype = copy.deepcopy(module)
        kept = tensors if self._prototype is None else _tensors(self._prototype)
        self._frozen = {name: each for name, each in kept.items() if name not in trained}
        # Quoted, since a log's dataset cannot have a slash in its name.
        self.frozen = {quote(name, ""): each.numpy() for name, each in self._frozen.items()}
        if self._prototype is None:
            self._require_new_layers(trained)
        self._input_shape: tuple[int, ...] = (inputs,)
        if not self._takes((1, inputs), outputs) and not self._takes((inputs,), outputs):
            self._input_shape = (1, inputs)  # whose error is the one to report
        if self._prototype is not None and self._copies_read(tensors):
            self._prototype = None
            self._require_new_layers(trained)

    def _ready(self, module: Module) -> Module:
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            module.eval()(torch.zeros(1, self._inputs))
        return module.cpu().eval()

    def _takes(self, shape: tuple[int, ...], outputs: int) -> bool:
        """Layers such as BatchNorm need a batch, and `weights @ x` cannot take one."""
        self._input_shape = shape
        with suppress(Exception):
            return self.forward(self.start)(np.zeros(shape[-1])).size == outputs
        return False

    def _copies_read(self, originals: dict[str, torch.Tensor]) -> bool:
        """Whether changing the original changes what a copy gives."""
        generator = np.random.RandomState(0)
        params = self.start + 0.1 * generator.standard_normal(len(self.start))
        probes = generator.standard_normal((8, self._inputs))
        before = [each.tobytes() for each in map(self.forward(params), probes)]
        kept = [(each, each.clone()) for each in originals.values() if each.is_floating_point()]
        try:
            for each, _ in kept:
                each.fill_(torch.nan)
            return before != [each.tobytes() for each in map(self.forward(params), probes)]
        finally:
            for each, values in kept:
                each.copy_(values)

    def _require_new_layers(self, trained: dict[str, torch.Tensor]) -> None:
        again = _tensors(self._ready(self._make_again()))
        if any(again[name].is_set_to(each) for name, each in trained.items()):
            raise InputError(
                "this module cannot be copied, so the function must make new layers in each call"
            )

    def _with(self, params: Floats) -> Module:
        if self._prototype is None:
            module = self._ready(self._make_again())
        else:  # the copies share what is frozen, which may be large
            shared = [each for name, each in self._prototype.named_parameters() if name in self._frozen]
            module = copy.deepcopy(self._prototype, {id(each): each for each in shared})
        for each in module.parameters():
            each.detach_()
        tensors = _tensors(module)
        trained = {name: torch.from_numpy(values) for name, values in split(params, self._shapes).items()}
        for name, values in (self._frozen | trained).items():
            if not tensors[name].is_set_to(values):
                tensors[name].copy_(values)
        return module

    def forward(self, params: Floats) -> Forward:
        module, shape, dtype = self._with(params), self._input_shape, self._dtype

        def call(inputs: Floats) -> NDArray[Any]:
            # Left to optimize, TorchScript may round otherwise after its first few calls.
            with torch.jit.optimized_execution(False):
                outputs = module(torch.from_numpy(inputs.reshape(shape)).to(dtype, copy=True))
            if not isinstance(outputs, torch.Tensor):
                raise InputError(f"the module must return one tensor, not a {type(outputs).__name__}")
            return outputs.numpy(force=True)

        return call

    def unpack(self, params: Floats) -> dict[str, NDArray[Any]]:
        return {STATE_DICT + key: each.numpy() for key, each in self._with(params).state_dict().items()}
