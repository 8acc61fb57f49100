import re
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import es_mpi
from es_mpi.analysis import drawing
from es_mpi.analysis.finding import read_runs
from es_mpi.analysis.groups import compare
from es_mpi.analysis.runs import Curve, Record
from tests.analysis.helpers import command, edit, scored, train
from tests.support import contents, execute


def comparisons(place="."):
    return compare(read_runs([place], Record.with_history)[0])


def labels():
    return {group.label: len(group.runs) for each in comparisons() for group in each.groups}


def words_in_plot(*options):
    """matplotlib puts each text that it draws in a comment."""
    command("plot", ".", "--out", "p.svg", *options)
    return re.findall(r"<!-- (.*?) -->", Path("p.svg").read_text())


def test_seeds_become_one_curve_and_the_legend_names_only_what_differs():
    for sigma in (0.1, 0.02):
        for seed in (0, 1):
            train(f"{sigma}-{seed}", seed=seed, search__sigma=sigma, generations=3 + seed)
    words = words_in_plot()
    assert [each for each in words if "=" in each] == ["search.sigma=0.02", "search.sigma=0.1"]
    assert "median and quartiles of 2 seeds" in words


def test_the_legend_leaves_out_what_a_method_implies():
    train("a", search__method="ars")
    train("b", search__method="openai-es")
    train("c", search__method="openai-es", optimizer__step_size=0.5)
    assert set(labels()) == {
        "search.method=ars",
        "search.method=openai-es",
        "search.method=openai-es, optimizer.step_size=0.5",
    }


def test_runs_of_one_seed_are_never_taken_for_independent_samples():
    for name in ("one/a", "four/a", "four again/a"):
        train(name)
    for name in ("four/a", "four again/a"):
        edit(name, {"launches/0@ranks": 4})
    assert labels() == {"ranks=1": 1, "ranks=4, in=four": 1, "ranks=4, in=four again": 1}


def test_each_problem_has_a_panel_and_says_what_it_measures():
    scored("a", [2, 1], problem__minimize=True)
    train("b", "bowl", eval__every=0)
    train("c", "flat", eval__every=0)
    edit("c", {"best/error": 0.5})
    words = set(words_in_plot())
    assert {"sphere", "evaluation value (lower is better)"} <= words
    assert {"objectives.py:bowl", "best value so far"} <= words
    assert {"objectives.py:flat", "mean value of the samples"} <= words


@pytest.mark.parametrize("minimize", [False, True])
def test_the_curve_of_an_exact_function_ends_at_its_best_point_though_that_is_a_sample(minimize):
    run = train("out", problem__minimize=minimize, optimizer__step_size=1.0, eval__every=int(not minimize))
    comparison = comparisons()[0]
    assert comparison.curves(comparison.groups[0], "steps")[0].y[-1] == run.best.value
    assert run.best.value not in run.log.scores


def test_the_band_is_the_quartiles_over_the_stretch_that_all_runs_cover():
    curves = [Curve(np.array([0.0, end]), np.array([0.0, k * end])) for k, end in enumerate((4, 8, 5, 6, 9))]
    grid, quartiles = drawing.band(curves)
    assert grid.tolist() == [0, 4]
    np.testing.assert_allclose(quartiles, [[0, 4], [0, 8], [0, 12]])


def test_core_hours_count_each_launchs_own_ranks():
    train("out", generations=2, eval__every=2)
    train("out", generations=4, eval__every=2)
    edit("out", {"generations/seconds": [1800, 3600, 5400, 7200], "launches/1@ranks": 10})
    run = comparisons()[0].runs[0]
    expected = {
        "core-hours": [0, 1, 11],
        "time": [0, 3600, 7200],
        "steps": [0, 64, 128],
        "generations": [0, 2, 4],
    }
    assert {unit: run.curve(unit, "evaluations").x.tolist() for unit in expected} == expected
    assert "wall time (hours)" in words_in_plot("-x", "time")


def test_the_best_so_far_of_a_minimized_run_only_falls():
    scored("out", [5, 7, np.nan, 2, 3], problem__minimize=True)
    assert comparisons()[0].runs[0].curve("steps", "best").y.tolist() == [5, 5, 2, 2]


@pytest.mark.slow
def test_a_large_sweep_colours_its_best_settings():
    for k in range(12):
        scored(str(k), [0, -k], search__sigma=k + 1.0, problem__minimize=True)
    words = words_in_plot()
    assert [each for each in words if "=" in each] == [f"search.sigma={k + 1.0}" for k in range(2, 12)]
    assert "2 other settings" in words


def test_a_setting_is_drawn_as_text_not_as_a_formula():
    for name, text in (("a", r"$\oops{$"), ("b", "_")):
        train(name, "flat")
        edit(name, {"/@config": es_mpi.load(name).log.config.replace("kwargs]", f"kwargs]\nnote = '{text}'")})
    assert r"problem.kwargs.note=$\oops{$" in words_in_plot()


@pytest.mark.parametrize(
    ("name", "magic"), [("p.png", b"\x89PNG"), ("new/p.PDF", b"%PDF"), ("p.svg", b"<?xml")]
)
def test_the_suffix_chooses_the_format(name, magic):
    train("out", generations=0)
    command("plot", "out", "--out", name, "-y", "samples")
    assert Path(name).read_bytes().startswith(magic)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "scores", [[1e308, -1e308], [np.nan, np.inf], [0, 0], [1, 1e-320], [-1e300, 0], [1e-200, 1e-300]]
)
def test_any_scores_can_be_drawn_and_reported(scores):
    scored("out", scores)
    assert "wrote" in command("report", "out", "--out", "r.html")


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5), st.integers(1, 3000))
def test_thinning_keeps_the_extremes(values, length):
    values = np.resize(values, length)
    assert len(drawing.thinned(values)) == min(length, drawing.POINTS)
    assert drawing.thinned(values, np.minimum).min() == values.min()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("plot --out p.jpeg", "must end in .png or .svg or .pdf"),
        ("plot --out out/run.h5/p.png", "is a file, not a folder"),
        ("report --out link.html", "is a log"),
        ("export --csv out/run.h5", "is a log"),
        ("export --csv out", "is a folder"),
        ("export --policy p.npz --tensorboard out/run.h5", "is a file, not a folder"),
        ("video --out v.avi", "must end in .mp4 or .gif"),
        ("video --out v.mp4", "a function has no policy"),
    ],
)
def test_a_bad_destination_is_refused_with_nothing_written(words, cause):
    train("out")
    Path("link.html").symlink_to("out/run.h5")
    before = contents(".")
    with pytest.raises(es_mpi.InputError, match=cause):
        command(*words.split(), "out")
    assert contents(".") == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "words", "extra"),
    [
        ("matplotlib", "plot --out p.png", "plots"),
        ("tensorboardX", "export --csv h.csv --tensorboard board", "tensorboard"),
        ("imageio_ffmpeg", "video --out v.mp4", "video"),
    ],
)
def test_a_missing_extra_is_named_with_its_command(module, words, extra):
    train("out")
    script = f"import sys; sys.modules[{module!r}] = None; from es_mpi.cli.main import main; main()"
    error = execute([sys.executable, "-c", script, *words.split(), "out"], status=2).stderr
    assert re.fullmatch(rf"error: this needs {module}.*pip install .*\[{extra}\].*\n", error)
    assert [path.name for path in Path().iterdir()] == ["out"]
