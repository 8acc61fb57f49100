"""A resume goes on with the same run, and with the same problem."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import es_mpi
from es_mpi import presets
from es_mpi.config.resolve import resolve
from es_mpi.config.schema import flatten
from es_mpi.training import machines, unchanged
from es_mpi.training.unfinished import unfinished_runs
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


def edit(path, old, new):
    """As if between two launches, each of which imports the file anew."""
    Path(path).write_text(Path(path).read_text().replace(old, new))
    for name in [name for name in sys.modules if name.startswith("_es_mpi_user_")]:
        if Path(sys.modules[name].__file__).parent == Path.cwd():
            del sys.modules[name]
    shutil.rmtree("__pycache__", ignore_errors=True)


def train(**more):
    """The calls that it made."""
    before = Path("calls.txt").stat().st_size if Path("calls.txt").exists() else 0
    es_mpi.train({"problem.function": "own.py:f"} | FEW, "out", more)
    return Path("calls.txt").stat().st_size - before


@pytest.fixture
def objective():
    Path("own.py").write_text(OBJECTIVE)
    Path("data.txt").write_text("3")


@pytest.fixture(params=["quick", "slow"])
def pace(request, monkeypatch):
    monkeypatch.setattr(unchanged, "QUICK_SECONDS", {"quick": np.inf, "slow": 0.0}[request.param])
    return request.param


def test_other_arguments_are_refused_with_a_way_on_that_works(pace):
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
def test_edited_code_or_data_is_refused_after_one_call(objective, pace, path, old, new, more):
    calls = train()
    edit(path, old, new)
    with pytest.raises(es_mpi.InputError, match=f"{path} changed"):
        train(**more)
    assert Path("calls.txt").stat().st_size == calls + 1


def test_slow_calls_are_repeated_only_after_an_edit_and_a_comment_resumes(objective, pace):
    Path("calls.txt").write_text("a file that the function writes is no input")
    train()
    assert train() == {"quick": 1, "slow": 0}[pace]
    edit("own.py", "def f", "# a comment\ndef f")
    assert train() == 1
    train(**MORE)
    assert train(**MORE) == {"quick": 1, "slow": 0}[pace]


def test_a_sweep_does_not_pass_over_a_finished_run_whose_file_has_changed(objective):
    es_mpi.train("own.py:f", "runs/a", FEW)
    assert not unfinished_runs("own.py:f", {"a": FEW}, Path("runs"))
    edit("own.py", "** 2", "** 4")
    assert unfinished_runs("own.py:f", {"a": FEW}, Path("runs")).keys() == {"a"}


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


def test_an_edited_reward_is_refused_and_on_another_cpu_only_beyond_the_noise(monkeypatch):
    Path("env.py").write_text(ENVIRONMENT)
    settings = {"search.directions": 2, "stop.generations": 1}
    es_mpi.train("env.py:Pays", "out", settings)
    edit("env.py", "100 +", "100.1 +")
    with pytest.raises(es_mpi.InputError, match=r"env\.py changed"):
        es_mpi.train("env.py:Pays", "out", MORE)
    monkeypatch.setattr(machines, "cpu", lambda: "another")
    log = es_mpi.train("env.py:Pays", "out", MORE).log
    assert (log.length, log.attributes["repeatable"], log.launches[-1]["cpu"]) == (5, False, "another")
    edit("env.py", "100.1 +", "3.2 +")
    with pytest.raises(es_mpi.InputError, match="has changed"):
        es_mpi.train("env.py:Pays", "out", MORE)


@pytest.mark.slow
def test_an_edited_model_is_refused(pace):
    shutil.copy(Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml", "model.xml")
    settings = {"problem.kwargs.xml_file": "model.xml", "problem.engine": "gymnasium", "stop.generations": 1}
    settings |= {"search.directions": 2, "eval.episodes": 1}
    es_mpi.train("Hopper-v5", "out", settings)
    edit("model.xml", "<worldbody>", '<option gravity="0 0 -3"/><worldbody>')
    with pytest.raises(es_mpi.InputError, match=r"model\.xml changed"):
        es_mpi.train("Hopper-v5", "out", settings)


@pytest.mark.parametrize(("value", "kept"), [("x.sum()", True), ("2 * x.sum()", False)])
def test_calls_of_an_unfinished_first_generation_outlast_a_fix_but_not_a_change(value, kept):
    crashing = "import os\ndef f(x):\n    open('calls.txt', 'a').write('.')\n"
    Path("own.py").write_text(f"{crashing}    assert os.path.getsize('calls.txt') < 5\n    return x.sum()")
    with pytest.raises(AssertionError):
        train()
    edit("own.py", "    assert os.path.getsize('calls.txt') < 5\n    return x.sum()", f"    return {value}")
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
def test_a_change_is_noticed_in_a_worker_process_too(objective, pace):
    skip = {"problem.on_error": "skip"}
    train(**skip)
    assert train() == {"quick": 1, "slow": 0}[pace]
    edit("own.py", "** 2", "** 4")
    with pytest.raises(es_mpi.InputError, match=r"own\.py changed"):
        train()


@pytest.mark.slow
def test_an_edited_program_is_refused_and_its_best_call_is_left_alone(pace):
    Path("model.sh").write_text('echo "$1"\n')
    settings = {
        "problem.command": ["sh", "model.sh", "{a}"],
        "problem.parameters.a": {"lower": 0, "upper": 1},
    }
    es_mpi.train(settings, "out", {"stop.generations": 1})
    before = contents("out")
    edit("model.sh", '"$1"', "99")
    with pytest.raises(es_mpi.InputError, match=r"model\.sh changed.*now gives 99"):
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
