"""Draws every seed of `bench_learning`'s running tasks, as docs/evidence/results.md shows them."""

from collections.abc import Iterator

import matplotlib.figure

from benchmarks.bench_learning import RUNS, kept_run, result
from benchmarks.common import Figure
from benchmarks.targets import DEFAULTS
from es_mpi.analysis.runs import Record

TASKS = ("Swimmer", "Hopper", "HalfCheetah", "Walker2d", "Ant", "Humanoid")


def measure() -> Iterator[Figure]:
    page = matplotlib.figure.Figure((12, 6.4), layout="constrained")
    trials = [DEFAULTS[f"{task}-v5"] for task in TASKS]
    for axes, trial in zip(page.subplots(2, 3).flat, trials, strict=True):
        for number in range(trial.seeds):
            steps, scores = Record(kept_run(trial, number).log.path).curve("steps", "evaluations")
            missed = result(trial, number)["score"] < trial.score
            style = {"color": "C3", "zorder": 3} if missed else {"color": "C0", "alpha": 0.5}
            axes.plot(steps / 1e6, scores, linewidth=1, **style)
        axes.axhline(trial.score, color="k", linestyle=":", linewidth=1)
        axes.set(title=trial.preset, xlabel="millions of steps", ylabel="evaluation")
    page.suptitle("A line for each seed: red where its best policy missed the dotted target in Gymnasium")
    page.savefig(path := RUNS / "learning.png", dpi=90)
    yield Figure("wrote", str(path))
