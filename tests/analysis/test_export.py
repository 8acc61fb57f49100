import re
import struct
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces
from tensorboardX.proto.event_pb2 import Event, SessionLog

import es_mpi
from es_mpi.runs.build import build_problem
from tests.analysis.helpers import command, train
from tests.support import FIXTURES, ROOT, execute, read

PAGE = (ROOT / "docs/export.md").read_text(encoding="utf-8")
ONNX_RECIPE, SHORT_RECIPE, GENERAL_RECIPE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[:3]
BRIEF = {"stop.generations": 2, "eval.every": 0, "search.directions": 4, "problem.horizon": 20}
PICTURES = f"{FIXTURES}/pictures.py"


def components(action):
    if isinstance(action, dict | tuple):
        return [
            x for part in (action.values() if isinstance(action, dict) else action) for x in components(part)
        ]
    return np.ravel(action).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy",
    [
        {},
        {"policy.hidden": [8, 8], "policy.activation": "softsign"},
        {"policy.inputs": 7},
        {"policy.inputs": 7, "policy.mirror": {"swap_inputs": [[2, 3]], "swap_outputs": [[0, 1]]}},
    ],
)
def test_the_manuals_few_lines_act_as_the_policy_with_numpy_and_gymnasium_alone(policy):
    run = es_mpi.train("Hopper-v5", "out", BRIEF | policy)
    command("export", "out", "--policy", "policy.npz")
    script = f"""
import sys
sys.modules["es_mpi"] = None
{SHORT_RECIPE}
import gymnasium
env, steps = gymnasium.make("Hopper-v5"), []
observation, _ = env.reset(seed=0)
for _ in range(100):
    steps.append([*observation, *act(observation)])
    observation = env.step(act(observation))[0]
np.save("steps.npy", steps)
"""
    execute([sys.executable, "-c", script])
    observations, actions = np.split(np.load("steps.npy"), [11], axis=1)
    assert actions.std(axis=0).min() > 1e-3
    np.testing.assert_allclose(actions, list(map(run.policy(), observations)), rtol=0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "settings"),
    [
        ("CartPole-v1", {"policy.normalize": False}),
        ("Pendulum-v1", {"policy.bins": 5, "policy.hidden": [4]}),
        ("Pendulum-v1", {"policy.kind": "recurrent", "policy.hidden": [4, 3]}),
        ("Pendulum-v1", {"policy.kind": "recurrent", "policy.inputs": 2, "policy.activation": "relu"}),
        (f"{PICTURES}:Console", {}),
        (f"{PICTURES}:Camera", {"policy.kind": "conv", "policy.hidden": [8]}),
        (f"{PICTURES}:Camera", {"policy.kind": "conv", "problem.kwargs.shape": [4, 36, 30]}),
    ],
)
def test_the_general_recipe_acts_as_any_policy(env, settings):
    run = es_mpi.train(env, "out", BRIEF | settings | {"search.sigma": 0.5, "optimizer.step_size": 0.2})
    command("export", "out", "--policy", "policy.npz")
    recipe, policy, ours, theirs = {}, run.policy(), [], []
    exec(SHORT_RECIPE + GENERAL_RECIPE, recipe)
    with closing(build_problem(run.config, run.log.constants()).env) as env:
        env.observation_space.seed(0)
        for _ in range(2):
            policy.reset()
            recipe["memory"].clear()
            for observation in (env.observation_space.sample() for _ in range(20)):
                ours.append(components(policy(observation)))
                theirs.append(recipe["act"](spaces.flatten(env.observation_space, observation)))
    assert np.ptp(ours, axis=0).min() > 0
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-6)


def test_an_exported_policy_starts_another_run():
    settings = BRIEF | {"policy.kind": "conv", "policy.hidden": [8]}
    es_mpi.train(f"{PICTURES}:Camera", "out", settings)
    command("export", "out", "--policy", "policy.npz")
    es_mpi.train(f"{PICTURES}:Camera", "next", settings | {"warm_start": "policy.npz", "seed": 1})
    assert np.array_equal(read("next", "initial_params"), read("out", "params"))
    assert np.array_equal(*(read(folder, "constants/reference_frames") for folder in ("out", "next")))


def test_the_best_the_last_or_any_generation_is_exported():
    train("out", optimizer__step_size=1.0, eval__every=1)  # it overshoots at once
    train("short", generations=2, optimizer__step_size=1.0)
    for words, folder, path in (
        ((), "out", "best/params"),
        (("--which", "last"), "out", "params"),
        (("--generation", 2), "short", "params"),
    ):
        command("export", "out", "--policy", "x.NPZ", *words)
        with np.load("x.NPZ", allow_pickle=False) as file:
            assert np.array_equal(dict(file)["params"], read(folder, path))


def test_the_csv_has_a_row_per_generation_with_every_digit():
    train("out", generations=5, eval__every=2)
    command("export", "out", "--csv", "history.csv")
    table = pd.read_csv("history.csv", dtype=str).astype(float)  # its own parser may round the last digit
    assert table["generation"].tolist() == [1, 2, 3, 4, 5]
    for name in ("steps", "seconds", "reward_mean", "update_norm"):
        assert table[name].tolist() == read("out", f"generations/{name}").tolist()
    assert table["eval_mean"].dropna().to_dict() == dict(
        zip((1, 3, 4), read("out", "evaluations/mean")[1:], strict=True)
    )


def test_exported_samples_are_known_to_another_run_with_their_choices_and_constraints():
    def cost(p):
        return {"value": p["x"] + len(p["flag"]), "constraints": {"least": 0.2 - p["x"]}, "mass": 2 * p["x"]}

    parameters = {"x": {"lower": 0, "upper": 1}, "flag": {"choices": ["-Os", "=fast, really"]}}
    problem = {"function": cost, "parameters": parameters, "minimize": True}
    first = es_mpi.train({"problem": problem}, "out", {"stop.generations": 3})
    command("export", "out", "--samples", "samples.csv")
    table = pd.read_csv("samples.csv")
    assert table["constraints.least"].tolist() == pytest.approx((0.2 - table["mass"] / 2).tolist())
    second = es_mpi.train({"problem": problem | {"known": "samples.csv"}}, "next", {"stop.generations": 0})
    assert set(second.log.known.values) >= set(first.samples["value"])


def events(path):
    """A record is its length, a checksum, an event and a checksum."""
    data = path.read_bytes()
    while data:
        (length,) = struct.unpack("<Q", data[:8])
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def test_tensorboard_gets_the_history_against_steps():
    train("out", generations=4, eval__every=2)
    command("export", "out", "--tensorboard", "board")
    written = [event for path in Path("board").iterdir() for event in events(path)]
    assert any(event.session_log.status == SessionLog.START for event in written)
    for tag, path, steps in (
        ("evaluation/mean", "evaluations/mean", [0, 64, 128]),
        ("samples/reward_max", "generations/reward_max", [32, 64, 96, 128]),
    ):
        found = {e.step: value.simple_value for e in written for value in e.summary.value if value.tag == tag}
        assert found == pytest.approx(dict(zip(steps, read("out", path), strict=True)))
