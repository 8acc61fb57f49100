"""Whether the defaults, given only a budget, learn real robots' tasks. Scores are of 100 episodes in MuJoCo.

ES_MPI_ROBOTS has the models. The runs stay in runs/benchmarks, so a second call only reads them.
A part is a lesson's name, or one with a seed, as in `go1-flat/1000`.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import es_mpi
from benchmarks import learners, robots
from benchmarks.bench_learning import RUNS
from benchmarks.common import Figure, rewards, run_measured
from benchmarks.targets import FIRST_SEED

EPISODES, HELD_STEPS, HEIGHT = 100, 25, 0.1
RIM = 0.4
"""From a trunk's middle to its farthest foot, in m."""


def _play(env, policy, seed: int, measure: Callable) -> tuple[float, np.ndarray]:
    """The return, and a row of measures for each step."""
    earned, measured = zip(
        *((reward, measure(env.data)) for reward in rewards(env, policy, seed)), strict=True
    )
    return sum(earned), np.array(measured)


def following(env, policy) -> dict[str, float]:
    """The error is of the planar velocity. A robot is up while it is upright, and at half its height or more.
    One that is steered to the edge of the terrain is judged until then."""
    low, edge = env.model.key("home").qpos[2] / 2, env.model.hfield_size[:, :2].min(initial=np.inf) - RIM

    def measure(data) -> tuple[float, bool, bool]:
        return env.miss(data), data.qpos[2] > low and data.xmat[1][8] > 0.5, abs(data.qpos[:2]).max() > edge

    rows = []
    for seed in range(EPISODES):
        total, steps = _play(env, policy, seed, measure)
        error, up, _ = steps[np.cumsum(steps[:, 2]) == 0].T
        rows.append((error.mean(), up.all(), total, steps[:, 2].any()))
    return dict(zip(("error", "up", "return", "at the edge"), np.mean(rows, axis=0).tolist(), strict=True))


def lifting(env, policy) -> dict[str, float]:
    """Held: 10 cm up throughout the episode's last half second."""
    heights = [_play(env, policy, seed, env.lifted)[1] for seed in range(EPISODES)]
    return {"held": np.mean([min(each[-HELD_STEPS:]) >= HEIGHT for each in heights])}


class Lesson(NamedTuple):
    trained: type
    scored: type
    model: str
    judge: Callable
    steps: float
    target: dict[str, float]
    """The most error, and the least of the others."""
    seeds: int = 3
    after: str | None = None
    kwargs: dict | None = None


LESSONS = {
    "go1-flat": Lesson(
        learners.ShapedGo1,
        learners.Go1,
        "playground.go1-feetonly-flat",
        following,
        8e7,
        {"error": 0.2, "up": 0.95},
    ),
    "go1-rough": Lesson(
        learners.CarefulGo1,
        learners.Go1,
        "playground.go1-feetonly-rough",
        following,
        1.1e7,
        {"error": 0.3, "up": 0.9},
        after="go1-flat",
    ),
    "panda": Lesson(
        learners.Panda,
        learners.Panda,
        "playground.franka-emika-panda-single-cube",
        lifting,
        3e7,
        {"held": 0.8},
    ),
} | {
    model.rpartition(".")[2]: Lesson(
        learners.Quadruped,
        learners.Quadruped,
        model,
        following,
        1.5e7,
        {"error": 0.25},
        1,
        None,
        {"soles": soles},
    )
    for model, soles in learners.FEET.items()
}


def folder_of(name: str, seed: int) -> Path:
    return RUNS / name / str(seed)


def result(name: str, seed: int) -> dict[str, float]:
    lesson, folder = LESSONS[name], folder_of(name, seed)
    if not (record := folder.with_suffix(".json")).exists():
        kwargs = {"xml_file": str(robots.model_file(f"corpus/{lesson.model}")), **(lesson.kwargs or {})}
        settings = [f"problem.kwargs.{key}={json.dumps(value)}" for key, value in kwargs.items()]
        if lesson.after:
            result(lesson.after, seed)
            settings.append(f"warm_start={folder_of(lesson.after, seed)}")
        task = f"{learners.__name__}:{lesson.trained.__name__}"
        usage = run_measured(
            "train", task, f"seed={seed}", f"stop.steps={lesson.steps}", *settings, "--out", folder
        )
        figures = lesson.judge(lesson.scored(**kwargs), es_mpi.load(folder).policy())
        record.write_text(json.dumps(figures | {"core-minutes": usage.cpu_seconds / 60}))
    return json.loads(record.read_text())


def measure(*parts: str) -> Iterator[Figure]:
    for name, _, given in (part.partition("/") for part in parts or LESSONS):
        lesson = LESSONS[name]
        for seed in [int(given)] if given else range(FIRST_SEED, FIRST_SEED + lesson.seeds):
            figures = result(name, seed)
            met = all(
                figures[key] <= limit if key == "error" else figures[key] >= limit
                for key, limit in lesson.target.items()
            )
            value, target = (
                ", ".join(f"{key} {x:.3g}" for key, x in each.items()) for each in (figures, lesson.target)
            )
            yield Figure(f"{name}, seed {seed}", value, target, met)
