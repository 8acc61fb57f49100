"""What `train` is compared with. Both play a run's own samples, since a step's cost depends on the gait."""

import tempfile
import time
from itertools import count

import gymnasium
import mujoco
import mujoco.rollout
import numpy as np

import es_mpi
from benchmarks.common import all_steps, train_command, trained
from benchmarks.turns import Job, take_turns
from es_mpi.core import State
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems import simulator


def sampled_layers(run: es_mpi.Run, state: State):
    """The normalizer, and each layer's weights and bias, of the first sample of a generation."""
    params = state.params + run.config.search.sigma * run.direction(state.generation, 0)
    arrays = run.policy().architecture.network.unpack(params)
    layers = [(arrays[f"weights_{i}"], arrays[f"bias_{i}"]) for i in range(len(arrays) // 2)]
    return from_moments(state.moments), layers


class PlainLoop:
    """Gymnasium and numpy. It keeps no moments and makes no update, which favours it."""

    def __init__(self, run: es_mpi.Run) -> None:
        simulator.silence()
        self._run, self.env = run, gymnasium.make(run.config.problem.env)
        self._states = [run.replay.state(generation) for generation in range(run.generations)]
        self._episodes = count()
        self.steps, self.seconds = 0, 0.0

    @property
    def rate(self) -> float:
        return self.steps / self.seconds

    def _policy(self, episode: int):
        # The golden ratio spreads any number of episodes evenly over the run.
        state = self._states[int(episode * 0.618034 % 1 * len(self._states))]
        (mean, scale), layers = sampled_layers(self._run, state)
        space, biased = self.env.action_space, self._run.config.policy.bias
        discrete = isinstance(space, gymnasium.spaces.Discrete)
        if not discrete:  # every task here has symmetric bounds
            layers[-1] = tuple(array * space.high for array in layers[-1])

        if len(layers) == 1 and len(mean) and not biased:  # as tight as anyone would write it
            weights, low, high = layers[0][0], getattr(space, "low", None), getattr(space, "high", None)
            if discrete:
                return lambda x: int(np.argmax(((x - mean) * scale) @ weights))
            return lambda x: np.clip(((x - mean) * scale) @ weights, low, high)

        def act(x):
            if len(mean):
                x = (x - mean) * scale
            for layer, (weights, bias) in enumerate(layers):
                x = (np.tanh(x) if layer else x) @ weights
                if biased:
                    x += bias
            return int(x.argmax()) if discrete else np.clip(x, space.low, space.high)

        return act

    def episode(self) -> tuple[int, list, float]:
        """Its seed, its actions and its seconds."""
        seed, actions = next(self._episodes), []
        act, began = self._policy(seed), time.perf_counter()
        observation, _ = self.env.reset(seed=seed)
        for _ in range(self._run.config.problem.training_horizon or 10**9):
            actions.append(act(observation))
            observation, _, terminated, truncated, _ = self.env.step(actions[-1])
            if terminated or truncated:
                break
        return seed, actions, time.perf_counter() - began

    def play(self, seconds: float) -> None:
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            _, actions, took = self.episode()
            self.steps, self.seconds = self.steps + len(actions), self.seconds + took


class BareSteps(PlainLoop):
    """`mj_step` alone, as MuJoCo is installed: its own C++ loop replays the plain loop's controls."""

    def episode(self) -> tuple[int, list, float]:
        seed, actions, _ = super().episode()
        self.env.reset(seed=seed)
        task, full = self.env.unwrapped, mujoco.mjtState.mjSTATE_FULLPHYSICS
        start = np.empty(mujoco.mj_stateSize(task.model, full))
        mujoco.mj_getState(task.model, task.data, start, full)
        controls = np.repeat(actions, task.frame_skip, axis=0)
        began = time.perf_counter()
        mujoco.rollout.rollout(task.model, task.data, start, controls)
        return seed, actions, time.perf_counter() - began


def against_plain_loop(task: str, settings: list[str]) -> tuple[float, float]:
    """Steps per second of the whole `train` command on one rank, and of a plain loop."""
    with trained(task, settings, ranks=2) as (run, _), tempfile.TemporaryDirectory() as folder:
        job, baseline = Job(train_command(task, settings, folder, 1), turn=1), PlainLoop(run)
        take_turns([job], [baseline])
        return all_steps(run) / job.seconds, baseline.rate
