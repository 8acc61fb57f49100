"""An external program as the function: `problem.command`."""

import json
import math
import shutil
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from es_mpi.core import Constants, Episode, Floats, InputError
from es_mpi.isolation.failures import Failures
from es_mpi.isolation.program import run
from es_mpi.isolation.worker import CallError, Worker
from es_mpi.problems.batches import Batch
from es_mpi.problems.functions import Decode
from es_mpi.problems.output import OutputError, Place, Reading
from es_mpi.problems.problem import Problem
from es_mpi.problems.program import Program, details
from es_mpi.problems.templates import TooWideError

PLACE = "place"
"""The constant that says where the trial call's value stood."""


class CommandProblem(Problem):
    """Each call has a folder in $TMPDIR, which lasts until the next."""

    engine = "command"

    def __init__(
        self, program: Program, decode: Decode, start: Floats, timeout: float, failures: Failures
    ) -> None:
        self._program, self._decode, self._start = program, decode, start
        self._timeout, self._failures = timeout, failures
        self.dim = len(start)
        self.noisy = "seed" in program.names and "seed" not in decode(start)
        self._scratch, self._numbers = Path(tempfile.mkdtemp(prefix="es-mpi-")).absolute(), count()
        self.place: Place | None = None
        self.folder = self._scratch / "none"
        """That of the latest call."""
        self._worker = Worker(lambda: None, tidy=partial(shutil.rmtree, self._scratch, ignore_errors=True))

    def initial_params(self, seed: int) -> Floats:
        return self._start.copy()

    @property
    def constants(self) -> Constants:
        return {PLACE: np.array(json.dumps(self.place._asdict()).encode())} if self.place else {}

    def adopt(self, constants: Constants) -> None:
        if PLACE in constants:
            self.place = Place(**json.loads(constants[PLACE].item()))

    def _call(self, params: Floats, seed: int) -> Reading:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder = self._scratch / str(next(self._numbers))
        try:
            words = self._program.prepare({"seed": seed} | self._decode(params), self.folder)
            self._worker.call(partial(run, words, self.folder), self._timeout)
            return self._program.read(self.folder, self.place)
        except TooWideError as error:
            failure = CallError(f"was not made: {error}")
        except OutputError as error:
            failure = CallError(str(error), details(self.folder))
        except CallError as error:
            failure = error
        failure.folder = self.folder
        raise failure

    def try_out(self, points: Floats) -> None:
        """Learns where the value stands. Refuses a command that gives one at none of the points: one failure
        may be mere bad luck."""
        errors, self.place = [], None
        for params in points:
            try:
                reading = self._call(params, 0)
            except CallError as error:
                errors.append(error)
                continue
            if isinstance(reading.result, float) and not math.isfinite(reading.result):
                errors.append(CallError(f"wrote no finite number in {reading.where}", details(self.folder)))
                continue
            self.place, self.engine_note = reading.place, f"the trial call read {reading}"
            return
        raise InputError(
            f"problem.command {errors[0].reason}\n{errors[0].details}".rstrip()
            + f"\nThat was at the start, and {len(points) - 1} points near it failed too. The command "
            f"runs in a fresh folder, which holds only problem.templates. {self._program.rule}"
        )

    def rollout(
        self,
        params: Floats,
        normalizer: Floats,
        seed: int,
        observation_stats: Floats | None = None,
        cap: int | None = None,
    ) -> Episode:
        value = self._call(params, seed).result
        assert isinstance(value, float)
        if self._failures.kept and math.isfinite(value):
            self._failures.kept.offer_best(value, self.folder)
        return Episode(value, 1, not math.isfinite(value))

    def evaluate(self, batch: Batch) -> None:
        self._failures.attempt(super().evaluate, batch)

    def close(self) -> None:
        self._worker.close()
