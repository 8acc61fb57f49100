"""`policy.kind = file.py:make`."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import es_mpi
from es_mpi.core import InputError
from tests.analysis.helpers import command
from tests.fixtures import own_policies
from tests.support import FIXTURES, ROOT, assert_same_run, cli, execute

MAKERS = FIXTURES / "own_policies.py"
OBSERVATIONS = np.random.default_rng(0).normal(size=(5, 3))
PAGE = (ROOT / "docs/export.md").read_text(encoding="utf-8")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def train(folder, maker, **settings):
    """On Pendulum, with 3 inputs and an action from −2 to 2. In a keyword, __ stands for a dot."""
    brief = {
        "problem": {"env": "Pendulum-v1", "horizon": 10},
        "policy": {"kind": f"{MAKERS}:{maker}" if isinstance(maker, str) and ":" not in maker else maker},
        "search": {"directions": 3, "sampler": "coordinate"},
        "eval": {"episodes": 2},
        "stop": {"generations": 2},
    }
    return es_mpi.train(brief, folder, {key.replace("__", "."): value for key, value in settings.items()})


def actions(run, which):
    policy = run.policy(which)
    return np.array([policy(observation) for observation in OBSERVATIONS])


def test_a_numpy_function_gets_normalized_observations_and_its_outputs_span_the_actions():
    def make(inputs, outputs):
        return np.full(inputs * outputs, 0.1), lambda params, observation: observation @ params

    train("out", make, stop__generations=1)
    Path("mine.py").write_text("def make(inputs, outputs):\n    return [0.1] * 3, lambda w, x: x @ w\n")
    run = train("module", "mine:make", stop__generations=1)
    assert_same_run("out", "module")
    count, *moments = run.snapshot("last").moments
    normalized = (OBSERVATIONS - moments[:3]) / np.sqrt(np.array(moments[3:]) / count)
    assert not np.array_equal(run.params(), run.params(0))
    np.testing.assert_allclose(
        actions(run, "last")[:, 0], np.clip(2 * normalized @ run.params(), -2, 2), 1e-6
    )


@pytest.mark.parametrize("maker", ["features", pytest.param("partly_frozen", marks=pytest.mark.slow)])
def test_the_seed_decides_the_start_and_a_warm_start_keeps_what_was_not_trained(maker):
    if maker == "partly_frozen":
        pytest.importorskip("torch")
    own_stream = np.random.get_state()[1].copy()  # noqa: NPY002
    first, other = train("first", maker), train("other", maker, seed=1, stop__generations=0)
    assert np.array_equal(np.random.get_state()[1], own_stream)  # noqa: NPY002
    assert not np.array_equal(first.params(0), other.params(0))
    train("resumed", maker, stop__generations=0)
    train("resumed", maker)
    assert_same_run("first", "resumed")
    command("export", "first", "--which", "last", "--policy", "policy.npz")
    for number, source in enumerate(["first:last", "policy.npz"]):
        warm = train(f"warm{number}", maker, seed=1, warm_start=source, stop__generations=0)
        assert np.array_equal(actions(warm, 0), actions(first, "last"))


def test_loading_a_log_runs_no_code_and_eval_finds_code_that_has_moved():
    shutil.copy(MAKERS, "here.py")
    train("out", "here.py:features")
    score = command("eval", "out", "--json")
    Path("here.py").rename("there.py")
    run = es_mpi.load("out")
    assert run.params(1).shape == (6,)
    command("verify", "out")
    with pytest.raises(InputError, match=r"policy.kind: no such file: .*here.py"):
        run.policy()
    assert command("eval", "out", "policy.kind=there.py:features", "--json") == score


@pytest.mark.slow
def test_the_engine_says_why_it_steps_through_gymnasium_and_pytorch_stays_unloaded():
    words = ["train", "CartPole-v1", f"policy.kind={MAKERS}:features", "stop.generations=1", "--out", "out"]
    result = execute([sys.executable, "-X", "importtime", "-m", "es_mpi", *words])
    assert "gymnasium engine (a policy of your own runs in Python)" in result.stdout
    assert "gymnasium" in result.stderr
    assert " torch" not in result.stderr


@pytest.mark.parametrize(
    ("maker", "settings", "message"),
    [
        ("unseeded", {}, "two calls made different policies"),
        ("noisy", {}, "must draw no random numbers"),
        ("too_wide", {}, r"outputs have shape \(2,\), and the actions need 1"),
        ("matrix_start", {}, r"shape \(3, 1\), and must be a flat vector"),
        ("only_a_function", {}, "Return a torch.nn.Module, or a pair"),
        ("no_return", {}, "outputs are None"),
        ("raising", {}, r"IndexError: .*own_policies.py, line"),
        ("featurse", {}, r"did you mean features"),
        ("features", {"policy__hidden": [4]}, "policy.hidden does not apply"),
        ("features", {"policy__activation": "relu"}, "policy.activation is only for mlp and recurrent"),
        ("features", {"problem__engine": "compiled"}, "not possible: a policy of your own"),
    ],
)
def test_a_policy_that_cannot_be_trained_is_refused_with_nothing_written(maker, settings, message):
    with pytest.raises(InputError, match=message):
        train("out", maker, **settings)
    assert not Path("out").exists()


@pytest.mark.slow
def test_only_tensors_that_require_a_gradient_are_trained_and_the_export_acts_as_the_policy(torch):
    run = train("out", "partly_frozen", stop__generations=3)
    assert run.params().shape == (5 + 5 + 5 + 1,)  # BatchNorm's gain and shift, and the last layer
    command("export", "out", "--generation", 0, "--policy", "start.pt")
    command("export", "out", "--which", "last", "--policy", "policy.pt")
    start, end = (torch.load(name, weights_only=True)["state_dict"] for name in ("start.pt", "policy.pt"))
    changed = [key for key in start if not torch.equal(start[key], end[key])]
    assert changed
    assert set(changed) <= {"1.weight", "1.bias", "4.weight", "4.bias"}

    scope = {"make": own_policies.partly_frozen}
    exec(next(code for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if "torch" in code), scope)
    np.testing.assert_allclose(list(map(scope["act"], OBSERVATIONS)), actions(run, "last"), atol=1e-6)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("maker", ["through_a_lambda", "scripted", "traced", "weight_normed", "parametrized"])
def test_a_module_that_is_hard_to_copy_trains_every_layer_and_exports_its_own_actions(torch, maker):
    run = train("out", maker, search__sampler="orthogonal")
    command("export", "out", "--which", "last", "--policy", "policy.pt")
    scope = {"make": getattr(own_policies, maker)}
    exec(next(code for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL) if "torch" in code), scope)
    expected = actions(run, "last")
    assert (abs(expected) < 2).any()
    np.testing.assert_allclose(list(map(scope["act"], OBSERVATIONS)), expected, atol=1e-6)


@pytest.mark.slow
def test_a_module_made_beforehand_is_left_as_it_was(torch):
    module = own_policies.partly_frozen(3, 1)
    before = {key: each.clone() for key, each in module.state_dict().items()}
    train("out", lambda inputs, outputs: module)
    assert all(torch.equal(before[key], each) for key, each in module.state_dict().items())
    indirect = own_policies.through_a_lambda(3, 1)
    with pytest.raises(InputError, match="must make new layers"):
        train("other", lambda inputs, outputs: indirect)


def test_a_policy_of_the_main_script_is_found_when_that_script_runs_again(monkeypatch):
    def make(inputs, outputs):
        return [0.1] * 3, lambda w, x: x @ w

    make.__module__ = "__main__"
    expected = actions(train("out", make), "last")
    Path("out").rename("moved")
    with pytest.raises(InputError, match="was an object in the script"):
        es_mpi.load("moved").policy()
    monkeypatch.setattr(sys.modules["__main__"], "make", make, raising=False)
    assert np.array_equal(actions(es_mpi.load("moved"), "last"), expected)


def test_each_run_finds_the_lambda_that_it_was_trained_with():
    for sign in (1, -1):
        train(f"out{sign}", lambda *sizes, s=sign: ([0.1] * 3, lambda w, x: s * w[0]), stop__generations=0)
    assert [es_mpi.load(f"out{sign}").policy()(np.zeros(3))[0] for sign in (1, -1)] == pytest.approx(
        [0.2, -0.2]
    )


@pytest.mark.slow
def test_what_a_module_remembers_lasts_for_one_episode(torch):
    run = train("out", "remembering", stop__generations=0)
    expected = np.clip(2 * OBSERVATIONS.sum(axis=1).cumsum(), -2, 2)
    one, other = run.policy(0), run.policy(0)
    for _ in range(2):
        both = [(one(observation)[0], other(observation)[0]) for observation in OBSERVATIONS]
        np.testing.assert_allclose(both, np.column_stack([expected, expected]), rtol=1e-6)
        one.reset()
        other.reset()


@pytest.mark.slow
def test_a_pytorch_module_solves_cartpole_bitwise_the_same_on_one_and_two_ranks(torch):
    words = [
        "train",
        "ars/CartPole-v1",
        f"policy.kind={ROOT}/examples/own_policy.py:network",
        "search.sigma=0.1",
    ]
    for ranks in (1, 2):
        cli(
            *words, "stop.reward=500", "stop.generations=200", "eval.episodes=10", "--out", ranks, ranks=ranks
        )
    assert_same_run("1", "2")
    fresh = command("eval", "2", "--episodes", 20, "--json")
    assert float(re.search(r'"mean": ([\d.]+)', fresh)[1]) >= 475  # Gymnasium's threshold
