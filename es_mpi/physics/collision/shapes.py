"""Where two shapes touch: MuJoCo's contacts for the pairs of types in `COLLIDERS`."""

import math
from collections.abc import Callable
from typing import NamedTuple

from es_mpi.physics.kinematics import Pose
from es_mpi.physics.model import BOX, CAPSULE, CYLINDER, ELLIPSOID, PLANE, SPHERE
from es_mpi.physics.spatial import IDENTITY, TINY, choose, cross, normalized
from es_mpi.simd.flow import Array, array
from es_mpi.simd.functions import clip, maximum, sqrt, where
from es_mpi.simd.program import Scalar, is_zero


class Shape(NamedTuple):
    kind: int
    size: Array
    pose: Pose


class Capsule(NamedTuple):
    centre: Array
    axis: Array
    half_length: Scalar
    radius: Scalar


class Touch(NamedTuple):
    distance: Scalar
    locate: Callable[[], tuple[Array, Array]]
    """The point between the surfaces, and the frame's rows: normal, then tangents. Needed only on contact."""
    is_unsure: Scalar = False
    """Where MuJoCo may find other contacts than this one, and so is asked."""


def as_capsule(shape: Shape) -> Capsule:
    """A sphere is a capsule of no length."""
    half_length = 0.0 if shape.kind == SPHERE else shape.size[1]
    return Capsule(shape.pose.position, shape.pose.rotation[:, 2], half_length, shape.size[0])


def contact_frame(normal: Array, along: Array | None = None) -> Array:
    """`along` turns the tangents, on which a friction pyramid stands, unless it lies along the normal."""
    guess = choose(abs(normal[1]) < 0.5, IDENTITY[1], IDENTITY[2])
    tangent = guess - normal * (normal @ guess)
    tangent = tangent * (1 / sqrt(tangent @ tangent))
    if along is not None:
        tangents = array([tangent, cross(normal, tangent)])
        parts = tangents @ along
        if any(map(is_zero, parts)):  # in a planar model
            tangent = tangents[int(is_zero(parts[0]) and not is_zero(parts[1]))] * where(
                parts.sum() < 0, -1.0, 1.0
            )
        else:
            tangent = normalized(parts)[0] @ tangents
    return array([normal, tangent, cross(normal, tangent)])


def _within(x: Scalar, bound: Scalar) -> Scalar:
    return 0.0 if is_zero(bound) else clip(x, -bound, bound)


def closest_points(a: Capsule, b: Capsule) -> tuple[Array, Array]:
    """The point of a's segment that is closest to b's, and the way from there to b's."""
    between = b.centre - a.centre
    cos, along_a, along_b = a.axis @ b.axis, a.axis @ between, b.axis @ between
    s = _within((along_a - cos * along_b) / maximum(1 - cos * cos, TINY), a.half_length)
    t = _within(cos * s - along_b, b.half_length)
    s = _within(along_a + cos * t, a.half_length)
    return a.centre + a.axis * s, between + b.axis * t - a.axis * s


def _capsules(first: Shape, second: Shape) -> list[Touch]:
    a, b = as_capsule(first), as_capsule(second)
    start, between = closest_points(a, b)
    length = sqrt(between @ between)
    distance = length - (a.radius + b.radius)

    def locate() -> tuple[Array, Array]:
        normal = between * (1 / maximum(length, TINY))
        return start + normal * (a.radius + distance * 0.5), contact_frame(normal)

    # Axes that cross leave the normal to rounding, and parallel ones touch in two points.
    is_unsure = length < 1e-3 * (a.radius + b.radius)
    if first.kind == CAPSULE:
        across, lengths = cross(a.axis, b.axis), a.half_length * b.half_length
        is_unsure = is_unsure | (across @ across < maximum(1e-13 / (lengths * lengths), 1e-4))
    return [Touch(distance, locate, is_unsure)]


def _nearest_inside(solid: Shape, point: Array) -> Array:
    """Of a box or a cylinder, in its own frame."""
    if solid.kind == BOX:
        return array([_within(x, half) for x, half in zip(point, solid.size, strict=True)])
    radius, half_length, _ = solid.size
    shrink = radius / maximum(sqrt(point[:2] @ point[:2]), radius)
    return array([*point[:2] * shrink, _within(point[2], half_length)])


def _sphere_solid(sphere: Shape, solid: Shape) -> list[Touch]:
    radius, (origin, rotation) = sphere.size[0], solid.pose
    point = (sphere.pose.position - origin) @ rotation
    between = _nearest_inside(solid, point) - point
    length = sqrt(between @ between)

    def locate() -> tuple[Array, Array]:
        normal = rotation @ (between * (1 / maximum(length, TINY)))
        return sphere.pose.position + normal * ((radius + length) * 0.5), contact_frame(normal)

    return [Touch(length - radius, locate, length < 0.01 * radius)]


def _above(plane: Shape, point: Array, radius: Scalar = 0.0, along: Array | None = None) -> Touch:
    """Of a ball about that point."""
    normal = plane.pose.rotation[:, 2]
    distance = normal @ point - (normal @ plane.pose.position + radius)
    return Touch(distance, lambda: (point - normal * (radius + distance * 0.5), contact_frame(normal, along)))


def _plane_sphere(plane: Shape, sphere: Shape) -> list[Touch]:
    return [_above(plane, sphere.pose.position, sphere.size[0])]


def _plane_capsule(plane: Shape, capsule: Shape) -> list[Touch]:
    centre, axis, half_length, radius = as_capsule(capsule)
    return [_above(plane, centre + axis * end, radius, axis) for end in (half_length, -half_length)]


def _plane_ellipsoid(plane: Shape, ellipsoid: Shape) -> list[Touch]:
    centre, rotation = ellipsoid.pose
    upward = normalized((plane.pose.rotation[:, 2] @ rotation) * ellipsoid.size)[0]
    return [_above(plane, centre - rotation @ (upward * ellipsoid.size))]


def _plane_box(plane: Shape, box: Shape) -> list[Touch]:
    """Of two opposite corners, the lower."""
    centre, rotation = box.pose
    corners = [rotation @ (box.size * array([x, y, 1.0])) for x in (-1.0, 1.0) for y in (-1.0, 1.0)]
    signs = [where(plane.pose.rotation[:, 2] @ corner > 0, -1.0, 1.0) for corner in corners]
    return [_above(plane, centre + corner * sign) for corner, sign in zip(corners, signs, strict=True)]


def _plane_cylinder(plane: Shape, cylinder: Shape) -> list[Touch]:
    """The lowest point of each rim, and two more that make a triangle on the lower one."""
    (centre, rotation), (radius, half_length, _) = cylinder.pose, cylinder.size
    normal = plane.pose.rotation[:, 2]
    down = rotation[:, 2] * where(normal @ rotation[:, 2] > 0, -1.0, 1.0)
    rim = rotation[:, :2] @ normalized(-(normal @ rotation[:, :2]))[0] * radius
    across, lower = cross(rim, down) * (math.sqrt(3) / 2), centre + down * half_length
    points = (
        lower + rim,
        centre - down * half_length + rim,
        lower - rim * 0.5 + across,
        lower - rim * 0.5 - across,
    )
    return [_above(plane, point) for point in points]


COLLIDERS: dict[tuple[int, int], Callable[[Shape, Shape], list[Touch]]] = {
    (PLANE, SPHERE): _plane_sphere,
    (PLANE, CAPSULE): _plane_capsule,
    (PLANE, ELLIPSOID): _plane_ellipsoid,
    (PLANE, CYLINDER): _plane_cylinder,
    (PLANE, BOX): _plane_box,
    (SPHERE, SPHERE): _capsules,
    (SPHERE, CAPSULE): _capsules,
    (CAPSULE, CAPSULE): _capsules,
    (SPHERE, CYLINDER): _sphere_solid,
    (SPHERE, BOX): _sphere_solid,
}
