import shutil
from pathlib import Path

import numpy as np
import pytest

import es_mpi
from tests.support import FIXTURES, assert_same_run, read

OWN = f"{FIXTURES}/own_environments.py"
SMALL = {"stop.generations": 2, "search.directions": 4, "eval.episodes": 2}


def test_a_warm_start_begins_as_well_as_its_source_ended_and_resumes_without_it():
    es_mpi.train(f"{OWN}:FarAway", "first", {"stop.generations": 40})
    warm = SMALL | {"warm_start": "first", "seed": 5, "search.method": "openai-es", "eval.episodes": 10}
    es_mpi.train(f"{OWN}:FarAway", "straight", warm | {"stop.generations": 4})
    es_mpi.train(f"{OWN}:FarAway", "resumed", warm)
    assert read("first", "evaluations/reward")[0].mean() < -3
    assert read("straight", "evaluations/reward")[0].mean() > -0.5
    shutil.rmtree("first")
    run = es_mpi.train(f"{OWN}:FarAway", "resumed", warm | {"stop.generations": 4})
    assert_same_run("straight", "resumed")
    assert np.array_equal(run.params(4), read("resumed", "params"))


@pytest.mark.parametrize(("source", "dataset"), [("first/run.h5", "best/params"), ("first:LAST", "params")])
def test_the_best_policy_is_taken_unless_the_last_is_asked_for(source, dataset):
    es_mpi.train(
        "sphere", "first", {"search.method": "ars", "optimizer.step_size": 1, "stop.generations": 60}
    )
    assert not np.array_equal(read("first", "best/params"), read("first", "params"))
    run = es_mpi.train("rosenbrock", "out", {"warm_start": source, "problem.dim": 20, "stop.generations": 0})
    assert np.array_equal(run.params(0), read("first", dataset))


@pytest.mark.parametrize("kind", ["recurrent", "conv"])
def test_an_exported_policy_starts_a_run_that_acts_the_same(kind):
    settings = SMALL | {"policy.kind": kind, "policy.hidden": [3]}
    first = es_mpi.train(f"{OWN}:Spot", "first", settings)
    export(first, "policy.npz")
    warm = es_mpi.train(f"{OWN}:Spot", "out", settings | {"warm_start": "policy.npz", "seed": 9})
    for ours, theirs in zip(
        warm.log.start(), (first.snapshot("last").params, first.snapshot("last").moments), strict=True
    ):
        assert np.array_equal(ours, theirs)
    np.testing.assert_equal(warm.log.constants(), first.log.constants())
    assert bool(warm.log.constants()) == (kind == "conv")


def export(run, path, **changes):
    last, constants = run.snapshot("last"), {f"constant_{k}": v for k, v in run.log.constants().items()}
    arrays = {"params": last.params, "moments": last.moments, "config": run.log.config}
    np.savez(path, **arrays | constants | {"spaces": run.log.attributes["spaces"]} | changes)


@pytest.mark.parametrize(
    ("source", "overrides", "cause"),
    [
        ("Flat", {"warm_start": "nowhere"}, "nowhere: No such file"),
        ("Flat", {"warm_start": "nowhere.npz"}, "nowhere.npz: No such file"),
        ("Flat", {"warm_start": "notes.npz"}, "not a policy that es-mpi exported"),
        ("Flat", {"warm_start": "pickled.npz"}, "not a policy that es-mpi exported"),
        ("Flat", {"warm_start": "spaceless.npz"}, "not a policy that es-mpi exported"),
        ("Flat", {"warm_start": "holed.npz"}, "is damaged"),
        ("Flat", {"policy.hidden": [3]}, "set policy.kind=linear policy.hidden=[]"),
        ("FarAway", {}, "1 continuous actions, and this environment has observations of shape (2,) and 2"),
        (None, {}, "cannot stand for each other"),
    ],
)
def test_a_source_that_does_not_fit_is_named(source, overrides, cause):
    first = es_mpi.train(f"{OWN}:Episodic", "first", SMALL)
    Path("notes.npz").write_text("notes")
    export(first, "pickled.npz", params=np.array([{}]))
    export(first, "holed.npz", params=np.array([0, 0, np.nan]))
    export(first, "spaceless.npz", spaces="{}")
    with pytest.raises(es_mpi.InputError) as refusal:
        es_mpi.train(f"{OWN}:{source}" if source else "sphere", "out", {"warm_start": "first"} | overrides)
    assert cause in str(refusal.value)
    assert not Path("out").exists()
