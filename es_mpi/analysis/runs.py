"""A run as tables and plots see it: its state, its curves and its costs."""

import math
import tomllib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from es_mpi.analysis.wording import FOR_ENVIRONMENTS, FOR_FUNCTIONS, printable
from es_mpi.config.problem import ProblemSettings
from es_mpi.core import Floats, InputError
from es_mpi.storage.lock import in_use
from es_mpi.storage.reader import Columns, Outline
from es_mpi.storage.schema import LOG_NAME

if TYPE_CHECKING:
    from es_mpi.config.schema import Config

DIED = "its job died (killed, or out of time or memory), or this is a copy of a running job's log"
PHASES = ("evaluating", "waiting", "rebuilding", "writing")
_LAUNCH_FACTS = {"status", "reason", "ranks", "seconds", "first_generation", "last_generation"}


class Curve(NamedTuple):
    x: Floats
    y: Floats


class Record:
    def __init__(self, path: Path) -> None:
        self.folder = path.parent
        self.name = printable(str(path.parent if path.name == LOG_NAME else path))
        held = in_use(self.folder)  # before and after: a job may end, or start, while its log is read
        self.log = Outline(path)
        try:
            self.settings = tomllib.loads(self.log.config)
            problem = ProblemSettings.model_validate(self.settings["problem"])
        except (ValueError, KeyError, RecursionError):
            problem = self.config.problem  # for its message
        if not all(launch.keys() >= _LAUNCH_FACTS for launch in self.log.launches):
            raise InputError(f"{path} is damaged: the record of a launch is incomplete")
        self.launches: list[dict[str, Any]] = [dict(launch) for launch in self.log.launches]
        for launch in self.launches:
            if launch["status"] == "running" and not (
                launch is self.launches[-1] and (held or in_use(self.folder))
            ):
                launch.update(status="failed", reason=DIED)
        self.state: str = self.launches[-1]["status"]
        self.reason: str = self.launches[-1]["reason"]
        self.problem = printable(problem.name)
        self.sense = problem.sense
        self.is_function = problem.env is None
        self.words = FOR_FUNCTIONS if self.is_function else FOR_ENVIRONMENTS
        self.exact = self.is_function and self.log.best_error == 0
        """Whether a sample's value is as true as an evaluation's: a function with no noise."""

    @cached_property
    def config(self) -> "Config":
        """Checking all of `settings` loads every method and policy, which the table of `status` can spare."""
        from es_mpi.config.resolve import from_toml

        try:
            return from_toml(self.log.config)
        except InputError as error:
            raise InputError(f"{self.log.path} has settings that this release cannot read: {error}") from None

    def checked(self) -> "Record":
        """Raises `InputError` for settings that cannot be read."""
        _ = self.config
        return self

    @property
    def columns(self) -> Columns:
        return self.log.generations

    def with_history(self) -> "Record":
        """Read it now, so that a damaged log is found before it is among others."""
        self.spent("core-hours")
        return self

    def best(self, values: Floats) -> float:
        """NaN where there is none."""
        values = values[~np.isnan(values)]
        return float(self.sense * (self.sense * values).max()) if len(values) else np.nan

    @cached_property
    def population_size(self) -> int:
        """The samples of a generation."""
        shapes = [self.log.shape(f"{group}/reward") for group in ("samples", "centre")]
        return sum(math.prod(shape[1:]) for shape in shapes if shape)

    @cached_property
    def ranks(self) -> Floats:
        """How many evaluated each generation."""
        ranks = np.ones(self.log.length)
        for launch in self.launches:
            ranks[launch["first_generation"] :] = launch["ranks"]
        return ranks

    def spent(self, unit: str) -> Floats:
        """Steps, generations, time (in seconds) or core-hours, after each number of generations from 0."""
        if unit == "generations":
            return np.arange(self.log.length + 1.0)
        so_far = np.append(0.0, self.columns["steps" if unit == "steps" else "seconds"])
        return (
            np.append(0, np.cumsum(np.diff(so_far) * self.ranks / 3600)) if unit == "core-hours" else so_far
        )

    def curve(self, unit: str, kind: str) -> Curve:
        """The `evaluations`, the `best` of them so far, or the `samples`' mean, where they are finite.

        Without noise, the best so far may be a sample.
        """
        spent = self.spent(unit)
        x, y = spent[self.log.evaluated], self.log.scores
        if kind == "samples":
            x, y = spent[1:], self.columns["reward_mean"]
        elif kind == "best" and self.exact:
            x, y = spent, self._best_calls
        x, y = x[np.isfinite(y)], y[np.isfinite(y)]
        return Curve(x, self.sense * np.maximum.accumulate(self.sense * y) if kind == "best" else y)

    def _feasible(self, group: str, rows: int) -> Floats:
        """The fitness of the calls in that many rows. NaN for a failed, infeasible or unused one."""
        layout, fitness = self.log.layout, self.sense * self.log.read(f"{group}/reward", slice(rows))
        fitness = fitness.reshape(rows, -1)
        columns = np.s_[:rows, ..., layout.conditions]
        held = layout._replace(residuals=0).feasible(self.log.read(f"{group}/outputs", columns))
        sound = held.reshape(rows, -1)[:, : fitness.shape[1]]
        if group != "known":
            failed, steps = (self.log.read(f"{group}/{name}", slice(rows)) for name in ("failed", "steps"))
            sound &= ((failed == 0) & (steps > 0)).reshape(rows, -1)
        return np.where(sound, fitness, np.nan)

    @cached_property
    def _best_calls(self) -> Floats:
        """The best feasible value after each number of generations, from 0."""
        log, sense = self.log, self.sense
        rows = {
            "samples": log.length,
            "evaluations": len(log.scores),
            "known": sum(log.shape("known/reward")),
        }
        if log.layout.constrained:
            best = {
                group: np.fmax.reduce(self._feasible(group, count), axis=1) if count else np.zeros(0)
                for group, count in rows.items()
            }
        else:
            best = {
                "samples": sense * self.columns["reward_max" if sense > 0 else "reward_min"],
                "evaluations": sense * log.scores,
                "known": sense * log.read("known/reward") if rows["known"] else np.zeros(0),
            }
        fitness = np.append(np.fmax.reduce(best["known"], initial=np.nan), best["samples"])
        np.fmax.at(fitness, log.evaluated, best["evaluations"])
        return sense * np.fmax.accumulate(np.where(np.isfinite(fitness), fitness, np.nan))

    @property
    def confirmed_best(self) -> float:
        """NaN until one is confirmed. Format 1 has only the highest evaluation, which may be luck."""
        return math.nan if math.isnan(self.log.best_error) else self.log.best_score

    def confirmed(self, unit: str) -> Curve:
        """The scores that were not picked by luck, at what the run had spent when it found their policies.

        Those of earlier confirmations are lowered by two standard errors, as they may have won a comparison.
        """
        if self.exact:
            return self.curve(unit, "best")
        if math.isnan(best := self.confirmed_best):
            return Curve(np.zeros(0), np.zeros(0))
        found, scores = np.array([self.log.read("best/generation")]), np.array([best])
        if self.log.shape("confirmations/mean"):
            policy, real, mean, error = (
                self.log.read(f"confirmations/{name}") for name in ("policy", "judged", "mean", "error")
            )
            sure = self.sense * np.minimum(self.sense * mean - 2 * error, self.sense * best)
            found, scores = np.append(found, policy[real]), np.append(scores, sure[real])
        order = np.argsort(found)
        return Curve(self.spent(unit)[np.minimum(found[order], self.log.length)], scores[order])

    @property
    def natural_kind(self) -> str:
        """The curve that shows best how it is doing."""
        return "best" if self.exact else "evaluations" if self.config.eval.every else "samples"

    @property
    def progress(self) -> Floats:
        return self.curve("generations", self.natural_kind).y

    @property
    def core_hours(self) -> float:
        return float(sum(launch["ranks"] * launch["seconds"] for launch in self.launches) / 3600)

    @cached_property
    def phases(self) -> dict[str, float]:
        """Core-hours by phase. Every rank waits while rank 0 writes. `other` is the rest of the launches,
        such as a closing evaluation or what was in flight at a stop."""
        hours = {name: float((self.columns[f"seconds_{name}"] * self.ranks).sum() / 3600) for name in PHASES}
        return hours | {"other": max(self.core_hours - sum(hours.values()), 0.0)}

    def load(self, launch: int) -> Floats:
        """The share of a launch's time that each rank spent in episodes."""
        busy = self.log.read(f"launches/{launch}/seconds_evaluating")
        return np.minimum(busy / max(self.launches[launch]["seconds"], 1e-9), 1.0)

    @property
    def main_launch(self) -> int:
        """The one that cost the most."""
        return int(np.argmax([launch["ranks"] * launch["seconds"] for launch in self.launches]))
