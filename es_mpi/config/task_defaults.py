"""The defaults of a `MujocoTask`. They are laid under the stated settings once the task has been seen."""

import math
from dataclasses import dataclass, field

from es_mpi.config.fields import Settings

OWN_SEARCH = {"search": {"method", "update", "estimator", "shaping", "top"}, "optimizer": {"kind"}}
"""Whoever sets one of these has chosen a search, whose own defaults then hold."""
DIRECTIONS, GROUP, HIDDEN = 128, 8, 32
SIGMA, STEP, PACE = 0.03, 0.1, 30
"""The step is STEP / √(1 + generation / PACE)."""
HEAD_START = 10
"""A warm start joins that curve after this many times PACE, or its first steps would undo it."""
WIDE = 64
"""In a wider layer, the changes of the weights add up to too much."""
DOUBLING = 25
"""Short episodes grow by their first length in this many million steps."""


@dataclass(frozen=True)
class Stated:
    """What the user gave. It is no part of what makes two runs the same."""

    settings: Settings = field(default_factory=dict, compare=False)

    @property
    def leaves_the_search_open(self) -> bool:
        chosen = any(keys & self.settings.get(section, {}).keys() for section, keys in OWN_SEARCH.items())
        return "env" in self.settings.get("problem", {}) and not chosen


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def with_task_defaults(given: Settings, directions: int | None, widest: int, short: int | None) -> Settings:
    """`directions` is the stated number, and `widest` the stated policy's widest hidden layer. `short` is the
    length of training episodes, or None for whole ones."""
    directions = directions or DIRECTIONS
    narrowing = math.sqrt(WIDE / max(widest, WIDE))
    age = 1 + HEAD_START * ("warm_start" in given)
    step = STEP * narrowing * math.sqrt(min(directions / DIRECTIONS, 4) / age)
    defaults: Settings = {
        "search": {
            "method": "ars",
            "directions": directions,
            "group": min(GROUP, max(directions // GROUP, 1)),
            "sigma": _rounded(SIGMA * narrowing),
        },
        "optimizer": {"step_size": _rounded(step), "weight_decay": 0.02},
        "eval": {"every": 50, "episodes": 32},
    }
    if "schedule" not in given.get("optimizer", {}):
        defaults["optimizer"] |= {"schedule": "inverse-root", "schedule_generations": PACE * age}
    if not given.get("policy", {}).keys() & {"kind", "hidden"}:
        defaults["policy"] = {"hidden": [HIDDEN]}
    if short and "training_horizon" not in given["problem"]:
        defaults["problem"] = {"training_horizon": short, "horizon_growth": short / DOUBLING}
    if not given.get("stop"):
        defaults["stop"] = {"steps": 30_000_000}
    return given | {section: values | given.get(section, {}) for section, values in defaults.items()}
