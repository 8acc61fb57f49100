"""The whole `train` command on one core, by turns with bare `mj_step` and with three other libraries."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import es_mpi
from benchmarks.baselines import BareSteps, sampled_layers
from benchmarks.common import Figure, all_steps, ratio, train_command, trained
from benchmarks.turns import Job, take_turns

PEERS = {"EnvPool": 1.5, "sb3-contrib ARS": 5, "EvoTorch PGPE": 5}
STEPS = {
    "HalfCheetah-v5": 1e6,
    "Hopper-v5": 4.5e5,
    "Walker2d-v5": 3.5e5,
    "Swimmer-v5": 8e5,
    "Ant-v5": 1.4e5,
    "Humanoid-v5": 1e5,
}
"""About 20 s each, so start-up is a tenth of our time."""
LINEAR = ["policy.kind=linear"]
PEER_SECONDS, BATCH = 5, 32
FOLDER = Path(__file__).with_name("peers")
VENV = Path(os.environ.get("PEERS_VENV", ".venv-peers")).absolute()


def install() -> None:
    """In an environment of their own, so that they pin none of our dependencies."""
    if not (VENV / "pyvenv.cfg").exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
    subprocess.run([VENV / "bin/pip", "install", "-qq", "-r", FOLDER / "requirements.txt"], check=True)


def save_case(run: es_mpi.Run, path: Path) -> None:
    weights, biases = [], []
    for generation in np.linspace(0, run.generations - 1, BATCH).astype(int).tolist():
        (mean, scale), [(matrix, bias)] = sampled_layers(run, run.replay.state(generation))
        weights.append(scale[:, None] * matrix if len(mean) else matrix)
        biases.append(bias - mean @ weights[-1] if len(mean) else bias)
    config = run.config
    settings = {
        "task": config.problem.env,
        "sigma": config.search.sigma,
        "normalize": config.policy.normalize,
    }
    np.savez(path, weights=weights, bias=biases, **settings)


def compare(task: str, folder: Path) -> Iterator[Figure]:
    settings = [f"stop.steps={STEPS[task]}", *LINEAR]
    with trained(task, settings, ranks=2) as (run, _):
        save_case(run, folder / "case.npz")
        play = [VENV / "bin/python", FOLDER / "play.py"]
        peers = [
            Job([*play, name, folder / "case.npz", str(PEER_SECONDS), folder / name], 0.4) for name in PEERS
        ]
        ours, bare = Job(train_command(task, settings, folder / "run", 1), turn=1), BareSteps(run)
        take_turns([ours, *peers], [bare])
        rate = all_steps(run) / ours.seconds
    yield ratio(f"{task}, against mj_step", rate, bare.rate, 0.9)
    for name, target in PEERS.items():
        yield ratio(f"{task}, against {name}", rate, float((folder / name).read_text()), target)


def measure(*tasks: str) -> Iterator[Figure]:
    install()
    for task in tasks or STEPS:
        with tempfile.TemporaryDirectory() as folder:
            yield from compare(task, Path(folder))
