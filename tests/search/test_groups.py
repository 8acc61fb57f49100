"""`search.group`: directions that share their episodes, and are compared only with each other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from es_mpi.config.compose import compose_strategy
from es_mpi.config.resolve import resolve
from es_mpi.core import InputError, moments
from es_mpi.search.advance import first_state
from es_mpi.search.estimators import ESTIMATORS
from es_mpi.search.results import Results
from es_mpi.search.shaping import by_deviation, by_deviation_in_groups


def grouped(directions, group):
    settings = {"search.method": "ars", "search.directions": directions, "search.group": group}
    return compose_strategy(resolve("Hopper-v5", settings), 3)


@given(st.integers(1, 20), st.integers(1, 24), st.integers(0, 99))
def test_each_group_is_shaped_as_a_population_of_its_own(directions, group, seed):
    rewards = np.random.default_rng(seed).integers(-2, 3, (directions, 2)).astype(float)
    parts = np.split(rewards, range(group, directions, group))
    alone = [len(x) * by_deviation(x, np.empty(0), ESTIMATORS["antithetic"], 1) for x in parts]
    np.testing.assert_allclose(by_deviation_in_groups(rewards, group), np.concatenate(alone) / directions)


@pytest.mark.parametrize("scale", [1e-200, 3.0, 1e200])
def test_an_easy_or_a_rich_episode_weighs_no_more_than_another(scale):
    rewards = np.random.default_rng(0).normal(size=(8, 2))
    lucky = np.concatenate([scale * (rewards[:4] + 50), rewards[4:]])
    np.testing.assert_allclose(by_deviation_in_groups(lucky, 4), by_deviation_in_groups(rewards, 4))


def test_a_groups_samples_share_their_seeds_and_no_others_do():
    strategy = grouped(10, 4)
    seeds = strategy.ask(first_state(strategy, np.zeros(3), moments.empty(0))).episode_seeds(2)
    firsts = seeds[[0, 8, 16]]
    assert len(np.unique(firsts)) == 6
    np.testing.assert_array_equal(seeds, firsts.repeat([8, 8, 4], axis=0))


def test_the_normalizer_sees_every_groups_episode():
    rows = Results(grouped(128, 8), 0, 5, 1).stats_row
    assert (np.flatnonzero(rows >= 0) // 16).tolist() == list(range(16))


@pytest.mark.parametrize(
    "other",
    [
        {"search.top": 2},
        {"search.shaping": "rank"},
        {"search.estimator": "forward"},
        {"search.method": "pgpe"},
    ],
)
def test_what_cannot_be_grouped_is_refused(other):
    with pytest.raises(InputError, match=r"search\.group"):
        resolve("Hopper-v5", {"search.group": 4} | other)


def test_a_step_falls_with_the_root_of_the_generation_for_ever():
    falling = {"optimizer.schedule": "inverse-root", "optimizer.schedule_generations": 10}
    step = resolve("HalfCheetah-v5", falling).optimizer.stepper().step_size
    assert [step.at(g) / step.first for g in (0, 30, 990)] == pytest.approx([1, 0.5, 0.1])
    with pytest.raises(InputError, match=r"has no optimizer\.final_step_size"):
        resolve("Hopper-v5", falling | {"optimizer.final_step_size": 0.1})
