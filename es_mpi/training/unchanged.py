"""Refuses to go on with a run whose problem now gives other values, by repeating one logged evaluation."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from es_mpi.config.schema import Config
from es_mpi.core import EPISODE, Episodes, InputError, seeds
from es_mpi.generation import Generation
from es_mpi.isolation.worker import CallError
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems import fingerprint
from es_mpi.problems.batches import Slots
from es_mpi.problems.fingerprint import Fingerprint
from es_mpi.problems.importing import import_callable
from es_mpi.problems.problem import Problem
from es_mpi.search.advance import first_state
from es_mpi.storage.reader import Log, Outline
from es_mpi.storage.records import Checkpoint, read_episodes
from es_mpi.supervision.ranks import SupervisedRanks
from es_mpi.training.confirmation import ROUNDING, Estimate
from es_mpi.training.machines import same_platform

QUICK_SECONDS = 0.25
"""A quicker evaluation is repeated even where no input is known to have changed."""
NEGLIGIBLE = 1e-12
"""As a share of the run's first values. Near an optimum of 0, a value is all rounding."""


class Witness(NamedTuple):
    """Logged episodes, with the slots that gave them. Those from `start` on are repeated."""

    slots: Slots
    logged: Episodes
    what: str
    start: int = 0


class Verdict(NamedTuple):
    inputs: Fingerprint
    """For the new launch to log."""
    same_bits: bool = True
    keeps_journal: bool = True


def _take(references: list[str], values: Any, problem: Problem) -> Fingerprint:
    code = []
    for reference in references:
        with suppress(InputError):  # an id that its module registers
            code.append(import_callable(reference, ""))
    # Their own files count even where they are installed as a package.
    files = [getattr(sys.modules.get(getattr(each, "__module__", "")), "__file__", "") for each in code]
    return fingerprint.take([*code, values, *files, *getattr(problem, "files", ())])


def take_fingerprint(config: Config, problem: Problem) -> Fingerprint:
    settings = config.problem
    names = (settings.env, settings.function, config.policy.kind, *(each.name for each in settings.wrappers))
    values = [settings.kwargs, *(each.kwargs for each in settings.wrappers)]
    return problem.apply(partial(_take, [name for name in names if name and ":" in name], values))


def _logged_fingerprint(log: Outline) -> Fingerprint | None:
    """None for a log of format 1."""
    text = log.launches[-1].get("inputs")
    return None if text is None else json.loads(text)


def was_repeatable(log: Log, problem: Problem) -> bool:
    """Noise that does not come from the seed counts too: a killed launch may not have said so."""
    return bool(log.attributes["repeatable"]) and (problem.noisy or not log.checkpoint.noisy)


def files_changed(log: Outline) -> bool:
    """Runs none of the user's code."""
    files = {name: digest for name, digest in (_logged_fingerprint(log) or {}).items() if name[0] == "/"}
    return bool(fingerprint.changes(files, {}))


def _witnesses(generation: Generation, log: Log) -> Iterator[Witness]:
    """The best comes first: that is the answer which must not be stale."""
    checkpoint, config = log.checkpoint, generation.config
    best, rows = checkpoint.best, {int(after): row for row, after in enumerate(log.evaluated)}
    if best and not (checkpoint.noisy or generation.problem.noisy):
        slots = Slots.scoring(best.params, from_moments(best.moments), np.zeros(1, np.int64))
        yield Witness(slots, np.array([(best.reward, 1, 0)], EPISODE), "its best")
    for policy in (best, checkpoint.candidate, checkpoint.current()):
        if policy and policy.sample < 0 and policy.generation in rows:
            row = {f"e/{name}": column[rows[policy.generation]] for name, column in log.evaluations.items()}
            fresh = seeds.evaluation_seeds(config.seed, policy.generation, config.eval.episodes)
            slots = Slots.scoring(policy.params, from_moments(policy.moments), fresh)
            what = "its best" if policy is best else f"its evaluation after {policy.generation} generations"
            yield Witness(slots, read_episodes(row, "e"), what)
    if log.length:
        first = generation.ask(Checkpoint(first_state(generation.strategy, *log.start())))
        yield Witness(first, next(log.samples(0, 1)).episodes, "its first sample")


def _witness_in_journal(
    generation: Generation, ranks: SupervisedRanks, checkpoint: Checkpoint
) -> Witness | None:
    slots = generation.ask(checkpoint)
    logged = np.zeros(len(slots), EPISODE)
    logged["failed"] = True
    for slot, episode in ranks.finished.kept(checkpoint.state, slots).items():
        logged[slot] = episode
    size = generation.problem.batch_size(len(slots), 1, False)
    start = int(logged["failed"].argmin()) // size * size
    return None if logged["failed"].all() else Witness(slots, logged, "a sample", start)


class _Check:
    def __init__(self, generation: Generation, log: Log, witness: Witness) -> None:
        self._generation, self._log, self.witness = generation, log, witness
        size = generation.problem.batch_size(len(witness.slots), 1, witness.slots.evaluation)
        self._span = witness.start, min(witness.start + size, len(witness.slots))
        self.logged = witness.logged[slice(*self._span)]
        first = next(log.samples(0, 1)).episodes if log.length else self.logged
        self._negligible = NEGLIGIBLE * min(np.abs(first["reward"][first["failed"] == 0]), default=0.0)

    def repeat(self, whole: bool = False) -> Episodes:
        """Its first batch, or all of it."""
        problem, slots = self._generation.problem, self.witness.slots
        slots.observation_stats.fill(0.0)
        if whole:
            return problem.evaluate_alone(slots).copy()
        problem.evaluate(batch := slots.batch(*self._span))
        return batch.episodes.copy()

    def differ(self, old: Episodes, new: Episodes) -> bool:
        """A call that fails now says nothing where such calls are skipped."""
        known = (old["failed"] == 0) & ~(
            (new["failed"] != 0) & (self._generation.config.problem.on_error == "skip")
        )
        close = np.isclose(new["reward"], old["reward"], rtol=ROUNDING, atol=self._negligible)
        return not (close & (new["failed"] == 0))[known].all()

    def beyond_the_noise(self, new: Episodes) -> bool:
        """The margin is wide, and wider for few episodes: a wrong refusal would strand the run."""
        witness, best = self.witness, self._log.checkpoint.best
        if not witness.slots.evaluation:
            return False
        new = new if len(new) == len(witness.slots) else self.repeat(whole=True)
        values = [each["reward"][each["failed"] == 0] for each in (witness.logged, new)]
        if not all(map(len, values)):
            return False
        old, now = map(Estimate.of, values)
        if best and witness.what == "its best" and best.episodes > old.size:
            old = Estimate(best.reward, best.error * math.sqrt(best.episodes), best.episodes)
        error = np.fmax(old.deviation, now.deviation) * math.sqrt(1 / old.size + 1 / now.size)
        return old.size > 1 and bool(abs(now.mean - old.mean) > 5 * (1 + 4 / (old.size - 1)) * error)


def _is_quick(generation: Generation, log: Log) -> bool:
    busy = log.columns("seconds_evaluating")["seconds_evaluating"][-10:]
    ranks = max(launch["ranks"] for launch in log.launches[-2:])
    return bool(len(busy)) and bool(busy.max() * ranks / generation.strategy.size < QUICK_SECONDS)


def _refusal(log: Log, check: _Check, new: Episodes, changed: list[str]) -> InputError:
    place = int(np.argmax((check.logged["reward"] != new["reward"]) & (check.logged["failed"] == 0)))
    old, now = check.logged["reward"][place], new["reward"][place]
    files = [name for name in changed if name[0] == "/"]
    cause = f" ({', '.join(files[:3])} changed)" if files else ""
    folder = log.path.parent
    return InputError(
        f"the problem has changed since the run in {folder} was made{cause}: {check.witness.what} gave "
        f"{old:.9g}, and now gives {now:.9g}. Undo the change to resume, or start a run from this one's "
        f"best in another folder, with warm_start={folder}"
    )


def check_unchanged(generation: Generation, ranks: SupervisedRanks, log: Log | None) -> Verdict:
    """For rank 0 alone. Raises `InputError` if the logged values are stale."""
    config, problem = generation.config, generation.problem
    if log is None:
        return Verdict(take_fingerprint(config, problem))
    logged, before = _logged_fingerprint(log), take_fingerprint(config, problem)
    changed = [] if logged is None else fingerprint.changes(logged, before)
    exact = was_repeatable(log, problem) and problem.trial.repeatable and same_platform(log)
    if logged is not None and not changed and not (exact and _is_quick(generation, log)):
        return Verdict(logged)

    sound = (each for each in _witnesses(generation, log) if not each.logged["failed"][0])
    if (witness := next(sound, None) or _witness_in_journal(generation, ranks, log.checkpoint)) is None:
        return Verdict(before, keeps_journal=not changed)
    check = _Check(generation, log, witness)
    try:
        with ranks.failures.unkept():
            new = check.repeat()
            stale = check.differ(check.logged, new) and _is_stale(
                check, new, config, log, exact, bool(changed)
            )
    except CallError as error:
        raise InputError(f"in repeating a call that {log.path} holds, {error}") from None
    if stale and log.length:
        raise _refusal(log, check, new, changed)
    same_bits = np.array_equal(new["reward"], check.logged["reward"], equal_nan=True)
    inputs = fingerprint.without_outputs(before, take_fingerprint(config, problem))
    # With no generation logged, nothing is stale but the journal.
    keeps_journal = bool(log.length) or not check.differ(check.logged, new)
    return Verdict(inputs, same_bits or not config.problem.env or not log.length, keeps_journal)


def _is_stale(check: _Check, new: Episodes, config: Config, log: Log, exact: bool, changed: bool) -> bool:
    """Given that the values differ. Noise can do that too, and so can chaos on another CPU."""
    if config.problem.env:
        comparable = exact and changed  # else it may be state that outlasts a reset only now and then
    elif not log.checkpoint.noisy and changed and log.confirmations:
        comparable = True  # repeated calls have shown it to be free of noise
    else:
        comparable = bool(log.attributes["repeatable"]) and not check.differ(new, check.repeat())
    return comparable or check.beyond_the_noise(new)
