"""Saves the log: a whole new file takes the old one's place, so a kill or a reader never sees half."""

import io
import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from es_mpi.core import RunError
from es_mpi.storage import schema
from es_mpi.storage.patched import PatchedFile

CHUNK_BYTES = 2**15
MAX_CHUNK_ROWS = 256
RETRY_SECONDS = 1.0
PATIENCE_SECONDS = 60.0
"""How long a run waits for a disk that is full, or failing, before it gives up."""


def _create(file: h5py.File, path: str, **how: Any) -> h5py.Dataset:
    dataset, field = file.create_dataset(path, **how), schema.field(path)
    dataset.attrs.update(description=field.description, unit=field.unit)
    for axis, label in zip(dataset.dims, field.axes, strict=False):
        axis.label = label
    return dataset


def _append(file: h5py.File, path: str, example: NDArray[Any], rows: list[Any]) -> None:
    field = schema.field(path)
    if path not in file:
        chunks = (min(max(CHUNK_BYTES // example.nbytes, 1), MAX_CHUNK_ROWS), *example.shape)
        shapes: dict[str, Any] = {
            "shape": (0, *example.shape),
            "maxshape": (None, *example.shape),
            "chunks": chunks,
        }
        if path.endswith("/outputs") and chunks[0] == 1:  # the slots that were not used then take no room
            shapes["compression"] = "gzip"
        _create(file, path, dtype=example.dtype, fillvalue=field.fill, **shapes)
    dataset = file[path]
    length = len(dataset) + len(rows) if field.fill is None else len(file[schema.ROW_COUNTS[field.axes[0]]])
    dataset.resize(length, axis=0)
    if rows:
        dataset[-len(rows) :] = np.array(rows)


class LogWriter:
    """Gathers changes, and writes them at `save`. `check_held` raises if the folder is another job's."""

    def __init__(self, path: Path, check_held: Callable[[], None] = lambda: None) -> None:
        self.path, self._check_held = path, check_held
        self._saved: BinaryIO = path.open("rb") if path.exists() else io.BytesIO()
        self._patience = 0.0
        """Zero at the first save, where a refusal loses nothing."""
        self._attributes: dict[str, dict[str, Any]] = defaultdict(dict)
        self._values: dict[str, Any] = {}
        self._tables: dict[str, Any] = {}
        self._rows: dict[str, list[Any]] = defaultdict(list)
        self.label("/", {"format": schema.FORMAT, "format_version": schema.FORMAT_VERSION})

    def label(self, group: str, attributes: Mapping[str, Any]) -> None:
        self._attributes[group].update(attributes)

    def put(self, values: Mapping[str, Any]) -> None:
        """Set whole datasets. One whose shape changes leaves its old space unused, so that must be rare."""
        self._values.update(values)

    def declare(self, row: Mapping[str, Any]) -> None:
        """Make sure of datasets that grow by rows like this one."""
        self._tables.update(row)

    def append(self, row: Mapping[str, Any]) -> None:
        """Add a row to each of these datasets. One that the log lacks is made."""
        for path, value in row.items():
            self._rows[path].append(value)

    def save(self) -> None:
        fresh = self._saved.seek(0, os.SEEK_END) == 0
        patched = PatchedFile(self._saved)
        with h5py.File(patched, "w" if fresh else "r+") as file:
            self._apply(file)
        self._replace_patiently(patched)
        for changes in (self._attributes, self._values, self._tables, self._rows):
            changes.clear()

    def close(self) -> None:
        self._saved.close()

    def _apply(self, file: h5py.File) -> None:
        tables = {path: rows[0] for path, rows in self._rows.items()} | self._tables
        # Those with a fill come last, since they take their length from the others.
        for path in sorted(tables, key=lambda path: schema.field(path).fill is not None):
            _append(file, path, np.asarray(tables[path]), self._rows.get(path, []))
        for metric in file.get("metrics", {}).values():  # also one that this launch has not seen
            metric.resize(len(file[schema.ROW_COUNTS["evaluation"]]), axis=0)
        for name in list(file.get("memory", ())) if "params" in self._values else ():
            if f"memory/{name}" not in self._values:  # of an older format, or of another phase of the search
                del file["memory"][name]
        for path, value in self._values.items():
            if path in file and file[path].shape == np.shape(value):
                file[path][...] = value
            else:
                file.pop(path, None)
                _create(file, path, data=value)
        for group, attributes in self._attributes.items():
            stored = file.require_group(group).attrs
            for name, value in attributes.items():
                if stored.get(name) != value:  # HDF5 never reclaims the space of a string
                    stored.modify(name, value)

    def _replace_patiently(self, patched: PatchedFile) -> None:
        give_up = time.monotonic() + self._patience
        while True:
            try:
                self._replace(patched)
            except OSError as error:
                if time.monotonic() >= give_up:
                    self._patience = 0.0  # the launch's last save need not wait again
                    raise RunError(f"cannot write {self.path}: {error.strerror}") from None
                time.sleep(RETRY_SECONDS)
            else:
                self._patience = PATIENCE_SECONDS
                return

    def _replace(self, patched: PatchedFile) -> None:
        temporary = self.path.with_name(f".{self.path.name}.tmp")
        self._check_held()
        try:
            temporary.unlink(missing_ok=True)  # a job that lost the folder may still have that one open
            with temporary.open("xb") as target:
                patched.save(target)
                os.fsync(target.fileno())
            self._check_held()
            temporary.replace(self.path)
        except OSError:
            with suppress(OSError):
                temporary.unlink()
            raise
        # The next save builds on this very file, whatever happens to its name meanwhile.
        earlier, self._saved = self._saved, self.path.open("rb")
        earlier.close()
