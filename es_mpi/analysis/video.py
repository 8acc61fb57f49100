"""Films a policy with no display. This loads the code that the log names."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress

from es_mpi.analysis.outputs import needing, writing
from es_mpi.analysis.scene import go_off_screen, set_up_mujoco
from es_mpi.analysis.scoring import open_problem
from es_mpi.api.loading import Run
from es_mpi.core import InputError, RunError
from es_mpi.policies.policy import Policy
from es_mpi.problems.importing import describe

with needing("video"):
    import imageio_ffmpeg


class Encoding(NamedTuple):
    most_frames_per_second: int
    options: dict[str, Any]


ENCODINGS = {
    ".mp4": Encoding(
        50,
        {"quality": 7, "output_params": ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-movflags", "faststart"]},
    ),
    # A palette per frame, since one for the whole film would hold every frame in memory.
    ".gif": Encoding(
        25,
        {
            "codec": "gif",
            "pix_fmt_out": "pal8",
            "quality": None,
            "ffmpeg_log_level": "error",  # it warns of each colour that a palette holds twice
            "output_params": [
                "-vf",
                "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none",
            ],
        },
    ),
}


class Film(NamedTuple):
    frames: int
    seconds: float
    reward: float
    steps: int


def _open_for_drawing(run: Run, changes: Mapping[str, Any], cleanup: ExitStack) -> Any:
    try:
        return cleanup.enter_context(
            open_problem(run, {**changes, "problem.kwargs.render_mode": "rgb_array"})
        )
    except InputError:  # a user's factory may take no render_mode, and still return an environment that draws
        problem: Any = cleanup.enter_context(open_problem(run, changes))
        problem.env.unwrapped.render_mode = "rgb_array"
        return problem


def _frame(env: Any) -> NDArray[np.uint8]:
    try:
        frame = env.render()
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"the environment cannot draw: {error}") from None
    except NotImplementedError:
        frame = None
    except Exception as error:
        raise InputError(f"the environment's render() failed: {describe(error)}") from None
    if np.ndim(frame) != 3 or np.shape(frame)[2] not in (3, 4):
        raise InputError(
            'the environment draws no picture: with render_mode="rgb_array", render() must return one'
        )
    return np.ascontiguousarray(np.asarray(frame)[:, :, :3], np.uint8)


def _rollout(env: Any, policy: Policy, seed: int, limit: int) -> Iterator[float]:
    """The return so far, after the reset and after each step."""
    observation, _ = env.reset(seed=seed)
    policy.reset()
    yield (total := 0.0)
    for _ in range(limit):
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        yield (total := total + float(reward))
        if terminated or truncated:
            return


def _progress_bar() -> Progress:
    """Drawing in software takes a minute for a long episode."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal)


def film(
    run: Run, which: str | int, seed: int, seconds: float | None, changes: Mapping[str, Any], path: Path
) -> Film:
    """One episode, at the environment's own speed."""
    policy, encoding = run.policy(which), ENCODINGS[path.suffix.lower()]
    go_off_screen()
    from es_mpi.envs.episodes import ENDLESS  # it imports MuJoCo

    with ExitStack() as cleanup:
        problem = _open_for_drawing(run, changes, cleanup)
        env = problem.env
        given = {key.removeprefix("problem.kwargs."): value for key, value in changes.items()}
        set_up_mujoco(env.unwrapped, run.config.problem.kwargs | given)
        rate = env.metadata.get("render_fps") or 30
        every = math.ceil(rate / encoding.most_frames_per_second)
        limit = min(problem.horizon or ENDLESS, math.ceil(seconds * rate) if seconds else ENDLESS)
        draft = Path(cleanup.enter_context(tempfile.TemporaryDirectory()), f"film{path.suffix.lower()}")
        with ExitStack() as encoding_ends:
            bar = encoding_ends.enter_context(_progress_bar())
            steps = bar.track(_rollout(env, policy, seed, limit), total=limit + 1, description="filming")
            for step, reward in enumerate(steps):  # noqa: B007 (the last is kept)
                if step % every:
                    continue
                frame = _frame(env)
                if not step:
                    shape, options = frame.shape, encoding.options | {"fps": rate / every}
                    encoder = imageio_ffmpeg.write_frames(draft, shape[1::-1], macro_block_size=1, **options)
                    encoding_ends.enter_context(closing(encoder)).send(None)
                if frame.shape != shape:
                    raise RunError(f"the environment's picture changed from {shape} to {frame.shape}")
                encoder.send(frame)
        with writing(path):
            shutil.copyfile(draft, path)
    frames = step // every + 1
    return Film(frames, frames * every / rate, reward, step)
