"""A seeded reset without reading the cartridge again, which costs as much as hundreds of steps.

The seed reaches only the generator of sticky actions. So the state after a load is kept, and that generator's
part of it is rewritten: C++'s Mersenne Twister as text, which numpy's `RandomState` seeds alike.
"""

import struct
from typing import Any

import numpy as np

HEAD, TAIL = 24, 8
"""The bytes of an `ALEState` before and after its machine, whose last part is the generator."""


def _twister(seed: int) -> bytes:
    words = np.random.RandomState(seed % 2**32).get_state(legacy=False)["state"]["key"]  # type: ignore[call-overload,index,unused-ignore]
    return " ".join(map(str, [*words.tolist(), len(words)])).encode()


def _counted(text: bytes) -> bytes:
    return struct.pack("<i", len(text)) + text


def load_quickly(game: Any) -> None:
    """Replaces the `load_game` of a game that was just made, where that is seen to give the same state."""
    from ale_py import ALEState

    emulator = game.ale

    def generator() -> bytes:
        return _counted(_twister(emulator.getInt("random_seed")))

    loaded = emulator.cloneState(include_rng=True).serialize()
    machine = loaded[HEAD + 4 : -TAIL].removesuffix(generator())

    def seeded() -> bytes:
        return loaded[:HEAD] + _counted(machine + generator()) + loaded[-TAIL:]

    game.seed_game()
    game.load_game()
    if seeded() == emulator.cloneState(include_rng=True).serialize():  # another build may write it otherwise
        game.load_game = lambda: emulator.restoreState(ALEState(seeded()))
