"""Scores a logged policy in Gymnasium itself, or on its function. This loads the code that the log names."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from es_mpi.api.loading import Run
from es_mpi.config.checking import check
from es_mpi.config.schema import flatten
from es_mpi.config.sources import merge, read_overrides
from es_mpi.core import Episodes, InputError
from es_mpi.core.metrics import Part
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.runs.build import build_problem

CHANGEABLE = [
    *(
        f"problem.{name}"
        for name in ("horizon", "wrappers", "env", "function", "path", "command", "templates")
    ),
    "policy.kind",
]
"""Beside `problem.kwargs.*`. All but the first two find code that has moved."""


@contextmanager
def open_problem(run: Run, changes: Mapping[str, Any]) -> Iterator[Problem]:
    """The run's problem, with those dotted keys changed. It must still fit the run's policy."""
    overrides = read_overrides(changes)
    for key in flatten(overrides):
        if key not in CHANGEABLE and not key.startswith("problem.kwargs."):
            raise InputError(f"{key} cannot be changed here: only problem.kwargs.*, {', '.join(CHANGEABLE)}")
        if key == "policy.kind" and not (
            run.config.policy.is_own and ":" in str(overrides["policy"]["kind"])
        ):
            raise InputError("policy.kind can only be changed to find a policy of your own that has moved")
    settings = merge(run.config.to_settings(), overrides)
    if (
        run.config.problem.function and not run.config.problem.space
    ):  # the file that the run started from may be gone
        settings["problem"] |= {"start": 0.0, "dim": len(run.log.checkpoint.state.params)}
    with closing(build_problem(check(settings), run.log.constants())) as problem:
        if problem.spaces != run.log.attributes["spaces"]:
            raise InputError(
                f"the environment's spaces have changed since {run.log.path} was written, "
                "so its policy does not fit them"
            )
        yield problem


def evaluate_episodes(
    run: Run,
    which: str | int,
    episodes: int,
    seed: int,
    changes: Mapping[str, Any] | None = None,
    metrics: list[Part] | None = None,
) -> Episodes:
    """Episode k resets with `seed` + k. Their metrics are added to `metrics`, if given."""
    with open_problem(run, changes or {}) as problem:
        snapshot = run.snapshot(which)
        slots = Slots.scoring(snapshot.params, from_moments(snapshot.moments), seed + np.arange(episodes))
        return problem.evaluate_alone(replace(slots, metrics=metrics))
