"""Gymnasium's contract, held against a `reset` or `step`. Any other error stays the environment's own."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces

from es_mpi.core import InputError
from es_mpi.envs.environments import Env
from es_mpi.policies.spaces import Space, parts

OLD_RESET = (
    "the environment has the old Gym API: its reset must take (seed=None, options=None) "
    "and return (observation, info)"
)
OLD_STEP = (
    "the environment has the old Gym API: its step returns four values, "
    "and must return five: (observation, reward, terminated, truncated, info)"
)


def _leaf_misfit(space: Space, value: Any, bounds: bool) -> str | None:
    try:
        array = np.asarray(value)
    except ValueError:
        return "is ragged"
    if array.dtype.kind not in "biuf":
        return f"is not numbers: {value!r:.60}"
    if array.shape != space.shape:
        return f"has shape {array.shape}, not {space.shape}"
    if not isinstance(space, spaces.Box):
        whole = array.dtype.kind in "iu" or isinstance(space, spaces.MultiBinary)
        fits = whole and np.array_equal(cast := array.astype(space.dtype), array) and space.contains(cast)
        return None if fits else f"is {value!r:.60}"
    if space.low.dtype.kind != "f" and (array.astype(float) % 1 > 0).any():
        return f"has fractions, and its type is {space.dtype}"
    if bounds:  # NaN and infinity fail an episode, and are no reason to refuse the rest
        values = array.astype(float)
        slack = 1e-6 * np.abs(values)  # the bounds may have been rounded to float32
        finite = np.isfinite(values)
        if (outside := finite & ((values + slack < space.low) | (values - slack > space.high))).any():
            return f"holds {values[outside][0]:g}, outside the bounds"
    return None


def _check_observation(space: Space, value: Any, name: str, bounds: bool) -> None:
    inner, misfit = parts(space), None
    if inner is None:
        with np.errstate(invalid="ignore"):
            misfit = _leaf_misfit(space, value, bounds)
    elif isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping):
            misfit = f"is a {type(value).__name__}, not a dict"
        elif missing := [key for key in inner if key not in value]:
            misfit = f"lacks the key {missing[0]!r}"
    elif not isinstance(value, tuple | list | np.ndarray) or len(value) != len(inner):
        misfit = f"is not a tuple of {len(inner)}"
    if misfit:
        message = f"{name} does not fit the observation space {space!s:.200}: it {misfit}"
        raise InputError(" ".join(message.split()))
    for key, part in (inner or {}).items():
        _check_observation(part, value[key], f"{name} at {key!r}", bounds)


@contextmanager
def _old_api_if(pattern: str, message: str) -> Iterator[None]:
    """The old API shows as Python's own complaint, in whichever wrapper first meets it."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if re.search(pattern, str(error)):
            raise InputError(message) from None
        raise


def reset(env: Env, seed: int) -> Any:
    with _old_api_if(r"reset\(\) got an unexpected keyword argument '(seed|options)'", OLD_RESET):
        returned = env.reset(seed=seed)
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise InputError(OLD_RESET)
    _check_observation(env.observation_space, returned[0], "the observation from reset", bounds=True)
    return returned[0]


def step(env: Env, action: Any) -> tuple[Any, float, bool]:
    """The observation, the reward, and whether the episode is over.

    Many tasks drift past their nominal bounds as they fail, which harms no policy, so only `reset` is held
    to them.
    """
    with _old_api_if(r"expected 5, got 4", OLD_STEP):
        observation, reward, terminated, truncated, _ = env.step(action)
    _check_observation(env.observation_space, observation, "the observation from step", bounds=False)
    try:
        return observation, float(reward), bool(terminated or truncated)
    except (TypeError, ValueError):
        raise InputError(
            "the environment's step must give one number as reward, and one flag each as terminated and "
            f"truncated, not {(reward, terminated, truncated)!r:.100}"
        ) from None
