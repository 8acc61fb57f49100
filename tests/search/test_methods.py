"""What every named method must do. A new one is covered by being listed in `METHODS`."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import es_mpi
from es_mpi.config.resolve import from_toml, resolve
from es_mpi.config.sources import parse_assignments
from es_mpi.search.methods import METHODS
from tests.support import ROOT, assert_same_run, execute, mpirun, read

PAUSE, END = 2, 5
ON_VALUES = [name for name in METHODS if name != "gauss-newton"]  # it needs residuals: test_gauss_newton.py


def named(method):
    asks_for_l = METHODS[method].search.get("update") == "nesterov-spokoiny"
    return {"search.method": method} | ({"optimizer.smoothness": 2} if asks_for_l else {})


def on_pendulum(method, generations):
    """With a fixed number of directions: `finite-difference` otherwise sends a scalar for each axis."""
    small = {"problem.horizon": 5, "policy.hidden": [2], "search.directions": 7, "eval.episodes": 1}
    return named(method) | small | {"stop.generations": generations}


@pytest.fixture(scope="module")
def begun_on_three_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("methods")
    runs = {
        f"{method}{name}": ("Pendulum-v1", on_pendulum(method, PAUSE) | policy)
        for method in ON_VALUES
        for name, policy in (("", {}), ("-wide", {"policy.hidden": [90]}))
    }
    command = [*mpirun(3), sys.executable, ROOT / "tests/parallel/count_traffic.py", json.dumps(runs)]
    return folder, json.loads(execute(command, cwd=folder, timeout=300).stdout)


@pytest.mark.parametrize("method", ON_VALUES)
def test_a_method_sends_scalars_keeps_its_bits_on_any_ranks_resumes_and_replays(method, begun_on_three_ranks):
    folder, traffic = begun_on_three_ranks
    narrow, wide = traffic[method], traffic[f"{method}-wide"]
    assert len(read(folder / f"{method}-wide", "params")) > 40 * len(read(folder / method, "params"))
    assert narrow == wide
    assert [name for name, size in narrow if size] == [name for name, _ in narrow] == ["Iallreduce"]

    shutil.copytree(folder / method, "resumed")
    resumed = es_mpi.train("Pendulum-v1", "resumed", on_pendulum(method, END))
    straight = es_mpi.train("Pendulum-v1", "straight", on_pendulum(method, END))
    assert [launch["ranks"] for launch in resumed.log.launches] == [3, 1]
    assert_same_run("resumed", "straight")

    straight.replay.verify()
    assert np.array_equal(straight.params(PAUSE), read(folder / method, "params"))
    assert not np.array_equal(straight.params(PAUSE), straight.params(0))


@pytest.mark.parametrize("method", ON_VALUES)
def test_at_its_defaults_a_method_cuts_the_gap_on_the_sphere_a_hundredfold(method):
    Path("sphere.toml").write_text('[problem]\nfunction = "sphere"\ndim = 20\nstart = 1.0')
    run = es_mpi.train("sphere.toml", "out", named(method) | {"stop.generations": 2000, "stop.reward": -0.2})
    assert np.square(run.snapshot("best").params).sum() <= 20 / 100


@pytest.mark.parametrize("method", METHODS)
def test_a_methods_settings_read_back_as_themselves(method):
    config = resolve("Hopper-v5", named(method))
    assert from_toml(config.to_toml()) == config


def test_coordinate_takes_every_axis_of_a_problem_with_few():
    es_mpi.train("sphere", "out", {"search.method": "coordinate", "problem.dim": 3, "stop.generations": 1})
    assert sorted(read("out", "samples/seed_index")[0] // 2) == [0, 1, 2]


def test_cem_shares_the_last_elite_place_among_ties():
    Path("ledge.py").write_text("def reward(x):\n    return float(x[0] > 1)")
    search = {"method": "cem", "directions": 30, "top": 2}
    run = es_mpi.train(
        "sphere", "out", {"problem.function": "ledge.py:reward", "search": search, "stop.generations": 1}
    )
    samples = 1 + 0.1 * np.array([run.direction(0, i) for i in range(30)])
    np.testing.assert_allclose(run.params(1), samples[samples[:, 0] > 1].mean(axis=0))


NESTEROV = "search.method=nesterov-spokoiny optimizer.smoothness=2"


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("search.sampler=coordinate search.directions=21", "only 20 distinct axes"),
        (
            "search.method=finite-difference search.top=21",
            "search.top (21) is more than search.directions (20)",
        ),
        ("search.directions=some", "must be a whole number above 0, all or auto"),
        ("search.estimator=one-point search.shaping=rank search.directions=1", "never moves"),
        ("search.estimator=one-point search.shaping=std search.top=1", "raise search.top"),
        ("search.method=cem search.top=64", "every sample is elite"),
        ("search.method=cem search.sampler=coordinate", "cem needs search.sampler = gaussian"),
        ("search.method=cem search.estimator=forward", "no use for the centre"),
        ("search.method=snes search.shaping=std", "by their order alone"),
        ("search.method=snes search.top=3", "snes takes no search.top"),
        ("search.method=pgpe search.estimator=one-point", "the mean of each pair"),
        (
            "search.method=pgpe search.schedule=cosine search.final_sigma=1 search.schedule_generations=5",
            "adapts σ",
        ),
        ("search.sigma_rate=0.1", "only for cem, pgpe, snes"),
        ("search.method=nesterov-spokoiny", "set optimizer.smoothness"),
        (f"{NESTEROV} search.shaping=rank", "must keep its scale"),
        (f"{NESTEROV} optimizer.kind=adam", "momentum and steps of its own"),
        (f"{NESTEROV} optimizer.convexity=3", "is above optimizer.smoothness"),
        (f"{NESTEROV} problem.lower=0", "takes no bounds"),
        ("optimizer.smoothness=2", "only for nesterov-spokoiny"),
        ("optimizer.max_speed=1", "sgd has no optimizer.max_speed"),
        ("optimizer.schedule=cosine", "needs optimizer.final_step_size and optimizer.schedule_generations"),
        ("search.final_sigma=0.1", "needs search.schedule = exponential or cosine"),
        (
            "optimizer.schedule=exponential optimizer.final_step_size=0 optimizer.schedule_generations=5",
            "never reaches 0",
        ),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_with_the_reason(words, reason, tmp_path):
    with pytest.raises(es_mpi.InputError) as refusal:
        es_mpi.train("sphere", "out", parse_assignments(words.split()))
    assert reason in str(refusal.value)
    assert not (tmp_path / "out").exists()
