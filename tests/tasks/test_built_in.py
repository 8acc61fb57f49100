"""The built-in tasks are written as users write theirs."""

import shutil
from importlib import import_module

import gymnasium
import numpy as np
import pytest

from es_mpi.tasks import ant
from es_mpi.tasks.table import TASKS
from tests.lanes.test_compiled import problem_for

ENVIRONMENTS = {
    spec.id: TASKS[name]
    for spec in gymnasium.registry.values()
    if (name := str(spec.entry_point).removeprefix("gymnasium.envs.").replace(":", ".")) in TASKS
    and "mujoco" in name
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_by_itself_it_is_gymnasiums_task_with_gymnasiums_defaults(name):
    module, _, kind = ENVIRONMENTS[name].partition(".")
    ours, theirs = getattr(import_module(f"es_mpi.tasks.{module}"), kind)(), gymnasium.make(name)
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    theirs.unwrapped.model.opt.solver, theirs.unwrapped.model.opt.iterations = 2, 100
    starts = [[env.reset(seed=seed)[0] for seed in range(200)] for env in (ours, theirs)]
    np.testing.assert_allclose(*np.std(starts, axis=1), rtol=0.35, atol=1e-6)
    theirs.unwrapped.set_state(ours.data.qpos, ours.data.qvel)
    for action in np.random.default_rng(0).uniform(-1, 1, (12, ours.model.nu)):
        mine, expected = ours.step(action), theirs.step(action * theirs.action_space.high)
        np.testing.assert_allclose(mine[0], expected[0], rtol=1e-4, atol=1e-4)
        assert mine[1:3] == (pytest.approx(expected[1], rel=1e-5, abs=1e-5), expected[2])


@pytest.mark.slow
def test_a_copy_of_ant_py_is_a_users_task():
    shutil.copy(ant.__file__, "my_ant.py")
    assert problem_for("my_ant.py:Ant", {}).engine == "compiled"
