"""A race as a table: each run's score in each round that it reached."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from es_mpi.analysis import wording
from es_mpi.core import InputError
from es_mpi.runs.race import FAILED, Race, Round


class Standings(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]
    """Those that came furthest first."""


def _heading(heat: Round) -> str:
    return f"{100 * heat.share:.3g}%" + f" ({heat.cap:,} steps)" * bool(heat.cap)


def _standings(folder: Path, race: Race) -> Standings:
    current = race.current
    begun = range(race.rounds if current is None else current + 1)

    def cell(name: str, number: int) -> str:
        if number not in begun or name not in race.entrants(number):
            return ""
        if name in race.waiting(number):
            return "due"
        return FAILED if isinstance(score := race.scores[number][name], str) else wording.score(score)

    order = dict.fromkeys(
        name for each in reversed(begun) for name in (*race.ranking(each), *race.entrants(each))
    )
    state = (
        f"in round {current + 1} of {race.rounds}"
        if current is not None
        else f"won by {race.winner or 'none'}"
    )
    return Standings(
        wording.printable(f"The race in {folder}, {state}. Scores by the share of the budget spent:"),
        ["RUN", *(_heading(race.round(number)) for number in range(race.rounds))],
        [[wording.printable(name), *(cell(name, each) for each in range(race.rounds))] for name in order],
    )


def races_of(runs: Iterable[Path]) -> list[Standings]:
    """Those that the runs in these folders are part of."""
    found = []
    for folder in dict.fromkeys(run.parent for run in runs):
        try:
            found += [_standings(folder, race)] if (race := Race.read(folder)) else []
        except InputError as error:
            found.append(Standings(wording.printable(str(error)), [], []))
    return found
