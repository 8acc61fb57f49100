"""A user's `MujocoTask`, traced as it is written. Its `initialize` runs in Python."""

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from numpy.typing import NDArray

from es_mpi.core import Floats, InputError, Ints
from es_mpi.envs.own import set_training_steps
from es_mpi.physics.state import STATE
from es_mpi.problems.importing import describe
from es_mpi.simd.flow import port
from es_mpi.simd.program import Scalar
from es_mpi.tasks.attribute_starts import AttributeStarts
from es_mpi.tasks.model_memory import TERRAIN, Saved
from es_mpi.tasks.model_starts import ModelSurvey, Watch, is_large
from es_mpi.tasks.mujoco_task import MujocoTask, first_observation
from es_mpi.tasks.robot import FOLLOWS, Robot, objects_of
from es_mpi.tasks.survey import Snapshot, Survey, leftovers
from es_mpi.tasks.task import Unsupported, write
from es_mpi.tasks.tracing.branches import RAISES, CannotTrace
from es_mpi.tasks.tracing.forms import Fixed, state_port
from es_mpi.tasks.tracing.methods import Methods
from es_mpi.tasks.tracing.views import Location, data_port

TRIALS = 48
TRAINING_STEPS = (math.inf, 0.0, 1e4, 1e5, 1e6, 3e6, 1e7, 3e7, 1e8, 3e8, 1e9, 1e11)
"""The trials go through these, so that they see each stage of a curriculum."""
_FRAME_SKIP = "self.frame_skip"


@contextmanager
def _same_global_draws(seed: int) -> Iterator[None]:
    """An `initialize` may draw from numpy's or Python's own generator."""
    theirs = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(theirs[0])  # noqa: NPY002
        random.setstate(theirs[1])


class OwnTask(Robot):
    needs_float64 = True

    def __init__(self, env: MujocoTask) -> None:
        for name in ("step", "reset", "begin_episode"):
            if getattr(type(env), name) is not getattr(MujocoTask, name) or name in vars(env):
                raise Unsupported(f"{type(env).__name__} has its own {name}, which runs in Python")
        super().__init__(env, env)
        try:
            self._survey()
        except CannotTrace as error:
            raise Unsupported(str(error)) from error
        except (Unsupported, InputError):
            raise
        except Exception as error:  # the environment itself deals with it, as problem.on_error says
            raise Unsupported(f"a trial episode raised {describe(error)}") from error
        finally:
            set_training_steps(env, math.inf)

    def begin_in_python(self, seed: int) -> None:
        self.env.np_random = seeding.np_random(seed)[0]
        self.env.begin_episode(self.env.np_random)

    def _take_steps(self, trial: int, look: Any = lambda: None) -> None:
        first_observation(self.env)
        for action in np.random.RandomState(trial).uniform(-1, 1, (3, *self.env.action_space.shape)):
            self.env.step(action)
            look()

    def begin_trial(self, trial: int) -> None:
        set_training_steps(self.env, TRAINING_STEPS[trial % len(TRAINING_STEPS)])
        with _same_global_draws(trial):
            self.begin_in_python(trial)

    def get_ready(self, trial: int = 0) -> None:
        """Tracing finds the task as it is, so it needs a usual episode that has taken some steps."""
        self.begin_trial(trial)
        if self.attribute_row() is None:
            raise Unsupported("initialize starts one seed's episode otherwise each time")
        self._take_steps(trial)

    def _survey(self) -> None:
        env = self.env
        self.begin_trial(0)
        self._take_steps(0)  # which fills the task's caches
        self._objects = objects = objects_of(env)
        attributes, frame_skips = Survey(objects, self.memory), set()
        for trial in range(TRIALS):
            self.begin_trial(trial)
            if env.data is not self.memory.data or env.model is not self.memory.model:
                raise Unsupported("initialize replaces the model or the data")
            if trial == 0:
                self._models = ModelSurvey(env.model)
            self._models.look()
            attributes.look(is_start=True)
            frame_skips.add(env.frame_skip)
            self.applies_forces |= self._is_pushed()
            if trial in (0, 1, TRIALS - 1):
                self._take_steps(trial, lambda: attributes.look(is_start=False))
        self.model = self._models.first
        self.physics_steps, self.physics_calls = (
            (1, max(frame_skips)) if len(frame_skips) > 1 else (env.frame_skip, 1)
        )

        self.methods = Methods(objects, self.memory, self._models.varying(), attributes.variables(), FOLLOWS)
        self.methods.aliased |= attributes.aliased
        self.methods.settle(self.bodies())
        assigned = set[str]().union(*self.methods.assigned.values())
        if _FRAME_SKIP in assigned:
            raise Unsupported("frame_skip changes during an episode")
        self.applies_forces |= bool(assigned & {"data.qfrc_applied", "data.xfrc_applied"})
        unset = self._unset_variables(attributes.missing_at_starts())

        self._attributes = AttributeStarts(
            objects, self.methods, self.memory, unset, partial(self.begin_trial, 0)
        )
        self._watch_the_model()
        self.start_size = self._attributes.layout.size + len(self._state())
        self.get_ready(1)
        self.methods.require_the_same(self.bodies())

    def _unset_variables(self, missing: set[str]) -> set[str]:
        """Each lane has its own past, so nothing may depend on what the last episode left."""

        def start(trial: int) -> Snapshot:
            self.begin_trial(trial)
            arrays = {name: x for name, x in self._models.memory.arrays.items() if not is_large(name)}
            return {
                "the start": (Fixed(None), b"".join(x.tobytes() for x in (self._state(), *arrays.values())))
            }

        unset = missing & self.methods.variables.keys()
        for trial in range(3):
            unset |= leftovers(self._objects, self.methods, self.memory, partial(start, trial))
        if read := self.methods.first_read(unset):
            raise Unsupported(f"{read} carries over from one episode to the next. Set it in initialize")
        return unset

    def _watch_the_model(self) -> None:
        """Meshes and terrain may be megabytes. Unless the task names them, once a batch is enough."""
        model, survey, read = self.env.model, self._models, self.methods.model_read
        names = {*self._objects.mentioned, *survey.varying(), *read}
        leaves = self._objects.leaves().values()
        places = [self.memory.locate(x) for x in leaves if isinstance(x, np.ndarray)]
        names |= {place.field.removeprefix("model.") for place in places if isinstance(place, Location)}
        names |= {TERRAIN} if "hfield" in names else set()
        rare = [name for name in survey.physical() if is_large(name) and name not in names]
        self._for_rules, self._rare = Watch(model, survey, sorted(read)), survey.memory.saved(rare)
        self._for_lanes = Watch(model, survey, sorted({*survey.physical(), *read} - {*rare}))
        self._rare_names = rare
        self.varying = self._for_lanes.varying

    def obstacles(self) -> list[str]:
        return self._models.obstacles()

    def _is_pushed(self) -> bool:
        return bool(
            np.count_nonzero(self.env.data.qfrc_applied) or np.count_nonzero(self.env.data.xfrc_applied)
        )

    def _state(self) -> Floats:
        return np.concatenate([getattr(self.env.data, name) for name in STATE], axis=None, dtype=float)

    def attribute_row(self) -> Floats | None:
        """Of the episode that has just begun, unless the traced rules do not hold for it."""
        return None if self._for_rules.row() is None else self._attributes.row()

    def starts(self, seeds: Ints, training_steps: float = math.inf) -> tuple[Floats, NDArray[np.bool_]]:
        as_loaded = self.env._es_mpi.as_loaded
        set_training_steps(self.env, training_steps)
        as_loaded.restore()
        as_loaded.unchanging = self._rare_names
        try:
            rows = list(map(self._row, seeds.tolist()))
        finally:
            as_loaded.unchanging = ()
        if self._rare.differs():  # some start changed them: find out which
            rows = [self._row(seed, self._rare) for seed in seeds.tolist()]
        blank, usual = np.zeros(self.start_size + self._for_lanes.size), [row is not None for row in rows]
        return np.array([blank if row is None else row for row in rows]), np.array(usual)

    def _row(self, seed: int, *watched: Saved) -> Floats | None:
        self.begin_in_python(seed)
        attributes, model = self._attributes.row(), self._for_lanes.row()
        is_too_long = self.env.frame_skip > self.physics_steps * self.physics_calls
        if attributes is None or model is None or is_too_long or any(each.differs() for each in watched):
            return None
        if not self.applies_forces and self._is_pushed():
            return None
        return np.concatenate([attributes, self._state(), model])

    def frame_skip(self) -> Scalar:
        return state_port(f"{_FRAME_SKIP}:whole", 1)[0].get()

    def begin(self, fresh: Scalar, precision: Any) -> None:
        """MuJoCo's own arrays have the state already."""
        row = port("start", self._attributes.layout.size if precision is None else self.start_size).get()
        self._attributes.layout.write(row, fresh)
        write(port(RAISES, 1), [0.0], fresh)
        if precision is not None:
            first = self._attributes.layout.size
            for name in STATE:
                size = np.size(getattr(self.env.data, name))
                write(data_port(name, size, precision), row[first : (first := first + size)], fresh)
