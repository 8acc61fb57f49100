"""Reads and writes an array at indices that are traced."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from es_mpi.simd import functions as f
from es_mpi.simd.flow import Array
from es_mpi.simd.indexing import Table
from es_mpi.simd.program import Scalar, Value, is_traced
from es_mpi.tasks.tracing.branches import CannotTrace, raise_where, way

MOST_CHOICES = 50_000
"""An array that changes is read by choosing among its entries, each of which costs an instruction."""


class Index(NamedTuple):
    values: Array
    is_array: bool


def _axes_taken(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return np.ndim(part) if not isinstance(part, Index | slice) and np.asarray(part).dtype == bool else 1


class Places:
    """Where each entry of `array[parts]` is. Numpy works that out itself, on arrays of coordinates."""

    def __init__(self, shape: tuple[int, ...], parts: tuple[Any, ...]) -> None:
        def first(part: Any) -> Any:
            if not isinstance(part, Index):
                return part
            return np.zeros(part.values.shape, int) if part.is_array else 0

        zeroed, positions = list(map(first, parts)), np.arange(math.prod(shape)).reshape(shape)
        self._first = np.asarray(found := positions[tuple(zeroed)])
        self.is_view = isinstance(found, np.ndarray) and np.may_share_memory(found, positions)
        self._indices: list[Array] = []
        """Of each traced axis, for each entry."""
        self._sizes: list[int] = []
        self._strides: list[int] = []
        axis, spare = 0, len(shape) - sum(map(_axes_taken, parts))
        for k, part in enumerate(parts):
            if isinstance(part, Index):
                size, count = shape[axis], part.values.size
                raise_where(f.any_of((i < -size) | (i >= size) for i in part.values.flat))
                wrapped = np.array([f.where(i < 0, i + size, i) for i in part.values.flat], object)
                numbers = np.arange(count).reshape(count, *[1] * (len(shape) - axis - 1))
                numbered = np.broadcast_to(numbers, (*shape[:axis], count, *shape[axis + 1 :]))
                own = numbers.reshape(part.values.shape) if part.is_array else 0
                self._indices.append(wrapped[np.ravel(numbered[(*zeroed[:k], own, *zeroed[k + 1 :])])])
                self._sizes.append(size)
                self._strides.append(math.prod(shape[axis + 1 :]))
            axis += spare if part is ... else _axes_taken(part)

    def _entries(self) -> Any:
        return zip(self._first.ravel().tolist(), zip(*self._indices, strict=True), strict=True)

    def _offset(self, indices: Any) -> Scalar:
        return sum(index * stride for index, stride in zip(indices, self._strides, strict=True))

    def _choices(self, indices: Any) -> list[tuple[int, Scalar]]:
        """Each offset that the indices may give, and whether they do."""
        if self._first.size * math.prod(self._sizes) > MOST_CHOICES:
            raise CannotTrace("it indexes a large array that changes by a value that changes")
        return [
            (self._offset(choice), f.all_of(index == k for index, k in zip(indices, choice, strict=True)))
            for choice in itertools.product(*map(range, self._sizes))
        ]

    def read(self, values: Array, dtype: np.dtype[Any]) -> Array:
        flat, found = values.ravel(), list[Scalar]()
        is_table = math.prod(self._sizes) > 8 and (flat.dtype != object or Value not in map(type, flat))
        table = Table(flat.astype(dtype)) if is_table else None
        for first, indices in self._entries():
            if table:
                entry = table[first + self._offset(indices)]
                found.append(entry != 0 if dtype.kind == "b" else entry)
                continue
            entry = flat.item(first)
            for offset, is_chosen in self._choices(indices)[1:]:
                entry = f.where(is_chosen, flat.item(first + offset), entry)
            found.append(entry)
        return np.array(found, object).reshape(self._first.shape)

    def write(self, values: Array, new: Array) -> None:
        spread = np.empty(self._first.shape, object)
        spread[...] = new
        for (first, indices), entry in zip(self._entries(), spread.flat, strict=True):
            for offset, is_chosen in self._choices(indices):
                if is_traced(is_chosen) or is_chosen:
                    values.flat[first + offset] = f.where(is_chosen, entry, values.flat[first + offset])


class View(NamedTuple):
    """`array[i]` is a view in numpy. Here it is a copy, which every write keeps in step with the array."""

    values: Array
    whole: Array
    dtype: np.dtype[Any]
    places: Places


def note_write(values: Array) -> None:
    changed = [values]
    for view in reversed(way().views):
        if any(np.may_share_memory(view.values, each) for each in changed):
            view.places.write(view.whole, view.values)
            changed.append(view.whole)
    for view in way().views:
        if any(np.may_share_memory(view.whole, each) for each in changed):
            view.values[...] = view.places.read(view.whole, view.dtype)
            changed.append(view.values)
    way().written += changed
