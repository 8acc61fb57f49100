"""`self.rng`: random numbers within a step. It is plain numpy, so it is traced as a task's own code is."""

import math
from typing import Any

import numpy as np

from es_mpi.core import Floats
from es_mpi.core.jit import kernel
from es_mpi.core.seeds import mix

_STRIDE, _FIRST, _SECOND = (x - 2**64 for x in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


def _shifted(bits: Any, count: int) -> Any:
    """To the right, with zeros coming in."""
    return (bits >> count) & (2 ** (64 - count) - 1)


@kernel
def _draw(state: Any, count: int) -> tuple[int, Floats]:
    fractions = np.empty(count)
    for k in range(count):
        state += _STRIDE
        fractions[k] = (mix(np.uint64(state)) >> np.uint64(11)) * 2.0**-53
    return state, fractions


def _shape(size: Any, *parameters: Any) -> tuple[int, ...]:
    if size is None:
        shapes = {() if isinstance(x, int | float) else np.shape(x) for x in parameters}
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    return (int(size),) if isinstance(size, int | np.integer) else tuple(size)


class StepRandom:
    """SplitMix64 (Steele, Lea and Flood, 2014), with the arguments of numpy's `Generator`. As there, a single
    float is Python's own."""

    def __init__(self) -> None:
        self.seed(0)

    def seed(self, seed: int) -> None:
        self._state = np.int64(seed % 2**63)

    def _fractions(self, shape: tuple[int, ...]) -> Any:
        """In [0, 1), with 53 random bits."""
        if self._state.__class__ is np.int64:  # not traced
            state, fractions = _draw(self._state, math.prod(shape))
            self._state = np.int64(state)
            return fractions.reshape(shape)
        states = self._state + np.arange(math.prod(shape) + 1) * _STRIDE
        self._state, bits = states[-1], states[1:]
        bits = (bits ^ _shifted(bits, 30)) * _FIRST
        bits = (bits ^ _shifted(bits, 27)) * _SECOND
        return (_shifted(bits ^ _shifted(bits, 31), 11) * 2.0**-53).reshape(shape)

    def random(self, size: Any = None) -> Any:
        return self.uniform(size=size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _drawn(np.add(low, np.subtract(high, low) * self._fractions(_shape(size, low, high))))

    def standard_normal(self, size: Any = None) -> Any:
        return self.normal(size=size)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """By Box and Muller's method."""
        radius, turn = self._fractions((2, *_shape(size, loc, scale)))
        return _drawn(
            np.add(loc, np.multiply(scale, np.sqrt(-2 * np.log(1 - radius)) * np.sin(math.tau * turn)))
        )

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return _drawn(np.multiply(scale, -np.log(1 - self._fractions(_shape(size, scale)))))

    def integers(self, low: Any, high: Any = None, size: Any = None, *, endpoint: bool = False) -> Any:
        low, high = (0, low) if high is None else (low, high)
        count = np.subtract(high, low) + endpoint
        if (count <= 0).any():
            raise ValueError("low >= high")
        return np.add(low, count * self._fractions(_shape(size, low, high)) // 1).astype(int)


def _drawn(values: Any) -> Any:
    return values if values.ndim else float(values)
