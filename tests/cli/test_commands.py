import json
import os
import pty
import re
import sys
from contextlib import suppress
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest

import es_mpi
from tests.support import ES_MPI, FIXTURES, assert_same_run, background, cli, execute, mpirun

BRIEF = ["train", "sphere", "stop.generations=30", "--out", "out"]


def test_eval_scores_the_policy_in_gymnasium_on_the_given_seeds():
    run = es_mpi.train("CartPole-v1", "out", {"stop.generations": 1, "search.directions": 2})
    env, act, expected = gymnasium.make("CartPole-v1"), run.policy("last"), []
    for seed in (7, 8, 9):
        (observation, _), steps, over = env.reset(seed=seed), 0, False
        while not over:
            observation, _, terminated, truncated, _ = env.step(act(observation))
            steps, over = steps + 1, terminated or truncated
        expected.append(steps)
    found = json.loads(cli("eval", "out", "--policy", "last", "--episodes", 3, "--seed", 7, "--json").stdout)
    assert found["returns"] == expected
    assert (found["mean"], found["std"]) == pytest.approx((np.mean(expected), np.std(expected)))


@pytest.mark.slow
def test_verify_passes_a_log_and_fails_it_once_a_reward_is_changed():
    es_mpi.train("sphere", "out", {"stop.generations": 5})
    assert cli("verify", "out").stdout.startswith("ok")
    with h5py.File("out/run.h5", "r+") as file:
        file["samples/reward"][2, 0, 1] += 1e-9
    assert "generation 3" in cli("verify", "out", status=1).stderr


@pytest.mark.parametrize("command", ["eval", "verify"])
def test_a_missing_run_is_named(command):
    assert re.fullmatch(r"error: .*nowhere.*\n", cli(command, "nowhere", status=2).stderr)


def test_a_printed_preset_trains_the_presets_run():
    listed = cli("presets").stdout
    for task in ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Swimmer-v5", "CartPole-v1", "Pendulum-v1"):
        assert task in listed
    Path("mine.toml").write_text(cli("presets", "Hopper-v5").stdout)
    for source, out in (("mine.toml", "file"), ("Hopper-v5", "preset")):
        es_mpi.train(source, out, {"stop.generations": 2})
    assert_same_run("file", "preset")


@pytest.mark.launcher
def test_n_starts_the_ranks_and_the_script_is_the_same_program():
    result = execute([Path(sys.executable).with_name("es-mpi"), *BRIEF, "-n", "3"])
    assert "3 ranks" in result.stdout
    assert es_mpi.load("out").log.launches[0]["ranks"] == 3


@pytest.mark.launcher
def test_progress_is_plain_lines_in_a_file_with_failures_reported():
    function = [f"problem.function={FIXTURES}/objectives.py:holed", "problem.start=0"]
    with Path("output").open("w") as output:
        cli(*BRIEF, *function, ranks=2, stdout=output)
    text = Path("output").read_bytes().decode()
    assert re.search(r"^generation 1 .*best -\d.* calls/s .* left", text, re.MULTILINE)
    assert f"{es_mpi.load('out').history['failed'].sum()} calls failed" in text
    assert text.count("finished (stop.generations): 30 generations") == 1
    assert "\x1b" not in text


@pytest.mark.parametrize("ranks", [0, pytest.param(2, marks=pytest.mark.launcher)])
@pytest.mark.slow
def test_progress_is_a_bar_on_a_terminal(ranks):
    screen, terminal = pty.openpty()
    shown = b""
    with background([*mpirun(ranks), *ES_MPI, *BRIEF], env={"TERM": "xterm"}, stdout=terminal):
        os.close(terminal)
        with suppress(OSError):  # how a terminal ends
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert re.search(r"━.*best .* calls/s .* left", shown.decode())
    assert "generation 1 " not in shown.decode()
