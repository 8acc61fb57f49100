"""The record of a race: successive halving (Jamieson and Talwalkar, 2016) over a sweep's runs.

It holds only scores. Who goes on, and who wins, follows from those, so no stop can change either.
"""

import math
import os
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ValidationError

from es_mpi.core import InputError, RunError
from es_mpi.storage.schema import LOG_NAME

RACE_NAME, WINNER_NAME = "race.json", "best"
FAILED: Literal["failed"] = "failed"
Score = float | Literal["failed"] | None
"""None for a run with no finite or no feasible value."""


class Round(NamedTuple):
    share: float
    """Of its budget, that a run has spent at its end."""
    cap: int
    """The most steps of an episode that scores a run, or 0."""


class Race(BaseModel):
    runs: list[str]
    """The names of their folders. Of equals, the earlier goes on."""
    stops: list[dict[str, float]]
    """Each one's stop rules."""
    sense: int
    caps: list[int] = []
    """Of the first rounds. The others score whole episodes."""
    scores: list[dict[str, Score]] = []
    """For each round that has begun, by run."""

    @property
    def rounds(self) -> int:
        return max(math.ceil(math.log2(len(self.runs))), min(len(self.runs), 2))

    def share(self, number: int) -> float:
        return 2.0 ** (number + 1 - self.rounds)

    def round(self, number: int) -> Round:
        return Round(self.share(number), self.caps[number] if number < len(self.caps) else 0)

    def ranking(self, number: int) -> list[str]:
        """Those that have ended that round without failing, the best first."""
        scores = self.scores[number] if number < len(self.scores) else {}

        def fitness(name: str) -> float:
            return self.sense * score if isinstance(score := scores[name], float) else -math.inf

        return sorted(
            (name for name in self.runs if scores.get(name, FAILED) != FAILED), key=fitness, reverse=True
        )

    def entrants(self, number: int) -> list[str]:
        """Once the rounds before it are over."""
        return self.ranking(number - 1)[: math.ceil(len(self.runs) / 2**number)] if number else self.runs

    def waiting(self, number: int) -> list[str]:
        scored = self.scores[number] if number < len(self.scores) else {}
        return [name for name in self.entrants(number) if name not in scored]

    @property
    def current(self) -> int | None:
        """The first round that is not over."""
        return next((number for number in range(self.rounds) if self.waiting(number)), None)

    @property
    def winner(self) -> str | None:
        return None if self.current is not None else next(iter(self.ranking(self.rounds - 1)), None)

    def advice(self, folder: Path) -> str:
        """For a command that does not fit this race."""
        if not self.winner:
            return "Repeat the command that began it, or choose another --out"
        return (
            f"Choose another --out. To train its winner for longer, give {folder / WINNER_NAME / LOG_NAME} "
            f"as SOURCE and {folder / WINNER_NAME} as --out"
        )

    def add(self, number: int, name: str, score: Score) -> None:
        self.scores += [{} for _ in range(number + 1 - len(self.scores))]
        self.scores[number][name] = score

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        try:
            return cls.model_validate_json((folder / RACE_NAME).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValidationError):
            raise InputError(f"{folder / RACE_NAME} is damaged, or is not the record of a race") from None

    def save(self, folder: Path) -> None:
        temporary, link = folder / f".{RACE_NAME}.tmp", folder / WINNER_NAME
        try:
            with temporary.open("w", encoding="utf-8") as file:
                print(self.model_dump_json(indent=1), file=file, flush=True)
                os.fsync(file.fileno())
            temporary.replace(folder / RACE_NAME)
            if link.is_symlink():
                link.unlink()
            if self.winner:
                link.symlink_to(self.winner)
        except OSError as error:
            raise RunError(f"cannot write in {folder}: {error.strerror}") from None


def log_of(path: Path) -> Path:
    """Given the log itself, its run's folder, or the folder of a race that it has won."""
    if not path.is_dir():
        return path
    if (path / LOG_NAME).exists() or not (race := Race.read(path)):
        return path / LOG_NAME
    if not race.winner:
        raise InputError(f"{path} holds a race that has no winner yet. Name one of its runs")
    return path / WINNER_NAME / LOG_NAME
