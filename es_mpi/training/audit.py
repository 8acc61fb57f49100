"""Checks that go on while a run does. None changes a result: they only keep the log's labels true."""

from dataclasses import replace

import numpy as np

from es_mpi.runs.progress import RunResult
from es_mpi.storage.records import Checkpoint
from es_mpi.training.recorder import Recorder
from es_mpi.training.startup import Session

SHARE = 0.008
"""Of the training steps: what repeating episodes may cost, with the ranks that wait for them."""


class Audit:
    def __init__(self, session: Session, recorder: Recorder | None) -> None:
        self._session, self._recorder, self._generation = session, recorder, session.generation
        self.repeatable = session.repeatable
        self._paid_until = session.resume_state.checkpoint.steps

    def after_evaluation(self, checkpoint: Checkpoint) -> None:
        """Repeats some of its episodes, on whichever ranks, to find state that outlasts a reset."""
        generation, state = self._generation, checkpoint.state
        if not (self.repeatable and generation.config.problem.env):
            return
        problem, ranks, first = generation.problem, generation.ranks.size, generation.results.evaluation
        at_once, longest = ranks * problem.batch_size(1, ranks, True), max(int(first["steps"].max()), 1)
        turns = int(SHARE * (checkpoint.steps - self._paid_until) / (at_once * longest))
        if not (count := min(turns * at_once, len(first))):
            return
        self._paid_until = checkpoint.steps
        seeds = generation.evaluation(state).seeds[:count, 0]
        (again,) = generation.score(state, problem, [checkpoint.current()], seeds)
        sound = (first["failed"][:count] == 0) & (again["failed"] == 0)
        if not np.array_equal(first[:count][sound], again[sound]):
            self._note_unrepeatable()

    def conclude(self, result: RunResult) -> RunResult:
        if result.checkpoint.noisy and not self._generation.problem.noisy:  # it has a generator of its own
            self._note_unrepeatable()
        return replace(result, repeatable=self.repeatable)

    def _note_unrepeatable(self) -> None:
        if self.repeatable and self._recorder:
            self._recorder.label_run({"repeatable": False})
        self.repeatable = False
