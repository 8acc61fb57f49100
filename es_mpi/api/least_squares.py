"""`es_mpi.least_squares`, in the manner of SciPy's."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from es_mpi.api.ask_tell import as_vector
from es_mpi.api.fits import fit_of
from es_mpi.api.minimizing import Result, solve
from es_mpi.api.scipy_arguments import Function, adapted, box_of
from es_mpi.core import Floats, InputError, RunError
from es_mpi.core.outputs import floats

LOSSES: dict[str, Callable[[Floats], Floats]] = {
    "soft_l1": lambda z: 2 * z / (np.sqrt(1 + z) + 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}
"""ρ, of a residual's square in units of `f_scale`."""
_NOT_NEEDED = {"xtol", "gtol", "diff_step", "tr_solver", "tr_options", "jac_sparsity", "verbose"}


@dataclass(frozen=True, eq=False)
class FitResult(Result):
    fun: Floats  # type: ignore[assignment]
    """The residuals at x."""
    cost: float
    """Half the sum of their squares, as in SciPy."""
    jac: Floats
    grad: Floats
    optimality: float
    active_mask: Floats
    stderr: Floats
    """Infinite for a parameter that the data do not determine, and NaN for one on a bound."""
    correlation: Floats
    warnings: list[str]


def least_squares(
    fun: Function,
    x0: ArrayLike,
    jac: Any = None,
    bounds: Any = (-np.inf, np.inf),
    method: str | None = None,
    ftol: float | None = None,
    *,
    x_scale: Any = None,
    loss: str = "linear",
    f_scale: float = 1.0,
    max_nfev: int | None = None,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    callback: Function | None = None,
    options: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    comm: Any = None,
    **unused: Any,
) -> FitResult:
    """Minimize the sum of squares of fun(x, *args, **kwargs) from x0, on every rank of `comm`.

    `max_nfev` counts every call, those for the differences too. The other arguments are as for `minimize`.
    """
    if stray := unused.keys() - _NOT_NEEDED:
        raise InputError(f"least_squares takes no {min(stray)}. Settings go in options")
    if loss != "linear" and loss not in LOSSES:
        raise InputError(f"loss must be one of linear, {', '.join(LOSSES)}, not {loss!r:.60}")
    if not hasattr(bounds, "lb") and len(bounds) != 2:
        raise InputError(f"bounds must be (lower, upper), each a number or a vector, not {bounds!r:.60}")

    def finish(x: Floats, returned: Any) -> dict[str, Any]:
        residuals = floats(returned, "an array of real numbers")
        if loss != "linear":
            residuals = np.sign(residuals) * f_scale * np.sqrt(LOSSES[loss](np.square(residuals / f_scale)))
        return {"residuals": residuals}

    settings = (
        box_of(bounds) if hasattr(bounds, "lb") else {"problem.lower": bounds[0], "problem.upper": bounds[1]}
    )
    if method not in (None, "trf", "dogbox", "lm"):
        settings["search.method"] = method
    if x_scale is not None and not isinstance(x_scale, str):
        settings["problem.scale"] = x_scale
    settings |= {"problem.function": adapted(fun, args, kwargs or {}, finish), "problem.start": as_vector(x0)}
    if loss != "linear" and max_nfev:  # one call is kept for the plain residuals
        max_nfev = max(max_nfev - 1, 1)
    options = {"ftol": ftol, "maxfev": max_nfev, **(options or {})}
    result, config, checkpoint = solve(settings, options, callback, out, comm)
    if not (fit := fit_of(config, checkpoint, len(checkpoint.best.outputs) if checkpoint.best else 0)):
        raise RunError(f"the fit has no result: {result.message}")

    n, at = len(result.x), [int(name[1:]) for name in fit.names]  # the others are fixed by their bounds
    jacobian, stderr, correlation, active = (
        np.zeros((len(fit.residuals), n)),
        np.zeros(n),
        np.eye(n),
        np.zeros(n, int),
    )
    jacobian[:, at], stderr[at], active[at] = fit.jacobian, fit.stderr, fit.bound
    correlation[np.ix_(at, at)], gradient = fit.correlation, fit.residuals @ jacobian
    fields: dict[str, Any] = dict(result) | {"fun": fit.residuals, "status": 2 if result.success else 0}
    if loss != "linear":
        fields |= {"fun": np.ravel(fun(result.x.copy(), *args, **kwargs or {})), "nfev": result.nfev + 1}
    return FitResult(
        **fields,
        cost=result.fun / 2,
        jac=jacobian,
        grad=gradient,
        optimality=float(abs(gradient[active == 0]).max(initial=0)),
        active_mask=active,
        stderr=stderr,
        correlation=correlation,
        warnings=fit.warnings,
    )
