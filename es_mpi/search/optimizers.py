"""Optimizers, as pure `start` and `step` pairs. They ascend."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from es_mpi.core import Floats, State, StrategyState
from es_mpi.search.schedules import Schedule


class Optimizer(Protocol):
    default_momentum: ClassVar[float]
    """0 where the optimizer has no momentum."""

    def __init__(self, momentum: float) -> None: ...

    def start(self, params: Floats) -> StrategyState: ...

    def step(
        self,
        params: Floats,
        gradient: Floats,
        strategy_state: StrategyState,
        step_size: float,
        generation: int,
    ) -> tuple[Floats, StrategyState]: ...


@dataclass(frozen=True)
class Sgd:
    """x′ = x + αĝ"""

    default_momentum: ClassVar[float] = 0.0
    momentum: float

    def start(self, params: Floats) -> StrategyState:
        return {}

    def step(
        self,
        params: Floats,
        gradient: Floats,
        strategy_state: StrategyState,
        step_size: float,
        generation: int,
    ) -> tuple[Floats, StrategyState]:
        return params + step_size * gradient, strategy_state


@dataclass(frozen=True)
class Momentum:
    """x′ = (1+β)x − βx_prev + αĝ, kept as the velocity x − x_prev so that a zero gradient moves no bit."""

    default_momentum: ClassVar[float] = 0.9
    momentum: float

    def start(self, params: Floats) -> StrategyState:
        return {"velocity": np.zeros_like(params)}

    def step(
        self,
        params: Floats,
        gradient: Floats,
        strategy_state: StrategyState,
        step_size: float,
        generation: int,
    ) -> tuple[Floats, StrategyState]:
        velocity = self.momentum * strategy_state["velocity"] + step_size * gradient
        return params + velocity, {"velocity": velocity}


@dataclass(frozen=True)
class Adam:
    """Kingma and Ba's, with β₁ = `momentum`."""

    default_momentum: ClassVar[float] = 0.9
    second_decay: ClassVar[float] = 0.999
    epsilon: ClassVar[float] = 1e-8
    momentum: float

    def start(self, params: Floats) -> StrategyState:
        return {"first_moment": np.zeros_like(params), "second_moment": np.zeros_like(params)}

    def step(
        self,
        params: Floats,
        gradient: Floats,
        strategy_state: StrategyState,
        step_size: float,
        generation: int,
    ) -> tuple[Floats, StrategyState]:
        first = self.momentum * strategy_state["first_moment"] + (1 - self.momentum) * gradient
        second = (
            self.second_decay * strategy_state["second_moment"]
            + (1 - self.second_decay) * gradient * gradient
        )
        mean = first / (1 - self.momentum ** (generation + 1))
        spread = np.sqrt(second / (1 - self.second_decay ** (generation + 1)))
        step = step_size * mean / (spread + self.epsilon)
        return params + step, {"first_moment": first, "second_moment": second}


def _length(vector: Floats) -> float:
    """Without BLAS, and with the squares of 1e200 or 1e-200 kept in range."""
    largest = np.abs(vector).max()
    return float(largest * np.sqrt(np.square(vector / largest).sum())) if largest else 0.0


@dataclass(frozen=True)
class ClipUp:
    """Toklu, Liskowski and Srivastava's: momentum on ĝ / |ĝ|, with a limit on the speed."""

    default_momentum: ClassVar[float] = 0.9
    momentum: float
    speed_limit: float = 2.0
    """In step sizes."""

    def start(self, params: Floats) -> StrategyState:
        return {"velocity": np.zeros_like(params)}

    def step(
        self,
        params: Floats,
        gradient: Floats,
        strategy_state: StrategyState,
        step_size: float,
        generation: int,
    ) -> tuple[Floats, StrategyState]:
        velocity = self.momentum * strategy_state["velocity"] + step_size * (
            gradient / (_length(gradient) or 1.0)
        )
        if (speed := _length(velocity)) > (limit := self.speed_limit * step_size):
            velocity *= limit / speed
        return params + velocity, {"velocity": velocity}


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "momentum": Momentum, "adam": Adam, "clipup": ClipUp}


@dataclass(frozen=True)
class Stepper:
    """An optimizer with its settings: from an estimate of the gradient to the next parameters."""

    optimizer: Optimizer
    step_size: Schedule
    weight_decay: Schedule

    def step(self, state: State, gradient: Floats) -> tuple[Floats, StrategyState]:
        if weight_decay := self.weight_decay.at(state.generation):
            gradient = gradient - weight_decay * state.params
        step_size = self.step_size.at(state.generation)
        return self.optimizer.step(state.params, gradient, state.strategy_state, step_size, state.generation)
