"""The only import of mpi4py: a few verbs that also work on one process."""

import os
import socket
import sys
import time
import traceback
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import numpy as np
import psutil
from numpy.typing import NDArray

from es_mpi.core import Floats, InputError, Ints, RunError
from es_mpi.core.atomic import NodeMemory, take_ticket
from es_mpi.parallel import launcher
from es_mpi.parallel.mailbox import Mailbox
from es_mpi.parallel.shared_memory import check_room, has_room, unlink_mpich_segments
from es_mpi.search.node import Assemble, Fill
from es_mpi.search.noise import Table

T = TypeVar("T")
SPIN_SECONDS = 0.002
NAP_SECONDS = 0.0001
CACHE_LINE = 8
"""In words."""


def _load_mpi() -> Any:
    launcher.leave_interactive_step()
    launcher.yield_when_crowded()
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        mpi4py.rc.finalize = True
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"no MPI library could be loaded ({str(error).splitlines()[0]}). "
            "On a workstation: pip install mpich. On a cluster: load the site's MPI module "
            "(on a Cray, cray-mpich-abi)"
        ) from None
    return MPI


def _thread_level(mpi: Any) -> int:
    """What MPI4PY_RC_THREAD_LEVEL or `mpi4py.rc` asks for. By default, the highest."""
    from mpi4py import rc

    name = str(rc.thread_level) if rc.threads else "single"
    if (level := getattr(mpi, f"THREAD_{name.upper()}", None)) is None:
        raise InputError(
            f"MPI4PY_RC_THREAD_LEVEL must be multiple, serialized, funneled or single, not {name!r}"
        )
    return level


def _allow_shared_windows() -> None:
    """Sites often set OMPI_MCA_osc=ucx, and of Open MPI's components only `sm` always shares memory."""
    given = os.environ.get("OMPI_MCA_osc", "")  # noqa: SIM112 (Open MPI's own spelling)
    others = ",".join(name for name in given.removeprefix("^").split(",") if name not in ("sm", ""))
    if given:
        excluded = f"^{others}" if others else ""
        os.environ["OMPI_MCA_osc"] = excluded if given.startswith("^") else f"sm,{others}"  # noqa: SIM112


def _start_mpi() -> Any:
    mpi = _load_mpi()
    if not mpi.Is_initialized():
        check_room(0, launcher.ranks_on_node(), "MPI")
        _allow_shared_windows()
        # We fork a keeper, and the user's code may fork. Without this, libfabric's EFA provider aborts then.
        os.environ.setdefault("FI_EFA_FORK_SAFE", "1")
        mpi.Init_thread(_thread_level(mpi))
    return mpi


def _vendor(mpi: Any) -> tuple[str, str]:
    name, version = mpi.get_vendor()
    return name, ".".join(map(str, version))


def library_facts() -> dict[str, str]:
    """Which MPI library loads, without starting it."""
    mpi = _load_mpi()
    vendor, version = _vendor(mpi)
    mapped = (Path(region.path) for region in psutil.Process().memory_maps())
    return {
        "vendor": vendor,
        "version": version,
        "description": mpi.Get_library_version().strip("\0\n "),
        "path": str(next((path for path in mapped if path.name.startswith("libmpi")), "")),
    }


class OwnError(Exception):
    """An `InputError` or `RunError` that only this rank has."""


class World:
    """The ranks of one run. A method is collective unless it is `claim` or comes after `alone`."""

    def __init__(self, comm: Any = None) -> None:
        self._mpi = _start_mpi()
        if self._mpi.COMM_WORLD.size == 1 and launcher.launched_ranks() > 1:
            plugin = "pmix" if self._mpi.get_vendor()[0] == "Open MPI" else "pmi2"
            raise InputError(
                f"the launcher started {launcher.launched_ranks()} separate programs, not one MPI job. "
                f"Use the mpiexec of the MPI library that mpi4py loads, or try: srun --mpi={plugin}"
            )
        self._comm = (self._mpi.COMM_WORLD if comm is None else comm).Dup()
        self._node = self._comm.Split_type(self._mpi.COMM_TYPE_SHARED, key=self._comm.rank)
        self.rank: int = self._comm.rank
        self.size: int = self._comm.size
        self.node_size: int = self._node.size
        leads = self._node.rank == 0
        self._ranks_before: int = self._node.bcast(self._comm.exscan(self.node_size * leads) or 0)
        self._windows: list[Any] = []
        self._counters = self._shared(2, np.int64)
        self.hosts = self.gather(socket.gethostname())
        self.mailbox = Mailbox(self._comm, self._mpi.Query_thread() == self._mpi.THREAD_MULTIPLE)
        self.rounds = 0
        if leads:
            self._counters[:] = 0
        self._node.Barrier()
        if leads and self.size == self._mpi.COMM_WORLD.size:  # only then has every rank surely mapped them
            unlink_mpich_segments()

    def close(self) -> None:
        """Arrays from `share` must not be used after this."""
        self.mailbox.drain()
        for handle in (*self._windows, self._node, self._comm):
            handle.Free()

    def _shared(self, length: int, dtype: type) -> NDArray[Any]:
        if self.node_size == 1:
            return np.empty(length, dtype)
        size = length * np.dtype(dtype).itemsize if self._node.rank == 0 else 0
        try:
            self._windows.append(self._mpi.Win.Allocate_shared(size, comm=self._node))
            return np.frombuffer(self._windows[-1].Shared_query(0)[0], dtype, length)
        except self._mpi.Exception as error:
            raise InputError(
                f"MPI cannot share memory between the ranks of a node ({error}). "
                "With Open MPI, set OMPI_MCA_osc=sm. Else run one rank per node"
            ) from None

    def share(self, length: int, fill: Fill) -> Table:
        """One table per node, which its ranks fill together."""
        self.agree(lambda: check_room(4 * length, self.node_size, "the noise table"))
        table = self._shared(length, np.float32)
        fill(table, self._node.rank, self.node_size)
        self._wait(self._node.Ibarrier())
        return table

    def assembler(self, length: int) -> Assemble:
        """Each of a node's ranks fills its part of an array, and all get the whole."""
        self.agree(lambda: check_room(16 * length, self.node_size, "the update"))
        # Two alternate, so that a quick rank can fill the next while a slow one still copies the last.
        arrays = cycle(self._shared(2 * length, np.float64).reshape(2, length))

        def assemble(fill: Fill) -> Floats:
            fill(array := next(arrays), self._node.rank, self.node_size)
            self._wait(self._node.Ibarrier())
            return array.copy()

        return assemble

    def node_board(self, width: int) -> dict[int, Ints]:
        """A row of zeros for each rank of this node, by rank, that all of them can read."""
        rows = self._shared(self.node_size * CACHE_LINE, np.int64).reshape(-1, CACHE_LINE)[:, :width]
        rows[self._node.rank] = 0
        return dict(zip(self._node.allgather(self.rank), rows, strict=True))

    def node_memory(self, words_per_rank: int) -> NodeMemory | None:
        """None where a node has one rank, its ranks want different sizes, or it has no room to spare."""
        length, place = words_per_rank * self.node_size, self._node.rank
        wishes = self._node.allgather(words_per_rank * has_room(2 * 8 * length, self.node_size))
        if self.node_size == 1 or min(wishes) == 0 or len(set(wishes)) > 1:
            return None
        words = self._shared(length, np.int64)
        words.reshape(self.node_size, -1)[place] = 0
        self._wait(self._node.Ibarrier())
        return NodeMemory(words, place, self.node_size)

    def node_leaders(self) -> list[int]:
        """For each rank, the first rank of its node."""
        return self.gather(self._node.bcast(self.rank))

    def node_cpus(self) -> set[int]:
        """Those that any rank of this node may use."""
        return set().union(*self._node.allgather(launcher.own_cpus()))

    def cores_per_rank(self) -> int:
        """This rank's share of the CPUs that it may use."""
        own = launcher.own_cpus()
        sharing = sum(bool(own & theirs) for theirs in self._node.allgather(own))
        return max(1, launcher.usable_cores() // sharing)

    def claim(self, slots: int) -> Iterator[int]:
        """This rank's slots, between two calls of `allreduce`.

        Slots are dealt to the nodes in turn, a slot per rank. Within a node, whoever is free takes the next.
        """
        # Two counters alternate, so that one can be zeroed while no rank uses it.
        turn = self.rounds % 2
        counter = self._counters[turn : turn + 1]
        while True:
            deal, place = divmod(take_ticket(counter), self.node_size)
            if (slot := deal * self.size + self._ranks_before + place) >= slots:
                return
            yield slot

    def allreduce(self, words: Ints, meanwhile: Callable[[], bool] = bool) -> None:
        """Sum in place over the ranks. With one writer per word, that is exact in any order. `meanwhile` is
        called over and over until all have come, and says whether it found anything to do."""
        self.rounds += 1
        if self._node.rank == 0:
            self._counters[self.rounds % 2] = 0
        if self.size > 1:
            own = words.copy()  # IN_PLACE would force Open MPI's slowest algorithm
            self._wait(self._comm.Iallreduce(own, words, self._mpi.SUM), meanwhile)

    def _wait(self, request: Any, meanwhile: Callable[[], bool] = bool) -> None:
        """Unlike MPI's own wait, this handles signals and leaves the core to ranks that have work."""
        nap_from = time.perf_counter() + SPIN_SECONDS
        while not request.Test():
            if meanwhile():
                nap_from = time.perf_counter() + SPIN_SECONDS
            elif time.perf_counter() < nap_from:
                os.sched_yield()
            else:
                time.sleep(NAP_SECONDS)

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        self._wait(self._comm.Ibarrier())
        return self._comm.allgather(value)

    def agree(self, action: Callable[[], T]) -> T:
        """Do it on every rank. If it is refused or fails on any, all raise the first rank's error."""
        error = None
        try:
            result = action()
        except (InputError, RunError) as raised:
            error = raised
        errors = self.gather(error)
        for rank, first in enumerate(errors):
            if first is not None:
                if rank == 0:
                    raise error or first
                raise type(first)(f"on {self.name(rank)}: {first}")
        return result

    def on_root(self, action: Callable[[], T]) -> T:
        """Do it on rank 0, and give every rank the result or the error."""
        return self._comm.bcast(self.agree(lambda: action() if self.rank == 0 else None))

    def on_node_leader(self, action: Callable[[], T]) -> T:
        """Do it once per node, and give the node's ranks the result."""
        return self._node.bcast(self.agree(lambda: action() if self._node.rank == 0 else None))

    def require_same(self, facts: Mapping[str, Any]) -> None:
        """Refuse ranks that differ in any of these."""
        digests = self.gather(zlib.crc32(repr(sorted(facts.items())).encode()))
        if (
            rank := next((rank for rank, digest in enumerate(digests) if digest != digests[0]), None)
        ) is None:
            return
        ours, theirs = (self._comm.bcast(dict(facts), root) for root in (0, rank))
        name = next(name for name in ours | theirs if repr(ours.get(name)) != repr(theirs.get(name)))
        raise InputError(
            f"the ranks differ in {name}: {ours.get(name)!s:.80} on {self.name(0)}, "
            f"and {theirs.get(name)!s:.80} on {self.name(rank)}. All need the same files and software"
        )

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Work whose errors the other ranks cannot know of."""
        try:
            yield
        except (InputError, RunError) as error:
            if self.size > 1:
                raise OwnError(str(error)) from error
            raise

    def name(self, rank: int) -> str:
        return f"rank {rank} ({self.hosts[rank]})"

    def blame(self, rank: int, message: str) -> None:
        sys.stdout.flush()
        sys.stderr.write(f"error on {self.name(rank)}: {message}\n")
        sys.stderr.flush()

    def abort(self, status: int) -> NoReturn:
        time.sleep(0.3)  # the launcher drops output that it has not yet passed on
        self._mpi.COMM_WORLD.Abort(status)
        os._exit(status)

    def library(self) -> str:
        return " ".join(_vendor(self._mpi))

    @property
    def own(self) -> Any:
        """A communicator of this rank alone."""
        return self._mpi.COMM_SELF

    @contextmanager
    def first(self, ranks: int) -> Iterator[Any]:
        """A communicator of the first ranks. The others get None."""
        comm = self._comm.Split(self.rank < ranks, self.rank)
        try:
            yield comm if self.rank < ranks else None
        finally:
            comm.Free()


@contextmanager
def join(comm: Any = None) -> Iterator[World]:
    """Ranks raise `InputError` and `RunError` together. Any other exception is one rank's own, and would
    leave the rest waiting for ever, so it ends them all."""
    world = World(comm)
    try:
        yield world
    except (InputError, RunError):
        raise
    except BaseException:
        if world.size > 1:
            world.blame(world.rank, f"\n{traceback.format_exc().rstrip()}")
            world.abort(1)
        raise
    finally:
        world.close()


def say_once(message: str) -> None:
    """Print a message that every rank has. No rank returns before it is out: an exit may end the others."""
    try:
        comm = _start_mpi().COMM_WORLD
    except InputError:
        comm = None
    # Where MPI is missing or the ranks are separate worlds, only the launcher can tell them apart.
    alone = comm is None or comm.size == 1
    if (launcher.launched_rank() if alone else comm.rank) == 0:
        print(message, file=sys.stderr, flush=True)
    elif alone:
        time.sleep(2)
    if comm is not None:
        comm.Barrier()
