"""Reads a log. Nothing in it is ever run as code.

No file stays open: a live run replaces its log, and on NFS that would spoil the handle. So what a run
overwrites is read at once, and what it only adds to is read when asked for, up to the length it had then.
"""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import unquote

import h5py
import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Constants, Floats, InputError, Samples
from es_mpi.storage import schema
from es_mpi.storage.confirmations import read_confirmations
from es_mpi.storage.failures import read_failures
from es_mpi.storage.records import (
    Checkpoint,
    read_checkpoint,
    read_known,
    read_layout,
    read_moments,
    read_samples,
)

BLOCK_BYTES = 2**22
Columns = dict[str, NDArray[Any]]
ATTEMPTS = 3
Arguments = ParamSpec("Arguments")
T = TypeVar("T")


class _StaleHandle(InputError):
    """A run on another NFS client replaced the log while it was being read."""


def _retried(read: Callable[Arguments, T]) -> Callable[Arguments, T]:
    @wraps(read)
    def attempts(*arguments: Arguments.args, **options: Arguments.kwargs) -> T:
        for _ in range(ATTEMPTS - 1):
            with suppress(_StaleHandle):
                return read(*arguments, **options)
        return read(*arguments, **options)

    return attempts


class Outline:
    """A log as it was when opened, without its parameters: all that tables and plots need."""

    @_retried
    def __init__(self, path: Path) -> None:
        self.path = path
        self._kept: h5py.File | None = None
        with self._open() as file:
            self._check_format(file)
            self._read_now(file)

    def _read_now(self, file: h5py.File) -> None:
        self.attributes: dict[str, Any] = dict(file.attrs)
        self.config: str = self.attributes["config"]
        self.layout = read_layout(file)
        checksums = file["generations/checksum"]
        self.length = len(checksums)
        self._mark = checksums[-1:].tolist()
        self.evaluated: NDArray[Any] = file["evaluations/generation"][()]
        self.scores: Floats = file["evaluations/mean"][()]
        """The mean of each evaluation, after `evaluated` generations."""
        best = file.get("best", {})
        self.best_score, self.best_error = (
            float(best[name][()]) if name in best else np.nan for name in ("reward", "error")
        )
        """The reported best and its standard error, or NaN. The highest of `scores` may be luck."""
        launches = file["launches"]
        self.launches = [dict(launches[str(number)].attrs) for number in range(len(launches))]
        if not self.launches or len(self.evaluated) != len(self.scores) or any(self.evaluated > self.length):
            raise ValueError("its launches or evaluations are incomplete")

    @cached_property
    def generations(self) -> Columns:
        return self.columns()

    @_retried
    def columns(self, *names: str) -> Columns:
        """Those datasets of `/generations`, or all."""
        with self._reopen() as file:
            columns = {name: self._column(file, f"generations/{name}") for name in names or schema.HISTORY}
            if any(column.shape != (self.length,) for column in columns.values()):
                raise ValueError("some generations are missing")
            return columns

    def _column(self, file: h5py.File, path: str) -> NDArray[Any]:
        if path not in file and (fill := schema.field(path).fill) is not None:
            return np.full(self.length, fill)
        return file[path][: self.length]

    @_retried
    def metrics(self) -> Columns:
        """By name, evaluations × episodes: NaN where an episode did not report it."""
        with self._reopen() as file:
            tables = file.get("metrics", {})
            return {unquote(name): table[: len(self.scores)] for name, table in tables.items()}

    @_retried
    def failure_reasons(self) -> dict[tuple[int, str, int], str]:
        """Of the skipped calls, by generation, group and index. Any other that failed was not finite."""
        with self._reopen() as file:
            found = read_failures(file)
        return {key: text for key, text in found.items() if key[0] < self.length + (key[1] == "evaluations")}

    @_retried
    def read(self, path: str, where: Any = ()) -> Any:
        with self._reopen() as file:
            return file[path][where]

    @_retried
    def shape(self, path: str) -> tuple[int, ...]:
        """Empty where the log has no such dataset."""
        with self._reopen() as file:
            return file[path].shape if path in file else ()

    def samples(self, start: int, stop: int) -> Iterator[Samples]:
        """Those of generations `start` to `stop`, read a few megabytes at a time."""
        while start < stop:
            block = self._block_of_samples(start, stop)
            yield from block
            start += len(block)

    @_retried
    def _block_of_samples(self, start: int, stop: int) -> list[Samples]:
        with self._reopen() as file:
            tables = [table for group in ("samples", "centre") for table in file.get(group, {}).values()]
            if any(len(table) < stop for table in tables):
                raise KeyError("some samples are missing")
            rows = max(1, BLOCK_BYTES * len(tables[0]) // sum(table.nbytes for table in tables))
            end = min(start + rows, stop)
            block = {table.name[1:]: table[start:end] for table in tables}
            return [read_samples({k: v[row] for k, v in block.items()}) for row in range(end - start)]

    @_retried
    def in_one_go(self, reads: Callable[[], T]) -> T:
        """Keep the file open during many small reads: opening it takes longer than each of them."""
        with self._reopen() as self._kept:
            try:
                return reads()
            finally:
                self._kept = None

    @contextmanager
    def _reopen(self) -> Iterator[h5py.File]:
        if self._kept is not None:
            yield self._kept
            return
        with self._open() as file:
            if file["generations/checksum"][max(self.length - 1, 0) : self.length].tolist() != self._mark:
                raise InputError(f"{self.path} has been replaced by another run since it was opened")
            yield file

    @contextmanager
    def _open(self) -> Iterator[h5py.File]:
        try:
            # Not by name: HDF5 would refuse a file that this process has open with other options.
            with self.path.open("rb") as source:
                if not source.read(1):
                    raise InputError(f"{self.path} is empty")
                with h5py.File(source, "r") as file:
                    yield file
        except InputError:
            raise
        except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                kind = _StaleHandle if error.errno == errno.ESTALE else InputError
                raise kind(f"cannot read {self.path}: {error.strerror}") from None
            raise InputError(f"{self.path} is damaged or is not a run log: {error}") from None

    def _check_format(self, file: h5py.File) -> None:
        if str(file.attrs.get("format")) != schema.FORMAT:
            raise InputError(f"{self.path} is an HDF5 file, but not an es-mpi run log")
        if (version := file.attrs["format_version"]) > schema.FORMAT_VERSION:
            raise InputError(
                f"{self.path} has log format {version}, and this release reads up to "
                f"{schema.FORMAT_VERSION}. Upgrade es-mpi"
            )


class Log(Outline):
    """With the parameters, and all else that replaying and resuming need."""

    def _read_now(self, file: h5py.File) -> None:
        super()._read_now(file)
        self.checkpoint: Checkpoint = read_checkpoint(file)
        self.known = read_known(file)
        self.confirmations = read_confirmations(file)
        self.evaluations: Columns = {name: column[()] for name, column in file["evaluations"].items()}
        if self.checkpoint.state.generation != self.length:
            raise ValueError("some generations are missing")

    @_retried
    def start(self) -> tuple[Floats, Floats]:
        """The parameters and the normalizer's moments before the first generation."""
        with self._reopen() as file:
            return file["initial_params"][()], read_moments(file, "initial_normalizer")

    @_retried
    def constants(self) -> Constants:
        with self._reopen() as file:
            return {name: dataset[...] for name, dataset in file.get("constants", {}).items()}
