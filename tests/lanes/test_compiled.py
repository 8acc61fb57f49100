from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.core import InputError, moments
from es_mpi.policies.policy import Policy
from es_mpi.runs import build
from tests.support import FIXTURES, assert_same_run, cli, read

COMMON = {
    "forward_reward_weight": 2,
    "ctrl_cost_weight": 0.37,
    "reset_noise_scale": 0.02,
    "exclude_current_positions_from_observation": False,
    "frame_skip": 3,
    "max_episode_steps": 300,
}
FALLING = {"healthy_reward": 0.25, "healthy_z_range": [0.5, 1.9], "healthy_angle_range": [-0.7, 0.9]}
CASES = [
    *((env, {}) for env in ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Swimmer-v5")),
    ("HalfCheetah-v5", COMMON),
    ("Swimmer-v5", COMMON),
    ("Hopper-v5", COMMON | FALLING),
    ("Walker2d-v5", COMMON | FALLING),
    ("Hopper-v5", {"healthy_state_range": [-2, 2]}),
    ("Hopper-v5", {"terminate_when_unhealthy": False, "max_episode_steps": 2100}),
    (
        "Walker2d-v5",
        {"terminate_when_unhealthy": False, "xml_file": "walker2d.xml", "max_episode_steps": 200},
    ),
]
POLICIES = [{}, {"policy.hidden": [8, 8], "policy.bins": 5}]


def problem_for(env, overrides):
    config = resolve(env, {"problem.engine": "compiled"} | overrides)
    return build.choose_engine(config, build.build_problem(config))


def in_gymnasium(env, kwargs, act, seed):
    """The reference: the return and observations of a loop that knows nothing of either engine."""
    env = gymnasium.make(env, **kwargs)
    (observation, _), total, seen, over = env.reset(seed=seed), 0.0, [], False
    while not over:
        seen.append(observation)
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        total, over = total + reward, terminated or truncated
    return total, np.array(seen)


@pytest.mark.parametrize("policy", POLICIES, ids=["linear", "binned-mlp"])
@pytest.mark.parametrize(("env", "kwargs"), CASES, ids=lambda case: str(case)[:24])
def test_compiled_episodes_match_gymnasium(env, kwargs, policy):
    problem = problem_for(env, {"problem.kwargs": kwargs, **policy})
    assert problem.engine == "compiled"
    for seed, scale in enumerate([0.02, 0.5]):
        random = np.random.default_rng(seed)
        params = scale * random.normal(size=problem.dim)
        normalizer = random.uniform(0.1, 1, (2, problem.normalized))
        seen = moments.empty(problem.architecture.inputs)
        episode = problem.rollout(params, normalizer, seed, seen)
        total, observations = in_gymnasium(
            env, kwargs, Policy(problem.architecture, params, normalizer), seed
        )
        assert episode == (pytest.approx(total, abs=1e-9, rel=0), len(observations), False)
        np.testing.assert_allclose(moments.unpack(seen)[1], observations.mean(axis=0), atol=1e-9)


@pytest.mark.parametrize("env", ["HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Swimmer-v5"])
@pytest.mark.slow
def test_both_engines_train_the_same_run_under_mpirun(env):
    small = ["search.directions=4", "search.top=2", "stop.generations=2", "eval.episodes=1"]
    for engine in ("compiled", "gymnasium"):
        changed = ["problem.kwargs.ctrl_cost_weight=0.05"] * (env in ("Hopper-v5", "Swimmer-v5"))
        result = cli("train", env, *small, *changed, f"problem.engine={engine}", "--out", engine, ranks=2)
        assert f"{engine} engine" in result.stdout
        assert result.stderr == ""
    only_in_info = tuple(f"metrics/{name}_" for name in ("x", "y", "z", "distance"))
    assert_same_run("compiled", "gymnasium", but=only_in_info)
    assert sorted(path.name for path in Path().iterdir()) == ["compiled", "gymnasium"]


def test_mujoco_spends_no_time_timing_itself():
    problem = problem_for("Swimmer-v5", {})
    problem.rollout(np.zeros(problem.dim), np.zeros((2, 0)), 0, cap=5)
    assert problem.env.unwrapped.data.timer[0].duration == 0


def test_the_horizon_caps_an_episode_and_never_extends_it():
    for horizon, steps in ((7, 7), (5000, 1000)):
        problem = problem_for("Swimmer-v5", {"problem.horizon": horizon})
        assert problem.rollout(np.zeros(problem.dim), np.zeros((2, 0)), 0).steps == steps


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (f"{FIXTURES}/environments.py:wrapped_hopper", "ClipReward"),
        ("Hopper-v4", "neither built in nor a MujocoTask"),
        (f"{FIXTURES}/environments.py:Match-v0", "neither built in nor a MujocoTask"),
    ],
)
def test_auto_falls_back_where_compiled_refuses(env, reason):
    problem = problem_for(env, {"problem.engine": "auto"})
    assert problem.engine == "gymnasium"
    assert reason in problem.engine_note
    with pytest.raises(InputError, match=reason):
        problem_for(env, {"problem.engine": "compiled"})


def test_a_task_that_gymnasium_has_changed_is_not_compiled(monkeypatch):
    monkeypatch.setattr(HopperEnv, "control_cost", lambda self, action: 0.5 * np.abs(action).sum())
    assert "trial episode" in problem_for("Hopper-v5", {"problem.engine": "auto"}).engine_note


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_a_simulation_that_blows_up_fails_its_episode_quietly(engine, capfd):
    problem = problem_for("HalfCheetah-v5", {"problem.engine": engine, "policy.normalize": False})
    arguments = np.zeros(problem.dim), np.zeros((2, 0)), 0
    problem.env.unwrapped.init_qvel[:] = 1e11
    blown = problem.rollout(*arguments)
    problem.env.unwrapped.init_qvel[:] = 0
    assert blown.failed
    assert np.isfinite(blown.reward)
    assert not problem.rollout(*arguments).failed
    assert capfd.readouterr() == ("", "")
    assert not list(Path().iterdir())


def test_the_survival_bonus_is_read_from_the_task_and_taken_off_in_training_only():
    small = {"stop.generations": 3, "eval.every": 1, "eval.episodes": 2, "problem.precision": "float64"}
    for bonus in (0, 4):
        es_mpi.train(
            "Hopper-v5", str(bonus), small | {"problem.kwargs.healthy_reward": bonus, "problem.horizon": 8}
        )
    np.testing.assert_allclose(read("4", "params"), read("0", "params"), atol=1e-9)
    for rewards in ("samples/reward", "evaluations/reward"):
        np.testing.assert_allclose(read("4", rewards) - read("0", rewards), 4 * 8, atol=1e-6)


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_an_episode_keeps_nothing_of_the_one_before(engine):
    settings = {"policy.kind": "recurrent", "policy.normalize": False, "problem.engine": engine}
    problem, normalizer = problem_for("Pendulum-v1", settings), np.zeros((2, 0))
    params = 0.3 * np.random.default_rng(0).normal(size=problem.dim)
    total, _ = in_gymnasium("Pendulum-v1", {}, Policy(problem.architecture, params, normalizer), 0)
    assert problem.rollout(np.nan * params, normalizer, 1).failed
    assert problem.rollout(params, normalizer, 0) == (pytest.approx(total, abs=1e-9, rel=0), 200, False)
