"""The whole `train` command on CartPole, stepped through Gymnasium, against a plain loop."""

from collections.abc import Iterator

from benchmarks.baselines import against_plain_loop
from benchmarks.common import Figure, ratio


def measure() -> Iterator[Figure]:
    rates = against_plain_loop("CartPole-v1", ["stop.steps=2e6", "problem.engine=gymnasium"])
    yield ratio("CartPole-v1 through Gymnasium, against a plain loop", *rates, 1.1)
