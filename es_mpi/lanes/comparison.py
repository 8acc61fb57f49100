"""Before a run trusts the lanes, they take some steps beside MuJoCo, or beside a classic task's Python."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from es_mpi.core import seeds
from es_mpi.lanes import totals
from es_mpi.lanes.stages import Stages
from es_mpi.policies.actions import decode
from es_mpi.tasks.task import Unsupported

STEPS, EPISODE_STEPS, EVERY = 128, 64, 4
TOLERANCE = 2e-3
MOST_OUTLIERS = 0.25
"""A state on the very edge of a contact or a threshold may fall on its other side in float32."""


def _differs(ours: Any, theirs: Any) -> bool:
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return not np.allclose(ours, theirs, rtol=0, atol=TOLERANCE * np.abs(theirs).max(initial=1.0))


def _load(stages: Stages, arrays: dict[str, Any]) -> None:
    for name in arrays.keys() & stages.ports.keys():
        values, port = np.ravel(arrays[name]), stages.ports[name]
        port[: len(values)] = values[: len(port), None]


def _disagreements(stages: Stages) -> Iterator[str]:
    """Under random actions. The physics and the rules are each given MuJoCo's own fields. A user's rules
    have had a stricter check."""
    task, ports, kernels, actions = stages.task, stages.ports, stages.kernels, stages.architecture.actions
    random, over = seeds.generator(0, seeds.Stream.PROBE, 2), True
    if task.model:
        from es_mpi.lanes.mujoco_side import OneStep

        mujoco_step = OneStep(task)
    for step in range(STEPS):
        if over or step % EPISODE_STEPS == 0:
            task.env.reset(seed=step)
        action, is_compared = np.zeros(len(actions.table)), step % EVERY == 0
        decode(actions.table, random.uniform(-0.5, 0.5, actions.outputs), action)
        if is_compared:
            _load(stages, task.live_arrays() | {"action": action, "busy": 1, "moving": 1})
        if is_compared and not task.needs_float64:
            ports["totals"][:] = 0.0
            kernels["prepare"]()
        if is_compared and task.model:
            expected = mujoco_step(ports)
            kernels["physics"]()
            for name, rows in ({"qvel": slice(None)} | stages.wanted).items():
                if _differs(ports[name][rows, 0], np.ravel(getattr(expected, name))[rows]):
                    yield name
        observation, reward, terminated, truncated, _ = task.env.step(actions.to_action(action))
        over = terminated or truncated
        if is_compared and not task.needs_float64:
            _load(stages, task.live_arrays() if task.model else {})
            kernels["finish"]()
            ours = ports["observation"][:, 0], *ports["totals"][[totals.RETURN, totals.TERMINATED], 0]
            theirs = {"observation": np.ravel(observation), "reward": reward, "termination": terminated}
            yield from (
                name for name, value in zip(theirs, ours, strict=True) if _differs(value, theirs[name])
            )


def compare(stages: Stages) -> None:
    """Raises `Unsupported` unless they agree."""
    found = list(_disagreements(stages))
    for name in dict.fromkeys(found):
        if found.count(name) > MOST_OUTLIERS * STEPS / EVERY:
            remedy = " (problem.precision = float64 may help)" if stages.vector.dtype == np.float32 else ""
            raise Unsupported(f"in a trial, {name} came out otherwise in lanes than in Gymnasium{remedy}")
