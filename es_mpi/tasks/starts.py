"""What a `MujocoTask`'s `initialize` does, as a row of numbers for a lane.

Some trial starts show which entries of the model it randomizes. A later start that changes anything else is
not ordinary, and its episode is left to MuJoCo.
"""

import copy
import math
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.physics import support
from es_mpi.physics.fields import STATE
from es_mpi.simd.flow import Array, array
from es_mpi.tasks.hidden_state import HiddenState
from es_mpi.tasks.model_memory import ModelMemory
from es_mpi.tasks.mujoco_task import MujocoTask
from es_mpi.tasks.task import Unsupported

TRIALS = 32
_FOLLOWING = support.any_of(["*_invweight0", "body_subtreemass", *support.NO_EFFECT])
"""MuJoCo derives these, so any of their entries may change with another field."""
_PUSHES = ("qfrc_applied", "xfrc_applied")


class Starts:
    def __init__(self, env: MujocoTask, hidden: HiddenState) -> None:
        self._env, self._hidden = env, hidden
        self._begin(0)
        self.model, self._memory = copy.copy(env.model), ModelMemory(env.model)
        """As the first trial left it."""
        self._first = {name: values.copy() for name, values in self._memory.arrays.items()}
        self.episode = self._episode_shapes()
        self.varying = self._survey()
        self.size = len(self._row())

    def _begin(self, seed: int) -> None:
        self._env.begin_episode(seeding.np_random(seed)[0])

    def _episode_shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: np.shape(value) for name, value in self._env.episode.items()}

    def _obstacle(self) -> str | None:
        """What this start has that a row cannot hold, beside changes to the model's arrays."""
        env = self._env
        if self._episode_shapes() != self.episode:
            return "returns other names or shapes in some episodes"
        if any(np.asarray(value).dtype.kind not in "biuf" for value in env.episode.values()):
            return "returns something other than numbers and arrays of them"
        if self._memory.options_differ():
            return "randomizes model.opt, of which only gravity may differ between lanes"
        return next((f"sets data.{name}" for name in _PUSHES if getattr(env.data, name).any()), None)

    def _survey(self) -> dict[str, list[int]]:
        changed = {name: np.zeros(values.shape, bool) for name, values in self._first.items() if values.size}
        for seed in range(TRIALS):
            self._begin(seed)
            self._hidden.refuse_changes("from episode to episode")
            if obstacle := self._obstacle():
                raise Unsupported(f"initialize {obstacle}")
            for name, mask in changed.items() if self._memory.differs() else ():
                mask |= self._memory.arrays[name] != self._first[name]
        changed = {name: mask for name, mask in sorted(changed.items()) if mask.any()}
        if fixed := [
            f"model.{name}" for name in changed if name not in support.MAY_VARY and not _FOLLOWING.match(name)
        ]:
            raise Unsupported(f"initialize randomizes {', '.join(fixed)}, which cannot differ between lanes")
        return {
            name: np.flatnonzero(mask | bool(_FOLLOWING.match(name))).tolist()
            for name, mask in changed.items()
            if self._first[name].dtype.kind == "f"
        }

    def _row(self) -> Floats:
        env, arrays = self._env, self._memory.arrays
        parts = [*(getattr(env.data, name) for name in STATE), *(env.episode[name] for name in self.episode)]
        parts += [arrays[name].ravel()[rows] for name, rows in self.varying.items()]
        return np.concatenate(parts, axis=None, dtype=float)

    def ports(self, row: Array) -> dict[str, Any]:
        sizes = {name: np.size(getattr(self._env.data, name)) for name in STATE}
        sizes |= {f"episode.{name}": math.prod(shape) for name, shape in self.episode.items()}
        sizes |= {f"model.{name}": len(rows) for name, rows in self.varying.items()}
        contents = dict(zip(sizes, np.split(row, np.cumsum(list(sizes.values()))[:-1]), strict=True))
        for name, rows in self.varying.items():
            whole = array(self._first[name].ravel())
            whole[rows], contents[f"model.{name}"] = contents[f"model.{name}"], whole
        return contents

    def draw(self, seeds: Ints) -> tuple[Floats, NDArray[np.bool_]]:
        """With whether each is ordinary."""
        rows, ordinary = np.zeros((len(seeds), self.size)), np.zeros(len(seeds), bool)
        for k, seed in enumerate(seeds.tolist()):
            self._begin(seed)
            if not (self._obstacle() or self._hidden.changed()):
                rows[k] = self._row()
                for name, entries in self.varying.items():
                    self._memory.arrays[name].flat[entries] = self._first[name].flat[entries]
                ordinary[k] = not self._memory.differs()
        return rows, ordinary
