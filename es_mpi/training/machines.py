"""What a launch runs on, and whether its ranks give the same episodes."""

import os
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

import es_mpi
from es_mpi.core import Episodes, Floats, checksum, moments, seeds
from es_mpi.parallel.mpi import World
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.storage.reader import Outline

LIBRARIES = ("numpy", "numba", "gymnasium", "mujoco", "ale_py", "h5py", "mpi4py")
TRIAL_STEPS = 1000


def versions() -> dict[str, str]:
    loaded = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    return {"es-mpi": es_mpi.__version__, "Python": platform.python_version(), **loaded}


@cache
def cpu() -> str:
    """With the C library, whose mathematical functions differ by release, and by the CPU that it sees."""
    name = platform.machine()
    with suppress(OSError, StopIteration), Path("/proc/cpuinfo").open() as lines:
        name = next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return " ".join(filter(None, (f"{name},", *platform.libc_ver(), os.environ.get("GLIBC_TUNABLES"))))


def same_platform(log: Outline) -> bool:
    """Whether every launch ran on this rank's kind of CPU, with the libraries that it has loaded."""
    for launch in log.launches:
        theirs = dict(each.rsplit(" ", 1) for each in launch["versions"].split(", "))
        if launch.get("cpu") != cpu() or any(theirs.get(k, ours) != ours for k, ours in versions().items()):
            return False
    return True


def _trial_episode(problem: Problem, start: Floats, noise: float) -> Episodes:
    params = start + noise * seeds.generator(0, seeds.Stream.PROBE).standard_normal(problem.dim)
    slots = Slots.scoring(params, from_moments(moments.empty(problem.normalized)), np.zeros(1, np.int64))
    slots.cap = TRIAL_STEPS
    return problem.evaluate_alone(slots)


def ranks_agree(problem: Problem, start: Floats, world: World) -> bool:
    """Whether every rank gives the same trial episode, to the bit. A function may be costly, so it is called
    only where the ranks' CPUs differ."""
    if world.size == 1:
        return True
    # Gymnasium's trial ends by the clock, so it is compared as far as all ranks came.
    trace = list(problem.trial.trace[: min(world.gather(len(problem.trial.trace)))])
    if problem.spaces:
        both = [problem] if problem.reference is problem else [problem, problem.reference]
        engines = [each for each in both if each.engine != "gymnasium"]
        trace += world.agree(lambda: [checksum(_trial_episode(each, start, 0.1)) for each in engines])
    elif len(set(world.gather(cpu()))) > 1:
        trace.append(world.agree(lambda: checksum(_trial_episode(problem, start, 0.0))))
    return len(set(world.gather(checksum(np.array(trace, np.int64))))) == 1
