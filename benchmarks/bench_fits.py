"""Fits and costly functions, beside SciPy, DFO-LS and pycma, from the same starts.

Parts: nist, printed, wide, minimize (these four need $NIST, a folder of NIST's .dat files), few, many
(BBOB, after 100 d and 2,000 d calls), designs, laws, counts and ranks. `many=2` takes 2 instances or seeds.
"""

import itertools
import math
import runpy
import tempfile
import time
import tomllib
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import cma
import numpy as np
import scipy.optimize

import es_mpi
from benchmarks import bbob, nist
from benchmarks.common import Figure
from benchmarks.designs import DESIGNS, Design

EXAMPLE = Path(__file__).parents[1] / "examples/calibrate"


class Watched:
    """Counts a fit's calls, and notes the first at the answer."""

    def __init__(self, data: nist.Dataset, printed: bool) -> None:
        self._data, self._printed = data, printed
        self.calls, self.answer = 0, math.inf

    def __call__(self, b: np.ndarray) -> np.ndarray:
        self.calls += 1
        if self._data.solved(b, self._printed):
            self.answer = min(self.answer, self.calls)
        return self._data.printed(b) if self._printed else self._data.residuals(b)


def _fits() -> list[tuple[nist.Dataset, np.ndarray]]:
    if not (datasets := nist.datasets()):
        raise SystemExit("set NIST to a folder of NIST's .dat files")
    return [(data, start) for data in datasets for start in data.starts]


def _scipy(f: Watched, start: np.ndarray) -> tuple[np.ndarray, bool]:
    result = scipy.optimize.least_squares(f, start)
    return result.x, result.success


def _dfols(f: Watched, start: np.ndarray) -> tuple[np.ndarray, bool]:
    import dfols

    try:
        result = dfols.solve(f, start)
    except (ValueError, np.linalg.LinAlgError):
        return start, False
    return result.x, result.flag == result.EXIT_SUCCESS


def certified(printed: bool) -> Iterator[Figure]:
    errors, solved, medians, label = [], {}, {}, "NIST, six digits" if printed else "NIST"

    def ours(f: Watched, start: np.ndarray) -> tuple[np.ndarray, bool]:
        result = es_mpi.least_squares(f, start)
        errors.append(abs(result.stderr / data.stderr - 1).max())
        return result.x, result.success

    for name, solve in {"SciPy": _scipy, "DFO-LS": _dfols, "ours": ours}.items():
        rows, false = [], []
        for data, start in _fits():
            x, success = solve(f := Watched(data, printed), start.copy())
            rows.append((data.solved(x, printed), f.calls, f.answer))
            false += [data.name] * (success and not rows[-1][0])
        solved[name], medians[name] = sum(row[0] for row in rows), np.median(rows, axis=0)[1:]
        value = (
            f"{solved[name]} of {len(rows)} solved, {len(false)} false successes {false * (name == 'ours')}"
        )
        yield Figure(
            f"{label}, {name}", value + "; median calls {:g}, to the answer {:g}".format(*medians[name])
        )
    if printed:
        yield Figure(f"{label}, solved", str(solved["ours"]), "DFO-LS's", solved["ours"] >= solved["DFO-LS"])
        return
    yield Figure("NIST, solved", str(solved["ours"]), "35, none false", solved["ours"] >= 35 and not false)
    ratio = medians["ours"][0] / medians["SciPy"][0]
    yield Figure("NIST, median calls", f"{ratio:.2f} of SciPy's", "1.5", bool(ratio <= 1.5))
    off = [
        f"{data.name} {each:.1%}" for (data, _), each in zip(_fits(), errors, strict=True) if not each <= 0.02
    ]
    yield Figure(
        "NIST, standard errors", f"{np.median(errors):.1e} off in the median; over 2%: {off}", "2%", not off
    )


def wide() -> Iterator[Figure]:
    results = [
        (data, es_mpi.least_squares(data.residuals, x, options={"search.directions": 16}))
        for data, x in _fits()
    ]
    median, solved = (
        np.median([each.nit for _, each in results]),
        sum(data.solved(each.x) for data, each in results),
    )
    yield Figure(
        "NIST, 32 samples a generation", f"{solved} solved; median {median:g} generations", "10", median <= 10
    )


def by_value(seeds: int = 5) -> Iterator[Figure]:
    """`minimize` sees only the sum of squares."""
    solved, false, calls, missed = 0, [], [], []
    for seed, (data, start) in itertools.product(range(seeds), _fits()):
        result = es_mpi.minimize(data.value, start, options={"seed": seed})
        calls.append(result.nfev)
        if data.solved(result.x):
            solved += 1
            continue
        missed.append(f"{data.name}/{seed}")
        if result.success and 2 * scipy.optimize.least_squares(data.residuals, result.x).cost < result.fun * (
            1 - 1e-4
        ):
            false.append(missed[-1])
    value = f"{solved} of {len(calls)} solved (not {missed}), median calls {np.median(calls):g}"
    yield Figure("NIST by minimize", value, "95%", solved >= 0.95 * len(calls))
    yield Figure("NIST by minimize, successes from which SciPy descends", str(false), "none", not false)


def _ours(function: bbob.Counted, case: bbob.Case) -> None:
    es_mpi.minimize(function, case.start, options={"seed": case.seed, "search.sigma": bbob.SIGMA})


def _lq(function: bbob.Counted, case: bbob.Case) -> None:
    cma.fmin_lq_surr2(function, case.start, bbob.SIGMA, {"seed": case.seed, "verbose": -9}, restarts=9)


def _cases(dim: int, instances: int) -> list[bbob.Case]:
    return [bbob.Case(function, dim, 1 + each) for function in range(1, 25) for each in range(instances)]


def few(instances: int = 5) -> Iterator[Figure]:
    for dim in (5, 10):
        ours, theirs = (
            bbob.share_of_targets([bbob.trial(each, case, 100) for case in _cases(dim, instances)])
            for each in (_ours, _lq)
        )
        yield Figure(
            f"BBOB {dim}-D, 100 d calls", f"{ours:.3f} against {theirs:.3f}", "lq-CMA-ES's", ours >= theirs
        )


def many(instances: int = 5) -> Iterator[Figure]:
    for dim in (5, 10):
        cases, began = _cases(dim, instances), time.process_time()
        counted = list(map(bbob.Counted, cases))
        for function, case in zip(counted, cases, strict=True):
            with suppress(bbob.TrialOver):
                _ours(function, case)
        own = 1e3 * (time.process_time() - began) / sum(each.calls for each in counted)
        ours = bbob.share_of_targets([each.hits for each in counted])
        theirs = bbob.share_of_targets(list(map(bbob.pycma_trial, cases)))
        value = f"{ours:.3f} against {theirs:.3f}"
        yield Figure(f"BBOB {dim}-D, 2,000 d calls", value, "0.02 above pycma's", ours >= theirs + 0.02)
        yield Figure(f"BBOB {dim}-D, CPU time of a call", f"{own:.2f} ms", "2 ms", own < 2)


def _calls_to_solve(design: Design, seed: int, solve: Callable[..., Any]) -> float:
    """Until a feasible call is within 1e-4 of the optimum. Infinite if none of 20,000 is."""
    calls, answer = 0, math.inf

    def f(x: np.ndarray) -> dict[str, Any]:
        nonlocal calls, answer
        returned, calls = design(x), calls + 1
        if max(returned["constraints"]) <= 0 and design.is_solved(returned["value"]):
            answer = min(answer, calls)
        if answer < math.inf or calls >= 20_000:
            raise bbob.TrialOver
        return returned

    with suppress(bbob.TrialOver):
        solve(f, design, seed)
    return answer


def _ours_with_constraints(f: Callable[..., Any], design: Design, seed: int) -> None:
    es_mpi.minimize(
        f, design.start(seed), bounds=list(zip(design.lower, design.upper, strict=True)), seed=seed
    )


def _fmin_con2(f: Callable[..., Any], design: Design, seed: int) -> None:
    """With our first σ, and restarts. A point's value and constraints count as one call."""
    options = {"bounds": [design.lower, design.upper], "CMA_stds": np.subtract(design.upper, design.lower)}
    value, constraints = (lambda x: f(x)["value"]), (lambda x: design(x)["constraints"])
    options |= {"seed": 1 + seed, "verbose": -9}
    cma.fmin_con2(value, design.start(seed), 0.3, constraints, options=options, restarts=9)


def designs(seeds: int = 10) -> Iterator[Figure]:
    for design in DESIGNS:
        ours, theirs = (
            np.array([_calls_to_solve(design, seed, solve) for seed in range(seeds)])
            for solve in (_ours_with_constraints, _fmin_con2)
        )
        said = [
            f"{np.isfinite(each).sum()} of {seeds} in a median of {np.median(each):g} calls"
            for each in (ours, theirs)
        ]
        met = np.isfinite(ours).mean() >= 0.9 and np.median(ours) <= 0.7 * np.median(theirs)
        yield Figure(design.name, " against ".join(said), "9 of 10, 0.7 of the calls", bool(met))


def laws(seeds: int = 8) -> Iterator[Figure]:
    """The example's model, called in this process, on data that each law made."""
    simulate = runpy.run_path(str(EXAMPLE / "simulate.py"))["simulate"]
    parameters = tomllib.loads((EXAMPLE / "fit.toml").read_text())["problem"]["parameters"]
    hours = np.loadtxt(EXAMPLE / "measured.csv", delimiter=",", skiprows=1)[:, 0]
    for law in parameters["elimination"]["choices"]:
        true = {"dose": 100, "stages": 3, "transit_time": 1.5, "elimination": law, "rate": 0.4}
        measured, found = np.round(list(simulate(true, hours)), 1), 0

        def error(p: dict[str, Any], measured: np.ndarray = measured) -> float:
            return float(np.square(list(simulate(p, hours)) - measured).mean())

        for seed in range(seeds):
            settings = {"problem.parameters": parameters, "problem.minimize": True, "stop.reward": 0.002}
            with tempfile.TemporaryDirectory() as out:
                best = es_mpi.train({"problem.function": error}, out, settings | {"seed": seed}).best
            found += best.parameters["elimination"] == law and best.value <= 0.002
        yield Figure(f"the {law} law", f"found on {found} of {seeds} seeds", "7 of 8", found >= 7 / 8 * seeds)


def counts(seeds: int = 40) -> Iterator[Figure]:
    """A count of faults, whose mean is 0.5 at the optimum."""
    passed = refused = 0
    for seed in range(seeds):
        draw, settings = (
            np.random.default_rng(seed).poisson,
            {"problem.start": [1, 1], "problem.minimize": True},
        )
        with tempfile.TemporaryDirectory() as out:
            train = partial(es_mpi.train, lambda x, draw=draw: draw(0.5 + x @ x), out)
            passed += not train(settings | {"seed": seed, "stop.steps": 200}).log.checkpoint.noisy
            try:
                train(settings | {"seed": seed, "stop.steps": 220})
            except es_mpi.InputError:
                refused += 1
    value = f"{passed} of {seeds} pass as free of noise, and {refused} resumes are refused"
    yield Figure("a noisy count", value, "none", not passed + refused)


def ranks(seeds: int = 3) -> Iterator[Figure]:
    """A model: the measured generations to the answer, times the slowest of a generation's calls, whose
    lengths are log-normal with a mean of 1 and σ = 1. Each sample has a rank."""
    lengths = np.random.default_rng(0).lognormal(-0.5, 1, (4000, 200))
    slowest, times = np.maximum.accumulate(lengths, axis=1).mean(axis=0), {}
    for directions in ("auto", 5, 8, 16, 32, 100):
        for seed in range(seeds):
            settings = {"search.directions": directions, "problem.minimize": True, "seed": seed}
            search, best = es_mpi.AskTell(np.zeros(8), settings), math.inf
            while best > 1e-8 and not search.stop_reason:
                search.tell(values := [scipy.optimize.rosen(x) for x in search.ask()])
                best, times[directions] = (
                    min(values),
                    times.get(directions, 0) + slowest[len(values) - 1] / seeds,
                )
    yield Figure(
        "8-D Rosenbrock, call lengths to 1e-8 by search.directions",
        str({k: round(v) for k, v in times.items()}),
    )


def measure(*parts: str) -> Iterator[Figure]:
    warnings.simplefilter("ignore")
    known = {"nist": partial(certified, False), "printed": partial(certified, True), "minimize": by_value}
    known |= {each.__name__: each for each in (wide, few, many, designs, laws, counts, ranks)}
    for part in parts or known:
        name, _, count = part.partition("=")
        yield from known[name](*map(int, count.split()))
