import gc
from pathlib import Path

import click

from es_mpi.cli.mpiexec import restart_under_mpiexec
from es_mpi.cli.passing import sweep_option
from es_mpi.parallel import launcher


def _sweep(
    source: str,
    settings: tuple[str, ...],
    out: str,
    sweep: tuple[str, ...],
    ranks: int | None,
    cores: int | None,
) -> int:
    if launcher.launched_ranks():
        raise click.UsageError("--sweep starts each run's ranks itself. Run it without mpirun or srun.")
    from es_mpi.cli.workstation import train_sweep
    from es_mpi.config.sources import parse_assignments
    from es_mpi.runs.sweep import expand, resolve_all

    configs = resolve_all(source, expand(sweep, parse_assignments(settings)), Path(out))
    return train_sweep(configs, Path(out), ranks, cores)


@click.command("train")
@click.argument("source")
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--out", required=True, metavar="DIR", help="The run's folder.")
@click.option(
    "-n", "--ranks", type=click.IntRange(1), metavar="RANKS", help="Start mpiexec with this many ranks."
)
@sweep_option
@click.option(
    "--cores", type=click.IntRange(1), metavar="N", help="How many a sweep keeps busy. By default, all."
)
def command(
    source: str,
    settings: tuple[str, ...],
    out: str,
    ranks: int | None,
    sweep: tuple[str, ...],
    cores: int | None,
) -> int:
    """Train a policy. The same command again resumes.

    SOURCE is a TOML file, a preset's name or a Gymnasium id. A VALUE is read as TOML, else as a bare string.
    Run it under mpirun or srun, with -n, or alone as one rank.

    With --sweep, it keeps this machine's cores busy with a run for each value. Then -n is for each run.
    """
    if not out:
        raise click.BadParameter("it is empty.", param_hint="--out")
    if sweep:
        return _sweep(source, settings, out, sweep, ranks, cores)
    if cores:
        raise click.UsageError("--cores is for --sweep. For one run, give -n.")
    if ranks:
        restart_under_mpiexec(ranks, ["train", "--out", out, "--", source, *settings])
    launcher.hold_signals()
    gc.disable()  # what the imports make lives for ever, and searching it for garbage slows the start

    from es_mpi.cli.display import Display
    from es_mpi.cli.terminal import drop_unwritable_output
    from es_mpi.config.resolve import resolve
    from es_mpi.config.sources import parse_assignments
    from es_mpi.supervision.stopping import STOPPED_EARLY
    from es_mpi.training.launching import launch

    drop_unwritable_output()
    gc.freeze()
    gc.enable()
    with Display() as display:
        result = launch(
            lambda: resolve(source, parse_assignments(settings), Path(out)), Path(out), display, may_exit=True
        )
    return 0 if result.finished else STOPPED_EARLY
