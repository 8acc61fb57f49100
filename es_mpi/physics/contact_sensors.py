"""Sensors that read the contacts: `touch` and `contact`."""

import math
from functools import reduce
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from es_mpi.physics.collision.pairs import Pairs, contact_pairs
from es_mpi.physics.collision.shapes import Capsule, closest_points
from es_mpi.physics.fields import Fields
from es_mpi.physics.model import BOX, CAPSULE, CYLINDER, ELLIPSOID, SPHERE
from es_mpi.physics.spatial import IDENTITY, TINY, choose, cross, normalized, zeros
from es_mpi.simd.flow import Array, array, variable, variables
from es_mpi.simd.functions import all_of, clip, maximum, minimum, sqrt, where
from es_mpi.simd.indexing import Table
from es_mpi.simd.program import Scalar

Objects = mujoco.mjtObj
ZONES = (SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX)
FIRST_FOUND, LEAST_DISTANCE, MOST_FORCE, NET_FORCE = range(4)
_PARTS = dict(
    zip(
        ("found", "force", "torque", "dist", "pos", "normal", "tangent", "linvel", "angvel"),
        (1, 3, 3, 1, 3, 3, 3, 3, 3),
        strict=True,
    )
)


def _ray_hits(kind: int, size: Array, start: Array, direction: Array) -> Scalar:
    """A shape at the origin."""
    if kind in (BOX, CYLINDER):
        flat = slice(0, 3) if kind == BOX else slice(2, 3)
        inverse = array([1 / where(abs(x) < TINY, TINY, x) for x in direction[flat]])
        middle, half = -start[flat] * inverse, (size if kind == BOX else size[1:2]) * abs(inverse)
        enters, leaves = reduce(maximum, middle - half, 0.0), reduce(minimum, middle + half)
        if kind == BOX:
            return enters <= leaves
        along = clip(
            -(start[:2] @ direction[:2]) / maximum(direction[:2] @ direction[:2], TINY), enters, leaves
        )
        nearest = start[:2] + direction[:2] * along
        return (enters <= leaves) & (nearest @ nearest <= size[0] * size[0])
    if kind == ELLIPSOID:
        start, direction, size = start / size, normalized(direction / size)[0], array([1.0])
    reach = 4 * max(size) + abs(start).sum()
    zone = Capsule(zeros(3), IDENTITY[2], size[1] if kind == CAPSULE else 0.0, size[0])
    ray = Capsule(start + direction * reach, direction, reach, 0.0)
    between = closest_points(zone, ray)[1]
    return between @ between <= zone.radius**2


def _is_inside(kind: int, size: Array, point: Array) -> Scalar:
    if kind == BOX:
        return all_of(abs(x) <= half for x, half in zip(point, size, strict=True))
    if kind == CYLINDER:
        return (abs(point[2]) <= size[1]) & (point[:2] @ point[:2] < size[0] * size[0])
    if kind == CAPSULE:
        point = point - IDENTITY[2] * clip(point[2], -size[1], size[1])
    scaled = point / (size if kind == ELLIPSOID else size[0])
    return scaled @ scaled < 1


def touch(fields: Fields, sensor: int) -> Array:
    """The normal forces on the site's body whose line, from the contact outward, meets the site."""
    model, total, site = fields.model, variable(0.0), fields.model.sensor_objid[sensor]
    is_own = model.geom_bodyid[fields.forward.scene.pairs.geoms] == model.site_bodyid[site]
    for contact, force in fields.contact_forces(is_own.any(axis=1)):
        zone = fields.kinematics.site_pose(site, contact.origin)
        outward = contact.frame[0] * Table(np.where(is_own[:, 0], 1.0, -1.0))[contact.pair]
        ray = (contact.point - zone.position) @ zone.rotation, outward @ zone.rotation
        total.add(where(_ray_hits(model.site_type[site], model.site_size[site], *ray), force[0], 0.0))
    return array([total.get()])


def _directions(source: mujoco.MjModel, pairs: Pairs, sensor: int) -> NDArray[Any]:
    """For each pair: 1 if the sensor matches it as it is, −1 if the other way round, and else 0."""
    bodies = source.geom_bodyid[pairs.geoms]

    def matches(kind: int, index: int) -> NDArray[Any]:
        if kind == Objects.mjOBJ_XBODY:
            below = np.arange(source.nbody) == index
            for body in range(index + 1, source.nbody):
                below[body] = below[source.body_parentid[body]]
            return below[bodies]
        named = {int(Objects.mjOBJ_GEOM): pairs.geoms, int(Objects.mjOBJ_BODY): bodies}
        return named[kind] == index if kind in named else np.ones(bodies.shape, bool)

    first = matches(int(source.sensor_objtype[sensor]), source.sensor_objid[sensor])
    second = matches(int(source.sensor_reftype[sensor]), source.sensor_refid[sensor])
    return np.select([first[:, 0] & second[:, 1], first[:, 1] & second[:, 0]], [1.0, -1.0], 0.0)


def has_an_order(source: mujoco.MjModel, sensor: int) -> bool:
    """Without a reduction, MuJoCo promises none. That matters only to data of several contacts."""
    parts, reduction = source.sensor_intprm[sensor, :2]
    if reduction != FIRST_FOUND or parts == 1:
        return True
    pairs = contact_pairs(source)
    matched = pairs.geoms[_directions(source, pairs, sensor) != 0]
    return bool(sum(mujoco.mj_maxContact(source, *geoms, -1) for geoms in matched) <= 1)


def contact(fields: Fields, sensor: int) -> Array:
    model = fields.model
    spec, reduction = model.sensor_intprm[sensor, :2].tolist()
    names = [name for bit, name in enumerate(_PARTS) if spec >> bit & 1]
    width = sum(_PARTS[name] for name in names)
    directions = _directions(model.source, fields.forward.scene.pairs, sensor)
    found, origin = variable(0.0), fields.kinematics.origin[-1]
    # Each row begins with what it is sorted by.
    kept = [variables([math.inf, *zeros(width)]) for _ in range(model.sensor_dim[sensor] // width)]
    weight, centre, net = variable(0.0), variables(zeros(3)), variables(zeros(6))

    for each, wrench in fields.contact_forces(directions != 0):
        present, sign, point = each.present, Table(directions)[each.pair], each.point + (each.origin - origin)
        if model.sensor_objtype[sensor] == Objects.mjOBJ_SITE:
            site = model.sensor_objid[sensor]
            zone = fields.kinematics.site_pose(site, origin)
            present &= _is_inside(
                model.site_type[site], model.site_size[site], (point - zone.position) @ zone.rotation
            )
        found.add(present)
        if reduction == NET_FORCE:
            force, torque = (
                choose(present, part @ each.frame * sign, zeros(3)) for part in wrench.reshape(2, 3)
            )
            size, point = sqrt(force @ force), choose(present, point, zeros(3))
            weight.add(size)
            centre.set(centre.get() + point * size)
            net.set(net.get() + np.concatenate([force, torque + cross(point, force)]))
            continue
        vectors = (*wrench.reshape(2, 3), *each.velocity.reshape(2, 3))
        parts = dict(
            zip(
                ("force", "torque", "linvel", "angvel"),
                (v * array([1.0, 1.0, sign]) for v in vectors),
                strict=True,
            )
        )
        parts |= {"found": zeros(1), "dist": array([each.distance]), "pos": each.point + each.origin}
        parts |= {"normal": each.frame[0] * sign, "tangent": each.frame[1] * sign}
        rank = {LEAST_DISTANCE: each.distance, MOST_FORCE: -(wrench[:3] @ wrench[:3])}.get(reduction, 0.0)
        row = array([where(present, rank, math.inf), *np.concatenate([parts[name] for name in names])])
        for cells in kept:  # an insertion sort
            other = cells.get()
            precedes = row[0] < other[0]
            cells.set(choose(precedes, row, other))
            row = choose(precedes, other, row)

    rows = array([cells.get()[1:] for cells in kept])
    if reduction == NET_FORCE:
        point, (force, torque) = centre.get() * (1 / maximum(weight.get(), TINY)), net.get().reshape(2, 3)
        parts = {
            "force": force,
            "torque": torque - cross(point, force),
            "normal": IDENTITY[0],
            "tangent": IDENTITY[1],
        }
        parts["pos"] = choose(weight.get() > 0, point + origin, zeros(3))
        rows[0] = choose(
            found.get() > 0,
            np.concatenate([parts.get(name, zeros(_PARTS[name])) for name in names]),
            zeros(width),
        )
    if "found" in names:
        rows[:, 0] = [where(found.get() > k, found.get(), 0.0) for k in range(len(rows))]
    return rows.ravel()
