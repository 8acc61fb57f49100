from pathlib import Path

import click

from es_mpi.cli.commands._shared import (
    chosen_policy,
    generation_option,
    places_argument,
    warn_of,
    which_option,
)

_PATH = click.Path(path_type=Path)


@click.command("export")
@places_argument
@click.option(
    "--policy",
    type=_PATH,
    metavar="FILE",
    help="With its normalizer: .onnx, .h for C, .npz for numpy, or .pt for PyTorch.",
)
@which_option("--which")
@generation_option
@click.option("--csv", type=_PATH, metavar="FILE", help="The history, a row per generation.")
@click.option("--tensorboard", type=_PATH, metavar="DIR", help="The history, for TensorBoard.")
@click.option("--samples", type=_PATH, metavar="FILE.csv", help="A row per evaluated point of a function.")
@click.option("--summary", type=_PATH, metavar="FILE.csv", help="A row per run in or below each DIR.")
def command(
    places: tuple[str, ...],
    policy: Path | None,
    which: str | None,
    generation: int | None,
    csv: Path | None,
    tensorboard: Path | None,
    samples: Path | None,
    summary: Path | None,
) -> None:
    """Write a run's policy, its history or samples, or a table of many runs."""
    of_one_run = policy or csv or tensorboard or samples
    if not (of_one_run or summary):
        raise click.UsageError("Give --policy, --csv, --tensorboard, --samples or --summary.")
    if of_one_run and len(places) > 1:
        raise click.UsageError("Only --summary takes several runs.")
    if not policy and (which or generation is not None):
        raise click.UsageError("--which and --generation choose what --policy holds.")
    from es_mpi.analysis import export
    from es_mpi.analysis.outputs import check_output
    from es_mpi.analysis.summary import read_summary
    from es_mpi.api.loading import load

    for table in filter(None, (csv, samples, summary)):
        check_output(table)
    if tensorboard:
        check_output(tensorboard / "events")
        export.tensorboard_writer()
    if policy:
        check_output(policy, (".onnx", ".h", ".npz", ".pt", ".pth"))
    if of_one_run:
        run = load(places[0])
        if samples:
            export.write_samples(run, samples)
        if policy:
            export.write_policy(run, chosen_policy(run, which, generation), policy)
        if csv:
            export.write_columns(run.history, csv)
        if tensorboard:
            export.write_tensorboard(run, tensorboard)
    if summary:
        columns, unreadable = read_summary(list(places))
        warn_of(unreadable)
        export.write_columns(columns, summary)
    for path in filter(None, (policy, csv, tensorboard, samples, summary)):
        click.echo(f"wrote {click.format_filename(path)}", err=True)  # --csv may be /dev/stdout
