"""Finite-difference gradient ascent, composed of a sampler, an estimator, shaping and an optimizer."""

from typing import ClassVar

from es_mpi.core import Floats, InputError, Ints, State, StrategyState
from es_mpi.search.low_rank import LowRank
from es_mpi.search.population import Points
from es_mpi.search.shaping import SHAPINGS, by_deviation_in_groups, keep_top
from es_mpi.search.strategy import Method, Setup, Strategy

PLAIN = {"sampler": "gaussian", "estimator": "antithetic", "shaping": "none", "directions": 16, "sigma": 0.03}
_SMALL_STEP = {"kind": "sgd", "step_size": 0.01}


class GradientAscent(Strategy):
    methods: ClassVar = {
        "random-search": Method(PLAIN, _SMALL_STEP),
        "accelerated": Method(PLAIN, {"kind": "momentum", "step_size": 0.002}),
        "subspace": Method(PLAIN | {"sampler": "orthogonal"}, _SMALL_STEP),
        "coordinate": Method(PLAIN | {"sampler": "coordinate", "directions": "auto"}, _SMALL_STEP),
        "finite-difference": Method(PLAIN | {"sampler": "coordinate", "directions": "all"}, _SMALL_STEP),
        "openai-es": Method(
            PLAIN | {"shaping": "rank", "directions": 64, "sigma": 0.02},
            {"kind": "adam", "step_size": 0.01, "weight_decay": 0.005},
        ),
        "ars": Method(PLAIN | {"shaping": "std"}, {"kind": "sgd", "step_size": 0.02}),
    }
    own_settings: ClassVar[tuple[str, ...]] = ("search.top", "search.rank", "search.group")

    def __init__(self, setup: Setup) -> None:
        self._shaping, self._top = SHAPINGS[setup.shaping], setup.top or setup.directions
        if setup.shaping != "none" and self._top * len(setup.estimator.signs) + setup.estimator.centres == 1:
            raise InputError(
                f"search.shaping = {setup.shaping} compares rewards, and one one-point sample never moves: "
                f"raise search.{'top' if setup.top else 'directions'}"
            )
        self._low_rank = setup.factoring and LowRank(setup.factoring, setup.seed, setup.node)
        super().__init__(setup, self._low_rank)

    def start(self, params: Floats) -> StrategyState:
        return self.setup.stepper.optimizer.start(params)

    def points(self, state: State, seed_index: Ints, sign: Floats) -> Points:
        params, scale = state.params, sign * self.setup.sigma.at(state.generation)
        if self._low_rank:
            return self._low_rank.factored(params, seed_index, scale)
        return lambda start, stop: self.sampler.perturb(params, seed_index[start:stop], scale[start:stop])

    def estimate(self, state: State, seed_index: Ints, fitness: Floats, centre: Floats) -> Floats:
        if self.setup.group:
            return self.sampler.combine(seed_index, by_deviation_in_groups(fitness, self.setup.group))
        sigma = self.setup.sigma.at(state.generation)
        weights = keep_top(self._shaping, self._top, fitness, centre, self.estimator, sigma)
        return self.sampler.combine(seed_index, weights)

    def tell(
        self, state: State, seed_index: Ints, fitness: Floats, centre: Floats
    ) -> tuple[Floats, StrategyState]:
        return self.setup.stepper.step(state, self.estimate(state, seed_index, fitness, centre))
