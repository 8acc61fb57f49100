import gymnasium
import numpy as np
import pytest

import es_mpi
from benchmarks.targets import DEFAULTS, OTHERS
from es_mpi import presets
from es_mpi.analysis.scoring import evaluate_episodes
from es_mpi.config.resolve import resolve
from es_mpi.core import InputError, score
from es_mpi.tasks.table import TASKS

FOR_TASKS = [name for name in presets.names() if not name.startswith(("atari/", "functions/"))]
SALIMANS = [name for name in FOR_TASKS if name.startswith("openai-es/") and name.endswith("-v5")]
BRIEF = {"stop.generations": 1, "problem.horizon": 5, "eval.episodes": 1, "race": 1}


def test_every_built_in_task_has_a_default_preset():
    entries = {gymnasium.spec(task).entry_point.replace(":", ".") for task in DEFAULTS}
    assert entries == {f"gymnasium.envs.{task}" for task in TASKS}
    assert [resolve(presets.DEFAULTS[task]).problem.env for task in DEFAULTS] == list(DEFAULTS)


@pytest.mark.parametrize("name", SALIMANS)
def test_the_openai_es_presets_have_the_papers_network(name):
    policy = resolve(name).policy
    assert (policy.hidden, policy.bins) == ([64, 64], 10 * ("Hopper" in name or "Swimmer" in name))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow) if "Humanoid" in name else name for name in FOR_TASKS]
)
def test_a_preset_is_what_its_name_says_and_trains_in_lanes(name):
    run = es_mpi.train(name, "out", BRIEF)
    assert f"{run.config.search.method}/{run.config.problem.env}" == name.replace("fast/", "ars/").replace(
        "best/", "ars/"
    )
    assert (run.generations, run.log.launches[0]["engine"]) == (1, "simd")


def test_the_learning_benchmark_covers_every_preset():
    covered = {*(trial.preset for trial in OTHERS), *(presets.DEFAULTS[task] for task in DEFAULTS)}
    assert covered >= set(FOR_TASKS)


@pytest.mark.parametrize("task", ["CartPole-v1", "Acrobot-v1", "MountainCarContinuous-v0"])
def test_a_default_preset_solves_its_task(task):
    assert (
        score(evaluate_episodes(es_mpi.train(task, "out"), "best", 20, seed=0), sense=1)
        >= DEFAULTS[task].score
    )


def test_a_policy_ignores_the_entries_beyond_its_inputs():
    settings = {"policy.inputs": 4, "policy.normalize": False}  # normalized, a zero would saturate it
    act = es_mpi.train("ars/Hopper-v5", "out", BRIEF | settings).policy("last")
    assert act.params.size == 4 * 3
    moved = [not np.array_equal(act(np.zeros(11)), act(np.zeros(11) + 1e-3 * axis)) for axis in np.eye(11)]
    assert moved == [True] * 4 + [False] * 7


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"policy.inputs": 12}, "has only 11 entries"),
        ({"policy.inputs": 4, "policy.kind": "conv"}, "no policy.inputs"),
        ({"problem.horizon_factor": 1}, "horizon_factor"),
        ({"problem.horizon_growth": 50}, "needs a problem.training_horizon"),
        ({"problem.horizon_spread": 2}, "needs a problem.training_horizon"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        es_mpi.train("Hopper-v5", "out", settings)
