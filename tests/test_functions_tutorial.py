"""Runs the tutorial of docs/functions.md as it is written."""

import json
import math
import re
import shutil
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.special import lambertw

import es_mpi
from tests.slurm.cluster import private_cluster
from tests.support import ES_MPI, ROOT, cli, is_mpich, mpirun, read, shell, wait_until

PAGE = (ROOT / "docs/functions.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```(\w*)\n(.*?)```", PAGE, re.DOTALL)
FUNCTION, PROGRAM, SUBMIT = (text for language, text in BLOCKS if language == "sh")
EXAMPLE, DIODE = ROOT / "examples/calibrate", ROOT / "examples/diode"


def best(folder):
    return json.loads(cli("best", folder, "--json").stdout)["parameters"]


def assert_calibrated():
    close = {"transit_time": pytest.approx(1.5, rel=0.01), "rate": pytest.approx(0.4, rel=0.01)}
    assert best("runs/dose") == {"dose": 100, "stages": 3, "elimination": "quadratic", **close}


def write_the_pages_files():
    for _, text in BLOCKS:
        if name := re.match(r"[#*] (\S+)\n", text):
            Path(name[1]).write_text(text)


@pytest.mark.slow
def test_ngspice_tunes_the_filter():
    shutil.which("ngspice") or pytest.skip("no ngspice")
    write_the_pages_files()
    typed, shown = next(text for _, text in BLOCKS if text.startswith("$ es-mpi train filter")).splitlines()
    assert shell(typed.removeprefix("$ ")).splitlines()[0] == shown
    assert best("runs/filter")["r"] == pytest.approx(1 / (2 * math.pi * 1e3 * 100e-9), rel=1e-3)


def diode_current(volts, saturation, n, resistance):
    """Shockley's equation behind a resistor, at 27 °C. `saturation` is in nA."""
    thermal, saturation = n * 0.025864, 1e-9 * saturation
    drop = saturation * resistance / thermal
    return thermal / resistance * lambertw(drop * np.exp(volts / thermal + drop)).real - saturation


@pytest.mark.slow
def test_ngspice_fits_the_diode_as_scipy_fits_its_equation():
    shutil.which("ngspice") or pytest.skip("no ngspice")
    Path("examples").symlink_to(EXAMPLE.parent)
    train, shown, _ = next(text for _, text in BLOCKS if "$ es-mpi train examples/diode" in text).splitlines()
    assert shell(train.removeprefix("$ ")).splitlines()[0] == shown
    run = es_mpi.load("runs/diode")
    volts, amps, errors = np.loadtxt(DIODE / "measured.csv", delimiter=",", skiprows=1).T
    expected, covariance = curve_fit(diode_current, volts, amps, [4, 1.85, 0.6], errors)
    units = [1e9, 1, 1]
    assert run.fit.values * units == pytest.approx(expected, rel=1e-3)
    assert run.fit.stderr * units == pytest.approx(np.sqrt(covariance.diagonal()), rel=0.02)
    assert run.log.checkpoint.calls < 100
    assert "wrote" in shell("es-mpi report runs/diode --out report.html 2>&1")


def test_the_function_is_fitted():
    write_the_pages_files()
    shell(FUNCTION)
    assert best("runs/decay") == pytest.approx({"amount": 5, "rate": 0.3}, rel=1e-4)


@pytest.mark.parametrize("template", [EXAMPLE / "model.in", DIODE / "diode.cir"])
def test_the_page_shows_the_examples_own_files(template):
    assert ("", template.read_text()) in BLOCKS
    shown = [tomllib.loads(text)["problem"] for language, text in BLOCKS if language == "toml"]
    assert tomllib.loads(template.with_name("fit.toml").read_text())["problem"] in shown


@pytest.mark.slow
def test_the_program_is_calibrated_on_a_workstation():
    Path("examples").symlink_to(EXAMPLE.parent)
    assert "\n3.0,50." in shell(PROGRAM)
    assert_calibrated()


@pytest.fixture(scope="module")
def slurm():
    with private_cluster() as cluster:
        yield cluster


@pytest.mark.slow
def test_the_program_is_calibrated_through_submit_and_a_requeue_fails_no_call(slurm):
    Path("examples").symlink_to(EXAMPLE.parent)
    job = slurm.run(*ES_MPI, *SUBMIT.replace("-n 8", "-n 2").split()[1:]).stdout.strip()
    output = Path(f"runs/dose/slurm-{job}.out")
    wait_until(lambda: output.exists() and "\ngeneration " in output.read_text(), 120)
    slurm.run("scancel", "--signal=USR1", job)  # it reaches the programs too
    assert slurm.wait(job, 600) == ("COMPLETED", 1), output.read_text()
    assert_calibrated()
    assert not es_mpi.load("runs/dose").log.failure_reasons()


@pytest.mark.slow
@pytest.mark.launcher
def test_a_command_starts_an_mpi_job_of_its_own_within_a_slurm_job(slurm):
    script = "from mpi4py import MPI; world = MPI.COMM_WORLD; world.rank or print({x}, world.size)"
    crowded = [] if is_mpich() else ["--oversubscribe"]
    command = json.dumps([*mpirun(3), *crowded, sys.executable, "-c", script])
    Path("run.toml").write_text(f"[problem]\ncommand = {command}\ntimeout = 60\nparameters.x.start = 1")
    short = ["stop.generations=1", "search.method=ars", "search.directions=1", "eval.every=0"]
    job = slurm.run(
        *ES_MPI, "submit", "run.toml", *short, "--out", "out", "-n", 2, "--time", 5
    ).stdout.strip()
    assert slurm.wait(job) == ("COMPLETED", 0), Path(f"out/slurm-{job}.out").read_text()
    assert read("out", "samples/reward").tolist() == [[[3, 3]]]
