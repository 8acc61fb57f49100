"""Refuses a run that cannot fit in memory, before anything is allocated."""

import resource

import psutil

from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.parallel import cgroups
from es_mpi.search.samplers import SAMPLERS

VECTORS = 12
"""Arrays of d floats that a rank holds at once: parameters, optimizer, best policies, temporaries."""
BYTES_PER_EPISODE = 160
"""Its slot, its seed, the shaping's temporaries and its row of the log."""
BYTES_PER_REPEAT = 48
"""For each of `problem.episodes`: its seed, its result and their temporaries."""


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"


def check_memory(config: Config, dim: int, ranks_on_node: int) -> None:
    directions, evaluations = config.search.directions_for(dim), config.eval.episodes
    repeats = config.problem.episodes
    table = SAMPLERS[config.search.sampler].shared_bytes(dim)
    what = "problem.dim" if config.problem.function else "the policy"
    per_rank = {
        f"{what} is too large ({dim:,} parameters)": 8 * VECTORS * dim,
        f"search.directions is too large ({directions:,})": 2 * BYTES_PER_EPISODE * directions,
        f"eval.episodes is too large ({evaluations:,})": BYTES_PER_EPISODE * evaluations,
        f"problem.episodes is too large ({repeats:,})": 2 * BYTES_PER_REPEAT * directions * (repeats - 1),
    }
    limits = [("this node", ranks_on_node, psutil.virtual_memory().available)]
    limits += [("this node, within the job's limit", ranks_on_node, free) for free in cgroups.free_memory()]
    if (ulimit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(("a rank, under ulimit -v", 1, ulimit - psutil.Process().memory_info().vms))
    for where, ranks, free in limits:
        if (needed := table + ranks * sum(per_rank.values())) > free:
            raise InputError(
                f"{max(per_rank, key=per_rank.__getitem__)}: the run needs about {_gigabytes(needed)} "
                f"of memory on {where}, and {_gigabytes(free)} is free"
            )
