"""What both engines need of MuJoCo itself. Only `silence` loads it."""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_BLOW_UPS = ("mjWARN_BADQPOS", "mjWARN_BADQVEL", "mjWARN_BADQACC", "mjWARN_BADCTRL")
_OUT_OF_MEMORY = ("mjWARN_CONTACTFULL", "mjWARN_CNSTRFULL")


def library() -> Path | None:
    mujoco = sys.modules.get("mujoco")
    return next(Path(mujoco.__path__[0]).glob("libmujoco.*"), None) if mujoco else None


def silence() -> None:
    """Else MuJoCo prints its warnings on every rank and drops MUJOCO_LOG.TXT. The run counts blow-ups."""
    import mujoco

    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(len)  # a built-in, so that no signal handler can run inside MuJoCo


def stop_timers() -> None:
    """The Python bindings have MuJoCo time each of its stages, which is a fifth of a small model's step."""
    if found := library():
        # mujoco.set_mjcb_time(None) only puts that timer back.
        ctypes.c_void_p.in_dll(ctypes.CDLL(str(found)), "mjcb_time").value = None


def blow_up_detector(env: Any) -> Callable[[], bool]:
    """Whether the simulation went unstable since the last reset, or dropped contacts for want of memory.
    MuJoCo plays on after either, so the return is finite and means nothing."""
    mujoco, data = sys.modules.get("mujoco"), getattr(env, "data", None)
    if mujoco is None or not isinstance(data, mujoco.MjData):
        return lambda: False
    kinds = [int(getattr(mujoco.mjtWarning, name)) for name in (*_BLOW_UPS, *_OUT_OF_MEMORY)]
    counts = data.warning.number  # a view: making it takes as long as a small model's step
    return lambda: any(map(counts.item, kinds)) if env.data is data else blow_up_detector(env)()
