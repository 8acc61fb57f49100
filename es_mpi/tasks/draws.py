"""The random numbers of a Gymnasium reset, without making a generator, which costs more than a short episode.

They are those of `numpy.random.default_rng(seed).random(n)`: SeedSequence's hash, then PCG64.
"""

import numpy as np

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import kernel

U64 = np.uint64
HALF, LOW_HALF = U64(32), U64(2**32 - 1)
POOL = 4
MULTIPLIER_HIGH, MULTIPLIER_LOW = U64(0x2360ED051FC65DA4), U64(0x4385DF649FCCF645)


@kernel
def _fold(value: U64) -> U64:
    value &= LOW_HALF
    return value ^ (value >> U64(16))


@kernel
def _hash(value: U64, key: U64, factor: int) -> tuple[U64, U64]:
    """The 32-bit hash, and the next key."""
    following = key * U64(factor) & LOW_HALF
    return _fold((value ^ key) * following), following


@kernel
def _seed_words(seed: int) -> tuple[U64, U64, U64, U64]:
    pool, key = np.zeros(POOL, U64), U64(0x43B0D7E5)
    pool[0], pool[1] = U64(seed) & LOW_HALF, U64(seed) >> HALF
    for i in range(POOL):
        pool[i], key = _hash(pool[i], key, 0x931E8875)
    for source in range(POOL):
        for target in range(POOL):
            if source != target:
                hashed, key = _hash(pool[source], key, 0x931E8875)
                pool[target] = _fold(U64(0xCA01F9DD) * pool[target] - U64(0x4973F715) * hashed)
    words, key = np.zeros(4, U64), U64(0x8B51F9DD)
    for i in range(8):
        hashed, key = _hash(pool[i % POOL], key, 0x58F38DED)
        words[i // 2] |= hashed << (HALF * U64(i % 2))
    return words[0], words[1], words[2], words[3]


@kernel
def _add(high: U64, low: U64, other_high: U64, other_low: U64) -> tuple[U64, U64]:
    return high + other_high + U64(low + other_low < low), low + other_low


@kernel
def _multiply(high: U64, low: U64) -> tuple[U64, U64]:
    """By PCG64's multiplier, modulo 2¹²⁸."""
    a, b, c, d = low >> HALF, low & LOW_HALF, MULTIPLIER_LOW >> HALF, MULTIPLIER_LOW & LOW_HALF
    middle = a * d + (b * d >> HALF)
    carried = a * c + (middle >> HALF) + ((b * c + (middle & LOW_HALF)) >> HALF)
    return carried + high * MULTIPLIER_LOW + low * MULTIPLIER_HIGH, low * MULTIPLIER_LOW


@kernel
def uniforms(seeds: Ints, count: int) -> Floats:
    """A row for each seed."""
    values = np.empty((len(seeds), count))
    for row in range(len(seeds)):
        high, low, stream_high, stream_low = _seed_words(seeds[row])
        step_high, step_low = stream_high << U64(1) | stream_low >> U64(63), stream_low << U64(1) | U64(1)
        high, low = _add(high, low, step_high, step_low)
        for i in range(-1, count):  # the first step ends the seeding
            high, low = _multiply(high, low)
            high, low = _add(high, low, step_high, step_low)
            if i >= 0:
                mixed, turn = high ^ low, high >> U64(58)
                bits = mixed >> turn | mixed << ((U64(64) - turn) & U64(63))
                values[row, i] = (bits >> U64(11)) * 2.0**-53
    return values
