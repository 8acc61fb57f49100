"""What becomes of a call that fails: it is skipped, or it ends the run with a way to replay it."""

import math
import shutil
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shlex import quote

import numpy as np

from es_mpi.core import EPISODE, Floats, InputError, RunError
from es_mpi.isolation.kept import CALL, ERROR, KeptCalls
from es_mpi.isolation.worker import CallError
from es_mpi.problems.batches import NO_STATS, Batch, Slots
from es_mpi.search.low_rank import Centre, Factoring

ADVICE = "To count such a call as failed and go on, resume with problem.on_error=skip"


def read_call(folder: Path) -> Batch:
    """The batch that a failure's folder holds."""
    centre = None
    try:
        with np.load(folder / CALL, allow_pickle=False) as saved:
            params, seeds, normalizer = (saved[name] for name in ("params", "seeds", "normalizer"))
            cap, evaluation = int(saved["cap"]) or None, bool(saved["evaluation"])
            if "centre" in saved:
                matrices = tuple(map(tuple, saved["matrices"].tolist()))
                centre = Centre(saved["centre"], Factoring(matrices, bool(saved["bias"]), int(saved["rank"])))
    except Exception:
        raise InputError(
            f"{folder} holds no {CALL} that can be read. Name one such as DIR/failures/1"
        ) from None
    no_rows, episodes = np.full(len(seeds), -1), np.zeros(len(seeds), EPISODE)
    return Batch(params, seeds, normalizer, cap, evaluation, no_rows, NO_STATS, episodes, centre=centre)


class Failures:
    """`show` words a point. Without `kept`, nothing is written."""

    def __init__(self, skip: bool, show: Callable[[Floats], str], kept: KeptCalls | None) -> None:
        self.skip, self._show, self.kept = skip, show, kept
        self.in_flight: tuple[Slots, int, int] | None = None

    @contextmanager
    def unkept(self) -> Iterator[None]:
        """For calls that are no part of the run, and so must leave nothing in its folder."""
        kept, self.kept = self.kept, None
        try:
            yield
        finally:
            self.kept = kept

    def guard(self, evaluate: Callable[[Batch], None], slots: Slots, start: int, stop: int) -> Batch:
        """Evaluate those slots. A user's exception stays what it was, for a script that catches it."""
        batch, self.in_flight = slots.batch(start, stop), (slots, start, stop)
        try:
            evaluate(batch)
        except SystemExit as asked:
            raise RunError(self.explain(CallError(f"asked to exit, with {asked!r}"))) from None
        except CallError as error:
            raise RunError(self.explain(error)) from None
        except (InputError, RunError):
            raise
        except Exception as error:
            error.add_note(self._advise(error))
            raise
        finally:
            self.in_flight = None
        return batch

    def attempt(self, evaluate: Callable[[Batch], None], batch: Batch) -> None:
        """For an `evaluate` that spoils no parameters and writes nothing before it raises."""
        try:
            evaluate(batch)
        except CallError as error:
            if not self.skip:
                raise
            if len(batch.seeds) > 1:  # one by one, so that only the points at fault fail
                for slot in range(len(batch.seeds)):
                    self.attempt(evaluate, batch.single(slot))
                return
            batch.episodes[0] = math.nan, 1, True
            batch.outputs[:] = math.nan
            batch.reasons[batch.start] = " ".join(error.reason[:1000].replace("\0", "").split())
            self._keep(error, batch, ends_the_run=False)

    def where(self, batch: Batch) -> str:
        others = f"one of {len(batch.seeds):,} points, the first " if len(batch.seeds) > 1 else ""
        return f"at {others}{self._show(batch.point(0))}, with seed {batch.seeds[0, 0]}"

    def _keep(self, error: BaseException, batch: Batch, ends_the_run: bool) -> Path | None:
        if not (folder := self.kept and self.kept.new_failure(ends_the_run)):
            return None
        text = str(error) if isinstance(error, RunError) else "".join(traceback.format_exception(error))
        with suppress(OSError):
            if isinstance(error, CallError) and error.folder:  # apart, as the program's files have any name
                shutil.move(error.folder, folder / "files")
            (folder / ERROR).write_text(f"{text.rstrip()}\n{self.where(batch)}\n", "utf-8", "replace")
            inputs = {name: getattr(batch, name) for name in ("params", "seeds", "normalizer", "evaluation")}
            if batch.centre:
                inputs |= {"centre": batch.centre.params, **batch.centre.factoring._asdict()}
            np.savez(folder / CALL, cap=batch.cap or 0, **inputs)
            return folder
        return None

    def _advise(self, error: BaseException) -> str:
        assert self.in_flight
        slots, start, stop = self.in_flight
        batch = slots.batch(start, stop)  # anew, since the call may have changed its argument
        folder = self._keep(error, batch, ends_the_run=True)
        if self.kept and not folder:
            time.sleep(2)  # many ranks have failed at once: let one speak that has a folder
        replay = [f"To replay that call: es-mpi replay {quote(str(folder))}"] if folder else []
        return "\n".join(f"  {line}" for line in (f"The call was {self.where(batch)}", *replay, ADVICE))

    def explain(self, error: CallError) -> str:
        """The message for the call in flight, whose failure ends the run."""
        return f"{error}\n{self._advise(error)}"
