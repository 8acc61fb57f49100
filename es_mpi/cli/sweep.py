"""`train --sweep`: every run, to its end."""

from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from es_mpi.analysis import wording
from es_mpi.analysis.finding import read_runs
from es_mpi.analysis.runs import DIED
from es_mpi.analysis.status import status_of
from es_mpi.cli.pool import OUTPUT_NAME, UNSTARTED, Ended, Pool
from es_mpi.config.schema import Config
from es_mpi.core import InputError
from es_mpi.runs.build import build_problem
from es_mpi.runs.logs import has_finished, open_own_log
from es_mpi.storage.schema import LOG_NAME
from es_mpi.supervision.stopping import STOPPED_EARLY


def require_a_problem(configs: Mapping[str, Config]) -> None:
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


def outcome(folder: Path, ended: Ended | None = None) -> str:
    """Of a run that has finished, unless `ended` says otherwise."""
    status = ended.status if ended else 0
    if status == STOPPED_EARLY:
        return "stopped"
    if ended and status == UNSTARTED:
        return f"failed: {ended.report}"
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


def run_sweep(pool: Pool, configs: Mapping[str, Config], folder: Path) -> int:
    """Train each run in the folder of its name. Returns the exit status."""
    # A finished run is started too, to check that its problem has not changed.
    done = pool.on_root(lambda: {k: each for k, each in configs.items() if _has_finished(each, folder / k)})
    if done:
        pool.say(f"{len(done):,} of the {len(configs):,} runs have finished")
    if left := len(configs) - len(done):
        pool.say(f"training {wording.plural(left, 'run')} on {wording.plural(sum(pool.cores), 'core')}")
    statuses = []
    for ended in pool.train(done | dict(configs), folder, alone=len(done)):
        statuses.append(ended.status)
        if pool.is_root:
            pool.say(f"[{len(statuses)}/{len(configs)}] {ended.name}: {outcome(folder / ended.name, ended)}")
    finished, failed = statuses.count(0), sum(status not in (0, STOPPED_EARLY) for status in statuses)
    counts = {"finished": finished, "failed": failed, "unfinished": len(configs) - finished - failed}
    line = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    pool.say(line + ("" if finished == len(configs) else ". The same command resumes, and retries."))
    return STOPPED_EARLY if counts["unfinished"] else 1 if failed else 0
