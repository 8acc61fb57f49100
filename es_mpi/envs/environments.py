"""Makes the Gymnasium environment that `problem.env` names, inside its `problem.wrappers`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from es_mpi.core import InputError, did_you_mean
from es_mpi.envs import atari, registry, simulator
from es_mpi.problems.importing import describe, find_callable, import_callable, import_module

Env = gymnasium.Env[Any, Any]
Layer = tuple[str, Mapping[str, Any]]
"""A wrapper's name and keyword arguments."""
BOOKKEEPING = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
"""The wrappers of `gymnasium.make`, which a loop that counts its own steps can do without."""
WITHOUT_MUJOCO = (
    "gymnasium.envs.classic_control",
    "gymnasium.envs.toy_text",
    "gymnasium.envs.box2d",
    "ale_py",
)


def _factory(reference: str, preprocess: bool) -> Callable[..., Any]:
    where, _, name = reference.rpartition(":")
    if where:
        module = import_module(where, "problem.env")
        is_id = name in gymnasium.registry or not (name.isidentifier() or name == "")
        if not is_id:
            return find_callable(module, reference, "problem.env")
    name = registry.spelled(name)
    if is_game := atari.is_game(name):
        atari.require_extra()
    if name not in gymnasium.registry:
        raise registry.unknown(name)
    if is_game:
        return partial(atari.make, name, preprocess)
    return partial(gymnasium.make, name, disable_env_checker=True)


def _wrapper(reference: str) -> Callable[..., Any]:
    if ":" in reference:
        return import_callable(reference, "problem.wrappers")
    known = {name.lower(): name for name in gymnasium.wrappers.__all__ if name[0].isupper()}
    name = reference.removeprefix("gymnasium.wrappers.")
    if name.lower() not in known:
        raise InputError(
            f"problem.wrappers: Gymnasium has no wrapper {name}{did_you_mean(name, known.values())}. "
            "Name your own as module:callable or file.py:callable"
        )
    return getattr(gymnasium.wrappers, known[name.lower()])


def _made(make: Callable[..., Any], name: str, kwargs: Mapping[str, Any], setting: str) -> Env:
    try:
        with warnings.catch_warnings():  # every rank would print that a newer version of the task exists
            warnings.filterwarnings("ignore", ".*is out of date")
            env = make(**kwargs)
    except Exception as error:
        given = f" with {setting} {dict(kwargs)}" if kwargs else ""
        reason = describe(error.__cause__ or error)
        if setting == "problem.kwargs" and "missing 1 required positional argument" in reason:
            reason += ". If it is a function of a point, give its problem.dim"
        raise InputError(f"cannot make {name}{given}: {reason}") from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{name} returned {type(env).__name__}, not a Gymnasium environment")
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise InputError(f"{name} has no {space} from gymnasium.spaces")
    return env


def make_env(reference: str, kwargs: Mapping[str, Any], layers: Sequence[Layer] = ()) -> Env:
    """The first of the `layers` is the innermost."""
    spec = gymnasium.registry.get(reference)
    if not (spec and str(spec.entry_point).startswith(WITHOUT_MUJOCO)):
        simulator.silence()
    found = [_wrapper(name) for name, _ in layers]
    factory = _factory(reference, preprocess=gymnasium.wrappers.AtariPreprocessing not in found)
    env = _made(factory, reference, kwargs, "problem.kwargs")
    for wrap, (name, arguments) in zip(found, layers, strict=True):
        try:
            env = _made(partial(wrap, env), f"the wrapper {name}", arguments, "kwargs")
        except InputError:
            env.close()
            raise
    return env


def wrappers(env: Env) -> list[gymnasium.Wrapper[Any, Any, Any, Any]]:
    """From the outside in."""
    return [env, *wrappers(env.env)] if isinstance(env, gymnasium.Wrapper) else []


def without_bookkeeping(env: Env) -> Env:
    while isinstance(env, gymnasium.Wrapper) and type(env) in BOOKKEEPING:
        env = env.env
    return env


def time_limit(env: Env, horizon: int | None) -> int | None:
    """The most steps that an episode can take, where something outside the environment itself limits them."""
    limits = [each._max_episode_steps for each in wrappers(env) if type(each) is TimeLimit]
    return min(filter(None, [*limits, horizon, atari.frame_limit(env)]), default=None)
