"""What the benchmarks share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import es_mpi


@dataclass(frozen=True)
class Figure:
    name: str
    value: str
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = "" if self.met is None else f"  [target {self.target}: {'met' if self.met else 'MISSED'}]"
        return f"{self.name}: {self.value}{verdict}"


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.cpu_seconds:.1f} s of CPU), {self.megabytes:.0f} MB"


def run_measured(*arguments: object) -> Usage:
    """Run a command of ours as one process."""
    # The kernel's own count of a child's peak memory starts from its parent's, so the child reports it.
    script = (
        "import atexit; from es_mpi.cli.main import main;"
        "atexit.register(lambda: print(open('/proc/self/status').read())); main()"
    )
    began, before = time.perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, "-c", script, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    kilobytes = int(output.partition("VmHWM:")[2].split()[0])
    return Usage(time.perf_counter() - began, sum(os.times()[2:4]) - before, kilobytes * 1024 / 1e6)


def train_command(source: str, settings: list[str], out: Path | str, ranks: int) -> list[str]:
    return [sys.executable, "-m", "es_mpi", "train", source, *settings, "--out", str(out), "-n", str(ranks)]


@contextmanager
def trained(source: str, settings: list[str], ranks: int = 1) -> Iterator[tuple[es_mpi.Run, float]]:
    """A finished run, and the seconds that its whole command took, start-up included."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run(train_command(source, settings, folder, ranks), check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - began
        yield es_mpi.load(folder), seconds


def warm_cache() -> None:
    with trained("Hopper-v5", ["stop.generations=1"]):
        pass


def all_steps(run: es_mpi.Run) -> int:
    """Of training and of the scheduled evaluations. Those that confirm a best cost time and do not count."""
    return run.log.checkpoint.steps + int(run.log.evaluations["steps"].sum())


def ratio(name: str, ours: float, theirs: float, target: float | None) -> Figure:
    value = f"{ours / theirs:.3g}x ({ours:,.0f} against {theirs:,.0f} steps/s)"
    return Figure(name, value, f"{target}x", target and ours / theirs >= target)


def rewards(env, policy: Callable, seed: int) -> Iterator[float]:
    """Of one episode. While each is given, `env` is as that step left it."""
    (observation, _), ended = env.reset(seed=seed), [False]
    while not any(ended):
        observation, reward, *ended, _ = env.step(policy(observation))
        yield reward


def returns(env, policy: Callable, episodes: int) -> np.ndarray:
    return np.array([sum(rewards(env, policy, seed)) for seed in range(episodes)], float)
