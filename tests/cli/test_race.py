"""`--race`, and sweeps under a launcher, with real processes."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import es_mpi
from es_mpi.cli.pool import spread
from es_mpi.cli.race import plan
from es_mpi.config.resolve import resolve
from es_mpi.runs.race import Race
from es_mpi.runs.sweep import resolve_all, runs_of
from tests.analysis.helpers import command
from tests.support import (
    ES_MPI,
    assert_same_run,
    background,
    cli,
    generations,
    kill_tree,
    wait_until,
)

OBJECTIVE = """
import os, pathlib, time

def value(x, rng, level):
    if level == 9:
        os.abort()
    if level == 3 and pathlib.Path("hold").exists() and x @ x < 1.95:
        pathlib.Path("held").touch()
        time.sleep(600)
    return level - x @ x + 0.1 * rng.normal()
"""
SETTINGS = """
stop.generations = 20
eval.every = 3
search = {method = "ars", sampler = "coordinate", directions = 2}
problem = {function = "objective.py:value", dim = 2, start = 1.0}
"""
TRAIN = ["train", "run.toml", "--out", "runs"]


@pytest.fixture(autouse=True)
def _files(_in_own_folder):
    Path("objective.py").write_text(OBJECTIVE)
    Path("run.toml").write_text(SETTINGS)


def name(level):
    return f"problem.kwargs.level={level}"


def finished_race(scores, sense=1):
    race = Race(runs=list(scores), stops=[], sense=sense)
    while (number := race.current) is not None:
        for run in race.waiting(number):
            race.add(number, run, scores[run])
    return race


def test_sixteen_runs_are_halved_three_times_and_take_five_budgets():
    race = finished_race({str(k): float(k % 11) for k in range(16)})
    assert [(len(race.scores[k]), race.share(k)) for k in range(race.rounds)] == [
        (16, 1 / 8),
        (8, 1 / 4),
        (4, 1 / 2),
        (2, 1),
    ]
    assert race.winner == "10"


@given(
    st.lists(st.floats(-9, 9) | st.sampled_from([None, "failed"]), min_size=1, max_size=40),
    st.sampled_from([1, -1]),
)
def test_the_winner_is_the_first_of_the_best_and_never_a_run_that_failed(values, sense):
    race = finished_race({str(k): value for k, value in enumerate(values)}, sense)
    numbers = [value for value in values if isinstance(value, float)]
    best = (max if sense > 0 else min)(numbers, default=None)
    assert race.winner == (str(values.index(best)) if best in values else None)
    assert Race.model_validate_json(race.model_dump_json()) == race


@given(st.integers(1, 60), st.lists(st.integers(1, 16), min_size=1, max_size=5))
def test_the_runs_that_share_the_cores_all_fit_on_their_nodes_at_once(runs, cores):
    first = [(ranks, node) for ranks, node in spread(runs, cores) if node is not None]
    assert len(first) == runs % sum(cores)
    assert all(ranks >= 1 for ranks, _ in first)
    assert all(sum(ranks for ranks, at in first if at == node) <= size for node, size in enumerate(cores))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["stop.seconds=5", "--sweep", "seed=0,1"], "no stop.seconds"),
        (["--sweep", "problem.minimize=true,false"], "cannot compare"),
        (["--sweep", "seed=5,6"], "seed=5 was trained outside a race"),
    ],
)
def test_a_race_that_would_not_be_fair_is_refused(words, message):
    es_mpi.train("run.toml", "runs/seed=5", {"seed": 5, "problem.kwargs.level": 0})
    with pytest.raises(es_mpi.InputError, match=message):
        command(*TRAIN, "problem.kwargs.level=0", *words, "--race")
    assert not Path("runs/race.json").exists()


@pytest.mark.slow
@pytest.mark.launcher
def test_a_race_survives_sigkill_and_a_crash_and_its_winner_has_the_bits_of_that_run_alone():
    words = [*TRAIN, "--sweep", "problem.kwargs.level=1,9,2,3", "--race"]
    Path("hold").touch()
    with background([*ES_MPI, *words, "--cores", 1]) as job:
        wait_until(Path("held").exists, 120)
        kill_tree(job)
    Path("hold").unlink()
    assert "in round 1 of 2" in command("status", "runs")

    assert f"{name(3)} wins" in cli(*words, ranks=2).stdout
    assert Path("runs/best").readlink() == Path(name(3))
    es_mpi.train("run.toml", "alone", {"problem.kwargs.level": 3})
    assert_same_run("alone", "runs/best")
    assert [generations(f"runs/{name(level)}") for level in (1, 2, 3)] == [10, 20, 20]
    rounds = json.loads(Path("runs/race.json").read_text())["scores"]
    assert rounds[0][name(9)] == "failed"
    # On the same seeds the noise is the same, so these differ by just their levels.
    assert rounds[0][name(3)] - rounds[0][name(1)] == pytest.approx(2)
    table = command("status", "runs").partition(f"won by {name(3)}")[2].splitlines()[2:]
    assert [line.split()[0] for line in table] == [name(level) for level in (3, 2, 1, 9)]

    with pytest.raises(es_mpi.InputError, match="holds a race of other runs"):
        command(*TRAIN, "--sweep", "problem.kwargs.level=1,2", "--race")
    Path("objective.py").write_text(OBJECTIVE.replace("level - x", "5 - x"))
    assert "the problem has changed" in cli(*words, status=1).stdout


@pytest.mark.slow
@pytest.mark.launcher
@pytest.mark.parametrize("ranks", [0, 2])
def test_the_setting_races_seeds_of_its_own_and_the_folder_opens_as_the_winner(ranks):
    Path("run.toml").write_text(f"race = 2\n{SETTINGS}")
    cli(*TRAIN, "problem.kwargs.level=0", "seed=5", ranks=ranks)
    race = Race.read(Path("runs"))
    assert race.runs == ["seed=10", "seed=11"]
    settings = {"problem.kwargs.level": 0, "seed": (winner := es_mpi.load("runs")).config.seed, "race": 1}
    assert race.winner == f"seed={winner.config.seed}"
    assert es_mpi.train("run.toml", "alone", settings).config == winner.config
    assert_same_run("alone", "runs/best")


@pytest.mark.slow
def test_seeds_are_scored_on_the_steps_that_they_train_on_until_the_last_round():
    short = ["problem.training_horizon=3", "problem.horizon_growth=5000", "stop.steps=400", "eval.every=0"]
    output = cli("train", "CartPole-v1", *short, "race=2", "--out", "seeds").stdout
    assert "first 4 steps" in output
    assert "50% (4 steps)" in command("status", "seeds")
    first, last = Race.read(Path("seeds")).scores
    assert set(first.values()) == {4.0}
    assert min(last.values()) > 5


def test_runs_that_differ_in_more_than_the_seed_are_scored_on_whole_episodes():
    runs = {str(steps): resolve("Hopper-v5", {"problem.training_horizon": steps}) for steps in (50, 100)}
    assert plan(runs, Path("runs")).round(0).cap == 0


@pytest.mark.parametrize(
    ("seeds", "stop", "message"),
    [
        ([1, 2], {"steps": 5e7}, "other runs (seed=0, seed=1 there; seed=1, seed=2 here). Repeat"),
        ([1, 0], {"steps": 6e7}, "(stop.steps=50000000 there; stop.steps=60000000 here)"),
        ([0, 1], {"reward": 9}, "set stop.steps beside stop.reward"),
    ],
)
def test_a_command_that_does_not_fit_the_race_is_told_how(seeds, stop, message):
    def runs(seeds, stop):
        return {f"seed={seed}": resolve("Hopper-v5", {"seed": seed, "stop": stop}) for seed in seeds}

    plan(runs([0, 1], {"steps": 5e7}), Path()).save(Path())
    with pytest.raises(es_mpi.InputError, match=re.escape(message)):
        plan(runs(seeds, stop), Path())


def test_a_sweep_or_race_1_replaces_the_race_of_a_source():
    Path("run.toml").write_text(f"race = 4\n{SETTINGS}")
    for sweeps, overrides, names in ((["seed=0,1"], {}, ["seed=0", "seed=1"]), ([], {"race": 1}, [""])):
        runs, of_seeds = runs_of("run.toml", sweeps, overrides, Path("runs"))
        races = {name: config.race for name, config in resolve_all("run.toml", runs, Path("runs")).items()}
        assert (races, of_seeds) == (dict.fromkeys(names), False)


def test_a_race_that_cannot_be_had_is_refused_and_never_taken_for_one_run():
    level = {"problem.kwargs.level": 0}
    with pytest.raises(es_mpi.InputError, match="only the command es-mpi runs a race"):
        es_mpi.train("run.toml", "runs", level | {"race": 2})
    with pytest.raises(es_mpi.InputError, match="and so does --sweep"):
        command(*TRAIN, "race=2", "--sweep", "search.sigma=1,2")
    es_mpi.train("run.toml", "runs", level)
    assert "holds one run" in cli(*TRAIN, "problem.kwargs.level=0", "race=2", status=2).stderr
    Path("open").mkdir()
    Race(runs=["a", "b"], stops=[], sense=1).save(Path("open"))
    with pytest.raises(es_mpi.InputError, match=r"holds a race, and this is one run\. Repeat the command"):
        es_mpi.train("run.toml", "open", level)
    assert [path.name for path in Path("open").iterdir()] == ["race.json"]
    with pytest.raises(es_mpi.InputError, match="takes no race"):
        es_mpi.AskTell([0.0], {"race": 2})
    with pytest.raises(es_mpi.InputError, match="no winner yet"):
        es_mpi.load("open")


@pytest.mark.slow
@pytest.mark.launcher
def test_under_mpirun_a_run_that_crashes_does_not_end_the_others():
    words = [*TRAIN, "--sweep", "problem.kwargs.level=9,1"]
    output = cli(*words, ranks=2, status=1, env={"MPIR_CVAR_NUM_CLIQUES": "2"}).stdout
    assert output.count("1 finished, 1 failed") == 1
    assert generations(f"runs/{name(1)}") == 20


def test_the_report_shows_the_race_and_its_names_stay_text():
    es_mpi.train("run.toml", "runs/a", {"problem.kwargs.level": 0, "stop.generations": 1})
    finished_race({"a": 1.0, "<b>": 2.5}).save(Path("runs"))
    command("report", "runs", "--out", "page.html")
    assert '<td>&lt;b&gt;</td><td class="number">2.5</td>' in Path("page.html").read_text()


@pytest.mark.slow
def test_a_race_of_fits_is_won_by_the_least_sum_of_squares():
    Path("fit.py").write_text("def f(x, floor):\n    return {'residuals': [*(x - 1), floor]}")
    cli(
        "train",
        "fit.py:f",
        "problem.dim=2",
        "--out",
        "runs",
        "--sweep",
        "problem.kwargs.floor=3,1",
        "--race",
        "-n",
        1,
    )
    assert es_mpi.load("runs/best").best.value == pytest.approx(1)
