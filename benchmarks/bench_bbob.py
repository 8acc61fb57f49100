"""Plain CMA-ES, with no surrogate, beside pycma: on the BBOB functions, and in its own time per call.

Parts: 5, 10, 20 (a dimension of the suite), separable, time, defaults.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import cma
import numpy as np

import es_mpi
from benchmarks import bbob
from benchmarks.common import Figure
from tests.fixtures.hard_cases import CASES

INSTANCES = range(1, 6)
"""The method's constants were chosen on 11 to 16."""
PLAIN = {"search.surrogate": False, "search.revision": 1}
"""The update alone, with no detours."""


def ours(function: bbob.Counted, case: bbob.Case, **options: int) -> None:
    budget = {"stop.steps": bbob.CALLS_PER_DIMENSION * case.dim}
    es_mpi.minimize(
        function,
        case.start,
        options={"seed": case.seed, "search.sigma": bbob.SIGMA} | budget | PLAIN | options,
    )


def _both_trials(case: bbob.Case) -> tuple[list[int], list[int]]:
    """With 9 restarts, and by default. They are one and the same until the default stops by itself."""
    stopped = []
    default = bbob.trial(lambda function, case: stopped.append(ours(function, case)), case)
    return bbob.trial(partial(ours, **{"search.restarts": 9}), case) if stopped else default, default


def suite(dim: int) -> Iterator[Figure]:
    cases = [bbob.Case(function, dim, instance) for function in range(1, 25) for instance in INSTANCES]
    theirs, pairs = list(map(bbob.pycma_trial, cases)), list(map(_both_trials, cases))
    for which, name in enumerate(("9 restarts", "default restarts")):
        trials = [pair[which] for pair in pairs]
        share, their_share = map(bbob.share_of_targets, (trials, theirs))
        value = f"{share:.3f} against {their_share:.3f}"
        yield Figure(f"{dim}-D, {name}: share of targets", value, "pycma's", share >= their_share)
        ratio, both = bbob.ratio_of_calls(trials, theirs)
        value = f"{ratio:.2f} of pycma's, over {both} trials"
        yield Figure(f"{dim}-D, {name}: calls to 1e-8", value, "0.9", ratio <= 0.9)


def separable() -> Iterator[Figure]:
    cases = [bbob.Case(2, 40, instance) for instance in INSTANCES]
    ratio, both = bbob.ratio_of_calls(
        [bbob.trial(ours, case) for case in cases], list(map(bbob.pycma_trial, cases))
    )
    value = f"{ratio:.2f} of pycma's, over {both} trials"
    yield Figure("separable ellipsoid, 40-D: calls to 1e-8", value, "0.5", ratio <= 0.5)


def _own_microseconds(optimize: Callable[[Callable[[np.ndarray], float]], object]) -> float:
    """All the CPU time outside the function, start-up included, for each call."""
    inside, calls = 0.0, 0

    def rosenbrock(x: np.ndarray) -> float:
        nonlocal inside, calls
        began = time.process_time()
        value = float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())
        inside, calls = inside + time.process_time() - began, calls + 1
        return value

    began = time.process_time()
    optimize(rosenbrock)
    return 1e6 * (time.process_time() - began - inside) / calls


def _loop(search: es_mpi.AskTell, calls: int, function: Callable[[np.ndarray], float]) -> None:
    for _ in range(calls // len(search.ask())):
        search.tell([function(x) for x in search.ask()])


def own_time() -> Iterator[Figure]:
    """With no restart, whose larger populations cost less for each call."""
    for dim, calls in ((10, 4000), (100, 15_000)):
        x0, options = np.zeros(dim), {"search.sigma": 0.5, "search.restarts": 0, "stop.steps": calls} | PLAIN
        quiet = {"verbose": -9, "seed": 1, "maxfevals": calls}
        contenders = {
            "pycma": partial(cma.fmin2, x0=x0, sigma0=0.5, options=quiet),
            "minimize": partial(es_mpi.minimize, x0=x0, options=options),
            "AskTell": lambda f: _loop(es_mpi.AskTell(x0, options | {"problem.minimize": True}), calls, f),  # noqa: B023
        }
        rounds = [[_own_microseconds(each) for each in contenders.values()] for _ in range(3)]
        theirs, *medians = np.median(rounds, axis=0)
        for name, own in zip(list(contenders)[1:], medians, strict=True):
            value = f"{own / theirs:.2f} of pycma's ({own:.0f} against {theirs:.0f} µs)"
            yield Figure(f"{dim}-D, {name}: own time per call", value, "0.5", bool(own < theirs / 2))


def defaults() -> Iterator[Figure]:
    for name, make in CASES.items():
        solved, calls = 0, []
        for seed in range(1, 11):
            case = make(np.random.default_rng(seed))
            options = {"seed": seed, **(case.options or {})}
            result = es_mpi.minimize(case.function, case.start, bounds=case.bounds, options=options)
            solved, calls = solved + case.is_solved_by(result), [*calls, result.nfev]
        yield Figure(
            name, f"{solved} of 10 seeds, in {min(calls):,} to {max(calls):,} calls", "10", solved == 10
        )


def measure(*parts: str) -> Iterator[Figure]:
    others = {"separable": separable, "time": own_time, "defaults": defaults}
    for part in parts or ("5", "10", "20", *others):
        yield from others[part]() if part in others else suite(int(part))
