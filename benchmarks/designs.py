"""Constrained problems with known optima: three from engineering design, and five of CEC 2006's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Design(NamedTuple):
    name: str
    model: Callable[..., tuple[float, list[float]]]
    """The value, and the constraints, which hold at 0 or below."""
    lower: list[float]
    upper: list[float]
    optimum: float

    def __call__(self, x: np.ndarray) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            value, constraints = self.model(*x)
        return {"value": value, "constraints": constraints}

    def start(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).uniform(self.lower, self.upper)

    def is_solved(self, feasible_value: float) -> bool:
        return feasible_value <= self.optimum + 1e-4 * abs(self.optimum)


def welded_beam(h: float, length: float, t: float, b: float) -> tuple[float, list[float]]:
    load, span, e, g = 6000, 14, 30e6, 12e6
    direct, radius = load / (np.sqrt(2) * h * length), np.sqrt(length**2 / 4 + (h + t) ** 2 / 4)
    polar = 2 * np.sqrt(2) * h * length * (length**2 / 12 + (h + t) ** 2 / 4)
    torsion = load * (span + length / 2) * radius / polar
    shear = np.sqrt(direct**2 + direct * torsion * length / radius + torsion**2)
    buckling = 4.013 * e * t * b**3 / 6 / span**2 * (1 - t / (2 * span) * np.sqrt(e / (4 * g)))
    bar = 0.04811 * t * b * (14 + length)
    return 1.10471 * h**2 * length + bar, [
        shear - 13600,
        6 * load * span / (b * t**2) - 30000,
        h - b,
        0.10471 * h**2 + bar - 5,
        0.125 - h,
        4 * load * span**3 / (e * t**3 * b) - 0.25,
        load - buckling,
    ]


def pressure_vessel(shell: float, head: float, r: float, length: float) -> tuple[float, list[float]]:
    cost = 0.6224 * shell * r * length + 1.7781 * head * r**2 + (3.1661 * length + 19.84 * r) * shell**2
    volume = np.pi * r**2 * (length + 4 / 3 * r)
    return cost, [0.0193 * r - shell, 0.00954 * r - head, 1296000 - volume, length - 240]


def spring(wire: float, coil: float, turns: float) -> tuple[float, list[float]]:
    return (turns + 2) * coil * wire**2, [
        1 - coil**3 * turns / (71785 * wire**4),
        (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4)) + 1 / (5108 * wire**2) - 1,
        1 - 140.45 * wire / (coil**2 * turns),
        (wire + coil) / 1.5 - 1,
    ]


def g01(*x: float) -> tuple[float, list[float]]:
    pairs = [2 * x[i] + 2 * x[j] + x[9 + i] + x[9 + j] - 10 for i, j in ((0, 1), (0, 2), (1, 2))]
    others = [
        each for i in range(3) for each in (x[9 + i] - 8 * x[i], x[9 + i] - 2 * x[3 + 2 * i] - x[4 + 2 * i])
    ]
    return sum(5 * each * (1 - each) for each in x[:4]) - sum(x[4:]), pairs + others


def g04(a: float, b: float, c: float, d: float, e: float) -> tuple[float, list[float]]:
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    value = 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141
    return value, [u - 92, -u, v - 110, 90 - v, w - 25, 20 - w]


def g06(a: float, b: float) -> tuple[float, list[float]]:
    return (a - 10) ** 3 + (b - 20) ** 3, [
        100 - (a - 5) ** 2 - (b - 5) ** 2,
        (a - 6) ** 2 + (b - 5) ** 2 - 82.81,
    ]


def g07(*x: float) -> tuple[float, list[float]]:
    a, b, c, d, e, f, g, h, i, j = x
    value = a**2 + b**2 + a * b - 14 * a - 16 * b + (c - 10) ** 2 + 4 * (d - 5) ** 2 + (e - 3) ** 2
    value += 2 * (f - 1) ** 2 + 5 * g**2 + 7 * (h - 11) ** 2 + 2 * (i - 10) ** 2 + (j - 7) ** 2 + 45
    return value, [
        4 * a + 5 * b - 3 * g + 9 * h - 105,
        10 * a - 8 * b - 17 * g + 2 * h,
        -8 * a + 2 * b + 5 * i - 2 * j - 12,
        3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
        5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
        a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
        0.5 * (a - 8) ** 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
        -3 * a + 6 * b + 12 * (i - 8) ** 2 - 7 * j,
    ]


def g09(*x: float) -> tuple[float, list[float]]:
    a, b, c, d, e, f, g = x
    value = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6 + 7 * f**2 + g**4
    return value - 4 * f * g - 10 * f - 8 * g, [
        2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
        7 * a + 3 * b + 10 * c**2 + d - e - 282,
        23 * a + b**2 + 6 * f**2 - 8 * g - 196,
        4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
    ]


DESIGNS = [
    Design("welded beam", welded_beam, [0.1] * 4, [2, 10, 10, 2], 1.724852),
    Design("pressure vessel", pressure_vessel, [0, 0, 10, 10], [99, 99, 200, 200], 5885.3328),
    Design("spring", spring, [0.05, 0.25, 2], [2, 1.3, 15], 0.012665233),
    Design("g01", g01, [0] * 13, [1] * 9 + [100] * 3 + [1], -15),
    Design("g04", g04, [78, 33, 27, 27, 27], [102, 45, 45, 45, 45], -30665.5387),
    Design("g06", g06, [13, 0], [100, 100], -6961.81388),
    Design("g07", g07, [-10] * 10, [10] * 10, 24.3062091),
    Design("g09", g09, [-10] * 7, [10] * 7, 680.630057),
]
