"""What a run's numbers show to be wrong, in words, with what to try."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from es_mpi.analysis.runs import Record
from es_mpi.analysis.wording import duration, percent, plural, printable, score
from es_mpi.api.loading import load
from es_mpi.core import Floats, metrics
from es_mpi.runs.progress import UNCONVERGED
from es_mpi.search.methods import UPDATES

RECENT = 20
"""Generations that stand for the present, and that are probed for the effect of σ."""
STANDING_SHARE = 0.15
"""A policy that earns within this share of what standing does has not begun on its task."""
WOBBLE_SHARE = 0.05
"""Scores that jump about by this share of the run's gain show that the steps do harm."""
LONG_STEP = 0.4
"""In perturbations. Shortening a step below this did not help Walker2d."""
IDLE_SHARE = 0.25
OVERHEAD_SHARE = 0.25
OVERHEAD_SECONDS = 60
"""In a run shorter than this, overhead costs too little to mention."""


class Finding(NamedTuple):
    title: str
    text: str


def _failure(run: Record) -> Iterator[Finding]:
    if run.state == "failed":
        yield Finding("The run failed", f"After generation {run.log.length:,}: {printable(run.reason)}")
    elif why := UNCONVERGED.get(run.reason):
        yield Finding(
            "The search found no answer", f"It ended as {run.reason}: {why}" + "." * (why[-1] != "?")
        )


def _failed_episodes(run: Record) -> Iterator[Finding]:
    failed, noun = run.columns["failed"], run.words.episode
    in_evaluation = int(run.log.read("evaluations/failed", slice(len(run.log.scores))).sum())
    counts = []
    if failed.any():
        share = percent(failed.sum() / (len(failed) * run.population_size))
        first = np.flatnonzero(failed)[0] + 1
        counts.append(f"{plural(int(failed.sum()), 'sample')} ({share}, from generation {first:,})")
    if in_evaluation:
        counts.append(plural(in_evaluation, f"evaluation {noun}"))
    advice = (
        "es-mpi export --samples shows where and why. If they lie in one region, set bounds that exclude it."
        if run.is_function
        else "Check the environment's numerics, or lower search.sigma."
    )
    if counts:
        yield Finding(
            f"Failed {noun}s",
            f"{' and '.join(counts)} gave NaN or infinity, or did not complete. Each counted as the worst of "
            f"its generation. {advice}",
        )


def _fit(run: Record) -> Iterator[Finding]:
    if run.log.layout.residuals and (fit := load(run.log.path).fit):
        for warning in fit.warnings:
            yield Finding("The fit needs care", f"In this fit, {printable(warning)}.")


def _infeasible(run: Record) -> Iterator[Finding]:
    layout = run.log.layout
    if layout.constrained and math.isnan(run.log.best_score) and run.log.shape("closest/outputs"):
        worst = printable(layout.worst_violation(run.log.read("closest/outputs")))
        yield Finding(
            "No point keeps the constraints",
            f"At the point that came closest, {worst}. "
            "A constraint holds at 0 or below. Check its sign, or widen the bounds.",
        )


def _tied(run: Record) -> Iterator[Finding]:
    columns, reward = run.columns, run.words.reward
    tied = columns["reward_min"] == columns["reward_max"]
    if not len(tied) or tied[-RECENT:].mean() < 0.8:
        return
    # A generation may leave slots unused, and one sample has nothing to tie with.
    used = run.log.read("samples/steps", slice(max(len(tied) - RECENT, 0), len(tied))) > 0
    several = used.reshape(len(used), -1).sum(axis=1) + bool(run.log.shape("centre/reward")) > 1
    if not several.any() or tied[-RECENT:][several].mean() < 0.8:
        return
    level, title = columns["reward_max"][tied][-1], f"{reward.capitalize()}s all tied"
    start = columns["reward_min"][0], columns["reward_max"][0]
    if run.sense * level > run.sense * np.clip(columns["reward_mean"][0], *start):
        if run.reason.startswith("converged"):
            return
        title += " after learning"
        advice = "If that is the best there is, stop.reward ends the run there. If not, raise search.sigma."
    elif start[0] <= level <= start[1]:
        advice = f"Either σ is too small (raise search.sigma), or the {reward} is flat all around the start."
    else:
        advice = "That is worse than the start, so a step has overshot. Lower optimizer.step_size."
    yield Finding(
        title,
        f"In {tied.sum():,} of {plural(len(tied), 'generation')}, every sample got the same {reward}, "
        f"lately {score(level)}, which leaves nothing to learn from. {advice}",
    )


def _sigma_is_felt(rewards: Floats) -> bool:
    """The sides of a direction share an episode seed, so only σ sets them apart. It is lost if that gap is
    next to nothing beside the differences between episodes, or beside the reward's last digits."""
    rewards = rewards / np.abs(rewards).max()
    if rewards.shape[1] == 1:
        return bool(np.ptp(rewards) > 1e-10)
    gap = np.abs(rewards[:, 0] - rewards[:, 1]).mean()
    return bool(gap > max(1e-3 * rewards.mean(axis=1).std(), 1e-10))


def _small_sigma(run: Record) -> Iterator[Finding]:
    """It must hold from the start: the gap also closes at an optimum."""
    if run.log.layout.residuals and UPDATES[run.config.search.update].converges:
        return  # its differences are small on purpose
    untied = np.flatnonzero(run.columns["reward_min"] < run.columns["reward_max"])
    felt = []
    for row in np.unique(untied[np.linspace(0, len(untied) - 1, RECENT, dtype=int)]) if len(untied) else ():
        sound = ~run.log.read("samples/failed", row).any(axis=1) & run.log.read("samples/steps", row).all(
            axis=1
        )
        rewards = run.log.read("samples/reward", row)[sound]
        if rewards.size > 1 and rewards.any():
            felt.append(_sigma_is_felt(rewards))
            if felt[0]:
                return
    if felt and np.mean(felt) <= 0.2:
        yield Finding(
            "σ is too small to matter",
            f"With search.sigma = {run.config.search.sigma:g}, a perturbation changes the {run.words.reward} "
            "by next to nothing, beside its size or its noise. Raise it tenfold or more, unless the run "
            "started at an optimum.",
        )


def _progress(run: Record) -> Iterator[Finding]:
    scores = run.progress
    if run.log.length < RECENT or len(scores) < 3:
        return
    first, best = scores[0], run.best(scores)
    has_step = not UPDATES[run.config.search.update].converges
    remedy = f"another {'optimizer.step_size or ' * has_step}search.sigma"
    lately = np.median(scores[-max(len(scores) // 10, 3) :])
    if run.sense * lately <= run.sense * first and run.sense * best <= run.sense * first:
        yield Finding(
            "It is not learning",
            f"It began at {score(first)}, has never done better, and is now at {score(scores[-1])}. "
            f"Try {remedy}, or more search.directions.",
        )
    elif abs(best - lately) > abs(best - first) / 2 and abs(best - scores[-1]) > abs(best - first) / 2:
        yield Finding(
            "It has not kept what it gained",
            f"It went from {score(first)} to {score(best)}, and back to {score(scores[-1])}. Either that "
            f"best was luck, or the steps are too long. Try {remedy}, or more search.directions.",
        )


def _standing(run: Record) -> Iterator[Finding]:
    """A built-in policy starts with a constant action. If that stays up, it shows what standing earns. If it
    falls, standing earns the bonus for survival."""
    log, config = run.log, run.config
    if run.is_function or log.length < RECENT or len(log.scores) < 3:
        return
    steps = log.read("evaluations/steps", slice(len(log.scores)))
    began_up = (steps[0] == steps.max()).all()
    if (steps[-2:] >= 0.9 * steps.max()).mean() < 0.75 or not (began_up or steps.max() > 2 * steps[0].mean()):
        return
    terms = {name: sums / steps for name, sums in log.metrics().items() if metrics.kind(name) == "sum"}
    bonuses = [name for name, each in terms.items() if np.ptp(each[-1]) < 0.02 * each[-1].min()]
    bonuses = [name for name in bonuses if abs(terms[name][0].mean() / terms[name][-1].mean() - 1) < 0.1]
    bonus = sum(terms[name][-1].mean() for name in bonuses)
    first, now = (log.scores[rows].mean() / steps[rows].mean() for rows in (slice(1), slice(-2, None)))
    if began_up and not (config.warm_start or config.policy.is_own):
        size = max(sum(abs(each[0].mean()) for each in terms.values()), first)
        stands = abs(now - first) < STANDING_SHARE * size
        beside = f"its first, constant action earned {first:.3g}"
    else:  # with nothing else to earn, as on a cart and pole, to stay up is the task
        earned = [
            each[-2:].mean() for name, each in terms.items() if name not in bonuses and (each > 0).any()
        ]
        stands = bool(earned) and np.maximum(earned, 0).sum() < STANDING_SHARE * bonus
        beside = f"staying up alone pays {bonus:.3g}"
    if stands:
        remove = f"Set problem.survival_bonus={bonus:.2g}. " * (
            bonus > 0 and not config.problem.survival_bonus
        )
        yield Finding(
            "The policy only stands",
            f"It stays up, but a step earns {now:.3g}, and {beside}. {remove}Raise "
            "search.sigma until some samples move, and lower the penalties on moving. For legs, add a clock "
            "to the observation and a reward for lifting the feet.",
        )


def _long_steps(run: Record) -> Iterator[Finding]:
    """Noise in the updates shows as scores that jump by more than their own errors, and get no better."""
    log, search = run.log, run.config.search
    half = len(log.scores) // 2
    if UPDATES[search.update].converges or log.length < RECENT or half < 3:
        return
    scores = run.sense * log.scores[half:]
    episodes = log.read("evaluations/reward", slice(half, len(log.scores)))
    errors = np.median(episodes.var(axis=1, ddof=1)) / episodes.shape[1] if episodes.shape[1] > 1 else 0.0
    changes = np.diff(scores)
    jumps = np.median(np.square(changes - np.median(changes)))  # blind to a trend, and to one bad evaluation
    earlier, later = (part.mean() for part in np.array_split(scores, 2))
    gained = abs(scores.mean() - run.sense * log.scores[0])
    (dim,) = log.shape("params")
    length = np.median(run.columns["update_norm"][-RECENT:]) / (search.sigma * np.sqrt(dim))
    momentum = run.config.optimizer.momentum  # successive updates then add up
    is_long = length * np.sqrt((1 + momentum) / (1 - momentum)) > LONG_STEP
    wobbles = jumps > 2 * errors and np.sqrt(jumps - errors) > WOBBLE_SHARE * gained
    if wobbles and later - earlier < np.sqrt(jumps) and is_long:
        yield Finding(
            "The step is too large for the noise",
            f"Since generation {log.evaluated[half]:,}, its {run.words.score} has jumped about between "
            f"{score(log.scores[half:].min())} and {score(log.scores[half:].max())} without getting better. "
            f"Each update is {length:.2g} times as long as a perturbation. Go on from its best (warm_start) "
            "with a third of optimizer.step_size, or with three times the search.directions.",
        )


def _idle(run: Record) -> Iterator[Finding]:
    launch = run.launches[run.main_launch]
    ranks, rows = int(launch["ranks"]), slice(launch["first_generation"], launch["last_generation"])
    waiting, evaluating = (run.columns[f"seconds_{name}"][rows].sum() for name in ("waiting", "evaluating"))
    if ranks == 1 or not evaluating:
        return
    share, episodes = waiting / (waiting + evaluating), run.population_size
    noun = run.words.episode
    if ranks > episodes:
        cause = f"A generation has only {plural(episodes, noun)}, so {ranks - episodes:,} had none"
    elif share > IDLE_SHARE:
        cause = f"Each has {episodes / ranks:.3g} {noun}s a generation, and all wait for the slowest"
        if run.config.problem.env and not run.config.problem.horizon_factor:
            cause += " (problem.horizon_factor = 2 cuts the longest short)"
    else:
        return
    yield Finding(
        "Ranks left idle",
        f"The {ranks:,} ranks waited for {percent(share)} of the time that they had for {noun}s. {cause}. "
        "Use fewer ranks, or raise search.directions.",
    )


def _overhead(run: Record) -> Iterator[Finding]:
    if run.spent("time")[-1] < OVERHEAD_SECONDS:
        return
    for phase, advice in (
        ("rebuilding", "More nodes do not shorten it. Use fewer directions or fewer parameters."),
        ("writing", "Put the run on a faster file system."),
    ):
        if (share := run.phases[phase] / sum(run.phases.values())) > OVERHEAD_SHARE:
            spent = duration(run.columns[f"seconds_{phase}"].sum())
            yield Finding(f"Much time goes to {phase}", f"It took {spent}, {percent(share)} of all. {advice}")


def _unrepeatable(run: Record) -> Iterator[Finding]:
    if not run.log.attributes.get("repeatable", True):
        yield Finding(
            "It cannot be repeated exactly",
            "The function gave different values for one point. Have it take a seed, and draw from that alone."
            if run.is_function
            else "The environment gave different episodes for one seed, so the sides of a direction differ "
            "by luck as well. Draw its randomness from self.np_random.",
        )


_CHECKS = (
    _failure,
    _failed_episodes,
    _infeasible,
    _fit,
    _tied,
    _small_sigma,
    _progress,
    _standing,
    _long_steps,
    _idle,
    _overhead,
    _unrepeatable,
)


def diagnose(run: Record) -> list[Finding]:
    with np.errstate(all="ignore"):
        return [finding for check in _CHECKS for finding in check(run)]
