"""Format 2 packed the state of CMA-ES into a few arrays of floats, and took its checksums over those."""

from dataclasses import replace

import numpy as np

from es_mpi.core import State

_POINTS, _PATHS = ("mean", "start", "best_sample"), ("sigma", "c", "d")
_SAME = ("bests", "condition", "inverse_root", "pending", "root", "sigma")
_PROGRESS = {"restarts": int, "finished": bool, "record": float, "record_ending": int, "first_spread": float}
_PROGRESS |= {"iterations": int, "best": float, "improved_at": int, "window": float, "last_window": float}
_PROGRESS |= {"leads": bool, "failures": int}


def unpacked(state: State, size: int) -> State:
    """With named fields. `size` is the samples of a generation."""
    old = state.strategy_state
    if "progress" not in old:
        return state
    named = {name: old[name] for name in _SAME} | dict(zip(_POINTS, old["points"], strict=True))
    for name, path in zip(_PATHS, old["paths"], strict=True):
        named |= {f"p_{name}": path[:-1].copy(), f"gamma_{name}": path[-1]}
    done, outcomes = int(old["earlier"][0]), np.append(old["earlier"][1:], np.zeros(size))[:, None]
    named |= {
        "outcomes": outcomes,
        "draw": state.generation - done,
        "told": done * size,
        "wanted": len(outcomes),
    }
    named |= {name: kind(each) for (name, kind), each in zip(_PROGRESS.items(), old["progress"], strict=True)}
    return replace(state, strategy_state=named)


def has_checksum(state: State, checksum: int) -> bool:
    """Whichever format took it."""
    named = state.strategy_state
    if state.checksum() == checksum or "p_sigma" not in named:
        return state.checksum() == checksum
    size = len(named["outcomes"]) >> int(named["restarts"])
    old = {name: named[name] for name in _SAME} | {
        "points": np.array([named[name] for name in _POINTS]),
        "paths": np.array([np.append(named[f"p_{name}"], named[f"gamma_{name}"]) for name in _PATHS]),
        "earlier": np.append(named["told"] // size, named["outcomes"][:-size, 0]),
        "progress": np.array([named[name] for name in _PROGRESS], float),
    }
    return replace(state, strategy_state=old).checksum() == checksum
