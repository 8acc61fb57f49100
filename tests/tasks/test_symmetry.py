"""`policy.mirror = auto`, and the check of a mirror that is given."""

import gymnasium
import numpy as np
import pytest

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.core import InputError
from es_mpi.policies.mirror import Mirror, NoMirror, fitted
from es_mpi.runs import checking, mirrors
from es_mpi.runs.build import new_constants
from es_mpi.tasks.symmetry import check_mirror, find_mirror
from tests.support import ROOT, assert_same_run, cli

AUTO = {"policy.mirror": "auto"}
BRIEF = AUTO | {"problem.horizon": 10, "eval.episodes": 1, "problem.engine": "gymnasium"}
LEGS = [[0, 3], [1, 4], [2, 5], [6, 9], [7, 10], [8, 11]]


class Steered(es_mpi.MujocoTask):
    """It observes 6 speeds, 12 angles, its last 12 actions, 3 commands and a clock."""

    xml_file = ROOT / "examples/quadruped.xml"
    frame_skip = 4

    def initialize(self, model, data, rng):
        data.qpos[:] = model.key("home").qpos
        data.qpos[7:] += rng.normal(0, 0.05, 12)
        model.body_mass[:] *= rng.uniform(0.9, 1.1, model.nbody)
        self.command, self.last = self.draw(rng), np.zeros(12)

    def draw(self, rng):
        return rng.uniform([0, -0.5, -1], [1, 0.5, 1])

    def control(self, data, action):
        self.last = action
        return self.model.key("home").ctrl + 0.5 * action

    def observe(self, data):
        sensed = np.concatenate([data.sensor("velocity").data, data.sensor("spin").data, data.qpos[7:]])
        noise = self.rng.normal(0, 0.05, 18)
        return np.concatenate([sensed + noise, self.last, self.command, [np.sin(9 * data.time)]])

    def reward(self, data, action):
        moves = np.append(data.sensor("velocity").data[:2], data.sensor("spin").data[2])
        return -np.sum(abs(moves - self.command))


STEERED = {
    "swap_inputs": [[first + a, first + b] for first in (6, 18) for a, b in LEGS],
    "negate_inputs": [1, 3, 5, 6, 12, 18, 24, 31, 32],
    "swap_outputs": LEGS,
    "negate_outputs": [0, 6],
}


def changed(**methods):
    return type("Changed", (Steered,), methods)()


def heavier(factor):
    def build(self, spec):
        spec.body("front_left_shin").geoms[0].mass *= factor

    return {"build": build}


def seeing(extra):
    return {"observe": lambda self, data: np.append(Steered.observe(self, data), extra(self, data))}


def off_the_middle(self, spec):
    spec.site("imu").pos[1] = 0.06


def until_far(self, rng):
    while abs((command := rng.uniform(-1, 1, 3))[1]) < 0.1:
        pass
    return command


@pytest.mark.parametrize("methods", [{}, heavier(1.01)], ids=["even", "even to two digits"])
def test_it_is_found_through_noise_commands_and_the_last_action(methods):
    assert find_mirror(changed(**methods), 0).settings() == STEERED


@pytest.mark.parametrize(
    ("methods", "why"),
    [
        (heavier(6), "do not give the mirrored motion"),
        ({"build": off_the_middle}, "earns another reward|has no mirror image: the nearest"),
        ({"reward": lambda s, d, a: Steered.reward(s, d, a) + 0.02 * d.qvel[1]}, "earns another reward"),
        ({"reward": lambda s, d, a: Steered.reward(s, d, a) + s.command[1] * d.qvel[0]}, "for some goals"),
        ({"reward": lambda s, d, a: d.qvel[0]}, "no reward shows the image of entry 30"),
        ({"terminated": lambda s, d: d.qvel[1] > 0.1}, "end at different steps"),
        ({"draw": lambda s, rng: rng.uniform(0, 1, 3)}, "earns another reward"),
        ({"draw": lambda s, rng: np.random.default_rng().uniform(-1, 1, 3)}, "chance of its own"),
        ({"draw": lambda s, rng: rng.beta(2, 2, 3)}, "rng.beta"),
        ({"draw": until_far}, "draws again and again"),
        (seeing(lambda s, d: d.qvel[7]), "entry 34 of the observation has no mirror image"),
        (seeing(lambda s, d: d.qpos[1] > 50), "entry 34 of the observation never changed"),
    ],
)
def test_a_task_that_is_not_shown_to_be_symmetric_is_refused(methods, why):
    with pytest.raises(NoMirror, match=why):
        find_mirror(changed(**methods), 0)


def test_humanoids_is_the_presets_but_for_constants():
    given = fitted(resolve("Humanoid-v5").policy.mirror.model_dump(), 348, 270, 17)
    found = Mirror.logged(new_constants(resolve("Humanoid-v5", AUTO)))
    assert new_constants(resolve("Humanoid-v5")) == {}
    assert found.outputs.same_as(given.outputs)
    masses = 45 + 10 * np.arange(13) + 9
    assert np.array_equal(*(np.delete(each.inputs, masses, axis=1) for each in (found, given)))


@pytest.mark.parametrize(
    ("slip", "why"),
    [
        ({"negate_outputs": [0]}, "entry 6 of the action is minus entry 9, not entry 9"),
        (
            {"negate_inputs": [1, 3, 6, 12, 18, 24]},
            "entry 5 of the observation is minus entry 5, not entry 5",
        ),
        ({"swap_inputs": STEERED["swap_inputs"][:-1]}, "entry 26 of the observation is entry 29, not"),
    ],
)
def test_a_slip_in_a_given_mirror_is_named(slip, why):
    with pytest.raises(InputError, match=why):
        check_mirror(Steered(), fitted(STEERED | slip, 34, 34, 12))


def test_a_given_mirror_may_turn_a_clock_or_be_no_reflection():
    check_mirror(Steered(), fitted(STEERED | {"negate_inputs": [*STEERED["negate_inputs"], 33]}, 34, 34, 12))
    legs = {"swap_inputs": [[2, 5, 3], [11, 14, 3]], "swap_outputs": [[0, 3, 3]]}
    check_mirror(
        gymnasium.make("Walker2d-v5"), fitted(legs | {"negate_inputs": [], "negate_outputs": []}, 17, 17, 6)
    )


@pytest.mark.parametrize(
    ("env", "settings", "why"),
    [
        ("CartPole-v1", AUTO, "found no mirror: the environment is not a MuJoCo task"),
        ("Hopper-v5", AUTO, "where y becomes −y, a mirror changes no action"),
        ("Humanoid-v5", {"policy.mirror.negate_outputs": [1, 2, 11]}, "does not fit the robot"),
    ],
)
def test_a_refusal_comes_before_the_log(env, settings, why, tmp_path):
    with pytest.raises(InputError, match=why):
        es_mpi.train(env, tmp_path / "out", settings)
    assert not (tmp_path / "out/run.h5").exists()


def test_the_log_keeps_it_for_a_resume_and_for_readers(tmp_path, monkeypatch):
    es_mpi.train("Swimmer-v5", tmp_path / "a", BRIEF | {"stop.generations": 2})
    es_mpi.train("Swimmer-v5", tmp_path / "b", BRIEF | {"stop.generations": 1})
    es_mpi.train(
        "Swimmer-v5", tmp_path / "c", BRIEF | {"stop.generations": 1, "warm_start": str(tmp_path / "a")}
    )
    monkeypatch.setattr(mirrors, "_find", None)
    es_mpi.train("Swimmer-v5", tmp_path / "b", BRIEF | {"stop.generations": 2})
    assert_same_run(tmp_path / "a", tmp_path / "b")
    policy, sign = es_mpi.load(tmp_path / "b").policy("last"), np.array([-1, -1, -1, 1, -1, -1, -1, -1])
    policy.normalizer[0], seen = 0.0, np.linspace(0.01, 0.1, 8)
    assert policy(seen).all() and np.array_equal(policy(sign * seen), -policy(seen))


def test_check_prints_it():
    lines = checking.report(resolve("Swimmer-v5", BRIEF))
    assert "policy.mirror.negate_outputs = [0, 1]" in lines


@pytest.mark.slow
def test_every_rank_has_it_and_so_has_an_export(tmp_path):
    words = ["train", "Swimmer-v5", *(f"{key}={value}" for key, value in BRIEF.items()), "stop.generations=2"]
    cli(*words, "--out", tmp_path / "a", ranks=2)
    es_mpi.train("Swimmer-v5", tmp_path / "b", BRIEF | {"stop.generations": 2})
    assert_same_run(tmp_path / "a", tmp_path / "b")
    cli("export", tmp_path / "a", "--policy", tmp_path / "policy.npz")
    with np.load(tmp_path / "policy.npz") as arrays:
        assert arrays["weights_0"].shape == (8, 2) and not arrays["weights_0"][3].any()
