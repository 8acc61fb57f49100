"""A strategy proposes a population and learns from its fitness."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints, State, StrategyState
from es_mpi.core.outputs import Known
from es_mpi.search.estimators import Estimator
from es_mpi.search.low_rank import Factoring
from es_mpi.search.node import Node
from es_mpi.search.optimizers import Stepper
from es_mpi.search.population import Points, Population
from es_mpi.search.restarts import NOTHING
from es_mpi.search.samplers import Directions, Sampler
from es_mpi.search.schedules import Schedule


class Method(NamedTuple):
    """What a value of `search.method` stands for: the defaults of the `search` and `optimizer` settings."""

    search: dict[str, Any]
    optimizer: dict[str, Any]


class Need(NamedTuple):
    """The values of a setting that a strategy can work with, and why no other will do."""

    allowed: tuple[Any, ...]
    reason: str


class Coordinates(NamedTuple):
    """What is known of each coordinate of a function."""

    scale: Floats
    lower: Floats
    upper: Floats
    integer: NDArray[np.bool_]
    wide: Floats
    """The scale of every other restart, in case the start understates it."""
    logarithmic: NDArray[np.bool_]
    groups: Ints
    """The number of the categorical parameter of which it is a choice, or −1."""

    @classmethod
    def real(cls, scale: Floats, lower: Floats, upper: Floats, wide: Floats) -> "Coordinates":
        never = np.zeros(len(scale), bool)
        return cls(scale, lower, upper, never, wide, never, np.full(len(scale), -1))

    @classmethod
    def unbounded(cls, dim: int) -> "Coordinates":
        return cls.real(np.ones(dim), np.full(dim, -np.inf), np.full(dim, np.inf), np.ones(dim))


@dataclass(frozen=True)
class Setup:
    """What a strategy is built from: the settings of these names, once the dimension is known."""

    seed: int
    dim: int
    node: Node
    coordinates: Coordinates | None
    sampler: type[Sampler]
    estimator: Estimator
    shaping: str
    directions: int
    top: int | None
    sigma: Schedule
    sigma_rate: float | None
    stepper: Stepper
    smoothness: float | None
    convexity: float | None
    restarts: int | None
    tolerance: float | None
    surrogate: bool
    revision: int
    thrifty: bool
    """Whether to spend as few calls as it can. If not, `search.directions` was given, to fill ranks."""
    known: Known
    """Its values are fitness: higher is better."""
    factoring: Factoring | None = None
    """Of the policy, with `search.rank`."""
    group: int | None = None


class Strategy(ABC):
    """One value of `search.update`. It never changes once built: `ask` and `tell` are pure."""

    methods: ClassVar[dict[str, Method]] = {}
    """The named methods that use it."""
    needs: ClassVar[dict[str, Need]] = {}
    """By setting."""
    own_settings: ClassVar[tuple[str, ...]] = ()
    """Optional settings that it reads. The strategies that do not list them refuse them."""
    max_dim: ClassVar[float] = math.inf
    converges: ClassVar[bool] = False
    """Whether it can tell when it is done, through `stop_reason`."""
    handles_coordinates: ClassVar[bool] = False
    """Whether it minds `Setup.coordinates` itself. If not, it is wrapped in `InCoordinates`."""
    handles_constraints: ClassVar[bool] = False
    failed_fitness: ClassVar[float | None] = None
    """What `tell` gets for a failed sample. None: the worst of the others, and an error if all failed."""

    @staticmethod
    def auto_directions(dim: int, sides: int) -> int:
        return min(dim, 16)

    def __init__(self, setup: Setup, sampler: Directions | None = None) -> None:
        """Raises `InputError` where the settings do not suit each other or the dimension."""
        self.setup, self.estimator, self.directions = setup, setup.estimator, setup.directions
        self.sampler: Directions = sampler or setup.sampler(setup.seed, setup.dim, setup.node)
        signs, centres = setup.estimator.signs, setup.estimator.centres
        self.size = setup.directions * len(signs) + centres
        """The most samples of a generation."""
        self._direction = np.arange(self.size) // len(signs)
        self._sign = np.append(np.tile(signs, setup.directions), [0.0] * centres)

    def ask(self, state: State) -> Population:
        seed_index = self.sampler.draw(state.generation, self.directions)
        points = self.points(state, seed_index.take(self._direction, mode="clip"), self._sign)
        direction = self._direction[: self.wanted(state.strategy_state, self.size)]
        return Population(
            self.setup.seed, state.generation, seed_index, direction, points, self.setup.group or 1
        )

    @staticmethod
    def wanted(strategy_state: StrategyState, size: int) -> int:
        """How many samples the next generation has, of the `size` that it may."""
        return size

    def split(self, values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """A value per sample, as directions × sides, and the centre's if there is one."""
        perturbed = self.size - self.estimator.centres
        return values[:perturbed].reshape(self.directions, -1), values[perturbed:]

    @abstractmethod
    def start(self, params: Floats) -> StrategyState: ...

    @abstractmethod
    def points(self, state: State, seed_index: Ints, sign: Floats) -> Points:
        """Where the samples lie, given each one's seed index and sign. The centre's sign is 0."""

    @abstractmethod
    def tell(
        self, state: State, seed_index: Ints, fitness: Floats, centre: Floats
    ) -> tuple[Floats, StrategyState]:
        """The next parameters and state, from the finite fitness of directions × sides and of the centre."""

    @staticmethod
    def stop_reason(strategy_state: StrategyState) -> str | None:
        """`converged`, `diverged`, `flat` or `stalled`, once there is no use in going on."""
        return None

    @staticmethod
    def convergence(strategy_state: StrategyState) -> str | None:
        """In what sense the parameters have converged, if they have. It may still be searching elsewhere."""
        return None

    def spread(self, state: State) -> tuple[Floats, Floats] | None:
        """The samples' deviation in each coordinate, and their correlations, where it learns them."""
        return None


class Sequential(Strategy):
    """For functions. It names its points outright, may want fewer than `size`, and sees the outputs."""

    converges = handles_coordinates = True
    failed_fitness = NOTHING

    @abstractmethod
    def propose(self, state: State) -> Floats:
        """The generation's points, as rows."""

    @abstractmethod
    def learn(self, state: State, fitness: Floats, outputs: Floats) -> tuple[Floats, StrategyState]:
        """The next parameters and state, from the fitness and the row of outputs of each of those."""

    def points(self, state: State, seed_index: Ints, sign: Floats) -> Points:
        points = self.propose(state)
        return lambda start, stop: points[start:stop].copy()

    def tell(
        self, state: State, seed_index: Ints, fitness: Floats, centre: Floats, outputs: Floats | None = None
    ) -> tuple[Floats, StrategyState]:
        count = self.wanted(state.strategy_state, self.size)
        rows = outputs[:count] if outputs is not None and outputs.size else np.empty((count, 0))
        return self.learn(state, fitness.ravel()[:count], rows)
