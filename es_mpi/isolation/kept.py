"""The calls that a run's folder keeps for people to look at: the first few that failed, and the best.

Ranks do not speak of these to each other. Each step is one that a file system does atomically.
"""

import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

FAILURES, BEST = "failures", "best-call"
KEPT_FAILURES = 5
CALL, ERROR = "call.npz", "error.txt"


def discard(run: Path) -> None:
    """Only what `KeptCalls` made: the run's folder may hold the user's own files."""
    for folder in (*run.glob(f"{BEST}/value=*"), *(each.parent for each in run.glob(f"{FAILURES}/*/{CALL}"))):
        shutil.rmtree(folder, ignore_errors=True)
    for name in (BEST, FAILURES):
        with suppress(OSError):
            (run / name).rmdir()


class KeptCalls:
    """A disk that refuses costs only the copy, never the run."""

    def __init__(self, run: Path, sense: int) -> None:
        self._run, self._sense = run, sense
        self._earlier = len(list((run / FAILURES).glob("*")))
        self._next = 1
        self._best = -math.inf

    def new_failure(self, ends_the_run: bool) -> Path | None:
        """An empty folder, or None once there are enough. Those of earlier launches may be of mended faults,
        so they leave no failure that ends this one without a folder."""
        with suppress(OSError):
            while self._next <= KEPT_FAILURES + self._earlier * ends_the_run:
                folder, self._next = self._run / FAILURES / str(self._next), self._next + 1
                with suppress(FileExistsError):
                    folder.mkdir(parents=True)
                    return folder
        return None

    def _kept(self) -> Iterator[tuple[float, Path]]:
        for folder in (self._run / BEST).glob("value=*"):
            with suppress(ValueError):
                yield self._sense * float(folder.name.removeprefix("value=")), folder

    def offer_best(self, value: float, folder: Path) -> None:
        """Takes the folder, under the name of its value, unless a call as good is kept."""
        if not self._best < self._sense * value < math.inf:
            return
        self._best = max((fitness for fitness, _ in self._kept()), default=-math.inf)
        if self._sense * value <= self._best:
            return
        self._best = self._sense * value
        with suppress(OSError):
            (self._run / BEST).mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".", dir=self._run / BEST) as staging:
                Path(shutil.move(folder, staging)).rename(self._run / BEST / f"value={value!r}")
            for _, worse in sorted(self._kept())[:-1]:
                shutil.rmtree(worse, ignore_errors=True)
