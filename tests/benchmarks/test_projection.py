"""The scaling model, on cases that can be worked out by hand."""

import numpy as np
import pytest

from benchmarks import projection


@pytest.mark.parametrize(
    ("seconds", "ranks", "per_node", "finish"),
    [
        ([1, 1, 1, 1, 1], 2, 2, 3),
        ([4, 1, 1, 1, 1], 2, 2, 4),  # a node's free rank takes the next
        ([4, 1, 1, 1, 1], 2, 1, 6),  # another node's does not
        ([2, 3], 5, 2, 3),
    ],
)
def test_the_last_finish(seconds, ranks, per_node, finish):
    assert projection.last_finish(np.array(seconds, float), ranks, per_node) == finish


def test_a_cap_settles_at_its_factor_times_the_mean_that_it_leaves():
    played = projection.capped(np.array([20] * 8 + [1000] * 2), 2)
    assert played.tolist() == [20] * 8 + [54] * 2


def job(lengths, lanes=8, dim=1, **costs):
    costs = projection.Costs(**{"step": 1, "episode": 0, "rebuild": 0, "repeated": 0} | costs)
    return projection.Job(costs, dim, lanes, [[np.array(lengths)]])


@pytest.mark.parametrize(("lanes", "ranks", "gain"), [(8, 8, 8), (8, 64, 8), (16, 4, 4), (16, 8, 4)])
def test_equal_episodes_gain_until_each_has_a_lane(lanes, ranks, gain):
    assert job([100] * 64, lanes).speed_up(ranks) == pytest.approx(gain, rel=1e-4)


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_population_too_large_for_one_batch_a_rank_is_still_shared_evenly(ranks):
    assert job([100] * 4096, dim=4607).phases(ranks)["waiting"] <= 100


def test_one_long_episode_leaves_lanes_idle_and_the_other_rank_waiting():
    phases = job([90] + [10] * 15).phases(2)
    assert (phases["episodes"], phases["idle lanes"], phases["waiting"]) == (15, 35, 40)


@pytest.mark.parametrize(("dim", "seconds"), [(2**15, 2), (2**15 - 1, 8)])
def test_a_nodes_ranks_divide_a_large_rebuild(dim, seconds):
    assert job([5] * 64, dim=dim, rebuild=8).phases(4)["rebuild"] == seconds


def test_long_episodes_that_come_last_take_turns():
    assert projection.vector_steps(np.array([10, 100, 100, 100]), lanes=2) == 155
