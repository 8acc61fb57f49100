"""The log's records, to and from datasets."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from es_mpi.core import EPISODE, NO_OUTPUTS, Episodes, Floats, Samples, State, moments
from es_mpi.core.outputs import Known, Layout
from es_mpi.storage.confirmations import Confirmation, Purpose, Spent, read_confirmations
from es_mpi.storage.packed import unpacked

Datasets = dict[str, Any]


@dataclass(frozen=True)
class Scored:
    """A policy or a point, with its score. `schema.py` describes the fields, under `best`."""

    generation: int
    reward: float
    params: Floats
    moments: Floats
    sample: int = -1
    episodes: int = 0
    error: float = math.nan
    to_beat: float = math.nan
    reached: float = math.nan
    outputs: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def identity(self) -> tuple[int, int]:
        return self.generation, self.sample


_SCORED = {
    "candidate": ("generation", "reward"),
    "closest": ("generation", "reward", "sample"),
    "best": ("generation", "reward", "sample", "episodes", "error", "to_beat", "reached"),
}
"""The numbers that the log keeps of each."""


@dataclass(frozen=True)
class Checkpoint:
    """All that a run needs to go on. Every rank holds the same."""

    state: State
    steps: int = 0
    seconds: float = 0.0
    failed: int = 0
    """Failed training episodes."""
    sample_steps: float = 0.0
    """The mean steps of the last generation's perturbed samples."""
    evaluated: int = -1
    """The generation of the last evaluation."""
    score: float = np.nan
    """Its mean."""
    evaluation_steps: float = 0.0
    """The mean steps of its episodes."""
    calls: int = 0
    """Of a function, whatever they were for."""
    outputs: Floats = field(default_factory=lambda: np.empty(0))
    """Of the last evaluation's first call."""
    feasible: bool = True
    """Whether all calls of that evaluation kept the constraints."""
    noisy: bool = False
    """Whether the same parameters can score otherwise. If so, only a confirmation makes a best."""
    best: Scored | None = None
    candidate: Scored | None = None
    closest: Scored | None = None
    """With constraints, the sample of least violation. Of feasible ones, the latest generation's best."""
    spent: Mapping[Purpose, Spent] = field(default_factory=lambda: dict.fromkeys(Purpose, Spent()))

    @property
    def pending(self) -> Scored | None:
        """The candidate, unless it has had its comparison."""
        compared = max(self.spent[Purpose.ROUTINE].generation, self.spent[Purpose.CLOSING].generation)
        return self.candidate if self.candidate and self.candidate.generation > compared else None

    @property
    def chosen(self) -> Scored | State:
        """What stands for the best policy, also before any has been confirmed."""
        return self.best or self.candidate or self.state

    def current(self) -> Scored:
        state = self.state
        return Scored(state.generation, self.score, state.params, state.moments, outputs=self.outputs)

    def has_reached(self, target: float | None, sense: int) -> bool:
        return target is not None and self.best is not None and sense * self.best.reached >= sense * target

    def with_confirmation(self, row: Confirmation) -> "Checkpoint":
        spent = {**self.spent, row.purpose: Spent(self.spent[row.purpose].cost + row.cost, row.generation)}
        return replace(self, spent=spent, calls=self.calls + row.steps)


def moments_datasets(group: str, packed: Floats) -> Datasets:
    count, mean, squares = moments.unpack(packed)
    return {f"{group}/count": count, f"{group}/mean": mean, f"{group}/squares": squares} if len(mean) else {}


def read_moments(file: Any, group: str) -> Floats:
    if group not in file:
        return moments.empty(0)
    return moments.pack(*(file[f"{group}/{name}"][()] for name in ("count", "mean", "squares")))


def checkpoint_datasets(checkpoint: Checkpoint) -> Datasets:
    state = checkpoint.state
    datasets = {"params": state.params, **moments_datasets("normalizer", state.moments)}
    datasets |= {f"memory/{name}": value for name, value in state.strategy_state.items()}
    datasets |= {"noisy": checkpoint.noisy, "calls": checkpoint.calls}
    for group, keys in _SCORED.items():
        if scored := getattr(checkpoint, group):
            datasets |= {f"{group}/{key}": getattr(scored, key) for key in ("params", *keys)}
            datasets |= {f"{group}/outputs": scored.outputs} if scored.outputs.size else {}
            datasets |= moments_datasets(f"{group}/normalizer", scored.moments)
    return datasets


def _read_scored(file: Any, group: str) -> Scored | None:
    if group not in file:
        return None
    numbers = {key: file[group][key][()].item() for key in _SCORED[group] if key in file[group]}
    launches = file["launches"]
    on_target = launches[str(len(launches) - 1)].attrs["reason"] == "stop.reward"
    if on_target and file.attrs["format_version"] == 1:
        numbers["reached"] = numbers["reward"]  # format 1 confirmed nothing, and its finished runs stay so
    params, seen = file[f"{group}/params"][()], read_moments(file, f"{group}/normalizer")
    outputs = file[group].get("outputs", np.empty(0))[()]
    return Scored(params=params, moments=seen, outputs=outputs, **numbers)


def known_datasets(known: Known) -> Datasets:
    columns = {"params": known.params, "reward": known.values, "outputs": known.outputs}
    return {f"known/{name}": column for name, column in columns.items() if column.size}


def read_layout(file: Any) -> Layout:
    residuals, *names = json.loads(file.attrs.get("outputs", "{}")).values() or [0]
    return Layout(residuals, *map(tuple, names))


def read_known(file: Any) -> Known:
    known = Known(read_layout(file), noisy=bool(file.attrs.get("noisy_trial")))
    if "known" not in file:
        return known
    params, values = file["known/params"][()], file["known/reward"][()]
    return known._replace(
        params=params, values=values, outputs=file["known"].get("outputs", params[:, :0])[()]
    )


def read_checkpoint(file: Any) -> Checkpoint:
    def last(path: str, default: Any) -> Any:
        return file[path][-1].item() if len(file[path]) else default

    strategy_state = {name: dataset[...] for name, dataset in file.get("memory", {}).items()}
    evaluations = file["evaluations/steps"][()]
    state = State(
        len(file["generations/steps"]), file["params"][()], strategy_state, read_moments(file, "normalizer")
    )
    outputs = file["evaluations"].get("outputs", NO_OUTPUTS)
    outputs = outputs[-1] if len(outputs) else np.empty((1, 0))
    checkpoint = Checkpoint(
        unpacked(state, math.prod(file["samples/steps"].shape[1:])),
        steps=last("generations/steps", 0),
        seconds=last("generations/seconds", 0.0),
        failed=int(file["generations/failed"][()].sum()),
        sample_steps=float(file["samples/steps"][-1].mean()) if len(file["samples/steps"]) else 0.0,
        evaluated=last("evaluations/generation", -1),
        score=last("evaluations/mean", np.nan),
        best=_read_scored(file, "best"),
        candidate=_read_scored(file, "candidate"),
        evaluation_steps=int(evaluations[-1:].sum()) / evaluations.shape[1],
        closest=_read_scored(file, "closest"),
        calls=last("generations/steps", 0) + int(evaluations.sum()),
        outputs=outputs[0],
        feasible=bool(read_layout(file).feasible(outputs).all()),
        noisy="noisy" in file and bool(file["noisy"][()]),
    )
    checkpoint = reduce(Checkpoint.with_confirmation, read_confirmations(file), checkpoint)
    return replace(checkpoint, calls=int(file["calls"][()])) if "calls" in file else checkpoint


def episode_row(group: str, episodes: Episodes) -> Datasets:
    return {
        f"{group}/reward": episodes["reward"].copy(),
        f"{group}/steps": episodes["steps"].copy(),
        f"{group}/failed": episodes["failed"].astype(bool),
    }


def read_episodes(row: Mapping[str, Any], group: str) -> Episodes:
    episodes = np.zeros(np.shape(row.get(f"{group}/reward", ())), EPISODE)
    for name in ("reward", "steps", "failed") if episodes.size else ():
        episodes[name] = row[f"{group}/{name}"]
    return episodes


def reward_figures(episodes: Episodes) -> dict[str, float]:
    """Those columns of `/generations`. numpy's own mean and std would take several times as long."""
    rewards = episodes["reward"][(episodes["failed"] == 0) & ~np.isnan(episodes["reward"])]
    failed, rewards = np.count_nonzero(episodes["failed"]), rewards if len(rewards) else np.array([np.nan])
    mean = np.add.reduce(rewards) / len(rewards)
    return {
        "reward_mean": mean,
        "reward_std": math.sqrt(np.add.reduce(np.square(rewards - mean)) / len(rewards)),
        "reward_min": rewards[rewards.argmin()],
        "reward_max": rewards[rewards.argmax()],
        "failed": failed,
    }


def samples_row(samples: Samples) -> Datasets:
    row = {"samples/seed_index": samples.seed_index.copy(), **episode_row("samples", samples.perturbed)}
    if samples.centre.size:
        row |= episode_row("centre", samples.centre)
    if len(samples.moments) > 1:
        row["samples/moments"] = samples.moments
    if samples.outputs.size:
        row["samples/outputs"] = samples.outputs.copy()
    return row


def read_samples(row: Mapping[str, Any]) -> Samples:
    observation_stats = row.get("samples/moments", moments.empty(0))
    return Samples(
        row["samples/seed_index"],
        read_episodes(row, "samples"),
        read_episodes(row, "centre"),
        observation_stats,
        row.get("samples/outputs", NO_OUTPUTS),
    )
