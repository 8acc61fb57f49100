"""Before a run trusts the lanes, they take some steps beside the real environment."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from es_mpi.core import Floats, seeds
from es_mpi.lanes import totals
from es_mpi.lanes.stages import Stages
from es_mpi.policies.actions import decode
from es_mpi.tasks.task import Unsupported

STEPS = 32
TOLERANCE = 2e-3
MOST_OUTLIERS = 0.25
"""A state on the very edge of a contact or a threshold may fall on its other side in float32."""


class _Transition(NamedTuple):
    start: Floats
    before: dict[str, Floats]
    action: Floats
    after: dict[str, Floats]
    results: dict[str, Any]


def _transitions(stages: Stages) -> Iterator[_Transition]:
    """Of random actions."""
    task, actions, random = (
        stages.task,
        stages.architecture.actions,
        seeds.generator(0, seeds.Stream.PROBE, 2),
    )

    def state() -> dict[str, Floats]:
        return {
            name: np.ravel(values).copy()
            for name, values in task.live_arrays().items()
            if name in stages.ports
        }

    over = True
    for step in range(STEPS):
        if over or step == STEPS // 2:
            start = task.starts(np.array([step]))[0][0]
            task.env.reset(seed=step)
        before, action = state(), np.zeros(len(actions.table))
        decode(actions.table, random.uniform(-0.5, 0.5, actions.outputs), action)
        observation, reward, over, _, _ = task.env.step(actions.to_action(action))
        results = {"observation": np.ravel(observation), "reward": reward, "termination": over}
        yield _Transition(start, before, action, state(), results)


def _differs(ours: Any, theirs: Any) -> bool:
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return not np.allclose(ours, theirs, rtol=0, atol=TOLERANCE * np.abs(theirs).max(initial=1.0))


def _disagreements(stages: Stages, transition: _Transition, stepper: Any) -> Iterator[str]:
    """The task's rules are given MuJoCo's own fields, so that each side is compared by itself."""
    ports = stages.ports

    def load(arrays: dict[str, Any]) -> None:
        for name, values in arrays.items():
            ports[name][: len(values)] = np.asarray(values)[: len(ports[name]), None]

    load({"start": transition.start, "busy": [1], "moving": [0], "totals": np.zeros(len(ports["totals"]))})
    stages.begin()
    load(transition.before | {"action": transition.action, "moving": [1]})
    stages.prepare()
    if stepper:
        if _differs(ports["ctrl"][:, 0], transition.after["ctrl"]):
            yield "control"
        if stages.physics():
            yield "needs_mujoco"
        else:
            stepper.simulate(0)
            for name, rows in ({"qvel": slice(None)} | stages.wanted).items():
                if _differs(ports[name][rows, 0], stepper.outputs[name][0][rows]):
                    yield name
        load({name: values for name, values in transition.after.items() if name != "before"})
    stages.finish()
    ours = (
        ports["observation"][:, 0],
        ports["totals"][totals.RETURN, 0],
        ports["totals"][totals.TERMINATED, 0],
    )
    for (name, theirs), value in zip(transition.results.items(), ours, strict=True):
        if _differs(value, theirs):
            yield name


def compare(stages: Stages) -> float:
    """Raises `Unsupported` unless they agree. Returns the share of steps that MuJoCo had to take over."""
    stepper = None
    if stages.task.model:
        from es_mpi.lanes.mujoco_side import Stepper, solve_to_convergence

        stepper = Stepper(stages.task, stages.wanted, stages.ports)
        solve_to_convergence(stepper.model)
    found = [name for each in list(_transitions(stages)) for name in _disagreements(stages, each, stepper)]
    for name in dict.fromkeys(found):
        if name != "needs_mujoco" and found.count(name) > MOST_OUTLIERS * STEPS:
            remedy = " (problem.precision = float64 may help)" if stages.vector.dtype == np.float32 else ""
            raise Unsupported(f"in a trial, {name} came out otherwise in lanes than in Gymnasium{remedy}")
    return found.count("needs_mujoco") / STEPS
