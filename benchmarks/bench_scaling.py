"""What each phase of a generation costs, checks of `projection.py`, and its projection to many cores."""

import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

import es_mpi
from benchmarks import projection
from benchmarks.bench_learning import kept_run
from benchmarks.common import Figure, trained
from benchmarks.projection import Costs, Job, Work
from benchmarks.targets import ARS_HUMANOID, DEFAULTS
from es_mpi.analysis.runs import PHASES
from es_mpi.simd.kernel import native_vector

LANES = native_vector("float32").lanes
RANKS = (2, 4, 8, 16, 32, 64, 256, 1024)
RUNS = ((DEFAULTS["HalfCheetah-v5"], 0), (DEFAULTS["Hopper-v5"], 0), (ARS_HUMANOID, 1))
"""Of `bench_learning`: the first seed of each that reached its target."""
NETWORK = ["search.method=openai-es", "policy.hidden=[256,256]", "policy.inputs=0"]
DIRECTIONS, CORES = 5000, 1440
"""With that network, Salimans et al.'s Humanoid."""


def first(x: np.ndarray) -> float:
    return x[0]


def nap(x: np.ndarray) -> float:
    """Takes from 10 to 100 ms but no core, so that two cores can stand for many. Returns its seconds."""
    time.sleep(seconds := 0.01 * 10 ** (zlib.crc32(x.data) / 2**32))
    return seconds


def phase_times(run: es_mpi.Run) -> dict[str, np.ndarray]:
    """Without the first generation, which loads the kernels."""
    times = {name: run.history[f"seconds_{name}"][1:] for name in PHASES}
    return times | {"all": np.diff(run.history["seconds"])}


def medians(run: es_mpi.Run) -> dict[str, float]:
    return {name: float(np.median(times)) for name, times in phase_times(run).items()}


def in_ms(seconds: dict[str, float]) -> str:
    return ", ".join(f"{name} {1e3 * value:.3g}" for name, value in seconds.items()) + " ms"


def function_run(function: str, dim: int, directions: int, generations: int, ranks: int):
    settings = [f"problem.function={__file__}:{function}", f"problem.dim={dim}", "search.method=openai-es"]
    settings += [f"search.directions={directions}", f"stop.generations={generations}", "eval.every=0"]
    return trained("sphere", settings, ranks)


def overheads(dim: int, directions: int, ranks: int) -> dict[str, float]:
    with function_run("first", dim, directions, 8, ranks) as (run, _):
        return medians(run)


def phase_costs() -> Iterator[Figure]:
    for dim, directions in ((1000, 100), (1000, 5000), (166_000, 100), (166_000, 5000)):
        for ranks in (1, 2):
            yield Figure(
                f"d = {dim:,}, n = {directions:,}, {ranks} ranks", in_ms(overheads(dim, directions, ranks))
            )


def logged_work(run: es_mpi.Run) -> list[Work]:
    """Without the first generation, as `phase_times`."""
    evaluated = dict(zip(run.log.evaluations["generation"], run.log.evaluations["steps"], strict=True))
    return [
        [evaluated[g], steps.ravel()] if g in evaluated else [steps.ravel()]
        for g, steps in enumerate(run.log.read("samples/steps"))
    ][1:]


def widened(generations: list[Work], samples: int) -> list[Work]:
    """As if the population were that large: each of 40 generations draws from its own logged lengths."""
    random, chosen = np.random.default_rng(0), np.linspace(0, len(generations) - 1, 40).astype(int)
    evaluated = [work[:-1] for work in generations if len(work) > 1]
    every = round(len(generations) / len(evaluated))
    return [
        [*evaluated[min(g // every, len(evaluated) - 1)] * (k % every == every // 2), drawn]
        for k, g in enumerate(chosen)
        for drawn in [random.choice(generations[g][-1], samples)]
    ]


def job(task: str, settings: list[str], paced_by: es_mpi.Run, generations: list[Work]) -> Job:
    """A step costs what it did in `paced_by`. The other costs come from runs in which steps take no time."""
    dim, samples = len(paced_by.params(0)), len(generations[0][-1])

    def brief(directions: int) -> dict[str, float]:
        limits = [
            f"search.directions={directions}",
            "stop.generations=40",
            f"stop.steps={3 * 2 * DIRECTIONS}",
        ]
        with trained(task, [*settings, *limits, "problem.training_horizon=1", "eval.every=0"]) as (run, _):
            return medians(run)

    least, whole = brief(1), brief(samples // 2)
    rebuild, episode = max(whole["rebuilding"] - least["rebuilding"], 0), whole["evaluating"] / samples
    repeated = whole["all"] - whole["evaluating"] - rebuild
    played = [batch for work in logged_work(paced_by) for batch in projection.batches(work, 1, dim)]
    stepping = phase_times(paced_by)["evaluating"].sum() - episode * sum(map(len, played))
    step = stepping / sum(projection.vector_steps(batch, LANES) for batch in played)
    return Job(Costs(step, episode, rebuild, repeated), dim, LANES, generations)


def check_on_two_ranks() -> Iterator[Figure]:
    """The run on one rank has a twin beside it, since cores slow each other and the model leaves that out."""

    def parts(run: es_mpi.Run) -> dict[str, float]:
        times = {name: each.mean() for name, each in phase_times(run).items()}
        busy, waiting = times["evaluating"], times["waiting"]
        return {"busy": busy, "waiting": waiting, "the rest": times["all"] - busy - waiting}

    for task, steps in (("HalfCheetah-v5", 2e7), ("Hopper-v5", 1e7), ("ars/Humanoid-v5", 5e5)):
        settings = [f"stop.steps={steps}"]
        with ExitStack() as runs:
            with ThreadPoolExecutor() as twins:
                (one, _), _ = twins.map(runs.enter_context, [trained(task, settings) for _ in range(2)])
            two, _ = runs.enter_context(trained(task, settings, ranks=2))
            alone, measured, model = parts(one), parts(two), job(task, [], one, logged_work(one))
        gain, phases = sum(alone.values()) / sum(measured.values()), model.phases(2)
        modelled = {
            "busy": phases.pop("episodes") + phases.pop("idle lanes"),
            "waiting": phases.pop("waiting"),
        }
        yield Figure(f"{task} on 2 ranks", f"{gain:.2f}x measured, {model.speed_up(2):.2f}x modelled")
        yield Figure("  a generation, measured", in_ms(measured))
        yield Figure("  modelled", in_ms(modelled | {"the rest": sum(phases.values())}))


def check_on_naps() -> Iterator[Figure]:
    """Real ranks and real dealing, against the model given the same calls."""
    for ranks, directions in ((8, 28), (16, 56), (16, 8)):
        with function_run("nap", 10, directions, 21, ranks) as (run, _):
            naps = run.log.read("samples/reward")[1:].reshape(20, -1)
            measured = naps.sum() / phase_times(run)["all"].sum()
        modelled = naps.sum() / sum(projection.last_finish(each, ranks, ranks) for each in naps)
        name = f"{2 * directions} sleeping calls on {ranks} ranks"
        yield Figure(name, f"{measured:.1f}x measured, {modelled:.1f}x modelled")


def projected(name: str, model: Job, ranks: tuple[int, ...], explained: int) -> Iterator[Figure]:
    yield Figure(f"{name}, costs", in_ms(model.costs._asdict()))
    yield Figure(f"PROJECTION, {name}", ", ".join(f"{model.speed_up(each):.1f}x on {each}" for each in ranks))
    yield Figure(f"PROJECTION, {name}, a generation on {explained}", in_ms(model.phases(explained)))


def project() -> Iterator[Figure]:
    for trial, number in RUNS:
        task, logged = trial.preset, logged_work(run := kept_run(trial, number))
        samples = len(logged[0][-1])
        for generations in (logged, widened(logged, 16 * samples)):
            size = len(generations[0][-1])
            yield from projected(
                f"{task}, {size} samples", job(task, [], run, generations), RANKS, size // LANES
            )
    generations = widened(logged, 2 * DIRECTIONS)
    with trained(task, [*NETWORK, "search.directions=64", "stop.generations=5"]) as (run, _):
        theirs = job(task, NETWORK, run, generations)
    yield from projected("Salimans et al.'s Humanoid", theirs, (*RANKS[-3:], CORES), CORES)
    shorter = [[*work[:-1], projection.capped(work[-1], 1.3)] for work in generations]
    yield from projected(
        "with horizon_factor = 1.3", theirs._replace(generations=shorter), (*RANKS[-3:], CORES), CORES
    )


def measure(*names: str) -> Iterator[Figure]:
    parts = {"phases": phase_costs, "two": check_on_two_ranks, "naps": check_on_naps, "project": project}
    for name in names or parts:
        yield from parts[name]()
