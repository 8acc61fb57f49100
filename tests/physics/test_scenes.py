"""Whole scenes, of kinds that the random models are too small for."""

import copy

import mujoco
import numpy as np
import pytest

from benchmarks.one_step import converging, in_lanes, random_states, state_of, step_errors
from es_mpi.physics.collision.scene import Scene
from es_mpi.physics.dense import MOST_UNROLLED
from es_mpi.physics.forward import forward
from es_mpi.physics.model import Model
from es_mpi.physics.state import StatePorts
from es_mpi.simd.kernel import Vector, trace
from tests.physics.test_step import FLOOR, assert_like_mujoco

SINGLE = np.dtype(np.float32)
GRIPPER = """
<mujoco>
  <option integrator="implicitfast" cone="elliptic" impratio="10"/>
  <worldbody>
    <body pos="0.6 0 0.5">
      <joint name="wrist" axis="0 1 0" armature="0.01"/><geom size="0.02" pos="0 0 0.1"/>
      <body pos="0 -0.03 0"><joint name="left" type="slide" axis="0 1 0" damping="10"/>
        <geom type="box" size="0.01 0.01 0.015"/></body>
      <body pos="0 0.03 0"><joint name="right" type="slide" axis="0 -1 0" damping="10"/>
        <geom type="box" size="0.01 0.01 0.015"/></body>
    </body>
    <body pos="0.603 0 0.495"><freejoint/><geom type="box" size="0.02 0.02 0.02"/></body>
  </worldbody>
  <tendon>
    <fixed name="grip"><joint joint="left" coef="0.5"/><joint joint="right" coef="0.5"/></fixed>
  </tendon>
  <equality><joint joint1="left" joint2="right"/></equality>
  <actuator><position joint="wrist" kp="5" kv="0.5"/><motor tendon="grip"/></actuator>
</mujoco>
"""


def _scene(world, rest=""):
    return mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{world}</worldbody>{rest}</mujoco>")


def _field_of_boxes(side):
    random = np.random.default_rng(0)
    boxes = "".join(
        f'<geom type="box" size=".06 .06 {random.uniform(0.02, 0.05)}" pos="{x * 0.13} {y * 0.13} 0"/>'
        for x, y in np.ndindex(side, side)
    )
    leg = '<body><joint axis="0 1 0"/><geom type="capsule" size=".02" fromto=".05 0 0 .2 0 0"/></body>'
    return _scene(f'{boxes}<body pos=".5 .5 .12"><freejoint/><geom size=".05"/>{leg}</body>')


def test_a_cube_stays_in_a_closed_gripper_for_ten_seconds_in_float32():
    model = converging(mujoco.MjModel.from_xml_string(GRIPPER))
    data = mujoco.MjData(model)
    data.ctrl = 0.7, 20
    (ours,) = in_lanes(model, [state_of(data)], Vector(SINGLE, 4), steps=5000)
    mujoco.mj_step(model, data, 5000)
    assert data.qpos[5] > 0.48
    np.testing.assert_allclose(ours["qpos"][3:6], data.qpos[3:6], atol=2e-4)


@pytest.mark.slow
def test_a_heap_too_large_for_an_unrolled_solver_steps_as_in_mujoco_at_any_width():
    heap = "".join(
        f'<body pos="{0.03 * (k % 3)} {0.02 * (k % 2)} {0.045 + 0.085 * k}"><freejoint/>'
        f'<geom type="{("box", "sphere", "capsule")[k % 3]}" size=".045 .02 .045"/></body>'
        for k in range(7)
    )
    model = _scene(FLOOR + heap)
    assert model.nv > MOST_UNROLLED
    states = random_states(model, 96, episode=48)
    assert_like_mujoco(model, states, ("cfrc_ext",))
    wide, narrow = (
        in_lanes(model, states[::way], Vector(SINGLE, lanes)) for lanes, way in ((16, 1), (4, -1))
    )
    assert [each["qvel"].tobytes() for each in wide] == [each["qvel"].tobytes() for each in narrow[::-1]]


def test_a_body_among_hundreds_of_boxes_steps_as_in_mujoco():
    model = _field_of_boxes(16)
    assert_like_mujoco(model, random_states(model, 64, episode=32), ("cfrc_ext",))


def test_the_code_does_not_grow_with_the_pairs():
    def operations(source):
        def body():
            state = StatePorts(source).load()
            forward(Scene(Model(source, {}), state), state, True, False)

        return sum(len(block.nodes) for block in trace(body, Vector(SINGLE, 8)).blocks)

    assert operations(_field_of_boxes(10)) == operations(_field_of_boxes(20))


@pytest.mark.parametrize("precision", ["float64", pytest.param("float32", marks=pytest.mark.slow)])
def test_each_lane_touches_and_sees_its_own_terrain(precision):
    model = _scene(
        '<geom type="hfield" hfield="hills"/>'
        '<body pos=".1 .2 .115"><freejoint/><geom size=".08"/><site name="eye" euler="160 20 0"/></body>',
        '<asset><hfield name="hills" nrow="40" ncol="50" size="1 1 .1 .1"/></asset>'
        '<sensor><rangefinder site="eye"/></sensor>',
    )
    random, states, expected = np.random.default_rng(0), [], []
    for _ in range(12):
        own = copy.copy(model)
        own.hfield_data = random.uniform(0.4, 0.7, own.nhfielddata)
        data = mujoco.MjData(own)
        states.append(state_of(data) | {"model.hfield_data": own.hfield_data.astype(float)})
        mujoco.mj_forward(own, data)
        expected.append([data.sensordata[0], data.qfrc_constraint[2]])
    found = in_lanes(model, states, Vector(np.dtype(precision), 4), ("sensordata", "qfrc_constraint"))
    assert np.min(expected) > 0
    np.testing.assert_allclose(
        [[each["sensordata"][0], each["qfrc_constraint"][2]] for each in found], expected, 2e-3
    )


def test_a_flailing_arm_does_not_hide_the_error_of_a_sliding_ball():
    model = _scene(
        FLOOR + '<body pos="0 0 1"><joint name="arm" damping=".001"/><geom size=".03"/></body>'
        '<body pos="0 0 .0199"><freejoint/><geom size=".02" friction=".7" condim="4"/></body>',
        '<option cone="elliptic" impratio="10"/><actuator><motor joint="arm" gear=".5"/></actuator>',
    )
    errors = step_errors(model, random_states(model, 256, episode=4), "float32")
    assert errors.velocity.max() < 1e-4
