"""The contacts of a simple robot, each with code and a Jacobian of its own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from es_mpi.physics.collision import native
from es_mpi.physics.collision.bounds import capsules_near, placed, plane_near, spheres_near
from es_mpi.physics.collision.geoms import bound_in_carrier
from es_mpi.physics.collision.scene import Scene
from es_mpi.physics.collision.shapes import COLLIDERS, Shape, Touch
from es_mpi.physics.constraints import Constraint, Group, softness
from es_mpi.physics.contact_list import Contact, ContactList, unit_wrenches
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.laws import contact_law
from es_mpi.physics.model import PLANE
from es_mpi.physics.spatial import wrench_at
from es_mpi.simd.flow import Array, any_lane, array, when
from es_mpi.simd.functions import negation
from es_mpi.simd.program import Scalar


@dataclass(kw_only=True)
class UnrolledContact(Constraint):
    contact: Contact


def _constraint(
    scene: Scene, kinematics: Kinematics, pair: int, touch: Touch, present: Scalar, origin: Array
) -> UnrolledContact:
    model, pairs, (point, frame) = scene.model, scene.pairs, touch.locate()
    first, second = bodies = model.geom_bodyid[pairs.geoms[pair]].tolist()
    wrenches = [
        array(
            [
                wrench_at(kinematics.origin[body] - origin - point, row)
                for row in unit_wrenches(frame * sign, 6)
            ]
        )
        for body, sign in zip(bodies, (-1.0, 1.0), strict=True)
    ]
    velocity = wrenches[0] @ kinematics.velocity[first] + wrenches[1] @ kinematics.velocity[second]
    contact, dimension = (
        Contact(pair, present, touch.distance, point, origin, frame, velocity),
        pairs.dimension[pair],
    )
    wrenches = [each[:dimension] for each in wrenches]
    dofs = sorted(set(model.chain[first]) ^ set(model.chain[second]))
    jacobian = array([wrenches[dof in model.chain[second]] @ kinematics.axis[dof] for dof in dofs]).T
    violation = touch.distance - float(pairs.margin[pair])
    soft = softness(violation, scene.compliance[pair], scene.weight(pair))
    reference = soft.reference(
        velocity[:dimension], present & (violation < 0) if pairs.gap[pair] else present
    )
    law = contact_law(model.source, soft.stiffness, scene.friction(pair)[: dimension - 1])
    return UnrolledContact(
        dofs, jacobian, reference, law, tuple(zip(bodies, wrenches, strict=True)), contact=contact
    )


def group_near(scene: Scene, kinematics: Kinematics, group: range) -> tuple[Scalar, Array]:
    """Whether its bounds meet, with the origin of a moving side."""
    sides, reach = scene.sides(group), float(scene.reach[group].max())
    bodies = [scene.carrier[side[0]] for side in sides]
    origin = kinematics.origin[max(bodies)]
    a, b = (
        placed(
            bound_in_carrier(scene.model, kinematics.state, np.array(side)),
            kinematics.pose_about(body, origin),
        )
        for side, body in zip(sides, bodies, strict=True)
    )
    # For a pair or two, testing capsules would cost as much as testing the pairs themselves.
    test = capsules_near if len(group) > 2 or scene.looped else spheres_near
    return (plane_near if scene.types[group.start, 0] == PLANE else test)(a, b, reach), origin


def _shapes(scene: Scene, kinematics: Kinematics, pair: int, origin: Array) -> list[Shape]:
    model = scene.model
    return [
        Shape(model.geom_type[geom], model.geom_size[geom], kinematics.geom_pose(geom, origin))
        for geom in scene.pairs.geoms[pair]
    ]


def _pair_contacts(
    scene: Scene, kinematics: Kinematics, pair: int, origin: Array, near: Scalar, contacts: ContactList | None
) -> Iterator[Group]:
    reach, (first, second) = float(scene.reach[pair]), _shapes(scene, kinematics, pair, origin)
    for touch in COLLIDERS[first.kind, second.kind](first, second):
        present = (touch.distance < reach) & near
        with when(flag := any_lane(present), rare=True):
            sure = present & negation(touch.is_unsure)
            constraint = _constraint(scene, kinematics, pair, touch, sure, origin)
            if contacts and touch.is_unsure is not False:
                with when(unsure := present & touch.is_unsure, rare=True):
                    shapes = _shapes(scene, kinematics, pair, contacts.origin)
                    for found in native.collide(scene.pairs.geoms[pair], 0, shapes, reach, unsure):
                        contacts.append(pair, found, found.distance <= reach)
        yield Group(flag, [constraint], present)


def unrolled_contacts(
    scene: Scene, kinematics: Kinematics, busy: Scalar, contacts: ContactList | None
) -> list[Group]:
    groups = []
    for pairs in scene.unrolled:
        near, origin = group_near(scene, kinematics, pairs)
        groups.append(group := Group(any_lane(near := near & busy)))
        with when(group.flag, rare=True):
            for pair in pairs:
                group.members += _pair_contacts(scene, kinematics, pair, origin, near, contacts)
    return groups
