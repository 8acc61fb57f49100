"""`search.rank`, from its directions to whole runs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.core import InputError, moments
from es_mpi.isolation.failures import read_call
from es_mpi.lanes.engine import LaneProblem
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.runs import checking
from es_mpi.search.low_rank import Centre, Factoring, LowRank
from es_mpi.search.methods import METHODS
from es_mpi.search.node import ALONE
from tests.lanes.test_lanes import assert_like_the_reference, problem_for
from tests.support import assert_same_run, cli

FACTORING = Factoring(((5, 4), (4, 3)), True, 2)
RUN = {"policy.hidden": [20], "search.rank": 1, "search.directions": 12, "problem.horizon": 30}


def test_a_direction_has_the_rank_and_the_identity_as_its_second_moment():
    sampler, count = LowRank(FACTORING, 0, ALONE), 6000
    directions = sampler.perturb(np.zeros(FACTORING.dim), sampler.draw(0, count), np.ones(count))
    assert [np.linalg.matrix_rank(part[:-1]) for part in FACTORING.parts(directions[0])] == [2, 2]
    np.testing.assert_allclose(directions.T @ directions / count, np.eye(FACTORING.dim), atol=0.12)


def test_the_estimate_is_the_weighted_sum_of_the_directions():
    sampler, weights = LowRank(FACTORING, 0, ALONE), np.random.default_rng(0).integers(-2, 3, 150) / 3
    seed_index = sampler.draw(0, 150)
    directions = sampler.perturb(np.zeros(FACTORING.dim), seed_index, np.ones(150))
    np.testing.assert_allclose(sampler.combine(seed_index, weights), weights @ directions, atol=1e-12)


@settings(deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(*[st.integers(1, 6)] * 2), min_size=1, max_size=3), st.booleans(), st.integers(2, 9)
)
def test_splitting_the_sum_among_workers_changes_no_bit(matrices, bias, workers):
    factoring = Factoring(tuple(matrices), bias, 2)
    factors = np.random.default_rng(0).normal(size=(7, factoring.size))
    whole, split = np.zeros((2, factoring.dim))
    factoring.add(factors, whole)
    for worker in range(workers):
        factoring.add(factors, split, worker, workers)
    assert whole.all() and whole.tobytes() == split.tobytes()


def samples(problem, factoring, as_factors):
    sampler, count = LowRank(factoring, 0, ALONE), 19
    centre = 0.1 * np.random.default_rng(0).normal(size=problem.dim)
    slots = Slots.scoring(centre, from_moments(moments.empty(problem.normalized)), np.arange(count))
    slots.points = sampler.factored(centre, sampler.draw(0, count), np.full(count, 0.05))
    slots.as_factors, slots.cap, slots.evaluation = as_factors, 20, False
    return problem.evaluate_alone(slots)


@pytest.mark.parametrize(
    ("policy", "rank"),
    [
        ({"kind": "linear"}, 1),
        ({"hidden": [131, 12], "activation": "relu", "bias": False, "inputs": 7}, 3),
        ({"kind": "recurrent", "hidden": [25, 3], "bins": 3}, 2),
    ],
    ids=str,
)
def test_factors_in_lanes_act_as_whole_points_in_mujoco(policy, rank):
    problem = problem_for(
        "Hopper-v5", {"policy": policy, "search.rank": rank, "problem.precision": "float64"}
    )
    factoring = problem.stages.architecture.factoring
    assert len(problem.lanes.weights) == factoring.size
    ours, theirs = samples(problem, factoring, True), samples(problem.reference, factoring, False)
    assert ours["steps"].tolist() == theirs["steps"].tolist()
    np.testing.assert_allclose(ours["reward"], theirs["reward"], rtol=1e-5)
    assert_like_the_reference(problem, cap=15, repeats=2)


def test_an_episode_that_is_left_to_mujoco_gets_its_whole_point(monkeypatch):
    problem = problem_for("Hopper-v5", RUN)
    factoring, starts = problem.stages.architecture.factoring, problem._task.starts
    monkeypatch.setattr(
        problem._task, "starts", lambda seeds, steps: (starts(seeds, steps)[0], seeds % 2 == 0)
    )
    ours, theirs = samples(problem, factoring, True), samples(problem.reference, factoring, False)
    assert ours[1::2].tolist() == theirs[1::2].tolist()
    np.testing.assert_allclose(ours["reward"], theirs["reward"], rtol=1e-2)


def test_a_failed_call_is_kept_as_factors_and_made_again(tmp_path, monkeypatch):
    def fail(self, batch, *_):
        if batch.centre:
            points.append(batch.point(3))
            raise ValueError("on purpose")
        return run(self, batch, *_)

    points, run = [], LaneProblem._run
    monkeypatch.setattr(LaneProblem, "_run", fail)
    with pytest.raises(ValueError, match="on purpose"):
        es_mpi.train("Hopper-v5", tmp_path, RUN | {"stop.generations": 1})
    batch = read_call(tmp_path / "failures/1")
    assert batch.params.shape[1] < len(points[0]) and np.array_equal(batch.point(3), points[0])
    problem_for("Hopper-v5", RUN).reference.evaluate(batch)
    assert batch.episodes["steps"].all()


def test_training_in_lanes_makes_no_whole_sample_and_is_replayed(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Centre, "points", None)
        es_mpi.train("Hopper-v5", tmp_path, RUN | {"stop.generations": 3})
    run = es_mpi.load(tmp_path)
    assert run.log.launches[0]["engine"] == "simd"
    assert not np.array_equal(run.params(1), run.params(2))
    assert np.linalg.matrix_rank(run.direction(1, 0)[: 11 * 20].reshape(11, 20)) == 1


def test_check_times_samples_as_training_runs_them(monkeypatch):
    monkeypatch.setattr(Centre, "points", None)
    monkeypatch.setattr(checking, "SECONDS", 0.01)
    assert "steps a second" in list(checking.report(resolve("Hopper-v5", RUN)))[-1]


def test_the_engines_outside_the_lanes_agree(tmp_path):
    for engine in ("compiled", "gymnasium"):
        es_mpi.train("Hopper-v5", tmp_path / engine, RUN | {"stop.generations": 2, "problem.engine": engine})
    assert_same_run(tmp_path / "compiled", tmp_path / "gymnasium", but=("metrics/",))


@pytest.mark.slow
def test_ranks_the_vectors_width_a_worker_and_a_resume_change_no_bit(tmp_path):
    large = RUN | {"policy.hidden": "[300,300]", "search.rank": 2}  # so that a node's ranks share the sum
    words = ["train", "Hopper-v5", *(f"{key}={value}" for key, value in large.items())]
    cli(*words, "stop.generations=3", "--out", tmp_path / "a")
    cli(*words, "stop.generations=1", "--out", tmp_path / "b", ranks=2, env={"ES_MPI_VECTOR_BITS": "128"})
    cli(*words, "stop.generations=3", "problem.on_error=skip", "--out", tmp_path / "b")
    assert_same_run(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_it_or_refuses_it_by_name(method):
    search = METHODS[method].search
    given = {"search.method": method, "search.rank": 1}
    if search["update"] == "gradient" and search["sampler"] == "gaussian":
        assert resolve("Hopper-v5", given).search.rank == 1
    else:
        with pytest.raises(InputError, match=r"search\.rank"):
            resolve("Hopper-v5", given)


@pytest.mark.parametrize(
    ("source", "given", "cause"),
    [
        ("sphere", {"search.method": "ars"}, "not for a function"),
        ("Hopper-v5", {"policy.kind": "conv"}, "not for policy.kind = conv"),
        ("Hopper-v5", {"policy.kind": "net:make"}, "not for policy.kind = "),
        ("Humanoid-v5", {}, "set policy.mirror = false"),
    ],
)
def test_what_has_no_plain_matrices_is_refused(source, given, cause):
    with pytest.raises(InputError, match=cause):
        resolve(source, given | {"search.rank": 1})
