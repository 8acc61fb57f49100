"""Training on two ranks against one, and with a large network against bare `mj_step`."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import harmonic_mean

from benchmarks.baselines import BareSteps
from benchmarks.common import Figure, ratio, warm_cache
from benchmarks.turns import Training, against, take_turns

TASKS = {"HalfCheetah-v5": [], "Hopper-v5": [], "best/HalfCheetah-v5": ["stop.steps=4e7"]}
ROUNDS = 4
NETWORK = ["stop.steps=8e6", "policy.kind=mlp", "policy.hidden=[64,64]"]


def whole_run(task: str, ranks: int) -> float:
    """Steps a second. It has one long turn, since stopping and waking two ranks would hold them back."""
    take_turns([job := Training(task, TASKS[task], ranks, turn=3600)], [])
    return job.rate


def on_two_ranks(task: str) -> Iterator[Figure]:
    """The three alternate, and in changing order, since the machine's speed drifts."""

    def twins() -> float:
        with ThreadPoolExecutor() as threads:
            return sum(threads.map(whole_run, [task] * 2, [1] * 2))

    rates = {job: [] for job in (partial(whole_run, task, 1), partial(whole_run, task, 2), twins)}
    for number in range(ROUNDS):
        for job in list(rates)[:: -1 if number % 2 else 1]:
            rates[job].append(job())
    one, two, both = map(harmonic_mean, rates.values())
    for name, each in zip(("one rank", "two ranks", "two runs"), rates.values(), strict=True):
        yield Figure(f"{task}, {name}", ", ".join(f"{rate / 1e6:.2f}" for rate in each) + " million steps/s")
    yield ratio(f"{task}, the machine's own limit: two separate runs against one", both, one, None)
    yield ratio(f"{task}, two ranks against one", two, one, round(min(1.85, 0.95 * both / one), 2))


def measure(*parts: str) -> Iterator[Figure]:
    warm_cache()
    for task in TASKS:
        if task in parts or not parts:
            yield from on_two_ranks(task)
    if "network" in parts or not parts:
        yield ratio(
            "HalfCheetah, 64-64 network, against mj_step", *against(BareSteps, "HalfCheetah-v5", NETWORK), 8
        )
