"""Height fields in lanes."""

import numpy as np

from es_mpi.core import Floats
from es_mpi.physics.collision.bounds import SLACK, geom_radius, lowest_point
from es_mpi.physics.collision.scene import Scene
from es_mpi.physics.model import HFIELD, Model
from es_mpi.simd.flow import Array
from es_mpi.simd.functions import clip, integer
from es_mpi.simd.indexing import Table
from es_mpi.simd.program import Scalar


def _heights(model: Model, field: int) -> Floats:
    source = model.source
    shape = source.hfield_nrow[field], source.hfield_ncol[field]
    return (
        source.hfield_data[source.hfield_adr[field] :][: np.prod(shape)].reshape(shape)
        * source.hfield_size[field, 2]
    )


def _peaks(heights: Floats, side: int) -> Floats:
    """For each square tile of so many cells, the highest point of it and of the tiles around it."""
    for _ in range(2):
        padded = np.pad(heights, ((side, 2 * side), (0, 0)), "edge")
        heights = np.lib.stride_tricks.sliding_window_view(padded, 3 * side + 1, axis=0)[::side].max(axis=2).T
    return heights


def terrain_near(scene: Scene, pair: Scalar, rows: Array) -> Scalar:
    """Whether a geom reaches below the highest point around it. The first of the pair is a height field."""
    model, source = scene.model, scene.model.source
    if model.varies("hfield_data", "geom_size"):
        return True
    starts: dict[tuple[int, int], list[float]] = {}
    grids, peaks = np.zeros((len(scene.types), 7)), np.zeros(0)
    for each in np.flatnonzero(scene.types[:, 0] == HFIELD):
        ground, geom = scene.pairs.geoms[each]
        field, radius = source.geom_dataid[ground], geom_radius(model, geom)
        half = source.hfield_size[field, :2]
        cell = 2 * half / [source.hfield_ncol[field] - 1, source.hfield_nrow[field] - 1]
        side = 2 ** max(0, int(np.ceil(np.log2((radius + scene.reach[each] + SLACK) / cell.min()))))
        if (field, side) not in starts:
            tiles = _peaks(_heights(model, field), side)
            starts[field, side], peaks = [*tiles.shape[::-1], len(peaks)], np.append(peaks, tiles)
        grids[each] = *half, *1 / (cell * side), *starts[field, side]
    grids[scene.types[:, 0] != HFIELD] = grids[each]  # what all pairs share then folds

    grid, (ground, pose) = Table(grids)[pair], map(scene.geoms.pose, rows)
    place = ((pose.position - ground.position) @ ground.rotation[:, :2] + grid[:2]) * grid[2:4]
    column, row = (integer(clip(x, 0.0, count - 1)) for x, count in zip(place, grid[4:6], strict=True))
    up = ground.rotation[:, 2]
    lowest = lowest_point(pose, scene.geoms.box(rows[1]), up) - up @ ground.position
    # MuJoCo widens both the terrain and the geom by the margin.
    return (
        lowest
        < Table(peaks)[row * integer(grid[4]) + column + integer(grid[6])]
        + 2 * Table(scene.reach)[pair]
        + SLACK
    )
