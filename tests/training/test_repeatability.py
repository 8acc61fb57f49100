"""The log says `repeatable` only of a run that is."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest

import es_mpi
from tests.support import cli, read

ROUNDS_BY_RANK = """
import gymnasium, numpy as np
from mpi4py import MPI

class Rounds(gymnasium.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        late = self.env._elapsed_steps > 30
        return observation, np.nextafter(reward, 0) if late and MPI.COMM_WORLD.rank else reward, *rest
"""


class Leaky(gymnasium.Env):
    """Every `period`th episode pays more, from step `from_step` on."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, period, from_step):
        self.period, self.from_step, self.episodes, self.steps = period, from_step, 0, 0
        self.observation = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        self.episodes, self.steps = self.episodes + 1, 0
        return self.observation, {}

    def step(self, action):
        self.steps += 1
        Leaky.played += 1
        leaks = self.period and self.episodes % self.period == 0 and self.steps >= self.from_step
        return self.observation, float(leaks), self.steps == 25, False, {}


def train_leaky(generations, out="out", **kwargs):
    Leaky.played = 0
    settings = {"problem.kwargs": kwargs, "stop.generations": generations, "eval.episodes": 2}
    return es_mpi.train(Leaky, out, settings | {"search.directions": 16}).log


def test_state_that_outlasts_one_reset_in_ten_is_found_before_training():
    assert not train_leaky(0, period=10, from_step=1).attributes["repeatable"]


def test_a_leak_that_the_trial_misses_is_found_later():
    assert train_leaky(0, "short", period=7, from_step=25).attributes["repeatable"]
    assert not train_leaky(60, period=7, from_step=25).attributes["repeatable"]


def test_repeating_episodes_costs_under_1_percent():
    def unlogged(generations):
        checkpoint = train_leaky(generations, str(generations), period=0, from_step=0).checkpoint
        return Leaky.played - checkpoint.calls, checkpoint.steps

    (trial, _), (in_all, steps) = unlogged(0), unlogged(40)
    assert 0 < in_all - trial < 0.01 * steps


@pytest.mark.slow
def test_ranks_that_round_otherwise_late_in_an_episode_are_noticed():
    Path("own.py").write_text(ROUNDS_BY_RANK)
    words = ["problem.wrappers=['own.py:Rounds']", "stop.generations=0", "eval.every=0"]
    assert "cannot be repeated" in cli("train", "Pendulum-v1", *words, "--out", "out", ranks=2).stdout
    log = es_mpi.load("out").log
    assert not log.attributes["repeatable"]
    assert log.launches[0]["cpu"].partition(",")[0] in Path("/proc/cpuinfo").read_text()


@pytest.mark.parametrize(("memory", "dropped"), [("1M", False), ("3K", True)])
def test_an_episode_in_which_mujoco_dropped_contacts_has_failed(memory, dropped):
    model = (Path(gymnasium.__file__).parent / "envs/mujoco/assets/half_cheetah.xml").read_text()
    Path("model.xml").write_text(model.replace('nstack="300000"', f'memory="{memory}"'))
    settings = {"problem.kwargs.xml_file": "model.xml", "problem.engine": "gymnasium", "problem.horizon": 30}
    es_mpi.train("HalfCheetah-v5", "out", settings | {"stop.generations": 0, "eval.episodes": 2})
    assert read("out", "evaluations/failed").all() == dropped
    assert np.isfinite(read("out", "evaluations/reward")).all()
