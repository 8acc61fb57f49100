from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

from es_mpi.problems.compiled.pruning import pruned

BALLS = """<mujoco><worldbody><geom type="plane" size="9 9 1" margin="0.01" friction="0.3"/>
<body name="a" pos="0 0 0.3"><freejoint/><geom size="0.2" solref="0.05 0.7" solmix="3" {first}/>
  <geom type="capsule" size="0.05 0.3" condim="4"/><site name="tip"/></body>
<body name="b" pos="0.1 0.05 0.9"><freejoint/><geom size="0.2" friction="1.4" margin="0.02"/></body>
</worldbody><sensor><accelerometer site="tip"/></sensor>{more}</mujoco>"""


def assert_same_steps(model, lean, steps):
    ours, theirs, random, contacts = mujoco.MjData(model), mujoco.MjData(model), np.random.default_rng(0), 0
    for _ in range(steps // 10):
        ours.ctrl = theirs.ctrl = random.uniform(-1, 1, model.nu)
        mujoco.mj_step(lean, ours, 10)
        mujoco.mj_step(model, theirs, 10)
        assert ours.qvel.tobytes() == theirs.qvel.tobytes()
        contacts += theirs.ncon
    assert contacts > steps / 30
    assert not ours.sensordata.any()


def searches(model):
    return model.geom_contype.any()


@pytest.mark.parametrize("task", ["HalfCheetah", "Hopper", "Walker2d", "Ant", "Humanoid"])
def test_a_standard_model_steps_to_the_same_bits_with_no_search_for_contacts(task):
    env = gymnasium.make(f"{task}-v5").unwrapped
    lean = pruned(env.model, env.fullpath)
    assert not searches(lean)
    assert searches(env.model)
    assert_same_steps(env.model, lean, 4000)


@pytest.mark.parametrize(
    ("first", "more", "listed"),
    [
        ("", "", True),
        ('priority="1" gap="0.005"', "", True),
        ('contype="2" conaffinity="2"', "", True),
        ("", '<contact><exclude body1="a" body2="b"/></contact>', True),
        ('type="box" size="0.2 0.2 0.2"', "", False),
    ],
)
def test_a_users_model_steps_to_the_same_bits(first, more, listed):
    xml = BALLS.format(first=first, more=more)
    Path("own.xml").write_text(xml.replace('size="0.2" solref', "solref") if "size" in first else xml)
    model = mujoco.MjModel.from_xml_path("own.xml")
    lean = pruned(model, "own.xml")
    assert searches(lean) != listed
    assert_same_steps(model, lean, 1000)


@pytest.mark.parametrize("change", ["mass", "gravity", "file"])
def test_a_model_that_is_not_its_file_keeps_its_changes(change):
    env = gymnasium.make("Hopper-v5").unwrapped
    env.model.body_mass[2] *= 1 + (change == "mass")
    env.model.opt.gravity[2] *= 1 + (change == "gravity")
    assert_same_steps(env.model, pruned(env.model, "gone.xml" if change == "file" else env.fullpath), 1000)
