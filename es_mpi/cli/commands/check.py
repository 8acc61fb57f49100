import click


@click.command("check")
@click.argument("source")
@click.argument("settings", nargs=-1, metavar="[KEY=VALUE]...")
def command(source: str, settings: tuple[str, ...]) -> None:
    """Show which engine a task gets, and how fast it is, without training.

    It gives every reason against each faster engine. SOURCE and the settings are those of train.
    """
    from es_mpi.config.resolve import resolve
    from es_mpi.config.sources import parse_assignments
    from es_mpi.runs.checking import report

    for line in report(resolve(source, parse_assignments(settings))):
        click.echo(line)
