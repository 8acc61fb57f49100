"""The defaults that depend on the problem. Settings are not yet checked here: a wrong one is passed on."""

from contextlib import suppress

import numpy as np

from es_mpi.config.fields import Settings
from es_mpi.config.problem import ProblemSettings
from es_mpi.search.methods import FOR_FUNCTIONS, METHODS, UPDATES
from es_mpi.search.surrogate import FULL_DIM

GENERATIONS = 1000
"""The cap of a function's run. Where a run is expected to end by itself, it is this for each parameter."""
REVISION = 2
_BUDGETS = {"generations", "steps", "calls", "seconds"}
_OF_ANY_METHOD = {"directions", "sigma", "restarts", "surrogate", "tolerance", "revision"}


def _dimension(problem: Settings) -> int:
    with suppress(OSError, ValueError):  # whatever is wrong is reported later, by name
        settings = ProblemSettings.model_validate(problem)
        if settings.space:
            return len(settings.space.axes)
        start = settings.start
        return settings.dim or np.size(
            np.lib.format.open_memmap(start, "r") if isinstance(start, str) else start
        )
    return 1


def _surrogate_pays(problem: Settings) -> bool:
    """A vectorized function is taken to be cheaper than the model, which knows only real parameters."""
    with suppress(ValueError):
        space = ProblemSettings.model_validate(problem).space
        if space and any(axis.integer or axis.choice_of for axis in space.axes):
            return False
    return not problem.get("vectorized") and _dimension(problem) <= FULL_DIM


def with_problem_defaults(given: Settings) -> Settings:
    sections = {name: given.get(name, {}) for name in ("problem", "search", "stop", "eval")}
    if not all(isinstance(section, dict) for section in sections.values()):
        return sections | given
    problem, search, stop, evaluation = (dict(section) for section in sections.values())
    if "env" in problem:
        return given | sections | {"stop": stop or {"steps": 2_000_000}}

    # Whoever sets a step size, say, means a method that has one.
    if chosen := search.keys() <= _OF_ANY_METHOD and not given.get("optimizer"):
        dim, search["auto_method"] = _dimension(problem), True
        search["method"] = next(name for name in FOR_FUNCTIONS if dim <= UPDATES[name].max_dim)
    method = METHODS.get(str(search.get("method")).lower())
    converges = bool(method and UPDATES[method.search["update"]].converges)
    if (chosen or converges) and "sigma" not in search and "parameters" not in problem:
        problem.setdefault("scale", "auto")
    if search.setdefault("revision", REVISION) != 1 and converges and "surrogate" not in search:
        search["surrogate"] = _surrogate_pays(problem)
    if not stop.keys() & _BUDGETS:
        stop["generations"] = GENERATIONS * (min(_dimension(problem), 1000) if converges or stop else 1)
        if search.get("surrogate") and search.get("directions", "auto") == "auto":  # many are a call or two
            stop |= {"generations": 5 * stop["generations"], "steps": 10 * stop["generations"]}
    return given | {"problem": problem, "search": search, "stop": stop, "eval": {"episodes": 1} | evaluation}
