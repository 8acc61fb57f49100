"""Shows that two convex geoms are apart, for much less than MuJoCo's collider takes to find no contact.

Gilbert, Johnson and Keerthi's method finds a direction that separates them. The lanes then see for themselves
that it still does, until the geoms have moved too far. A "yes" is certain, so what is remembered changes the
speed and nothing else.
"""

import math
from typing import Any

from es_mpi.core import Floats
from es_mpi.core.jit import step_kernel
from es_mpi.physics.model import BOX, CAPSULE, CYLINDER, ELLIPSOID, MESH

Vector = tuple[float, float, float]
WIDTH, VERTEX, TOUCHED, REMEMBERED = 6, 7, 9, 10
"""The rows that are remembered of a pair in a lane: the direction in each geom's frame, how far the two reach
along it from their positions, a vertex of each, and whether they touched."""
MOST_TRIES, SLACK = 16, 1e-5
WIDE_ENOUGH = 0.6
"""The search ends once the gap along a direction is this share of what the distance can be."""


@step_kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@step_kernel
def _plus(a: Vector, b: Vector, factor: float) -> Vector:
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@step_kernel
def in_frame(m: Floats, v: Vector) -> Vector:
    return _dot((m[0], m[3], m[6]), v), _dot((m[1], m[4], m[7]), v), _dot((m[2], m[5], m[8]), v)


@step_kernel
def _in_world(m: Floats, v: Vector) -> Vector:
    return _dot((m[0], m[1], m[2]), v), _dot((m[3], m[4], m[5]), v), _dot((m[6], m[7], m[8]), v)


@step_kernel
def _vertex(c: Any, index: int) -> Vector:
    return 1.0 * c.mesh_vert[index, 0], 1.0 * c.mesh_vert[index, 1], 1.0 * c.mesh_vert[index, 2]


@step_kernel
def _farthest_vertex(c: Any, mesh: int, way: Vector, memory: Floats, place: int) -> Vector:
    """It climbs the hull's edges, from where it last ended."""
    first, graph = c.mesh_vertadr[mesh], c.mesh_graphadr[mesh]
    if graph < 0:
        best = first
        for index in range(first + 1, first + c.mesh_vertnum[mesh]):
            if _dot(_vertex(c, index), way) > _dot(_vertex(c, best), way):
                best = index
        return _vertex(c, best)
    count = c.mesh_graph[graph]
    edges_at, vertex_at, edges = graph + 2, graph + 2 + count, graph + 2 + 2 * count
    here, last = min(int(memory[place]), count - 1), -1
    height = _dot(_vertex(c, first + c.mesh_graph[vertex_at + here]), way)
    while here != last:
        last = here
        for neighbour in c.mesh_graph[edges + c.mesh_graph[edges_at + here] :]:
            if neighbour < 0:
                break
            other = _dot(_vertex(c, first + c.mesh_graph[vertex_at + neighbour]), way)
            if other > height:
                here, height = neighbour, other
    memory[place] = here
    return _vertex(c, first + c.mesh_graph[vertex_at + here])


@step_kernel
def _farthest(c: Any, geom: int, direction: Vector, memory: Floats, place: int) -> Vector:
    """The geom's farthest point along a unit vector."""
    kind, size, at = c.geom_type[geom], c.geom_size[geom], c.geom_xpos[geom]
    x, y, z = way = in_frame(c.geom_xmat[geom], direction)
    if kind == MESH:
        point = _farthest_vertex(c, c.geom_dataid[geom], way, memory, place)
    elif kind == BOX:
        point = math.copysign(size[0], x), math.copysign(size[1], y), math.copysign(size[2], z)
    elif kind == CYLINDER:
        scale = size[0] / max(math.sqrt(x * x + y * y), 1e-30)
        point = x * scale, y * scale, math.copysign(size[1], z)
    elif kind == ELLIPSOID:
        x, y, z = x * size[0], y * size[1], z * size[2]
        scale = 1 / math.sqrt(x * x + y * y + z * z)
        point = x * size[0] * scale, y * size[1] * scale, z * size[2] * scale
    else:
        point = _plus((0.0, 0.0, math.copysign(size[1], z) if kind == CAPSULE else 0.0), way, size[0])
    return _plus((at[0], at[1], at[2]), _in_world(c.geom_xmat[geom], point), 1.0)


@step_kernel
def _nearest(a: Vector, b: Vector, c: Vector) -> Vector:
    """The point of a triangle that is nearest the origin, given that it is not on the edge from b to c."""
    u, v = _plus(b, a, -1.0), _plus(c, a, -1.0)
    uu, uv, vv, au, av = _dot(u, u), _dot(u, v), _dot(v, v), _dot(a, u), _dot(a, v)
    s, t, area = uv * av - vv * au, uv * au - uu * av, uu * vv - uv * uv
    if s > 0 and t > 0 and s + t < area:
        return _plus(_plus(a, u, s / area), v, t / area)
    first = _plus(a, u, min(max(-au / max(uu, 1e-30), 0.0), 1.0))
    second = _plus(a, v, min(max(-av / max(vv, 1e-30), 0.0), 1.0))
    return first if _dot(first, first) < _dot(second, second) else second


@step_kernel
def are_apart(c: Any, first: int, second: int, margin: float, memory: Floats) -> bool:
    """`c` has MuJoCo's arrays."""
    if memory[TOUCHED]:
        return False
    toward = _in_world(c.geom_xmat[first], (memory[0], memory[1], memory[2]))
    if not _dot(toward, toward) > 0.5:
        toward = 0.0, 0.0, 1.0
    p = q = r = toward  # the simplex, of points of the second geom less points of the first
    widest = margin + SLACK
    for attempt in range(MOST_TRIES):
        length = math.sqrt(_dot(toward, toward))
        if not length > widest:
            break
        unit, backward = (
            _plus((0.0, 0.0, 0.0), toward, 1 / length),
            _plus((0.0, 0.0, 0.0), toward, -1 / length),
        )
        point = _plus(
            _farthest(c, second, backward, memory, VERTEX + 1),
            _farthest(c, first, unit, memory, VERTEX),
            -1.0,
        )
        gap = _dot(point, unit)
        if gap > widest:
            widest, a, b = gap, c.geom_xpos[first], c.geom_xpos[second]
            memory[0], memory[1], memory[2] = in_frame(c.geom_xmat[first], unit)
            memory[3], memory[4], memory[5] = in_frame(c.geom_xmat[second], unit)
            memory[WIDTH] = _dot((b[0] - a[0], b[1] - a[1], b[2] - a[2]), unit) - gap
        if widest > max(margin + SLACK, WIDE_ENOUGH * length):
            break
        if attempt == 0:
            p = q = r = toward = point
            continue
        without_r, without_q, without_p = _nearest(point, p, q), _nearest(point, p, r), _nearest(point, q, r)
        if _dot(without_r, without_r) <= min(_dot(without_q, without_q), _dot(without_p, without_p)):
            toward, p, q, r = without_r, point, p, q
        elif _dot(without_q, without_q) <= _dot(without_p, without_p):
            toward, p, q = without_q, point, p
        else:
            toward, p = without_p, point
    return widest > margin + SLACK
