"""The `search` and `optimizer` settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from es_mpi.config.fields import Count, Natural, Positive, Section, Settings, described_as, lower_case, one_of
from es_mpi.search.estimators import ESTIMATORS
from es_mpi.search.methods import DEFAULT_METHOD, METHODS, UPDATES
from es_mpi.search.optimizers import OPTIMIZERS, ClipUp, Stepper
from es_mpi.search.samplers import SAMPLERS
from es_mpi.search.schedules import ENDLESS, SHAPES, Schedule
from es_mpi.search.shaping import SHAPINGS

Directions = Annotated[
    Count | Literal["all", "auto"],
    BeforeValidator(lower_case),
    described_as("a whole number above 0, all or auto"),
]


class _Scheduled(Section):
    schedule: Annotated[str, one_of(SHAPES)] = "constant"
    """How `search.sigma`, or `optimizer.step_size`, [changes](methods.md#schedules). `inverse-root` falls for
    ever, and has no final value."""
    schedule_generations: Count | None = None
    """When the schedule reaches its final value, or `inverse-root` 0.7 of its first. It is not
    `stop.generations`, which a resume may change."""

    def _check_schedule(self, section: str, key: str, final: float | None) -> None:
        needed = {f"{section}.{key}": final, f"{section}.schedule_generations": self.schedule_generations}
        if self.schedule == ENDLESS and needed.pop(f"{section}.{key}") is not None:
            raise ValueError(f"{section}.schedule = {ENDLESS} has no {section}.{key}")
        for name, value in needed.items():
            if self.schedule == "constant" and value is not None:
                raise ValueError(f"{name} needs {section}.schedule = exponential or cosine")
        if self.schedule != "constant" and (missing := [name for name in needed if needed[name] is None]):
            raise ValueError(f"{section}.schedule = {self.schedule} needs {' and '.join(missing)}")
        if self.schedule == "exponential" and final == 0:
            raise ValueError(f"an exponential schedule never reaches 0: raise {section}.{key}")

    def _schedule(self, first: float, final: float | None) -> Schedule:
        return Schedule(first, self.schedule, final or 0.0, self.schedule_generations or 1)


class SearchSettings(_Scheduled):
    """Each method has defaults of its own. The symbols are those of [Algorithms](algorithms.md)."""

    method: Annotated[str, one_of(METHODS)] = DEFAULT_METHOD
    """Sets the defaults of the other `search` and `optimizer` keys, and nothing else. A function of over 500
    parameters gets `snes`, and one that returns residuals `gauss-newton`."""
    auto_method: bool | None = None
    """Set for you where `method` is left to its default, so that the function's first call may change it."""
    update: Annotated[str, one_of(UPDATES)] = "gradient"
    """How a generation's rewards become the next state."""
    directions: Directions
    """n, the directions per generation. A mirrored (antithetic) direction is two samples. `all` is d. `auto`
    is 16, or d if that is less; `cma-es` and `gauss-newton` then spend few calls. Give a number
    to [use more ranks](fitting.md#ranks), or against noise."""
    sigma: Positive
    """σ, how far the samples lie from the centre. Where it is adapted or scheduled, its first value."""
    final_sigma: Positive | None = None
    """Where the schedule of σ ends."""
    sigma_rate: Annotated[float, Field(ge=0, le=1)] | None = None
    """η: how fast `cem`, `pgpe` and `snes` adapt σ. Each has a default of its own."""
    sampler: Annotated[str, one_of(SAMPLERS)]
    """How directions are drawn: independently, at right angles to each other, or along the axes."""
    rank: Annotated[Count, Field(le=64)] | None = None
    """r: perturb each of a policy's matrices by [a product of this rank](methods.md#low-rank), which makes
    large networks fast in lanes. By default, every weight has noise of its own."""
    estimator: Annotated[str, one_of(ESTIMATORS)]
    """Where each direction is sampled: on both sides, on one, or on one and at the centre."""
    shaping: Annotated[str, one_of(SHAPINGS)]
    """What the update sees of the rewards: themselves, their ranks, or themselves over their standard
    deviation."""
    top: Count | None = None
    """b: keep only this many directions, those with the highest reward on either side. By default, all. For
    `cem`, the elite samples: a quarter by default."""
    group: Count | None = None
    """This many directions share their episodes, and are [compared only with each other](methods.md#groups).
    By default each has episodes of its own, and all are compared."""
    restarts: Annotated[Natural, Field(le=20)] | None = None
    """How often `cma-es` starts again, each time with twice the population. 0 stops at the first optimum, and
    any other number uses them all. If not given, it does so until it has found the same best value twice, and
    at most 9 times."""
    tolerance: Positive | None = None
    """`cma-es` has converged when its values agree to this: 1e-11 if not given. `gauss-newton` has when a
    step promises less than this share of the sum of squares: 1e-10."""
    surrogate: bool | None = None
    """Whether `cma-es` uses [a model of the function](cma-es.md#the-surrogate) to save calls. By default it
    does for up to 20 parameters, unless some are integers or choices, or the function is vectorized.
    It never does where the trial shows noise."""
    revision: Literal[1, 2] | None = None
    """Of the rules by which a function's search is scaled and ended. A log keeps its own, so that it resumes
    as it began: 1 is that of release 0.3."""

    def directions_for(self, dim: int) -> int:
        if isinstance(self.directions, int):
            return self.directions
        sides = len(ESTIMATORS[self.estimator].signs)
        return dim if self.directions == "all" else UPDATES[self.update].auto_directions(dim, sides)

    def samples_for(self, dim: int) -> int:
        """The most of a generation."""
        estimator = ESTIMATORS[self.estimator]
        return self.directions_for(dim) * len(estimator.signs) + estimator.centres

    def sigma_schedule(self) -> Schedule:
        return self._schedule(self.sigma, self.final_sigma)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_schedule("search", "final_sigma", self.final_sigma)
        if self.rank and self.sampler != "gaussian":
            raise ValueError(f"search.rank needs search.sampler = gaussian, not {self.sampler}")
        if self.group and (self.estimator != "antithetic" or self.shaping != "std" or self.top):
            raise ValueError(
                "search.group needs search.method = ars, with its own estimator and shaping and no search.top"
            )
        return self


class OptimizerSettings(_Scheduled):
    """What takes a step along the estimated gradient. `cma-es` uses none."""

    kind: Annotated[str, one_of(OPTIMIZERS)]
    """The optimizer."""
    step_size: Positive
    """α. Where it is scheduled, its first value."""
    final_step_size: Annotated[float, Field(ge=0)] | None = None
    """Where the schedule of α ends."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """β, or Adam's β₁. It is 0.9 by default for every optimizer but `sgd`."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    """λ: the optimizer is given the estimate less λ times the parameters."""
    final_weight_decay: Positive | None = None
    """Makes λ follow the schedule of α, to this. Decay helps to find a gait, and then holds it back."""
    max_speed: Positive | None = None
    """ClipUp's longest step. Twice `step_size`, if not given."""
    smoothness: Positive | None = None
    """L, the highest curvature. `nesterov-spokoiny` needs it."""
    convexity: Annotated[float, Field(ge=0)] | None = None
    """τ, the lowest curvature, for `nesterov-spokoiny`. 0, if not given."""

    def stepper(self) -> Stepper:
        optimizer = OPTIMIZERS[self.kind](self.momentum)
        if self.max_speed:
            optimizer = ClipUp(self.momentum, self.max_speed / self.step_size)
        first, final = self.weight_decay, self.final_weight_decay
        decay = self._schedule(first, final) if final else Schedule(first)
        return Stepper(optimizer, self._schedule(self.step_size, self.final_step_size), decay)

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_kind(cls, given: Any) -> Any:
        kind = OPTIMIZERS.get(str(given.get("kind")).lower()) if isinstance(given, dict) else None
        return {"momentum": kind.default_momentum, **given} if kind else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.momentum and not OPTIMIZERS[self.kind].default_momentum:
            raise ValueError(f"{self.kind} has no optimizer.momentum: set optimizer.kind = momentum")
        if self.max_speed and self.kind != "clipup":
            raise ValueError(f"{self.kind} has no optimizer.max_speed: set optimizer.kind = clipup")
        if self.smoothness and (self.convexity or 0) > self.smoothness:
            raise ValueError("optimizer.convexity, the lowest curvature, is above optimizer.smoothness")
        self._check_schedule("optimizer", "final_step_size", self.final_step_size)
        if self.final_weight_decay and (self.final_step_size is None or not self.weight_decay):
            raise ValueError(
                "optimizer.final_weight_decay needs an optimizer.weight_decay to start from, "
                "and optimizer.schedule = exponential or cosine"
            )
        return self


def check_update(update: str, settings: Mapping[str, Any]) -> None:
    """Refuses what that `search.update` cannot work with. `settings` are by dotted key, where set."""
    strategy = UPDATES[update]
    for key, (allowed, reason) in strategy.needs.items():
        if (given := settings[key]) not in allowed:
            raise ValueError(
                f"{update} needs {key} = {' or '.join(map(str, allowed))}, not {given}: {reason}"
            )
    for key in settings:
        readers = [name for name, each in UPDATES.items() if key in each.own_settings]
        if readers and update not in readers and settings[key] is not False:
            raise ValueError(f"{update} takes no {key}: it is only for {', '.join(readers)}")


def with_method_defaults(settings: Settings) -> Settings:
    search = settings.get("search")
    name = search.get("method") if isinstance(search, dict) else None
    method = METHODS.get(str(name).lower(), METHODS[DEFAULT_METHOD])  # a wrong name is reported later
    filled = dict(settings)
    for section, defaults in method._asdict().items():
        if isinstance(given := settings.get(section, {}), dict):
            filled[section] = {**defaults, **given}
    return filled
