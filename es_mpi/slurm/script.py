"""The job script that `submit` writes. The user's text stays text, both to sbatch and to the shell."""

import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from es_mpi.core import InputError

SCRIPT_NAME = "job.sbatch"
SETTINGS_NAME = "submitted.toml"


def _for_sbatch(option: str) -> str:
    """sbatch reads quotes, backslashes and # much as a shell does, but expands nothing."""
    if "\n" in option or "\r" in option:
        raise InputError(f"sbatch cannot take a line break, as in {option!r:.80}")
    if re.fullmatch(r"[\w=@%+:,./-]+", option):
        return option
    return '"' + re.sub(r'(["\\])', r"\\\1", option) + '"'


def _output(folder: Path, pattern: str) -> str:
    if "\\" in str(folder):  # a backslash turns every % pattern off
        return str(folder / "slurm.out").replace("\\", "\\\\")
    return f"{str(folder).replace('%', '%%')}/{pattern}"


@dataclass(frozen=True)
class Script:
    folder: Path
    """Absolute."""
    runs: Sequence[str]
    """The folders within it of a sweep's runs. Empty for a single run."""
    ranks: int
    time: str
    mpi: str
    user_options: Sequence[str]
    one_job: bool = False
    """Whether the runs share one job. If not, each is a task of an array."""
    race: bool = False

    @property
    def array(self) -> Sequence[str]:
        return () if self.one_job else self.runs

    @property
    def path(self) -> Path:
        return self.folder / SCRIPT_NAME

    def _own_options(self) -> list[str]:
        return [
            f"--job-name={self.folder.name}",
            f"--ntasks={self.ranks}",
            f"--time={self.time}",
            *([f"--array=0-{len(self.array) - 1}"] if self.array else []),
            f"--output={_output(self.folder, 'slurm-%A_%a.out' if self.array else 'slurm-%j.out')}",
            "--open-mode=append",
            "--requeue",
        ]

    def options(self) -> list[str]:
        return [*self._own_options(), *self.user_options]

    def text(self) -> str:
        out = shlex.quote(str(self.folder))
        runs = ["runs=(", *(f"  {shlex.quote(name)}" for name in self.runs), ")"]
        arguments = f'"$out/{SETTINGS_NAME}" --out "$out"'
        if self.one_job:
            arguments = f'{SETTINGS_NAME} --out "$out" "${{runs[@]/#/--run=}}"{" --race" * self.race}'
        program = shlex.join([sys.executable, "-P", "-m", "es_mpi", "job", f"--mpi={self.mpi}"])
        directives = [*([option] for option in self._own_options()), self.user_options]
        lines = [
            "#!/bin/bash",
            *(f"#SBATCH {' '.join(map(_for_sbatch, words))}" for words in directives if words),
            "set -eu",
            f"cd {shlex.quote(str(Path.cwd()))}",
            *(runs if self.runs else ()),
            f'out={out}/"${{runs[SLURM_ARRAY_TASK_ID]}}"' if self.array else f"out={out}",
            "# Trains under srun, and calls scontrol requeue when the run stops early (exit status 75).",
            f"exec {program} {arguments}",
        ]
        return "\n".join(lines) + "\n"
