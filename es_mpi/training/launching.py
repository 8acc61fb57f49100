"""One launch: start-up, the supervised loop, and the record of how it ended."""

import signal
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from es_mpi.config.schema import Config
from es_mpi.core import InputError, RunError
from es_mpi.generation import EverySampleFailed
from es_mpi.parallel import mpi
from es_mpi.runs.progress import Callback, Launch, RunResult, rule_met
from es_mpi.storage import journal
from es_mpi.supervision.stopping import STOPPED_EARLY, StopRequest, Vote, reason_for
from es_mpi.supervision.supervisor import Supervisor, say_stopped
from es_mpi.supervision.watchdog import Watchdog, least_seconds
from es_mpi.training.containment import Containment
from es_mpi.training.loop import Loop
from es_mpi.training.recorder import Recorder
from es_mpi.training.startup import Session, open_record, prepare


class IsARace(InputError):
    """A launch is one run."""


def _check_result(result: RunResult, session: Session, supervisor: Supervisor) -> None:
    """Some early stops must not pass for resumable ones, or the job would requeue for ever."""
    world, deadline, start = session.ranks.world, supervisor.deadline, session.resume_state
    if supervisor.hang and result.reason == reason_for(Vote.HUNG):
        raise RunError(f"{world.name(supervisor.hang.rank)}: {supervisor.hang.message}")
    if (
        result.reason == reason_for(Vote.DEADLINE)
        and deadline.had_most_of_the_job
        and result.checkpoint.state.generation == start.checkpoint.state.generation
        and journal.count(journal.read(session.path.parent)) <= journal.count(start.finished)
    ):
        raise RunError(deadline.too_short_for("one evaluation"))


def _supervised_start(
    start_up: Callable[[], Session], world: mpi.World, stop: StopRequest, watchdog: Watchdog, may_exit: bool
) -> Session | None:
    """None where a stop cut it short. Several ranks could not leave their collectives together, so their
    supervisors end the job, unless they reach the loop in time."""
    sessions: list[Session] = []
    with Supervisor(world, stop, watchdog, None, may_exit, starting=True) as supervisor, watchdog.starting():
        if world.size > 1:
            return start_up()
        stop.run_unless_stopped(lambda: sessions.append(start_up()))
    if supervisor.hang:
        raise RunError(supervisor.hang.message)
    return sessions[0] if sessions else None


def _supervised_loop(
    session: Session,
    recorder: Recorder | None,
    loop: Loop,
    containment: Containment,
    may_exit: bool,
) -> RunResult:
    ranks, world = session.ranks, session.ranks.world
    with Supervisor(world, ranks.stop, ranks.watchdog, recorder, may_exit) as supervisor:
        containment.watch(supervisor, ranks.failures)
        try:
            result = loop.run()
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
    make_loop: Callable[[Session, Recorder | None, Callback], Loop] | None = None,
) -> RunResult:
    """Train until a stop rule or a signal. Every rank calls this, and gets the same result or error.

    `may_exit` lets a lone process be ended when native code keeps it from stopping. Without `keep_log`,
    the folder is only for scratch. A loop from `make_loop` is run even where the run has finished.
    """
    with mpi.join(comm) as world, ExitStack() as cleanup:
        config = world.agree(read_config)
        if race := max(world.gather(config.race or 0)):
            raise IsARace(
                f"race is {race}, and only the command es-mpi runs a race. For one run, set race = 1"
            )
        containment = cleanup.enter_context(Containment(config.problem, world))
        stop, watchdog = (
            StopRequest(),
            Watchdog(world, world.agree(least_seconds), config.problem.timeout > 0),
        )
        cleanup.enter_context(stop.listening())
        with containment.starting():
            start_up = partial(prepare, config, folder, world, stop, watchdog, cleanup, keep_log)
            session = _supervised_start(start_up, world, stop, watchdog, may_exit)
        if session is None:
            if may_exit:
                say_stopped(stop.vote, "during start-up")
            raise (
                KeyboardInterrupt
                if stop.vote == signal.SIGINT and not may_exit
                else SystemExit(STOPPED_EARLY)
            )
        generation, start = session.generation, session.resume_state.checkpoint
        callback = callback if world.rank == 0 else Callback()

        rule = session.resume_state.closed and rule_met(generation.config, start)
        done = RunResult(True, rule, start) if rule else None
        recorder = open_record(session, cleanup) if keep_log and not done else None
        problem = generation.problem
        callback.started(
            Launch(
                generation.config,
                session.path,
                world.size,
                problem.engine,
                problem.engine_note,
                session.repeatable,
                start,
            )
        )
        try:
            loop = (make_loop or Loop)(session, recorder, callback)
            result = (
                done
                if done and not make_loop
                else _supervised_loop(session, recorder, loop, containment, may_exit)
            )
        except Exception as error:
            if recorder:
                plain = isinstance(error, InputError | RunError)
                with suppress(RunError):
                    recorder.close("failed", str(error) if plain else f"{type(error).__name__}: {error}")
                if isinstance(error, EverySampleFailed):
                    journal.discard(session.path.parent)
            raise
        status = "finished" if result.finished else "stopped"
        world.agree(lambda: recorder.close(status, result.reason) if recorder else None)
        if recorder and result.finished:
            journal.discard(session.path.parent)
        callback.ended(result)
        return replace(result, config=generation.config)
