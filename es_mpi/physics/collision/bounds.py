"""Whether geoms may be touching, by bounds that hold any shape. A "no" is certain."""

import math
from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from es_mpi.physics.collision.shapes import Capsule, closest_points
from es_mpi.physics.kinematics import Pose
from es_mpi.physics.model import CAPSULE, CYLINDER, HFIELD, MESH, PLANE, SPHERE, Model
from es_mpi.physics.spatial import IDENTITY, snapped, zeros
from es_mpi.simd.flow import Array, array
from es_mpi.simd.functions import all_of, clip, maximum, sqrt
from es_mpi.simd.program import Scalar

SLACK = 1e-4
"""Metres added to every bound, against rounding."""


class Box(NamedTuple):
    """With its faces moved out by a radius, and its edges rounded."""

    centre: Array
    half: Array
    radius: Scalar


def _vertices(model: Model, geom: int) -> Array:
    source, mesh = model.source, model.geom_dataid[geom]
    return source.mesh_vert[source.mesh_vertadr[mesh] :][: source.mesh_vertnum[mesh]].astype(float)


def geom_box(model: Model, geom: int) -> Box:
    """In the geom's own frame."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    if kind in (PLANE, SPHERE, CAPSULE):
        return Box(
            zeros(3),
            array([0.0, 0.0, size[1] if kind == CAPSULE else 0.0]),
            0.0 if kind == PLANE else size[0],
        )
    if kind == MESH:
        low, high = _vertices(model, geom).min(axis=0), _vertices(model, geom).max(axis=0)
        return Box(array((low + high) / 2), array((high - low) / 2), 0.0)
    if kind == HFIELD:
        x, y, top, base = model.hfield_size[model.geom_dataid[geom]]
        top *= 1.0 if model.varies("hfield_data") else max(1.0, float(model.source.hfield_data.max()))
        return Box(array([0.0, 0.0, (top - base) / 2]), array([x, y, (top + base) / 2]), 0.0)
    return Box(zeros(3), size[[0, 0, 1]] if kind == CYLINDER else size, 0.0)


def geom_capsule(model: Model, geom: int) -> Capsule:
    """In the geom's own frame. A plane's stands for its point and its normal."""
    kind, (centre, half, radius) = model.geom_type[geom], geom_box(model, geom)
    if kind in (PLANE, SPHERE, CAPSULE, CYLINDER):
        return Capsule(centre, IDENTITY[2], half[2], half[0] if kind == CYLINDER else radius)
    longest = int(geom_box(Model(model.source, {}), geom).half.argmax())
    across = np.delete(half, longest)
    if kind != MESH:
        return Capsule(centre, IDENTITY[longest], half[longest], sqrt(across @ across))
    offsets, half_length = _vertices(model, geom) - centre.astype(float), half[longest] - min(across) / 2
    offsets[:, longest] = np.maximum(abs(offsets[:, longest]) - half_length, 0)
    return Capsule(centre, IDENTITY[longest], half_length, float(np.linalg.norm(offsets, axis=1).max()))


def geom_radius(model: Model, geom: int) -> float:
    """About its position, for a geom whose size is the same in all lanes."""
    if model.geom_type[geom] == MESH:
        return float(np.linalg.norm(_vertices(model, geom), axis=1).max())
    _, half, radius = geom_box(model, geom)
    return math.hypot(*half) + radius


def placed(bound: Capsule, pose: Pose) -> Capsule:
    centre, axis = (pose.rotation @ snapped(vector) for vector in bound[:2])
    return bound._replace(centre=pose.position + centre, axis=axis)


def enclosing(bounds: list[Capsule], usual: list[Capsule]) -> Capsule:
    """Along the line between the two ends that are farthest apart in `usual`, which are constants."""
    if len(bounds) == 1:
        return bounds[0]

    def ends(capsule: Capsule) -> list[Array]:
        return [capsule.centre + capsule.axis * capsule.half_length * way for way in (1.0, -1.0)]

    points = np.array([end for each in usual for end in ends(each)], float)
    start, end = max(
        combinations_with_replacement(points, 2), key=lambda pair: np.square(pair[1] - pair[0]).sum()
    )
    half_length = float(np.linalg.norm(end - start)) / 2
    centre, axis = (
        array((start + end) / 2),
        array((end - start) / (2 * half_length)) if half_length else IDENTITY[2],
    )

    def distance(point: Array) -> Scalar:
        away = point - centre - axis * clip((point - centre) @ axis, -half_length, half_length)
        return sqrt(away @ away)

    return Capsule(
        centre, axis, half_length, reduce(maximum, (distance(e) + b.radius for b in bounds for e in ends(b)))
    )


def _is_shorter(vector: Array, length: Scalar) -> Scalar:
    length = length + SLACK
    return vector @ vector < length * length


def spheres_near(a: Capsule, b: Capsule, margin: Scalar) -> Scalar:
    return _is_shorter(b.centre - a.centre, a.radius + a.half_length + b.radius + b.half_length + margin)


def capsules_near(a: Capsule, b: Capsule, margin: Scalar) -> Scalar:
    return _is_shorter(closest_points(a, b)[1], a.radius + b.radius + margin)


def plane_near(plane: Capsule, bound: Capsule, margin: Scalar) -> Scalar:
    lowest = plane.axis @ (bound.centre - plane.centre) - abs(plane.axis @ bound.axis) * bound.half_length
    return lowest < margin + bound.radius + SLACK


def lowest_point(pose: Pose, box: Box, up: Array) -> Scalar:
    """Its height along that direction."""
    local = up @ pose.rotation
    return up @ pose.position + local @ box.centre - abs(local) @ box.half - box.radius


class BoxPair:
    """The fifteen axes that may separate two boxes, in the frame of the first."""

    def __init__(self, poses: list[Pose], boxes: list[Box], margin: Scalar) -> None:
        self._turn, self._halves = poses[0].rotation.T @ poses[1].rotation, [box.half for box in boxes]
        self._position, self._margin = (poses[1].position - poses[0].position) @ poses[0].rotation, margin
        self._offset = self._position + self._turn @ boxes[1].centre - boxes[0].centre
        self._spread, self._reach = abs(self._turn), boxes[0].radius + boxes[1].radius + margin + SLACK

    def faces_near(self) -> Scalar:
        a, b = self._halves
        gaps = abs(self._offset) - a - self._spread @ b, abs(self._offset @ self._turn) - b - a @ self._spread
        return reduce(maximum, np.concatenate(gaps)) < self._reach

    def still_apart(self, memory: Array, radius: Scalar) -> Scalar:
        """Along a direction that `separation` found. `radius` bounds the second about its position."""
        turned = memory[:3] @ self._turn - memory[3:6]
        return memory[:3] @ self._position - memory[6] - radius * sqrt(turned @ turned) > self._margin + SLACK

    def edges_near(self) -> Scalar:
        (a, b), turn, spread, offset = self._halves, self._turn, self._spread, self._offset
        return all_of(
            abs(offset[i - 1] * turn[i - 2, j] - offset[i - 2] * turn[i - 1, j])
            - a[i - 1] * spread[i - 2, j]
            - a[i - 2] * spread[i - 1, j]
            - b[j - 1] * spread[i, j - 2]
            - b[j - 2] * spread[i, j - 1]
            < self._reach
            for i, j in np.ndindex(3, 3)
        )
