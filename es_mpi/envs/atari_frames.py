"""The frames of Gymnasium's `AtariPreprocessing` and `FrameStackObservation`, bit for bit, with less work."""

import math
from typing import Any

import cv2
import gymnasium
import numpy as np
from numpy.typing import NDArray

SIDE, STACK, MOST_NOOPS = 84, 4, 30
Pixels = NDArray[np.uint8]


class Frames(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Around a game that plays one frame a step. It reads the screen only of the two that are pooled."""

    def __init__(self, game: gymnasium.Env[Any, Any], skip: int) -> None:
        super().__init__(game)
        if not isinstance(skip, int) or skip < 1:
            raise ValueError(f"frameskip must be a whole number above 0, not {skip!r}")
        if game.get_wrapper_attr("get_action_meanings")()[0] != "NOOP":
            raise ValueError("an episode begins with no-ops, and this game has none: set full_action_space")
        cv2.setNumThreads(1)
        self._skip, self._emulator = skip, game.get_wrapper_attr("ale")
        self.observation_space = gymnasium.spaces.Box(0, 255, (STACK, SIDE, SIDE), np.uint8)
        height, width = self._emulator.getScreenDims()
        self._last, self._before, self._shown = np.zeros((3, height, width), np.uint8)
        self._stack = np.zeros((STACK, SIDE, SIDE), np.uint8)
        self._bands = math.gcd(height, SIDE)
        """Strips of whole rows on both sides, which therefore shrink each by itself."""

    def _shrink(self) -> Pixels:
        """The next frame of the stack. Most of a screen is as it was."""
        screen, shown = (each.reshape(self._bands, -1) for each in (self._last, self._shown))
        changed, small = (screen != shown).any(axis=1), self._stack[-1].copy()
        if len(rows := screen[changed].reshape(-1, self._last.shape[1])):
            size = SIDE, len(rows) * SIDE // len(self._last)
            shrunk = cv2.resize(rows, size, interpolation=cv2.INTER_AREA)
            small.reshape(self._bands, -1)[changed] = shrunk.reshape(-1, small.size // self._bands)
        shown[:] = screen
        return small

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Pixels, dict[str, Any]]:
        _, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.env.unwrapped.np_random.integers(1, MOST_NOOPS + 1)):
            *_, terminated, truncated, news = self.env.step(0)
            info |= news
            if terminated or truncated:
                _, info = self.env.reset(seed=seed, options=options)
        self._emulator.getScreenGrayscale(self._last)
        self._before[:] = 0
        self._stack[:] = self._shrink()
        return self._stack.copy(), info

    def step(self, action: Any) -> tuple[Pixels, float, bool, bool, dict[str, Any]]:
        total = 0.0
        for left in reversed(range(self._skip)):
            _, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
            if left < 2:
                self._emulator.getScreenGrayscale(self._before if left else self._last)
        np.maximum(self._last, self._before, out=self._last)
        self._stack = np.concatenate([self._stack[1:], self._shrink()[None]])
        return self._stack.copy(), total, terminated, truncated, info
