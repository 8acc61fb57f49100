"""Trials on COCO's 24 BBOB functions, for es_mpi and for pycma, from the same starts and σ."""

import json
import math
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cma
import cocoex
import numpy as np

TARGETS = np.logspace(2, -8, 51).tolist()
"""Distances from the optimal value."""
SIGMA = 2.0
CALLS_PER_DIMENSION = 2000
CACHE = Path(tempfile.gettempdir()) / f"es-mpi-bbob-pycma-{cma.__version__}"


class Case(NamedTuple):
    function: int
    dim: int
    instance: int

    @property
    def seed(self) -> int:
        return 10_000 * self.function + 100 * self.dim + self.instance

    @property
    def start(self) -> np.ndarray:
        return np.random.default_rng(self.seed).uniform(-4, 4, self.dim)


class TrialOver(Exception):
    pass


class Counted:
    """A function that notes the call on which each target is reached. It ends the trial by raising, so both
    optimizers are counted alike, whatever they report."""

    def __init__(self, case: Case, calls_per_dimension: int = CALLS_PER_DIMENSION) -> None:
        self._function = cocoex.BareProblem("bbob", *case)
        self._optimum, self._budget = self._function.best_value(), calls_per_dimension * case.dim
        self.calls = 0
        self.hits: list[int] = []

    def __call__(self, x: np.ndarray) -> float:
        value = self._function(x)
        self.calls += 1
        while value - self._optimum <= TARGETS[len(self.hits)]:
            self.hits.append(self.calls)
            if len(self.hits) == len(TARGETS):
                raise TrialOver
        if self.calls == self._budget:
            raise TrialOver
        return value


Optimizer = Callable[[Counted, Case], Any]


def trial(optimizer: Optimizer, case: Case, calls_per_dimension: int = CALLS_PER_DIMENSION) -> list[int]:
    counted = Counted(case, calls_per_dimension)
    with suppress(TrialOver):
        optimizer(counted, case)
    return counted.hits


def pycma(function: Counted, case: Case) -> None:
    """Its defaults, with its restarts that double the population."""
    cma.fmin2(function, case.start, SIGMA, {"seed": case.seed, "verbose": -9}, restarts=9)


def pycma_trial(case: Case) -> list[int]:
    """Its trials take minutes in all and never change, so they are kept."""
    file = CACHE / ("-".join(map(str, case)) + ".json")
    if not file.exists():
        CACHE.mkdir(exist_ok=True)
        file.write_text(json.dumps(trial(pycma, case)))
    return json.loads(file.read_text())


def share_of_targets(trials: list[list[int]]) -> float:
    return sum(map(len, trials)) / (len(TARGETS) * len(trials))


def ratio_of_calls(ours: list[list[int]], theirs: list[list[int]]) -> tuple[float, int]:
    """The geometric mean over the trials in which both reached the last target, and their number."""
    both = [a[-1] / b[-1] for a, b in zip(ours, theirs, strict=True) if len(a) == len(b) == len(TARGETS)]
    return math.exp(np.log(both).mean()) if both else math.nan, len(both)
