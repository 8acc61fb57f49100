"""The loop: generations, evaluations and confirmations, until something raises `Stop`."""

import time
from dataclasses import replace
from functools import partial

from es_mpi.core import metrics
from es_mpi.problems.batches import Slots
from es_mpi.runs.progress import Callback, RunResult, calls_left, rule_met
from es_mpi.storage.records import Checkpoint
from es_mpi.supervision.stopping import Stop, Vote
from es_mpi.training import confirmation
from es_mpi.training.audit import Audit
from es_mpi.training.recorder import Recorder, Timing
from es_mpi.training.startup import Session

THINNED = 5
"""Evaluations are so much rarer among generations of a call or two."""


class Loop:
    """The evaluation after g generations is made along with the samples of the next one."""

    def __init__(self, session: Session, recorder: Recorder | None, callback: Callback) -> None:
        self._generation, self._ranks = session.generation, session.ranks
        self._config, self._sense = session.generation.config, session.generation.goal.sense
        self._recorder, self._callback, self._audit = recorder, callback, Audit(session, recorder)
        self._checkpoint = session.resume_state.checkpoint
        self._first_steps, self._fallback_steps = self._checkpoint.steps, 0

    def run(self) -> RunResult:
        try:
            while True:
                self._confirm()
                if rule := rule_met(self._config, self._checkpoint):
                    self._close(rule)
                else:
                    self._advance()
        except Stop as stop:
            if stop.finished:
                confirmation.check_feasible(
                    self._config, self._checkpoint, self._generation.results.layout, stop.reason
                )
            return self._audit.conclude(RunResult(stop.finished, stop.reason, self._checkpoint))

    def _evaluation_due(self, finished: bool) -> bool:
        checkpoint, every = self._checkpoint, self._config.eval.every
        if not every or checkpoint.has_reached(self._config.stop.reward, self._sense):
            return False
        if calls_left(self._config, checkpoint) < self._config.eval.episodes:
            return False
        generation, strategy = checkpoint.state.generation, self._generation.strategy
        if (
            not checkpoint.noisy
            and strategy.wanted(checkpoint.state.strategy_state, strategy.size) < strategy.size
        ):
            every *= THINNED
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
                    self._checkpoint = replace(
                        self._checkpoint, calls=self._checkpoint.calls + population.calls
                    )
                    raise Stop(rule, finished=True)  # on the policy that met it, not one step past it
            reviewed = time.perf_counter()
            return confirmation.with_best_sample(self._checkpoint, population, self._sense)

        self._checkpoint, samples, population = generation.run(self._checkpoint, beside, review)
        if ranks.world.rank == 0:
            timing = Timing(evaluating, time.perf_counter() - reviewed)
            with ranks.world.alone():
                self._count_fallback_steps()
                if self._recorder:
                    self._recorder.add_generation(self._checkpoint, samples, timing, population)
                if self._callback.advanced(self._checkpoint):
                    ranks.stop.vote = Vote.CALLBACK

    def _count_fallback_steps(self) -> None:
        self._fallback_steps += self._generation.results.fallback_steps.item()
        if self._fallback_steps:
            share = self._fallback_steps / (self._checkpoint.steps - self._first_steps)
            self._callback.fell_back(share)
            if self._recorder:
                self._recorder.fallback_share = share

    def _close(self, rule: str) -> None:
        """A run ends with an evaluation, and with the confirmations that follow from it."""
        if not self._evaluation_due(finished=True):
            raise Stop(rule, finished=True)
        evaluation = self._generation.evaluation(self._checkpoint.state)
        self._generation.evaluate(self._checkpoint, [evaluation])
        self._take_in(evaluation)

    def _take_in(self, evaluation: Slots) -> None:
        self._checkpoint = confirmation.with_evaluation(self._checkpoint, evaluation, self._sense)
        if self._recorder:
            closing = self._checkpoint.state.generation % self._config.eval.every != 0
            measured = metrics.merge(evaluation.metrics or (), len(evaluation))
            self._recorder.add_evaluation(self._checkpoint, closing, measured, evaluation)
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
            self._checkpoint, rows = confirmation.confirm(
                config, problem, checkpoint, purpose, score, self._generation.results.layout
            )
            if self._recorder:
                self._recorder.add_confirmations(self._checkpoint, rows)
