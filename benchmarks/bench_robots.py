"""Our tasks on other people's robots: their speed against bare `mj_step`, and whether Go1 learns to walk.

ES_MPI_ROBOTS is a folder with `go1-feet.xml`, `go1-full.xml`, and dm-control's `suite/`.
docs/evidence/real-robots.md says where they come from.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import robots
from benchmarks.baselines import BareSteps
from benchmarks.common import Figure, ratio, trained
from benchmarks.turns import against

SEARCH = [
    "search.directions=64",
    "search.top=16",
    "search.sigma=0.05",
    "optimizer.step_size=0.03",
    "eval.every=20",
]
GO1 = [*SEARCH, "problem.training_horizon=200"]
CASES = {
    "go1-feet": ("Go1", [*GO1, "stop.steps=5e6"], 8),
    "go1-full": ("Go1", [*GO1, "stop.steps=4e5"], 3),
    "suite/walker": ("Runner", [*SEARCH, "problem.kwargs.frame_skip=10", "stop.steps=4e6"], 15),
    "suite/cheetah": ("Runner", [*SEARCH, "stop.steps=1.5e7"], 15),
}
EPISODES = 100


def command(name: str) -> tuple[str, list[str]]:
    task, settings, _ = CASES[name]
    return f"{Path(robots.__file__)}:{task}", [
        f"problem.kwargs.xml_file={robots.model_file(name)}",
        *settings,
    ]


def walking(seed: int) -> Figure:
    source, settings = command("go1-feet")
    with trained(source, [*settings[:-1], "stop.steps=1.2e7", f"seed={seed}"]) as (run, seconds):
        policy, env, speeds = run.policy("best"), robots.Go1(xml_file=robots.model_file("go1-feet")), []
    for episode in range(EPISODES):
        (observation, _), fell, over = env.reset(seed=episode), False, False
        while not (fell or over):
            observation, _, fell, over, _ = env.step(policy(observation))
        speeds += [] if fell else [env.data.qpos[0] / env.data.time]
    words = f"up for 10 s in {len(speeds)} of {EPISODES}, at {np.mean(speeds):.2f} m/s, "
    words += f"after {seconds:.0f} s on one rank"
    met = len(speeds) >= 0.9 * EPISODES and abs(np.mean(speeds) - robots.SPEED) < 0.08 and seconds < 600
    return Figure(
        f"Go1, seed {seed}", words, f"90% up, within 10% of {robots.SPEED} m/s, 10 core-minutes", bool(met)
    )


def measure(*parts: str) -> Iterator[Figure]:
    for name, (_, _, target) in CASES.items():
        if name in parts or not parts:
            yield ratio(f"{name}, against mj_step", *against(BareSteps, *command(name)), target)
    if "walking" in parts or not parts:
        yield from map(walking, range(3))
