"""A race of 16 settings against the whole sweep: its share of the steps, and its winner's place."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import es_mpi
from benchmarks.common import Figure

QUADRUPED = Path(__file__).parents[1] / "examples/quadruped.toml"
SWEEPS = {
    "hopper": ("Hopper-v5", "0.005,0.015,0.05,0.15", "0.003,0.01,0.03,0.1"),
    "quadruped": (str(QUADRUPED), "0.005,0.015,0.05,0.15", "0.01,0.03,0.1,0.3"),
}


def _runs(folder: Path) -> dict[str, es_mpi.Run]:
    return {each.name: es_mpi.load(each) for each in folder.glob("*=*")}


def _steps(folder: Path) -> int:
    return sum(run.log.checkpoint.steps for run in _runs(folder).values())


def measure(*parts: str) -> Iterator[Figure]:
    for name in parts or SWEEPS:
        source, sigmas, steps = SWEEPS[name]
        command = [sys.executable, "-m", "es_mpi", "train", source, "stop.steps=4e6"]
        command += ["--sweep", f"search.sigma={sigmas}", "--sweep", f"optimizer.step_size={steps}", "--out"]
        with tempfile.TemporaryDirectory() as scratch:
            race, sweep = Path(scratch, "race"), Path(scratch, "sweep")
            subprocess.run([*command, race, "--race"], check=True, stdout=subprocess.DEVNULL)
            shutil.copytree(race, sweep, ignore=shutil.ignore_patterns("best", "race.json"))  # the same bits
            subprocess.run([*command, sweep], check=True, stdout=subprocess.DEVNULL)
            scores = {key: run.log.best_score for key, run in _runs(sweep).items()}
            winner, share = (race / "best").resolve().name, _steps(race) / _steps(sweep)
        place = 1 + sum(score > scores[winner] for score in scores.values())
        yield Figure(f"{name}, the race's share of the steps", f"{share:.1%}", "a third", share <= 1 / 3)
        best = ", ".join(f"{score:.0f}" for score in sorted(scores.values(), reverse=True))
        yield Figure(f"{name}, the place of {winner}", f"{place} (of {best})", "3", place <= 3)
