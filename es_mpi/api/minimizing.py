"""`es_mpi.minimize`, in the manner of SciPy's."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from es_mpi.api.ask_tell import as_vector
from es_mpi.api.training import Progress, run_to_end
from es_mpi.config.schema import Config
from es_mpi.core import Floats, InputError
from es_mpi.runs.progress import RunResult
from es_mpi.search.methods import UPDATES


@dataclass(frozen=True)
class Result:
    x: Floats
    """The best point evaluated, samples included. For a noisy function, one that fresh calls confirmed."""
    fun: float
    """Its value. For a noisy function, the mean of those fresh calls."""
    nit: int
    """Generations."""
    nfev: int
    """Every call of the function. For a vectorized one, every point."""
    success: bool
    """The search converged. With a target, `stop.reward`: that was reached."""
    message: str
    """Why it stopped."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


def _box(bounds: Any) -> dict[str, Any]:
    """From (low, high) pairs with None for no bound, or from SciPy's `Bounds`."""
    if hasattr(bounds, "lb"):
        return {"problem.lower": np.squeeze(bounds.lb), "problem.upper": np.squeeze(bounds.ub)}
    try:
        pairs = [(-np.inf if low is None else low, np.inf if high is None else high) for low, high in bounds]
    except (TypeError, ValueError):
        raise InputError(f"bounds must be a (low, high) pair per coordinate, not {bounds!r:.60}") from None
    return {"problem.lower": [low for low, _ in pairs], "problem.upper": [high for _, high in pairs]}


def _with_arguments(f: Callable[..., Any], args: Sequence[Any]) -> Callable[..., Any]:
    @functools.wraps(f)
    def bound(x: Floats, **seeded: Any) -> Any:
        return f(x, *args, **seeded)

    # It still takes `seed` or `rng` if f does.
    signature = inspect.signature(f)
    first, *rest = signature.parameters.values()
    named = [each for each in rest if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    left = [each for each in rest if each not in named[: len(args)]]
    bound.__signature__ = signature.replace(parameters=[first, *left])  # type: ignore[attr-defined]
    return bound


def _verdict(config: Config, result: RunResult) -> tuple[bool, str]:
    """Whether it succeeded, and why it stopped."""
    reason, target, checkpoint = result.reason, config.stop.reward, result.checkpoint
    if reason == "stop.reward":
        return True, f"reached the target, {target:g}"
    if not result.finished:
        return False, "stopped by the callback" + (
            "" if checkpoint.best else ", before any value was confirmed"
        )
    if checkpoint.best is None:
        return False, f"ended ({reason}) with no finite value"
    if reason == "diverged":
        return False, "diverged: the steps grew without end, so the function may have no minimum"
    strategy = UPDATES[config.search.update]
    converged = strategy.convergence(checkpoint.state.strategy_state)
    if reason == "converged":
        message = f"converged: {converged}"
    else:
        message = f"reached {reason} = {getattr(config.stop, reason.removeprefix('stop.')):,}"
        if converged:
            message = f"converged: {converged}. A restart had found nothing better when it {message}"
        elif strategy.converges:
            message += " before it converged"
        elif target is None:
            message += f"; {config.search.method} has no test of convergence"
    if target is not None:
        return (
            False,
            f"missed the target, {target:g}: the best value is {checkpoint.best.reward:g}. It {message}",
        )
    return bool(converged), message


def minimize(
    f: Callable[..., Any],
    x0: ArrayLike,
    args: Any = (),
    method: str | None = None,
    *,
    bounds: Any = None,
    options: Mapping[str, Any] | None = None,
    callback: Callable[[Progress], Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    comm: Any = None,
) -> Result:
    """Minimize f(x, *args) from x0, on every rank of `comm`. `options` are settings, as for `train`.

    With `out`, the run is logged there and resumes.
    """
    args = args if isinstance(args, tuple) else (args,)
    settings = {
        "problem.function": _with_arguments(f, args) if args else f,
        "problem.start": as_vector(x0),
        "problem.minimize": True,
        **({} if method is None else {"search.method": method}),
        **({} if bounds is None else _box(bounds)),
    }
    config, result = run_to_end(settings, Path(out) if out else None, options or {}, comm, callback)
    reached, chosen = result.checkpoint, result.checkpoint.chosen
    fun = reached.best.reward if reached.best else np.nan  # a candidate's value may be luck
    return Result(
        chosen.params.copy(), fun, reached.state.generation, reached.calls, *_verdict(config, result)
    )
