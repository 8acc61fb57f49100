import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from es_mpi import InputError
from es_mpi.studies import QUESTIONS, conduct
from tests.support import ROOT, cli, contents


def without_timing(numbers):
    return {key: value for key, value in numbers.items() if key != "timing"}


def read_numbers(path):
    return json.loads(Path(path).read_text(), parse_constant=pytest.fail)


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """A study's quick numbers on one rank, measured once."""
    folder = tmp_path_factory.mktemp("studies")

    def numbers(name):
        if not (folder / f"{name}.json").exists():
            conduct.conduct(name, folder, True, lambda _: None)
        return read_numbers(folder / f"{name}.json")

    numbers.folder = folder
    return numbers


@pytest.mark.parametrize("name", QUESTIONS)
@pytest.mark.slow
def test_a_study_writes_its_numbers_and_a_figure_in_colour(name, quick):
    assert (quick(name)["study"], quick(name)["quick"]) == (name, True)
    assert np.ptp(imread(quick.folder / f"{name}.png")[..., :3], axis=2).max() > 0.5


@pytest.mark.parametrize(("name", "ranks"), [("batch", 2), ("rivals", 2)])
@pytest.mark.slow
def test_a_study_gives_the_same_numbers_on_any_number_of_ranks(name, ranks, quick):
    result = cli("study", name, "--quick", "--out", "out", "-n", ranks)
    assert result.stdout.count(QUESTIONS[name]) == 1
    numbers = read_numbers(f"out/{name}.json")
    assert without_timing(numbers) == without_timing(quick(name))
    assert numbers["timing"]["ranks"] == ranks
    assert name != "batch" or list(numbers["timing"]["seconds_per_generation"]) == ["1", "2"]


def test_the_variance_study_finds_one_mean_and_the_exponents_of_theory(quick):
    numbers = quick("variance")
    np.testing.assert_allclose(
        np.mean(list(numbers["means"]["along_gradient"].values()), axis=1), 1, atol=0.1
    )
    by_dim, by_offset = numbers["dimension"]["exponents"], numbers["offset"]["exponents"]
    found = [
        by_dim["curvature term alone"],
        by_dim["antithetic"],
        by_offset["one-point"],
        by_offset["forward"],
    ]
    np.testing.assert_allclose(np.mean(found, axis=1), [3, 1, 2, 0], atol=0.08)
    for sweep in (numbers["dimension"], numbers["offset"]):
        for name, rows in sweep["variance"].items():
            np.testing.assert_allclose(np.mean(rows, axis=1), sweep["theory"][name], rtol=0.35)


def test_the_momentum_study_matches_an_independent_simulation_of_nesterov_and_spokoinys_test(quick):
    blocks = quick("momentum")["nesterov_spokoiny"]["blocks"]
    assert [row[0] for row in blocks["gradient"]] == [1, 5, 22]
    np.testing.assert_allclose(np.mean(blocks["random"][:2], axis=1), [5, 23], atol=1.5)
    np.testing.assert_allclose(np.mean(blocks["accelerated random"], axis=1), [5, 16, 40], atol=1.5)


def test_the_dimension_study_counts_gradient_ascents_iterations_and_finds_a_cost_near_d(quick):
    numbers, name = quick("dimension"), "curvatures from 0.1 to 1"
    for dim, race in zip(numbers["dims"], numbers["races"][name], strict=True):
        ascent, curvatures = race["iterations"]["gradient ascent"], np.linspace(0.1, 1, dim)
        shrinking = (1 - ascent["chosen"]["optimizer.step_size"] * curvatures) ** 2
        gap_left = (shrinking ** np.arange(100)[:, None]).mean(axis=1)
        assert set(ascent["values"]) == {np.argmax(gap_left <= numbers["gap_left"])}
        assert dim / 3 < np.median(race["ratios"]) < 2 * dim
    assert max(numbers["exponents"]["one of 1, the rest 0.01"]) < 0.7 < min(numbers["exponents"][name])


def test_the_directions_study_charges_finite_differences_for_every_axis_and_no_luck(quick):
    for name, race in quick("directions")["functions"].items():
        (calls,) = set(race["contenders"]["all axes"]["values"])
        assert calls % (2 * race["dim"]) == 0
        if name != "Rosenbrock":  # on a quadratic, every sampler estimates that same gradient
            medians = [np.median(each["values"]) for each in race["contenders"].values()]
            np.testing.assert_allclose(medians, calls, rtol=0.3)


def test_the_gradients_study_charges_es_for_both_sides_of_each_direction(quick):
    numbers = quick("gradients")
    for race in numbers["races"]:
        es, exact = (np.array(race["evaluations"][name]["values"]) for name in ("ES", "backpropagation"))
        assert not (es % (2 * numbers["directions"])).any()
        assert (es > 2 * numbers["directions"] * exact).all()  # and it needs more iterations, too
        np.testing.assert_allclose(race["ratios"], es / exact)


def test_an_unknown_study_is_refused_once_for_all_ranks():
    result = cli("study", "varience", "--out", "out", ranks=2, status=2)
    assert result.stderr.count("unknown study varience (did you mean variance?)") == 1
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("out", "", "it is a file"),
        ("out/variance.json", "my notes", "would be overwritten"),
        ("out/variance.png", "my picture", "would be overwritten"),
        ("out/variance.json", '{"study": "variance", "quick": false}', "would be overwritten"),
    ],
)
def test_a_study_overwrites_nothing_but_its_own_lesser_numbers(file, text, cause):
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(text)
    before = contents(".")
    with pytest.raises(InputError, match=cause):
        conduct.conduct("variance", Path("out"), True, pytest.fail)
    assert contents(".") == before


def test_a_missing_extra_is_named_before_any_compute(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(InputError, match=r"need matplotlib: pip install 'es-mpi\[studies\]'"):
        conduct.conduct("variance", Path("out"), True, pytest.fail)


def test_the_manual_has_every_study_and_its_figures_are_of_the_default_size():
    manual = (ROOT / "docs/evidence/studies.md").read_text(encoding="utf-8")
    assert [name for name in QUESTIONS if f"es-mpi study {name} " not in manual] == []
    shown = re.findall(r"\(\.\./(figures/studies/\w+)\.png\)", manual)
    assert {read_numbers(ROOT / f"docs/{figure}.json")["quick"] for figure in shown} == {False}
