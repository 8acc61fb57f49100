"""The ONNX model and the C header, run by onnxruntime and a C compiler, act as `run.policy()`."""

import ctypes
import re
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces

import es_mpi
from es_mpi.policies.activation import ACTIVATIONS
from tests.analysis.helpers import command, edit, train
from tests.analysis.test_export import ONNX_RECIPE, PAGE, PICTURES, components
from tests.support import FIXTURES, execute

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wdouble-promotion", "-Werror"]
BOX = spaces.Box(-1, 1, (5,))
EVERY_ACTION = spaces.Dict(
    bounded=spaces.Box(np.array([-1, 0.1]), np.array([3, 0.3]), dtype=np.float64),
    open=spaces.Box(np.float32([-np.inf, 5, -np.inf]), np.float32([np.inf, np.inf, 2])),
    whole=spaces.Box(-3, 4, (2,), np.int32),
    rest=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 5]), spaces.MultiBinary(2)]),
)
MIRROR = {"swap_inputs": [[0, 1]], "negate_inputs": [2], "swap_outputs": [[0, 1]], "negate_outputs": [2]}
CASES = {
    "linear": (BOX, EVERY_ACTION, {}),
    "bare": (BOX, spaces.Discrete(4), {"normalize": False, "bias": False}),
    **{name: (BOX, BOX, {"hidden": [7, 3], "activation": name}) for name in ACTIVATIONS},
    "recurrent": (spaces.Box(0, 9, (2, 3)), EVERY_ACTION, {"kind": "recurrent", "hidden": [4, 3]}),
    "inputs": (BOX, BOX, {"kind": "recurrent", "inputs": 3, "bias": False, "activation": "softsign"}),
    "bins": (
        spaces.Dict(a=BOX, b=spaces.Discrete(3)),
        spaces.Tuple([BOX, spaces.MultiBinary(2)]),
        {"bins": 4},
    ),
    "mirror": (BOX, BOX, {"hidden": [5], "inputs": 4, "mirror": MIRROR}),
    "far from 0": (spaces.Box(1000, 1000.05, (3,)), BOX, {}),
}


class Random(gymnasium.Env):
    def __init__(self, case):
        self.observation_space, self.action_space, _ = CASES[case]

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def by_onnx(observations):
    onnx.checker.check_model("policy.onnx", full_check=True)
    session = onnxruntime.InferenceSession("policy.onnx")
    given, *memory = session.get_inputs()
    observations = observations.reshape(-1, *given.shape[1:])
    if not memory:
        return session.run(["action"], {"observation": observations})[0]
    state, actions = np.zeros((2, memory[0].shape[1]), np.float32), []
    for pair in np.stack([observations, observations[::-1]], axis=1):
        action, state = session.run(["action", "next_state"], {"observation": pair, "state": state})
        actions.append(action[0])
    return np.array(actions)


def by_c(observations, size):
    Path("use.c").write_text("""
#include "my policy.h"
void run(const float *observations, float *actions, int steps) {
#if MY_POLICY_STATE
    float state[MY_POLICY_STATE] = {0};
#define STATE state,
#else
#define STATE
#endif
    for (int t = 0; t < steps; t++)
        my_policy_act(observations + t * MY_POLICY_OBSERVATIONS, STATE actions + t * MY_POLICY_ACTIONS);
}
""")
    compiler = shutil.which("cc") or pytest.skip("no C compiler")
    execute(
        [compiler, "-std=c99", "-O2", *STRICT, "-shared", "-fPIC", "-Wl,-z,defs", "use.c", "-o", "use.so"]
    )
    actions = np.zeros((len(observations), size), np.float32)
    ctypes.CDLL(str(Path("use.so").absolute())).run(observations.ctypes, actions.ctypes, len(observations))
    return actions


@pytest.mark.parametrize("case", CASES)
def test_both_exports_act_as_the_policy(case):
    observed, acted, settings = CASES[case]
    brief = {"problem": {"env": Random, "kwargs": {"case": case}, "horizon": 10}, "policy": settings}
    brief |= {"search": {"directions": 2, "sampler": "coordinate"}, "eval": {"every": 0}}
    size = len(es_mpi.train(brief, "out", {"stop.generations": 1}).params())
    edit("out", {"params": np.random.default_rng(0).normal(0, 0.4, size)})
    for name in ("policy.onnx", "my policy.h"):
        command("export", "out", "--which", "last", "--policy", name)

    observed.seed(0)
    observations = [observed.sample() for _ in range(40)]
    if isinstance(observed, spaces.Box):
        observations[5] *= 3
        if "inputs" in settings:
            observations[10][-1] = np.nan  # it is not read
        observations[-1].flat[0] = np.nan
    policy = es_mpi.load("out").policy("last")
    expected = np.array([components(policy(observation)) for observation in observations])
    assert np.ptp(expected, axis=0).min() > 0
    flat = np.array([spaces.flatten(observed, each) for each in observations], np.float32)
    for actions in (by_onnx(flat), by_c(flat, expected.shape[1])):
        np.testing.assert_allclose(actions, expected, rtol=1e-5, atol=1e-5)
        if acted is EVERY_ACTION:
            assert all(acted["bounded"].contains(each) for each in actions[:, :2].astype(float))


def test_the_manuals_lines_act_as_the_policy():
    search = {"search.directions": 2, "search.sampler": "coordinate", "problem.horizon": 10}
    run = es_mpi.train("Pendulum-v1", "out", search | {"stop.generations": 2, "eval.every": 0})
    for name in ("policy.onnx", "policy.h"):
        command("export", "out", "--policy", name)
    Path("use.c").write_text(re.search(r"```c\n(.*?)```", PAGE, re.DOTALL)[1])
    execute(
        [
            shutil.which("cc") or pytest.skip("no C compiler"),
            "-nostdlib",
            "-shared",
            "-fPIC",
            "use.c",
            "-o",
            "use.so",
        ]
    )
    observation, action, scope = np.float32([0.6, 0.8, -1]), np.zeros(1, np.float32), {}
    ctypes.CDLL(str(Path("use.so").absolute())).control(observation.ctypes, action.ctypes)
    exec(ONNX_RECIPE, scope)
    assert action != 0
    np.testing.assert_allclose(
        [action, scope["act"](observation)], [run.policy()(observation)] * 2, rtol=1e-5
    )


@pytest.mark.parametrize("name", ["policy.onnx", "policy.h"])
@pytest.mark.parametrize(
    ("env", "kind", "message"),
    [
        (None, None, "a function has no policy"),
        pytest.param(f"{PICTURES}:Camera", "conv", "this one is conv", marks=pytest.mark.slow),
        ("Pendulum-v1", f"{FIXTURES}/own_policies.py:features", "this one is .*:features"),
    ],
)
def test_any_other_policy_is_refused_by_name(env, kind, message, name):
    if env:
        brief = {
            "stop.generations": 0,
            "eval.every": 0,
            "search.sampler": "coordinate",
            "search.directions": 2,
        }
        es_mpi.train(env, "out", brief | {"policy.kind": kind, "problem.horizon": 5})
    else:
        train("out", generations=0, search__sampler="coordinate")
    with pytest.raises(es_mpi.InputError, match=message):
        command("export", "out", "--policy", name)
    assert not Path(name).exists()
