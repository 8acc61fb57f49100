"""From settings to a run that is ready for its next generation. Every refusal comes before any write."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl

from es_mpi.config.compose import compose_strategy
from es_mpi.config.logged import suited_to
from es_mpi.config.schema import Config, flatten
from es_mpi.core import Constants, InputError, RunError
from es_mpi.core.outputs import Known
from es_mpi.generation import Generation
from es_mpi.isolation import kept
from es_mpi.isolation.failures import Failures
from es_mpi.parallel import launcher
from es_mpi.parallel.mpi import World
from es_mpi.problems.problem import Problem
from es_mpi.runs import build, calls, memo
from es_mpi.runs.capacity import check_memory
from es_mpi.runs.known import best_known
from es_mpi.runs.logs import check_noise, open_own_log, without_lost_start
from es_mpi.runs.ranks import Ranks
from es_mpi.runs.task_defaults import suited_to_task
from es_mpi.search.advance import Goal, first_state
from es_mpi.search.results import Results
from es_mpi.search.strategy import Strategy
from es_mpi.storage import journal
from es_mpi.storage.confirmations import Confirmation
from es_mpi.storage.lock import own_folder
from es_mpi.storage.reader import Log
from es_mpi.storage.records import Checkpoint, Scored, known_datasets, moments_datasets
from es_mpi.storage.schema import LOG_NAME
from es_mpi.storage.writer import LogWriter
from es_mpi.supervision.finished_work import FinishedWork
from es_mpi.supervision.ranks import SupervisedRanks
from es_mpi.supervision.stopping import StopRequest, Vote, reason_for
from es_mpi.supervision.watchdog import Watchdog
from es_mpi.training import machines, trial, unchanged
from es_mpi.training.recorder import Recorder
from es_mpi.training.resuming import ResumeState, read_resume_state


@dataclass(frozen=True)
class Session:
    generation: Generation
    ranks: SupervisedRanks
    resume_state: ResumeState
    path: Path
    noise_hash: str
    repeatable: bool
    signature: list[list[float]]
    rescoring: list[Confirmation]
    """Of the best, after an upgrade. The launch logs it first."""
    check_held: Callable[[], None] | None
    """Rank 0's check that the folder is still its own."""


def _build_problem(
    config: Config, path: Path, failures: Failures, world: World, cleanup: ExitStack
) -> tuple[Config, Problem]:
    """With the settings, to which a task may have added its defaults."""

    def read_log() -> tuple[Config, Constants | None, str | None]:
        log = open_own_log(path, config)
        if log is None:
            return config, None, None
        return without_lost_start(config, log), log.constants(), log.launches[0]["engine"]

    plan, logged, began_on = world.on_root(read_log)  # the quickest refusal comes first
    constants = world.on_root(lambda: build.new_constants(plan)) if logged is None else logged
    with ExitStack() as first:
        plain = world.agree(lambda: build.build_for_training(plan, constants, failures, began_on))
        first.callback(plain.close)
        if config.stated.leaves_the_search_open and (
            (suited := world.on_root(lambda: suited_to_task(config, plain))) != config
        ):
            first.close()
            return _build_problem(suited, path, failures, world, cleanup)
        cleanup.push(first.pop_all())
    world.require_same({f"the version of {name}": version for name, version in machines.versions().items()})
    world.require_same({"the number of parameters": plain.dim, "the environment's spaces": plain.spaces})
    world.agree(lambda: check_memory(plan, plain.dim, world.node_size))
    is_new = logged is None
    return config, world.agree(lambda: build.choose_engine(plan, plain, is_new=is_new, began_on=began_on))


def _noise_hash(strategy: Strategy, world: World) -> str:
    noise_hash = world.on_node_leader(strategy.sampler.fingerprint)
    world.require_same({"the noise": noise_hash})
    return noise_hash


def assemble(config: Config, strategy: Strategy, problem: Problem, ranks: Ranks) -> Generation:
    # A sample's reward is a mean over its episodes, and its steps are their sum.
    goal = Goal(config.problem.sense, build.survival_bonus(config, problem) / config.problem.episodes)
    results = Results(strategy, config.eval.episodes, problem.normalized, ranks.size)
    return Generation(config, strategy, problem, goal, results, ranks)


def _is_amid_a_generation(log: Log) -> bool:
    """Whether this very job ran out of time without finishing one. Were each of its starts to repeat a call,
    calls that take half the time limit would get nowhere."""
    last = log.launches[-1]
    stuck = (
        last["reason"] == reason_for(Vote.DEADLINE) and last["first_generation"] == last["last_generation"]
    )
    return stuck and last["job_id"] == os.environ.get("SLURM_JOB_ID")


def _has_only_a_trial(log: Log, config: Config) -> bool:
    """The function may have been mended since, and even return residuals now. So it is tried again."""
    is_empty = not (log.length or len(log.evaluated))
    return is_empty and config.search.revision == 2 and not _is_amid_a_generation(log)


def _differs(new: Known, old: Known) -> bool:
    return bool(len(new.values)) and (new.layout != old.layout or not np.array_equal(new.values, old.values))


def _first_checkpoint(config: Config, strategy: Strategy, problem: Problem, start: build.Start) -> Checkpoint:
    known, state = start.known, first_state(strategy, start.params, start.observation_stats)
    best = None
    if len(known.values) and not problem.noisy:
        row = best_known(known, config.problem.sense)
        if known.layout.feasible(known.outputs[row]):
            best = Scored(
                0, float(known.values[row]), known.params[row], state.moments, outputs=known.outputs[row]
            )
    return Checkpoint(state, calls=known.calls, noisy=problem.noisy, best=best)


def prepare(
    config: Config,
    folder: Path,
    world: World,
    stop: StopRequest,
    watchdog: Watchdog,
    cleanup: ExitStack,
    keep_log: bool = True,
) -> Session:
    path, settings = folder.absolute() / LOG_NAME, config.problem  # the user's code may change directory
    world.require_same(flatten(config.to_settings()))
    watchdog.start_up_calls = unchanged.MOST_CALLS * settings.timeout
    failures = calls.failures(settings, folder if keep_log else None)
    config, problem = _build_problem(config, folder / LOG_NAME, failures, world, cleanup)
    if not launcher.threads_are_set():  # from Python, numpy was loaded before we could set them
        cleanup.enter_context(threadpoolctl.threadpool_limits(1))
    check_held = None
    log: Log | None = None
    start: build.Start | None = None

    def find_start() -> Known:
        nonlocal start
        if (earlier := open_own_log(path, config)) and not _has_only_a_trial(earlier, config):
            return earlier.known
        with failures.unkept():
            start = build.starting_point(config, problem)
        return earlier.known if earlier and not _differs(start.known, earlier.known) else start.known

    known = world.on_root(find_start)
    config = suited_to(known.layout, config)
    if failures.kept:
        failures.kept = calls.failures(config.problem, folder).kept  # residuals may have turned its sense
    strategy = compose_strategy(config, problem.dim, world, known, problem.spaces)
    noise_hash = _noise_hash(strategy, world)

    def take_folder() -> ResumeState:
        nonlocal check_held, log
        check_held = cleanup.enter_context(own_folder(folder))
        if (
            path.exists()
            and _has_only_a_trial(earlier := Log(path), config)
            and _differs(known, earlier.known)
        ):
            path.unlink()
        if (log := open_own_log(path, config)) is None:  # again: another job may have written meanwhile
            journal.discard(folder)  # these are of a log that was deleted
            kept.discard(folder)
            return ResumeState(
                _first_checkpoint(config, strategy, problem, start or build.starting_point(config, problem))
            )
        check_noise(log, noise_hash)
        return read_resume_state(log, config, problem)

    resume_state = world.on_root(take_folder)
    watchdog.horizon, watchdog.patience = (problem.horizon or 0) * settings.episodes, resume_state.patience
    watchdog.start_up_calls += unchanged.MOST_CALLS * resume_state.seconds_per_sample
    terms = settings.on_error, settings.timeout, resume_state.failed_launches
    finished = FinishedWork(world, stop, path.parent, resume_state.finished, terms)
    ranks = SupervisedRanks(world, stop, watchdog, failures, finished)
    generation, params = assemble(config, strategy, problem, ranks), resume_state.checkpoint.state.params
    if memo.is_wanted(config, problem.dim) and not resume_state.checkpoint.noisy:
        generation = replace(generation, memo=world.on_root(lambda: memo.Memo(config, known, log)))

    def check_log() -> unchanged.Verdict:
        if log is None or _is_amid_a_generation(log):
            return unchanged.Verdict()
        if not (verdict := unchanged.check_unchanged(generation, log, finished)).keeps_journal:
            journal.discard(path.parent)
        return verdict

    with failures.unkept():
        calls.share_place(config, problem, params, world.on_root)
        verdict = world.on_root(check_log)
        if not verdict.keeps_journal:
            finished.forget()
            resume_state = replace(resume_state, finished=())
        if verdict.rescored:
            resume_state = replace(resume_state, checkpoint=verdict.rescored[0], closed=False)
        repeatable = (
            resume_state.repeatable and verdict.same_bits and all(world.gather(problem.trial.repeatable))
        )
        signature = []
        if repeatable and not resume_state.closed:
            repeatable = trial.ranks_agree(problem, params, world)
        if keep_log and not resume_state.closed and problem.spaces:
            signature = world.on_root(lambda: trial.signature(problem, log.start()[0] if log else params))
    if repeatable:  # else the ranks' tasks may differ
        ranks.share_episodes(problem)
    ranks.set_clock(resume_state.checkpoint.seconds)
    rescoring = [verdict.rescored[1]] if verdict.rescored else []
    return Session(
        generation, ranks, resume_state, path, noise_hash, repeatable, signature, rescoring, check_held
    )


def _describe_run(session: Session, writer: LogWriter) -> None:
    """What never changes, written by the first launch."""
    problem, state = session.generation.problem, session.resume_state.checkpoint.state
    writer.put({"initial_params": state.params} | moments_datasets("initial_normalizer", state.moments))
    writer.put({f"constants/{name}": array for name, array in problem.constants.items()})
    known, sense = session.generation.strategy.setup.known, session.generation.goal.sense
    writer.put(known_datasets(known._replace(values=sense * known.values)))
    writer.label("/", {"outputs": json.dumps(known.layout._asdict()), "noisy_trial": known.noisy})
    writer.label("/", {"noise_hash": session.noise_hash, "spaces": problem.spaces})
    writer.label("/", {"survival_bonus": session.generation.goal.survival_bonus})


def _describe_launch(session: Session, cpus: list[str]) -> dict[str, Any]:
    generation = session.generation
    versions = [f"{name} {version}" for name, version in machines.versions().items()]
    return {
        "ranks": session.ranks.world.size,
        "engine": generation.problem.engine,
        "cpu": "; ".join(dict.fromkeys(cpus)),
        "trial": json.dumps(session.signature),
        "job_id": os.environ.get("SLURM_JOB_ID", ""),
        "versions": ", ".join([*versions, session.ranks.world.library()]),
    }


def open_record(session: Session, cleanup: ExitStack) -> Recorder | None:
    """Save the start of the launch. Only rank 0 gets a recorder."""
    generation, resume_state = session.generation, session.resume_state
    cpus = session.ranks.world.gather(machines.cpu())

    def open_on_root() -> Recorder | None:
        if session.check_held is None:
            return None
        writer = LogWriter(session.path, session.check_held)
        cleanup.callback(writer.close)
        writer.label("/", {"config": generation.config.to_toml(), "repeatable": session.repeatable})
        if not resume_state.launches:
            _describe_run(session, writer)
        recorder = Recorder(writer, resume_state.checkpoint, generation.results, resume_state.launches)
        recorder.add_confirmations(resume_state.checkpoint, session.rescoring)
        try:
            recorder.open(session.ranks.world.hosts, _describe_launch(session, cpus))
        except RunError as error:
            raise InputError(str(error)) from None
        return recorder

    return session.ranks.world.agree(open_on_root)
