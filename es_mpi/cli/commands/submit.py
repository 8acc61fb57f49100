from contextlib import closing
from pathlib import Path

import click

from es_mpi.cli.passing import PassesOptionsOn, race_option, run_arguments, sweep_option


@click.command("submit", cls=PassesOptionsOn)
@run_arguments
@click.option("-n", "--ranks", type=click.IntRange(1), required=True, metavar="RANKS", help="For each job.")
@click.option("--time", required=True, metavar="T", help="The limit for each start: MINUTES, H:MM:SS or D-H.")
@sweep_option
@click.option("--one-job", is_flag=True, help="The sweep's runs share one job, in place of an array.")
@race_option
@click.option("--dry-run", is_flag=True, help="Check, and print the job script. Writes nothing.")
def command(
    source: str,
    settings: tuple[str, ...],
    out: str,
    mpi: str | None,
    ranks: int,
    time: str,
    sweep: tuple[str, ...],
    one_job: bool,
    race: bool,
    dry_run: bool,
    passed: list[str],
) -> None:
    """Queue a run on SLURM, and print the job's id.

    Checks the settings and makes one evaluation first. The job requeues itself until the run is done. Its
    script and its output are kept in DIR. Options after -- go to sbatch.
    """
    from es_mpi.cli.race import plan
    from es_mpi.config.sources import parse_assignments
    from es_mpi.runs.sweep import naming, resolve_all, runs_of
    from es_mpi.slurm.client import seconds_in
    from es_mpi.slurm.plugins import choose_type
    from es_mpi.slurm.preflight import Preflight
    from es_mpi.slurm.script import Script
    from es_mpi.slurm.submit import queue

    if (race or one_job) and not sweep:
        raise click.UsageError("--race and --one-job need --sweep.")
    folder = Path(out).resolve()
    runs, of_seeds = runs_of(source, sweep, parse_assignments(settings), folder)
    mpi, configs, race = mpi or choose_type(), {}, race or of_seeds
    every, one_job = resolve_all(source, runs, folder), one_job or race
    winner = plan(every, folder).winner if race else None
    with closing(Preflight(max(1, ranks // len(runs)) if one_job else ranks, seconds_in(time))) as preflight:
        for name, config in ({winner: every[winner]} if winner else every).items():
            with naming(name):
                if preflight.has_work(config, folder / name):
                    configs[name] = config
    for note in sorted(preflight.notes):
        click.echo(note, err=True)
    if race and (configs or not winner):
        configs = every
    if not configs:
        click.echo(f"{out} has finished, so nothing was queued. Raise a stop rule to go on", err=True)
        return
    if finished := len(runs) - len(configs):
        click.echo(f"{finished} of the {len(runs)} runs have finished, and are left out", err=True)
    script = Script(folder, list(configs) if sweep or race else [], ranks, time, mpi, passed, one_job, race)
    if dry_run:
        click.echo(script.text(), nl=False)
        return
    job, remarks = queue(script, configs)
    click.echo(f"{remarks}queued {script.path}", err=True)
    click.echo(job)
