"""What both engines need of MuJoCo itself."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco

LIBRARY = next(Path(mujoco.__file__).parent.glob("libmujoco.*"), None)
_BLOW_UPS = [
    int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC", "CTRL")
]


def silence() -> None:
    """Else MuJoCo prints its warnings on every rank and drops MUJOCO_LOG.TXT. The run counts blow-ups."""
    if mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(len)  # a built-in, so that no signal handler can run inside MuJoCo


def stop_timers() -> None:
    """The Python bindings have MuJoCo time each of its stages, which is a fifth of a small model's step."""
    if LIBRARY:  # mujoco.set_mjcb_time(None) only puts that timer back
        ctypes.c_void_p.in_dll(ctypes.CDLL(str(LIBRARY)), "mjcb_time").value = None


def blow_up_detector(env: Any) -> Callable[[], bool]:
    """Whether the simulation went unstable since the last reset. MuJoCo then restarts it and plays on, so
    the return is finite and means nothing."""
    data = getattr(env, "data", None)
    if not isinstance(data, mujoco.MjData):
        return lambda: False
    counts = data.warning.number  # a view: making it takes as long as a small model's step
    return lambda: any(map(counts.item, _BLOW_UPS)) if env.data is data else blow_up_detector(env)()
