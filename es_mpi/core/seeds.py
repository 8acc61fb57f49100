"""Every random number of a run, as a pure function of (seed, stream, generation)."""

from enum import IntEnum

import numpy as np

from es_mpi.core import Ints
from es_mpi.core.jit import kernel


class Stream(IntEnum):
    """Independent uses of the seed. Logs depend on these values."""

    NOISE = 1
    START = 2
    DIRECTIONS = 3
    TRAINING = 4
    EVALUATION = 5
    PROBE = 6
    CONFIRMATION = 20
    GAUSS_NEWTON = 30


@kernel
def mix(value: np.uint64) -> np.uint64:
    """The SplitMix64 output function."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def _draw(seed: int, stream: int, generation: int, count: int) -> Ints:
    gamma = np.uint64(0x9E3779B97F4A7C15)
    state = mix(np.uint64(seed) + gamma)
    state = mix(state + np.uint64(stream) * gamma)
    state = mix(state + np.uint64(generation) * gamma)
    values = np.empty(count, np.int64)
    for i in range(count):
        state += gamma
        values[i] = mix(state) >> np.uint64(1)
    return values


def draw(seed: int, stream: Stream, generation: int, count: int) -> Ints:
    """`count` integers in [0, 2⁶³). They are our own, so no numpy release can change them."""
    return _draw(seed, int(stream), generation, count)


def generator(seed: int, stream: Stream, part: int = 0) -> np.random.RandomState:
    """For bulk noise. RandomState, because numpy has frozen its streams and not those of Generator."""
    return np.random.RandomState(np.random.PCG64(int(draw(seed, stream, part, 1)[0])))


# Episode seeds fit a signed 32-bit integer, which some simulators need. Training, evaluation and the small
# seeds that people type never share one.
def training_seeds(seed: int, generation: int, count: int) -> Ints:
    return 2**30 + draw(seed, Stream.TRAINING, generation, count) % 2**30


def evaluation_seeds(seed: int, generation: int, count: int) -> Ints:
    return 2**29 + draw(seed, Stream.EVALUATION, generation, count) % 2**29


def confirmation_seeds(seed: int, part: int, count: int) -> Ints:
    return 2**29 + draw(seed, Stream.CONFIRMATION, part, count) % 2**29
