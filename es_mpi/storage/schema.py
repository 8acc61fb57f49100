"""Every dataset of the log. The writer labels each from here, and writes no other."""

import math
from typing import Any, NamedTuple
from urllib.parse import quote

LOG_NAME = "run.h5"
FORMAT = "es-mpi run log"
FORMAT_VERSION = 3
ROW_COUNTS = {"generation": "generations/steps", "evaluation": "evaluations/generation"}
"""For each axis that grows with the run, a dataset that every log has along it."""

_OUTPUTS = (
    "Residuals, constraints, equalities and metrics, as the attribute `outputs` of the file lists them."
)
_POINT = "A hash of the point that the function was given, by which a repeated one is told."


class Field(NamedTuple):
    axes: tuple[str, ...]
    unit: str
    description: str
    fill: Any = None
    """For a dataset along one of `ROW_COUNTS` that a run may lack at first: what its earlier rows hold."""


def _normalizer(group: str) -> dict[str, Field]:
    return {
        f"{group}/count": Field((), "steps", "Observations that the normalizer has seen."),
        f"{group}/mean": Field(("observation",), "", "Their mean."),
        f"{group}/squares": Field(("observation",), "", "The sum of their squared deviations from the mean."),
    }


def _policy(group: str, which: str, reward: str) -> dict[str, Field]:
    return {
        f"{group}/params": Field(("parameter",), "", which),
        f"{group}/generation": Field((), "generations", "How many generations had finished then."),
        f"{group}/reward": Field((), "reward", reward),
        f"{group}/outputs": Field(("output",), "", _OUTPUTS),
        **_normalizer(f"{group}/normalizer"),
    }


def _confirmations(**fields: tuple[str, str]) -> dict[str, Field]:
    return {f"confirmations/{name}": Field(("confirmation",), *field) for name, field in fields.items()}


def _episodes(group: str, axes: tuple[str, ...], which: str) -> dict[str, Field]:
    return {
        f"{group}/reward": Field(axes, "reward", f"Returns {which}, as the problem gave them."),
        f"{group}/steps": Field(axes, "steps", "Lengths of those episodes. 0: the slot was not used."),
        f"{group}/failed": Field(
            axes, "", "Whether a value was not finite, or the simulation blew up or dropped contacts."
        ),
    }


def _generations(**fields: tuple[Any, ...]) -> dict[str, Field]:
    return {f"generations/{name}": Field(("generation",), *field) for name, field in fields.items()}


FIELDS = {
    "params": Field(("parameter",), "", "The current parameters."),
    "initial_params": Field(("parameter",), "", "The parameters before the first generation."),
    "memory/*": Field((), "", "State of the search method, named as in its file. Its axes vary."),
    "memory/sigma": Field(
        ("parameter",), "", "The deviation of each coordinate, for a method that adapts it."
    ),
    "memory/root": Field(
        ("parameter", "parameter"), "", "cma-es: the square root of the correlation matrix C."
    ),
    "memory/jacobian": Field(
        ("axis", "residual"), "", "gauss-newton: the residuals' slopes along the coordinates of `axes`."
    ),
    "calls": Field((), "calls", "Of a function, whatever they were for. A repeated point takes none."),
    "known/params": Field(("point", "parameter"), "", "`problem.known`, and then the trial call."),
    "known/reward": Field(("point",), "reward", "Their values."),
    "known/outputs": Field(("point", "output"), "", _OUTPUTS),
    "constants/*": Field((), "", "Fixed arrays that the policy needs beside its parameters."),
    **_normalizer("initial_normalizer"),
    **_normalizer("normalizer"),
    "noisy": Field((), "", "Whether the same parameters can score otherwise, so that a best is confirmed."),
    **_policy(
        "best", "The best policy, or point.", "Its score: with noise, on seeds that did not choose it."
    ),
    "best/error": Field((), "reward", "The standard error of that score. 0 without noise; NaN if unknown."),
    "best/episodes": Field((), "episodes", "The fresh episodes or calls that confirmed it. 0: none yet."),
    "best/sample": Field((), "", "Its place among that generation's samples, or −1 if it is unperturbed."),
    "best/to_beat": Field((), "reward", "Its mean in its last comparison, which a candidate must beat."),
    "best/reached": Field((), "reward", "The target that it was confirmed to reach, or NaN."),
    **_policy(
        "candidate", "The latest challenger of the best.", "The mean of its evaluation, which may be luck."
    ),
    **_policy("closest", "With constraints: the sample that came closest to keeping them.", "Its value."),
    "closest/sample": Field((), "", "Its place among that generation's samples."),
    **_confirmations(
        generation=("generations", "How many generations had finished."),
        purpose=("", "Which budget paid: routine, target or closing."),
        policy=("generations", "The generation of the policy that was scored."),
        judged=("", "Whether the reference ran it: the real simulator, and not a faster engine."),
        episodes=("episodes", "How many were run."),
        steps=("steps", "Their steps."),
        cost=("steps", "What they cost, in steps of the training engine."),
        mean=("reward", "Their mean; a failed episode counts as the worst."),
        error=("reward", "Its standard error."),
    ),
    **_generations(
        steps=("steps", "Training steps so far. Evaluation is counted apart."),
        seconds=("s", "Time in generations so far, over all launches."),
        reward_mean=("reward", "Mean return of the samples that did not fail. NaN if all did."),
        reward_std=("reward", "Their standard deviation."),
        reward_min=("reward", "The lowest of them."),
        reward_max=("reward", "The highest of them."),
        failed=("episodes", "Samples that failed."),
        update_norm=("", "Euclidean length of the step that the parameters took."),
        seconds_evaluating=("s", "Time in episodes, as a mean over ranks."),
        seconds_waiting=("s", "The rest of the time until the allreduce ended."),
        seconds_rebuilding=("s", "Rank 0's time for the update."),
        seconds_writing=("s", "Rank 0's time for the log, since the generation before."),
        checksum=("", "CRC-32 of the parameters, normalizer and strategy state after the generation."),
        sample_checksum=("", "CRC-32 of the generation's seed indices, episodes and moments."),
    ),
    "samples/seed_index": Field(("generation", "direction"), "", "What identifies each direction."),
    **_episodes("samples", ("generation", "direction", "side"), "at +σε and then −σε"),
    **_episodes("centre", ("generation", "episode"), "of the unperturbed parameters, for the estimator"),
    "samples/outputs": Field(("generation", "sample", "output"), "", _OUTPUTS),
    "samples/point": Field(("generation", "sample"), "", _POINT),
    "samples/moments": Field(
        ("generation", "moment"), "", "What the normalizer took in: count, means, sums of squared deviations."
    ),
    "evaluations/generation": Field(("evaluation",), "generations", "How many generations had finished."),
    "evaluations/mean": Field(
        ("evaluation",), "reward", "Mean return; a failed episode counts as the worst."
    ),
    "evaluations/closing": Field(("evaluation",), "", "Off the schedule, where the run ended."),
    **_episodes("evaluations", ("evaluation", "episode"), "of the unperturbed policy"),
    "evaluations/outputs": Field(("evaluation", "episode", "output"), "", _OUTPUTS),
    "evaluations/point": Field(("evaluation", "episode"), "", _POINT),
    "metrics/*": Field(
        ("evaluation", "episode"),
        "",
        "A number from info: summed over the episode if its name starts with reward_, else its last value.",
        fill=math.nan,
    ),
    "failures/generation": Field(("failure",), "generations", "How many generations had finished."),
    "failures/group": Field(("failure",), "", "Where the call is: samples, centre or evaluations."),
    "failures/index": Field(("failure",), "", "Its place in that group's row, flattened."),
    "failures/reason": Field(("failure",), "", "What it raised, how it crashed, or that it timed out."),
    "launches/*/hosts": Field(("rank",), "", "The host of each rank."),
    "launches/*/seconds_evaluating": Field(("rank",), "s", "Each rank's time in episodes."),
}
HISTORY = [path.removeprefix("generations/") for path in FIELDS if path.startswith("generations/")]


def metric_path(name: str) -> str:
    """HDF5 takes a slash, or a lone dot, for a step along the path."""
    return "metrics/" + ("%2E" if name == "." else quote(name, " []():,=", errors="replace"))


def field(path: str) -> Field:
    parts = path.split("/")
    return FIELDS.get(path) or FIELDS["/".join([parts[0], "*", *parts[2:]])]
