"""Builds the strategy that the `search` and `optimizer` settings describe."""

from es_mpi.config.coordinates import coordinates
from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.core.outputs import NOTHING_KNOWN, Known
from es_mpi.policies.policy import Architecture
from es_mpi.policies.spaces import from_json
from es_mpi.search.coordinates import InCoordinates
from es_mpi.search.estimators import ESTIMATORS
from es_mpi.search.low_rank import Factoring
from es_mpi.search.methods import UPDATES
from es_mpi.search.node import ALONE, Node
from es_mpi.search.samplers import SAMPLERS
from es_mpi.search.strategy import Setup, Strategy


def factoring_of(config: Config, spaces: str) -> Factoring | None:
    if not config.search.rank:
        return None
    return Architecture(*from_json(spaces), **config.policy.model_dump(), rank=config.search.rank).factoring


def compose_strategy(
    config: Config, dim: int, node: Node = ALONE, known: Known = NOTHING_KNOWN, spaces: str = ""
) -> Strategy:
    """Raises `InputError`, on every rank alike, where settings do not suit each other or the dimension.
    `spaces` are an environment's, as JSON."""
    search, optimizer, box = config.search, config.optimizer, coordinates(config.problem, dim)
    directions, revision = search.directions_for(dim), search.revision or 1
    if box and revision == 1:
        box = box._replace(scale=box.wide)
    if known.layout.constrained and not UPDATES[search.update].handles_constraints:
        raise InputError(f"{search.method} cannot keep constraints. Set search.method = cma-es")
    if search.sampler == "coordinate" and directions > dim:
        raise InputError(
            f"search.directions is {directions}, and the coordinate sampler has only {dim} distinct axes. "
            "Set search.directions = all"
        )
    if search.top and search.top > directions:
        raise InputError(f"search.top ({search.top}) is more than search.directions ({directions})")
    setup = Setup(
        seed=config.seed,
        dim=dim,
        node=node,
        coordinates=box,
        sampler=SAMPLERS[search.sampler],
        estimator=ESTIMATORS[search.estimator],
        shaping=search.shaping,
        directions=directions,
        top=search.top,
        group=search.group,
        sigma=search.sigma_schedule(),
        sigma_rate=search.sigma_rate,
        stepper=optimizer.stepper(),
        smoothness=optimizer.smoothness,
        convexity=optimizer.convexity,
        restarts=search.restarts,
        tolerance=search.tolerance,
        surrogate=bool(search.surrogate) and not known.noisy,
        revision=revision,
        thrifty=search.directions == "auto",
        known=known._replace(values=config.problem.sense * known.values),
        factoring=factoring_of(config, spaces),
    )
    strategy = UPDATES[search.update](setup)
    return InCoordinates(strategy, box) if box and not strategy.handles_coordinates else strategy
