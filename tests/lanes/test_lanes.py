"""The simd engine on the built-in tasks."""

import shutil
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

import es_mpi
from es_mpi.config.resolve import resolve
from es_mpi.core import InputError, moments
from es_mpi.lanes import totals
from es_mpi.physics import passive
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.runs.progress import idle_note
from tests.lanes import test_compiled, test_compiled_tasks
from tests.support import ROOT, assert_same_run, cli, read

SAME_STARTS = (
    "Hopper",
    "Walker2d",
    "Swimmer",
    "InvertedPendulum",
    "CartPole",
    "Pendulum",
    "MountainCar",
    "Acrobot",
)
"""The others draw their velocities in another way than Gymnasium."""


def problem_for(env, overrides):
    return test_compiled.problem_for(env, {"problem.engine": "simd"} | overrides)


def evaluate(problem, params, seeds, cap=None, repeats=1):
    """The episodes of a training batch, and the moments of each slot."""
    slots = Slots.scoring(params, from_moments(moments.empty(problem.normalized)), np.asarray(seeds))
    slots.seeds = slots.seeds + 1000 * np.arange(repeats)
    slots.stats_row, slots.cap = np.arange(len(slots)), cap
    slots.observation_stats = np.tile(moments.empty(problem.normalized), (len(slots), 1))
    return problem.evaluate_alone(slots), slots.observation_stats


def assert_like_the_reference(problem, scale=0.1, cap=30, repeats=1):
    params = scale * np.random.default_rng(0).normal(size=(11, problem.dim))
    (ours, our_stats), (theirs, their_stats) = (
        evaluate(each, params, range(11), cap, repeats) for each in (problem, problem.reference)
    )
    assert ours[["steps", "failed"]].tolist() == theirs[["steps", "failed"]].tolist()
    np.testing.assert_allclose(ours["reward"], theirs["reward"], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(our_stats, their_stats, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [case for case in (*test_compiled.CASES, *test_compiled_tasks.CASES) if case[0].startswith(SAME_STARTS)],
    ids=lambda case: str(case)[:24],
)
def test_short_episodes_in_float64_are_mujocos(env, kwargs):
    settings = {"problem.kwargs": kwargs, "problem.precision": "float64", "policy.normalize": True}
    assert_like_the_reference(problem_for(env, settings))


@pytest.mark.parametrize(
    "policy",
    [
        {"kind": "mlp", "hidden": [20, 9], "bins": 4},
        {"kind": "mlp", "hidden": [16], "activation": "relu", "bias": False, "inputs": 7},
        {
            "hidden": [5],
            "mirror": {"swap_inputs": [[2, 5, 2]], "negate_inputs": [2, 9], "negate_outputs": [1]},
        },
        {"kind": "recurrent", "hidden": [17, 3], "activation": "softsign"},
    ],
    ids=str,
)
def test_every_kind_of_policy_acts_as_outside_the_lanes(policy):
    assert_like_the_reference(
        problem_for("Hopper-v5", {"policy": policy, "problem.precision": "float64"}), 0.2, repeats=2
    )


@pytest.mark.parametrize(
    "env",
    [
        *("HalfCheetah-v5", "InvertedDoublePendulum-v5", "Reacher-v5", "Pusher-v5"),
        *(
            pytest.param(f"{env}-v5", marks=pytest.mark.slow)
            for env in ("Ant", "Humanoid", "HumanoidStandup")
        ),
    ],
)
def test_episodes_start_as_gymnasiums_do_in_distribution(env):
    problem = problem_for(env, {"policy.normalize": True})
    (_, ours), (_, theirs) = (
        evaluate(each, np.zeros(problem.dim), range(800), 1) for each in (problem, problem.reference)
    )
    ours, theirs = (stats[:, 1 : 1 + problem.normalized] for stats in (ours, theirs))
    spread = theirs.std(axis=0)
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 0.25 * spread + 1e-5).all()
    np.testing.assert_allclose(ours.std(axis=0), spread, rtol=0.2, atol=1e-5)


@pytest.mark.parametrize(
    "env", ["Hopper-v5", "Pusher-v5", pytest.param("Humanoid-v5", marks=pytest.mark.slow)]
)
def test_an_episode_has_the_same_bits_in_any_lane_at_any_width_beside_any_other(env, monkeypatch):
    settings = {"policy": {"kind": "recurrent", "hidden": [4], "inputs": 11}, "problem.horizon": 100}
    problem = problem_for(env, settings)
    params, seeds = np.random.default_rng(0).normal(size=(40, problem.dim)), np.arange(40)
    params[3] = np.nan
    expected = evaluate(problem, params, seeds)
    assert expected[0]["failed"].tolist() == (seeds == 3).tolist()

    order = np.random.default_rng(1).permutation(40)[:23]
    monkeypatch.setenv("ES_MPI_VECTOR_BITS", "128")
    narrow = problem_for(env, settings)
    assert narrow.stages.vector.lanes == 4 < problem.stages.vector.lanes
    assert narrow.batch_size(40, 8, False) == problem.batch_size(40, 8, False)
    for engine, chosen in ((problem, order), (problem, order[:1]), (narrow, order)):
        for ours, whole in zip(evaluate(engine, params[chosen], seeds[chosen]), expected, strict=True):
            assert ours.tobytes() == whole[chosen].tobytes()


@pytest.mark.parametrize(
    ("env", "settings", "scale"),
    [
        ("Hopper-v5", {"policy.kind": "recurrent", "policy.hidden": [4], "problem.horizon": 200}, 0.03),
        (f"{ROOT}/tests/fixtures/robots.py:Restless", {"policy.hidden": [4]}, 0.3),
    ],
    ids=["Hopper", "a task with state, noise and a randomized model"],
)
def test_episodes_that_take_turns_in_the_lanes_have_the_bits_of_those_run_alone(env, settings, scale):
    problem = problem_for(env, settings)
    params = scale * np.random.default_rng(0).normal(size=(90, problem.dim))
    together = evaluate(problem, params, range(90))
    assert problem.lanes.bench.steps.any(), "some must have waited"
    alone = zip(*(evaluate(problem, params[k : k + 1], [k]) for k in range(90)), strict=True)
    assert [each.tobytes() for each in together] == [np.concatenate(each).tobytes() for each in alone]


def own_xml(name, old, new):
    shutil.copy(Path(gymnasium.__file__).parent / f"envs/mujoco/assets/{name}.xml", "mine.xml")
    text = Path("mine.xml").read_text()
    assert old in text
    Path("mine.xml").write_text(text.replace(old, new))
    return {"problem.kwargs.xml_file": "./mine.xml"}


def test_a_simulation_that_blows_up_fails_alone():
    problem = problem_for("HalfCheetah-v5", {})
    calm = 0.01 * np.random.default_rng(0).normal(size=(6, problem.dim))
    expected, _ = evaluate(problem, calm, range(6), 50)
    starts = problem._task.starts

    def one_wild_start(seeds, training_steps):
        numbers, ordinary = starts(seeds)
        numbers[seeds == 2, 3:9] = 1e9
        return numbers, ordinary

    problem._task.starts = one_wild_start
    episodes, stats = evaluate(problem, calm, range(6), 50)
    assert episodes["failed"].tolist() == [0, 0, 1, 0, 0, 0]
    assert not stats[2].any()
    assert np.delete(episodes, 2).tobytes() == np.delete(expected, 2).tobytes()


@pytest.mark.slow
def test_a_run_is_the_same_on_any_ranks_at_any_width_and_across_a_resume():
    small = ["Hopper-v5", "search.directions=24", "search.top=8", "eval.every=2", "eval.episodes=3"]
    assert "simd engine" in cli("train", *small, "stop.generations=6", "--out", "whole").stdout
    cli("train", *small, "stop.generations=6", "--out", "three", ranks=3, env={"ES_MPI_VECTOR_BITS": "128"})
    assert_same_run("whole", "three")
    for generations, ranks in ((3, 2), (6, 0)):
        cli("train", *small, f"stop.generations={generations}", "--out", "parts", ranks=ranks)
    assert read("parts", "samples/reward").tobytes() == read("whole", "samples/reward").tobytes()
    assert read("parts", "params").tobytes() == read("whole", "params").tobytes()


def test_the_best_score_is_measured_in_mujoco_and_reward_terms_are_logged():
    es_mpi.train("Hopper-v5", "run", {"stop.generations": 4, "eval.every": 2, "eval.episodes": 4})
    judged = read("run", "confirmations/judged").astype(bool)
    assert read("run", "best/reward") in read("run", "confirmations/mean")[judged]
    terms = sum(read("run", f"metrics/reward_{name}") for name in ("forward", "ctrl", "survive"))
    np.testing.assert_allclose(terms, read("run", "evaluations/reward"), rtol=1e-4)


def test_a_model_with_adhesion_is_stepped_whole_by_mujoco():
    sticky = own_xml("half_cheetah", 'name="torso" size="0.046"', 'name="torso" size="0.046" adhesion="200"')
    problem = problem_for("HalfCheetah-v5", sticky | {"problem.engine": "auto"})
    assert problem.engine == "compiled"
    assert "adhesion" in problem.engine_note
    params = np.random.default_rng(0).normal(size=problem.dim)
    normalizer = from_moments(moments.empty(problem.normalized))
    test_compiled_tasks.assert_matches(
        "HalfCheetah-v5", {"xml_file": "./mine.xml"}, problem, params, normalizer, 0
    )
    with pytest.raises(InputError, match=r"simd is not possible: the geom torso has adhesion"):
        problem_for("HalfCheetah-v5", sticky)


def test_physics_that_differs_from_mujocos_is_caught_at_start_up(monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").resolve()))
    monkeypatch.setattr(passive, "_springs", lambda kinematics: 0.0)
    problem = problem_for("HalfCheetah-v5", {"problem.engine": "auto"})
    assert (problem.engine, problem.engine_note[:16]) == ("compiled", "in a trial, qvel")


@pytest.mark.parametrize(("bits", "filled", "directions"), [("512", 1, 24), ("256", 2, 12)])
def test_ranks_that_the_population_cannot_fill_are_told_of(monkeypatch, bits, filled, directions):
    monkeypatch.setenv("ES_MPI_VECTOR_BITS", bits)
    note = idle_note(resolve("Hopper-v5", {"search.directions": 8}), 36, 3, "simd")
    assert f"fills only {filled} of the 3 ranks. A run with search.directions={directions} " in note
    assert not idle_note(resolve("Hopper-v5", {"search.directions": directions}), 36, 3, "simd")


@pytest.mark.parametrize(
    "env", ["HalfCheetah-v5", *(pytest.param(f"{x}-v5", marks=pytest.mark.slow) for x in ("Ant", "Humanoid"))]
)
def test_twenty_steps_in_float64_are_mujocos_from_the_lanes_own_start(env):
    """A hundred time steps, through the first contacts, with nothing reloaded."""
    problem, theirs = problem_for(env, {"problem.precision": "float64"}), gymnasium.make(env).unwrapped
    options = theirs.model.opt
    options.solver, options.iterations, options.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, 100, 0
    ports, kernels, random = problem.stages.ports, problem.stages.kernels, np.random.default_rng(0)
    lanes = problem.stages.vector.lanes
    actions = random.uniform(-1, 1, (20, theirs.model.nu, lanes)) * theirs.action_space.high[:, None]
    ports["start"][:], ports["busy"][:], ports["moving"][:] = random.random(ports["start"].shape), 1, 0
    ports["totals"][:], steps = 0, []
    kernels["begin"]()
    for action in (0 * actions[0], *actions.astype(np.float32)):
        ports["action"][:] = action
        for name in ("prepare", "physics", "finish"):
            kernels[name]()
        steps.append({name: ports[name].copy() for name in ("qpos", "qvel", "observation", "totals")})

    for lane in range(lanes):
        theirs.reset(seed=0)
        theirs.set_state(steps[0]["qpos"][:, lane], steps[0]["qvel"][:, lane])
        total, contacts = 0.0, 0
        for action, ours in zip(actions.astype(np.float32), steps[1:], strict=True):
            observation, reward, terminated, _, _ = theirs.step(action[:, lane])
            total, contacts = total + float(reward), contacts + theirs.data.ncon
            np.testing.assert_allclose(ours["observation"][:, lane], observation, rtol=1e-6, atol=1e-6)
            assert ours["totals"][totals.RETURN, lane] == pytest.approx(total, rel=1e-6, abs=1e-5)
            assert ours["totals"][totals.TERMINATED, lane] == terminated
        assert contacts
