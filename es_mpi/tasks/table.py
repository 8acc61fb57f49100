"""Finds an environment's task."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

from es_mpi.envs.environments import BOOKKEEPING, Env, wrappers
from es_mpi.envs.own import OwnEnvironment
from es_mpi.tasks.task import Task, Unsupported

TASKS = {
    "mujoco.half_cheetah_v5.HalfCheetahEnv": "planar.HalfCheetah",
    "mujoco.swimmer_v5.SwimmerEnv": "planar.Swimmer",
    "mujoco.hopper_v5.HopperEnv": "planar.Hopper",
    "mujoco.walker2d_v5.Walker2dEnv": "planar.Walker",
    "mujoco.ant_v5.AntEnv": "ant.Ant",
    "mujoco.humanoid_v5.HumanoidEnv": "humanoids.Humanoid",
    "mujoco.humanoidstandup_v5.HumanoidStandupEnv": "humanoids.HumanoidStandup",
    "mujoco.inverted_pendulum_v5.InvertedPendulumEnv": "poles.InvertedPendulum",
    "mujoco.inverted_double_pendulum_v5.InvertedDoublePendulumEnv": "poles.InvertedDoublePendulum",
    "mujoco.reacher_v5.ReacherEnv": "arms.Reacher",
    "mujoco.pusher_v5.PusherEnv": "arms.Pusher",
    "classic_control.cartpole.CartPoleEnv": "pendulums.CartPole",
    "classic_control.pendulum.PendulumEnv": "pendulums.Pendulum",
    "classic_control.acrobot.AcrobotEnv": "acrobot.Acrobot",
    "classic_control.mountain_car.MountainCarEnv": "cars.MountainCar",
    "classic_control.continuous_mountain_car.Continuous_MountainCarEnv": "cars.MountainCarContinuous",
}
"""From a class in `gymnasium.envs` to ours, which is imported when needed."""


def find_task(env: Env) -> Callable[[], Task]:
    """What makes it."""
    inner = env.unwrapped
    theirs = f"{type(inner).__module__}.{type(inner).__name__}".removeprefix("gymnasium.envs.")
    if not (isinstance(inner, OwnEnvironment) or theirs in TASKS):
        raise Unsupported(
            f"{env.spec.id if env.spec else type(inner).__name__} is neither built in nor a MujocoTask"
        )
    for wrapper in wrappers(env):
        if type(wrapper) not in BOOKKEEPING:
            raise Unsupported(f"the wrapper {type(wrapper).__name__} runs in Python")
    if env.render_mode == "human":
        raise Unsupported("render_mode = human draws every step")
    module, _, name = TASKS.get(theirs, "own.OwnTask").partition(".")
    ours = getattr(import_module(f"{__package__}.{module}"), name)
    if issubclass(ours, Task):
        return partial(ours, inner)
    from es_mpi.tasks.built_in import BuiltIn  # which loads MuJoCo

    return partial(BuiltIn, inner, ours)
