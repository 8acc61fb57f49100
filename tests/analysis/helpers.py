"""Runs the commands in this process, and makes logs whose numbers are known."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import h5py

import es_mpi
from es_mpi.cli.main import cli
from tests.support import FIXTURES


def command(*words):
    """What it prints. Its errors are raised."""
    with redirect_stdout(io.StringIO()) as output:
        cli([str(word) for word in words], standalone_mode=False)
    return output.getvalue()


def status(*places):
    return {row["run"]: row for row in json.loads(command("status", *places, "--json"))}


def edit(folder, values):
    """Set datasets, or attributes as `group@name`."""
    with h5py.File(Path(folder, "run.h5"), "r+") as file:
        for path, value in values.items():
            group, _, name = path.partition("@")
            if name:
                file[group].attrs[name] = value
            else:
                file[path][...] = value


def train(folder, function=None, generations=4, **settings):
    """On the sphere, or a function of the fixtures. In a keyword, __ stands for a dot."""
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    if function:
        overrides["problem.function"] = f"{FIXTURES}/objectives.py:{function}"
    return es_mpi.train("sphere", folder, {"stop.generations": generations, **overrides})


def scored(folder, scores, **settings):
    """A noisy run of 32 steps a generation, with these evaluations after 0, 1, 2… generations."""
    # Axes, since a noise table takes longer to fill than the rest of the run.
    train(folder, generations=len(scores) - 1, eval__every=1, search__sampler="coordinate", **settings)
    best = min(scores) if settings.get("problem__minimize") else max(scores)
    edit(folder, {"evaluations/mean": scores, "best/reward": best, "best/error": 0.5})
    edit(folder, {"best/generation": list(scores).index(best), "confirmations/judged": False})
