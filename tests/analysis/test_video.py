import json
import re
import sys
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest

import es_mpi
from tests.analysis.helpers import command
from tests.support import FIXTURES, cli, execute

UNTRAINED = {"stop.generations": 0, "eval.every": 0}
OWN = UNTRAINED | {"problem.horizon": 100}


def watch(path):
    """Its frames, and its length in seconds."""
    reader = imageio_ffmpeg.read_frames(path, output_params=["-fps_mode", "passthrough"])
    facts = next(reader)
    width, height = facts["size"]
    return np.array([np.frombuffer(each, np.uint8).reshape(height, width, 3) for each in reader]), facts[
        "duration"
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "words", "steps", "seconds"),
    [
        ("Fade", "--out v.mp4", range(21), 2.1),
        ("fade", "--out v.gif --seconds 1", range(11), 1.1),
        ("Fade", "--out v.GIF problem.kwargs.rate=100", range(0, 21, 4), 0.24),
    ],
)
def test_the_film_holds_the_environments_pictures_at_its_own_speed(env, words, steps, seconds):
    es_mpi.train(f"{FIXTURES}/pictures.py:{env}", "out", OWN)
    cli("video", "out", *words.split())
    frames, length = watch(words.split()[1])
    np.testing.assert_allclose(frames[:, 16, 25], [(10 * step, 0, 100) for step in steps], atol=6)
    assert length == pytest.approx(seconds, abs=0.02)


@pytest.mark.slow
def test_the_camera_follows_a_mujoco_body_through_the_episode_that_eval_scores():
    es_mpi.train("HalfCheetah-v5", "out", {"stop.generations": 1, "eval.every": 0, "search.directions": 4})
    # Gravity along the floor carries the cheetah off, whatever its policy.
    model = Path(gymnasium.__file__).with_name("envs") / "mujoco/assets/half_cheetah.xml"
    Path("slope.xml").write_text(model.read_text().replace('gravity="0 0 -9.81"', 'gravity="40 0 -9.81"'))
    changes = ["problem.kwargs.xml_file=./slope.xml", "problem.horizon=20", "--seed", 3]
    small = ["problem.kwargs.width=64", "problem.kwargs.height=64"]
    said = cli("video", "out", "--out", "v.mp4", *changes, *small).stdout
    score = json.loads(command("eval", "out", *changes, "--episodes", 1, "--json"))["mean"]
    assert score > 200  # it has gone ten metres
    assert f"a return of {score:.6g} in 20 steps" in said
    frames = watch("v.mp4")[0].astype(int)
    body = (frames[..., 0] > frames[..., 2] + 30).sum(axis=(1, 2))  # it alone is brown
    assert len(frames) == 21
    assert body.min() > 10


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "sabotage", "remedy"),
    [
        (
            "Hopper-v5",
            "import ctypes.util; ctypes.util.find_library = lambda name: None",
            "Install libosmesa6",
        ),
        ("CartPole-v1", "sys.modules['pygame'] = None", "pip install"),
        (f"{FIXTURES}/pictures.py:Blind", "pass", "draws no picture"),
    ],
)
def test_what_cannot_be_drawn_names_the_remedy(env, sabotage, remedy):
    es_mpi.train(env, "out", OWN)
    script = f"import sys; {sabotage}; from es_mpi.cli.main import main; main()"
    words = [sys.executable, "-c", script, "video", "out", "--out", "v.mp4"]
    assert re.fullmatch(f"error: .*{remedy}.*\n", execute(words, status=2, env={"MUJOCO_GL": ""}).stderr)
    assert not Path("v.mp4").exists()


@pytest.mark.slow
def test_a_gif_of_a_shaded_scene_is_made_without_warnings():
    es_mpi.train("Hopper-v5", "out", UNTRAINED | {"problem.engine": "gymnasium"})
    assert cli("video", "out", "--out", "v.gif", "--seconds", 0.3).stderr == ""
