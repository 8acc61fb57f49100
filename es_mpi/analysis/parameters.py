"""What the report shows of a function's parameters: their course, the best point, and the learned spread."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from es_mpi.api.loading import Run
from es_mpi.api.points import Spread, by_name, parameter_columns
from es_mpi.core import Floats
from es_mpi.storage.reader import Columns

LOOKS, SAMPLES = 150, 64
"""The most generations, and samples of each, that are rebuilt."""


@dataclass(frozen=True)
class Course:
    generations: Floats
    samples: Columns
    """For each searched parameter that is shown, generations × samples. A short one repeats its own."""
    logarithmic: set[str]
    choices: dict[str, list[Any]]
    best: dict[str, Any]
    spread: Spread | None
    """At the end of the best descent: a later generation may belong to a restart."""


def course_of(run: Run, shown: list[str]) -> Course:
    """Of the first parameters, which have these names. It replays the run."""
    space, best, strategy = run.config.problem.space, run.best, run.replay.strategy
    looks = np.unique(np.linspace(0, run.generations - 1, LOOKS).round().astype(int))
    seen = []
    for generation in looks.tolist():
        population = strategy.ask(run.replay.state(generation))
        points = population.points(0, min(len(population), SAMPLES))
        seen.append(parameter_columns(space, points if space else points[:, : len(shown)]))
    searched = [name for name in shown if not space or name in space.searched]
    declared = {name: space.parameters[name] for name in searched} if space else {}
    if spread := run.spread():
        count = sum(name in shown for name in spread.names)
        spread = Spread(spread.names[:count], spread.deviation[:count], spread.correlation[:count, :count])
    return Course(
        looks.astype(float),
        {
            name: np.stack([np.resize(columns[name], min(strategy.size, SAMPLES)) for columns in seen])
            for name in searched
        },
        logarithmic={name for name, each in declared.items() if each.log},
        choices={name: list(each.choices) for name, each in declared.items() if each.choices},
        best=by_name(best.parameters),
        spread=spread,
    )
