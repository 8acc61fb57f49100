"""`--race`: after each round the better half of a sweep's runs goes on, with twice the budget."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from textwrap import shorten

from es_mpi.analysis import wording
from es_mpi.cli.pool import Pool
from es_mpi.cli.sweep import outcome
from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.runs.race import FAILED, WINNER_NAME, Race
from es_mpi.storage.lock import own_folder
from es_mpi.storage.schema import LOG_NAME
from es_mpi.supervision.stopping import STOPPED_EARLY

ATTEMPTS = 2
"""A run that fails is resumed once before it is out: it may only have been killed."""
ONE_RUN = "For one run, set race=1"


def _caps(race: Race, configs: list[Config]) -> list[int]:
    """Until the last round, seeds are judged on as much of an episode as they have trained on. The fastest
    gait is often the last to stop falling later in it."""
    first = configs[0]
    if not first.stop.steps or any(first.differences(other).keys() - {"seed"} for other in configs):
        return []
    spent = [int(race.share(number) * first.stop.steps) for number in range(race.rounds - 1)]
    caps = filter(None, map(first.problem.usual_horizon, spent))
    return [min(cap, first.problem.horizon or cap) for cap in caps]


def _difference(old: Race, new: Race) -> str:
    if set(old.runs) != set(new.runs):
        there, here = (shorten(", ".join(race.runs), 80, placeholder=" …") for race in (old, new))
        return f"of other runs ({there} there; {here} here)"
    for name, stop in zip(new.runs, new.stops, strict=True):
        if (before := old.stops[old.runs.index(name)]) != stop:
            there, here = (
                ", ".join(f"stop.{k}={v:.12g}" for k, v in each.items()) for each in (before, stop)
            )
            return f"with other stop rules ({there} there; {here} here)"
    return ""


def plan(configs: Mapping[str, Config], folder: Path) -> Race:
    """The race in the folder, or a new one. Refuses what could not be raced fairly."""
    stops = [config.stop.model_dump(exclude_none=True) for config in configs.values()]
    if any("seconds" in stop for stop in stops):
        raise InputError(f"a race shares out a budget that no clock decides: set no stop.seconds. {ONE_RUN}")
    if not all(stop.keys() - {"reward"} for stop in stops):
        raise InputError(f"a race needs a budget to share out: set stop.steps beside stop.reward. {ONE_RUN}")
    senses = {config.problem.sense for config in configs.values()}
    new = Race(runs=list(configs), stops=stops, sense=max(senses))
    new.caps = _caps(new, list(configs.values()))
    if old := Race.read(folder):
        if difference := _difference(old, new):
            raise InputError(f"{folder} holds a race {difference}. {old.advice(folder)}")
        return old
    if len(senses) > 1:
        raise InputError("--race cannot compare runs that minimize with runs that maximize")
    if (folder / LOG_NAME).exists():
        raise InputError(f"{folder} holds one run, and this is a race. Choose another --out. {ONE_RUN}")
    if begun := next((name for name in (*configs, WINNER_NAME) if (folder / name / LOG_NAME).exists()), None):
        raise InputError(
            f"{folder / begun} was trained outside a race, and has a head start. Choose another --out"
        )
    return new


def _run_round(pool: Pool, race: Race, number: int, configs: Mapping[str, Config], folder: Path) -> int:
    """0 once it is over, else the race's exit status."""
    entrants = wording.plural(len(race.entrants(number)), "run")
    heat = race.round(number)
    cut = f", scored on an episode's first {heat.cap:,} steps" * bool(heat.cap)
    pool.say(f"round {number + 1} of {race.rounds}: {entrants}, to {heat.share:.1%} of the budget{cut}")
    for attempt in range(1, ATTEMPTS + 1):
        status = 0
        for ended in pool.train({name: configs[name] for name in race.waiting(number)}, folder, heat):
            run = folder / ended.name
            if ended.status in (0, STOPPED_EARLY) and not ended.report:
                status = status or STOPPED_EARLY
                continue
            if ended.status in (0, STOPPED_EARLY):
                score, race.sense = json.loads(ended.report)  # residuals are minimized, whatever the settings
                race.add(number, ended.name, score)
                line = f"scores {wording.score(score)}"
            else:
                line = pool.on_root(partial(outcome, run, ended))
                if ended.status == 2 and pool.on_root((run / LOG_NAME).exists):  # its problem has changed
                    status = 1
                elif attempt == ATTEMPTS:
                    race.add(number, ended.name, FAILED)
                else:
                    continue
            pool.on_root(lambda: race.save(folder))
            pool.say(f"  {ended.name}: {line}")
        if status or pool.stopping:
            return status or STOPPED_EARLY * bool(race.waiting(number))
    return 0


def run_race(pool: Pool, configs: Mapping[str, Config], folder: Path) -> int:
    """Returns the exit status."""
    with ExitStack() as cleanup:

        def begin() -> Race:
            plan(configs, folder)  # a refusal comes before any write
            cleanup.enter_context(own_folder(folder))
            race = plan(configs, folder)
            if race.current is None and not race.winner:  # all failed, so what was mended gets its turn
                race.scores.pop()
            race.save(folder)
            return race

        race = pool.on_root(begin)
        if winner := race.winner:  # asked for again, so its problem may have changed
            for ended in pool.train({winner: configs[winner]}, folder, alone=1):
                if ended.status:
                    pool.say(f"{winner}: {pool.on_root(partial(outcome, folder / winner, ended))}")
                    return STOPPED_EARLY if ended.status == STOPPED_EARLY else 1
        while (number := race.current) is not None:
            if status := _run_round(pool, race, number, configs, folder):
                pool.say(f"the race has stopped in round {number + 1}. The same command resumes it.")
                return status
    if not (winner := race.winner):
        pool.say("every run that was left has failed. The same command retries them.")
        return 1
    pool.say(f"{winner} wins: {pool.on_root(partial(outcome, folder / winner))}. See {folder / WINNER_NAME}")
    return 0
