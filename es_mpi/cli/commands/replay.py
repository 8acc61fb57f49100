from pathlib import Path

import click


@click.command("replay")
@click.argument("failure", metavar="DIR/failures/N", type=click.Path(exists=True, path_type=Path))
def command(failure: Path) -> None:
    """Make a call that failed once more, with the same point and seed.

    Python code runs in this very process and with no time limit, so a debugger can follow it. A command's
    files are put in DIR/failures/N/replay.

    This loads the code that the log names, so use it only on logs that you trust.
    """
    import faulthandler
    import shutil

    from es_mpi.analysis.scoring import open_problem
    from es_mpi.api.loading import load
    from es_mpi.isolation.commands import CommandProblem
    from es_mpi.isolation.failures import read_call
    from es_mpi.runs.calls import failures

    batch, run = read_call(failure), load(failure.resolve().parents[1])
    click.echo(f"calling {run.config.problem.name} {failures(run.config.problem).where(batch)}")
    faulthandler.enable()  # a crash then names its line
    with open_problem(run, {}) as problem:
        try:
            problem.evaluate(batch)
        except SystemExit as asked:
            raise RuntimeError("the call asked to exit") from asked
        finally:
            if isinstance(problem, CommandProblem) and problem.folder.exists():
                shutil.rmtree(failure / "replay", ignore_errors=True)
                click.echo(f"its files are in {shutil.move(problem.folder, failure / 'replay')}")
    click.echo(f"it gave {', '.join(map(repr, batch.episodes['reward'].tolist()))}")
