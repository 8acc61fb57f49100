"""The `problem` settings."""

import math
from functools import cached_property
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from es_mpi.config.fields import (
    Bound,
    Count,
    Name,
    Positive,
    Section,
    described_as,
    lower_case,
    one_of,
    whole,
)
from es_mpi.config.parameters import Parameters, ParameterSpace
from es_mpi.core import InputError

_FOR_VECTORS = ("dim", "start", "lower", "upper", "scale")
_FOR_FUNCTIONS = ("vectorized", "batch_size")
_FOR_COMMANDS = ("templates", "result", "label", "measured")
_FOR_ENVIRONMENTS = (
    "horizon",
    "training_horizon",
    "horizon_growth",
    "horizon_spread",
    "horizon_factor",
    "engine",
    "precision",
    "survival_bonus",
    "wrappers",
)
_GOLDEN = (math.sqrt(5) - 1) / 2
"""Any few multiples of it in a row, less their whole parts, lie evenly between 0 and 1."""


def _holds_nan(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_nan, value.values() if isinstance(value, dict) else value))
    return isinstance(value, float) and math.isnan(value)


def _check_kwargs(kwargs: dict[str, Any]) -> dict[str, Any]:
    for name, value in kwargs.items():
        if _holds_nan(value):
            raise ValueError(f"has NaN for {name}")
    # The one count among them that is Gymnasium's, and not the environment's own.
    return {name: whole(value) if name == "max_episode_steps" else value for name, value in kwargs.items()}


def _as_words(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError(
            f'must be a list of arguments such as ["./simulate", "{{rate}}"], not {command!r:.60}'
        )
    if isinstance(command, list) and any("\0" in str(word) for word in command):
        raise ValueError("cannot hold a NUL character")
    if isinstance(command, list):
        return [str(word) if type(word) in (int, float) else word for word in command]
    return command


def _check_templates(paths: list[str]) -> list[str]:
    if any("\0" in path for path in paths):
        raise ValueError("cannot hold a NUL character")
    return paths


def _check_result(name: str) -> str:
    if PurePath(name).is_absolute() or ".." in PurePath(name).parts or "\0" in name:
        raise ValueError(f"must be a path within the call's own folder, not {name!r:.60}")
    return name


Kwargs = Annotated[dict[str, Any], AfterValidator(_check_kwargs)]
_NOT_EMPTY = Field(min_length=1)
Start = Annotated[
    float | Annotated[list[float], _NOT_EMPTY] | str,
    described_as("a finite number, a list of them or a .npy file"),
]
Bounds = Annotated[Bound | Annotated[list[Bound], _NOT_EMPTY], described_as("a number or a list of them")]
Scale = Annotated[
    Positive | Annotated[list[Positive], _NOT_EMPTY] | Literal["auto"],
    BeforeValidator(lower_case),
    described_as("a positive number, a list of them, or auto"),
]
Bonus = Annotated[
    float | Literal["auto"], BeforeValidator(lower_case), described_as("a finite number or auto")
]


class WrapperSettings(Section):
    name: Name
    """One of `gymnasium.wrappers`, or `module:callable` or `file.py:callable`."""
    kwargs: Kwargs = Field(default_factory=dict)
    """Its keyword arguments, after the environment."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        if isinstance(given, dict) and (stray := given.keys() - cls.model_fields.keys()):
            raise ValueError(f'has {min(stray)}: write a wrapper as {{name = "…", kwargs = {{…}}}}')
        return {"name": given} if isinstance(given, str) else given


class ProblemSettings(Section):
    """Give one of `env`, `function` and `command`."""

    env: Name | None = None
    """A Gymnasium id, `module:Id`, or a `module:callable` or `file.py:callable` that returns an
    environment."""
    horizon: Count | None = None
    """A cap on the steps of an episode. To raise a task's own limit, set
    `problem.kwargs.max_episode_steps`."""
    training_horizon: Count | None = None
    """A cap on training episodes alone. On a periodic gait, short episodes buy more generations per step."""
    horizon_growth: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """`training_horizon` grows by this many steps per million training steps: short episodes find a fast
    gait, and longer ones then teach it not to fall."""
    horizon_spread: Annotated[float, Field(ge=1, le=1000)] | None = None
    """Each generation's `training_horizon` is another: with 2, from half of it to twice it, within the
    episode. A policy that always stops at one step [learns to dive](methods.md#short-episodes)."""
    horizon_factor: Annotated[float, Field(gt=1, le=1000)] | None = None
    """Also caps training episodes at this many times the last generation's mean length. It is for thousands
    of ranks, which otherwise wait for the longest."""
    engine: Annotated[str, one_of(("auto", "simd", "compiled", "gymnasium"))] = "auto"
    """[What runs the episodes](simd.md). `simd` is our physics, an episode per vector lane. `compiled` and
    `gymnasium` step MuJoCo itself, without and with Python. `auto` takes the first that can; a run keeps its
    engine."""
    precision: Annotated[str, one_of(("float32", "float64"))] = "float32"
    """Of the `simd` engine. `float64` has half as many lanes."""
    survival_bonus: Bonus = 0.0
    """Taken off each step's reward for the update, and never in a score. `auto` reads a MuJoCo task's
    `healthy_reward`."""
    function: Name | None = None
    """In place of `env`: `file.py:callable`, `module:callable`, or the built-in `sphere`, `quadratic` or
    `rosenbrock`. It is maximized, unless `minimize` is set."""
    command: Annotated[list[str], _NOT_EMPTY, BeforeValidator(_as_words)] | None = None
    """In place of `function`: a program and its arguments, run with no shell in a fresh folder. `{name}` is a
    parameter's value. The relative path of a program or script is relative to the TOML file."""
    templates: Annotated[list[Name], AfterValidator(_check_templates)] = Field(default_factory=list)
    """Files and folders that are copied into the command's folder, with `{name}` filled in. They keep their
    path from the TOML file."""
    result: Annotated[Name, AfterValidator(_check_result)] | None = None
    """The file that holds the command's value. By default, its standard output."""
    label: Name | None = None
    """The command's value is the number that follows the last occurrence of this text. By default, it is the
    last number."""
    measured: Name | None = None
    """A [table of measurements](functions.md#fit-a-program-to-measurements), with a header. The command's
    result is then a table too, and the residuals are the differences of the columns that the two share."""
    parameters: Parameters | None = None
    """In place of `dim`, `start`, `lower`, `upper` and `scale`: a table for each name, with `lower`, `upper`,
    `start`, `log` and `integer`, or with `choices`. A bare value is fixed. The function then takes a dict."""
    known: Name | None = None
    """A table of [earlier evaluations](fitting.md#earlier-evaluations), as `export --samples` writes it. The
    search starts from the best of them, and does not call them again."""
    on_error: Annotated[str, one_of(("stop", "skip"))] = "stop"
    """With `skip`, a sample that [raises, crashes or times out](functions.md#calls-that-fail) counts as
    failed, and the run goes on. A resume may change it."""
    timeout: Annotated[float, Field(ge=0)] = 0.0
    """The most seconds for one sample, after which its processes are ended. 0: no limit. A resume may change
    it."""
    dim: Count | None = None
    """The length of a function's vector, unless `start` gives it."""
    start: Start = 0.0
    """Where a function's search begins."""
    lower: Bounds = -math.inf
    """The lower bounds of a function's vector. No call lies outside the bounds."""
    upper: Bounds = math.inf
    """Its upper bounds."""
    scale: Scale = 1.0
    """The size of each coordinate: σ and the step are in these units. `auto` [follows its
    bounds and its start](cma-es.md#scales). The default is 1 if you give
    `search.sigma`, or name a method other than `cma-es`. Named parameters have a scale of their own."""
    vectorized: bool = False
    """The function takes a k × d array, and returns k values."""
    batch_size: Count = 512
    """The most points in one call of a vectorized function. Ranks share out whole calls, and a call holds the
    same points on any number of ranks."""
    minimize: bool = False
    """Lower is better. The log, the scores and `stop.reward` keep the problem's own sign."""
    episodes: Count = 1
    """Episodes, or calls, per sample. Their mean is its reward or value, and their steps add up."""
    path: list[Name] = Field(default_factory=list)
    """Folders that modules are imported from. One that holds a module named in the settings is added by
    itself. A resume may change it."""
    wrappers: list[WrapperSettings] = Field(default_factory=list)
    """Around the environment, the innermost first: each a name, or a table with `name` and `kwargs`."""
    kwargs: Kwargs = Field(default_factory=dict)
    """Keyword arguments of the environment or function."""

    def inapplicable(self) -> tuple[str, ...]:
        if self.env:
            return *_FOR_VECTORS, *_FOR_FUNCTIONS, *_FOR_COMMANDS, "parameters", "known"
        of_others = (*_FOR_FUNCTIONS, "kwargs") if self.command else _FOR_COMMANDS
        return *_FOR_ENVIRONMENTS, *of_others, *(_FOR_VECTORS if self.parameters else ())

    @property
    def name(self) -> str:
        """For people: the environment, the function, or the command with its paths cut short."""
        words = (PurePath(word).name if word.startswith("/") else word for word in self.command or ())
        return self.env or self.function or " ".join(words)[:60]

    @cached_property
    def space(self) -> ParameterSpace | None:
        return ParameterSpace(self.parameters) if self.parameters else None

    @property
    def isolated(self) -> bool:
        """Whether Python code runs in a process apart from the rank."""
        return not self.command and (self.on_error == "skip" or self.timeout > 0)

    @property
    def sense(self) -> int:
        return -1 if self.minimize else 1

    def require_training_horizon(self) -> None:
        """Once a task has had its chance to give one."""
        for name in ("horizon_growth", "horizon_spread"):
            if getattr(self, name) and not self.training_horizon:
                raise InputError(f"problem.{name} needs a problem.training_horizon to start from")

    def usual_horizon(self, steps: int) -> int | None:
        """`training_horizon`, after that many steps in all."""
        return self.training_horizon and self.training_horizon + int((self.horizon_growth or 0) * steps / 1e6)

    def training_cap(self, generation: int, steps: int, sample_steps: float) -> int | None:
        """After that many steps in all, and that mean of the last samples. It rests on logged scalars and
        never on the clock, so that it is the same on any number of ranks."""
        fixed = self.usual_horizon(steps)
        if fixed and self.horizon_spread:
            fixed = math.ceil(fixed * self.horizon_spread ** (2 * (generation * _GOLDEN % 1) - 1))
        adaptive = math.ceil((self.horizon_factor or 0) * sample_steps / self.episodes)
        return min(filter(None, (fixed, adaptive)), default=None)

    @model_validator(mode="before")
    @classmethod
    def _commands_skip(cls, given: Any) -> Any:
        return {"on_error": "skip", **given} if isinstance(given, dict) and "command" in given else given

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if [self.env, self.function, self.command].count(None) != 2:
            raise ValueError("give either problem.env or problem.function, or else problem.command")
        if self.command and not self.parameters:
            raise ValueError(
                "problem.command needs problem.parameters, such as rate = {lower = 0, upper = 1}"
            )
        for name in self.inapplicable():
            if getattr(self, name) != ProblemSettings.model_fields[name].get_default(
                call_default_factory=True
            ):
                if self.space and name in _FOR_VECTORS:
                    raise ValueError(f"give either problem.parameters or problem.{name}")
                raise ValueError(f"problem.{name} does not apply to {self.name}")
        return self
