"""Playground's joystick task: whether our port is that task, and its speed against bare `mj_step`.

ES_MPI_ROBOTS is a folder with `corpus/playground.go1-feetonly-flat.xml` and Playground's `go1-ppo.onnx`.
"""

from collections.abc import Iterator

import numpy as np
import onnxruntime

from benchmarks import joystick, robots
from benchmarks.baselines import BareSteps
from benchmarks.common import Figure, ratio, returns
from benchmarks.turns import against

MODEL = "corpus/playground.go1-feetonly-flat"
SEARCH = ["search.directions=64", "search.top=16", "search.sigma=0.02", "optimizer.step_size=0.01"]
ENGINES = {"simd": (6e6, 8), "compiled": (1e6, 0.8)}
"""The steps to train for, and the target."""
VARIANTS = {"undisturbed": {"push": 0, "latency": 0}, "pushed": {"latency": 0}, "pushed and late": {}}
EPISODES = 32


def playgrounds_returns(**kwargs) -> np.ndarray:
    policy = onnxruntime.InferenceSession(robots.model_file("go1-ppo").with_suffix(".onnx"))
    env = joystick.Joystick(xml_file=robots.model_file(MODEL), **kwargs)
    return returns(env, lambda seen: policy.run(None, {"obs": seen[None].astype(np.float32)})[0][0], EPISODES)


def measure(*parts: str) -> Iterator[Figure]:
    if "score" in parts or not parts:
        for name, kwargs in VARIANTS.items():
            scores = playgrounds_returns(**kwargs)
            words = f"{scores.mean():.1f} ± {scores.std(ddof=1) / EPISODES**0.5:.1f}"
            yield Figure(f"Playground's policy, {name}", words)
    for engine, (steps, target) in ENGINES.items():
        if engine in parts or not parts:
            settings = [f"problem.kwargs.xml_file={robots.model_file(MODEL)}", f"problem.engine={engine}"]
            rates = against(
                BareSteps, f"{joystick.__file__}:Joystick", [*settings, *SEARCH, f"stop.steps={steps}"]
            )
            yield ratio(f"joystick on {engine}, against mj_step", *rates, target)
