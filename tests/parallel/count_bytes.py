"""Trains, and prints the bytes per generation that crossed rank 0's network interface, both ways."""

import sys
from pathlib import Path

import psutil

from es_mpi.config.resolve import resolve
from es_mpi.runs.progress import Callback
from es_mpi.training.launching import launch

FIRST, LAST = 3, 23
"""The parameters are broadcast once, before the first generation."""
totals = {}


class Meter(Callback):
    def advanced(self, checkpoint):
        interface = psutil.net_io_counters(pernic=True)["eth0"]
        totals[checkpoint.state.generation] = interface.bytes_sent + interface.bytes_recv


settings = {"problem.dim": int(sys.argv[2]), "search.directions": 64, "optimizer.step_size": 1e-6}
settings |= {"stop.generations": LAST + 1, "eval.every": 0}
launch(lambda: resolve("sphere", settings), Path(sys.argv[1]), Meter())
if totals:
    print((totals[LAST] - totals[FIRST]) / (LAST - FIRST))
