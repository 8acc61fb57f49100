"""The fields of `MjData` that a task may read, with MuJoCo's meanings.

As after `mj_step`, they are those of the last evaluation of the dynamics: a time step behind qpos and qvel.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from es_mpi.physics.collision.unrolled import UnrolledContact
from es_mpi.physics.contact_list import Contact, unit_wrenches
from es_mpi.physics.forward import Forward
from es_mpi.physics.inertia import body_inertia, net_wrench
from es_mpi.physics.passive import applied_wrenches
from es_mpi.physics.spatial import TINY, accumulate, choose, motion_at, wrench_at, zeros
from es_mpi.physics.transmissions import TENDON
from es_mpi.simd.flow import Array, array, counting, variables, when
from es_mpi.simd.functions import maximum
from es_mpi.simd.indexing import Rows, Table
from es_mpi.simd.program import Scalar

DERIVED = (
    *("xpos", "xmat", "xquat", "xipos", "ximat", "geom_xpos", "geom_xmat", "site_xpos", "site_xmat"),
    *("subtree_com", "cinert", "cvel", "cfrc_ext", "qacc", "ten_length", "ten_velocity"),
    *("actuator_length", "actuator_velocity", "actuator_force", "act_dot"),
    *("qfrc_actuator", "qfrc_bias", "qfrc_passive", "qfrc_constraint"),
)
"""The attributes of `Fields`."""


def _as_wrench(force: Array) -> Array:
    return np.concatenate([force, zeros(6 - len(force))])


class Fields:
    """A field is computed where it is first read, so make a `Fields` within the branch that reads it."""

    def __init__(self, forward: Forward, is_pushed: Scalar) -> None:
        self.forward, self.kinematics, self.model = forward, forward.kinematics, forward.kinematics.model
        self.qacc, self.qfrc_bias, self.qfrc_passive = forward.qacc, forward.bias, forward.passive.force
        actuation, self._is_pushed = forward.actuation, is_pushed
        self.actuator_length = array([each.length for each in actuation.transmissions])
        self.actuator_velocity, self.actuator_force = actuation.velocity, actuation.force
        self.qfrc_actuator, self.act_dot = actuation.joint_force, actuation.act_dot
        self.ten_length = array([each.length for each in forward.tendons])
        self.ten_velocity = array([each.jacobian.dot(self.kinematics.state.qvel) for each in forward.tendons])
        self.xquat, self.bodies = self.kinematics.quaternion, range(self.model.nbody)

    @cached_property
    def xpos(self) -> Array:
        return array([self.kinematics.pose_about(body, zeros(3)).position for body in self.bodies])

    @cached_property
    def xmat(self) -> Array:
        return array([pose.rotation for pose in self.kinematics.pose])

    @cached_property
    def _centres(self) -> Array:
        return array([self.kinematics.inertial_pose(body).position for body in self.bodies])

    @cached_property
    def xipos(self) -> Array:
        return self._centres + array(self.kinematics.origin)

    @cached_property
    def ximat(self) -> Array:
        return array([self.kinematics.inertial_pose(body).rotation for body in self.bodies])

    @cached_property
    def geom_xpos(self) -> Array:
        return array([self.kinematics.geom_pose(geom, zeros(3)).position for geom in range(self.model.ngeom)])

    @cached_property
    def geom_xmat(self) -> Array:
        return array([self.kinematics.geom_pose(geom, zeros(3)).rotation for geom in range(self.model.ngeom)])

    @cached_property
    def site_xpos(self) -> Array:
        return array([self.kinematics.site_pose(site, zeros(3)).position for site in range(self.model.nsite)])

    @cached_property
    def site_xmat(self) -> Array:
        return array([self.kinematics.site_pose(site, zeros(3)).rotation for site in range(self.model.nsite)])

    def subtree(self, root: int) -> list[int]:
        members = [root]
        for body in self.bodies[root + 1 :]:
            if self.model.body_parentid[body] in members:
                members.append(body)
        return members

    @cached_property
    def subtree_centres(self) -> Array:
        """Each about its body's origin."""
        model, origin, centres = self.model, self.kinematics.origin, []
        for root in self.bodies:
            members, mass = self.subtree(root), model.body_subtreemass[root]
            places = array([self._centres[body] + (origin[body] - origin[root]) for body in members])
            centre = (model.body_mass[members] @ places) * (1 / maximum(mass, TINY))
            centres.append(choose(mass < TINY, self._centres[root], centre))
        return array(centres)

    @cached_property
    def subtree_com(self) -> Array:
        return self.subtree_centres + array(self.kinematics.origin)

    def _reference_point(self, body: int) -> Array:
        """What MuJoCo's spatial fields are about: the centre of mass of all below the body's root."""
        root, origin = self.model.body_rootid[body], self.kinematics.origin
        return self.subtree_centres[root] + (origin[root] - origin[body])

    @cached_property
    def cinert(self) -> Array:
        rows = [zeros(10)]
        for body in self.bodies[1:]:
            tensor, moment, mass = body_inertia(self.kinematics, body, self._reference_point(body))
            rows.append(array([*tensor[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]], *moment, mass]))
        return array(rows)

    @cached_property
    def cvel(self) -> Array:
        return array([motion_at(self._reference_point(b), self.kinematics.velocity[b]) for b in self.bodies])

    def contact_forces(self, pairs: NDArray[Any]) -> Iterator[tuple[Contact, Array]]:
        """In branches and loops: the marked pairs' contacts, with the force and torque in their frames."""
        for each in self.forward.constraints.for_lanes():
            if isinstance(each, UnrolledContact) and pairs[each.contact.pair]:
                yield each.contact, _as_wrench(each.force(self.qacc))
        yield from self._listed_forces(pairs)

    def _listed_forces(self, pairs: NDArray[Any]) -> Iterator[tuple[Contact, Array]]:
        if (contacts := self.forward.contacts) and pairs[self.forward.scene.first_listed :].any():
            accelerations = self._contact_accelerations
            for slot in contacts.each(pairs=pairs):
                force = -slot.law.respond(contacts.residual(slot, accelerations)).gradient
                yield contacts.contact(slot), _as_wrench(force)

    @cached_property
    def _contact_accelerations(self) -> Any:
        contacts = self.forward.contacts
        assert contacts
        with when(contacts.count.get() > 0):
            return contacts.motions("bodies.acceleration", self.qacc)

    @cached_property
    def _listed_wrenches(self) -> list[Array]:
        """Of the contacts in the list: on each body, about its origin."""
        if not (contacts := self.forward.contacts):
            return [zeros(6) for _ in self.bodies]
        scene, origins = contacts.scene, self.kinematics.origin
        totals, bodies = Rows("bodies.wrench", self.model.nbody, 6), self.model.geom_bodyid[scene.pairs.geoms]
        with counting(0, self.model.nbody) as body:
            totals[body] = zeros(6)
        for contact, force in self._listed_forces(np.ones(len(bodies), bool)):
            wrench = wrench_at(-contact.point, force @ unit_wrenches(contact.frame, 6))
            for body, sign in zip(Table(bodies)[contact.pair], (-1.0, 1.0), strict=True):
                totals[body] = totals[body] + wrench * sign
        touching = bodies[scene.first_listed :]
        return [
            wrench_at(origins[b] - contacts.origin, totals[b]) if b in touching else zeros(6)
            for b in self.bodies
        ]

    @cached_property
    def qfrc_constraint(self) -> Array:
        total = variables(self.kinematics.joint_forces(self._listed_wrenches))
        for constraint in self.forward.constraints.for_lanes():
            force = constraint.force(self.qacc)
            for dof, column in zip(constraint.dofs, constraint.jacobian.T, strict=True):
                total[dof].set(accumulate(total[dof].get(), column, force))
        return total.get()

    @cached_property
    def _external_wrenches(self) -> list[Array]:
        """Of contacts, welds, pushes and tendons: on each body, about its origin."""
        model, totals = self.model, [variables(wrench) for wrench in self._listed_wrenches]
        pulls = self.forward.passive.tendon_force.copy()
        for actuator in np.flatnonzero(model.actuator_trntype == TENDON):
            pulls[model.actuator_trnid[actuator, 0]] += (
                self.actuator_force[actuator] * model.actuator_gear[actuator, 0]
            )
        for constraint in self.forward.constraints.for_lanes():
            force = constraint.force(self.qacc)
            constraint.tendons.add_to(pulls, force[0])
            for body, wrenches in constraint.wrenches:
                totals[body].set(totals[body].get() + force @ wrenches)
        for tendon, pull in zip(self.forward.tendons, pulls, strict=True):
            for body, wrench in tendon.wrenches:
                totals[body].set(totals[body].get() + wrench * pull)
        with when(self._is_pushed, rare=True):
            for total, wrench in zip(totals, applied_wrenches(self.kinematics), strict=True):
                total.set(total.get() + wrench)
        return [total.get() for total in totals]

    @cached_property
    def cfrc_ext(self) -> Array:
        wrenches = [wrench_at(self._reference_point(b), self._external_wrenches[b]) for b in self.bodies[1:]]
        return array([zeros(6), *wrenches])

    @cached_property
    def _accelerations(self) -> list[Array]:
        return self.kinematics.motions(self.qacc)

    def acceleration(self, body: int) -> Array:
        """About the body's origin, with gravity as a rise."""
        return self._accelerations[body] + self.kinematics.bias_acceleration[body]

    def wrench_from_parent(self, root: int) -> Array:
        """About the body's origin."""
        kinematics, total = self.kinematics, zeros(6)
        for body in self.subtree(root):
            needed = net_wrench(
                body_inertia(kinematics, body), kinematics.velocity[body], self.acceleration(body)
            )
            shift = kinematics.origin[root] - kinematics.origin[body]
            total = total + wrench_at(shift, needed - self._external_wrenches[body])
        return total
