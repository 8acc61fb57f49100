"""Tuned settings, a TOML file each, named FAMILY/TASK. A task's own name gives its default preset."""

from pathlib import Path

_FOLDER = Path(__file__).parent

DEFAULTS = {
    **{path.stem: f"ars/{path.stem}" for path in sorted(_FOLDER.glob("ars/*.toml"))},
    # Where a larger population fills the lanes, and learns on more seeds.
    **{path.stem: f"fast/{path.stem}" for path in sorted(_FOLDER.glob("fast/*.toml"))},
    # Where another method learns sooner than ARS, or on more seeds.
    "Ant-v5": "pgpe/Ant-v5",
    "InvertedDoublePendulum-v5": "pgpe/InvertedDoublePendulum-v5",
    "Pendulum-v1": "openai-es/Pendulum-v1",
    "ALE/Pong-v5": "atari/Pong-v5",
    "sphere": "functions/sphere",
    "quadratic": "functions/quadratic",
    "rosenbrock": "functions/rosenbrock",
}
ATARI_PIXELS, ATARI_RAM = "atari/Pong-v5", "atari/MsPacman-ram"
"""The defaults of every Atari game."""


def names() -> list[str]:
    return sorted(path.relative_to(_FOLDER).with_suffix("").as_posix() for path in _FOLDER.glob("*/*.toml"))


def families() -> set[str]:
    return {name.partition("/")[0] for name in names()}


def find(name: str) -> str | None:
    """The TOML of a preset, by its name or its task's, in any letter case."""
    for known, preset in (DEFAULTS | {each: each for each in names()}).items():
        if known.lower() == name.lower():
            return (_FOLDER / f"{preset}.toml").read_text(encoding="utf-8")
    return None
