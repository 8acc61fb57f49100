"""Atari games, with the usual preprocessing."""

import importlib.util
import re
from typing import Any

import gymnasium

from es_mpi.core import InputError
from es_mpi.envs.atari_loading import load_quickly

FRAME_SKIP = 4


def is_game(name: str) -> bool:
    if spec := gymnasium.registry.get(name):
        return spec.entry_point == "ale_py.env:AtariEnv"
    return bool(re.fullmatch(r"ale/[^:]*|\w+noframeskip-v\d", name.lower()))


def require_extra() -> None:
    if not (importlib.util.find_spec("ale_py") and importlib.util.find_spec("cv2")):
        raise InputError("Atari needs ale-py and OpenCV: pip install 'es-mpi[atari]'")


def make(name: str, preprocess: bool, /, **kwargs: Any) -> gymnasium.Env[Any, Any]:
    """Pixels become stacks of four grey 84 × 84 frames. RAM is left as it is."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # else every rank prints a banner
    if not preprocess or kwargs.get("obs_type") == "ram":
        game = gymnasium.make(name, disable_env_checker=True, **kwargs)
    else:
        from es_mpi.envs.atari_frames import Frames

        # The game's own observations are dropped, and those of its RAM cost the least.
        skip = kwargs.get("frameskip", FRAME_SKIP)
        kwargs.update(obs_type="ram", frameskip=1)
        game = Frames(gymnasium.make(name, disable_env_checker=True, **kwargs), skip)
    load_quickly(game.unwrapped)
    return game


def frame_limit(env: gymnasium.Env[Any, Any]) -> int | None:
    """The frames after which the emulator itself ends an episode."""
    if type(env.unwrapped).__module__ != "ale_py.env":
        return None
    return env.get_wrapper_attr("ale").getInt("max_num_frames_per_episode") or None
