"""The scores that the presets are held to, and how far each is run."""

from typing import NamedTuple

from es_mpi import presets

FIRST_SEED = 1000
"""The presets were tuned on lower seeds."""


class Trial(NamedTuple):
    preset: str
    seeds: int
    score: float | None = None
    needed: int = 0
    """The seeds that must reach it. With 0 it is only reported."""
    steps: float | None = None
    """With none, the preset runs as it is."""
    enough: float | None = None
    """A confirmed score that ends the run early."""
    episodes: int = 20
    """Fresh ones, in Gymnasium."""
    seconds: float = float("inf")
    """The most core-seconds: of the median run where there are `steps`, and else of each."""
    first_seed: int = FIRST_SEED

    @property
    def stop(self) -> list[str]:
        if self.steps is None:
            return []
        # A run ends after the generation that reaches its steps.
        return [f"stop.steps={int(0.985 * self.steps)}", f"stop.reward={self.enough}"]


DEFAULTS = {
    trial.preset: trial
    for trial in (
        Trial("Swimmer-v5", 20, 350, 19, 1e7, 354),
        Trial("Hopper-v5", 20, 3400, 18, 5e7, 3480),
        Trial("HalfCheetah-v5", 20, 5000, 18, 5e7, 5150),
        Trial("Walker2d-v5", 20, 4400, 16, 5e7, 4550),
        Trial("Ant-v5", 10, 4000, 8, 3e7, 4200),
        Trial("Humanoid-v5", 5, 6000, 4, 3e7, 6300, seconds=900),
        *(
            Trial(task, 20, score, 20, episodes=100, seconds=10)
            for task, score in (
                ("CartPole-v1", 500),
                ("Acrobot-v1", -90),
                ("Pendulum-v1", -200),
                ("MountainCarContinuous-v0", 90),
            )
        ),
        *(Trial(task, 3, episodes=100) for task in ("MountainCar-v0", "Reacher-v5", "Pusher-v5")),
        *(Trial(task, 3) for task in ("InvertedPendulum-v5", "InvertedDoublePendulum-v5")),
        Trial("HumanoidStandup-v5", 1, episodes=5),
    )
}
"""By task."""
ARS_HUMANOID = DEFAULTS["Humanoid-v5"]._replace(preset="ars/Humanoid-v5", needed=0)
OTHERS = [
    ARS_HUMANOID if task == "Humanoid-v5" else Trial(f"ars/{task}", 3, episodes=DEFAULTS[task].episodes)
    for task in DEFAULTS
    if presets.find(f"ars/{task}") and presets.DEFAULTS[task] != f"ars/{task}"
]
SALIMANS = {
    "HalfCheetah-v5": (2385.79, 2.88e6),
    "Hopper-v5": (3403.46, 3.16e7),
    "InvertedDoublePendulum-v5": (9104.07, 5.39e6),
    "InvertedPendulum-v5": (1000, 4.55e5),
    "Swimmer-v5": (128.25, 1.39e6),
    "Walker2d-v5": (3830.03, 3.79e7),
}
"""Their Table 3: a score, and its steps."""
OTHERS.append(ARS_HUMANOID._replace(preset="pgpe/Humanoid-v5", seeds=2))
OTHERS += [
    Trial(f"openai-es/{task}", 3, score, 2, steps, score if score == 1000 else round(1.02 * score))
    for task, (score, steps) in SALIMANS.items()
]
OTHERS += [
    Trial("best/HalfCheetah-v5", 3, 9500, 2, 3e9, 9700, seconds=1200, first_seed=1010),
    Trial("best/Walker2d-v5", 3, 7000, 2, seconds=900, first_seed=1010),
    Trial("best/Ant-v5", 3, 5900, 2, 2.6e8, 5960, seconds=1200),
]
