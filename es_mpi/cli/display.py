"""Rank 0's progress: a bar on a terminal, plain lines in a file."""

import math
import time
from datetime import timedelta
from typing import Any, Self

from es_mpi.analysis.wording import FOR_ENVIRONMENTS, FOR_FUNCTIONS, plural
from es_mpi.cli.terminal import terminal_width
from es_mpi.runs.budgets import fraction_done, seconds_left
from es_mpi.runs.progress import (
    UNCONVERGED,
    Callback,
    Launch,
    RunResult,
    idle_note,
)
from es_mpi.search.methods import UPDATES
from es_mpi.storage.records import Checkpoint

BAR_SECONDS = 0.1
LINE_SECONDS = 2.0
MAX_LINE_SECONDS = 60.0
"""Lines thin out from the first interval to this one, so that a long job's output stays readable."""


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e9))))


def _score(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.5g}"


def _start_bar(width: int) -> Any:
    # Here, since only one rank on a terminal needs it.
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn
    from rich.table import Column

    console = Console(force_terminal=True, width=width)
    text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True))
    quiet: dict[str, Any] = {"auto_refresh": False, "redirect_stdout": False, "redirect_stderr": False}
    bar = Progress(BarColumn(bar_width=None), text, console=console, expand=True, **quiet)
    bar.add_task("starting", total=1.0)
    bar.start()
    console.show_cursor()  # a killed job could not bring it back
    return bar


class Display(Callback):
    def __init__(self) -> None:
        self._bar: Any = None
        self._due = self._fallback_share = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_bar()

    def started(self, launch: Launch) -> None:
        self._launch, self._began = launch, time.perf_counter()
        config, state = launch.config, launch.checkpoint.state
        self._words = FOR_ENVIRONMENTS if config.problem.env else FOR_FUNCTIONS
        engine = f", {launch.engine} engine" if config.problem.env else ""
        note = f" ({launch.engine_note})" if launch.engine_note else ""
        print(
            f"{config.problem.name}: {config.search.method}, "
            f"{plural(len(state.params), 'parameter')}, {plural(launch.ranks, 'rank')}{engine}{note}",
            flush=True,
        )
        if not launch.repeatable:
            self._note_unrepeatable()
        if idle := idle_note(config, len(state.params), launch.ranks, launch.engine):
            print(f"note: {idle}", flush=True)
        if config.search.group and (cap := config.problem.usual_horizon(launch.checkpoint.steps)):
            growing = " or so" * bool(config.problem.horizon_spread)
            growing += ", for now" * bool(config.problem.horizon_growth)
            print(
                f"training sees an episode's first {cap:,} steps{growing} (problem.training_horizon)",
                flush=True,
            )
        if state.generation:
            print(f"resuming after generation {state.generation:,}", flush=True)
        self._width = terminal_width()

    def _spent(self, checkpoint: Checkpoint) -> int:
        return checkpoint.steps if self._launch.config.problem.env else checkpoint.calls

    def _note_unrepeatable(self) -> None:
        is_env = self._launch.config.problem.env
        what = "one seed gave different episodes" if is_env else "one point gave different values"
        print(f"note: {what}, so this run cannot be repeated exactly", flush=True)

    def advanced(self, checkpoint: Checkpoint) -> None:
        now = time.perf_counter()
        if now < self._due:
            return
        if self._width:
            self._draw(checkpoint)
            self._due = now + BAR_SECONDS
        else:
            steps = f"{self._words.steps} {self._spent(checkpoint):,}"
            print(
                f"generation {checkpoint.state.generation:,}  {steps}  {self._figures(checkpoint)}",
                flush=True,
            )
            self._due = now + min(max(LINE_SECONDS, (now - self._began) / 20), MAX_LINE_SECONDS)

    def fell_back(self, share: float) -> None:
        self._fallback_share = share

    def ended(self, result: RunResult) -> None:
        checkpoint, words = result.checkpoint, self._words
        if self._bar:
            self._draw(checkpoint, result.finished)
        self._stop_bar()
        if self._launch.repeatable and not result.repeatable:
            self._note_unrepeatable()
        line = f"{'finished' if result.finished else 'stopped'} ({result.reason}): "
        line += f"{plural(checkpoint.state.generation, 'generation')}, "
        line += f"{plural(self._spent(checkpoint), words.steps[:-1])} in {_clock(checkpoint.seconds)}"
        if best := checkpoint.best:
            error = f" ± {float(f'{best.error:.2g}'):g}" if best.error > 0 else ""
            line += f", best {words.score} {_score(best.reward)}{error} (generation {best.generation:,})"
        if not result.finished and checkpoint.state.generation == self._launch.checkpoint.state.generation:
            line += f"\nno generation finished in this launch's {_clock(time.perf_counter() - self._began)}"
        if result.reason in UNCONVERGED:
            line += f"\n{UNCONVERGED[result.reason]}"
            if result.reason == "diverged" and not self._launch.config.problem.minimize:
                line += ". The value was maximized: to minimize it, set problem.minimize=true"
        if self._fallback_share:
            line += f"\nMuJoCo took {100 * self._fallback_share:.3g}% of the steps, in unusual episodes"
        if checkpoint.failed:
            why = (
                "not finite, blown up, out of memory for contacts, or skipped"
                if words is FOR_ENVIRONMENTS
                else "export --samples says why"
            )
            line += f"\n{plural(checkpoint.failed, words.episode)} failed: {why}"
        print(
            f"{line}\nlog: {self._launch.path}" + ("" if result.finished else ". The same command resumes."),
            flush=True,
        )

    def _figures(self, checkpoint: Checkpoint, finished: bool = False) -> str:
        start, stop = self._launch.checkpoint, self._launch.config.stop
        elapsed = max(checkpoint.seconds - start.seconds, 1e-9)
        exact = self._words is FOR_FUNCTIONS and not checkpoint.noisy
        parts = [
            f"best {_score(checkpoint.best.reward)}"
            if exact and checkpoint.best
            else f"{self._words.score} {_score(checkpoint.score)}",
            f"{(self._spent(checkpoint) - self._spent(start)) / elapsed:,.0f} {self._words.steps}/s",
        ]
        left = seconds_left(dict(stop), start, checkpoint)
        if left is not None and not finished:
            may_converge = UPDATES[self._launch.config.search.update].converges
            parts.append(f"{'at most ' * may_converge}{_clock(left)} left")
        if self._fallback_share:
            parts.append(f"{100 * self._fallback_share:.3g}% in MuJoCo")
        if checkpoint.failed:
            parts.append(f"{checkpoint.failed:,} failed")
        return "  ".join(parts)

    def _draw(self, checkpoint: Checkpoint, finished: bool = False) -> None:
        assert self._width
        self._bar = self._bar or _start_bar(self._width)
        done = 1.0 if finished else fraction_done(dict(self._launch.config.stop), checkpoint)
        text = f"gen {checkpoint.state.generation:,}  {self._figures(checkpoint, finished)}"
        self._bar.update(self._bar.task_ids[0], completed=done, description=text, refresh=True)

    def _stop_bar(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
