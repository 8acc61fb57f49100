"""The scores that the presets are held to, and how far each is run."""

from typing import Literal, NamedTuple


class Goal(NamedTuple):
    reward: float
    steps: float = 0
    seeds: int | Literal["median"] | None = None
    """How many must reach the reward within the steps. None where it is only reported."""


class Trial(NamedTuple):
    preset: str
    seeds: int
    steps: float
    enough: float | None = None
    """An evaluation that ends the run early, to save time."""
    goals: tuple[Goal, ...] = ()
    episodes: int = 20
    """Fresh ones, for each check."""

    @property
    def stop(self) -> list[str]:
        return [f"stop.steps={self.steps}", *[f"stop.reward={self.enough}"] * (self.enough is not None)]


SALIMANS = {
    "HalfCheetah-v5": Goal(2385.79, 2.88e6),
    "Hopper-v5": Goal(3403.46, 3.16e7),
    "InvertedDoublePendulum-v5": Goal(9104.07, 5.39e6),
    "InvertedPendulum-v5": Goal(1000, 4.55e5),
    "Swimmer-v5": Goal(128.25, 1.39e6),
    "Walker2d-v5": Goal(3830.03, 3.79e7),
}
"""Their Table 3."""
QUICK = {"CartPole-v1": 500, "Acrobot-v1": -90, "Pendulum-v1": -200, "MountainCarContinuous-v0": 90}


def _third(task: str) -> Goal:
    return Goal(SALIMANS[task].reward, SALIMANS[task].steps / 3, "median")


def _their_network(task: str, seeds: int, steps: float, enough: float) -> Trial:
    return Trial(f"openai-es/{task}", seeds, steps, enough, (SALIMANS[task],))


TRIALS = [
    Trial("ars/HalfCheetah-v5", 5, 2.5e6, None, (Goal(3430, 2.5e6, 4), _third("HalfCheetah-v5"))),
    Trial("ars/Swimmer-v5", 5, 1e6, 340, (Goal(325, 1e6, 4), _third("Swimmer-v5"))),
    Trial("ars/Hopper-v5", 5, 5e6, 3500, (Goal(3120, 5e6, 4), _third("Hopper-v5"))),
    Trial("ars/InvertedPendulum-v5", 3, 5e5, 1000, (_third("InvertedPendulum-v5"),)),
    Trial("pgpe/InvertedDoublePendulum-v5", 3, 2e6, 9300, (_third("InvertedDoublePendulum-v5"),)),
    Trial("ars/Walker2d-v5", 3, 5e6, None, (Goal(4390, 5e6, 1), _third("Walker2d-v5"))),
    Trial("pgpe/Ant-v5", 3, 3e6, 3900, (Goal(3580, 3e6, 1),)),
    Trial("pgpe/Humanoid-v5", 1, 2e7, None, (Goal(6000),)),
    _their_network("HalfCheetah-v5", 3, 3e6, 2700),
    _their_network("Swimmer-v5", 3, 1.5e6, 140),
    _their_network("InvertedPendulum-v5", 3, 5e5, 1000),
    _their_network("InvertedDoublePendulum-v5", 3, 5e6, 9300),
    _their_network("Hopper-v5", 1, 5e6, 3500),
    _their_network("Walker2d-v5", 1, 4e6, 4000),
    Trial("ars/InvertedDoublePendulum-v5", 3, 2e6, 9300, (SALIMANS["InvertedDoublePendulum-v5"],)),
    Trial("ars/Pendulum-v1", 3, 4e7, episodes=100),
    Trial("ars/MountainCar-v0", 3, 5e6, episodes=100),
    Trial("ars/Reacher-v5", 3, 2e6, episodes=100),
    Trial("ars/Pusher-v5", 3, 1e6, episodes=100),
    Trial("ars/HumanoidStandup-v5", 1, 4e5),
    Trial("ars/Ant-v5", 1, 2e6),
    Trial("ars/Humanoid-v5", 1, 1e6),
]
