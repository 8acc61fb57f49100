"""Schedules: a step size or σ as a function of the generation alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass

ENDLESS = "inverse-root"
SHAPES: dict[str, Callable[[float, float, float], float]] = {
    "constant": lambda first, final, done: first,
    "exponential": lambda first, final, done: first ** (1 - done) * final**done,
    "cosine": lambda first, final, done: final + (first - final) * (1 + math.cos(math.pi * done)) / 2,
    ENDLESS: lambda first, final, done: first / math.sqrt(1 + done),
}
"""(first value, final value, fraction of the way) -> value."""


@dataclass(frozen=True)
class Schedule:
    """From `first` in generation 0 to `final` after `generations`, where it stays unless it is `ENDLESS`."""

    first: float
    shape: str = "constant"
    final: float = 0.0
    generations: int = 1

    def at(self, generation: int) -> float:
        done = generation / self.generations
        return SHAPES[self.shape](self.first, self.final, done if self.shape == ENDLESS else min(done, 1.0))
