"""The `policy` settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from es_mpi.config.fields import Count, Natural, Section, described_as, one_of
from es_mpi.core import did_you_mean
from es_mpi.policies.activation import ACTIVATIONS
from es_mpi.policies.mirror import MIRRORED_KINDS
from es_mpi.policies.policy import KINDS


def _kind(name: str) -> str:
    if ":" not in name and name.lower() not in KINDS:
        kinds = f"{', '.join(KINDS)}, file.py:make or module:make"
        raise ValueError(f"must be one of {kinds}, not {name!r}{did_you_mean(name, KINDS)}")
    return name if ":" in name else name.lower()


Swaps = Annotated[
    list[Annotated[list[Natural], Field(min_length=2, max_length=3)]],
    described_as("a list of [left, right] or [left, right, count]"),
]


class MirrorSettings(Section):
    """What becomes of a policy's inputs and outputs in a mirror. Entries count from 0."""

    swap_inputs: Swaps = Field(default_factory=list)
    """The entries of the flat observation that change places. `[[2, 5, 3]]` swaps 2 with 5, 3 with 6, and 4
    with 7."""
    negate_inputs: list[Natural] = Field(default_factory=list)
    """Those that change sign. Of a swapped pair, name either."""
    swap_outputs: Swaps = Field(default_factory=list)
    """The actions that change places or, of a Discrete space, the choices."""
    negate_outputs: list[Natural] = Field(default_factory=list)
    """The actions that turn about the middle of their range."""


def _mirror(given: Any) -> Any:
    if isinstance(given, dict | MirrorSettings):
        return MirrorSettings.model_validate(given)
    if isinstance(given, str) and given.lower() == "auto":
        return "auto"
    if given is not False and given is not None:
        raise ValueError(f"must be auto, false, or a table of {', '.join(MirrorSettings.model_fields)}")
    return None


class PolicySettings(Section):
    """The network that turns an environment's observations into actions."""

    kind: Annotated[str, AfterValidator(_kind)] = "linear"
    """`linear`, `mlp`, `recurrent` or `conv`. Giving only `hidden` means `mlp`. For [a network of your
    own](own-problems.md#your-own-policy), `file.py:make` or `module:make`."""
    hidden: list[Count] = Field(default_factory=list)
    """The widths of the hidden layers: by default [64, 64] for `mlp`, [16] for `recurrent`, and [256] for
    `conv`."""
    activation: Annotated[str, one_of(ACTIVATIONS)] | None = None
    """Of the hidden layers of `mlp` and `recurrent`: `tanh` by default. `softsign` is x / (1 + |x|)."""
    bias: bool = True
    """Whether layers have a bias. Normalized inputs have mean 0, so without one the mean action of a linear
    policy stays mid-range."""
    normalize: bool = True
    """Running normalization of observations. For `conv`, virtual batch normalization."""
    bins: Natural = 0
    """Choose each Box action among this many evenly spaced values. 0: continuous."""
    inputs: Natural = 0
    """Read only this many entries of the flat observation, from its start. 0: all. The policy still takes
    whole observations. Not for `conv`."""
    mirror: Annotated[MirrorSettings | Literal["auto"] | None, BeforeValidator(_mirror)] = None
    """Makes a `linear` or `mlp` policy [left-right symmetric](own-problems.md#a-symmetric-policy). `auto`
    finds the mirror of a MuJoCo task, and `false` turns a preset's off."""

    @property
    def is_own(self) -> bool:
        return self.kind not in KINDS

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_kind(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        name = given.get("kind", "mlp" if given.get("hidden") else "linear")
        kind = KINDS.get(str(name).lower())
        if kind is None:
            return given
        return {"kind": name, "hidden": list(kind.hidden), "activation": kind.activation, **given}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.bins == 1:
            raise ValueError("policy.bins must be 0 (continuous) or at least 2")
        if self.activation and (self.is_own or not KINDS[self.kind].activation):
            raise ValueError("policy.activation is only for mlp and recurrent policies")
        if self.mirror and (self.kind not in MIRRORED_KINDS or self.bins):
            raise ValueError("policy.mirror is only for linear and mlp policies without policy.bins")
        if self.is_own:
            if stray := {"hidden", "bias"} & self.model_fields_set:
                raise ValueError(f"policy.{max(stray)} does not apply to a policy of your own")
            return self
        if self.hidden and not KINDS[self.kind].hidden:
            raise ValueError(f"a {self.kind} policy has no policy.hidden: set policy.kind = mlp")
        if self.kind == "recurrent" and not self.hidden:
            raise ValueError("a recurrent policy needs a layer in policy.hidden")
        if self.inputs and KINDS[self.kind].by_reference:
            raise ValueError(f"a {self.kind} policy reads whole pictures, and has no policy.inputs")
        return self
