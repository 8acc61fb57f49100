"""A resume goes on with the same run, and with the same problem."""

import os
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest

import es_mpi
from es_mpi import presets
from es_mpi.config.resolve import resolve
from es_mpi.config.schema import flatten
from es_mpi.problems.functions import FunctionProblem
from es_mpi.problems.importing import provided
from es_mpi.runs.ranks import Ranks
from es_mpi.training import machines
from es_mpi.training.startup import assemble
from es_mpi.training.unchanged import check_unchanged
from tests.support import FIXTURES, assert_same_run, contents, read

FEW = {"problem.dim": 2, "search.method": "random-search", "search.directions": 2, "stop.generations": 3}
MORE = {"stop.generations": 5}
OBJECTIVE = """
import numpy as np

def f(x):
    with open("calls.txt", "a") as calls:
        calls.write(".")
    return -((x - np.loadtxt("data.txt")) ** 2).sum()
"""
ENVIRONMENT = """
import gymnasium, numpy as np

class Pays(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 100 + self.np_random.normal(), True, False, {}
"""
BODY = """<mujoco>
<worldbody><body><joint name="hip"/><geom pos=".3 0 0" size=".1" mass="1"/></body></worldbody>
<actuator><motor joint="hip" ctrlrange="-1 1"/></actuator>
</mujoco>"""
ROBOT = """
import es_mpi

class Swing(es_mpi.MujocoTask):
    xml_file, max_episode_steps = "robot.xml", 50

    def initialize(self, model, data, rng):
        data.qpos[0] = rng.normal()

    def reward(self, data, action):
        return data.qvel[0]
"""


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def train(**more):
    """The calls that it made."""
    before = Path("calls.txt").stat().st_size if Path("calls.txt").exists() else 0
    es_mpi.train({"problem.function": "own.py:f"} | FEW, "out", more)
    return Path("calls.txt").stat().st_size - before


@pytest.fixture
def objective():
    Path("own.py").write_text(OBJECTIVE)
    Path("data.txt").write_text("3")


@pytest.mark.slow
def test_other_arguments_are_refused_with_a_way_on_that_works():
    def distance(x, centre):
        return np.square(x - centre).sum()

    first = es_mpi.minimize(distance, [0, 0], args=(3,), out="out")
    before = contents("out")
    with pytest.raises(es_mpi.InputError, match=r"has changed.*now gives 32\b.*warm_start=.*out"):
        es_mpi.minimize(distance, [0, 0], args=(7,), out="out")
    assert contents("out") == before
    assert es_mpi.minimize(distance, [0, 0], args=(3,), out="out").fun == first.fun
    moved = es_mpi.minimize(distance, [0, 0], args=(7,), out="next", options={"warm_start": "out"})
    np.testing.assert_allclose(moved.x, 7, atol=1e-4)


@pytest.mark.parametrize("more", [{}, MORE], ids=["finished", "extended"])
@pytest.mark.parametrize(("path", "old", "new"), [("own.py", "** 2", "** 4"), ("data.txt", "3", "7")])
def test_edited_code_or_data_is_refused_after_eight_calls(objective, path, old, new, more):
    calls = train()
    edit(path, old, new)
    with pytest.raises(es_mpi.InputError, match=r"has changed.*its best gave"):
        train(**more)
    assert Path("calls.txt").stat().st_size == calls + 8


def test_an_unchanged_problem_costs_one_call_and_a_comment_is_no_change(objective):
    train()
    assert train() == 1
    edit("own.py", "def f", "# a comment\ndef f")
    assert train() == 1
    train(**MORE)
    assert train(**MORE) == 1


@pytest.mark.parametrize(("constant", "centre"), [(-1e6, 1.5), (1e9, 1.5), (100, 1.001)])
def test_a_change_is_refused_though_the_value_holds_a_large_constant(constant, centre):
    def energy(x, centre):
        return constant + np.square(x - centre).sum()

    for _ in range(2):
        es_mpi.minimize(energy, [0, 0], args=(1,), out="out")
    with pytest.raises(es_mpi.InputError, match="has changed"):
        es_mpi.minimize(energy, [0, 0], args=(centre,), out="out")


def test_last_digits_that_vary_or_come_from_another_cpu_are_no_change(monkeypatch):
    rng = np.random.default_rng(0)

    def energy(x, shift, jitter):
        return 100 + x @ x + shift + jitter * rng.normal()

    first = es_mpi.minimize(energy, [1, 1], args=(0, 0), out="out")
    assert es_mpi.minimize(energy, [1, 1], args=(0, 1e-6), out="out").fun == first.fun
    monkeypatch.setattr(machines, "cpu", lambda: "another")
    assert es_mpi.minimize(energy, [1, 1], args=(1e-6, 0), out="out").fun == first.fun


def test_a_change_only_around_the_best_is_refused():
    def bowl(x, bump):
        return x @ x + bump * (x @ x < 1e-4)

    es_mpi.minimize(bowl, [1, 1], args=(0,), out="out")
    with pytest.raises(es_mpi.InputError, match=r"now gives 0\.5"):
        es_mpi.minimize(bowl, [1, 1], args=(0.5,), out="out")


@pytest.mark.parametrize(
    ("limits", "message"),
    [({"low": 1.5}, "constraints.low of its best was"), ({"low": 1, "other": 2}, "now returns .*other")],
)
def test_a_changed_constraint_is_refused_though_the_value_is_the_same(limits, message):
    def beam(x):
        return {
            "value": x @ x,
            "constraints": {name: limit - x[0] for name, limit in given.items()},
            "at": time.time(),
        }

    settings = {"problem.start": [3, 3], "problem.minimize": True, "stop.generations": 30}
    given = {"low": 1}
    for _ in range(2):
        es_mpi.train(beam, "out", settings)
    given = limits
    with pytest.raises(es_mpi.InputError, match=message):
        es_mpi.train(beam, "out", settings)


def test_a_best_that_now_fails_is_refused_and_one_that_fails_now_and_then_is_not():
    def flaky(x):
        return x @ x if not failures or not failures.pop() else np.nan

    failures = []
    first = es_mpi.minimize(flaky, [1, 1], out="out")
    failures = [True] * 5
    assert es_mpi.minimize(flaky, [1, 1], out="out").fun == first.fun
    failures = [True] * 1000
    with pytest.raises(es_mpi.InputError, match="now gives nan"):
        es_mpi.minimize(flaky, [1, 1], out="out")


@pytest.mark.parametrize("noise", ["poisson", "coin", "rare"])
@pytest.mark.slow
def test_a_noisy_count_is_never_refused_as_changed(noise):
    """The run is stopped early, so its best is often luck, and its noise may not have shown yet."""
    rng = np.random.default_rng(0)
    draw = {
        "poisson": lambda: rng.poisson(0.7),
        "coin": lambda: rng.integers(2),
        "rare": lambda: rng.random() < 0.9,
    }

    def count(x):
        return -float(np.floor(x @ x) + draw[noise]())

    for seed in range(4):
        run = es_mpi.train(count, f"{seed}", FEW | {"seed": seed}, callback=lambda p: p.generation == 2)
        with provided(count) as reference:
            problem = FunctionProblem(reference, {}, 2, 0.0)
        generation = assemble(run.config, run.replay.strategy, problem, Ranks())
        for _ in range(50):
            check_unchanged(generation, run.log)


def test_calls_that_were_kept_for_a_deleted_log_go_with_it(objective):
    for name in ("best-call/value=0.0/stdout.txt", "failures/1/call.npz", "failures/mine/notes.txt"):
        Path("out", name).parent.mkdir(parents=True)
        Path("out", name).touch()
    train()
    assert {str(path) for path in contents("out")} == {"out/run.h5", "out/failures/mine/notes.txt"}


@pytest.mark.parametrize("evaluations", [0, 1])
def test_noise_is_no_change_but_a_shift_beyond_it_is(evaluations):
    def noisy(x, rng):
        return shift[0] - x @ x + rng.normal()

    shift, settings = [0.0], FEW | {"eval.every": evaluations}
    for more in ({}, {}, MORE):
        es_mpi.train(noisy, "out", settings | more)
    shift[0] = 0.01
    with pytest.raises(es_mpi.InputError, match="has changed"):
        es_mpi.train(noisy, "out", settings)


def test_a_function_with_a_generator_of_its_own_is_refused_only_beyond_its_noise():
    rng = np.random.default_rng(0)

    def noisy(x, shift):
        return shift + x @ x + rng.normal()

    for shift in (0, 0, 0.01, 0.02):
        es_mpi.minimize(noisy, [1, 1], args=(shift,), out="out", options={"stop.generations": 30})
    assert not es_mpi.load("out").log.attributes["repeatable"]
    with pytest.raises(es_mpi.InputError, match="has changed"):
        es_mpi.minimize(noisy, [1, 1], args=(30,), out="out")


@pytest.mark.parametrize("cpu", ["the same", "another"])
def test_an_edited_reward_is_refused_on_any_cpu(monkeypatch, cpu):
    Path("env.py").write_text(ENVIRONMENT)
    es_mpi.train("env.py:Pays", "out", {"search.directions": 2, "stop.generations": 1})
    if cpu == "another":
        monkeypatch.setattr(machines, "cpu", lambda: cpu)
    edit("env.py", "100 +", "100.01 +" if cpu == "the same" else "100.5 +")
    with pytest.raises(es_mpi.InputError, match="has changed"):
        es_mpi.train("env.py:Pays", "out", MORE)


def test_another_cpus_rounding_is_no_change_but_the_log_says_that_it_cannot_be_repeated(monkeypatch):
    Path("env.py").write_text(ENVIRONMENT)
    es_mpi.train("env.py:Pays", "out", {"search.directions": 2, "stop.generations": 1})
    monkeypatch.setattr(machines, "cpu", lambda: "another")
    edit("env.py", "100 +", "100.01 +")
    log = es_mpi.train("env.py:Pays", "out", MORE).log
    assert (log.length, log.attributes["repeatable"], log.launches[-1]["cpu"]) == (5, False, "another")


def test_an_environment_that_is_drawn_anew_by_its_constructor_resumes_as_unrepeatable(monkeypatch):
    monkeypatch.setattr(os, "levels", iter(range(10, 100)), raising=False)
    drawn = "    def __init__(self):\n        self.level = next(os.levels)\n\n    def reset("
    code = ENVIRONMENT.replace("100 +", "self.level +").replace("    def reset(", drawn)
    Path("env.py").write_text(f"{code}\nimport os")
    es_mpi.train("env.py:Pays", "out", {"search.directions": 2, "stop.generations": 1})
    log = es_mpi.train("env.py:Pays", "out", MORE).log
    assert (log.length, log.attributes["repeatable"]) == (5, False)


def test_an_upgrade_that_moves_the_scores_is_not_refused_and_its_best_is_scored_again(monkeypatch):
    Path("env.py").write_text(ENVIRONMENT)
    before = es_mpi.train("env.py:Pays", "out", {"search.directions": 2, "stop.generations": 1})
    monkeypatch.setattr(es_mpi, "__version__", "9.0")
    edit("env.py", "100 +", "50 +")
    for _ in range(2):
        after = es_mpi.train("env.py:Pays", "out")
        assert (before.best.value, after.best.value) == pytest.approx((100, 50), abs=1.5)
        assert (after.generations, len(after.log.launches)) == (1, 2)
    after.replay.verify()
    edit("env.py", "50 +", "51 +")
    with pytest.raises(es_mpi.InputError, match="has changed"):
        es_mpi.train("env.py:Pays", "out")


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["gymnasium", "simd"])
def test_a_heavier_trunk_in_an_included_file_is_refused(engine):
    Path("parts").mkdir()
    Path("robot.xml").write_text('<mujoco><include file="parts/body.xml"/></mujoco>')
    Path("parts/body.xml").write_text(BODY)
    Path("robot.py").write_text(ROBOT)
    settings = {"problem.engine": engine, "stop.generations": 1, "search.directions": 2, "eval.episodes": 2}
    for _ in range(2):
        es_mpi.train("robot.py:Swing", "out", settings)
    edit("parts/body.xml", 'mass="1"', 'mass="2"')
    with pytest.raises(es_mpi.InputError, match="has changed"):
        es_mpi.train("robot.py:Swing", "out", settings)


@pytest.mark.parametrize(("value", "kept"), [("x.sum()", True), ("x.sum() + 1", False)])
def test_calls_of_an_unfinished_first_generation_outlast_a_fix_but_not_a_change(value, kept):
    crashing = "import os\ndef f(x):\n    open('calls.txt', 'a').write('.')\n"
    Path("own.py").write_text(
        f"{crashing}    assert os.path.getsize('calls.txt') < 6\n    return x.sum() + 0.1234567"
    )
    with pytest.raises(AssertionError):
        train()
    edit("own.py", "    assert os.path.getsize('calls.txt') < 6\n    return x.sum()", f"    return {value}")
    calls = train()
    os.rename("out", "resumed")  # noqa: PTH104
    assert (calls < train()) == kept
    assert_same_run("out", "resumed")


def test_a_run_is_extended_after_its_start_file_has_gone():
    np.save("start.npy", [1.0, 2.0])
    settings = {"problem.function": "sphere", "problem.start": "start.npy"}
    es_mpi.train(settings, "whole", MORE)
    es_mpi.train(settings, "out", {"stop.generations": 2})
    Path("start.npy").unlink()
    es_mpi.train(settings, "out", MORE)
    assert_same_run("out", "whole")


def test_a_run_goes_on_as_it_began_after_its_preset_is_retuned(monkeypatch):
    given = {"search.directions": 4, "stop.generations": 2}
    es_mpi.train("sphere", "whole", given | MORE)
    es_mpi.train("sphere", "out", given)
    retuned = '[problem]\nfunction = "sphere"\ndim = 7\n[search]\nmethod = "ars"\ndirections = 9\ntop = 8'
    monkeypatch.setattr(presets, "find", lambda name: retuned)
    assert es_mpi.train("sphere", "out").generations == 2
    es_mpi.train("sphere", "out", given | MORE)
    assert_same_run("out", "whole")


@pytest.mark.parametrize(
    ("source", "overrides", "key"),
    [
        ("Hopper-v5", {"search.sigma": 0.5}, "search.sigma"),
        ("openai-es/Hopper-v5", {}, "search.method"),
        ("Walker2d-v5", {}, "problem.env"),
        ("sphere", {}, "problem.env"),
        ({"problem.env": "Hopper-v5"}, {}, "problem.kwargs.ctrl_cost_weight"),
    ],
)
def test_what_the_user_states_must_be_what_the_log_holds(source, overrides, key):
    settings = {"problem.kwargs.ctrl_cost_weight": 0.1, "problem.engine": "gymnasium", "eval.every": 0}
    es_mpi.train("ars/Hopper-v5", "out", settings | {"stop.generations": 0})
    with pytest.raises(es_mpi.InputError, match=f"differs in .*{key}"):
        es_mpi.train(source, "out", overrides)


@pytest.mark.parametrize("source", [*presets.names(), f"{FIXTURES}/environments.py:Match"])
def test_writing_out_any_setting_as_it_is_changes_nothing(source):
    config = resolve(source)
    settings = config.to_settings()
    whole = [{"stop": settings.pop("stop")}]  # any one rule replaces all of a preset's
    for overrides in (*whole, *({key: value} for key, value in flatten(settings).items())):
        assert resolve(source, overrides) == config, overrides


@pytest.mark.slow
def test_a_run_resumes_on_the_engine_that_it_began_on(monkeypatch):
    from es_mpi.runs import engines
    from es_mpi.tasks.task import Unsupported

    def not_yet(*_):
        raise Unsupported("not in this release")

    settings = {"stop.generations": 1, "eval.episodes": 1}
    with monkeypatch.context() as earlier:
        earlier.setattr(engines, "find_task", not_yet)
        es_mpi.train("CartPole-v1", "out", settings)
    log = es_mpi.train("CartPole-v1", "out", {"stop.generations": 2}).log
    assert [launch["engine"] for launch in log.launches] == ["gymnasium"] * 2
    assert len(read("out", "generations/steps")) == 2


@pytest.mark.slow
def test_a_change_is_noticed_in_a_worker_process_too(objective):
    skip = {"problem.on_error": "skip"}
    train(**skip)
    assert train() == 1
    edit("own.py", "** 2", "** 4")
    with pytest.raises(es_mpi.InputError, match="has changed"):
        train()


@pytest.mark.slow
def test_an_edited_program_is_refused_and_its_best_call_is_left_alone():
    Path("model.sh").write_text('echo "$1"\n')
    settings = {
        "problem.command": ["sh", "model.sh", "{a}"],
        "problem.parameters.a": {"lower": 0, "upper": 1},
    }
    es_mpi.train(settings, "out", {"stop.generations": 1})
    before = contents("out")
    edit("model.sh", '"$1"', "99")
    with pytest.raises(es_mpi.InputError, match=r"has changed.*now gives 99"):
        es_mpi.train(settings, "out")
    assert contents("out") == before


@pytest.mark.slow
def test_a_lucky_best_of_format_1_is_scored_afresh_when_its_run_goes_on():
    with tarfile.open(FIXTURES / "pinned/format_1.tar.xz") as logs:
        name = next(each for each in logs.getnames() if "mujoco" in each and each.endswith("run.h5"))
        logs.extract(name, filter="data")
    old = es_mpi.load(name)
    assert old.log.checkpoint.best.episodes == 0
    log = es_mpi.train(name, Path(name).parent, {"stop.generations": old.generations + 1}).log
    assert log.checkpoint.best.episodes > 1
    assert log.best_score not in log.scores
