"""`es_mpi.load`: a run, read from its log. It needs no MPI.

Only `Run.policy` can run code that the log names.
"""

import operator
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from es_mpi.api.fits import Fit, fit_of
from es_mpi.api.points import Best, Spread, evaluated_points, in_own_units
from es_mpi.api.replay import Replay
from es_mpi.config.resolve import from_toml
from es_mpi.config.schema import Config
from es_mpi.core import Floats, InputError, State, metrics
from es_mpi.policies import normalizer, spaces
from es_mpi.policies.policy import Policy
from es_mpi.problems.fresh_code import fresh_code
from es_mpi.problems.importing import recalled_maker
from es_mpi.runs.build import build_architecture
from es_mpi.runs.race import log_of
from es_mpi.storage.reader import Columns, Log
from es_mpi.storage.records import Scored


def _within(what: str, index: int, count: int) -> int:
    if not -count <= operator.index(index) < count:
        raise IndexError(f"{what} {index} is out of range: there are {count}, counted from 0")
    return int(index) % count


class Run:
    """A run as it was when loaded. Its history and samples stay on disk until they are asked for."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.generations: int = log.checkpoint.state.generation

    def __repr__(self) -> str:
        problem, checkpoint = self.config.problem, self.log.checkpoint
        best = f", best {checkpoint.best.reward:.6g}" if checkpoint.best else ""
        return (
            f"<Run {self.log.path.parent}: {problem.name}, {self.config.search.method}, "
            f"{self.generations:,} generations, {checkpoint.steps:,} steps{best}>"
        )

    @cached_property
    def config(self) -> Config:
        return from_toml(self.log.config)

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.log, self.config)

    @cached_property
    def history(self) -> dict[str, NDArray[Any]]:
        """A row per generation, from 1. `eval_mean` scores the policy after it, and is NaN where none did.
        So are the means of that evaluation's metrics, such as `eval_last_is_success`."""

        def by_generation(values: Floats) -> Floats:
            column = np.full(self.generations + 1, np.nan)
            column[self.log.evaluated] = values
            return column[1:]

        measured = {f"eval_{name}": by_generation(each) for name, each in metrics.means(self.metrics).items()}
        columns = {name: column for name, column in self.log.generations.items() if "checksum" not in name}
        leading = {name: columns.pop(name) for name in ("steps", "seconds", "reward_mean")}
        return {
            "generation": np.arange(1, self.generations + 1),
            **leading,
            "eval_mean": by_generation(self.log.scores),
            **columns,
            **measured,
        }

    @cached_property
    def metrics(self) -> Columns:
        """The numbers in the environment's `info`, by name, as evaluations × episodes. A name that starts
        with `reward_` is summed over its episode, and any other is its last value."""
        return self.log.metrics()

    @cached_property
    def best(self) -> Best:
        """The best point that was evaluated, samples included. With noise, the one that was confirmed."""
        checkpoint, space = self.log.checkpoint, self.config.problem.space
        if not isinstance(best := checkpoint.chosen, Scored):
            why = "nothing has been scored with a finite value"
            if closest := checkpoint.closest:
                why = f"at the point that came closest, {self.log.layout.worst_violation(closest.outputs)}"
            raise InputError(f"{self.log.path} has no best yet: {why}")
        parameters = space.decode(best.params) if space else best.params.tolist()
        return Best(best.reward, parameters, best.error, best.episodes, best.generation)

    @cached_property
    def outputs(self) -> dict[str, float]:
        """The constraints, equalities and metrics of the best point, named as in `samples`."""
        layout, best = self.log.layout, self.log.checkpoint.chosen
        row = best.outputs.tolist() if isinstance(best, Scored) else []
        return dict(list(zip(layout.columns, row, strict=False))[layout.residuals :])

    @cached_property
    def fit(self) -> Fit | None:
        """The best point's residuals, error bars and warnings, for a function that returns residuals."""
        return fit_of(self.config, self.log.checkpoint, self.log.layout.residuals)

    def sample_blocks(self) -> Iterator[Columns]:
        """The table of `samples`, a generation at a time, for a run too large to hold."""
        if self.config.problem.env:
            raise InputError("only a function has a table of samples: a policy's parameters are too many")
        return evaluated_points(self.log, self.replay, self.config.problem.space)

    @cached_property
    def samples(self) -> Columns:
        """A row per evaluated point of a function, rebuilt by replay: `generation`, `sample`, the parameters,
        `value`, any other numbers that it returned, `failed` and `reason`. Sample −1 is an evaluation of
        `params(generation)`, and −2 a known point."""
        blocks = list(self.sample_blocks())
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def params(self, generation: int = -1) -> Floats:
        """The parameters after that many generations: 0 is the start, and −1 the last."""
        return self.snapshot(generation).params.copy()

    def direction(self, generation: int, index: int) -> Floats:
        """The ε behind `/samples/reward[generation, index]`, which perturbed `params(generation)`."""
        strategy = self.replay.strategy
        where = (
            _within("generation", generation, self.generations),
            _within("direction", index, strategy.directions),
        )
        seed_index = np.array([self.log.read("samples/seed_index", where)], np.int64)
        origin = np.zeros_like(self.log.checkpoint.state.params)
        return strategy.sampler.perturb(origin, seed_index, np.ones(1))[0]

    def spread(self, generation: int | None = None) -> Spread | None:
        """The deviations and correlations that CMA-ES had learned after that many generations: by default,
        at the end of its best descent, as the last may belong to a restart. None for other methods."""
        if generation is None:
            # The centre waits at an optimum while a restart lags behind it: go back to its last step.
            generation = int(np.flatnonzero(self.log.generations["update_norm"]).max(initial=0))
        state = self.replay.state(_within("generation", generation, self.generations + 1))
        learned = self.replay.strategy.spread(state)
        return learned and in_own_units(self.config.problem.space, state.params, *learned)

    def snapshot(self, which: str | int = "best") -> State | Scored:
        """The parameters and normalizer of the `best` or `last` policy, or of that after some generations.

        Until a best is confirmed, the highest evaluation stands for it, or else the last policy.
        """
        if not isinstance(which, str):
            return self.replay.state(_within("generation", which, self.generations + 1))
        if which not in ("best", "last"):
            raise InputError(f"the policy must be 'best', 'last' or a generation, not {which!r}")
        checkpoint = self.log.checkpoint
        return checkpoint.chosen if which == "best" else checkpoint.state

    def policy(self, which: str | int = "best") -> Policy:
        """A function from an observation to an action, normalizer included.

        For a policy of your own, this imports the code that `policy.kind` names: trust the log first.
        """
        if self.config.problem.env is None:
            raise InputError(f"a function has no policy: use params(), or snapshot({which!r}).params")
        observations, actions = spaces.from_json(self.log.attributes["spaces"])
        with fresh_code(), recalled_maker(self.log.path.parent, self.config.policy.kind):
            architecture = build_architecture(self.config, observations, actions, self.log.constants())
        snapshot = self.snapshot(which)
        return Policy(architecture, snapshot.params.copy(), normalizer.from_moments(snapshot.moments))


def load(run: str | os.PathLike[str]) -> Run:
    """Open a run's folder, or its log. A race's folder gives its winner."""
    path = Path(run).absolute()
    return Run(Log(log_of(path)))
