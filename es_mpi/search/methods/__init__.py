"""A file per strategy, with its named methods, defaults, checks, state and update."""

from es_mpi.search.methods.cem import CrossEntropy
from es_mpi.search.methods.cma_es import CmaEs
from es_mpi.search.methods.gauss_newton import GaussNewton
from es_mpi.search.methods.gradient import GradientAscent
from es_mpi.search.methods.nesterov_spokoiny import NesterovSpokoiny
from es_mpi.search.methods.pgpe import Pgpe
from es_mpi.search.methods.snes import SeparableNes
from es_mpi.search.strategy import Method, Strategy

UPDATES: dict[str, type[Strategy]] = {
    "gradient": GradientAscent,
    "nesterov-spokoiny": NesterovSpokoiny,
    "cem": CrossEntropy,
    "pgpe": Pgpe,
    "snes": SeparableNes,
    "cma-es": CmaEs,
    "gauss-newton": GaussNewton,
}
"""By `search.update`."""
METHODS = {
    name: Method({"update": update, **method.search}, method.optimizer)
    for update, strategy in UPDATES.items()
    for name, method in strategy.methods.items()
}
"""By `search.method`."""
DEFAULT_METHOD = "ars"
FOR_FUNCTIONS = ("cma-es", "snes")
"""The default for a function is the first of these that takes its dimension."""
FOR_RESIDUALS = "gauss-newton"
