"""The programs that the user's code starts: they must not take themselves for ranks of our job."""

import ctypes
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count, takewhile

LAUNCHER = re.compile(
    r"""
    PMI_.* | PMIX_(?!MCA_|PREFIX).* | MPI_LOCAL.* | PRTE_LAUNCHED | PALS_.* | ALPS_APP_.*
    | OMPI_(COMM_WORLD_|WORLD_|UNIVERSE_|APP_|NUM_APP_|FIRST_|ARGV|COMMAND|FILE_LOCATION).*
    | OMPI_MCA_(ess|orte_|pmix|initial_wdir|num_procs).*
    | SLURM_(STEP|SRUN_|PMI|CPU_BIND).*
    # With these, a child's mpiexec would ask for the job's nodes, which the ranks already fill.
    | SLURM_(JOBID|NODELIST|JOB_NODELIST) | PBS_(NODEFILE|ENVIRONMENT) | LSB_(MCPU_)?HOSTS | PE_HOSTFILE
    | (I_MPI_)?HYDRA_(BOOTSTRAP|LAUNCHER|RMK).* | (OMPI|PRTE)_MCA_(plm|ras)(_slurm_.*)?
    """,
    re.VERBOSE,
)
"""The variables by which a process finds its MPI job. The user's own MPI settings are not among them."""
RANK_NUMBERS = re.compile(r"PMI_RANK|MPI_LOCALRANKID|OMPI_COMM_WORLD_(LOCAL_|NODE_)?RANK")
"""These alone mislead no MPI, and Python code may read them to choose a GPU or a scratch folder."""
UNBOUND = {"PRTE_MCA_hwloc_default_binding_policy": "none", "OMPI_MCA_hwloc_base_binding_policy": "none"}
"""Each of Open MPI's launchers would otherwise bind its ranks to the same first cores."""


def _environment() -> dict[str, str]:
    """As a child inherits it. `os.environ` lacks what MPI has set since Python started."""
    entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
    texts = takewhile(bool, (entries[i] for i in count()))
    return dict(os.fsdecode(text).partition("=")[::2] for text in texts)


@contextmanager
def environment_for_children(settings: Mapping[str, str]) -> Iterator[None]:
    """Hides the launcher, and sets those variables. Enter once MPI has started."""
    before, known = _environment(), dict(os.environ)
    hidden = [name for name in before if LAUNCHER.fullmatch(name) and not RANK_NUMBERS.fullmatch(name)]
    settings = {name: value for name, value in UNBOUND.items() if name not in before} | dict(settings)
    for name in hidden:
        os.environ.pop(name, None)
        os.unsetenv(name)
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings:
            os.environ.pop(name, None)
        for name in before.keys() & {*hidden, *settings}:
            os.putenv(name, before[name])
            if name in known:
                os.environ[name] = known[name]
