"""Episodes stepped through Gymnasium: the reference that compiled episodes must equal."""

import math
import sys

from es_mpi.core import Constants, Episode, Floats, RunError, moments, seeds
from es_mpi.core.metrics import take_in
from es_mpi.envs import short_episodes, simulator
from es_mpi.envs.environments import Env, time_limit, without_bookkeeping
from es_mpi.envs.own import OwnEnvironment, set_training_steps
from es_mpi.policies import spaces
from es_mpi.policies.policy import Architecture, Policy
from es_mpi.problems.batches import Batch
from es_mpi.problems.problem import Problem, Trial

ENDLESS = 1_000_000
"""The steps after which an episode with no time limit is taken never to end."""


class GymnasiumProblem(Problem):
    engine = "gymnasium"

    def __init__(
        self,
        env: Env,
        architecture: Architecture,
        horizon: int | None,
        engine_note: str = "",
        trial: Trial = Problem.trial,
    ) -> None:
        self.env, self.architecture, self.engine_note, self.trial = env, architecture, engine_note, trial
        self.horizon = self.step_limit = time_limit(env, horizon)
        self._own = env.unwrapped if isinstance(env.unwrapped, OwnEnvironment) else None
        if self._own:
            self.step_limit = self.step_limit or sys.maxsize
            self.horizon = min(self.step_limit, int(self._own.max_episode_steps))
        self.dim, self.normalized = architecture.network.dim, architecture.normalized
        self.spaces = spaces.to_json(env.observation_space, env.action_space)
        self._policy: Policy | None = None
        self.metrics: dict[str, float] | None = None
        """Where `run_episode` puts them, while an episode is being measured."""
        self._blew_up = simulator.blow_up_detector(env.unwrapped)
        simulator.stop_timers()

    @property
    def constants(self) -> Constants:
        return self.architecture.constants

    @property
    def survival_bonus(self) -> float:
        return float(getattr(self.env.unwrapped, "_healthy_reward", 0.0))

    def telling_steps(self) -> int | None:
        return short_episodes.telling_steps(self.env, self.horizon) if self._own and self.horizon else None

    def initial_params(self, seed: int) -> Floats:
        return self.architecture.network.initial_params(seeds.generator(seed, seeds.Stream.START))

    def rollout(
        self,
        params: Floats,
        normalizer: Floats,
        seed: int,
        observation_stats: Floats | None = None,
        cap: int | None = None,
    ) -> Episode:
        limit = cap if cap and (not self.step_limit or cap < self.step_limit) else self.step_limit
        if self._policy is None:
            self._policy = Policy(self.architecture, params, normalizer)
        else:
            self._policy.load(params, normalizer)
        reward, steps, finite = self.run_episode(self._policy, seed, observation_stats, limit or ENDLESS + 1)
        if not limit and steps > ENDLESS:
            raise RunError(
                f"the environment has no time limit, and an episode had not ended after {ENDLESS:,} steps. "
                "Start a run with problem.horizon; warm_start can take this one's policy"
            )
        return Episode(reward, steps, not (finite and math.isfinite(reward)) or self._blew_up())

    def set_training_steps(self, steps: float) -> None:
        if self._own:
            set_training_steps(self._own, steps)

    def evaluate(self, batch: Batch) -> None:
        self.set_training_steps(batch.training_steps)
        if batch.metrics is None:
            super().evaluate(batch)
            return
        for slot in range(len(batch.seeds)):
            self.metrics, single = {}, batch.single(slot)
            try:
                super().evaluate(single)
                single.report_metrics(self.metrics)
            finally:
                self.metrics = None

    def run_episode(
        self, policy: Policy, seed: int, observation_stats: Floats | None, limit: int
    ) -> tuple[float, int, bool]:
        """The return, the length, and whether the policy's outputs stayed finite."""
        observation, _ = self.env.reset(seed=seed)
        step, metrics, total, steps = without_bookkeeping(self.env).step, self.metrics, 0.0, 0
        for steps in range(1, limit + 1):
            action = policy(observation)
            if not policy.finite:
                return total, steps - 1, False
            if observation_stats is not None:
                moments.observe(observation_stats, policy.observation)
            observation, reward, terminated, truncated, info = step(action)
            total += float(reward)
            if metrics is not None and isinstance(info, dict):
                take_in(metrics, info)
            if terminated or truncated:
                break
        return total, steps, True

    def close(self) -> None:
        self.env.close()
