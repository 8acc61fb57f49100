"""Runs the tutorial of docs/robots.md as it is written."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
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


@pytest.mark.slow
def test_the_pages_commands_give_a_walking_quadruped_its_video_and_its_policy():
    shutil.copytree(ROOT / "examples", "examples")
    commands = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    check, train, score, *_ = [cli(*shlex.split(line)[1:], timeout=600).stdout for line in commands]
    assert "simd engine" in check
    assert train.splitlines()[0].endswith("simd engine")
    terms = {name: float(value) for name, value in re.findall(r"reward_(\w+) +(\S+)", score)}
    assert terms["alive"] > 1.5 * 450
    assert terms["speed"] > -150, "standing still gives about -375"
    assert Path("walk.mp4").stat().st_size > 100_000
    assert np.load("walk.npz")["weights_0"].shape[1] == 12
