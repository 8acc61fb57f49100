"""Keeps cores busy with runs. Each is a `train` command of its own, so not even a crash of one ends another.

Under a launcher, the first rank of each node starts that node's runs on the cores of its ranks, which sleep.
All ranks hear of every run's end, and so all follow the same schedule.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from es_mpi.cli.mpiexec import find_mpiexec, mpiexec_words
from es_mpi.config.schema import Config
from es_mpi.isolation.children import LAUNCHER, environment_for_children
from es_mpi.isolation.reaper import signal_when_orphaned
from es_mpi.parallel import launcher, mpi
from es_mpi.runs.race import Round
from es_mpi.supervision.stopping import STOPPED_EARLY, Deadline

T = TypeVar("T")
OUTPUT_NAME = "train.out"
POLL_SECONDS = 0.1
UNSTARTED = 126
"""In place of an exit status, as in a shell."""


class Ended(NamedTuple):
    name: str
    status: int
    report: str = ""
    """A heat's score, or why the run could not be started."""


class _Job(NamedTuple):
    name: str
    ranks: int
    node: int | None = None
    """None for any."""


def spread(runs: int, cores: list[int]) -> list[tuple[int, int | None]]:
    """Each run's ranks and node, given the cores of each node. One rank a run wastes the least. The runs that
    would be left over at the end go first, and share the cores: five on four take 1¼ runs' time, not 2."""
    left_over, counts = runs % sum(cores), [0] * len(cores)
    for _ in range(left_over):
        counts[max(range(len(cores)), key=lambda node: cores[node] / (counts[node] + 1))] += 1
    first = [(cores[node] // count, node) for node, count in enumerate(counts) for _ in range(count)]
    return [*first, *[(1, None)] * (runs - left_over)]


def _under_nohup() -> bool:
    return signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


class Pool:
    """Its methods are collective. `ranks` is for each run, in place of its share."""

    def __init__(self, world: mpi.World | None, cores: int, ranks: int | None, scratch: Path) -> None:
        self._world, self._ranks, self._scratch = world, ranks, scratch
        self.is_root = not world or world.rank == 0
        self.cores: list[int] = [cores]
        """Of each node."""
        self._node: int | None = 0
        """The one whose runs this process starts."""
        if world:
            leaders = world.node_leaders()
            self.cores = [leaders.count(each) for each in sorted(set(leaders))]
            self._node = sorted(set(leaders)).index(world.rank) if world.rank in leaders else None
        self._deadline, self._processes = Deadline(), dict[str, subprocess.Popen[bytes]]()
        self.signalled = self.stopping = False

    def on_root(self, action: Callable[[], T]) -> T:
        return self._world.on_root(action) if self._world else action()

    def say(self, line: str) -> None:
        if self.is_root:
            print(line, flush=True)

    def _report(self, name: str) -> Path:
        return self._scratch / f"{name}.score"

    def _start(self, job: _Job, config: Config, folder: Path, heat: Round | None) -> None:
        """It reads a copy of its settings, so editing the source during a sweep changes nothing. The other
        runs fill the cores, so its commands keep our limit of one thread."""
        settings = self._scratch / f"{job.name}.toml"
        settings.write_text(config.to_toml(), encoding="utf-8", errors="surrogateescape")
        self._report(job.name).unlink(missing_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        words = [sys.executable, "-P", "-m", "es_mpi", "train", str(settings), "--out", str(folder)]
        words += ["--heat", *map(str, heat), str(self._report(job.name))] if heat else []
        ranks = mpiexec_words(job.ranks) if job.ranks > 1 else []
        env = {
            k: value
            for k, value in os.environ.items()
            if k != launcher.OUR_LIMITS and not LAUNCHER.fullmatch(k)
        }
        with (folder / OUTPUT_NAME).open("ab") as output:
            self._processes[job.name] = subprocess.Popen(
                [*ranks, *words],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=_under_nohup(),  # a launcher heeds a hangup all the same
                preexec_fn=partial(signal_when_orphaned, signal.SIGUSR1),  # a killed sweep's runs save
            )

    def stop_runs(self) -> None:
        for process in self._processes.values():
            process.send_signal(signal.SIGUSR1)  # the one signal that every launcher passes on, and waits out

    def _ended_here(self) -> Iterator[Ended]:
        for name in [name for name, process in self._processes.items() if process.poll() is not None]:
            report = self._report(name).read_text() if self._report(name).exists() else ""
            yield Ended(name, self._processes.pop(name).returncode, report)

    def _place(self, job: _Job, running: Mapping[str, _Job]) -> int | None:
        """A node with room for it. An idle one takes any run."""
        free = list(self.cores)
        for other in running.values():
            free[other.node or 0] -= other.ranks
        nodes = range(len(free)) if job.node is None else [job.node]
        roomy = (node for node in nodes if free[node] >= min(job.ranks, self.cores[node]))
        return max(roomy, key=free.__getitem__, default=None)

    def train(
        self, configs: Mapping[str, Config], folder: Path, heat: Round | None = None, alone: int = 0
    ) -> Iterator[Ended]:
        """Each run, as it ends. After a stop no other starts. With `heat`, they are that round of a race. The
        first `alone` of them need only one rank."""
        sizes: list[tuple[int, int | None]] = [(1, None)] * alone
        if self._ranks or not self.on_root(find_mpiexec):
            sizes += [(self._ranks or 1, None)] * (len(configs) - alone)
        else:
            sizes += spread(len(configs) - alone, self.cores)
        waiting = deque(_Job(name, *size) for name, size in zip(configs, sizes, strict=True))
        running, unstarted = dict[str, _Job](), list[Ended]()
        while True:
            news = self.signalled or self._deadline.near(0), [*unstarted, *self._ended_here()]
            every, unstarted = self._world.gather(news) if self._world else [news], []
            if not self.stopping and any(stop for stop, _ in every):
                self.stopping = True
                self.stop_runs()
            for ended in (each for _, of_rank in every for each in of_rank):
                del running[ended.name]
                # A run that was still starting has no handler for the signal yet.
                killed = self.stopping and ended.status not in (0, STOPPED_EARLY)
                yield Ended(ended.name, STOPPED_EARLY) if killed else ended
            while waiting and not self.stopping and (node := self._place(waiting[0], running)) is not None:
                job = waiting.popleft()
                running[job.name] = job._replace(node=node)
                try:
                    if node == self._node:
                        self._start(job, configs[job.name], folder / job.name, heat)
                except OSError as error:
                    unstarted.append(Ended(job.name, UNSTARTED, f"cannot start it: {error.strerror}"))
            if not running:
                return
            time.sleep(POLL_SECONDS)


@contextmanager
def open_pool(cores: int | None, ranks: int | None) -> Iterator[Pool]:
    with ExitStack() as cleanup:
        world = cleanup.enter_context(mpi.join()) if launcher.launched_ranks() else None
        if world:
            cpus = world.node_cpus()
            with suppress(OSError, AttributeError):
                os.sched_setaffinity(0, cpus)
        cleanup.enter_context(environment_for_children({}))
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="es-mpi-")))
        pool = Pool(world, cores or launcher.usable_cores(), ranks, scratch)
        cleanup.callback(pool.stop_runs)
        yield pool


@contextmanager
def heeding_signals(pool: Pool) -> Iterator[None]:
    with ExitStack() as cleanup:
        for number in set(launcher.STOP_SIGNALS) - ({signal.SIGHUP} if _under_nohup() else set()):
            before = signal.signal(number, lambda *_: setattr(pool, "signalled", True))
            cleanup.callback(signal.signal, number, before)
        pool.signalled |= bool(launcher.held_signal())
        yield
