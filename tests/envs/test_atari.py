import signal
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.config.sources import parse_assignments
from es_mpi.core import moments
from es_mpi.envs.environments import make_env
from es_mpi.runs.build import build_problem
from tests.support import assert_same_run, cli, execute, read

ale_py = pytest.importorskip("ale_py")
SMALL = ["search.directions=2", "problem.horizon=200", "eval.episodes=1"]


@pytest.mark.slow
def test_pong_has_the_same_bits_on_any_ranks_and_across_a_resume():
    straight = cli("train", "ALE/Pong-v5", *SMALL, "stop.generations=2", "--out", "straight")
    es_mpi.train("ale/pong-v5", "resumed", parse_assignments([*SMALL, "stop.generations=1"]))
    cli("train", "ALE/Pong-v5", *SMALL, "stop.generations=2", "--out", "resumed", ranks=2)
    assert_same_run("straight", "resumed")
    assert straight.stderr == ""
    assert np.ptp(read("straight", "samples/reward")) > 0
    convolutions, dense = (8 * 8 * 4 + 2) * 16 + (4 * 4 * 16 + 2) * 32, (9 * 9 * 32 + 2) * 256
    assert len(read("straight", "params")) == convolutions + dense + (256 + 1) * 6
    frames = read("straight", "constants/reference_frames")
    assert (frames.shape, frames.dtype) == ((128, 4, 84, 84), np.uint8)
    assert len(np.unique(frames, axis=0)) > 100
    script = """
import sys, numpy, es_mpi
assert es_mpi.load("straight").policy()(numpy.zeros((4, 84, 84), "uint8")) in range(6)
assert not {"ale_py", "cv2", "mujoco"} & set(sys.modules)
"""
    execute([sys.executable, "-c", script])


@pytest.mark.parametrize("observed", ["grayscale", "ram"])
def test_an_episode_does_not_depend_on_those_played_before(observed):
    """Sticky actions and no-ops draw random numbers, and a sticky action repeats the last one."""
    with closing(build_problem(resolve("ALE/Pong-v5", {"problem.kwargs.obs_type": observed}))) as problem:
        first, second = np.random.default_rng(0).normal(size=(2, problem.dim))
        normalizer = np.tile([[60], [0.02]], problem.normalized)

        def play(params, seed):
            seen = moments.empty(problem.architecture.inputs)
            return problem.rollout(params, normalizer, seed, seen, cap=120), seen.tobytes()

        played = [play(*each) for each in ((first, 1), (second, 2), (first, 1), (first, 3))]
    assert played[0] == played[2] != played[3]


@pytest.mark.parametrize(("game", "skip"), [("Breakout", 4), ("Zaxxon", 1), ("AirRaid", 3), ("Berzerk", 4)])
def test_frames_are_those_of_gymnasiums_own_recipe(game, skip):
    """Air Raid's screen is taller, and loading Berzerk draws random numbers."""
    plain = gymnasium.make(f"ALE/{game}-v5", frameskip=1, max_num_frames_per_episode=250)
    recipe = FrameStackObservation(AtariPreprocessing(plain, frame_skip=skip), 4)

    def played(env):
        for seed in (4, 2**31 - 1):
            frames, info = env.reset(seed=seed)
            yield frames.tobytes(), info
            ended = [False]
            while not any(ended):
                frames, reward, *ended, info = env.step(info["frame_number"] % 4)
                yield frames.tobytes(), reward, ended, info

    ours = make_env(f"ALE/{game}-v5", {"frameskip": skip, "max_num_frames_per_episode": 250})
    assert list(played(ours)) == list(played(recipe))
    assert ("load_game" in vars(ours.unwrapped)) == (game != "Berzerk")


def test_preprocessing_of_ones_own_replaces_ours():
    env = make_env("ALE/Pong-v5", {"frameskip": 1}, [("AtariPreprocessing", {"screen_size": 42})])
    assert env.reset(seed=0)[0].shape == (42, 42)


def test_any_game_takes_the_preset_for_what_it_observes():
    pixels, ram = resolve("ALE/Boxing-v5"), resolve("ale/boxing-v5", {"problem.kwargs.obs_type": "ram"})
    assert (pixels.problem.env, pixels.policy.kind, pixels.search.sigma) == ("ALE/Boxing-v5", "conv", 0.005)
    assert (ram.problem.env, ram.policy.kind) == ("ALE/Boxing-v5", "linear")


def test_a_misspelled_game_is_named():
    with pytest.raises(es_mpi.InputError, match=r"did you mean ALE/Pong-v5\?"):
        es_mpi.train("ALE/Pong", "out")


def test_the_missing_extra_is_named():
    script = "import sys; sys.modules['ale_py'] = None; from es_mpi.cli.main import main; main()"
    result = execute([sys.executable, "-c", script, "train", "ALE/Pong-v5", "--out", "out"], status=2)
    assert "pip install 'es-mpi[atari]'" in result.stderr


def test_a_signal_interrupts_an_episode():
    def interrupt(*_):
        raise KeyboardInterrupt

    # Breakout waits for FIRE, so doing nothing lasts until the limit of 108,000 frames.
    problem = build_problem(resolve("ALE/Breakout-v5", {"problem.kwargs.obs_type": "ram"}))
    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)
    with pytest.raises(KeyboardInterrupt):
        problem.rollout(np.zeros(problem.dim), np.zeros((2, 128)), 0)
    signal.signal(signal.SIGVTALRM, before)
    assert problem.env.unwrapped.ale.getEpisodeFrameNumber() < 50_000
