"""Trials on Gymnasium tasks: a training run on one rank, scored at even shares of a budget of steps.

They leave out the log and build the problem once, since a study makes hundreds of runs of about a second.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from es_mpi.config.checking import check
from es_mpi.config.compose import compose_strategy
from es_mpi.config.schema import Config
from es_mpi.config.sources import read_overrides
from es_mpi.core import State, moments, returns
from es_mpi.generation import Generation
from es_mpi.policies.normalizer import from_moments
from es_mpi.problems.batches import Slots
from es_mpi.problems.problem import Problem
from es_mpi.runs.build import build_problem, choose_engine, survival_bonus
from es_mpi.search.advance import Goal, first_state
from es_mpi.search.results import Results
from es_mpi.storage.records import Checkpoint
from es_mpi.studies.functions import KeepsLastTable
from es_mpi.studies.lab import Choice, Contender, Lab, Numbers, Outcome

MARKS = 6
EPISODES = 16
"""Of each score. They reset with seeds 0, 1, …, which training never uses."""

Learning = Iterator[tuple[int, State]]
"""The steps so far and the state: at the start, and after each update, without end."""
Learner = Callable[["Task", Problem, Choice, int], Learning]
"""(task, its problem, settings, seed) -> learning."""


@dataclass(frozen=True)
class Task:
    settings: Choice
    steps: int
    exact_score: Callable[[State], float] | None = None
    """In place of the mean return of some episodes. Higher is better."""

    def config(self, settings: Choice, seed: int) -> Config:
        return check(read_overrides({"seed": seed, **self.settings, **settings}))

    @contextmanager
    def problem(self) -> Iterator[Problem]:
        config = self.config({}, 0)
        with closing(build_problem(config)) as plain:
            yield choose_engine(config, plain)

    def marks(self) -> list[int]:
        return [self.steps * mark // MARKS for mark in range(MARKS + 1)]

    def score(self, problem: Problem, state: State) -> float:
        if self.exact_score:
            return self.exact_score(state)
        slots = Slots.scoring(state.params, from_moments(state.moments), np.arange(EPISODES))
        return float(returns(problem.evaluate_alone(slots), 1).mean())


class Arm(NamedTuple):
    settings: Choice
    choices: list[Choice]
    learner: Learner | None = None
    """In place of `evolve`."""


def evolve(task: Task, problem: Problem, settings: Choice, seed: int) -> Learning:
    """The states of `es_mpi.train`, bit for bit."""
    config = task.config(settings, seed)
    strategy = compose_strategy(config, problem.dim, KeepsLastTable(seed), spaces=problem.spaces)
    results, goal = Results(strategy, 0, problem.normalized, 1), Goal(1, survival_bonus(config, problem))
    generation = Generation(config, strategy, problem, goal, results)
    start = problem.initial_params(seed), moments.empty(problem.normalized)
    checkpoint = Checkpoint(first_state(strategy, *start))
    while True:
        yield checkpoint.steps, checkpoint.state
        checkpoint, *_ = generation.run(checkpoint)


def at_marks(learning: Learning, marks: Sequence[int]) -> Iterator[State]:
    """The last state that each mark's steps had paid for, so a long generation cannot overdraw."""
    steps, coming = next(learning)
    for mark in marks:
        while steps <= mark:
            state, (steps, coming) = coming, next(learning)
        yield state


def race(lab: Lab, name: str, task: Task, arms: Mapping[str, Arm], tuning_seeds: int, seeds: int) -> Numbers:
    with task.problem() as problem:

        def contender(arm: Arm) -> Contender:
            def trial(choice: Choice, seed: int) -> Outcome:
                learning = (arm.learner or evolve)(task, problem, arm.settings | choice, seed)
                curve = [task.score(problem, state) for state in at_marks(learning, task.marks())]
                # Tuning looks at the curve's second half, which is less noisy than its end.
                return Outcome(curve[-1], -float(np.mean(curve[1 + MARKS // 2 :])), curve)

            return Contender(trial, arm.choices)

        results = lab.compare(
            name, {label: contender(arm) for label, arm in arms.items()}, tuning_seeds, seeds
        )
        for label, arm in arms.items():
            results[label]["settings"] = arm.settings
        return {"dim": problem.dim, "settings": task.settings, "marks": task.marks(), "contenders": results}
