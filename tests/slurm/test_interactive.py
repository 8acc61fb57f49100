import os
import pty
import shlex
from pathlib import Path

import pytest

import es_mpi
from tests.support import ES_MPI, background, finish

pytestmark = [pytest.mark.slow, pytest.mark.launcher]


@pytest.mark.parametrize("options", [[], ["--mpi=pmi2"]])
def test_train_works_with_and_without_n_in_the_shell_of_an_interactive_step(slurm, options):
    train = shlex.join([*ES_MPI, "train", "sphere", "stop.generations=2"])
    Path("typed").write_text(f"{train} --out alone &>said; {train} --out pair -n 2 &>>said; exit\n")
    keyboard, terminal = pty.openpty()
    shell = ["srun", "-n", 4, *options, "--pty", "bash", "--norc", "-i"]
    try:
        with background(shell, env=slurm.env, stdin=terminal, stdout=terminal) as session:
            os.write(keyboard, b". typed\n")
            finish(session, status=None)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert Path("said").read_text().count("finished") == 2, Path("said").read_text()
    assert [es_mpi.load(out).log.launches[0]["ranks"] for out in ("alone", "pair")] == [1, 2]


def test_a_job_that_is_submitted_from_a_step_inherits_none_of_its_variables(slurm):
    """This cluster binds no task, so the step's CPU mask is given by hand."""
    Path("own.py").write_text(
        "def f(x):\n    open('seen', 'wb').write(open('/proc/self/environ', 'rb').read())\n    return 0"
    )
    step = ["srun", "-n", 1, "--cpus-per-task=3", "env", "SLURM_CPU_BIND=quiet,mask_cpu:0x1"]
    run = ["own.py:f", "problem.dim=1", "stop.generations=1", "--out", "out", "-n", 1, "--time", 5]
    job = slurm.run(*step, *ES_MPI, "submit", *run, "--mpi", slurm.fitting_type()).stdout.strip()
    assert slurm.wait(job) == ("COMPLETED", 0)
    seen = Path("seen").read_text().split("\0")
    assert f"SLURM_JOB_ID={job}" in seen
    assert not [each for each in seen if "mask_cpu" in each]
