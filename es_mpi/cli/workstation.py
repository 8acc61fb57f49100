"""`train --sweep`: each run is a `train` command of its own, and as many go on at once as there are cores."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from es_mpi.analysis import wording
from es_mpi.analysis.finding import read_runs
from es_mpi.analysis.runs import DIED
from es_mpi.analysis.status import status_of
from es_mpi.cli.mpiexec import find_mpiexec, mpiexec_words
from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.isolation.children import UNBOUND
from es_mpi.isolation.reaper import signal_when_orphaned
from es_mpi.parallel.launcher import OUR_LIMITS, STOP_SIGNALS, usable_cores
from es_mpi.runs.build import build_problem
from es_mpi.runs.logs import has_finished, open_own_log
from es_mpi.storage.schema import LOG_NAME
from es_mpi.supervision.stopping import STOPPED_EARLY

OUTPUT_NAME = "train.out"
POLL_SECONDS = 0.05


class _Job(NamedTuple):
    name: str
    ranks: int
    process: "subprocess.Popen[bytes]"


def ranks_per_run(runs: int, cores: int) -> list[int]:
    """One rank a run wastes the least. The runs that would be left over at the end go first, and share the
    cores: five runs on four cores take 1¼ runs' time, not 2."""
    left_over = runs % cores
    return [cores // left_over if number < left_over else 1 for number in range(runs)]


def _require_a_problem(configs: Mapping[str, Config]) -> None:
    """A wrong name or a missing file is refused once, and not once per run."""
    refusals: dict[str, InputError] = {}
    for config in configs.values():
        if (key := repr((config.problem, config.policy, config.warm_start))) not in refusals:
            try:
                with closing(build_problem(config)):
                    return
            except InputError as error:
                refusals[key] = error
    raise next(iter(refusals.values()))


def _has_finished(config: Config, folder: Path) -> bool:
    log = open_own_log(folder / LOG_NAME, config)
    return bool(log and has_finished(config, log))


def _under_nohup() -> bool:
    return signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


def _start(config: Config, folder: Path, ranks: int, settings: Path) -> "subprocess.Popen[bytes]":
    """It reads a copy of its settings, so editing the source during a sweep changes nothing. The other
    runs fill the cores, so its commands keep our limit of one thread."""
    settings.write_text(config.to_toml(), encoding="utf-8", errors="surrogateescape")
    folder.mkdir(parents=True, exist_ok=True)
    launcher = mpiexec_words(ranks) if ranks > 1 else []
    with (folder / OUTPUT_NAME).open("ab") as output:
        return subprocess.Popen(
            [*launcher, sys.executable, "-P", "-m", "es_mpi", "train", settings, "--out", folder],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={name: value for name, value in (UNBOUND | os.environ).items() if name != OUR_LIMITS},
            start_new_session=_under_nohup(),  # a launcher heeds a hangup all the same
            preexec_fn=partial(signal_when_orphaned, signal.SIGUSR1),  # a killed sweep's runs save, and stop
        )


def _train_all(
    configs: Mapping[str, Config], folder: Path, ranks: list[int], cores: int
) -> Iterator[tuple[str, int]]:
    """Each run's name and exit status, as it ends. After a stop signal, no other starts."""
    waiting, jobs, signals = deque(zip(configs, ranks, strict=True)), list[_Job](), list[int]()

    def stop_jobs() -> None:
        waiting.clear()
        for job in jobs:  # the one signal that every launcher passes on, and waits out
            job.process.send_signal(signal.SIGUSR1)

    with ExitStack() as cleanup:
        copies = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        cleanup.callback(stop_jobs)
        for number in set(STOP_SIGNALS) - ({signal.SIGHUP} if _under_nohup() else set()):
            before = signal.signal(number, lambda number, frame: signals.append(number))
            cleanup.callback(signal.signal, number, before)
        stopping = False
        while waiting or jobs:
            if signals and not stopping:
                stopping = True
                stop_jobs()
            elif waiting and (not jobs or sum(job.ranks for job in jobs) + waiting[0][1] <= cores):
                name, size = waiting.popleft()
                try:
                    process = _start(configs[name], folder / name, size, copies / f"{len(waiting)}.toml")
                except OSError as error:
                    raise InputError(f"cannot start a run in {folder / name}: {error.strerror}") from None
                jobs.append(_Job(name, size, process))
            elif ended := next((job for job in jobs if job.process.poll() is not None), None):
                jobs.remove(ended)
                status = ended.process.returncode
                # A run that was still starting has no handler for the signal yet.
                yield ended.name, STOPPED_EARLY if signals and status else status
            else:
                time.sleep(POLL_SECONDS)


def _outcome(folder: Path, status: int) -> str:
    if status == STOPPED_EARLY:
        return "stopped"
    rows, _ = read_runs([str(folder)], status_of)
    if not status:
        return "finished" + "".join(
            f", best {wording.score(row.best)}" for row in rows if row.best is not None
        )
    why = f"signal {-status}" if status < 0 else f"exit status {status}"
    if status == 2:
        with suppress(OSError):
            why = (folder / OUTPUT_NAME).read_text("utf-8", "replace").rpartition("error: ")[2].strip()
    elif rows and rows[0].state == "failed" and rows[0].reason != DIED:
        why = rows[0].reason
    return wording.printable(f"failed: {why:.600}. See {folder / OUTPUT_NAME}")


def train_sweep(configs: Mapping[str, Config], folder: Path, ranks: int | None, cores: int | None) -> int:
    """Train each run in the folder of its name. Returns the exit status."""
    _require_a_problem(configs)
    cores = cores or usable_cores()
    if ranks and ranks > 1:
        mpiexec_words(ranks)  # for its refusal
    # A finished run is started too, to check that its problem has not changed. One rank does that.
    done = [name for name, config in configs.items() if _has_finished(config, folder / name)]
    if done:
        click.echo(f"{len(done):,} of the {len(configs):,} runs have finished")
    if left := len(configs) - len(done):
        click.echo(f"training {wording.plural(left, 'run')} on {wording.plural(cores, 'core')}")
    shares = [1] * len(done)
    shares += [ranks or 1] * left if ranks or not find_mpiexec() else ranks_per_run(left, cores)
    configs = {name: configs[name] for name in done} | dict(configs)
    statuses = []
    for name, status in _train_all(configs, folder, shares, cores):
        statuses.append(status)
        click.echo(f"[{len(statuses)}/{len(configs)}] {name}: {_outcome(folder / name, status)}")
    finished, failed = statuses.count(0), sum(status not in (0, STOPPED_EARLY) for status in statuses)
    counts = {"finished": finished, "failed": failed, "unfinished": len(configs) - finished - failed}
    line = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    click.echo(line + ("" if finished == len(configs) else ". The same command resumes, and retries."))
    return STOPPED_EARLY if counts["unfinished"] else 1 if failed else 0
