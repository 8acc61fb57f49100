"""`es_mpi.minimize`, in the manner of SciPy's."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from es_mpi.api.ask_tell import as_vector
from es_mpi.api.scipy_arguments import Function, adapted, box_of, calling, settings_of, with_constraints
from es_mpi.api.training import run_to_end
from es_mpi.config.schema import Config
from es_mpi.core import Floats
from es_mpi.runs.progress import UNCONVERGED, RunResult
from es_mpi.search.methods import UPDATES
from es_mpi.storage.records import Checkpoint
from es_mpi.training.confirmation import Infeasible


@dataclass(frozen=True, eq=False)
class Result(Mapping[str, Any]):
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
    status: int
    """0 on success, and else 1."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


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
    if reason in UNCONVERGED:
        return False, f"{reason}: {UNCONVERGED[reason]}"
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


def solve(
    settings: dict[str, Any],
    options: Mapping[str, Any],
    callback: Function | None,
    out: str | os.PathLike[str] | None,
    comm: Any,
) -> tuple[Result, Config, Checkpoint]:
    folder, settings = Path(out) if out else None, settings | {"problem.minimize": True}
    try:
        config, result = run_to_end(settings, folder, settings_of(options), comm, calling(callback))
    except Infeasible as error:
        config, reached, success, message = error.config, error.checkpoint, False, str(error)
        assert reached.closest
        x, fun = reached.closest.params, reached.closest.reward
    else:
        reached, (success, message) = result.checkpoint, _verdict(config, result)
        x, fun = reached.chosen.params, reached.best.reward if reached.best else np.nan  # else it may be luck
    counts = reached.state.generation, reached.calls
    return Result(x.copy(), fun, *counts, success, message, int(not success)), config, reached


def minimize(
    fun: Function,
    x0: ArrayLike,
    args: Any = (),
    method: str | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    comm: Any = None,
    **more_options: Any,
) -> Result:
    """Minimize fun(x, *args) from x0, on every rank of `comm`. `options` are settings, as for `train`, or
    SciPy's `maxiter` and `maxfev`. Derivatives are not used.

    With `out`, the run is logged there and resumes.
    """
    args = args if isinstance(args, tuple) else (args,)
    constrain = with_constraints(constraints) if constraints else lambda x, value: value
    if args or constraints or jac is True:
        fun = adapted(fun, args, {}, lambda x, value: constrain(x, value[0] if jac is True else value))
    settings = {
        "problem.function": fun,
        "problem.start": as_vector(x0),
        **({} if method is None else {"search.method": method}),
        **({} if bounds is None else box_of(bounds)),
    }
    return solve(settings, {"tol": tol, **(options or {}), **more_options}, callback, out, comm)[0]
