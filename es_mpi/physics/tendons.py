"""The length of each tendon, and how it changes with the joints."""

from typing import NamedTuple

import mujoco
import numpy as np

from es_mpi.physics.kinematics import Kinematics, Pose
from es_mpi.physics.linear import Row
from es_mpi.physics.spatial import TINY, accumulate, choose, cross, force_at, normalized
from es_mpi.simd.flow import Array, array, repeat, variable, variables, when
from es_mpi.simd.functions import arctan2, clip, maximum, negation, sqrt, where
from es_mpi.simd.program import Scalar, current

JOINT, PULLEY, SITE, SPHERE, CYLINDER = (
    int(getattr(mujoco.mjtWrap, f"mjWRAP_{name}"))
    for name in ("JOINT", "PULLEY", "SITE", "SPHERE", "CYLINDER")
)


class Tendon(NamedTuple):
    length: Scalar
    jacobian: Row
    wrenches: list[tuple[int, Array]]
    """On bodies, about their origins, of a unit force that lengthens it."""


class _Point(NamedTuple):
    body: int
    position: Array
    """About the origin of the tendon's first site."""


def _turn(a: Array, b: Array) -> Scalar:
    return arctan2(a[0] * b[1] - a[1] * b[0], a @ b)


def _around_circle(ends: Array, side: Array | None, radius: Scalar) -> tuple[Scalar, Array, Scalar]:
    """Whether the path wraps, where it meets and leaves the circle, and the arc between.

    It turns about the centre as far as the path through the side does, less what its two tangents span.
    """
    turn = _turn(*ends) if side is None else _turn(ends[0], side) + _turn(side, ends[1])
    angle, wraps, points = abs(turn), True, []
    for end, way in zip(ends, (1.0, -1.0), strict=True):
        square = end @ end
        tangent = sqrt(maximum(square - radius * radius, 0.0))
        across = array([-end[1], end[0]]) * (where(turn < 0, -way, way) * tangent)
        points.append((end * radius + across) * (radius / maximum(square, TINY)))
        angle, wraps = angle - arctan2(tangent, radius), wraps & (square >= radius * radius)
    return wraps & (angle > 0), array(points), angle * radius


def _through_circle(ends: Array, radius: Scalar) -> tuple[Scalar, Array]:
    """Whether the path would miss the circle, and the point of it that makes the shortest detour."""
    way = ends[1] - ends[0]
    nearest = ends[0] + way * clip(-(ends[0] @ way) / maximum(way @ way, TINY), 0.0, 1.0)
    first, last = (normalized(end)[0] for end in ends)
    share, stride = variable(0.5), variable(0.25)
    with repeat(np.finfo(current().dtype).nmant):
        outward = normalized(first + (last - first) * share.get())[0]
        pull = sum(normalized(end - outward * radius)[0] for end in ends)
        onward = (pull - outward * (outward @ pull)) @ (last - first) > 0
        share.add(where(onward, stride.get(), -stride.get()))
        stride.set(stride.get() * 0.5)
    return nearest @ nearest > radius * radius, outward * radius


def _wrap(pose: Pose, radius: Scalar, kind: int, ends: Array, side: Array | None) -> tuple[Array, Scalar]:
    """Where the tendon meets and leaves a sphere or a cylinder, and its length between. One that passes it by
    meets and leaves it halfway."""
    local, axes = array([(end - pose.position) @ pose.rotation for end in ends]), array(np.eye(3)[:2])
    if kind == SPHERE:
        first = normalized(local[0])[0]
        axes = array([first, normalized(cross(normalized(cross(*local))[0], first))[0]])
    flat = local @ axes.T
    side = None if side is None else (side - pose.position) @ pose.rotation
    wraps, points, arc = _around_circle(flat, None if side is None else axes @ side, radius)
    if side is not None:  # a side site inside the shape makes a ring of it
        inside, found = side @ side < radius * radius, variables([wraps, arc, *points.ravel()])
        with when(inside, rare=True):
            misses, point = _through_circle(flat, radius)
            found.set(choose(inside, [misses, 0.0, *point, *point], found.get()))
        wraps, arc, points = found[0].get() > 0, found[1].get(), found.get()[2:].reshape(2, 2)
    touching = points @ axes
    if kind == CYLINDER:  # unrolled, the tendon is straight
        before, after = (sqrt(leg @ leg) for leg in flat - points)
        slope = (local[1, 2] - local[0, 2]) / maximum(before + arc + after, TINY)
        touching[:, 2] = local[0, 2] + slope * before, local[1, 2] - slope * after
        arc = arc * sqrt(1 + slope * slope)
    halfway, passes = (ends[0] + ends[1]) * 0.5, negation(wraps)
    points = array([choose(passes, halfway, pose.position + pose.rotation @ each) for each in touching])
    return points, where(passes, 0.0, arc)


def _spatial(kinematics: Kinematics, path: range) -> Tendon:
    model = kinematics.model
    origin = kinematics.origin[
        model.site_bodyid[model.wrap_objid[next(k for k in path if model.wrap_type[k] == SITE)]]
    ]
    length, share, jacobian, wrenches = 0.0, 1.0, Row(), []

    def site(index: int) -> _Point:
        return _Point(model.site_bodyid[index], kinematics.site_pose(index, origin).position)

    def straight(*ends: _Point) -> Scalar:
        direction, distance = normalized(ends[1].position - ends[0].position)
        for (body, position), (other, _), sign in zip(ends, ends[::-1], (-share, share), strict=True):
            wrench = force_at(position + (origin - kinematics.origin[body]), direction * sign)
            wrenches.append((body, wrench))
            for dof in model.chain[body]:
                if dof not in model.chain[other]:
                    jacobian[dof] = accumulate(jacobian.get(dof, 0.0), kinematics.axis[dof], wrench)
        return distance

    for here in path:
        before, kind, index = here - 1, model.wrap_type[here], model.wrap_objid[here]
        if kind == PULLEY:
            share = 1 / model.wrap_prm[here]
        elif kind != SITE:
            start, end = site(model.wrap_objid[before]), site(model.wrap_objid[here + 1])
            side = site(round(model.wrap_prm[here])).position if model.wrap_prm[here] >= 0 else None
            pose, ends = kinematics.geom_pose(index, origin), array([start.position, end.position])
            points, arc = _wrap(pose, model.geom_size[index, 0], kind, ends, side)
            meets, leaves = (_Point(model.geom_bodyid[index], point) for point in points)
            length = length + (straight(start, meets) + arc + straight(leaves, end)) * share
        elif before in path and model.wrap_type[before] == SITE:
            length = length + straight(site(model.wrap_objid[before]), site(index)) * share
    return Tendon(length, jacobian, wrenches)


def tendons(kinematics: Kinematics) -> list[Tendon]:
    model, found = kinematics.model, []
    for first, count in zip(model.tendon_adr.tolist(), model.tendon_num.tolist(), strict=True):
        path = range(first, first + count)
        if model.wrap_type[first] != JOINT:
            found.append(_spatial(kinematics, path))
            continue
        joints, coefficients = model.wrap_objid[path], model.wrap_prm[path]
        jacobian = Row(zip(model.jnt_dofadr[joints].tolist(), coefficients, strict=True))
        found.append(Tendon(coefficients @ kinematics.state.qpos[model.jnt_qposadr[joints]], jacobian, []))
    return found
