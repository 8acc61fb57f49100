"""An external program as the function: `problem.command`."""

import json
import shutil
import tempfile
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from es_mpi.core import Constants, Floats, InputError
from es_mpi.core.outputs import Malformed, Outcome, parse
from es_mpi.isolation.failures import Failures
from es_mpi.isolation.program import run
from es_mpi.isolation.worker import CallError, Worker
from es_mpi.problems.batches import Batch
from es_mpi.problems.functions import CalledProblem, Decode
from es_mpi.problems.output import OutputError, Place, Reading
from es_mpi.problems.program import Program, details
from es_mpi.problems.templates import TooWideError

PLACE = "place"
"""The constant that says where the trial call's value stood."""


class CommandProblem(CalledProblem):
    """Each call has a folder in $TMPDIR, which lasts until the next."""

    engine, name = "command", "problem.command"

    def __init__(
        self,
        program: Program,
        decode: Decode,
        start: Floats,
        timeout: float,
        failures: Failures,
        logged: Constants,
    ) -> None:
        self._program, self._decode, self._start = program, decode, start
        self._timeout, self._failures = timeout, failures
        self.dim = len(start)
        self.noisy = "seed" in program.names and "seed" not in decode(start)
        self.place: Place | None = None
        self.adopt(logged)
        self._scratch, self._numbers = Path(tempfile.mkdtemp(prefix="es-mpi-")).absolute(), count()
        self.folder = self._scratch / "none"
        """That of the latest call."""
        self._worker = Worker(lambda: None, tidy=partial(shutil.rmtree, self._scratch, ignore_errors=True))

    def initial_params(self, seed: int) -> Floats:
        return self._start.copy()

    @property
    def constants(self) -> Constants:
        if not self.place:
            return {}
        place, measured = np.array(json.dumps(self.place._asdict()).encode()), self._program.measured
        return {PLACE: place} | (measured.data(self.place).constants() if measured else {})

    def adopt(self, constants: Constants) -> None:
        if PLACE in constants:
            self.place = Place(**json.loads(constants[PLACE].item()))
            if not all(
                np.array_equal(each, constants.get(name, ())) for name, each in self.constants.items()
            ):
                raise InputError(
                    "problem.measured has changed since the run was made. Undo the change to resume, or "
                    "fit the new data in another folder"
                )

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

    def try_out(self, points: Floats, is_new: bool = False) -> tuple[Outcome, int]:
        """Learns where the value stands. Refuses a command that gives one at none of the points: one failure
        may be mere bad luck. Gives the first outcome, and the calls that it took."""
        errors, self.place = [], None
        for params in points:
            try:
                reading = self._call(params, 0)
                outcome = parse(reading.result)
            except Malformed as error:
                errors.append(CallError(str(error), details(self.folder)))
                continue
            except CallError as error:
                errors.append(error)
                continue
            if outcome.failed:
                errors.append(CallError(f"wrote no finite number in {reading.where}", details(self.folder)))
                continue
            if is_new and reading.doubt:  # a run that has begun cannot be given a label
                raise InputError(
                    f"problem.command wrote several numbers, and the last reads as {reading.doubt}: "
                    f"{reading}\n{details(self.folder)}\n"
                    "Set problem.label to the text before the value, even if it is that one"
                )
            self.place, self.engine_note = reading.place, f"the trial call read {reading}"
            return outcome, len(errors) + 1
        raise InputError(
            f"problem.command {errors[0].reason}\n{errors[0].details}".rstrip()
            + f"\nThat was at the start, and {len(points) - 1} points near it failed too. The command "
            f"runs in a fresh folder, which holds only problem.templates. {self._program.rule}"
        )

    def call(self, params: Floats, seed: int) -> Any:
        return self._call(params, seed).result

    def take(self, batch: Batch, slot: int, returned: list[Any]) -> None:
        try:
            super().take(batch, slot, returned)
        except Malformed as error:
            failure = CallError(str(error).removeprefix(f"{self.name} "), details(self.folder))
            failure.folder = self.folder
            raise failure from None
        value, _, failed = batch.episodes[slot]
        if self._failures.kept and not failed and batch.layout and batch.layout.feasible(batch.outputs[slot]):
            self._failures.kept.offer_best(
                float(value) if len(returned) == 1 else parse(returned[-1]).value, self.folder
            )

    def evaluate(self, batch: Batch) -> None:
        self._failures.attempt(self._evaluate, batch)

    def _evaluate(self, batch: Batch) -> None:
        for slot, seeds in enumerate(batch.seeds.tolist()):
            self.take(batch, slot, [self.call(batch.params[slot], seed) for seed in seeds])

    def close(self) -> None:
        self._worker.close()
