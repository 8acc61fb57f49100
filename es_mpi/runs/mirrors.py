"""A new run's `policy.mirror`: found, or checked against the environment."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from gymnasium import Env

from es_mpi.config.schema import Config
from es_mpi.core import Constants, InputError
from es_mpi.policies.mirror import Mirror, NoMirror
from es_mpi.policies.policy import Architecture
from es_mpi.problems.importing import describe
from es_mpi.runs.warm_start import read_warm_start

MakeEnv = Callable[[], Env[Any, Any]]


def _is_mujoco(env: Env[Any, Any]) -> bool:
    """Without loading it."""
    return type(getattr(env.unwrapped, "model", None)).__name__ == "MjModel"


def _find(env: Env[Any, Any], inputs: int) -> Mirror:
    if not _is_mujoco(env):
        raise NoMirror("the environment is not a MuJoCo task")
    from es_mpi.tasks.symmetry import find_mirror

    try:
        return find_mirror(env, inputs)
    except (NoMirror, InputError):
        raise
    except Exception as error:
        raise NoMirror(f"with every random draw at its median, the task failed: {describe(error)}") from error


def mirror_constants(config: Config, make_env: MakeEnv) -> Constants:
    """What the log must keep: nothing, for a mirror that the settings give."""
    policy = config.policy
    if policy.mirror != "auto" and config.problem.isolated:  # its code may crash, and is kept out of the rank
        return {}
    with closing(make_env()) as env:
        if policy.mirror != "auto":
            given = Architecture(env.observation_space, env.action_space, **policy.model_dump()).mirror
            if given and _is_mujoco(env):
                from es_mpi.tasks.symmetry import check_mirror

                check_mirror(env, given)
            return {}
        try:
            found = _find(env, policy.inputs)
        except NoMirror as reason:
            raise InputError(
                f"policy.mirror = auto found no mirror: {reason}. Give one by hand, or train without"
            ) from None
    if config.warm_start:  # its policy is checked later, once ours has its defaults
        source = read_warm_start(config, any_policy=True)
        if (
            source.config.policy.mirror == "auto"
            and Mirror.logged(source.constants).settings() != found.settings()
        ):
            raise InputError(
                f"warm_start: {config.warm_start} was trained with another mirror than this task has"
            )
    return found.constants()
