"""Who evaluates a generation."""

from collections.abc import Sequence

from es_mpi.core import State
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.search.results import Results


class Ranks:
    """This process alone, with no MPI. Those of a run are `SupervisedRanks`."""

    size = 1

    def evaluate(self, problem: Problem, state: State, work: Sequence[Slots], results: Results) -> None:
        """This rank's share of the work, whose arrays are views of `results`."""
        results.words.fill(0)
        for slots in work:
            problem.evaluate_alone(slots)

    def allreduce(self, state: State, work: Sequence[Slots], results: Results) -> None:
        """Give every rank all results, with the work's metrics and the reasons for its skipped slots."""
