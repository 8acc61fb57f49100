"""Every stage against MuJoCo's own fields, after one time step from the same state."""

import gymnasium
import mujoco
import numpy as np
import pytest

from benchmarks.one_step import random_states, state_of, step_errors
from benchmarks.random_models import random_model
from es_mpi.envs import simulator
from es_mpi.physics.fields import DERIVED
from es_mpi.physics.support import unsupported

FIELDS = (*DERIVED, "sensordata")
QUICK = [0, 1, 5, 11, 12, 20]


@pytest.fixture(autouse=True)
def _silent():
    simulator.silence()


def _slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def assert_like_mujoco(model, states, fields=FIELDS, tolerance=1e-6):
    assert unsupported(model) is None
    errors = step_errors(model, states, "float64", fields)
    assert errors.left_to_mujoco < len(states) / 2
    worst = {
        name: np.quantile(found, 0.99) for name, found in (errors.fields | {"qvel": errors.velocity}).items()
    }
    assert {name: error for name, error in worst.items() if not error < tolerance} == {}


@pytest.mark.parametrize("seed", [*QUICK, *_slow(2, 3, 4, 6, 7, 8, 9, 10, 13, 14, 19, 23)])
def test_a_random_model_has_mujocos_fields(seed):
    model = random_model(seed)
    assert_like_mujoco(model, random_states(model, 200, episode=50))


def test_the_quick_random_models_have_every_integrator_cone_joint_and_shape():
    models = [random_model(seed) for seed in QUICK]
    assert {model.opt.integrator for model in models} == {0, 1, 3}
    assert {model.opt.cone for model in models} == {0, 1}
    assert any(model.opt.density for model in models)
    for name, expected in (
        ("jnt_type", {0, 1, 2, 3}),
        ("geom_type", {0, 2, 3, 4, 5, 6}),
        ("geom_condim", {1, 3, 4, 6}),
    ):
        assert {value for model in models for value in getattr(model, name)} == expected


@pytest.mark.parametrize(
    "task", ["HalfCheetah", "Hopper", "Swimmer", "Reacher", *_slow("Walker2d", "Ant", "Humanoid")]
)
def test_a_task_steps_as_in_mujoco_in_both_precisions(task):
    model = gymnasium.make(f"{task}-v5").unwrapped.model
    states = random_states(model, 600, episode=200)
    assert_like_mujoco(model, states, ("cfrc_ext", "cinert", "cvel"))
    assert np.quantile(step_errors(model, states, "float32").velocity, 0.99) < 1e-3


def _touching(first, second, count=200):
    """A free shape at random poses in which it just touches a fixed one."""
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><worldbody><geom type="{first}" size=".05 .06 .07" euler="10 20 30"/>'
        f'<body><freejoint/><geom type="{second}" size=".03 .08 .04"/></body></worldbody></mujoco>'
    )
    data, random, states = mujoco.MjData(model), np.random.default_rng(0), []
    while len(states) < count:
        data.qpos, data.qvel = (
            [*random.uniform(-0.15, 0.15, 3), *random.normal(size=4)],
            random.normal(size=6),
        )
        mujoco.mj_forward(model, data)
        if data.ncon and data.contact.dist.min() > -0.01:
            states.append(state_of(data))
    return model, states


@pytest.mark.parametrize(
    "shapes",
    [
        *(f"plane {shape}" for shape in ("sphere", "capsule", "box", "cylinder", "ellipsoid")),
        *("sphere sphere", "sphere capsule", "capsule capsule", "box sphere", "cylinder sphere"),
    ],
)
def test_two_shapes_collide_as_in_mujoco(shapes):
    assert_like_mujoco(*_touching(*shapes.split()), ("cfrc_ext",))


def test_a_capsule_meets_a_cylinder_to_within_mujocos_own_iteration():
    assert_like_mujoco(*_touching("cylinder", "capsule"), ("cfrc_ext",), tolerance=1e-3)


@pytest.mark.parametrize(
    "shapes", ["box box", "box capsule", "cylinder cylinder", "ellipsoid sphere", "cylinder box"]
)
def test_every_contact_of_shapes_without_a_collider_is_left_to_mujoco(shapes):
    model, states = _touching(*shapes.split())
    assert step_errors(model, states, "float32").left_to_mujoco == len(states)
    apart = [state | {"qpos": np.add(state["qpos"], [0, 0, 0.5, 0, 0, 0, 0])} for state in states]
    assert step_errors(model, apart, "float32").left_to_mujoco == 0
