"""The loop: generations, evaluations and confirmations, until something raises `Stop`."""

import time
from functools import partial

from es_mpi.core import metrics
from es_mpi.problems.batches import Slots
from es_mpi.runs.progress import Callback, RunResult, rule_met
from es_mpi.storage.records import Checkpoint
from es_mpi.supervision.stopping import Stop, Vote
from es_mpi.training import confirmation
from es_mpi.training.audit import Audit
from es_mpi.training.recorder import Recorder, Timing
from es_mpi.training.startup import Session


class Loop:
    """The evaluation after g generations is made along with the samples of the next one."""

    def __init__(self, session: Session, recorder: Recorder | None, callback: Callback) -> None:
        self._generation, self._ranks = session.generation, session.ranks
        self._config, self._sense = session.generation.config, session.generation.goal.sense
        self._recorder, self._callback, self._audit = recorder, callback, Audit(session, recorder)
        self._checkpoint = session.resume_state.checkpoint

    def run(self) -> RunResult:
        try:
            while True:
                self._confirm()
                if rule := rule_met(self._config, self._checkpoint):
                    self._close(rule)
                else:
                    self._advance()
        except Stop as stop:
            return self._audit.conclude(RunResult(stop.finished, stop.reason, self._checkpoint))

    def _evaluation_due(self, finished: bool) -> bool:
        checkpoint, every = self._checkpoint, self._config.eval.every
        if not every or checkpoint.has_reached(self._config.stop.reward, self._sense):
            return False
        generation = checkpoint.state.generation
        return checkpoint.evaluated < generation and (finished or generation % every == 0)

    def _advance(self) -> None:
        generation, ranks, state = self._generation, self._ranks, self._checkpoint.state
        beside = [generation.evaluation(state)] if self._evaluation_due(finished=False) else []
        evaluating = reviewed = 0.0

        def review(population: Slots) -> Checkpoint:
            nonlocal evaluating, reviewed
            evaluating = ranks.until_allreduce
            for evaluation in beside:
                self._take_in(evaluation)
                if rule := rule_met(self._config, self._checkpoint):
                    raise Stop(rule, finished=True)  # on the policy that met it, not one step past it
            reviewed = time.perf_counter()
            return confirmation.with_best_sample(self._checkpoint, population, self._sense)

        self._checkpoint, samples, population = generation.run(self._checkpoint, beside, review)
        if ranks.world.rank == 0:
            timing = Timing(evaluating, time.perf_counter() - reviewed)
            with ranks.world.alone():
                if self._recorder:
                    self._recorder.add_generation(self._checkpoint, samples, timing, population.reasons)
                if self._callback.advanced(self._checkpoint):
                    ranks.stop.vote = Vote.CALLBACK

    def _close(self, rule: str) -> None:
        """A run ends with an evaluation, and with the confirmations that follow from it."""
        if not self._evaluation_due(finished=True):
            raise Stop(rule, finished=True)
        generation, state = self._generation, self._checkpoint.state
        work = [generation.evaluation(state)]
        self._ranks.evaluate(generation.problem, state, work, generation.results)
        self._ranks.allreduce(state, work, generation.results)
        self._take_in(*work)

    def _take_in(self, evaluation: Slots) -> None:
        self._checkpoint = confirmation.with_evaluation(self._checkpoint, evaluation.episodes, self._sense)
        if self._recorder:
            closing = self._checkpoint.state.generation % self._config.eval.every != 0
            measured = metrics.merge(evaluation.metrics or (), len(evaluation))
            self._recorder.add_evaluation(self._checkpoint, closing, measured, evaluation.reasons)
        self._audit.after_evaluation(self._checkpoint)
        self._confirm()

    def _confirm(self) -> None:
        """All that is due. A stop leaves the rest for a resume."""
        config, problem = self._config, self._generation.problem
        while True:
            checkpoint = self._checkpoint
            finished = bool(rule_met(config, checkpoint))
            if finished and self._evaluation_due(finished):
                return
            if not (purpose := confirmation.due(config, problem, checkpoint, finished)):
                return
            score = partial(self._generation.score, checkpoint.state)
            self._checkpoint, rows = confirmation.confirm(config, problem, checkpoint, purpose, score)
            if self._recorder:
                self._recorder.add_confirmations(self._checkpoint, rows)
