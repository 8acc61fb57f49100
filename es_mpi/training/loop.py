"""The loop: resume, generations, stop, record."""

import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from es_mpi.config.schema import Config
from es_mpi.core import InputError, RunError, metrics
from es_mpi.generation import Generation
from es_mpi.parallel import mpi
from es_mpi.problems.batches import Slots
from es_mpi.runs.progress import Callback, Launch, RunResult
from es_mpi.storage import journal
from es_mpi.storage.records import Checkpoint
from es_mpi.supervision.stopping import Vote, reason_for, rule_met
from es_mpi.supervision.supervisor import Supervisor
from es_mpi.training import confirmation, rounds, skipped
from es_mpi.training.audit import Audit
from es_mpi.training.containment import Containment
from es_mpi.training.recorder import Recorder, Timing
from es_mpi.training.startup import Session, open_record, prepare


def _evaluation_due(config: Config, checkpoint: Checkpoint, finished: bool) -> bool:
    every, generation = config.eval.every, checkpoint.state.generation
    if not every or checkpoint.has_reached(config.stop.reward, config.problem.sense):
        return False
    return checkpoint.evaluated < generation and (finished or generation % every == 0)


def _gather_metrics(generation: Generation, evaluation: Slots) -> metrics.Metrics:
    """Not in the allreduce, since a name may first appear in any episode."""
    of_ranks = generation.world.gather(evaluation.metrics) if generation.results.with_metrics[0] else []
    return metrics.merge((part for parts in of_ranks for part in parts or ()), len(evaluation))


def _confirm(
    generation: Generation, checkpoint: Checkpoint, recorder: Recorder | None
) -> tuple[Checkpoint, int]:
    """Confirms all that is due. Also returns the highest vote to stop, which leaves the rest for a resume."""
    config, problem = generation.config, generation.problem
    while True:
        finished = bool(rule_met(config, checkpoint))
        if finished and _evaluation_due(config, checkpoint, finished):
            return checkpoint, 0
        if not (purpose := confirmation.due(config, problem, checkpoint, finished)):
            return checkpoint, 0
        evaluate_round = partial(rounds.evaluate, generation, checkpoint.state)
        try:
            checkpoint, rows = confirmation.confirm(config, problem, checkpoint, purpose, evaluate_round)
        except rounds.Stopped as stopped:
            return checkpoint, stopped.vote
        if recorder:
            recorder.add_confirmations(checkpoint, rows)


def _loop(
    generation: Generation,
    checkpoint: Checkpoint,
    recorder: Recorder | None,
    callback: Callback,
    audit: Audit,
) -> RunResult:
    """The evaluation after g generations is made along with the samples of the next one."""
    config, sense = generation.config, generation.goal.sense
    while True:
        checkpoint, vote = _confirm(generation, checkpoint, recorder)
        if vote:
            return RunResult(False, reason_for(vote), checkpoint)
        rule = rule_met(config, checkpoint)
        evaluate = _evaluation_due(config, checkpoint, finished=bool(rule))
        if rule and not evaluate:
            return RunResult(True, rule, checkpoint)

        began = time.perf_counter()
        work = [generation.evaluation(checkpoint.state)] if evaluate else []  # often the longest, so first
        if not rule:
            work.append(generation.ask(checkpoint))
        if vote := generation.evaluate(checkpoint.state, work):
            return RunResult(False, reason_for(vote), checkpoint)
        evaluating = time.perf_counter() - began

        if evaluate:
            closing = checkpoint.state.generation % config.eval.every != 0
            checkpoint = checkpoint.with_evaluation(generation.results.evaluation, sense)
            measured = _gather_metrics(generation, work[0])
            reasons = skipped.gather_reasons(generation, work[0])
            if recorder:
                recorder.add_evaluation(checkpoint, closing, measured, reasons)
            if not (vote := audit.after_evaluation(checkpoint)):
                checkpoint, vote = _confirm(generation, checkpoint, recorder)
            if vote:
                return RunResult(False, reason_for(vote), checkpoint)
            if rule_met(config, checkpoint):
                continue  # the run ends on the policy that met the rule, not one step past it

        evaluated = time.perf_counter()
        samples, reasons = generation.results.samples(), skipped.gather_reasons(generation, work[-1])
        checkpoint = confirmation.with_best_sample(checkpoint, work[-1], sense)
        checkpoint = skipped.tell(generation, checkpoint, samples, reasons)
        if generation.world.rank == 0:
            audit.after_generation()
            timing = Timing(evaluating, time.perf_counter() - evaluated)
            with generation.world.alone():
                if recorder:
                    recorder.add_generation(checkpoint, samples, timing, reasons)
                if callback.advanced(checkpoint):
                    generation.stop.vote = Vote.CALLBACK


def _check_result(result: RunResult, session: Session, supervisor: Supervisor) -> None:
    """Some early stops must not pass for resumable ones, or the job would requeue for ever."""
    world, deadline, start = session.generation.world, supervisor.deadline, session.resume_state
    if supervisor.hang and result.reason == reason_for(Vote.HUNG):
        raise RunError(f"{world.name(supervisor.hang.rank)}: {supervisor.hang.message}")
    if (
        result.reason == reason_for(Vote.DEADLINE)
        and deadline.had_most_of_the_job
        and result.checkpoint.state.generation == start.checkpoint.state.generation
        and journal.count(journal.read(session.path.parent)) <= journal.count(start.finished)
    ):
        raise RunError(
            f"one evaluation does not fit in the job's time limit ({deadline.seconds:,.0f} s were left). "
            "Ask for more time, or cut long ones short with problem.timeout and problem.on_error=skip"
        )


def _supervised_loop(
    session: Session,
    recorder: Recorder | None,
    callback: Callback,
    containment: Containment,
    may_exit: bool,
) -> RunResult:
    generation, start = session.generation, session.resume_state.checkpoint
    world = generation.world
    with Supervisor(world, generation.stop, generation.watchdog, recorder, may_exit) as supervisor:
        containment.watch(supervisor, generation.failures)
        try:
            audit = Audit(session, recorder)
            result = audit.conclude(_loop(generation, start, recorder, callback, audit))
        except BaseException as error:
            containment.end_children()
            if world.size > 1 and not isinstance(error, InputError | RunError):  # every rank has those
                own = isinstance(error, mpi.OwnError)
                supervisor.fail(world.rank, str(error) if own else f"\n{traceback.format_exc().rstrip()}")
            raise
    if not result.finished and result.reason != reason_for(Vote.CALLBACK):
        containment.end_children()
    world.on_root(lambda: _check_result(result, session, supervisor))
    return result


def launch(
    read_config: Callable[[], Config],
    folder: Path,
    callback: Callback,
    comm: Any = None,
    may_exit: bool = False,
    keep_log: bool = True,
) -> RunResult:
    """Train until a stop rule or a signal. Every rank calls this, and gets the same result or error.

    `may_exit` lets a lone process be ended when native code keeps it from stopping. Without `keep_log`,
    the folder is only for scratch.
    """
    with mpi.join(comm) as world, ExitStack() as cleanup:
        config = world.agree(read_config)
        containment = cleanup.enter_context(Containment(config.problem, world))
        with containment.starting():
            session = prepare(config, folder, world, cleanup, keep_log)
        generation, start = session.generation, session.resume_state.checkpoint
        callback = callback if world.rank == 0 else Callback()
        cleanup.enter_context(generation.stop.listening())

        rule = rule_met(config, start)
        done = RunResult(True, rule, start) if rule and session.resume_state.closed else None
        recorder = open_record(session, cleanup) if keep_log and not done else None
        problem = generation.problem
        callback.started(
            Launch(
                config,
                session.path,
                world.size,
                problem.engine,
                problem.engine_note,
                session.repeatable,
                start,
            )
        )
        try:
            result = done or _supervised_loop(session, recorder, callback, containment, may_exit)
        except Exception as error:
            if recorder:
                plain = isinstance(error, InputError | RunError)
                with suppress(RunError):
                    recorder.close("failed", str(error) if plain else f"{type(error).__name__}: {error}")
            raise
        status = "finished" if result.finished else "stopped"
        world.agree(lambda: recorder.close(status, result.reason) if recorder else None)
        if recorder and result.finished:
            journal.discard(session.path.parent)
        callback.ended(result)
        return result
