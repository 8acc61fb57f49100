"""Your own robot as a Gymnasium environment: an MJCF file, and a few lines of numpy."""

import copy
import inspect
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

from es_mpi.core import Floats, InputError
from es_mpi.tasks.model_memory import ModelMemory


class MujocoTask(MujocoEnv):
    """Subclass it, name the file, and write `reward`. The simd engine traces `control`, `remember`,
    `observe`, `reward` and `terminated`, so they are numpy on `data`'s fields, with `np.where` for `if`."""

    xml_file: str | Path
    """Relative to the file of the class that names it, or absolute."""
    frame_skip = 1
    """MuJoCo's steps for each action."""
    max_episode_steps = 1000
    action_size: int | None = None
    """By default, an entry for each control."""
    episode: Mapping[str, Any] = {}
    """What `initialize` returned."""
    before: Any = 0.0
    """What `remember` returned before the physics of this step. It starts from the class's value."""
    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def initialize(self, model: Any, data: Any, rng: np.random.Generator) -> Mapping[str, Any] | None:
        """Any Python, once per episode. It finds the model as it was loaded, and may change it."""
        return None

    def control(self, data: Any, action: Any) -> Any:
        """From actions in [−1, 1] to `data.ctrl`. By default, across each control's range."""
        limited, (low, high) = self.model.actuator_ctrllimited, self.model.actuator_ctrlrange.T
        return np.where(limited, (low + high) / 2, 0.0) + np.where(limited, (high - low) / 2, 1.0) * action

    def remember(self, data: Any) -> Any:
        """A number or an array to keep across the step, such as a position or the last `data.ctrl`."""
        return 0.0

    def observe(self, data: Any) -> Any:
        return np.concatenate([data.qpos, data.qvel])

    def reward(self, data: Any, action: Any) -> Any:
        """A number, or a dict of named terms. They are summed, and each is logged as `reward_NAME`."""
        raise InputError(f"{type(self).__name__} needs a method reward(self, data, action)")

    def terminated(self, data: Any) -> Any:
        return False

    def __init__(
        self,
        xml_file: str | Path | None = None,
        frame_skip: int | None = None,
        max_episode_steps: int | None = None,
        **rendering: Any,
    ) -> None:
        self.max_episode_steps = self.max_episode_steps if max_episode_steps is None else max_episode_steps
        self.frame_skip = self.frame_skip if frame_skip is None else frame_skip
        for name in ("frame_skip", "max_episode_steps"):
            if not (isinstance(count := getattr(self, name), int | np.integer) and count > 0):
                raise InputError(f"{name} must be a whole number above 0, not {count!r}")
        super().__init__(str(self._model_path(xml_file)), self.frame_skip, None, **rendering)
        self._note_frame_rate()
        if (self.model.geom_group[self.model.geom_bodyid > 0] > 2).all():  # groups that MuJoCo does not draw
            self.model.geom_group[:] = 0
        size = self.model.nu if self.action_size is None else self.action_size
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (size,), np.float32)
        self._steps: int | None = None

    def _note_frame_rate(self) -> None:
        self.metadata = self.metadata | {"render_fps": round(1 / self.dt)}

    def _model_path(self, given: str | Path | None) -> Path:
        if given is not None:
            return Path(given).expanduser().resolve()
        for kind in type(self).__mro__:
            if "xml_file" in vars(kind):
                source = getattr(inspect.getmodule(kind), "__file__", None)  # a notebook has none
                return (Path(source or "notebook").parent / Path(self.xml_file).expanduser()).resolve()
        raise InputError(f'{type(self).__name__} needs its model: xml_file = "robot.xml"')

    @cached_property
    def observation_space(self) -> gymnasium.spaces.Box:  # type: ignore[override]
        """Found on first use, since `observe` may need what a subclass's constructor sets up."""
        if self._steps is None:
            self.reset()
        return gymnasium.spaces.Box(-np.inf, np.inf, self._observation().shape, np.float64)

    @cached_property
    def _as_loaded(self) -> ModelMemory:
        return ModelMemory(self.model)

    def begin_episode(self, rng: np.random.Generator) -> None:
        """A reset, but for computing the derived fields."""
        self._as_loaded.restore()
        mujoco.mj_resetData(self.model, self.data)
        episode = self.initialize(self.model, self.data, rng)
        if not isinstance(episode, Mapping | None):
            raise InputError(f"initialize must return a dict or nothing, not {type(episode).__name__}")
        self.episode, self.before, self._steps = episode or {}, copy.copy(type(self).before), 0
        self._as_loaded.update_constants()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict[str, Any]]:
        gymnasium.Env.reset(self, seed=seed)
        self._note_frame_rate()  # a subclass's constructor may have set frame_skip
        self.begin_episode(self.np_random)
        mujoco.mj_forward(self.model, self.data)
        self.data.cfrc_ext = 0.0  # as in Gymnasium's tasks, whichever sensors the model has
        self.before = np.array(self.remember(self.data), float)[()]
        return self._observation(), {}

    def _observation(self) -> Floats:
        return np.array(self.observe(self.data), float).ravel()

    def step(self, action: Any) -> tuple[Floats, Any, bool, bool, dict[str, Any]]:
        if self._steps is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        model, data, action = self.model, self.data, np.array(action, float)
        self.before = np.array(self.remember(data), float)[()]
        data.ctrl[:] = self.control(data, action.copy())
        mujoco.mj_step(model, data, self.frame_skip)
        mujoco.mj_rnePostConstraint(model, data)
        self._steps += 1
        observation, reward, terms = self._observation(), self.reward(data, action), {}
        if isinstance(reward, Mapping):
            terms = {
                f"reward_{name}": _number(term, f"the reward's term {name}") for name, term in reward.items()
            }
            reward = sum(terms.values())
        if self.render_mode == "human":
            self.render()  # type: ignore[no-untyped-call]
        terminated = bool(_number(self.terminated(data), "what terminated returns"))
        return (
            observation,
            _number(reward, "the reward"),
            terminated,
            self._steps >= self.max_episode_steps,
            terms,
        )


def _number(value: Any, what: str) -> float:
    if value is None or np.size(value) != 1:
        raise InputError(
            f"{what} must be one number, not {'None' if value is None else f'shape {np.shape(value)}'}"
        )
    return float(np.asarray(value).item())
