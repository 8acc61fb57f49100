"""Sorts runs by problem, and a problem's runs into groups that differ only in seed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from es_mpi.analysis.finding import natural
from es_mpi.analysis.runs import Curve, Record
from es_mpi.analysis.wording import Words, printable
from es_mpi.config.fields import Section
from es_mpi.config.schema import flatten
from es_mpi.config.search import OptimizerSettings, SearchSettings, with_method_defaults
from es_mpi.runs.sweep import swept_keys
from es_mpi.search.optimizers import OPTIMIZERS

Flat = dict[str, Any]
LONGEST_VALUE = 40
_MEASURES = {
    "evaluations": "evaluation {}",
    "best": "best {} so far",
    "samples": "mean {} of the samples",
}


@dataclass(frozen=True)
class Group:
    settings: Flat
    """Those in which it differs from another group of its problem. None where a key is not set."""
    label: str
    runs: list[Record]


@dataclass(frozen=True)
class Comparison:
    """The runs of one problem: their rewards are on one scale."""

    title: str
    groups: list[Group]
    kind: str
    """Which score the runs are compared by: see `Record.curve`."""

    @property
    def runs(self) -> list[Record]:
        return [run for group in self.groups for run in group.runs]

    @property
    def sense(self) -> int:
        return self.groups[0].runs[0].sense

    @property
    def words(self) -> Words:
        return self.groups[0].runs[0].words

    @property
    def measure(self) -> str:
        return _MEASURES[self.kind].format(self.words.reward) + (
            " (lower is better)" if self.sense < 0 else ""
        )

    def curves(self, group: Group, unit: str) -> list[Curve]:
        """Of the runs that have a point."""
        return [curve for run in group.runs if len((curve := run.curve(unit, self.kind)).x)]


def show(value: Any) -> str:
    text = "unset" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    half = LONGEST_VALUE // 2
    return printable(text if len(text) <= LONGEST_VALUE else f"{text[:half]}…{text[-half:]}")


def _learning_settings(run: Record) -> Flat:
    """Neither when a run stops nor where its code lies changes what it learns."""
    settings = run.config.to_settings()
    settings["problem"].pop("path", None)
    return flatten({key: value for key, value in settings.items() if key not in ("seed", "stop")})


# Runs of one seed and the same settings are copies, not independent samples, and these tell them apart.
_TIE_BREAKERS: list[Callable[[Record], Flat]] = [
    lambda run: {"ranks": int(run.launches[run.main_launch]["ranks"])},
    lambda run: flatten({"stop": run.config.stop.model_dump(exclude_none=True)}),
    lambda run: {"in": printable(str(run.folder.parent))},
    lambda run: {"run": run.name},
]


def _split(runs: Iterable[Record], by: Callable[[Record], Flat]) -> list[tuple[Flat, list[Record]]]:
    parts: dict[str, tuple[Flat, list[Record]]] = {}
    for run in runs:
        settings = by(run)
        parts.setdefault(repr(sorted(settings.items())), (settings, []))[1].append(run)
    return list(parts.values())


def _one_run_per_seed(settings: Flat, runs: list[Record], level: int = 0) -> list[tuple[Flat, list[Record]]]:
    if len({run.config.seed for run in runs}) == len(runs) or level == len(_TIE_BREAKERS):
        return [(settings, runs)]
    parts = _split(runs, _TIE_BREAKERS[level])
    return [
        group
        for extra, part in parts
        for group in _one_run_per_seed(settings | (extra if len(parts) > 1 else {}), part, level + 1)
    ]


def _implied(settings: Flat) -> Flat:
    """What its method and its kind of optimizer give, unless told otherwise."""
    sections: dict[str, type[Section]] = {"search": SearchSettings, "optimizer": OptimizerSettings}
    defaults = {
        f"{section}.{name}": field.default
        for section, model in sections.items()
        for name, field in model.model_fields.items()
    }
    defaults["optimizer.momentum"] = OPTIMIZERS[settings["optimizer.kind"]].default_momentum
    implied = defaults | flatten(with_method_defaults({"search": {"method": settings["search.method"]}}))
    return {key: value for key, value in implied.items() if key != "search.method"}


def _telling(all_settings: list[Flat]) -> list[list[str]]:
    """For each, the keys that tell it from the others. Where methods differ, what a method implies goes
    without saying."""
    keys = dict.fromkeys(key for settings in all_settings for key in settings)
    differing = [key for key in keys if len({repr(settings.get(key)) for settings in all_settings}) > 1]
    implied = [_implied(settings) if "search.method" in differing else {} for settings in all_settings]
    return [
        [key for key in differing if settings.get(key) != defaults.get(key)]
        for settings, defaults in zip(all_settings, implied, strict=True)
    ]


def swept_settings(runs: list[Record]) -> list[Flat]:
    """For each run, the settings in the name that `--sweep` gave its folder. In any other folder, those that
    tell it from the other runs of its problem. The seed is not among them."""
    every = [flatten(run.config.to_settings()) for run in runs]
    keys: list[list[str]] = []
    for run, settings in zip(runs, every, strict=True):
        named = swept_keys(run.folder.resolve().name)
        # As prefixes, since a table may be swept whole.
        prefixes = tuple(f"{each.lower()}." for each in named if each.lower() != "seed")
        keys.append([key for key in settings if f"{key.lower()}.".startswith(prefixes)])
    by_problem = defaultdict(list)
    for number, run in enumerate(runs):
        by_problem[run.problem].append(number)
    for numbers in by_problem.values():
        if not all(keys[number] for number in numbers):
            telling = _telling([_learning_settings(runs[number]) for number in numbers])
            for number, own in zip(numbers, telling, strict=True):
                keys[number] = keys[number] or own
    return [{key: settings.get(key) for key in own} for settings, own in zip(every, keys, strict=True)]


def _order(settings: Flat) -> list[tuple[int, Any]]:
    return [(0, v) if isinstance(v, int | float) else (1, natural(str(v))) for v in settings.values()]


def _groups(runs: list[Record]) -> list[Group]:
    parts = [group for part in _split(runs, _learning_settings) for group in _one_run_per_seed(*part)]
    telling = _telling([settings for settings, _ in parts])
    in_order = dict.fromkeys(key for settings, _ in parts for key in settings)
    keys = [key for key in in_order if any(key in own for own in telling)]
    groups = []
    for (settings, members), own in zip(parts, telling, strict=True):
        label = ", ".join(f"{printable(key)}={show(settings.get(key))}" for key in own or keys)
        groups.append(Group({key: settings.get(key) for key in keys}, label, members))
    return sorted(groups, key=lambda group: _order(group.settings))


def _kind(runs: list[Record], asked: str | None) -> str:
    """Where one run makes no evaluations, all of its problem's runs are compared by their samples."""
    begun = [run for run in runs if run.log.length] or runs
    if asked in (None, "best") and all(run.exact for run in begun):
        return "best"
    return (asked or "evaluations") if all(run.config.eval.every for run in runs) else "samples"


def compare(runs: list[Record], kind: str | None = None) -> list[Comparison]:
    by_problem = defaultdict(list)
    for run in runs:
        by_problem[run.problem, run.sense].append(run)
    return [
        Comparison(
            Path(problem).name if ".py:" in problem else problem,
            _groups(members),
            _kind(members, kind),
        )
        for (problem, _), members in by_problem.items()
    ]
