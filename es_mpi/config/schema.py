"""All the settings of a run."""

from typing import Annotated, Any, Self

import tomli_w
from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from es_mpi.config.defaults import with_problem_defaults
from es_mpi.config.fields import Count, Name, Natural, Positive, Section, Settings
from es_mpi.config.policy import MirrorSettings, PolicySettings
from es_mpi.config.problem import ProblemSettings
from es_mpi.config.search import OptimizerSettings, SearchSettings, check_update, with_method_defaults
from es_mpi.config.task_defaults import Stated
from es_mpi.policies.policy import LAYERED_KINDS

MAX_RUNS = 1000
"""Of a sweep or a race: the largest array that SLURM accepts by default."""
Entrants = Annotated[Count, Field(le=MAX_RUNS), AfterValidator(lambda count: count if count > 1 else None)]


class StopSettings(Section):
    """The first rule met ends the run. Each counts over all of its launches. `cma-es` also ends once it has
    converged."""

    generations: Natural | None = None
    """Ends the run after this many generations. A function always has a cap: with no other budget, 1,000, or
    1,000 for each parameter under `cma-es` or with a target, and with a surrogate 5,000, or 10,000 steps."""
    steps: Count | None = None
    """Ends it after the generation that reaches this many training steps. A sample of a function is one step.
    The default holds only where no other rule is given."""
    calls: Count | None = None
    """Never call the function more often than this, [checks included](scores.md#a-budget-of-calls)."""
    seconds: Positive | None = None
    """Ends it after the generation that reaches this much training time."""
    reward: float | None = None
    """The target: ends it once a score, or a function's value, is [confirmed](scores.md#targets) to reach
    this. `/best` is then what met it."""


class EvalSettings(Section):
    """An evaluation scores the unperturbed parameters, on seeds that training never uses."""

    every: Natural = 10
    """Generations between evaluations. There is also one at the start, and one at the end. 0: none at all."""
    episodes: Count = 10
    """Episodes, or calls, in each."""


class Config(Section):
    seed: Natural = 0
    """With the other settings, it decides the whole run. 0 is a seed like any other."""
    race: Entrants | None = None
    """`train` and `submit` [race this many seeds](training.md#races), each in a folder within DIR. 1 for a
    single run."""
    warm_start: Name | None = None
    """A run, or an exported `.npz`, to start from. `RUN:last` takes the run's last parameters in place of its
    best."""
    problem: ProblemSettings
    policy: PolicySettings = PolicySettings()
    search: SearchSettings
    optimizer: OptimizerSettings
    stop: StopSettings
    eval: EvalSettings
    _stated: Stated = PrivateAttr(default_factory=Stated)

    @classmethod
    def from_stated(cls, settings: Settings) -> Self:
        config = cls.model_validate(settings)
        config._stated = Stated(settings)
        if not config.stated.leaves_the_search_open:
            config.problem.require_training_horizon()
        return config

    @property
    def stated(self) -> Stated:
        return self._stated

    @model_validator(mode="before")
    @classmethod
    def _defaults(cls, given: Settings) -> Settings:
        return with_method_defaults(with_problem_defaults(given))

    @model_validator(mode="after")
    def _check(self) -> Self:
        method = self.model_dump(include={"search", "optimizer"}, exclude_none=True)
        check_update(self.search.update, flatten(method))
        if self.problem.env and self.stop.reward is not None and not self.eval.every:
            raise ValueError("stop.reward is compared with evaluations, and eval.every = 0 turns them off")
        if self.problem.env is None and self.policy != PolicySettings():
            raise ValueError(f"policy settings do not apply to the function {self.problem.name}")
        if self.search.rank and not (self.problem.env and self.policy.kind in LAYERED_KINDS):
            what = f"policy.kind = {self.policy.kind}" if self.problem.env else "a function or a command"
            raise ValueError(f"search.rank is for linear, mlp and recurrent policies, not for {what}")
        if self.search.rank and self.policy.mirror:
            raise ValueError(
                "search.rank cannot perturb weights that policy.mirror ties: set policy.mirror = false"
            )
        if self.problem.env and self.stop.calls:
            raise ValueError("stop.calls is for functions and commands: an environment has stop.steps")
        if self.warm_start and isinstance(self.problem.start, str):
            raise ValueError("give either warm_start or a file as problem.start")
        return self

    def to_settings(self) -> Settings:
        """Every setting that applies, defaults included."""
        settings = self.model_dump(exclude_none=True)
        for name in self.problem.inapplicable():
            settings["problem"].pop(name, None)
        if self.problem.env is None:
            del settings["policy"]
        elif self.policy.is_own:
            del settings["policy"]["hidden"], settings["policy"]["bias"]
        return settings

    def to_toml(self) -> str:
        return tomli_w.dumps(self.to_settings())

    def differences(self, other: "Config") -> dict[str, tuple[Any, Any]]:
        """The dotted keys that differ, with this value and the other. None where a key is not set."""
        ours, theirs = flatten(self.to_settings()), flatten(other.to_settings())
        pairs = {key: (ours.get(key), theirs.get(key)) for key in ours | theirs}
        for key in ("problem.path", "problem.on_error", "problem.timeout"):  # none alters a finished call
            pairs.pop(key)
        pairs.pop("search.auto_method", None)
        return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def flatten(settings: Settings, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def known_keys() -> list[str]:
    keys = []
    for name, field in Config.model_fields.items():
        keys += [name, *(f"{name}.{key}" for key in getattr(field.annotation, "model_fields", ()))]
    return keys + [f"policy.mirror.{key}" for key in MirrorSettings.model_fields]
