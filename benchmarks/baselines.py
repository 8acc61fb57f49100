"""What `train` is compared with. Both play a run's own samples, since a step's cost depends on the gait."""

import time
from itertools import count

import gymnasium
import mujoco
import mujoco.rollout
import numpy as np

import es_mpi
from es_mpi.envs.environments import make_env
from es_mpi.policies.normalizer import from_moments

SAMPLES = 32


def sampled_networks(run: es_mpi.Run) -> list[list[tuple[np.ndarray, np.ndarray]]]:
    """The layers of one sample each, from generations spread over the run. The normalizer is folded in."""
    unpack, networks = run.policy().architecture.network.unpack, []
    for generation in np.linspace(0, run.generations - 1, SAMPLES).astype(int).tolist():
        state = run.replay.state(generation)
        arrays = unpack(run.replay.strategy.ask(state)[0])
        layers = [(arrays[f"weights_{i}"], arrays[f"bias_{i}"]) for i in range(len(arrays) // 2)]
        (mean, scale), (weights, bias) = from_moments(state.moments), layers[0]
        if len(mean):
            layers[0] = scale[:, None] * weights, bias - (mean * scale) @ weights
        networks.append(layers)
    return networks


class PlainLoop:
    """Gymnasium and numpy. It keeps no moments and makes no update, which favours it."""

    def __init__(self, run: es_mpi.Run) -> None:
        self._settings, self._networks = run.config.problem, sampled_networks(run)
        self.env, self._episodes = make_env(self._settings.env, self._settings.kwargs), count()
        self.steps, self.seconds = 0, 0.0

    @property
    def rate(self) -> float:
        return self.steps / self.seconds

    def rollout(self, after_step=None) -> tuple[int, int]:
        """Its seed and length."""
        seed, space = next(self._episodes), self.env.action_space
        # The golden ratio spreads any number of episodes evenly over the run.
        first, *others = self._networks[int(seed * 0.618034 % 1 * SAMPLES)]
        (observation, _), steps, over = self.env.reset(seed=seed), 0, False
        discrete = isinstance(space, gymnasium.spaces.Discrete)
        while not over and steps != self._settings.training_horizon:
            x = observation @ first[0] + first[1]
            for weights, bias in others:
                x = np.tanh(x) @ weights + bias
            action = int(x.argmax()) if discrete else x.clip(-1, 1) * space.high  # all bounds are symmetric
            observation, _, terminated, truncated, _ = self.env.step(action)
            steps, over = steps + 1, terminated or truncated
            if after_step:
                after_step()
        return seed, steps

    def episode(self) -> tuple[int, float]:
        """Its steps and seconds."""
        began = time.perf_counter()
        return self.rollout()[1], time.perf_counter() - began

    def play(self, seconds: float) -> None:
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            steps, took = self.episode()
            self.steps, self.seconds = self.steps + steps, self.seconds + took


class BareSteps(PlainLoop):
    """`mj_step` alone, as MuJoCo is installed: its own C++ loop replays the plain loop's controls."""

    def recorded(self) -> np.ndarray:
        """The controls of an episode. The environment is left at its start."""
        controls = []
        seed, _ = self.rollout(lambda: controls.append(self.env.unwrapped.data.ctrl.copy()))
        self.env.reset(seed=seed)
        return np.array(controls)

    def episode(self) -> tuple[int, float]:
        controls, task, full = self.recorded(), self.env.unwrapped, mujoco.mjtState.mjSTATE_FULLPHYSICS
        start = np.empty(mujoco.mj_stateSize(task.model, full))
        mujoco.mj_getState(task.model, task.data, start, full)
        held, began = np.repeat(controls, task.frame_skip, axis=0), time.process_time()
        mujoco.rollout.rollout(task.model, task.data, start, held)
        return len(controls), time.process_time() - began
