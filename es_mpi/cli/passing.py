"""What the commands that start runs share: a run's arguments, then `--` and another program's options."""

from collections.abc import Callable
from typing import Any

import click

sweep_option = click.option(
    "--sweep", multiple=True, metavar="KEY=A,B...", help="A run for each value, within DIR. May be repeated."
)
race_option = click.option(
    "--race", is_flag=True, help="Stop the poorer runs of the sweep early. DIR/best links to the winner."
)


class PassesOptionsOn(click.Command):
    """Its callback gets the words after `--` as `passed`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.params["passed"] = passed = args[end + 1 :]
        if passed and not passed[0].startswith("-"):
            raise click.UsageError(f"expected options after --, not {passed[0]!r}.", ctx)
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- SLURM OPTIONS]"]


def _not_empty(ctx: click.Context, parameter: click.Parameter, value: str) -> str:
    if not value:
        raise click.BadParameter("it is empty.")
    return value


def run_arguments(command: Callable[..., Any]) -> Callable[..., Any]:
    mpi = "The type for srun --mpi, or mpiexec to use that in place of srun. By default, what fits the MPI."
    for parameter in (
        click.option("--mpi", metavar="TYPE", help=mpi),
        click.option("--out", required=True, metavar="DIR", callback=_not_empty, help="The run's folder."),
        click.argument("settings", nargs=-1, metavar="[KEY=VALUE]..."),
        click.argument("source"),
    ):
        command = parameter(command)
    return command
