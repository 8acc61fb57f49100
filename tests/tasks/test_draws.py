import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from es_mpi.tasks.draws import uniforms


@given(st.lists(st.integers(0, 2**63 - 1) | st.integers(2**29, 2**31), min_size=1, max_size=3))
@example([0])
def test_the_draws_are_numpys(seeds):
    assert np.array_equal(uniforms(np.array(seeds), 5), [np.random.default_rng(s).random(5) for s in seeds])
