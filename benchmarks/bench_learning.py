"""Whether the presets reach their scores, on seeds that they were not tuned on.

The runs stay in runs/benchmarks, so a second call resumes them, or only judges them. Each takes one core.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

import es_mpi
from benchmarks.common import Figure
from benchmarks.targets import DEFAULTS, OTHERS, Trial
from es_mpi.analysis.scoring import evaluate_episodes

RUNS = Path("runs/benchmarks")


def fresh_returns(run: es_mpi.Run, episodes: int) -> np.ndarray:
    """Of the best policy, in Gymnasium."""
    return evaluate_episodes(run, "best", episodes, seed=0)["reward"]


def result(trial: Trial, number: int) -> dict[str, float]:
    """The core-seconds are the CPU time of the whole command, start-up included."""
    folder = RUNS / trial.preset / str(seed := trial.first_seed + number)
    if not (record := folder.with_suffix(".json")).exists():
        before = sum(os.times()[2:4])
        command = [sys.executable, "-m", "es_mpi", "train", trial.preset, f"seed={seed}", *trial.stop]
        subprocess.run([*command, "--out", folder], check=True, stdout=subprocess.DEVNULL)
        seconds, run = sum(os.times()[2:4]) - before, es_mpi.load(folder)
        score = fresh_returns(run, trial.episodes).mean()
        logs = {log.resolve() for log in folder.rglob("run.h5")}  # a race has several
        steps = sum(es_mpi.load(log).log.checkpoint.steps for log in logs)
        record.write_text(json.dumps({"score": score, "steps": steps, "seconds": seconds}))
    return json.loads(record.read_text())


def kept_run(trial: Trial, number: int) -> es_mpi.Run:
    result(trial, number)
    return es_mpi.load(RUNS / trial.preset / str(trial.first_seed + number))


def judge(trial: Trial) -> Iterator[Figure]:
    results = [result(trial, number) for number in range(trial.seeds)]
    scores, steps, seconds = ([each[name] for each in results] for name in ("score", "steps", "seconds"))
    yield Figure(f"{trial.preset}, by seed", ", ".join(f"{score:.4g}" for score in scores))
    words = f"medians of {median(steps) / 1e6:.3g}M steps and {median(seconds):.1f} core-seconds, "
    words += f"at most {max(steps) / 1e6:.3g}M and {max(seconds):.1f}"
    if trial.score is None:
        yield Figure(trial.preset, words)
        return
    reached = sum(score >= trial.score for score in scores)
    met = reached >= trial.needed and (median if trial.steps else max)(seconds) <= trial.seconds
    yield Figure(
        trial.preset, f"{reached} of {trial.seeds} reach {trial.score}; {words}", str(trial.needed), met
    )


def measure(*presets: str) -> Iterator[Figure]:
    for trial in (*DEFAULTS.values(), *OTHERS):
        if trial.preset in presets or not presets:
            yield from judge(trial)
