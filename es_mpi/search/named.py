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


class Named:
    """For a dataclass of arrays, numbers, flags and `IntEnum`s. Those of one strategy share no name."""

    @classmethod
    def load(cls, saved: StrategyState) -> Self:
        """Its arrays are shared with `saved`, so they may be replaced but never changed."""
        return cls(*(kind(saved[name]) if kind else saved[name] for name, kind in _kinds(cls).items()))  # type: ignore[arg-type]

    def save(self) -> StrategyState:
        values, kinds = vars(self), _kinds(type(self))  # type: ignore[arg-type]
        return {name: kind(values[name]) if kind else values[name] for name, kind in kinds.items()}
