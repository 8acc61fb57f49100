"""Keeps what the user's code does to a rank's own process from passing unnoticed, or outlasting the run."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from es_mpi.config.problem import ProblemSettings
from es_mpi.core import InputError
from es_mpi.isolation.children import environment_for_children
from es_mpi.isolation.exits import last_words
from es_mpi.isolation.failures import Failures
from es_mpi.isolation.reaper import Children
from es_mpi.isolation.worker import CallError, how_it_ended
from es_mpi.parallel import launcher
from es_mpi.parallel.mpi import World
from es_mpi.supervision.supervisor import Supervisor


class Containment:
    """Enter it once MPI has started, and before the user's code is loaded."""

    def __init__(self, settings: ProblemSettings, world: World) -> None:
        self._rank, self._ranks, self._starting = world.rank, world.size, False
        self._children = None if settings.command or settings.isolated else Children()  # else the keeper's
        self._threads: dict[str, str] = {}
        if settings.command:  # the rank only waits, so its cores are the command's
            launcher.undo_default_binding()
            self._threads = launcher.in_place_of_one_thread(world.cores_per_rank())
        self._watching: tuple[Supervisor, Failures] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            undo.enter_context(environment_for_children(self._threads))
            undo.enter_context(last_words(self._on_exit))
            if self._children:
                undo.enter_context(self._children)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    def end_children(self) -> None:
        if self._children:
            self._children.end()

    @contextmanager
    def starting(self) -> Iterator[None]:
        self._starting = True
        try:
            yield
        except SystemExit as asked:
            if self._ranks > 1:  # it may be this rank's alone, and then it ends them all with status 1
                raise
            raise InputError(f"the problem's code raised {asked!r} before the run had started") from None
        finally:
            self._starting = False

    def watch(self, supervisor: Supervisor, failures: Failures) -> None:
        self._watching = supervisor, failures

    def _on_exit(self, status: int | None) -> None:
        """The supervisor's own ways to end a job come through here too."""
        self.end_children()
        what = "ended the process" if status is None else how_it_ended(status)
        if self._watching:
            supervisor, failures = self._watching
            if failures.in_flight and not supervisor.ending:
                supervisor.fail(self._rank, failures.explain(CallError(what)))
        elif self._starting and not status:
            print(f"error: the problem's code {what} before the run had started", file=sys.stderr, flush=True)
            os._exit(1)
