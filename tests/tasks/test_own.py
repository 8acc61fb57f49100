"""Whatever engine a user's task gets, its episodes are those of its own Python."""

import re

import numpy as np
import pytest

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.core import InputError, moments
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.runs import build
from tests.fixtures import cranes
from tests.support import ROOT, cli, read

IN_LANES = [kind.__name__ for kind in cranes.InLanes.__subclasses__()]
FINDS_ITS_PARTS = f"problem.path=['{ROOT}']"
ALSO_ELSEWHERE = ["Counter", "Noise", "Pushes", "Curriculum", "Timing", "Shapes"]


def engines(task, **settings):
    """The one that is chosen, and plain Gymnasium on an environment of its own."""
    settings = {f"problem.{name}": value for name, value in settings.items()} | {"policy.normalize": True}
    config = resolve(f"{cranes.__name__}:{task}", settings)
    return build.choose_engine(config, build.build_problem(config)), build.build_problem(config)


def evaluate(problem, seeds, training_steps=3e7):
    """One batch, with the moments of each episode's observations."""
    params = 0.2 * np.random.default_rng(0).normal(size=problem.dim)
    slots = Slots.scoring(params, from_moments(moments.empty(problem.normalized)), np.array(seeds))
    slots.stats_row, slots.training_steps = np.arange(len(slots)), training_steps
    slots.observation_stats = np.tile(moments.empty(problem.normalized), (len(slots), 1))
    problem.evaluate(batch := slots.batch(0, len(slots)))
    return batch


def assert_as_python(problem, plain, seeds=range(100, 104), tolerance=1e-3):
    ours, theirs = evaluate(problem, seeds), evaluate(plain, seeds)
    assert ours.episodes[["steps", "failed"]].tolist() == theirs.episodes[["steps", "failed"]].tolist()
    assert not theirs.episodes["failed"].any()
    np.testing.assert_allclose(ours.episodes["reward"], theirs.episodes["reward"], tolerance, tolerance)
    np.testing.assert_allclose(
        ours.observation_stats, theirs.observation_stats, 10 * tolerance, 10 * tolerance
    )
    return ours


def test_there_are_thirty_tasks_for_the_lanes():
    assert len(IN_LANES) >= 30


@pytest.mark.parametrize(
    "task", [*IN_LANES[::2], *(pytest.param(x, marks=pytest.mark.slow) for x in IN_LANES[1::2])]
)
def test_a_task_stays_in_lanes_and_gives_pythons_episodes(task):
    problem, plain = engines(task)
    assert problem.engine == "simd", problem.engine_note
    assert assert_as_python(problem, plain).fallback_steps == 0


@pytest.mark.slow
@pytest.mark.parametrize("task", ALSO_ELSEWHERE)
@pytest.mark.parametrize("settings", [{"precision": "float64"}, {"engine": "compiled"}], ids=str)
def test_in_float64_the_episodes_agree_to_many_digits(task, settings):
    assert assert_as_python(*engines(task, **settings), tolerance=1e-6).fallback_steps == 0


@pytest.mark.parametrize("task", ["Noise", "Timing"])
def test_an_episode_has_the_same_bits_whatever_shares_the_lanes(task):
    problem, _ = engines(task)
    together = evaluate(problem, range(40)).episodes
    assert [evaluate(problem, [seed]).episodes[0] for seed in (3, 37)] == [together[3], together[37]]


@pytest.mark.parametrize("engine", ["simd", "compiled", "gymnasium"])
def test_a_curriculum_sees_the_training_steps_and_infinity_in_evaluations(engine):
    problem, _ = engines("Curriculum", engine=engine)
    returns = [evaluate(problem, [0], steps).episodes["reward"][0] for steps in (0, 5e7, np.inf)]
    assert returns == pytest.approx([80 * 1, 80 * 2.5, 80 * 3])


@pytest.mark.parametrize(
    ("task", "reasons"),
    [
        ("ReadsAClock", "reads data.xanchor, which the lanes do not compute, and 1 more"),
        ("RandomStep", "initialize randomizes .*model.opt.timestep"),
    ],
)
def test_a_task_that_the_lanes_cannot_run_is_compiled_around_mujoco(task, reasons):
    problem, plain = engines(task)
    assert problem.engine == "compiled"
    assert re.search(reasons, problem.engine_note), problem.engine_note
    assert assert_as_python(problem, plain, tolerance=1e-9).fallback_steps == 0


@pytest.mark.parametrize(("engine", "episodes_left"), [("simd", 2), ("compiled", 1)])
def test_a_start_unlike_any_trials_is_left_to_python_and_counted(engine, episodes_left):
    batch = assert_as_python(*engines("RareStart", engine=engine), seeds=range(1000, 1004))
    assert batch.fallback_steps == 80 * episodes_left


def test_a_force_that_no_trial_start_applied_is_not_dropped():
    assert assert_as_python(*engines("RarePush", engine="simd"), seeds=[1000, 1001]).fallback_steps == 80


@pytest.mark.parametrize("engine", ["simd", "compiled"])
def test_an_episode_in_which_python_would_raise_is_left_to_python(engine):
    assert assert_as_python(*engines("RareError", engine=engine), seeds=[1000, 1001]).fallback_steps == 80
    with pytest.raises(AssertionError, match="too long"):
        evaluate(engines("Asserts", engine=engine)[0], [1000, 1001])


@pytest.mark.parametrize(
    ("task", "note"),
    [
        ("NeverReset", "self.last_action carries over from one episode to the next. Set it in initialize"),
        ("LateCount", "self.count carries over"),
        ("Promotes", "initialize reads what the last episode left in self.successes.*self.training_steps"),
        ("Logs", r"`self.history.append\(data.qpos\[0\]\)`.*changes its length"),
        ("Shares", "self.now is changed in place while its array has another name"),
        ("FirstSetLate", "self.fallen appears or vanishes in reward"),
        ("GlobalNoise", r"crane_parts.py, line \d+ .*self.rng"),
        ("RareDraw", r"cranes.py, line \d+ .*self.rng"),
        ("OwnGenerator", r"self.np_random.normal.*self.rng"),
        ("WallClock", r"time.time\(\).*not traced"),
        ("ReadsContacts", "data.ncon is not traced.*contact sensor"),
        ("ChangesTheModel", "dof_damping.*must stay as it is during an episode"),
        ("CallsMujoco", "mujoco.mj_forward is not traced"),
        ("Swallows", "np.linalg.det is not traced"),
        ("IsTrue", r"cranes.py, line \d+: `is True` and `is False` are not traced"),
        ("AsksTheType", "the type of a number.*isinstance"),
        ("OwnStep", "its own step"),
        (
            "Disguised",
            "in a trial, at step 5[01] .* the reward's term late is 1 in Python and 0 when compiled",
        ),
    ],
)
def test_what_cannot_be_traced_runs_in_python_with_the_reason(task, note):
    problem, _ = engines(task)
    assert problem.engine == "gymnasium"
    assert re.search(note, problem.engine_note), problem.engine_note
    assert not evaluate(problem, [0]).episodes["failed"].any()


@pytest.mark.slow
def test_each_episode_has_its_own_terrain():
    problem, plain = engines("Terrain", precision="float64")
    assert problem.engine == "simd", problem.engine_note
    assert assert_as_python(problem, plain).fallback_steps == 0
    assert assert_as_python(*engines("RareTerrain"), seeds=[1000, 1001, 1002]).fallback_steps == 80


def test_an_episode_whose_reward_float32_makes_infinite_is_left_to_python():
    assert assert_as_python(*engines("NeedsDigits"), seeds=[0]).fallback_steps == 80


@pytest.mark.slow
def test_a_table_of_megabytes_stays_in_lanes():
    problem, plain = engines("LargeTable")
    assert (problem.engine, assert_as_python(problem, plain).fallback_steps) == ("simd", 0)


def test_the_inverse_of_pythons_own_bool_is_pythons_and_is_noted():
    problem, _ = engines("Inverts")
    assert evaluate(problem, [0]).episodes["reward"] == -50 - 2 * 30
    assert problem.engine_note.startswith("reward has ~ before a bool of Python's")


def test_an_engine_that_was_asked_for_is_not_passed_over():
    with pytest.raises(InputError, match=r"compiled is not possible: self\.count carries over"):
        engines("LateCount", engine="compiled")


def test_tracing_leaves_the_task_and_its_module_as_they_were():
    before = dict(vars(cranes)), dict(vars(cranes.Configured))
    task = engines("Configured")[0].reference.env.unwrapped
    assert all(vars(cranes).get(name) is value for name, value in before[0].items())
    assert (vars(cranes).keys(), dict(vars(cranes.Configured))) == (before[0].keys(), before[1])
    assert type(task.costs) is list


def test_a_solver_that_is_cut_short_converges_on_every_engine_which_is_said_once():
    problem, plain = engines("Built")
    assert problem.engine_note.endswith('convergence on every engine, in place of iterations="1"')
    assert (plain.env.model.opt.iterations, plain.env.model.opt.timestep) == (100, 0.004)


@pytest.mark.slow
def test_a_mismatch_that_shows_only_during_the_run_stops_it():
    task = [
        f"{cranes.__file__}:Disguised",
        FINDS_ITS_PARTS,
        "problem.kwargs.start=5000",
        "stop.generations=3",
    ]
    result = cli("train", *task, "--out", "run", status=1)
    assert "simd engine" in result.stdout
    assert re.search(r"term late is 1 in Python and 0 when compiled.*problem.engine=gymnasium", result.stderr)


@pytest.mark.slow
def test_a_run_follows_the_curriculum_on_any_ranks_and_shows_and_logs_mujocos_share():
    task = [
        f"{cranes.__file__}:SometimesUnusual",
        FINDS_ITS_PARTS,
        "search.directions=16",
        "search.top=8",
        "eval.episodes=2",
    ]
    shown = cli("train", *task, "stop.generations=3", "--out", "one").stdout
    for generations in (2, 3):
        cli("train", *task, f"stop.generations={generations}", "--out", "two", ranks=2)
    rewards, steps = read("one", "samples/reward"), read("one", "generations/steps")
    assert rewards.tobytes() == read("two", "samples/reward").tobytes()
    assert rewards.reshape(3, -1).min(axis=1) == pytest.approx(80 * np.array([0, *steps[:2]]) / 1e5)
    assert read("one", "evaluations/reward").min() == 80
    share = np.mean(rewards >= 400)
    assert 0 < share == pytest.approx(es_mpi.load("one").log.launches[0]["fallback_share"])
    assert f"MuJoCo took {100 * share:.3g}% of the steps" in shown


def test_a_range_finder_looks_through_what_an_episode_makes_invisible():
    problem, plain = engines("Glass")
    assert "randomizes model.mat_rgba" in problem.engine_note
    assert set(assert_as_python(problem, plain, seeds=range(8)).episodes["reward"].round()) == {-80, 72}


def test_a_change_to_a_mesh_does_not_pile_up():
    task = cranes.GrowsAMesh()
    as_built = task.model.mesh_vert.copy()
    for seed in range(2):
        task.reset(seed=seed)
        assert (task.model.mesh_vert == 2 * as_built).all()
