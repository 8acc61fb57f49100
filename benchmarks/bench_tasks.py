"""The whole `train` command on one core against a plain loop, where the policy is much of the cost."""

from collections.abc import Iterator

from benchmarks.baselines import against_plain_loop
from benchmarks.common import Figure, ratio

# About 20 s each. Start-up is in the time, and counts against us.
CASES = [
    ("HalfCheetah-v5", "stop.steps=8e5 policy.hidden=[64,64]", 2),
    ("CartPole-v1", "stop.steps=1.2e8", 50),
    ("Pendulum-v1", "stop.steps=6e7", 50),
    ("Acrobot-v1", "stop.steps=2e7", 50),
    ("MountainCar-v0", "stop.steps=8e7", 50),
    ("MountainCarContinuous-v0", "stop.steps=8e7", 50),
]


def measure(*tasks: str) -> Iterator[Figure]:
    for task, words, target in CASES:
        if task in tasks or not tasks:
            settings = words.split()
            yield ratio(" ".join([task, *settings[1:]]), *against_plain_loop(task, settings), target)
