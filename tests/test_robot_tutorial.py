"""Runs the tutorials on robots as they are written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium.utils.env_checker import check_env

import es_mpi
from tests.support import ROOT, cli

PAGE = (ROOT / "docs/robots.md").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec)")
def test_the_pages_class_is_an_environment_that_runs_in_lanes():
    shutil.copy(ROOT / "examples/quadruped.xml", ".")
    code = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]
    Path("walk.py").write_text(f"import es_mpi, mujoco, numpy as np\n{code}", encoding="utf-8")
    run = es_mpi.train("walk.py:Walk", "out", {"stop.generations": 1, "problem.horizon": 5})
    assert run.log.launches[0]["engine"] == "simd"
    check_env(
        runpy.run_path(str(ROOT / "examples/quadruped.py"))["Walk"](ROOT / "examples/quadruped.xml"),
        skip_render_check=True,
    )


def follow(page):
    """What each of the page's commands prints. Films are cut short, since they are slow to draw."""
    shutil.copytree(ROOT / "examples", "examples")
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    commands = [shlex.split(line)[1:] + ["--seconds", "0.4"] * (" video " in line) for line in lines]
    return [cli(*words, timeout=900).stdout for words in commands]


def terms(score):
    return {name: float(value) for name, value in re.findall(r"reward_(\w+) +(\S+)", score)}


@pytest.mark.slow
def test_the_pages_commands_give_a_walking_quadruped_its_video_and_its_policy():
    check, train, score, *_ = follow("robots.md")
    assert "simd engine" in check
    assert train.splitlines()[0].endswith("simd engine")
    assert terms(score)["alive"] > 1.5 * 450
    assert terms(score)["speed"] > -150, "standing still gives about -375"
    assert Path("walk.mp4").stat().st_size > 10_000
    assert np.load("walk.npz")["weights_1"].shape == (32, 12)


@pytest.mark.slow
def test_the_quadruped_follows_its_joystick_and_then_learns_the_bumps():
    _, flat, untrained, _, rough, *_ = map(terms, follow("joystick-tutorial.md"))
    assert flat["velocity"] > -150, "standing still gives about -470"
    assert rough["alive"] > 1900 > untrained["alive"]
    assert rough["velocity"] > -200
    assert Path("joystick.mp4").stat().st_size > 10_000
    seen = np.linspace(-1, 1, 32, dtype=np.float32)
    (action,) = onnxruntime.InferenceSession("joystick.onnx").run(["action"], {"observation": seen[None]})
    np.testing.assert_allclose(action[0], es_mpi.load("runs/rough").policy()(seen), atol=1e-4)


@pytest.mark.slow
def test_the_arm_lifts_its_cube():
    assert terms(follow("lift-tutorial.md")[1])["lift"] > 350
    assert Path("lift.mp4").stat().st_size > 10_000
    assert "lift_act(" in Path("lift.h").read_text(encoding="utf-8")
