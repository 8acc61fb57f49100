"""Under mpirun: makes the runs that its argument gives as JSON, {folder: [source, settings]}, and prints for
each the MPI calls of rank 0 in the last generation, with their bytes."""

import json
import pickle
import sys
from pathlib import Path

from mpi4py import MPI

from es_mpi.config.resolve import resolve
from es_mpi.runs.progress import Callback
from es_mpi.training.launching import launch


class Spy(Callback):
    def __init__(self):
        self.calls, self.last_generation = [], None

    def advanced(self, checkpoint):
        self.last_generation, self.calls = self.calls, []


class Watched:
    """A communicator that notes the calls on itself, and on every one that is made from it."""

    def __init__(self, comm, spy):
        self._comm, self._spy = comm, spy

    def __getattr__(self, name):
        member = getattr(self._comm, name)
        if not callable(member) or name == "improbe":  # a look for messages hands nothing over
            return member

        def call(*arguments, **options):
            given = [each for each in (*arguments, *options.values()) if not isinstance(each, MPI.Op)]
            sizes = [getattr(each, "nbytes", 0) or len(pickle.dumps(each)) for each in given]
            self._spy.calls.append([name, max(sizes, default=0)])
            result = member(*arguments, **options)
            return Watched(result, self._spy) if isinstance(result, MPI.Comm) else result

        return call


class Windows(MPI.Win):
    @staticmethod
    def Allocate_shared(size, comm, allocate=MPI.Win.Allocate_shared):
        return allocate(size, comm=comm._comm)


def traffic(folder, source, settings):
    spy = Spy()
    launch(lambda: resolve(source, settings), Path(folder), spy, Watched(MPI.COMM_WORLD, spy))
    return spy.last_generation


MPI.Win = Windows
found = {folder: traffic(folder, *run) for folder, run in json.loads(sys.argv[1]).items()}
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(found))
