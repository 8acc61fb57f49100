import os
from pathlib import Path

import click

from es_mpi.cli.mpiexec import mpiexec_words
from es_mpi.cli.passing import PassesOptionsOn, run_arguments
from es_mpi.parallel import launcher


@click.command("job", cls=PassesOptionsOn)
@run_arguments
def command(source: str, settings: tuple[str, ...], out: str, mpi: str | None, passed: list[str]) -> int:
    """In an sbatch script: train, and requeue the job.

    Trains on all of the job's tasks. The job is requeued when the run stops early: at the time limit, on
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
    return job.supervise(entry, words, [source, *settings], Path(out))
