"""Every compiled task against Gymnasium, over whole episodes."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from es_mpi.core import moments
from es_mpi.policies.policy import Policy
from es_mpi.tasks.table import TASKS
from tests.lanes.test_compiled import CASES as PLANAR
from tests.lanes.test_compiled import in_gymnasium, problem_for

BODY = {"frame_skip": 3, "ctrl_cost_weight": 0.3, "exclude_current_positions_from_observation": False}
UPRIGHT = {"forward_reward_weight": 3, "healthy_reward": 0.5, "terminate_when_unhealthy": False}
SHORT = {"max_episode_steps": 120}
CHANGED = {
    "Ant-v5": BODY
    | UPRIGHT
    | SHORT
    | {"contact_force_range": [-0.5, 3], "main_body": 2, "healthy_z_range": [0.5, 0.7]},
    "Humanoid-v5": BODY
    | UPRIGHT
    | SHORT
    | {"contact_cost_range": [0.01, 0.1], "include_cvel_in_observation": False},
    "HumanoidStandup-v5": BODY
    | SHORT
    | {"impact_cost_range": [0, 0.05], "include_cinert_in_observation": False},
    "InvertedPendulum-v5": {"frame_skip": 1, "reset_noise_scale": 0.001},
    "InvertedDoublePendulum-v5": {"frame_skip": 1, "healthy_reward": 3},
    "Reacher-v5": {"frame_skip": 3, "reward_dist_weight": 2, "reward_control_weight": 0.3},
    "Pusher-v5": {"reward_near_weight": 0.9, "reward_dist_weight": 2, "reward_control_weight": 0.3},
    "CartPole-v1": {"sutton_barto_reward": True},
    "Pendulum-v1": {"g": 3.7, "max_episode_steps": 900},
    "Acrobot-v1": {"max_episode_steps": 150},
    "MountainCar-v0": {"goal_velocity": 0.02, "max_episode_steps": 600},
    "MountainCarContinuous-v0": {"goal_velocity": 0.03},
}
CASES = [
    *((env, {}) for env in CHANGED),
    *CHANGED.items(),
    ("Ant-v5", SHORT | {"include_cfrc_ext_in_observation": False}),
]


def assert_matches(env, kwargs, problem, params, normalizer, seed):
    seen, expected = (moments.empty(problem.architecture.inputs) for _ in range(2))
    episode = problem.rollout(params, normalizer, seed, seen)
    total, observations = in_gymnasium(env, kwargs, Policy(problem.architecture, params, normalizer), seed)
    for observation in observations.astype(float):
        moments.observe(expected, observation)
    assert episode == (pytest.approx(total, abs=1e-9, rel=0), len(observations), False)
    assert np.array_equal(seen, expected)
    return episode


def test_every_compiled_task_has_a_case():
    entries = {gymnasium.spec(env).entry_point.replace(":", ".") for env, _ in (*CASES, *PLANAR)}
    assert {f"gymnasium.envs.{task}" for task in TASKS} == entries


@pytest.mark.parametrize(("env", "kwargs"), CASES, ids=lambda case: str(case)[:26])
def test_compiled_episodes_match_gymnasium(env, kwargs):
    for seed, (hidden, scale) in enumerate([([], 0.05), ([8], 1.0)]):
        policy = {"kind": "mlp" if hidden else "linear", "hidden": hidden, "normalize": True}
        problem = problem_for(env, {"problem.kwargs": kwargs, "policy": policy, "problem.engine": "compiled"})
        random = np.random.default_rng(seed)
        normalizer = random.uniform(0.1, 1, (2, problem.normalized))
        assert_matches(env, kwargs, problem, scale * random.normal(size=problem.dim), normalizer, seed)


@pytest.mark.parametrize("goal_velocity", [0, 0.03])
@pytest.mark.parametrize(
    ("env", "weights"), [("MountainCar-v0", [0, 0, 0, -1, 0, 1]), ("MountainCarContinuous-v0", [0, 300])]
)
def test_a_car_that_hits_the_wall_and_arrives_matches_gymnasium(env, weights, goal_velocity):
    kwargs, plain = {"goal_velocity": goal_velocity}, {"kind": "linear", "bias": False, "normalize": False}
    problem = problem_for(env, {"problem.kwargs": kwargs, "policy": plain})
    played = [
        assert_matches(env, kwargs, problem, np.array(weights, float), np.zeros((2, 0)), s) for s in range(8)
    ]
    assert min(episode.steps for episode in played) < problem.horizon


def test_an_acrobot_that_swings_over_matches_gymnasium():
    problem = problem_for("Acrobot-v1", {"policy": {"kind": "linear", "bias": False, "normalize": False}})
    pumping = np.zeros((6, 3))
    pumping[5] = [-1, 0, 1]
    played = [
        assert_matches("Acrobot-v1", {}, problem, pumping.ravel(), np.zeros((2, 0)), s) for s in range(20)
    ]
    assert min(episode.steps for episode in played) < problem.horizon


def test_a_users_own_model_stays_compiled():
    shutil.copy(Path(gymnasium.__file__).parent / "envs/mujoco/assets/ant.xml", "mine.xml")
    Path("mine.xml").write_text(Path("mine.xml").read_text().replace('gear="150"', 'gear="90"'))
    kwargs = SHORT | {"xml_file": "./mine.xml"}
    problem = problem_for("Ant-v5", {"problem.kwargs": kwargs, "policy.normalize": False})
    assert (problem.engine, problem.env.unwrapped.model.actuator_gear[0, 0]) == ("compiled", 90)
    params = 0.1 * np.random.default_rng(0).normal(size=problem.dim)
    assert_matches("Ant-v5", kwargs, problem, params, np.zeros((2, 0)), 0)
