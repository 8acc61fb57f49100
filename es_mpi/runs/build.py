"""Turns settings into the parts of a run."""

from contextlib import ExitStack, closing
from functools import partial
from typing import Any, NamedTuple

from gymnasium import Env
from gymnasium.spaces import Space

from es_mpi.config.coordinates import check_inside
from es_mpi.config.schema import Config
from es_mpi.core import Constants, Floats, InputError, moments
from es_mpi.core.outputs import Known
from es_mpi.isolation.failures import Failures
from es_mpi.isolation.isolated import IsolatedProblem
from es_mpi.policies.network import Blueprint, Network
from es_mpi.policies.own import own
from es_mpi.policies.policy import KINDS, REFERENCE, Architecture
from es_mpi.problems.functions import FunctionProblem, VectorizedProblem
from es_mpi.problems.importing import describe, import_callable, look_first_in
from es_mpi.problems.problem import Problem, Trial
from es_mpi.runs import calls, warm_start
from es_mpi.runs.known import best_known, find_known
from es_mpi.runs.mirrors import mirror_constants


def _own_network(config: Config, blueprint: Blueprint, logged: Constants) -> tuple[Network, Constants]:
    _find_code(config)
    make = import_callable(config.policy.kind, "policy.kind")
    try:
        return own(make, blueprint, config.seed, logged)
    except Exception as error:
        why = error if isinstance(error, InputError) else describe(error)
        raise InputError(f"policy.kind: {config.policy.kind}: {why}") from error


def build_architecture(
    config: Config, observations: Space[Any], actions: Space[Any], constants: Constants
) -> Architecture:
    """A policy of the user's own is imported here, which runs its code."""
    network = partial(_own_network, config) if config.policy.is_own else None
    return Architecture(
        observations,
        actions,
        **config.policy.model_dump(),
        constants=constants,
        own=network,
        rank=config.search.rank,
    )


def _find_code(config: Config) -> None:
    look_first_in(config.problem.path)


def _make_env(config: Config) -> Env[Any, Any]:
    # Here, so that a function's ranks and the readers of a log never load the simulators.
    from es_mpi.envs.environments import make_env

    settings = config.problem
    assert settings.env is not None
    _find_code(config)
    return make_env(settings.env, settings.kwargs, [(each.name, each.kwargs) for each in settings.wrappers])


def new_constants(config: Config) -> Constants:
    """Of a run that has no log yet. One rank makes them: an unseeded environment would give each its own."""
    policy = config.policy
    if policy.mirror:
        return mirror_constants(config, partial(_make_env, config))
    if not (policy.is_own or (policy.normalize and KINDS[policy.kind].by_reference)):
        return {}
    if config.warm_start:  # its parameters were learned beside its own constants
        return warm_start.read_warm_start(config).constants
    if policy.is_own:  # they follow from the seed
        return {}
    from es_mpi.envs.trial import reference_frames

    with closing(_make_env(config)) as env:
        actions = build_architecture(config, env.observation_space, env.action_space, {}).actions
        return {REFERENCE: reference_frames(env, actions, config.seed)}


def _build_function(config: Config) -> Problem:
    settings, space = config.problem, config.problem.space
    assert settings.function
    _find_code(config)
    start, decode = (space.encode({}).tolist(), space.decode) if space else (settings.start, None)
    function = settings.function, settings.kwargs, settings.dim, start, decode
    return (
        VectorizedProblem(*function, settings.batch_size)
        if settings.vectorized
        else FunctionProblem(*function)
    )


def build_problem(config: Config, constants: Constants | None = None) -> Problem:
    """The function, the command, or the environment stepped through Gymnasium. Any failed call raises.
    Nothing of size d is allocated yet.

    `constants` are those of the run's log, where it has one.
    """
    settings = config.problem
    if settings.command:
        return calls.build_command(settings, calls.failures(settings, skip=False), constants)
    if settings.function:
        return _build_function(config)
    from es_mpi.envs.episodes import GymnasiumProblem

    constants = new_constants(config) if constants is None else constants
    with ExitStack() as unless_built:
        env = unless_built.enter_context(closing(_make_env(config)))
        architecture = build_architecture(config, env.observation_space, env.action_space, constants)
        problem = GymnasiumProblem(env, architecture, settings.horizon)
        unless_built.pop_all()
    return problem


def build_for_training(
    config: Config, constants: Constants | None, failures: Failures, began_on: str | None = None
) -> Problem:
    """As `build_problem`, but with `problem.on_error` and `problem.timeout` in force."""
    settings = config.problem
    if settings.command:
        return calls.build_command(settings, failures, constants)
    if not settings.isolated:
        return build_problem(config, constants)
    return calls.isolate(
        settings,
        lambda: choose_engine(config, build_problem(config, constants), tried=False, began_on=began_on),
        failures,
    )


def choose_engine(
    config: Config, problem: Problem, is_new: bool = True, tried: bool = True, began_on: str | None = None
) -> Problem:
    """The same problem on the engine that `problem.engine` asks for, once it has passed its trial.

    `is_new` is False where the run has a log. `tried=False` is for a worker, and leaves Gymnasium's
    trial to its rank. `began_on` is the engine of the log's first launch.
    """
    if config.problem.env is None:
        return problem
    from es_mpi.envs import trial
    from es_mpi.envs.episodes import GymnasiumProblem

    if isinstance(problem, IsolatedProblem):  # its worker has chosen
        return problem.after_trial(partial(trial.check, is_new=is_new))
    assert isinstance(problem, GymnasiumProblem)
    from es_mpi.runs import engines

    settings = config.problem
    engine = began_on or settings.engine
    try_out = partial(trial.check, problem, is_new) if tried else Trial
    return engines.choose_engine(problem, engine, settings.precision, try_out)


class Start(NamedTuple):
    params: Floats
    observation_stats: Floats
    known: Known


def starting_point(config: Config, problem: Problem) -> Start:
    """Of a new run. A resumed one has it from its log."""
    if config.warm_start:
        params, observation_stats = warm_start.start_from(config, problem)
    else:
        params, observation_stats = problem.initial_params(config.seed), moments.empty(problem.normalized)
    check_inside(config.problem, params)
    known = Known() if config.problem.env else find_known(config, problem, params)
    if config.problem.known:
        params = known.params[best_known(known, config.problem.sense)]
    return Start(params, observation_stats, known)


def survival_bonus(config: Config, problem: Problem) -> float:
    bonus = config.problem.survival_bonus
    return problem.survival_bonus if bonus == "auto" else bonus
