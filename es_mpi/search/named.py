"""State with named fields, to and from the dict that the log keeps."""

from dataclasses import fields
from functools import cache
from typing import Any, Self

from es_mpi.core import StrategyState


@cache
def _kinds(record: Any) -> dict[str, Any]:
    """By field, its type if it is a single number, or else None."""
    return {
        each.name: each.type if isinstance(each.type, type) and issubclass(each.type, int | float) else None
        for each in fields(record)
    }


def _cast(record: Any, values: StrategyState) -> StrategyState:
    return {name: kind(values[name]) if kind else values[name] for name, kind in _kinds(record).items()}


class Named:
    """For a dataclass of arrays, numbers, flags and `IntEnum`s. Those of one strategy share no name."""

    @classmethod
    def load(cls, saved: StrategyState) -> Self:
        """Its arrays are shared with `saved`, so they may be replaced but never changed."""
        return cls(**_cast(cls, saved))

    def save(self) -> StrategyState:
        return _cast(type(self), vars(self))
