import time

import click

from es_mpi.cli.commands._shared import finite, places_argument


@click.command("status")
@places_argument
@click.option("--json", "as_json", is_flag=True, help="Print a list with an object per run.")
@click.option("--watch", is_flag=True, help="Show it again and again, until Ctrl-C.")
@click.option(
    "--interval",
    type=click.FloatRange(0.1, 86400),
    default=5,
    callback=finite,
    help="Seconds between looks, with --watch.",
)
def command(places: tuple[str, ...], as_json: bool, watch: bool, interval: float) -> None:
    """Show each run's state, progress, speed and scores.

    Runs are found by walking each DIR.
    """
    from es_mpi.analysis import status
    from es_mpi.analysis.finding import read_runs, require_some
    from es_mpi.analysis.race import races_of

    while True:
        found, unreadable = read_runs(places, lambda run: (run, status.status_of(run)), checked=as_json)
        if not watch:  # a watched job may still be in the queue
            require_some(found, unreadable)
        rows = status.with_swept_settings(found) if as_json else [row for _, row in found]
        rows = status.with_unreadable(rows, unreadable)
        text = status.as_json(rows) if as_json else status.as_table(rows)
        for standings in () if as_json else races_of(run.folder for run, _ in found):
            text += f"\n\n{status.race_table(standings)}"
        if watch and not as_json:
            click.clear()
            text = f"{time.strftime('%H:%M:%S')}\n{text}"
        click.echo(text)
        if not watch:
            return
        time.sleep(interval)
