"""Reads NIST's reference datasets for nonlinear regression, from the folder that $NIST names."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

_NAMES = {"exp": np.exp, "sin": np.sin, "cos": np.cos, "arctan": np.arctan, "pi": np.pi, "__builtins__": {}}


class Dataset(NamedTuple):
    name: str
    model: Callable[[np.ndarray], np.ndarray]
    measured: np.ndarray
    starts: np.ndarray
    certified: np.ndarray
    stderr: np.ndarray
    squares: float

    def residuals(self, b: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.model(b) - self.measured

    def printed(self, b: np.ndarray) -> np.ndarray:
        """From a program that prints its curve to six digits."""
        with np.errstate(all="ignore"):
            return np.array([float(f"{each:.6g}") for each in self.model(b)]) - self.measured

    def value(self, b: np.ndarray) -> float:
        with np.errstate(all="ignore"):
            return float(np.square(self.residuals(b)).sum())

    def solved(self, b: np.ndarray, printed: bool = False) -> bool:
        """Within 1e-4 of the certified sum of squares. If printed: within 1%, and what rounding hides."""
        rounding = float(np.square((5e-6 if printed else 1e-11) * self.measured).sum())
        return self.value(b) <= self.squares * (1.01 if printed else 1.0001) + rounding


def read(path: Path) -> Dataset:
    text = path.read_text()
    formula = re.search(r"(?s)\n\s*y\s*=(.*?)\+\s*e\s*\n", text)[1].replace("[", "(").replace("]", ")")
    code = compile(" ".join(formula.split()), path.name, "eval")
    table = np.array([row.split() for row in re.findall(r"(?m)^\s*b\d+\s*=(.*)$", text)], float)
    y, x = np.array(re.split(r"Data:\s+y\s+x", text)[-1].split(), float).reshape(-1, 2).T
    squares = float(re.search(r"Residual Sum of Squares:\s*(\S+)", text)[1])

    def model(b: np.ndarray) -> np.ndarray:
        return eval(code, _NAMES | {"x": x} | {f"b{i + 1}": each for i, each in enumerate(b)})

    return Dataset(path.stem, model, y, table[:, :2].T.copy(), table[:, 2], table[:, 3], squares)


def datasets() -> list[Dataset]:
    folder = os.environ.get("NIST")
    return [read(path) for path in sorted(Path(folder).glob("*.dat"))] if folder else []
