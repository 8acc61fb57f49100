import os
from pathlib import Path

import click

from es_mpi.cli.mpiexec import mpiexec_words
from es_mpi.cli.passing import PassesOptionsOn, race_option, run_arguments, sweep_option
from es_mpi.parallel import launcher


@click.command("job", cls=PassesOptionsOn)
@run_arguments
@sweep_option
@race_option
@click.option("--run", "submitted", multiple=True, hidden=True)
def command(
    source: str,
    settings: tuple[str, ...],
    out: str,
    mpi: str | None,
    sweep: tuple[str, ...],
    race: bool,
    submitted: tuple[str, ...],
    passed: list[str],
) -> int:
    """In an sbatch script: train, and requeue the job.

    Trains a run, or a whole sweep, on all of the job's tasks.

    The job is requeued when the run stops early: at the time limit, on
    preemption or on a signal, but not after scancel or a failure. Options after -- go to srun.
    """
    launcher.hold_signals()

    from es_mpi.slurm import job, plugins

    entry = job.look_at_job()
    job.forget_outer_binding()
    if (mpi := mpi or plugins.choose_type()) == plugins.MPIEXEC:
        ranks = os.environ.get("SLURM_NTASKS") or os.environ["SLURM_JOB_NUM_NODES"]
        words = [*mpiexec_words(int(ranks)), *passed]
    else:
        job.skip_used_step_numbers(entry)
        words = job.srun(mpi, passed)
    options = [
        *(f"--sweep={each}" for each in sweep),
        *(f"--run={each}" for each in submitted),
        *["--race"] * race,
    ]
    return job.supervise(entry, words, [*options, "--", source, *settings], Path(out))
