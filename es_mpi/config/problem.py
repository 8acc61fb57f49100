"""The `problem` and `policy` settings."""

import math
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from es_mpi.config.fields import Count, Name, Natural, Section, one_of, whole
from es_mpi.policies.policy import KINDS

_FOR_FUNCTIONS = ("dim", "start", "lower", "upper", "scale")
_FOR_ENVIRONMENTS = (
    "horizon",
    "training_horizon",
    "horizon_growth",
    "horizon_factor",
    "engine",
    "survival_bonus",
    "wrappers",
)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e308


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


Kwargs = Annotated[dict[str, Any], AfterValidator(_check_kwargs)]


class WrapperSettings(Section):
    name: Name
    """One of `gymnasium.wrappers`, or `module:callable` or `file.py:callable`."""
    kwargs: Kwargs = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        if isinstance(given, dict) and (stray := given.keys() - cls.model_fields.keys()):
            raise ValueError(f'has {min(stray)}: write a wrapper as {{name = "…", kwargs = {{…}}}}')
        return {"name": given} if isinstance(given, str) else given


class ProblemSettings(Section):
    env: Name | None = None
    """A Gymnasium id, or `module:callable` or `file.py:callable` that returns an environment."""
    horizon: Count | None = None
    """A cap on the steps of an episode."""
    training_horizon: Count | None = None
    """A cap on training episodes alone. Evaluation plays whole ones."""
    horizon_growth: Annotated[float, Field(gt=0, le=1e6)] | None = None
    """That cap grows by this many steps per million training steps."""
    horizon_factor: Annotated[float, Field(gt=1, le=1000)] | None = None
    """Caps them at this many times the last generation's mean length, so that ranks wait less."""
    engine: Annotated[str, one_of(("auto", "compiled", "gymnasium"))] = "auto"
    survival_bonus: Any = 0.0
    """Taken off each step's reward in training, never in evaluation. `auto` reads it from the task."""
    function: Name | None = None
    """In place of `env`: a built-in name, `module:callable` or `file.py:callable`. It is maximized."""
    dim: Count | None = None
    start: Any = 0.0
    """A number, a list, or a `.npy` file."""
    lower: Any = -math.inf
    upper: Any = math.inf
    """The box that x stays in: a number or a list each."""
    scale: Any = 1.0
    """The size of each coordinate: σ and the step are in these units."""
    minimize: bool = False
    episodes: Count = 1
    """Episodes, or calls, per sample. Their mean is its reward."""
    path: list[Name] = Field(default_factory=list)
    """Folders that modules are imported from. One that holds a module named here is added by itself."""
    wrappers: list[WrapperSettings] = Field(default_factory=list)
    """Around the environment, the innermost first."""
    kwargs: Kwargs = Field(default_factory=dict)
    """Keyword arguments of the environment or function."""

    def inapplicable(self) -> tuple[str, ...]:
        return _FOR_FUNCTIONS if self.env else _FOR_ENVIRONMENTS

    @property
    def sense(self) -> int:
        return -1 if self.minimize else 1

    @field_validator("lower", "upper", "scale")
    @classmethod
    def _check_per_coordinate(cls, given: Any, info: ValidationInfo) -> float | list[float]:
        values, is_scale = given if isinstance(given, list) else [given], info.field_name == "scale"
        fit = [
            _is_number(x) and x > 0 if is_scale else _is_number(x) or x in (-math.inf, math.inf)
            for x in values
        ]
        if not (fit and all(fit)):
            raise ValueError(f"must be a {'positive ' * is_scale}number or a list of them, not {given!r:.60}")
        return [float(value) for value in values] if isinstance(given, list) else float(given)

    @field_validator("survival_bonus")
    @classmethod
    def _check_bonus(cls, bonus: Any) -> float | str:
        if not _is_number(bonus) and str(bonus).lower() != "auto":
            raise ValueError(f"must be a finite number or auto, not {bonus!r}")
        return float(bonus) if _is_number(bonus) else "auto"

    @field_validator("start")
    @classmethod
    def _check_start(cls, start: Any) -> float | list[float] | str:
        if isinstance(start, list) and start and all(map(_is_number, start)):
            return [float(value) for value in start]
        if not _is_number(start) and not isinstance(start, str):
            raise ValueError(f"must be a finite number, a list of them or a .npy file, not {start!r:.60}")
        return start if isinstance(start, str) else float(start)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.env is None) == (self.function is None):
            raise ValueError("give either problem.env or problem.function")
        for name in self.inapplicable():
            if getattr(self, name) != ProblemSettings.model_fields[name].get_default(
                call_default_factory=True
            ):
                raise ValueError(f"problem.{name} does not apply to {self.env or self.function}")
        if self.horizon_growth and not self.training_horizon:
            raise ValueError("problem.horizon_growth needs a problem.training_horizon to start from")
        return self


class PolicySettings(Section):
    kind: Annotated[str, one_of(KINDS)] = "linear"
    """`mlp` if only `hidden` is given."""
    hidden: list[Count] = Field(default_factory=list)
    bias: bool = False
    normalize: bool = True
    """Running normalization of observations. For `conv`, virtual batch normalization."""
    bins: Natural = 0
    """Choose each Box action among this many evenly spaced values. 0: continuous."""
    inputs: Natural = 0
    """Read only this many entries of an observation, from its start. 0: all."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_kind(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        name = given.get("kind", "mlp" if given.get("hidden") else "linear")
        kind = KINDS.get(str(name).lower())
        if kind is None:
            return given
        # Normalized inputs have mean 0, so with no bias the mean action could never leave mid-range.
        return {"kind": name, "hidden": list(kind.hidden), "bias": kind.bias or "kind" not in given, **given}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hidden and not KINDS[self.kind].hidden:
            raise ValueError(f"a {self.kind} policy has no policy.hidden: set policy.kind = mlp")
        if self.kind == "recurrent" and not self.hidden:
            raise ValueError("a recurrent policy needs a layer in policy.hidden")
        if self.inputs and KINDS[self.kind].by_reference:
            raise ValueError(f"a {self.kind} policy reads whole pictures, and has no policy.inputs")
        if self.bins == 1:
            raise ValueError("policy.bins must be 0 (continuous) or at least 2")
        return self
