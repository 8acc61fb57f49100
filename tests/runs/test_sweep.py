import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from es_mpi.core import InputError
from es_mpi.runs.sweep import expand, folder_name, split_values

TEXT = st.text(st.characters(codec="ascii", exclude_categories=["Cc"]), min_size=1)
VALUES = st.recursive(st.integers(-99, 99) | st.booleans() | TEXT, st.lists, max_leaves=4)


@given(st.lists(VALUES, min_size=1, max_size=5))
def test_values_are_split_only_at_commas_outside_brackets_and_quotes(values):
    assert split_values(",".join(map(json.dumps, values))) == values


def test_a_sweep_is_the_product_of_its_lists_over_the_other_settings():
    assert expand(["seed=0, 1", "policy.hidden=[8],[64, 64]", "search.shaping=rank"], {"eval.every": 2}) == {
        f"policy.hidden={text},search.shaping=rank,seed={seed}": {
            "eval.every": 2,
            "seed": seed,
            "policy.hidden": hidden,
            "search.shaping": "rank",
        }
        for seed in (0, 1)
        for text, hidden in (("[8]", [8]), ("[64,64]", [64, 64]))
    }


@given(st.text(), st.text(), st.integers(0, 300))
def test_each_value_gets_a_plain_folder_name_of_its_own(first, second, padding):
    names = [folder_name({"key": "x" * padding + text}) for text in (first, second)]
    assert (names[0] == names[1]) == (first == second)
    assert not set(names[0]) & set("/\\\0\n $'\"")
    assert len(names[0].encode()) < 256


@pytest.mark.parametrize(
    ("sweeps", "message"),
    [
        (["seed"], "expects KEY=A,B"),
        (["seed=1,,2"], "an empty value"),
        (["policy.hidden=[1,2"], "an unclosed value"),
        (["search.sigma=0.1,1e-1"], "search.sigma=0.1 twice"),
        (["seed=1", "seed=2"], "a second time"),
        (["eval.every=1"], "a second time"),
        ([f"key{number}=0,1" for number in range(40)], "1,099,511,627,776 runs"),
    ],
)
def test_a_bad_sweep_is_refused(sweeps, message):
    with pytest.raises(InputError, match=message):
        expand(sweeps, {"eval.every": 2})
