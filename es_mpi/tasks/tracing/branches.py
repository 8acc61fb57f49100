"""Python's `if` on a traced value: the code is run once for each way, and the results are joined."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from es_mpi.simd.functions import where
from es_mpi.simd.operations import Op
from es_mpi.simd.program import Scalar, is_traced, truth

MOST_WAYS = 128
RAISES = "raises"
"""Among the results: where Python would raise an error."""
Results = dict[Hashable, Scalar]


@dataclass
class Way:
    """One run of the code."""

    planned: list[bool]
    decisions: dict[int, tuple[Scalar, bool]] = field(default_factory=dict)
    """Each condition with its answer, in order, by the number of its value."""
    raises: Scalar = False
    views: list[Any] = field(default_factory=list)
    """Those that a traced index gave."""
    written: list[Any] = field(default_factory=list)
    """The arrays that were changed in place."""
    refusal: Exception | None = None
    inverts_a_bool: bool = False


_ways: list[Way] = []


class CannotTrace(Exception):
    """The message says how to write it. It holds even if the task's own code catches it."""

    def __init__(self, why: str) -> None:
        super().__init__(why)
        if _ways and not way().refusal:
            way().refusal = self


def way() -> Way:
    return _ways[-1]


def decide(condition: Scalar) -> bool:
    if not is_traced(condition := truth(condition)):
        return bool(condition)
    if condition.op is Op.NOT:
        return not decide(condition.args[0])
    decisions, planned = way().decisions, way().planned
    if condition.number not in decisions:
        decisions[condition.number] = condition, len(decisions) >= len(planned) or planned[len(decisions)]
    return decisions[condition.number][1]


def raise_where(condition: Scalar) -> None:
    """An episode that comes here is left to Python, which gives the error itself."""
    way().raises = way().raises | condition


def explore(run: Callable[[], Results], errors: list[Exception]) -> Results:
    """What `run` gives on whichever way its conditions choose. A name that only some ways give has no meaning
    on the others. The errors of single ways are added to `errors`."""
    ways = 0

    def take(planned: list[bool]) -> Results:
        nonlocal ways
        ways += 1
        _ways.append(taken := Way(planned))
        try:
            results = run() | {RAISES: taken.raises}
        except Exception as error:
            errors.append(error)
            results = {RAISES: True}
        finally:
            _ways.pop()
        if taken.refusal:
            raise taken.refusal
        decisions = list(taken.decisions.values())
        if ways + len(decisions) - len(planned) > MOST_WAYS:
            raise CannotTrace(
                f"its conditions give more than {MOST_WAYS} ways through one method. "
                "Write np.where(condition, a, b) for some of its ifs and masks"
            )
        for depth in reversed(range(len(planned), len(decisions))):
            other = take([*(answer for _, answer in decisions[:depth]), False])
            results = _joined(decisions[depth][0], results, other)
        return results

    results = take([])
    if len(results) == 1 and results[RAISES] is True:
        raise errors[-1]
    return results


def _joined(condition: Scalar, then: Results, otherwise: Results) -> Results:
    joined = otherwise | then
    for name, value in otherwise.items():
        if joined[name] is not value:
            joined[name] = where(condition, joined[name], value)
    return joined
