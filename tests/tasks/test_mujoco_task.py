import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from es_mpi.core import InputError
from tests.fixtures import robots
from tests.lanes.test_lanes import assert_like_the_reference
from tests.lanes.test_lanes import problem_for as built
from tests.support import FIXTURES, assert_same_run, cli, read


def problem_for(task, overrides=None):
    return built(f"{FIXTURES}/robots.py:{task}", {"problem.precision": "float64"} | (overrides or {}))


@pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec)")
@pytest.mark.parametrize("task", [robots.Pogo, robots.Randomized])
def test_it_passes_gymnasiums_checker(task):
    check_env(task(), skip_render_check=True)


def test_an_episode_is_cut_off_at_its_limit_and_actions_span_the_control_range():
    env = robots.Pogo(max_episode_steps=2)
    env.reset(seed=0)
    assert [(env.step([action])[3], env.data.ctrl[0]) for action in (-1, 1)] == [(False, -0.5), (True, 0.7)]


def test_every_episode_starts_from_the_model_as_it_was_loaded():
    env = robots.Randomized()
    masses = []
    for seed in (1, 2, 1):
        env.reset(seed=seed)
        masses.append(env.model.body_mass.copy())
        assert env.model.body("trunk").subtreemass == pytest.approx(masses[-1].sum())
    assert masses[0].tolist() == masses[2].tolist() != masses[1].tolist()


@pytest.mark.parametrize(
    "task", ["Randomized", "Filters", "Lone", pytest.param("WithObstacle", marks=pytest.mark.slow)]
)
def test_episodes_in_lanes_are_those_of_its_own_python(task):
    problem = problem_for(task)
    assert (problem.engine, problem.reference.engine) == ("simd", "gymnasium")
    assert_like_the_reference(problem, scale=0.05)
    assert problem._task.starts(np.arange(100, 120))[1].all(), "some episodes were left to MuJoCo whole"


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("ManyRewards", "term speeds must be one number"),
        ("NoReward", "needs a method reward"),
        ("NoFile", "missing.xml"),
    ],
)
def test_a_mistake_in_a_task_is_named_before_training(task, cause):
    with pytest.raises(InputError, match=cause):
        problem_for(task, {"problem.engine": "auto"})


@pytest.mark.slow
def test_training_is_the_same_on_any_ranks_and_logs_the_terms():
    small = [
        f"{FIXTURES}/robots.py:Randomized",
        "problem.kwargs.effort=1",
        "stop.generations=3",
        "eval.episodes=2",
    ]
    assert "simd engine" in cli("train", *small, "--out", "one").stdout
    cli("train", *small, "--out", "two", ranks=2, env={"ES_MPI_VECTOR_BITS": "128"})
    assert_same_run("one", "two")
    terms = sum(read("one", f"metrics/reward_{name}") for name in ("track", "near", "smooth", "impact"))
    np.testing.assert_allclose(terms, read("one", "evaluations/reward"), rtol=1e-4)
    assert "reward_track" in cli("eval", "one").stdout


def test_a_film_keeps_real_time_and_shows_a_robot_made_of_collision_shapes():
    text = (FIXTURES / "pogo.xml").read_text().replace("<geom ", '<geom group="3" ')
    Path("hidden.xml").write_text(text)
    env = robots.Pogo(xml_file="hidden.xml")
    env.frame_skip = 5
    env.reset(seed=0)
    assert (env.metadata["render_fps"], env.model.geom_group.max()) == (50, 0)


def test_a_model_of_any_ending_finds_its_parts_beside_itself():
    Path("robot").mkdir()
    shutil.copy(FIXTURES / "pogo.xml", "robot")
    Path("robot/rock.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\n")
    Path("robot/scene.mjcf").write_text(
        '<mujoco><include file="pogo.xml"/><asset><mesh file="rock.obj"/></asset></mujoco>'
    )
    model = robots.Pogo(xml_file="robot/scene.mjcf").model
    assert (model.nq, model.nmesh) == (8, 1)
