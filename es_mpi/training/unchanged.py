"""Refuses to go on with a run whose problem now gives other values, by repeating one logged evaluation.

A wrong refusal would strand the run. So where that evaluation differs, more calls must rule out noise, a
flaky simulator, another CPU's rounding and our own upgrade.
"""

import json
import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from es_mpi.core import EPISODE, NO_OUTPUTS, Episodes, Floats, InputError, returns, seeds
from es_mpi.generation import Generation
from es_mpi.isolation.worker import CallError
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.runs import build, calls
from es_mpi.search.advance import first_state
from es_mpi.storage.confirmations import Confirmation, Purpose
from es_mpi.storage.reader import Log
from es_mpi.storage.records import Checkpoint, read_episodes
from es_mpi.supervision.finished_work import FinishedWork
from es_mpi.training import machines, trial
from es_mpi.training.confirmation import ROUNDING, Estimate

NEGLIGIBLE = 1e-12
"""As a share of the run's first values. Near an optimum of 0, a value is all rounding."""
SIGNATURE_ROUNDING = 1e-3
OTHERS = 3
"""The further logged evaluations that are repeated once the first has differed."""
REPEATS = 16
"""The calls of one point that show a value or a failure to be no chance, or that measure the noise."""
MOST_CALLS = 3 * REPEATS
"""About the most that a check makes."""
BEST = "its best"


class Witness(NamedTuple):
    """Logged episodes, with the slots that gave them. The batch from `start` on is repeated."""

    slots: Slots
    logged: Episodes
    what: str
    generation: int
    outputs: Floats = NO_OUTPUTS
    start: int = 0


class Verdict(NamedTuple):
    same_bits: bool = True
    keeps_journal: bool = True
    rescored: tuple[Checkpoint, Confirmation] | None = None
    """Where an upgrade has moved the best's score: the checkpoint with the new one, and its row."""


def _witnesses(generation: Generation, log: Log) -> Iterator[Witness]:
    """The best comes first: that is the answer which must not be stale."""
    checkpoint, config = log.checkpoint, generation.config
    best, rows = checkpoint.best, {int(after): row for row, after in enumerate(log.evaluated)}
    if best and not generation.problem.noisy and (log.length or rows):  # else start-up has tried it
        slots = Slots.scoring(best.params, from_moments(best.moments), np.zeros(1, np.int64))
        yield Witness(
            slots, np.array([(best.reward, 1, 0)], EPISODE), BEST, best.generation, best.outputs[None]
        )
    else:
        policies = {
            each.generation: each for each in (best, checkpoint.candidate, checkpoint.current()) if each
        }
        for after, policy in policies.items():
            if policy.sample < 0 and after in rows:
                row = {f"e/{name}": column[rows[after]] for name, column in log.evaluations.items()}
                fresh = seeds.evaluation_seeds(config.seed, after, config.eval.episodes)
                slots = Slots.scoring(policy.params, from_moments(policy.moments), fresh)
                what = (
                    BEST if best and after == best.generation else f"its evaluation after {after} generations"
                )
                yield from _batches(
                    generation,
                    Witness(slots, read_episodes(row, "e"), what, after, row.get("e/outputs", NO_OUTPUTS)),
                )
    if log.length:
        first = generation.ask(Checkpoint(first_state(generation.strategy, *log.start())))
        first, samples = replace(first, layout=None, outputs=NO_OUTPUTS), next(log.samples(0, 1))
        yield from _batches(
            generation, Witness(first, samples.episodes, "a first sample", 0, samples.outputs)
        )


def _in_journal(generation: Generation, checkpoint: Checkpoint, finished: FinishedWork) -> Iterator[Witness]:
    slots = generation.ask(checkpoint)
    logged = np.zeros(len(slots), EPISODE)
    logged["failed"] = True
    for slot, episode in finished.kept(checkpoint.state, slots).items():
        logged[slot] = episode
    return _batches(generation, Witness(slots, logged, "a sample", checkpoint.state.generation))


def _batches(generation: Generation, whole: Witness) -> Iterator[Witness]:
    size = generation.problem.batch_size(len(whole.slots), 1, whole.slots.evaluation)
    starts = range(0, len(whole.slots), size)
    return (whole._replace(start=start) for start in starts if not whole.logged["failed"][start])


def _values(episodes: Episodes) -> Estimate | None:
    values = episodes["reward"][episodes["failed"] == 0]
    return Estimate.of(values) if len(values) else None


class _Check:
    def __init__(self, generation: Generation, log: Log) -> None:
        self._generation, self._problem, self._log = generation, generation.problem, log
        self._is_env = bool(generation.config.problem.env)
        first = next(log.samples(0, 1)).episodes if log.length else np.zeros(0, EPISODE)
        self._negligible = NEGLIGIBLE * min(
            np.abs(first["reward"][(first["failed"] == 0) & (first["steps"] > 0)]), default=0.0
        )
        self.repeatable = was_repeatable(log, self._problem.noisy) and self._problem.trial.repeatable
        self.failure = ""
        """Why the latest call failed, if it was skipped."""

    def repeat(self, witness: Witness) -> Episodes:
        """A call that fails is made again, as the simulator may be flaky."""
        slots, start = witness.slots, witness.start
        stop = min(start + self._problem.batch_size(len(slots), 1, slots.evaluation), len(slots))
        for _ in range(REPEATS):
            slots.observation_stats.fill(0.0)
            self._problem.evaluate(batch := slots.batch(start, stop))
            if not batch.episodes["failed"].all():
                break
        self.failure, self._latest = slots.reasons.get(start, ""), batch
        return batch.episodes.copy()

    def changed_conditions(self, witness: Witness) -> str | None:
        """How the constraints of the call just repeated differ from the log's, though its value does not."""
        layout, now = self._log.layout, self._latest.layout
        if now and now[:3] != layout[:3]:
            return f"it returned {layout!s:.200}, and now returns {now!s:.200}"
        if not (now and layout.constrained and self.repeatable and witness.outputs.size):
            return None
        old, new = (
            row[layout.conditions] for row in (witness.outputs[witness.start], self._latest.outputs[0])
        )
        # At an optimum a constraint is all rounding, so the trial call's gives its size.
        size = np.abs(np.vstack([old, self._log.known.outputs[:1, layout.conditions]])).max(axis=0)
        for column in np.flatnonzero(np.abs(new - old) > ROUNDING * size)[:1]:
            for _ in range(1 if new[column] % 1 else REPEATS):
                self.repeat(witness)
                if self._latest.outputs[0, layout.residuals + column] != new[column]:
                    return None
            name = layout.columns[layout.residuals + column]
            return f"{name} of {witness.what} was {old[column]:.9g}, and is now {new[column]:.9g}"
        return None

    def differ(self, old: Episodes, new: Episodes) -> bool:
        known = (old["failed"] == 0) & (new["failed"] == 0)
        close = np.isclose(new["reward"], old["reward"], rtol=ROUNDING, atol=self._negligible)
        return not (known.any() and close[known].all())

    def has_moved(self, witness: Witness, new: Episodes) -> bool:
        return self.differ(witness.logged[witness.start : witness.start + len(new)], new)

    def _launches(self, witness: Witness) -> list[machines.Launch]:
        """Those that may have evaluated it."""
        after = witness.generation
        return [
            each
            for each in self._log.launches
            if each["first_generation"] <= after <= each["last_generation"]
        ]

    def predates_upgrade(self, witness: Witness) -> bool:
        """A release may draw other starts in lanes, or solve a robot's contacts otherwise."""
        return self._is_env and any(map(machines.is_other_release, self._launches(witness)))

    def _is_comparable(self, witness: Witness) -> bool:
        """Chaos makes much of an episode's rounding."""
        return self.repeatable and (
            not self._is_env or all(map(machines.is_same_platform, self._launches(witness)))
        )

    def is_stale(self, witness: Witness, new: Episodes, others: Iterator[Witness]) -> bool:
        """Given that it has moved. Only values that repeat, and are not the logged ones, prove a change."""
        if new["failed"].all():
            return not self._is_env or self._is_comparable(witness)
        if not self._is_comparable(witness) or self.differ(new, self.repeat(witness)):
            return self._is_beyond_the_noise(witness, new)
        moved = []
        for other in islice(filter(self._is_comparable, others), OTHERS):
            moved.append(self.has_moved(other, now := self.repeat(other)))
            if moved[-1] and not now["failed"].all() and self.differ(now, self.repeat(other)):
                return self._is_beyond_the_noise(witness, new)
        everywhere, best = bool(moved) and all(moved), self._log.checkpoint.best
        if everywhere and (self._is_env or (new["reward"] % 1).any()):  # a count often repeats by chance
            return True
        if self._is_env and moved and not any(moved):  # state may outlast a reset now and then
            return self._is_beyond_the_noise(witness, new)
        if witness.what == BEST and best and not best.episodes and not everywhere:
            return False  # it may be luck, and the loop has yet to call it again
        return not any(self.differ(new, self.repeat(witness)) for _ in range(REPEATS))

    def slight_change(self, witness: Witness, new: Episodes, others: Iterator[Witness]) -> str | None:
        """One that is small beside the value, as where that holds a large constant. It shows only where
        nothing else moves the last digits: a batch's shape, another CPU, or a table's rounding."""
        settings, best = self._generation.config.problem, self._log.checkpoint.best
        if self._is_env or settings.vectorized or settings.known or not self.repeatable:
            return None
        if not self._has_moved_slightly(witness, new):
            return None
        if witness.what == BEST and best and not best.episodes:  # it may be luck
            other = next(others, None)
            if other is None or not self._has_moved_slightly(other, self.repeat(other)):
                return None
        if not all(np.array_equal(self.repeat(witness), new) for _ in range(REPEATS)):
            return None
        old = witness.logged[witness.start : witness.start + len(new)]["reward"]
        place = int(np.argmax(old != new["reward"]))
        return f"{witness.what} gave {old[place]:.15g}, and now gives {new['reward'][place]:.15g}"

    def _has_moved_slightly(self, witness: Witness, new: Episodes) -> bool:
        old = witness.logged[witness.start : witness.start + len(new)]
        close = np.isclose(new["reward"], old["reward"], rtol=NEGLIGIBLE, atol=self._negligible)
        moved = ~close & (old["failed"] == 0) & (new["failed"] == 0)
        return bool(moved.any()) and all(map(machines.is_same_platform, self._launches(witness)))

    def _is_beyond_the_noise(self, witness: Witness, new: Episodes) -> bool:
        """The margin is wide, and wider for few logged values."""
        old, best = _values(witness.logged), self._log.checkpoint.best
        assert old
        if best and witness.what == BEST and best.episodes > old.size:
            old = Estimate(best.reward, best.error * math.sqrt(best.episodes), best.episodes)
        if not witness.slots.evaluation or old.size < 2:
            return False
        if (first := _values(new)) and abs(first.mean - old.mean) <= 2 * old.deviation:
            return False
        rounds = 1 if self._is_env else math.ceil(REPEATS / len(witness.slots))
        again = [self._problem.evaluate_alone(witness.slots).copy() for _ in range(rounds)]
        if not (now := _values(np.concatenate(again))):
            return False
        error = np.fmax(old.deviation, now.deviation) * math.sqrt(1 / old.size + 1 / now.size)
        if not error and old.size < REPEATS / 2:  # a few equal values do not show that there is no noise
            return False
        return bool(abs(now.mean - old.mean) > 5 * (1 + 4 / (old.size - 1)) * error)

    def rescore(self) -> tuple[Checkpoint, Confirmation] | None:
        """The best, measured anew in the real simulator, if its logged score no longer holds."""
        checkpoint, problem, config = self._log.checkpoint, self._problem, self._generation.config
        if not ((best := checkpoint.best) and best.episodes):
            return None
        fresh = seeds.draw(config.seed, seeds.Stream.PROBE, len(self._log.launches), best.episodes) % 2**29
        slots = Slots.scoring(best.params, from_moments(best.moments), 2**29 + fresh)
        episodes = problem.reference.evaluate_alone(slots)
        now, steps = Estimate.of(returns(episodes, config.problem.sense)), int(episodes["steps"].sum())
        if not abs(now.mean - best.reward) > 2 * math.hypot(now.error, best.error):
            return None
        row = Confirmation(
            generation=checkpoint.state.generation,
            purpose=Purpose.ROUTINE,
            policy=best.generation,
            judged=True,
            episodes=now.size,
            steps=steps,
            cost=float(steps * problem.reference_cost),
            mean=now.mean,
            error=now.error,
        )
        best = replace(best, reward=now.mean, error=now.error, to_beat=now.mean, reached=math.nan)
        return replace(checkpoint.with_confirmation(row), best=best), row


def was_repeatable(log: Log, seeded: bool) -> bool:
    """Noise that does not come from the seed counts too: a killed launch may not have said so."""
    return bool(log.attributes["repeatable"]) and (seeded or not log.checkpoint.noisy)


def _refusal(log: Log, evidence: str) -> InputError:
    folder = log.path.parent
    return InputError(
        f"the problem has changed since the run in {folder} was made: {evidence}. Undo the change to resume, "
        f"or start a run from this one's best in another folder, with warm_start={folder}"
    )


def _go_otherwise(old: list[list[float]], new: list[list[float]]) -> bool:
    if not (old and new):
        return False
    close = np.isclose(new, old, rtol=SIGNATURE_ROUNDING, atol=1e-9) | np.isnan(new) | np.isnan(old)
    return not close.all(axis=1).any()


def _compare_signatures(generation: Generation, log: Log) -> None:
    """This holds on any CPU, and also shows a change that leaves the best's return as it was."""
    launches = [each for each in log.launches if machines.has_same_simulator(each) and "trial" in each]
    if launches and (old := json.loads(launches[-1]["trial"])):
        new = trial.signature(generation.problem, log.start()[0])
        if _go_otherwise(old, new):
            (was, *_), (now, *_) = old[0], new[0]
            how = f"gave {was:.9g}, and now give {now:.9g}" if was != now else "now go otherwise"
            raise _refusal(log, f"the first steps of a trial episode {how}")


def _verdict(generation: Generation, log: Log, finished: FinishedWork | None) -> Verdict:
    check, is_env = _Check(generation, log), bool(generation.config.problem.env)
    if generation.problem.trial.repeatable:
        _compare_signatures(generation, log)
    upgraded = is_env and machines.is_other_release(log.launches[-1])
    witnesses = filter(lambda each: upgraded or not check.predates_upgrade(each), _witnesses(generation, log))
    witness = next(witnesses, None)
    if only_journal := witness is None:
        witness = next(_in_journal(generation, log.checkpoint, finished), None) if finished else None
    if witness is None:
        return Verdict()
    new = check.repeat(witness)
    logged, failure = witness.logged[witness.start : witness.start + len(new)], check.failure
    same_bits = not is_env or np.array_equal(new["reward"], logged["reward"], equal_nan=True)
    if not check.has_moved(witness, new):
        if evidence := not only_journal and check.changed_conditions(witness):
            raise _refusal(log, evidence)
        if evidence := check.slight_change(witness, new, witnesses):
            if only_journal:
                return Verdict(keeps_journal=False)
            raise _refusal(log, evidence)
        return Verdict(same_bits)
    if upgraded:
        return Verdict(same_bits, keeps_journal=False, rescored=check.rescore())
    if not check.is_stale(witness, new, witnesses):
        return Verdict(same_bits)
    if only_journal:
        return Verdict(keeps_journal=False)
    place = int(np.argmax((logged["reward"] != new["reward"]) & (logged["failed"] == 0)))
    now = f"fails (it {failure})" if failure else f"gives {new['reward'][place]:.9g}"
    raise _refusal(log, f"{witness.what} gave {logged['reward'][place]:.9g}, and now {now}")


def _is_drawn_anew(generation: Generation, log: Log) -> bool:
    """Whether two instances of the environment differ, as where a constructor draws a terrain unseeded."""
    config, start = generation.config, log.start()[0]
    failures, engine = calls.failures(config.problem), log.launches[0]["engine"]
    with closing(build.build_for_training(config, log.constants(), failures, engine)) as other:
        return _go_otherwise(trial.signature(other, start), trial.signature(generation.problem, start))


def check_unchanged(generation: Generation, log: Log, finished: FinishedWork | None = None) -> Verdict:
    """In this process alone. Raises `InputError` if the logged values are stale."""
    try:
        return _verdict(generation, log, finished)
    except InputError:
        if generation.config.problem.env and _is_drawn_anew(generation, log):
            return Verdict(same_bits=False)
        raise
    except CallError as error:
        raise InputError(f"in repeating a call that {log.path} holds, {error}") from None
