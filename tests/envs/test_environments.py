"""Users' own environments: finding them, wrapping them, and learning them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import es_mpi
from tests.support import FIXTURES, ROOT, assert_same_run, cli, read

OWN = f"{FIXTURES}/own_environments.py"
ONCE = {"stop.generations": 1, "search.directions": 2, "eval.episodes": 1}


def last_score(folder):
    return read(folder, "evaluations/reward")[-1].mean()


@pytest.mark.slow
def test_far_away_dict_observations_are_learned_in_bounds_with_the_same_bits_on_1_and_3_ranks():
    for ranks in (1, 3):  # the environment asserts that each action is in its space
        cli("train", f"{OWN}:FarAway", "stop.generations=60", "--out", ranks, ranks=ranks)
    assert_same_run("1", "3")
    act = es_mpi.load("3").policy("last")
    for x in (-0.8, 0.0, 0.5):
        action = act({"reading": np.array([1e8 + x]), "constant": np.float32([7])})
        np.testing.assert_allclose(action, [4 + x, -8 - 2 * x], atol=0.25)


def test_nested_choices_are_learned():
    es_mpi.train(f"{OWN}:Echo", "out", {"stop.reward": 32, "stop.generations": 60, "eval.every": 3})
    assert last_score("out") == 4 * 8


@pytest.mark.parametrize("part", ["reward", "observation"])
def test_nan_in_one_episode_of_ten_is_counted_and_the_task_still_learned(part):
    words = [f"problem.kwargs.part={part}", "stop.generations=60"]
    output = cli("train", f"{OWN}:SometimesNan", *words, "--out", "out").stdout
    run = es_mpi.load("out")
    failed = run.history["failed"].sum()
    assert failed == pytest.approx(60 * 32 / 10, rel=0.3)
    assert f"{failed} " in next(line for line in reversed(output.splitlines()) if "failed" in line)
    assert np.isfinite(run.params()).all()
    assert run.policy("last")([0.6, -0.9]) == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("method", ["ars", "openai-es", "random-search", "accelerated"])
def test_a_constant_reward_leaves_the_parameters_where_they_were(method):
    settings = {"search.method": method, "optimizer.weight_decay": 0, "policy.hidden": [4]}
    run = es_mpi.train(f"{OWN}:Flat", "out", settings | {"stop.generations": 3, "search.directions": 4})
    assert run.params(0).any()
    assert np.array_equal(read("out", "params"), run.params(0))


def test_a_recurrent_policy_remembers_a_cue_that_an_mlp_cannot():
    for kind in ("recurrent", "mlp"):
        settings = {"policy.kind": kind, "policy.hidden": [4], "stop.generations": 20, "eval.episodes": 50}
        es_mpi.train(f"{OWN}:Cue", kind, settings)
    assert last_score("recurrent") == 1
    assert last_score("mlp") < 0.7


def test_a_conv_policy_learns_from_images():
    settings = {"policy.kind": "conv", "policy.hidden": [], "stop.generations": 10}
    act = es_mpi.train(f"{OWN}:Spot", "out", settings).policy("last")
    assert last_score("out") > 7.5
    assert [act(np.outer(np.arange(7) == 3, np.arange(7) == column) * 245 + 10) for column in (1, 5)] == [
        0,
        1,
    ]


def test_wrappers_apply_from_the_inside_out_with_their_arguments():
    wrappers = [
        f"{OWN}:doubled",
        {"name": "clipreward", "kwargs": {"max_reward": 0.15}},
        {"name": f"{OWN}:doubled", "kwargs": {"factor": 10}},
        {"name": "gymnasium.wrappers.FrameStackObservation", "kwargs": {"stack_size": 3}},
    ]
    run = es_mpi.train(f"{OWN}:Flat", "out", ONCE | {"problem.wrappers": wrappers})
    assert last_score("out") == pytest.approx(8 * 10 * 0.15)
    assert len(run.params()) == 3 * 2 + 1


@pytest.mark.parametrize(
    ("source", "wrappers", "cause"),
    [
        (f"{OWN}:Flat", ["ClipAcion"], "did you mean ClipAction?"),
        (f"{OWN}:Flat", ["FrameStackObservation"], "stack_size"),
        (f"{OWN}:Flat", [{"name": "TimeLimit", "max_episode_steps": 3}], "kwargs = {"),
        (f"{OWN}:Flat", ["builtins:str"], "returned str, not a Gymnasium environment"),
        (f"{OWN}:Flatt", [], "did you mean Flat?"),
        (f"{OWN}:Limted-v0", [], "did you mean Limited-v0?"),
        (f"{OWN}:Spaceless", [], "has no observation_space"),
        (OWN, [], "own_environments.py:MyEnv"),
        ("sphere", ["ClipAction"], "problem.wrappers does not apply"),
    ],
)
def test_what_cannot_be_made_is_named(source, wrappers, cause):
    with pytest.raises(es_mpi.InputError) as refusal:
        es_mpi.train(source, "out", {"problem.wrappers": wrappers})
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("reference", "started_in"),
    [("mine.py:Mine", "."), ("mine:Mine", "project"), ("sim.tasks:mine-V0", ".")],
)
@pytest.mark.slow
def test_code_beside_the_settings_is_found_from_anywhere_with_its_neighbours(reference, started_in):
    Path("project/sim").mkdir(parents=True)
    Path("elsewhere").mkdir()
    shutil.copy(OWN, "project/neighbour.py")
    Path("project/mine.py").write_text("from neighbour import Flat as Mine")
    Path("project/sim/__init__.py").write_text("from neighbour import Flat")
    Path("project/sim/tasks.py").write_text(
        "import gymnasium\nfrom . import Flat\ngymnasium.register('Mine-v0', Flat)"
    )
    Path("project/run.toml").write_text(f"problem.env = '{reference}'")
    source, out = reference if started_in == "project" else "project/run.toml", Path("out").absolute()
    cli("train", source, "stop.generations=1", "--out", out, cwd=started_in)
    assert json.loads(cli("eval", out, "--json", cwd="elsewhere").stdout)["mean"] == pytest.approx(0.8)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1", "Taxi-v4"])
def test_gymnasiums_tasks_with_choices_as_observations_train(name):
    assert es_mpi.train(name, "out", ONCE).generations == 1


@pytest.mark.parametrize(
    ("source", "settings"), [("own_env.py:Parking", {"stop.generations": 40}), ("own_env.toml", {})]
)
def test_the_example_learns_to_park(source, settings):
    es_mpi.train(f"{ROOT}/examples/{source}", "out", settings)
    assert read("out", "evaluations/reward")[0].mean() < -20
    assert last_score("out") > -8
