"""Your own robot as a Gymnasium environment: an MJCF file, and a few lines of numpy."""

import contextlib
import copy
import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

from es_mpi.core import Floats, InputError
from es_mpi.envs.own import Books, OwnEnvironment, set_training_steps
from es_mpi.tasks.model_memory import ModelMemory
from es_mpi.tasks.step_random import StepRandom

Step = tuple[Floats, Any, bool, bool, dict[str, Any]]


class _UnlessTaken:
    """An attribute that gives way to a task's own of the same name."""

    def __init__(self, kept_as: str) -> None:
        self._kept_as = kept_as

    def __get__(self, task: Any, kind: Any = None) -> Any:
        return self if task is None else getattr(task, self._kept_as)


class MujocoTask(MujocoEnv, OwnEnvironment):
    """Subclass it, name the file, and write `reward`. Numbers and arrays on `self` are the episode's state:
    set them in `initialize`, and change them in any step. The fast engines trace the other methods."""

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
    rng: Any = _UnlessTaken("_es_mpi_rng")
    """Random numbers within a step, which the episode's seed decides."""
    training_steps: Any = _UnlessTaken("_es_mpi_training_steps")
    """The run's, when this generation began. Infinite in evaluations and outside a run."""
    metadata = {"render_modes": ["human", "rgb_array", "depth_array", "rgbd_tuple"]}  # noqa: RUF012

    def build(self, spec: Any) -> None:
        """Edits the `MjSpec`, once, before it is compiled."""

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
        _require_counts(self)
        self._es_mpi, self._es_mpi_rng = Books(), StepRandom()
        set_training_steps(self, self._es_mpi_training_steps)
        super().__init__(str(_model_path(self, xml_file)), self.frame_skip, None, **rendering)
        _note_frame_rate(self)
        if (self.model.geom_group[self.model.geom_bodyid > 0] > 2).all():  # groups that MuJoCo does not draw
            self.model.geom_group[:] = 0
        size = self.model.nu if self.action_size is None else self.action_size
        self.action_space = gymnasium.spaces.Box(-1.0, 1.0, (size,), np.float32)

    def _initialize_simulation(self) -> tuple[Any, Any]:
        spec = _read_spec(Path(self.fullpath))
        if _builds_the_spec(self):
            self.build(spec)
        for body in spec.bodies[1:]:
            body.simple = False  # MuJoCo's shortcut for such a body forbids moving its centre of mass
        with warnings.catch_warnings(action="ignore" if mujoco.get_mju_user_warning() else None):
            model = spec.compile()  # a run has silenced MuJoCo, or every rank would repeat them
        picture = model.vis.global_
        picture.offwidth, picture.offheight = (
            max(picture.offwidth, self.width),
            max(picture.offheight, self.height),
        )
        return model, mujoco.MjData(model)

    @cached_property
    def observation_space(self) -> gymnasium.spaces.Box:  # type: ignore[override]
        """Found on first use, since `observe` may need what a subclass's constructor sets up."""
        if self._es_mpi.steps is None:
            self.begin_episode(np.random.default_rng(0))
            observation = first_observation(self)
        else:
            observation = _observation(self)
        return gymnasium.spaces.Box(-np.inf, np.inf, observation.shape, np.float64)

    def begin_episode(self, rng: np.random.Generator) -> None:
        """A reset, but for computing the derived fields."""
        books = self._es_mpi
        if books.as_loaded is None:  # a subclass's constructor may have changed the model
            mujoco.mj_setConst(self.model, self.data)
            books.solver_note = _let_the_solver_converge(self.model.opt)
            books.as_loaded = ModelMemory(self.model)
        books.as_loaded.restore()
        mujoco.mj_resetData(self.model, self.data)
        self._es_mpi_rng.seed(rng.bit_generator.state["state"]["state"])
        episode = self.initialize(self.model, self.data, rng)
        rng.random()  # so that the next episode has other noise, even where initialize draws nothing
        if not isinstance(episode, Mapping | None):
            raise InputError(f"initialize must return a dict or nothing, not {type(episode).__name__}")
        _require_counts(self)
        self.episode, self.before, books.steps = episode or {}, copy.copy(type(self).before), 0
        _let_the_solver_converge(self.model.opt)
        books.as_loaded.update_constants()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Floats, dict[str, Any]]:
        gymnasium.Env.reset(self, seed=seed)
        self.begin_episode(self.np_random)
        _note_frame_rate(self)  # a subclass may have set frame_skip
        return first_observation(self), {}

    def step(self, action: Any) -> Step:
        if self._es_mpi.steps is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        before_physics(self, action)
        advance(self)
        return after_physics(self, action)


def compute_fields(task: MujocoTask) -> None:
    mujoco.mj_forward(task.model, task.data)
    task.data.cfrc_ext = 0.0  # as in Gymnasium's tasks, whichever sensors the model has


def first_observation(task: MujocoTask, meanwhile: Callable[[], Any] = lambda: None) -> Floats:
    compute_fields(task)
    meanwhile()
    task.before = np.array(task.remember(task.data), float)[()]
    return _observation(task)


def before_physics(task: MujocoTask, action: Any) -> None:
    task.before = np.array(task.remember(task.data), float)[()]
    if (ctrl := task.control(task.data, np.array(action, float))) is None:
        raise InputError("control must return the values for data.ctrl")
    task.data.ctrl[:] = ctrl


def advance(task: MujocoTask) -> None:
    mujoco.mj_step(task.model, task.data, task.frame_skip)
    mujoco.mj_rnePostConstraint(task.model, task.data)


def after_physics(task: MujocoTask, action: Any) -> Step:
    steps = task._es_mpi.steps = (task._es_mpi.steps or 0) + 1
    observation, reward, terms = _observation(task), task.reward(task.data, np.array(action, float)), {}
    if isinstance(reward, Mapping):
        terms = {
            f"reward_{name}": _number(term, f"the reward's term {name}") for name, term in reward.items()
        }
        reward = sum(terms.values())
    reward = _number(reward, "the reward")
    if task.render_mode == "human":
        task.render()  # type: ignore[no-untyped-call]
    terminated = bool(_number(task.terminated(task.data), "what terminated returns"))
    return observation, reward, terminated, bool(steps >= task.max_episode_steps), terms


def _observation(task: MujocoTask) -> Floats:
    return np.array(task.observe(task.data), float).ravel()


def _number(value: Any, what: str) -> float:
    if isinstance(value, float):
        return float(value)
    if value is None or np.size(value) != 1:
        raise InputError(
            f"{what} must be one number, not {'None' if value is None else f'shape {np.shape(value)}'}"
        )
    return float(np.asarray(value).item())


def _require_counts(task: MujocoTask) -> None:
    for name in ("frame_skip", "max_episode_steps"):
        if not (isinstance(count := getattr(task, name), int | np.integer) and count > 0):
            raise InputError(f"{name} must be a whole number above 0, not {count!r}")


def _note_frame_rate(task: MujocoTask) -> None:
    task.metadata = task.metadata | {"render_fps": round(1 / task.dt)}


def _model_path(task: MujocoTask, given: str | Path | None) -> Path:
    if given is not None:
        return Path(given).expanduser().resolve()
    for kind in type(task).__mro__:
        if "xml_file" in vars(kind):
            source = getattr(inspect.getmodule(kind), "__file__", None)  # a notebook has none
            return (Path(source or "notebook").parent / Path(task.xml_file).expanduser()).resolve()
    raise InputError(f'{type(task).__name__} needs its model: xml_file = "robot.xml"')


def _read_spec(path: Path) -> Any:
    if path.suffix in (".xml", ".urdf"):  # the only endings that from_file knows
        return mujoco.MjSpec.from_file(str(path))
    with contextlib.chdir(path.parent):
        spec = mujoco.MjSpec.from_string(path.read_text(encoding="utf-8-sig"))
    spec.modelfiledir = f"{path.parent}/"
    return spec


def _builds_the_spec(task: MujocoTask) -> bool:
    """A `build` that takes other arguments, or that the task calls itself, is the task's own affair."""
    try:
        inspect.signature(task.build).bind(None)
    except (TypeError, ValueError):
        return False
    methods = [
        x for kind in type(task).__mro__ if kind not in MujocoTask.__mro__ for x in vars(kind).values()
    ]
    return "spec" in inspect.signature(task.build).parameters or not any(
        inspect.isfunction(x) and x.__name__ != "build" and "build" in x.__code__.co_names for x in methods
    )


def _let_the_solver_converge(options: Any) -> str:
    """The lanes always solve the constraints fully, and a task has the same physics on every engine. Returns
    what that overrode."""
    newton, changed = int(mujoco.mjtSolver.mjSOL_NEWTON), []
    if options.solver != newton:
        changed.append(f'solver="{mujoco.mjtSolver(options.solver).name[6:]}"')
        options.solver = newton
    for name, enough, loosest in (
        ("iterations", 100, min),
        ("ls_iterations", 50, min),
        ("tolerance", 1e-8, max),
    ):
        if loosest(given := getattr(options, name), enough) != enough:
            changed.append(f'{name}="{given:g}"')
            setattr(options, name, enough)
    return f"constraints are solved to convergence on every engine, in place of {' '.join(changed)}" * bool(
        changed
    )
