"""`es_mpi.AskTell`: the search alone, for users with a loop of their own. No MPI, and no log."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from es_mpi.config.checking import check
from es_mpi.config.compose import compose_strategy
from es_mpi.config.coordinates import check_inside
from es_mpi.config.sources import merge, read_overrides
from es_mpi.core import EPISODE, Floats, InputError, Samples, moments
from es_mpi.runs.capacity import check_memory
from es_mpi.search.advance import Goal, advance, first_state
from es_mpi.search.population import Population


def as_vector(x0: ArrayLike) -> Floats:
    try:
        vector = np.array(x0, float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"x0 must be a vector of numbers: {error}") from None
    if vector.ndim > 1 or not vector.size or not np.isfinite(vector).all():
        raise InputError(f"x0 must be a vector of finite numbers, not {x0!r:.60}")
    return vector


class AskTell:
    """Takes the steps that `train` would take, bit for bit. `settings` are `seed`, `search.*`, `optimizer.*`,
    and `problem.minimize`, `.lower`, `.upper` and `.scale`. It can be pickled."""

    def __init__(self, x0: ArrayLike, settings: Mapping[str, Any] | None = None) -> None:
        start = as_vector(x0)
        problem = {"problem": {"function": "<ask and tell>", "dim": len(start)}}
        config = check(given := merge(read_overrides(settings or {}), problem))
        if config.problem.scale == "auto":  # only that looks at the start, and a long list is slow to check
            config = check(merge({"problem": {"start": start.tolist()}}, given))
        if config.race:
            raise InputError("an AskTell is one run, and takes no race")
        self._config = config
        check_inside(config.problem, start)
        check_memory(config, len(start), 1)
        self._strategy = compose_strategy(config, len(start))
        self.state = first_state(self._strategy, start, moments.empty(0))
        """All that changes. To resume, give it to an `AskTell` with the same settings."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the strategy, whose noise table is large and follows from the seed."""
        return type(self), (self.state.params, self._config.to_settings()), {"state": self.state}

    @property
    def params(self) -> Floats:
        return self.state.params.copy()

    @property
    def generation(self) -> int:
        return self.state.generation

    @property
    def stop_reason(self) -> str | None:
        """`converged`, `diverged` or `flat`, once `cma-es` is done. From then on, `tell` changes nothing."""
        return self._strategy.stop_reason(self.state.strategy_state)

    def ask(self) -> Population:
        """The same points until `tell`. With a surrogate, their number varies."""
        return self._strategy.ask(self.state)

    def tell(self, rewards: ArrayLike) -> None:
        """A value for each point, in order. One that is not finite counts as the worst."""
        strategy = self._strategy
        given: Floats = np.asarray(
            np.ma.filled(rewards, np.nan) if np.ma.isMaskedArray(rewards) else rewards, float
        )
        wanted = strategy.wanted(self.state.strategy_state, strategy.size)
        if given.shape != (wanted,):
            raise InputError(
                f"tell needs {wanted} values, one per point, not an array of shape {given.shape}"
            )
        episodes = np.zeros(strategy.size, EPISODE)
        episodes["reward"][:wanted], episodes["failed"][:wanted] = given, ~np.isfinite(given)
        seed_index = strategy.sampler.draw(self.generation, strategy.directions)
        samples = Samples(seed_index, *strategy.split(episodes), moments.empty(0))
        self.state = advance(strategy, self.state, samples, Goal(self._config.problem.sense))
