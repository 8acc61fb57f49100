"""Checks a user's traced rules against their Python, at every step that Python takes.

The compiled rules follow beside it. They keep their own state from the episode's start on, and are given
nothing but MuJoCo's fields and the action.
"""

import math
from typing import Any

import gymnasium
import mujoco
import numpy as np

from es_mpi.core import Floats, RunError, seeds
from es_mpi.core.jit import kernel
from es_mpi.envs.environments import Env
from es_mpi.envs.own import set_training_steps
from es_mpi.lanes import one_lane
from es_mpi.lanes.one_lane import Bound, OneLane
from es_mpi.tasks import mujoco_task
from es_mpi.tasks.own import TRAINING_STEPS, OwnTask
from es_mpi.tasks.task import Unsupported
from es_mpi.tasks.tracing.methods import explained

TOLERANCE = 2e-6
"""A little above the rounding of float32, in which a task may compute. Relative above 1."""
WILD = 1e4
"""At speeds beyond this the simulation is blowing up, and sums lose their digits."""
TRIAL_WORK, MOST_TRIAL_STEPS, FEWEST_TRIAL_STEPS = 100_000, 2000, 200
"""Work is time steps × degrees of freedom. No clock decides it, since ranks must agree."""
_VIGOUR = (0.3, 3.0, 0.0, 1.0)


@kernel
def _agree(ours: Floats, theirs: Floats) -> bool:
    """Settles the usual case, for less than numpy's calls would cost."""
    return len(ours) == len(theirs) and bool((np.abs(ours - theirs) <= TOLERANCE).all())


class Mismatch(RunError):
    def __init__(self, finding: str) -> None:
        self.finding = finding
        super().__init__(
            f"{finding}. The run has stopped: it may have trained on another task than yours. To go on, "
            "start a new run with problem.engine=gymnasium, and this one as its warm_start"
        )

    def __reduce__(self) -> Any:
        return Mismatch, (self.finding,)


class Witness(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, lane: OneLane) -> None:
        super().__init__(env)
        assert isinstance(lane.task, OwnTask)
        self._task, self._term_names, live = lane.task, lane.term_names, lane.task.live_arrays()
        fields = sorted(
            {x[5:] for each in lane.task.methods.assigned.values() for x in each if x.startswith("data.")}
        )
        self._written = {f"data.{name}": (live[name].flatten(), live[name].reshape(-1)) for name in fields}
        """The fields that the rules write: the compiled rules' own array, and MuJoCo's."""
        self._bound = Bound(lane, {name[5:]: ours for name, (ours, _) in self._written.items()})
        self._observation, self._action = (
            self._bound.ports[name].reshape(-1) for name in ("observation", "action")
        )
        self._is_following = False
        self._seed: int | None = None
        self.raised = False
        """Whether the rules have ever expected an error that Python did not raise."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict[str, Any]]:
        env = self._task.env
        gymnasium.Env.reset(env, seed=seed)
        env.begin_episode(env.np_random)
        self._seed, self._is_following = seed, (row := self._task.attribute_row()) is not None
        if row is not None:
            self._bound.begin(row)
        observation = mujoco_task.first_observation(env, lambda: self._follow("observe"))
        self._compare({"the observation": (self._observation, observation)})
        return observation, {}

    def step(self, action: Any) -> mujoco_task.Step:
        env, totals = self._task.env, self._bound.totals
        self._action[:], totals[one_lane.RETURN :] = action, 0.0
        self._follow("prepare")
        mujoco_task.before_physics(env, action)
        self._compare({})
        mujoco_task.advance(env)
        self._follow("finish")
        observation, reward, terminated, truncated, terms = step = mujoco_task.after_physics(env, action)
        theirs = [terminated, truncated, 0.0, reward, *(terms.get(name, 0.0) for name in self._term_names)]
        self._compare(
            {"": (totals[1:], np.array(theirs)), "the observation": (self._observation, observation)}
        )
        return step

    def _follow(self, stage: str) -> None:
        if self._is_following:
            for ours, theirs in self._written.values():
                ours[...] = theirs
            self._bound.kernels[stage]()

    def _compare(self, pairs: dict[str, tuple[Any, Any]]) -> None:
        pairs |= self._written
        if not self._is_following or all(_agree(*pair) for pair in pairs.values()):
            return
        if self._bound.ports["raises"].any():
            self._is_following, self.raised = False, True
        elif not np.abs(self._task.env.data.qvel).max() < WILD:
            self._is_following = False
        else:
            for name, pair in pairs.items():
                self._name_the_difference(name, *pair)

    def _name_the_difference(self, name: str, ours: Floats, theirs: Floats) -> None:
        where = f"at step {self._task.env._es_mpi.steps:,} of the episode with seed {self._seed}"
        if ours.shape != theirs.shape:
            raise Mismatch(
                f"{where}, {name} has {len(theirs)} entries in Python and {len(ours)} when compiled"
            )
        differing = np.flatnonzero(~np.isclose(ours, theirs, TOLERANCE, TOLERANCE, equal_nan=True))
        if len(differing):
            k = differing[0] if name else differing[-1]  # a term says more than the sum
            totals = ["terminated", "the cut-off", "", "the reward"]
            totals += [f"the reward's term {each.removeprefix('reward_')}" for each in self._term_names]
            what = f"entry {k} of {name}" if name else totals[k]
            raise Mismatch(f"{where}, {what} is {theirs[k]:.7g} in Python and {ours[k]:.7g} when compiled")

    @np.errstate(all="ignore")
    def try_out(self) -> None:
        """Raises `Unsupported` unless they agree: in whole episodes of calm and of wild actions, for a while
        after each has ended, and in states far from any that these reach."""
        env, random = self._task.env, seeds.generator(0, seeds.Stream.PROBE, 3)
        budget = TRIAL_WORK // (env.frame_skip * max(env.model.nv, 1))
        budget, spent, episode = min(max(budget, FEWEST_TRIAL_STEPS), MOST_TRIAL_STEPS), 0, 0
        try:
            while spent < budget:
                set_training_steps(self._task.env, TRAINING_STEPS[episode % len(TRAINING_STEPS)])
                spent += self._trial_episode(episode, random, min(budget - spent + 30, budget * 2 // 3))
                episode += 1
        except Mismatch as mismatch:
            raise Unsupported(f"in a trial, {mismatch.finding}") from None
        finally:
            set_training_steps(env, math.inf)
        if self.raised:
            errors = self._task.methods.errors
            raise Unsupported(explained(errors[0]) if errors else "a number leaves the range that is traced")

    def _trial_episode(self, episode: int, random: np.random.RandomState, most_steps: int) -> int:
        """Returns its steps."""
        env, vigour = self._task.env, _VIGOUR[episode % len(_VIGOUR)]
        action, end, step = np.zeros(len(self._action)), most_steps - 30, 0
        try:
            self.reset(seed=episode)
            while (step := step + 1) < end + 30:
                if step > end + 10:
                    _throw(env.model, env.data, random)
                action = 0.8 * action + 0.6 * vigour * random.standard_normal(len(action))
                if any(self.step(action.clip(-1, 1))[2:4]):
                    end = min(end, step)
        except Mismatch:
            raise
        except Exception:  # the task need not be ready for such states
            return step + 1
        return step


def _throw(model: mujoco.MjModel, data: mujoco.MjData, random: np.random.RandomState) -> None:
    scale = 10 ** random.uniform(-1, 1)
    data.qpos[:], data.qvel[:] = model.qpos0, scale * random.standard_normal(model.nv)
    mujoco.mj_integratePos(model, data.qpos, scale * random.standard_normal(model.nv), 1.0)
    data.time += scale * random.random_sample()
