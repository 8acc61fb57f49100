"""An external program as the function: `problem.command`."""

import math
import shutil
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

from es_mpi.core import Episode, Floats, InputError
from es_mpi.isolation.failures import Failures
from es_mpi.isolation.program import Program, run
from es_mpi.isolation.worker import CallError, Worker
from es_mpi.problems.batches import Batch
from es_mpi.problems.functions import Decode
from es_mpi.problems.problem import Problem


class CommandProblem(Problem):
    """Each call has a folder in $TMPDIR, which lasts until the next."""

    engine = "command"

    def __init__(
        self, program: Program, decode: Decode, start: Floats, timeout: float, failures: Failures
    ) -> None:
        self._program, self._decode, self._start = program, decode, start
        self._timeout, self._failures = timeout, failures
        self.dim, self.files = len(start), program.files
        self.noisy = "seed" in program.names and "seed" not in decode(start)
        self._scratch, self._numbers = Path(tempfile.mkdtemp(prefix="es-mpi-")).absolute(), count()
        self.folder = self._scratch / "none"
        """That of the latest call."""
        self._worker = Worker(lambda: None, tidy=partial(shutil.rmtree, self._scratch, ignore_errors=True))

    def initial_params(self, seed: int) -> Floats:
        return self._start.copy()

    def _call(self, params: Floats, seed: int, strict: bool = False) -> float:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder = self._scratch / str(next(self._numbers))
        words = self._program.prepare({"seed": seed} | self._decode(params), self.folder)
        try:
            self._worker.call(partial(run, words, self.folder), self._timeout)
            return self._program.read(self.folder, strict)
        except CallError as error:
            error.folder = self.folder
            raise

    def try_out(self, points: Floats) -> None:
        """Refuses a command that gives a number at none of them. One failure may be mere bad luck."""
        errors = []
        for params in points:
            try:
                self._call(params, 0, strict=True)
                return
            except CallError as error:
                errors.append(error)
        raise InputError(
            f"problem.command {errors[0].reason}\n{errors[0].details}".rstrip()
            + f"\nThat was at the start, and {len(points) - 1} points near it failed too. The command "
            "runs in a fresh folder, which holds only problem.templates"
        )

    def rollout(
        self,
        params: Floats,
        normalizer: Floats,
        seed: int,
        observation_stats: Floats | None = None,
        cap: int | None = None,
    ) -> Episode:
        value = self._call(params, seed)
        if self._failures.kept and math.isfinite(value):
            self._failures.kept.offer_best(value, self.folder)
        return Episode(value, 1, not math.isfinite(value))

    def evaluate(self, batch: Batch) -> None:
        self._failures.attempt(super().evaluate, batch)

    def close(self) -> None:
        self._worker.close()
