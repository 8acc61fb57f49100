"""SIGKILLs at random moments, with a reader opening the log throughout. Takes some minutes."""

import random
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import psutil

from benchmarks.common import Figure, train_command, warm_cache

KILLS = 100
SETTINGS = ["search.method=openai-es", "search.directions=8", "policy.hidden=[64,64]", "eval.episodes=2"]
SETTINGS += ["problem.horizon=200"]
MOMENTS = ("save", "training", "start-up", "save", "training")
SECONDS = {"start-up": 2.0, "training": 4.0, "save": 1.0}
"""The longest random wait: from the command, from the first save, or before awaiting the next."""
HALF_WRITTEN = ".*.tmp"
COMPARED = ("params", "best/params", "samples/reward", "evaluations/reward", "generations/checksum")


@dataclass
class Ordeal:
    mid_write: int = 0
    """Kills that left a save half done."""
    reads: int = 0
    generations: int = 0
    bad_reads: list[str] = field(default_factory=list)
    differing: list[str] = field(default_factory=list)


def _read_throughout(log: Path, done: threading.Event, ordeal: Ordeal) -> None:
    while not done.wait(0.05):
        if not ordeal.reads and not log.exists():
            continue
        ordeal.reads += 1
        try:
            with h5py.File(log, "r") as file:
                file["params"][()]
                tables = [*file["generations"].values(), *file["samples"].values()]
                lengths = {len(table[()]) for table in tables}
        except Exception as error:
            ordeal.bad_reads.append(repr(error))
            continue
        if len(lengths) > 1 or min(lengths) < ordeal.generations:
            ordeal.bad_reads.append(f"tables of {lengths} rows, after {ordeal.generations}")
        ordeal.generations = min(lengths)


def _written(folder: Path, pattern: str, since: float) -> bool:
    with suppress(FileNotFoundError):
        return any(path.stat().st_mtime > since for path in folder.glob(pattern))
    return False


def _start_and_kill(folder: Path, chance: random.Random, moment: str) -> bool:
    """Whether the kill cut a save short."""
    command = train_command("Hopper-v5", [*SETTINGS, "stop.steps=1e15"], folder, chance.randint(1, 2))
    began = time.time()
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as job:

        def wait_for(pattern: str, nap: float) -> None:
            while job.poll() is None and not _written(folder, pattern, began):
                time.sleep(nap)

        if moment != "start-up":
            wait_for("run.h5", 0.02)
        time.sleep(chance.uniform(0, SECONDS[moment]))
        everyone = [*job.children(recursive=True), job]
        if moment == "save":
            wait_for(HALF_WRITTEN, 0.0002)
        if job.poll() is not None:
            raise RuntimeError(f"the run ended by itself with status {job.returncode}: {job.stderr.read()}")
        # One rank, as when memory runs out, or every process, as when a node is lost.
        one = moment == "training" and chance.random() < 0.5
        try:
            if one:
                chance.choice([process for process in everyone[:-1] if "train" in process.cmdline()]).kill()
                job.communicate(timeout=60)
        finally:
            for process in everyone:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    return _written(folder, HALF_WRITTEN, began)


def endure(kills: int, scratch: Path) -> Ordeal:
    """Kill a run that often, let it finish, and compare it with an undisturbed one."""
    killed, calm = scratch / "killed", scratch / "calm"
    ordeal, done, chance = Ordeal(), threading.Event(), random.Random(0)
    reader = threading.Thread(target=_read_throughout, args=(killed / "run.h5", done, ordeal))
    reader.start()
    try:
        for kill in range(kills):
            ordeal.mid_write += _start_and_kill(killed, chance, MOMENTS[kill % len(MOMENTS)])
        time.sleep(0.5)
        settings = [*SETTINGS, f"stop.generations={ordeal.generations + 25}"]
        for folder in (killed, calm):
            subprocess.run(
                train_command("Hopper-v5", settings, folder, 2), check=True, stdout=subprocess.DEVNULL
            )
    finally:
        done.set()
        reader.join()
    with h5py.File(killed / "run.h5") as ours, h5py.File(calm / "run.h5") as theirs:
        ordeal.differing = [
            name for name in COMPARED if ours[name][()].tobytes() != theirs[name][()].tobytes()
        ]
    return ordeal


def measure() -> Iterator[Figure]:
    warm_cache()
    with tempfile.TemporaryDirectory() as scratch:
        ordeal = endure(KILLS, Path(scratch))
    yield Figure("SIGKILLs", f"{KILLS}, of which {ordeal.mid_write} cut a save short")
    bad = f"{len(ordeal.bad_reads)} of {ordeal.reads:,}" + "".join(f": {why}" for why in ordeal.bad_reads[:1])
    yield Figure("reads that failed, were torn or went back", bad, "0", not ordeal.bad_reads)
    yield Figure(
        f"datasets that differ from an undisturbed run's after {ordeal.generations:,} generations",
        ", ".join(ordeal.differing) or "none",
        "none",
        not ordeal.differing,
    )
