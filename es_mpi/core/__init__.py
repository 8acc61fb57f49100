"""The errors and records that every layer shares."""

import difflib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
StrategyState = dict[str, Any]
"""What a search method carries from one generation to the next, by name: arrays, numbers and flags."""
Constants = dict[str, NDArray[Any]]
"""Fixed arrays that a policy needs beside its parameters, by name. The log keeps them."""
NO_OUTPUTS = np.empty((0, 0))
UNPERTURBED = -1
"""In place of a seed index."""


class InputError(ValueError):
    """Bad input, found before any compute. Nothing was written."""


class RunError(RuntimeError):
    """A run cannot go on, for a reason that the message gives in full."""


class Episode(NamedTuple):
    """One episode, or one call of a function."""

    reward: float
    steps: int
    failed: bool


EPISODE = np.dtype([("reward", np.float64), ("steps", np.int64), ("failed", np.int64)])
Episodes = NDArray[np.void]
"""An array of dtype `EPISODE`."""


@dataclass(frozen=True)
class State:
    """All that the next generation depends on. Its arrays are never changed in place."""

    generation: int
    params: Floats
    strategy_state: StrategyState
    moments: Floats

    def checksum(self) -> int:
        return self._checksum

    @cached_property
    def _checksum(self) -> int:
        return checksum(
            self.params, self.moments, *(self.strategy_state[name] for name in sorted(self.strategy_state))
        )


@dataclass(frozen=True)
class Samples:
    """The scalars of one generation: with the state before it, they decide the state after it."""

    seed_index: Ints
    perturbed: Episodes
    """directions × sides."""
    centre: Episodes
    """The unperturbed parameters' episode where the estimator asks for one, else empty."""
    moments: Floats
    outputs: Floats = field(default_factory=lambda: NO_OUTPUTS)
    """A row per sample, where a function returns more than its value."""

    @cached_property
    def episodes(self) -> Episodes:
        """In the population's order. Those that it had no use for come last, with NaN and no steps."""
        return np.frombuffer(self.perturbed.tobytes() + self.centre.tobytes(), EPISODE)

    def checksum(self) -> int:
        return checksum(self.seed_index, self.perturbed, self.centre, self.moments, self.outputs)


def checksum(*arrays: NDArray[Any]) -> int:
    value = 0
    for array in arrays:
        value = zlib.crc32(np.ascontiguousarray(array).data, value)
    return value


def failed_as_worst(values: Floats, failed: NDArray[Any]) -> Floats:
    """Give each failed entry the lowest value of the others, or NaN where all failed."""
    sound = failed == 0
    if sound.all():
        return values
    return np.where(sound, values, values[sound].min() if sound.any() else np.nan)


def returns(episodes: Episodes, sense: int) -> Floats:
    """With failed ones as the worst. `sense` is 1 where the reward is maximized, and −1 where minimized."""
    return sense * failed_as_worst(sense * episodes["reward"], episodes["failed"])


def score(episodes: Episodes, sense: int) -> float:
    """The mean return of an evaluation."""
    with np.errstate(over="ignore"):
        return float(returns(episodes, sense).mean())


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A hint to end a message with, or nothing where no known name is close."""
    by_lower_case = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    return f" (did you mean {by_lower_case[close[0]]}?)" if close else ""
