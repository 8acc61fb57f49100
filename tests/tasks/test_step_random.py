import numpy as np
import pytest
from scipy import stats

from es_mpi.tasks.step_random import StepRandom
from tests.fixtures.cranes import Noise


def test_its_bits_are_splitmix64s():
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]  # of the seed 1234567
    rng = StepRandom()
    rng.seed(1234567)
    assert [rng.random(), *rng.random(2)] == [(each >> 11) / 2**53 for each in published]


@pytest.mark.parametrize(
    ("name", "arguments", "law"),
    [
        ("uniform", (-1, 3), stats.uniform(-1, 4)),
        ("normal", (2, 3), stats.norm(2, 3)),
        ("exponential", (5,), stats.expon(0, 5)),
    ],
)
def test_it_draws_from_numpys_distributions(name, arguments, law):
    assert stats.kstest(getattr(StepRandom(), name)(*arguments, 20_000), law.cdf).pvalue > 0.01


def test_integers_are_equally_likely_within_numpys_bounds():
    values, counts = np.unique(StepRandom().integers(-2, 3, 20_000), return_counts=True)
    assert values.tolist() == [-2, -1, 0, 1, 2]
    assert stats.chisquare(counts).pvalue > 0.01
    assert set(StepRandom().integers(1, size=50, endpoint=True)) == {0, 1}


@pytest.mark.parametrize(
    "call",
    [
        *(
            "random()",
            "random((2, 3))",
            "uniform([0, 1], 2)",
            "uniform(0, [[1], [2]], (2, 3))",
        ),
        *("normal(np.zeros(2))", "standard_normal(4)", "integers(3)", "integers([2, 3])", "exponential()"),
    ],
)
def test_a_draw_has_the_type_and_shape_of_numpys(call):
    ours, theirs = (
        eval(f"rng.{call}", {"rng": rng, "np": np}) for rng in (StepRandom(), np.random.default_rng(0))
    )
    assert (np.shape(ours), np.result_type(ours)) == (np.shape(theirs), np.result_type(theirs))
    assert (type(ours) is float) == (type(theirs) is float)


def test_the_episodes_seed_decides_it_and_unseeded_episodes_differ():
    env = Noise()
    first, other, again, unseeded = (env.reset(seed=seed)[0][2:].tolist() for seed in (1, 2, 1, None))
    assert first == again
    assert len({tuple(each) for each in (first, other, unseeded)}) == 3
