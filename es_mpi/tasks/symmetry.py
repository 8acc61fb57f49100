"""Finds a task's mirror, or checks one. The model proposes what it does to the actions. Twin episodes show
whether physics and reward bear that out, and what it does to the observation."""

from typing import Any

import numpy as np

from es_mpi.core import Floats, InputError
from es_mpi.policies.mirror import Mirror, NoMirror, Reflection
from es_mpi.tasks.body_mirror import BodyMirror, body_mirror
from es_mpi.tasks.twins import Record, Twins, joined

PLANES = {1: "y", 0: "x"}
"""The axis that a mirror turns round. Most robots face along x."""
SIZES, STEPS, SHORT = (0.1, 0.3, 0.6, 1.0, 1.0, 1.0, 1.0, 1.0), 48, 8
"""Of the actions in each episode; its length; and the length of those that try a draw."""
LOOSEST, TIGHTEST, SLACK = 0.15, 1e-3, 10
"""Misfits are shares of a quantity's own spread. The physics may have the loosest. The task may have `SLACK`
times what the physics has, within those bounds."""
CLEARLY = 3
"""One misfit is clearly worse than another from this ratio on."""
ROUNDING = 1e-6
SHIFT = 0.3
"""From the median to the quantile at which a draw is tried."""
MOST_INPUTS, MOST_DRAWS, MOST_GOALS = 2000, 2000, 64


def _spread(values: Floats) -> Floats:
    return np.abs(values - np.median(values, axis=0)).mean(axis=0)


def _varies(values: Floats) -> Any:
    """Along the first axis."""
    return np.ptp(values, axis=0) > 1e-9 * np.abs(values).max(axis=0, initial=1.0)


def _misfit(ours: Floats, theirs: Floats, like: Floats) -> Floats:
    """By column, as a share of the spread of `like`."""
    return np.abs(ours - theirs).mean(axis=0) / np.maximum(_spread(like), 1e-7)


class _Evidence:
    """Twin episodes of the median task. Raises `NoMirror` unless the physics is symmetric."""

    def __init__(self, twins: Twins, body: BodyMirror) -> None:
        self.twins, self.body = twins, body
        actions = [twins.actions(episode, STEPS, size) for episode, size in enumerate(SIZES)]
        records = [twins.episode(each) for each in actions]
        if not np.array_equal(records[0].observations, twins.episode(actions[0]).observations):
            raise NoMirror("episodes differ though rng is held still: the task has chance of its own, or NaN")
        self.first = joined(records)
        self.image = joined([twins.twin(body, *pair) for pair in zip(records, actions, strict=True)])
        misfits = _misfit(self.image.qvel, body.dofs.of(self.first.qvel), self.first.qvel)
        if not misfits.max() < LOOSEST:
            joint = twins.model.joint(twins.model.dof_jntid[misfits.argmax()])
            raise NoMirror(
                f"mirrored actions do not give the mirrored motion: the speed of the joint "
                f"{joint.name or joint.id} is off by {misfits.max():.0%}"
            )
        self.tolerance = float(np.clip(SLACK * misfits.max(), TIGHTEST, LOOSEST))
        seen = self.first.observations
        if seen.shape[1] > MOST_INPUTS:
            raise NoMirror(f"the observation has more than {MOST_INPUTS:,} entries")
        self.responds = _varies(seen.reshape(len(SIZES), STEPS, -1)).any(axis=0)
        """The entries that actions change. The others are clocks, commands and constants."""
        self.both = np.vstack([seen, self.image.observations])

    def misfits(self, entry: int) -> Floats:
        """Were that entry the image of each other: as it is, and negated."""
        ours, theirs = self.first.observations, self.image.observations[:, [entry]]
        return np.array([_misfit(sign * ours, theirs, self.both[:, [entry]]) for sign in (1, -1)])

    def check_outcome(self, first: Record, image: Record, when: str = "") -> None:
        like = np.append(first.rewards, self.first.rewards)
        if not (misfit := _misfit(first.rewards, image.rewards, like)) < self.tolerance:
            raise NoMirror(f"{when}a mirrored step earns another reward: it is off by {misfit:.1%}")
        if np.mean(first.terminated != image.terminated) > self.tolerance / CLEARLY:
            raise NoMirror(f"{when}an episode and its mirror image end at different steps")


class _Inputs:
    """The observation's mirror, as it becomes known."""

    def __init__(self, evidence: _Evidence) -> None:
        self._evidence, twins, size = evidence, evidence.twins, len(evidence.responds)
        self.mirror, self._known = Reflection(np.arange(size), np.ones(size)), np.zeros(size, bool)
        real = [twins.with_chance(seed, twins.actions(seed, STEPS, 1.0)) for seed in range(4)]
        self._real = joined(real).observations
        for entry in np.flatnonzero(evidence.responds).tolist():
            self._pair(entry, np.where(evidence.responds, evidence.misfits(entry), np.inf))
        self._follow_goals()
        for entry in np.flatnonzero(~self._known).tolist():
            self._check_own_image(entry)

    def _pair(self, entry: int, misfits: Floats) -> None:
        if self._known[entry]:
            return
        misfits = np.where(self._known, np.inf, misfits)
        negated, partner = divmod(int(misfits.argmin()), misfits.shape[1])
        if not (least := misfits.min()) < self._evidence.tolerance:
            raise NoMirror(
                f"entry {entry} of the observation has no mirror image: the nearest, entry {partner}, "
                f"is off by {least:.1%}, as with a sensor that is off the middle"
            )
        fitting = np.array(
            [(1 - 2 * k) * self._real[:, other] for k, other in np.argwhere(misfits <= least + ROUNDING)]
        )
        if _varies(fitting).any():
            raise NoMirror(f"more than one entry of the observation may be the mirror image of entry {entry}")
        self.mirror.order[[entry, partner]], self.mirror.sign[[entry, partner]] = (
            (partner, entry),
            1 - 2 * negated,
        )
        self._known[[entry, partner]] = True

    def _follow_goals(self) -> None:
        """A goal is a draw of the reset that changes what the robot is told or paid, and not how it moves.
        Its image is the draw, shifted either way, that gives the twin the same rewards."""
        evidence, twins = self._evidence, self._evidence.twins
        actions, told = twins.actions(0, SHORT, SIZES[0]), ~evidence.responds
        if (draws := twins.begin()) > MOST_DRAWS:
            raise NoMirror(f"a reset draws more than {MOST_DRAWS:,} random numbers")
        median, goals = twins.episode(actions), {}
        for draw in range(draws):
            record = twins.episode(actions, {draw: SHIFT})
            changed = (record.observations != median.observations).any(axis=0)
            matters = changed.any() or not np.array_equal(record.rewards, median.rewards)
            if changed[told].any() or (matters and np.array_equal(record.qvel, median.qvel)):
                goals[draw] = record
        if len(goals) > MOST_GOALS:
            raise NoMirror(f"a reset draws more than {MOST_GOALS} goals, commands or offsets")
        pairs = [(record, self._image_of(draw, goals, median, actions)) for draw, record in goals.items()]
        if pairs:
            first, image = (joined([median, *side]).observations for side in zip(*pairs, strict=True))
            for entry in np.flatnonzero(
                told & _varies(first.reshape(-1, SHORT, len(told))).any(axis=0)
            ).tolist():
                misfits = [_misfit(sign * first, image[:, [entry]], first[:, [entry]]) for sign in (1, -1)]
                self._pair(entry, np.where(told, misfits, np.inf))

    def _image_of(self, draw: int, goals: dict[int, Record], median: Record, actions: Floats) -> Record:
        evidence, first, responds = self._evidence, goals[draw], self._evidence.responds

        def numbers(record: Record, mirrored: bool = False) -> Floats:
            seen = self.mirror.of(record.observations) if mirrored else record.observations
            return np.column_stack([record.rewards, seen[:, responds]])

        like, wanted = numbers(evidence.first), numbers(first, mirrored=True)
        usual = numbers(evidence.twins.twin(evidence.body, median, actions)) - numbers(median, mirrored=True)
        shifts = [{other: shift} for other in goals for shift in (SHIFT, -SHIFT)]
        images = [evidence.twins.twin(evidence.body, first, actions, each) for each in shifts]
        misfits = np.array([_misfit(numbers(image) - usual, wanted, like).max() for image in images])
        best = images[misfits.argmin()]
        evidence.check_outcome(first, best, "for some goals or commands, ")
        if not misfits.min() < evidence.tolerance:
            raise NoMirror("for some goals or commands, the observation has no mirror image")
        for rival in np.flatnonzero(misfits <= CLEARLY * misfits.min() + ROUNDING):
            if (
                differs := _varies(np.array([best.observations, images[rival].observations])).any(axis=0)
                & ~responds
            ).any():
                raise NoMirror(f"no reward shows the image of entry {differs.argmax()} of the observation")
        return best

    def _check_own_image(self, entry: int) -> None:
        """A clock is, and so is a constant. One that stayed 0 may be a contact that was never made."""
        seen = self._evidence.both[:, entry]
        if not _varies(seen) and (abs(seen[0]) < 1e-9 or _varies(np.append(seen, self._real[:, entry]))):
            raise NoMirror(
                f"entry {entry} of the observation never changed in the trial, so its image is unknown"
            )


def _body(twins: Twins, axis: int) -> BodyMirror:
    twins.begin()
    body = body_mirror(twins.model, twins.data, axis)
    if body.controls.same_as(Reflection(np.arange(twins.model.nu), np.ones(twins.model.nu))):
        raise NoMirror("a mirror changes no action")
    return body


def find_mirror(env: Any, inputs: int) -> Mirror:
    """Of the observation's first `inputs` entries, or all for 0. Raises `NoMirror`."""
    twins, reasons = Twins(env, inputs), {}
    for axis, name in PLANES.items():
        try:
            evidence = _Evidence(twins, _body(twins, axis))
            evidence.check_outcome(evidence.first, evidence.image)
            return Mirror(_Inputs(evidence).mirror, evidence.body.controls)
        except NoMirror as reason:
            reasons[f"Where {name} becomes −{name}"] = str(reason)
    if len(set(reasons.values())) == 1:
        raise NoMirror(reasons.popitem()[1])
    raise NoMirror(". ".join(f"{plane}, {reason}" for plane, reason in reasons.items()).replace("W", "w", 1))


def _image(reflection: Reflection, entry: int) -> str:
    return f"{'minus ' * bool(reflection.sign[entry] < 0)}entry {reflection.order[entry]}"


def _contradiction(evidence: _Evidence, given: Mirror) -> str | None:
    controls = evidence.body.controls
    for entry in np.flatnonzero(controls.sign != given.outputs.sign).tolist():
        return f"entry {entry} of the action is {_image(controls, entry)}, not {_image(given.outputs, entry)}"
    for entry in np.flatnonzero(evidence.responds).tolist():
        misfits = evidence.misfits(entry)
        stated = misfits[int(given.inputs.sign[entry] < 0), given.inputs.order[entry]]
        if misfits.min() < evidence.tolerance and stated > CLEARLY * LOOSEST:
            negated, partner = divmod(int(misfits.argmin()), misfits.shape[1])
            found = f"{'minus ' * negated}entry {partner}"
            return f"entry {entry} of the observation is {found}, not {_image(given.inputs, entry)}"
    return None


def check_mirror(env: Any, given: Mirror) -> None:
    """Refuses what twin episodes contradict. They say nothing of a symmetry that is no reflection of the
    model, nor of clocks and commands: a gait's mirror may well turn its clock by half."""
    found, bodies = [], []
    for axis in PLANES:
        try:
            twins = Twins(env, len(given.inputs.order))
            bodies.append(body := _body(twins, axis))
            if np.array_equal(body.controls.order, given.outputs.order):
                why = _contradiction(_Evidence(twins, body), given)
                found.append((not body.controls.same_as(given.outputs), why))
        except NoMirror:
            continue
        except Exception:  # these episodes are no part of the run, which reports its own failures
            return
    if len(bodies) == 2:  # one mirror after the other is a half turn
        first, second = (body.controls for body in bodies)
        if given.outputs.same_as(Reflection(first.order[second.order], second.of(first.sign))):
            return
    if found and all(why for _, why in found):
        raise InputError(f"policy.mirror does not fit the robot: the mirror image of {min(found)[1]}")
