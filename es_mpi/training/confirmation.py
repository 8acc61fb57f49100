"""The one place that chooses the best. It confirms on fresh seeds, so no reported score was picked by luck.

The highest of many noisy evaluations is too high, so an evaluation only makes a *candidate*. Now and then the
candidate and the best are compared on the same fresh seeds. The problem's reference then scores the winner on
yet other seeds. That score chose nothing, so it is unbiased.

A function is taken at its word until a repeated call gives another value. Until then its best is simply the
best point evaluated.

Every decision follows from logged numbers and never from the clock, so ranks and resumes change none.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from es_mpi import core
from es_mpi.config.schema import Config
from es_mpi.core import Episodes, Floats, Ints, RunError, returns, seeds
from es_mpi.core.outputs import Layout
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.runs.progress import calls_left, rule_met, spare_calls
from es_mpi.storage.confirmations import Confirmation, Purpose, Spent
from es_mpi.storage.records import Checkpoint, Scored

SHARE = {Purpose.ROUTINE: 0.03, Purpose.TARGET: 0.03, Purpose.CLOSING: 0.02}
"""What each kind of confirmation may cost, as a share of the training steps."""
TOTAL_SHARE = 0.07
"""The closing one may also take what the others have left of this."""
ROUTINE_GROWTH = 1.1
"""The run grows by this factor between routine confirmations, so that their share falls in a long run."""
TARGET_GROWTH = 1.5
"""After growing by this factor, a run may try for its target again even if it has overspent."""
PRECISION = 0.01
"""No more episodes are run once the standard error is this share of the score."""
SURE = 2.0
"""A difference is clear when it is this many standard errors."""
FEWEST_CALLS, FEWEST_EPISODES, MOST = 16, 10, 1024
ROUND_REPEATS = 5
"""A round value, such as a count, often repeats by chance. So its checks take this many calls."""
ROUNDING = 1e-6
"""Values that differ by a smaller share are the same: the shape of a batch can change a float32 sum."""

Evaluate = Callable[[Problem, Sequence[Scored], Ints], Episodes]
"""Evaluates each policy on each seed, and gives the episodes as policies × seeds."""


class Estimate(NamedTuple):
    """Of a fitness: higher is better, whatever the problem's sense."""

    mean: float
    deviation: float
    size: int

    @classmethod
    def of(cls, values: Floats) -> "Estimate":
        with np.errstate(all="ignore"):
            deviation = float(values.std(ddof=1)) if len(values) > 1 else math.nan
            return cls(float(values.mean()), deviation, len(values))

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(self.size)

    def clearly_reaches(self, level: float) -> bool:
        return self.mean - SURE * self.error >= level


def with_evaluation(checkpoint: Checkpoint, evaluation: Slots, sense: int) -> Checkpoint:
    """One that beats its rivals becomes the candidate or, without noise, the best."""
    episodes, layout = evaluation.episodes, evaluation.layout
    steps, best, pending = int(episodes["steps"].sum()), checkpoint.best, checkpoint.pending
    after = replace(
        checkpoint,
        evaluated=checkpoint.state.generation,
        score=core.score(episodes, sense),
        evaluation_steps=steps / len(episodes),
        calls=checkpoint.calls + evaluation.calls,
        outputs=evaluation.outputs[:1].flatten(),
        feasible=not layout or bool(layout.feasible(evaluation.outputs).all()),
    )
    rivals = [sense * pending.reward] if pending else []
    if best:
        rivals.append(sense * (best.reward if math.isnan(best.to_beat) else best.to_beat))
    if not (after.feasible and sense * after.score > max(rivals, default=-math.inf)):
        return after
    return replace(after, candidate=after.current()) if after.noisy else replace(after, best=after.current())


def with_best_sample(checkpoint: Checkpoint, population: Slots, sense: int) -> Checkpoint:
    """Without noise a sample cannot be lucky, so a feasible one may be the best."""
    layout, episodes, state = population.layout or Layout(), population.episodes, checkpoint.state
    if checkpoint.noisy and not layout.constrained:
        return checkpoint
    fitness = np.where(episodes["failed"], -np.inf, sense * episodes["reward"])

    def scored(index: int) -> Scored:
        point, value = population.points(index, index + 1)[0], float(episodes["reward"][index])
        outputs = population.outputs[index : index + 1].flatten()
        return Scored(state.generation, value, point, state.moments, index, outputs=outputs)

    if layout.constrained:
        violation = np.where(episodes["failed"], np.inf, layout.violations(population.outputs).sum(axis=1))
        index, closest = int(np.lexsort((-fitness, violation))[0]), checkpoint.closest
        if violation[index] <= (layout.violations(closest.outputs).sum() if closest else np.finfo(float).max):
            checkpoint = replace(checkpoint, closest=scored(index))
        fitness[violation > 0] = -np.inf
    index, best = int(fitness.argmax()), checkpoint.best
    if checkpoint.noisy or fitness[index] <= (sense * best.reward if best else -np.inf):
        return checkpoint
    return replace(checkpoint, best=scored(index))


class Infeasible(RunError):
    """The run has ended, and no call kept the constraints."""

    config: Config
    checkpoint: Checkpoint


def check_feasible(config: Config, checkpoint: Checkpoint, layout: Layout, reason: str) -> None:
    if not checkpoint.best and (closest := checkpoint.closest) and not layout.feasible(closest.outputs):
        error = Infeasible(
            f"no point kept the constraints in {checkpoint.calls:,} calls"
            + (f", when it reached {reason}" if reason.startswith("stop.") else "")
            + f". At the closest, the worst violation is {layout.worst_violation(closest.outputs)}"
        )
        error.config, error.checkpoint = config, checkpoint
        raise error


def _is_round(value: float) -> bool:
    """A count, or a count over a small number. A program that prints six digits seldom gives one."""
    return abs(value) < 1e5 and abs(Fraction(value).limit_denominator(1000) - value) <= 1e-13 * abs(value)


def _budget(config: Config, checkpoint: Checkpoint) -> float:
    """The calls that `stop.calls` leaves for a confirmation."""
    if config.stop.calls and rule_met(config, checkpoint):
        return calls_left(config, checkpoint)
    return spare_calls(config, checkpoint, checkpoint.noisy)


def due(config: Config, problem: Problem, checkpoint: Checkpoint, finished: bool) -> Purpose | None:
    """What must be confirmed before the run goes on. `finished` is whether it has nothing else left to do."""
    if config.problem.env and not config.eval.every:
        return None
    generation, spent, best = checkpoint.state.generation, checkpoint.spent, checkpoint.best
    target, sense = config.stop.reward, config.problem.sense
    if checkpoint.has_reached(target, sense) or (budget := _budget(config, checkpoint)) < 1:
        return None
    if not checkpoint.noisy:
        if best is None:
            return None
        if target is not None and sense * best.reward >= sense * target and not best.episodes:
            return Purpose.TARGET
        if finished:
            checks = ROUND_REPEATS if _is_round(best.reward) and config.search.revision == 2 else 1
            return (
                Purpose.CLOSING
                if best.episodes < checks and spent[Purpose.CLOSING].generation < generation
                else None
            )
        last = spent[Purpose.ROUTINE].generation
        if best.episodes or (config.problem.known and best.identity == (0, -1)):
            return None
        return Purpose.ROUTINE if last < 0 or generation >= 2 * last + 50 else None
    if finished:
        return Purpose.CLOSING if spent[Purpose.CLOSING].generation < generation else None
    if checkpoint.evaluated < generation or budget < 2 * FEWEST_CALLS:
        return None
    on_target = target is not None and checkpoint.feasible and sense * checkpoint.score >= sense * target
    if on_target and _may_try_target(checkpoint):
        return Purpose.TARGET
    least = _fewest(config) * (1 + problem.reference_cost) * checkpoint.evaluation_steps
    waited = generation >= ROUTINE_GROWTH * spent[Purpose.ROUTINE].generation
    if checkpoint.pending and waited and _allowance(checkpoint, Purpose.ROUTINE) >= least:
        return Purpose.ROUTINE
    return None


def _allowance(checkpoint: Checkpoint, purpose: Purpose) -> float:
    """In steps of the problem's own engine. It is negative after an overdraft."""
    own = SHARE[purpose] * checkpoint.steps - checkpoint.spent[purpose].cost
    if purpose is not Purpose.CLOSING:
        return own
    return max(own, TOTAL_SHARE * checkpoint.steps - sum(each.cost for each in checkpoint.spent.values()))


def _may_try_target(checkpoint: Checkpoint) -> bool:
    generation, last = checkpoint.state.generation, checkpoint.spent[Purpose.TARGET].generation
    return generation > last and (
        _allowance(checkpoint, Purpose.TARGET) >= 0 or generation >= TARGET_GROWTH * last
    )


def _fewest(config: Config) -> int:
    """The episodes behind a score. Someone who evaluates on few of them finds them costly."""
    return min(max(config.eval.episodes, 2), FEWEST_EPISODES) if config.problem.env else FEWEST_CALLS


def confirm(
    config: Config,
    problem: Problem,
    checkpoint: Checkpoint,
    purpose: Purpose,
    evaluate: Evaluate,
    layout: Layout,
) -> tuple[Checkpoint, list[Confirmation]]:
    """The checkpoint afterwards, and the rows for the log."""
    procedure = _Procedure(config, problem, checkpoint, purpose, evaluate, layout)
    if not checkpoint.noisy:
        procedure.repeat_best()  # if that shows noise, `due` asks for more
    elif purpose is Purpose.TARGET:
        procedure.try_target(checkpoint.current())
    else:
        procedure.choose_best()
    return procedure.checkpoint, procedure.rows


class _Procedure:
    def __init__(
        self,
        config: Config,
        problem: Problem,
        checkpoint: Checkpoint,
        purpose: Purpose,
        evaluate: Evaluate,
        layout: Layout,
    ) -> None:
        self.checkpoint, self._layout = checkpoint, layout
        self.rows: list[Confirmation] = []
        self._problem, self._purpose, self._evaluate = problem, purpose, evaluate
        self._sense, self._fewest = config.problem.sense, _fewest(config)
        self._target = None if config.stop.reward is None else self._sense * config.stop.reward
        part = 2 * (len(Purpose) * checkpoint.state.generation + list(Purpose).index(purpose))
        self._left = _budget(config, checkpoint)
        self._thorough = config.search.revision == 2
        self._fresh = seeds.confirmation_seeds(config.seed, part + checkpoint.noisy, 4 * MOST)

    def repeat_best(self) -> None:
        """Looks for noise in a function. A target gets three calls, as two throws of a coin often agree."""
        best = self.checkpoint.best
        assert best
        count, first = (
            3 if self._purpose is Purpose.TARGET else 1,
            not self.checkpoint.spent[Purpose.ROUTINE].cost,
        )
        if self._thorough and _is_round(best.reward) and (first or self._purpose is not Purpose.ROUTINE):
            count = ROUND_REPEATS
        calls = self._episodes([best], count, self._problem)
        values = calls["reward"][calls["failed"] == 0]
        if np.allclose(values, best.reward, rtol=ROUNDING, atol=0):
            self._log(self._purpose, [best], calls, self._problem)
            best = replace(best, error=0.0, episodes=calls.size, reached=best.reward)
            self.checkpoint = replace(self.checkpoint, best=best)
        else:
            (score,) = self._log(Purpose.ROUTINE, [best], calls, self._problem)
            self.checkpoint = replace(self.checkpoint, noisy=True, best=self._scored(best, score, score))

    def choose_best(self) -> None:
        checkpoint, purpose, reference = self.checkpoint, self._purpose, self._problem.reference
        old, closing = checkpoint.best, purpose is Purpose.CLOSING
        last = checkpoint.current() if checkpoint.feasible else None
        if closest := checkpoint.closest:  # then the last point counts only if it was seen to be feasible
            last = last if checkpoint.evaluated == checkpoint.state.generation else None
            last = last or (closest if self._layout.feasible(closest.outputs) else None)
        entered = (old, checkpoint.pending, last if closing else None)
        if not (policies := list({each.identity: each for each in entered if each}.values())):
            self.checkpoint = replace(
                checkpoint, spent={**checkpoint.spent, purpose: Spent(0.0, checkpoint.state.generation)}
            )
            return
        winner, shown = self._compare(policies if self._left > len(policies) else policies[-1:])
        if math.isnan(shown.mean) or self._left < 1:
            return
        promising = self._target is not None and shown.mean >= self._target
        if (
            promising
            and self._left >= 2 * FEWEST_CALLS
            and (closing or _may_try_target(checkpoint))
            and self.try_target(winner)
        ):
            return
        count = self._episodes_for_a_score(shown)
        keeps = old is not None and winner.identity == old.identity
        if old and keeps and count < 2 * old.episodes:
            best = replace(old, to_beat=self._sense * shown.mean)
        else:
            (score,) = self._log(purpose, [winner], self._episodes([winner], count, reference), reference)
            if math.isnan(score.mean) or (old and not keeps and self._reference_prefers(old, score)):
                return
            best = self._scored(winner, score, shown)
        self.checkpoint = replace(self.checkpoint, best=best)

    def try_target(self, policy: Scored) -> bool:
        """The problem itself must show the policy to be on target. Then the reference has the last word."""
        problem, target = self._problem, self._target
        assert target is not None
        shown = self._test(policy, problem, FEWEST_CALLS, target, self.checkpoint.steps / 2)
        if not (shown.clearly_reaches(target) or (shown.mean >= target and shown.size >= MOST)):
            return False
        count = max(self._fewest, int(shown.size / problem.reference_cost))
        # The more attempts have failed, the more it may spend: else one of them would pass by luck.
        limit = self.checkpoint.spent[Purpose.TARGET].cost / problem.reference_cost
        score = self._test(policy, problem.reference, count, target, limit)
        # Where the two disagree, what the problem has shown proves nothing.
        agrees = score.mean >= shown.mean - SURE * math.hypot(score.error, shown.error)
        if not (score.clearly_reaches(target) or (agrees and score.mean >= target)):
            return False
        best = replace(self._scored(policy, score, shown), reached=self._sense * target)
        self.checkpoint = replace(self.checkpoint, best=best)
        return True

    def _test(self, policy: Scored, problem: Problem, count: int, target: float, limit: float) -> Estimate:
        """Doubles the episodes, up to `limit` steps, while their mean is on target but not clearly."""
        outcomes = self._episodes([policy], count, problem)
        while True:
            estimate = Estimate.of(self._fitness(outcomes)[0])
            unclear = estimate.mean >= target and not estimate.clearly_reaches(target)
            if not (unclear and self._may_double(outcomes, limit)):
                return self._log(Purpose.TARGET, [policy], outcomes, problem)[0]
            outcomes = np.hstack([outcomes, self._episodes([policy], estimate.size, problem)])

    def _compare(self, policies: list[Scored]) -> tuple[Scored, Estimate]:
        """Doubles the episodes until one leads clearly, or by too little to matter, or a third of the
        allowance is spent. The first of equals wins."""
        limit = _allowance(self.checkpoint, self._purpose) / 3
        # Where they are cheap beside the reference's, there are enough to show a rare fall.
        count = max(2, self._fewest // 2, min(int(self._fewest * self._problem.reference_cost / 16), 64))
        outcomes = self._episodes(
            policies, int(min(count, max(1, self._left / 2 / len(policies)))), self._problem
        )
        while True:
            fitness = self._fitness(outcomes)
            with np.errstate(all="ignore"):
                means = fitness.mean(axis=1)
                first = int(means.argmax())
                leads = [Estimate.of(fitness[first] - other) for other in fitness]
            close = [lead for lead in leads if not lead.clearly_reaches(0)]
            unclear = any(lead.error > PRECISION * abs(means[first]) for lead in close)
            if not (unclear and self._may_double(outcomes, limit)):
                return policies[first], self._log(self._purpose, policies, outcomes, self._problem)[first]
            outcomes = np.hstack([outcomes, self._episodes(policies, outcomes.shape[1], self._problem)])

    def _episodes_for_a_score(self, shown: Estimate) -> int:
        """Fixed beforehand, from the comparison: a count that followed the score itself would bias it."""
        length = max(self.rows[-1].steps / self.rows[-1].episodes, self.checkpoint.evaluation_steps, 1)
        affordable = _allowance(self.checkpoint, self._purpose) / (length * self._problem.reference_cost)
        with np.errstate(all="ignore"):
            needed = np.nan_to_num(np.square(np.divide(shown.deviation, PRECISION * shown.mean)))
        return max(self._fewest, int(min(needed, affordable, MOST)))

    def _reference_prefers(self, old: Scored, new: Estimate) -> bool:
        """The problem's own engine may flatter a policy."""
        margin = SURE * math.hypot(old.error, new.error)
        return self._problem.reference is not self._problem and self._sense * old.reward - margin > new.mean

    def _scored(self, policy: Scored, score: Estimate, shown: Estimate) -> Scored:
        reward, to_beat = self._sense * score.mean, self._sense * shown.mean
        return replace(
            policy, reward=reward, error=score.error, episodes=score.size, to_beat=to_beat, reached=math.nan
        )

    def _may_double(self, outcomes: Episodes, limit: float) -> bool:
        within = 2 * outcomes["steps"].sum() <= limit and outcomes.size + FEWEST_CALLS <= self._left
        return bool(within and 2 * outcomes.shape[1] <= MOST)

    def _episodes(self, policies: Sequence[Scored], count: int, problem: Problem) -> Episodes:
        count = int(min(count, self._left / len(policies)))
        self._left -= count * len(policies)
        chosen, self._fresh = self._fresh[:count], self._fresh[count:]
        return self._evaluate(problem, policies, chosen)

    def _fitness(self, outcomes: Episodes) -> Floats:
        return self._sense * returns(outcomes, self._sense)

    def _log(
        self, purpose: Purpose, policies: Sequence[Scored], outcomes: Episodes, problem: Problem
    ) -> list[Estimate]:
        estimates = [Estimate.of(values) for values in self._fitness(outcomes)]
        judged = problem is self._problem.reference
        for policy, episodes, estimate in zip(policies, outcomes, estimates, strict=True):
            steps = int(episodes["steps"].sum())
            row = Confirmation(
                generation=self.checkpoint.state.generation,
                purpose=purpose,
                policy=policy.generation,
                judged=judged,
                episodes=estimate.size,
                steps=steps,
                cost=float(steps * self._problem.reference_cost if judged else steps),
                mean=self._sense * estimate.mean,
                error=estimate.error,
            )
            self.rows.append(row)
            self.checkpoint = self.checkpoint.with_confirmation(row)
        return estimates
