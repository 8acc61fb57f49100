import gc
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from es_mpi.cli.mpiexec import mpiexec_words, restart_under_mpiexec
from es_mpi.cli.passing import race_option, sweep_option
from es_mpi.parallel import launcher


def _sweep(
    source: str,
    settings: tuple[str, ...],
    sweep: tuple[str, ...],
    submitted: tuple[str, ...],
    folder: Path,
    race: bool,
    ranks: int | None,
    cores: int | None,
) -> int:
    if cores and launcher.launched_ranks():
        raise click.UsageError("Under mpirun or srun, a sweep has a core for each rank. Drop --cores.")
    if ranks and ranks > 1:
        mpiexec_words(ranks)  # for its refusal
    from es_mpi.cli.pool import heeding_signals, open_pool
    from es_mpi.cli.race import run_race
    from es_mpi.cli.sweep import require_a_problem, run_sweep
    from es_mpi.cli.terminal import drop_unwritable_output
    from es_mpi.config.sources import parse_assignments
    from es_mpi.runs.sweep import resolve_all, runs_of
    from es_mpi.slurm.job import note_sweep

    drop_unwritable_output()
    with open_pool(cores, ranks) as pool:
        runs = {name: dict[str, object]() for name in submitted}
        if not runs:
            runs, _ = pool.on_root(lambda: runs_of(source, sweep, parse_assignments(settings), folder))
        configs = pool.on_root(lambda: resolve_all(source, runs, folder, within=bool(submitted)))
        pool.on_root(lambda: require_a_problem(configs))
        pool.on_root(lambda: note_sweep(folder, None))
        status = 1
        try:
            with heeding_signals(pool):
                status = (run_race if race else run_sweep)(pool, configs, folder)
        finally:
            if pool.is_root:
                note_sweep(folder, status)
    return status


@click.command("train")
@click.argument("source")
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--out", required=True, metavar="DIR", help="The run's folder.")
@click.option(
    "-n", "--ranks", type=click.IntRange(1), metavar="RANKS", help="Start mpiexec with this many ranks."
)
@sweep_option
@race_option
@click.option(
    "--run", "submitted", multiple=True, hidden=True
)  # of `submit`: a folder in DIR that holds SOURCE
@click.option(
    "--heat", type=(float, int, Path), hidden=True
)  # of a race: the share of the budget, the cap on the score's episodes, and its file
@click.option(
    "--cores", type=click.IntRange(1), metavar="N", help="How many a sweep keeps busy. By default, all."
)
def command(
    source: str,
    settings: tuple[str, ...],
    out: str,
    ranks: int | None,
    sweep: tuple[str, ...],
    race: bool,
    submitted: tuple[str, ...],
    heat: tuple[float, int, Path] | None,
    cores: int | None,
) -> int:
    """Train a policy. The same command again resumes.

    SOURCE is a TOML file, a preset's name or a Gymnasium id. A VALUE is read as TOML, else as a bare string.
    Run it under mpirun or srun, with -n, or alone as one rank.

    With --sweep, it keeps this machine's cores, or those of the launcher's ranks, busy with a run for each
    value. Then -n is for each run.
    """
    if not out:
        raise click.BadParameter("it is empty.", param_hint="--out")
    if sweep or submitted:
        return _sweep(source, settings, sweep, submitted, Path(out), race, ranks, cores)
    if cores or race:
        raise click.UsageError(
            "--race needs --sweep. To race 8 seeds, give race=8 in its place."
            if race
            else "--cores is for --sweep. Without it, give -n."
        )
    if ranks:
        restart_under_mpiexec(ranks, ["train", "--out", out, "--", source, *settings])
    launcher.hold_signals()
    gc.disable()  # what the imports make lives for ever, and searching it for garbage slows the start

    from es_mpi.cli.display import Display
    from es_mpi.cli.terminal import drop_unwritable_output
    from es_mpi.config.resolve import resolve
    from es_mpi.config.sources import parse_assignments
    from es_mpi.supervision.stopping import STOPPED_EARLY
    from es_mpi.training.heat import Heat
    from es_mpi.training.launching import IsARace, launch

    drop_unwritable_output()
    gc.freeze()
    gc.enable()
    with suppress(IsARace), Display() as display:
        result = launch(
            lambda: resolve(source, parse_assignments(settings), Path(out)),
            Path(out),
            display,
            may_exit=True,
            make_loop=partial(Heat, *heat) if heat else None,
        )
        return 0 if result.finished else STOPPED_EARLY
    cores = None if launcher.launched_ranks() else 1  # a core for each rank, as one run would have had
    return _sweep(source, settings, (), (), Path(out), race=True, ranks=None, cores=cores)
