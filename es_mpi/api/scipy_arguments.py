"""What SciPy's users type, as settings and as functions that return a dict."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from es_mpi.api.training import Progress
from es_mpi.core import Floats, InputError
from es_mpi.core.outputs import floats

Function = Callable[..., Any]
_OPTIONS = {"maxiter": "stop.generations", "maxfev": "stop.calls", "maxfun": "stop.calls", "disp": None}
_OPTIONS |= dict.fromkeys(("tol", "ftol", "fatol"), "search.tolerance")


def settings_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """As in SciPy, None leaves one of its options to the default."""
    own = {key: value for key, value in options.items() if key not in _OPTIONS}
    return own | {
        name: options[key] for key, name in _OPTIONS.items() if name and options.get(key) is not None
    }


def box_of(bounds: Any) -> dict[str, Any]:
    """From (low, high) pairs with None for no bound, or from SciPy's `Bounds`."""
    if hasattr(bounds, "lb"):
        return {"problem.lower": np.squeeze(bounds.lb), "problem.upper": np.squeeze(bounds.ub)}
    try:
        pairs = [(-np.inf if low is None else low, np.inf if high is None else high) for low, high in bounds]
    except (TypeError, ValueError):
        raise InputError(f"bounds must be a (low, high) pair per coordinate, not {bounds!r:.60}") from None
    return {"problem.lower": [low for low, _ in pairs], "problem.upper": [high for _, high in pairs]}


def adapted(
    fun: Function, args: Sequence[Any], kwargs: Mapping[str, Any], finish: Callable[[Floats, Any], Any]
) -> Function:
    """x -> finish(x, fun(x, *args, **kwargs)). It still takes `seed` or `rng` if `fun` does."""

    @functools.wraps(fun)
    def bound(x: Floats, **more: Any) -> Any:
        return finish(x, fun(x.copy(), *args, **kwargs, **more))

    signature = inspect.signature(fun)
    first, *rest = signature.parameters.values()
    named = [each for each in rest if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    left = [each for each in rest if each not in named[: len(args)] and each.name not in kwargs]
    bound.__signature__ = signature.replace(parameters=[first, *left])  # type: ignore[attr-defined]
    return bound


def _range_of(constraint: Any) -> tuple[Function, Any, Any]:
    """The function, and the least and the most that it may be."""
    if isinstance(constraint, Mapping):
        kind, fun = str(constraint.get("type")).lower(), constraint.get("fun")
        if kind not in ("ineq", "eq") or not callable(fun):
            raise InputError(
                f'a constraint needs a "type" of "ineq" or "eq", and a "fun": {constraint!r:.80}'
            )
        return lambda x: fun(x, *constraint.get("args", ())), 0.0, np.inf if kind == "ineq" else 0.0
    if np.any(getattr(constraint, "keep_feasible", False)):
        raise InputError(
            "keep_feasible holds only for bounds: the search also calls points that break a constraint"
        )
    if hasattr(constraint, "A"):
        return constraint.A.dot, constraint.lb, constraint.ub
    if hasattr(constraint, "fun"):
        return constraint.fun, constraint.lb, constraint.ub
    raise InputError(
        f"a constraint must be a dict, LinearConstraint or NonlinearConstraint, not {constraint!r:.60}"
    )


def with_constraints(constraints: Any) -> Callable[[Floats, Any], dict[str, Any]]:
    """From a point and its value to our dict. The names count the constraints, and then their entries."""
    ranges = [
        _range_of(each) for each in (constraints if isinstance(constraints, list | tuple) else [constraints])
    ]

    def finish(x: Floats, value: Any) -> dict[str, Any]:
        below, equal = {}, {}
        for number, (fun, least, most) in enumerate(ranges):
            entries = np.broadcast(floats(fun(x.copy()), "numbers from its constraints").ravel(), least, most)
            for index, (entry, low, high) in enumerate(entries):
                name = f"{number}[{index}]" if entries.size > 1 else str(number)
                if low == high:
                    equal[name] = entry - low
                    continue
                if low > -np.inf:
                    below[f"{name}.lower"] = low - entry
                if high < np.inf:
                    below[f"{name}.upper"] = entry - high
        return {"value": value, "constraints": below, "equalities": equal}

    return finish


def calling(callback: Function | None) -> Callable[[Progress], Any] | None:
    """One whose argument is named `xk` or `x` gets the best point alone. `StopIteration` stops the run."""
    if callback is None:
        return None
    try:
        first = next(iter(inspect.signature(callback).parameters), "")
    except ValueError:  # written in C
        first = ""

    def call(progress: Progress) -> Any:
        try:
            if first == "intermediate_result":
                return callback(intermediate_result=progress)
            return callback(progress.x if first in ("xk", "x") else progress)
        except StopIteration:
            return True

    return call
