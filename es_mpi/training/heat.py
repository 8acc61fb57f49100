"""One run's part in a round of a race."""

import json
import math
from pathlib import Path

from es_mpi.core import score, seeds
from es_mpi.runs.budgets import fraction_done
from es_mpi.runs.progress import Callback, RunResult
from es_mpi.supervision.stopping import Stop
from es_mpi.training.loop import Loop
from es_mpi.training.recorder import Recorder
from es_mpi.training.startup import Session

PAUSED = "race"
EPISODES = 16
"""Of a score, or the calls of a noisy function."""


class Heat(Loop):
    """Trains until `share` of the budget is spent, and writes the run's score and sense to `report`. A `cap`
    above 0 cuts the score's episodes.

    It pauses as a signal would. A stop rule would add a closing evaluation, and so change the run's best.
    """

    def __init__(
        self,
        share: float,
        cap: int,
        report: Path,
        session: Session,
        recorder: Recorder | None,
        callback: Callback,
    ) -> None:
        super().__init__(session, recorder, callback)
        self._share, self._cap, self._report = share, cap or None, report

    def _advance(self) -> None:
        if self._share < 1 and fraction_done(dict(self._config.stop), self._checkpoint) >= self._share:
            raise Stop(PAUSED)
        super()._advance()

    def run(self) -> RunResult:
        result = super().run()
        if result.finished or result.reason == PAUSED:
            try:
                value = self._score(result.finished)
            except Stop:  # the next launch has only this left to do
                return result
            if self._ranks.world.rank == 0:
                self._report.write_text(json.dumps([value if math.isfinite(value) else None, self._sense]))
        return result

    def _score(self, finished: bool) -> float:
        """The best's. Under way the latest parameters may be ahead of it, and then they count."""
        checkpoint, generation = self._checkpoint, self._generation
        if not checkpoint.noisy:
            return checkpoint.best.reward if checkpoint.best else math.nan
        policies = [each for each in (checkpoint.best or checkpoint.candidate,) if each]
        if not (policies and finished) and not generation.results.layout.constrained:  # else it may break one
            policies.append(checkpoint.current())
        if not policies:
            return math.nan
        # The same for every run, whatever its own seed, and new in each round.
        fresh = 2**29 + seeds.draw(0, seeds.Stream.PROBE, round(2**20 * self._share), EPISODES) % 2**29
        with self._ranks.failures.unkept():
            episodes = generation.score(checkpoint.state, generation.problem, policies, fresh, self._cap)
        fitness = [self._sense * score(each, self._sense) for each in episodes]
        return self._sense * max((each for each in fitness if not math.isnan(each)), default=math.nan)
