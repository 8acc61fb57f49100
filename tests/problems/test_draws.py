import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from es_mpi.problems.compiled.draws import draw_uniform


@given(st.integers(0, 2**63 - 1) | st.integers(2**29, 2**31))
@example(0)
def test_the_draws_are_numpys(seed):
    bounds, values = np.array([(-0.05, 0.05), (-np.pi, np.pi), (-0.6, -0.4), (0, 0), (1, 9)]), np.zeros(5)
    draw_uniform(seed, bounds, values)
    assert np.array_equal(values, np.random.default_rng(seed).uniform(*bounds.T))
