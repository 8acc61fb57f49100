"""Every stage against MuJoCo's own fields, from the same states."""

import copy

import gymnasium
import mujoco
import numpy as np
import pytest

from benchmarks.one_step import converging, in_lanes, random_states, state_of, step_errors
from benchmarks.random_models import random_model
from es_mpi.envs import simulator
from es_mpi.physics import support
from es_mpi.physics.fields import DERIVED
from es_mpi.simd.kernel import Vector

FIELDS = (*DERIVED, "sensordata")
QUICK, SLOW = [5, 10, 21, 24], [0, 1, 2, 3, 6, 8, 9, 12, 13, 14, 19, 23]


@pytest.fixture(autouse=True)
def _silent():
    simulator.silence()


def _slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def assert_like_mujoco(model, states, fields=FIELDS, steps=1):
    """In every state. MuJoCo's iterative colliders can magnify rounding, and then so may we."""
    assert support.obstacles(model) == []
    errors = step_errors(model, states, "float64", fields, steps)
    tolerance = np.maximum(1e-6, 100 * errors.sensitivity)
    assert np.median(tolerance) < 1e-4
    found = errors.fields | {"qvel": errors.velocity}
    assert {name: each.max() for name, each in found.items() if not (each < tolerance).all()} == {}


@pytest.mark.parametrize("seed", [*QUICK, *_slow(*SLOW)])
def test_a_random_model_has_mujocos_fields(seed):
    model = random_model(seed)
    assert_like_mujoco(model, random_states(model, 128, episode=32, pushes=True))


def test_the_random_models_have_every_feature():
    models = [random_model(seed) for seed in QUICK + SLOW]
    assert {(model.opt.integrator, bool(model.opt.density)) for model in models} >= {
        (0, False),
        (1, False),
        (3, True),
    }
    assert {model.opt.cone for model in models} == {0, 1}
    assert any(model.opt.integrator == 3 and (model.tree_dofnum == 6).any() for model in models)
    assert {kind for model in models for count, kind in model.actuator_history if count} == {0, 1, 2}
    for name, expected in (
        ("jnt_type", range(4)),
        ("geom_type", range(8)),
        ("geom_condim", [1, 3, 4, 6]),
        ("eq_type", range(4)),
        ("wrap_type", range(1, 6)),
        ("actuator_trntype", [0, 1, 3, 4]),
        ("actuator_dyntype", range(5)),
    ):
        assert {value for model in models for value in getattr(model, name)} == set(expected), name


@pytest.mark.parametrize("seed", [21, *_slow(0, 10, 14)])
def test_every_field_that_may_vary_is_each_lanes_own(seed):
    model, random = random_model(seed), np.random.default_rng(0)
    names = [name for name in support.MAY_VARY if "." not in name and getattr(model, name).size]
    states = []
    for state in random_states(model, 48, episode=24):
        own = copy.copy(model)
        for name in names:
            getattr(own, name)[:] *= random.uniform(0.9, 1.0, getattr(own, name).shape)
        for name in ("body_quat", "body_iquat", "geom_quat", "site_quat"):
            getattr(own, name)[:] /= np.linalg.norm(getattr(own, name), axis=1, keepdims=True)
        for name in ("body_pos", "body_quat", "body_ipos", "body_iquat"):
            getattr(own, name)[0] = getattr(model, name)[0]
        mujoco.mj_setConst(own, mujoco.MjData(own))
        states.append(state | {f"model.{name}": getattr(own, name).copy() for name in names})
    assert_like_mujoco(model, states)


@pytest.mark.parametrize("seed", [10, *_slow(0, 14)])
def test_a_lanes_bits_depend_on_neither_its_neighbours_nor_the_width(seed):
    model = random_model(seed)
    states = random_states(model, 96, episode=32, pushes=True)
    order = np.random.default_rng(0).permutation(len(states))
    wide = in_lanes(model, states, Vector(np.dtype(np.float32), 16), FIELDS, steps=3)
    narrow = in_lanes(model, [states[k] for k in order], Vector(np.dtype(np.float32), 4), FIELDS, steps=3)
    for k, ours in zip(order, narrow, strict=True):
        assert [name for name in ours if ours[name].tobytes() != wide[k][name].tobytes()] == []


@pytest.mark.parametrize(
    "task", ["HalfCheetah", "Hopper", "Reacher", *_slow("Swimmer", "Walker2d", "Ant", "Humanoid")]
)
def test_a_task_steps_as_in_mujoco_in_both_precisions(task):
    model = gymnasium.make(f"{task}-v5").unwrapped.model
    states = random_states(model, 400, episode=200)
    assert_like_mujoco(model, states, ("cfrc_ext", "cinert", "cvel"), steps=3)
    assert np.quantile(step_errors(model, states, "float32").velocity, 0.99) < 1e-3


ASSETS = (
    '<asset><mesh name="stone" vertex=".05 0 0 -.04 .04 0 -.04 -.05 .01 0 0 .07 0 .01 -.06"/>'
    '<hfield name="hills" nrow="3" ncol="4" size=".2 .2 .05 .1" '
    'elevation="0 1 .5 .2 .7 .1 .9 .3 .4 .8 0 1"/></asset>'
)
SHAPES = ("plane", "hfield", "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")


def _geom(kind, size, rest=""):
    asset = {"mesh": 'mesh="stone"', "hfield": 'hfield="hills"'}.get(kind, f'size="{size}"')
    return f'<geom type="{kind}" {asset} {rest}/>'


@pytest.mark.parametrize("fixed", [*SHAPES[:2], *_slow(*SHAPES[2:])])
def test_every_pair_of_shapes_collides_as_in_mujoco(fixed):
    """One loose object carries all shapes, far apart, and each in turn just touches the fixed one."""
    carried = [_geom(kind, ".03 .08 .04", f'pos="{k} 0 0"') for k, kind in enumerate(SHAPES[2:])]
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco>{ASSETS}<worldbody>{_geom(fixed, ".05 .06 .07", 'euler="10 20 30"')}
        <body><freejoint/>{"".join(carried)}</body></worldbody></mujoco>"""
    )
    data, random, states = mujoco.MjData(model), np.random.default_rng(0), []
    for geom in np.arange(1, model.ngeom).repeat(24):
        while not (data.ncon and geom in data.contact.geom and data.contact.dist.min() > -0.01):
            data.qpos, data.qvel = [0, 0, 0, *random.normal(size=4)], random.normal(size=6)
            mujoco.mj_kinematics(model, data)
            data.qpos[:3] = random.uniform(-0.15, 0.15, 3) - data.geom_xpos[geom]
            mujoco.mj_fwdPosition(model, data)
        states.append(state_of(data))
        mujoco.mj_resetData(model, data)
    assert_like_mujoco(model, states, ("cfrc_ext",))


FLOOR, ROD = (
    '<geom name="floor" type="plane" size="0 0 1"/>',
    'type="capsule" fromto="-.2 0 0 .2 0 0" size=".05"',
)
PLANAR = '<joint name="j" type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/><joint axis="0 1 0"/>'
CORNERS = {
    "a ski that slides along its length": (
        f'{FLOOR}<body pos="0 0 .049">{PLANAR}<geom name="ski" {ROD}/></body>',
        '<contact><pair geom1="floor" geom2="ski" friction=".05 1 .005 .0001 .0001"/></contact>',
    ),
    "parallel capsules": (f'<geom {ROD}/><body pos=".05 0 .099">{PLANAR}<geom {ROD}/></body>', ""),
    "crossing capsules": (
        f'<geom {ROD}/><body pos=".05 0 0" euler="0 70 0">{PLANAR}<geom {ROD}/></body>',
        "",
    ),
    "a sphere inside a box": (
        '<geom type="box" size=".3 .3 .1"/><body pos="0 0 .05"><freejoint/><geom size=".02"/></body>',
        "",
    ),
    "a solref of mixed signs": (
        f'{FLOOR}<body pos="0 0 .099"><freejoint/><geom size=".1" priority="1" solref=".05 0"/></body>',
        "",
    ),
    "only negative gravcomp": ('<body gravcomp="-.5"><freejoint/><geom size=".1"/></body>', ""),
    "a servo on a ball joint, past half a turn": (
        '<body><joint name="j" type="ball"/><geom size=".1"/></body>',
        '<actuator><position joint="j" gear="0 0 1" kp="5"/></actuator>',
    ),
}


@pytest.mark.parametrize("name", CORNERS)
def test_a_corner_case_steps_as_in_mujoco(name):
    world, rest = CORNERS[name]
    model = converging(
        mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{world}</worldbody>{rest}</mujoco>")
    )
    data, states = mujoco.MjData(model), []
    data.qvel[0], data.ctrl = 1, 4
    for _ in range(16):
        states.append(state_of(data))
        mujoco.mj_step(model, data, 3)
    assert_like_mujoco(model, states, ("qfrc_constraint",))


def test_an_episode_with_more_contacts_than_the_limit_fails_alone():
    balls = "".join(f'<geom size=".01" pos="{k % 16} {k // 16} 0"/>' for k in range(257))
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{FLOOR}<body><freejoint/>{balls}</body></worldbody></mujoco>"
    )
    touching = state_of(mujoco.MjData(model))
    aloft = touching | {"qpos": np.add(touching["qpos"], [0, 0, 1, 0, 0, 0, 0])}
    found = in_lanes(model, [touching, aloft], Vector(np.dtype(np.float32), 4))
    assert [each["unstable"] for each in found] == [1, 0]
