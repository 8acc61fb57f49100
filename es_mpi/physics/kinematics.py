"""Where each body is and how it moves.

A moving body's position and spatial quantities are about the origin of its tree, which travels with the
tree's root. So float32 loses no digits as a robot walks away.
"""

from typing import NamedTuple

import numpy as np

from es_mpi.physics.model import BALL, FREE, HINGE, SLIDE, Model
from es_mpi.physics.spatial import (
    IDENTITY,
    cross,
    cross_motion,
    normalized,
    quaternion_about,
    quaternion_product,
    rotation_about,
    rotation_matrix,
    snapped,
    zeros,
)
from es_mpi.physics.state import State
from es_mpi.simd.flow import Array, array


class Pose(NamedTuple):
    position: Array
    rotation: Array

    def moved(self, offset: Array, quaternion: Array) -> "Pose":
        rotation = snapped(self.rotation @ rotation_matrix(quaternion))
        return Pose(self.position + self.rotation @ snapped(offset), rotation)


def mocap_pose(state: State, mocap: int) -> Pose:
    return Pose(state.mocap_pos[mocap], rotation_matrix(normalized(state.mocap_quat[mocap])[0]))


class Kinematics:
    def __init__(self, model: Model, state: State) -> None:
        self.model, self.state = model, state
        self.origin = [zeros(3)]
        self.pose = [Pose(zeros(3), IDENTITY)]
        self.velocity = [zeros(6)]
        self.bias_acceleration = [np.concatenate([zeros(3), -model.gravity])]
        """Each body's, were qacc zero. Gravity counts as the world's rising."""
        self.axis: list[Array] = []
        """The motion of each degree of freedom at unit speed."""
        self._anchor: dict[int, Array] = {}
        """What each one that turns, turns about."""
        for body in range(1, model.nbody):
            self._place(body)
            self._move(body)
        self.quaternion = self._quaternions()

    def _place(self, body: int) -> None:
        model, qpos, parent = self.model, self.state.qpos, self.model.body_parentid[body]
        origin = self.origin[parent]
        position, rotation = self.pose[parent].moved(model.body_pos[body], model.body_quat[body])
        if (mocap := model.body_mocapid[body]) >= 0:
            position, rotation = mocap_pose(self.state, mocap)
        carries_origin = bool(model.chain[body]) and not model.chain[parent]
        if carries_origin:
            origin, position = position, zeros(3)
        for joint in model.joints(body):
            kind, address = model.jnt_type[joint], model.jnt_qposadr[joint]
            local_axis, offset = snapped(model.jnt_axis[joint]), snapped(model.jnt_pos[joint])
            if kind == SLIDE:
                axis = rotation @ local_axis
                self.axis.append(np.concatenate([zeros(3), axis]))
                travel = axis * (qpos[address] - model.qpos0[address])
                origin, position = (
                    (origin + travel, position) if carries_origin else (origin, position + travel)
                )
                continue
            if kind == FREE:
                origin, rotation, offset = qpos[address : address + 3], IDENTITY, zeros(3)
                self.axis += [np.concatenate([zeros(3), axis]) for axis in IDENTITY]
            carries_origin, anchor = False, position + rotation @ offset
            if kind == HINGE:
                axes = [rotation @ local_axis]
                rotation = rotation @ rotation_about(local_axis, qpos[address] - model.qpos0[address])
            else:
                rotation = rotation @ rotation_matrix(normalized(qpos[model.rotation_address(joint)])[0])
                axes = list(rotation.T)
            self._anchor |= dict.fromkeys(model.dofs(joint)[-len(axes) :], anchor)
            self.axis += [np.concatenate([axis, cross(anchor, axis)]) for axis in axes]
            position = anchor - rotation @ offset
        self.origin.append(origin)
        self.pose.append(Pose(position, rotation))

    def _move(self, body: int) -> None:
        model, parent = self.model, self.model.body_parentid[body]
        velocity, acceleration = self.velocity[parent], self.bias_acceleration[parent]
        for joint in model.joints(body):
            dofs = model.dofs(joint)
            for together in (dofs[:3], dofs[3:]) if model.jnt_type[joint] in (FREE, BALL) else (dofs,):
                relative = sum((self.axis[dof] * self.state.qvel[dof] for dof in together), zeros(6))
                acceleration = acceleration + cross_motion(velocity, relative)
                velocity = velocity + relative
        self.velocity.append(velocity)
        self.bias_acceleration.append(acceleration)

    def _quaternions(self) -> Array:
        model, qpos, quaternions = self.model, self.state.qpos, [array([1.0, 0.0, 0.0, 0.0])]
        for body in range(1, model.nbody):
            quaternion = quaternion_product(quaternions[model.body_parentid[body]], model.body_quat[body])
            if (mocap := model.body_mocapid[body]) >= 0:
                quaternion = normalized(self.state.mocap_quat[mocap])[0]
            for joint in model.joints(body):
                kind, address = model.jnt_type[joint], model.jnt_qposadr[joint]
                if kind == HINGE:
                    turn = quaternion_about(model.jnt_axis[joint], qpos[address] - model.qpos0[address])
                    quaternion = quaternion_product(quaternion, turn)
                elif kind in (FREE, BALL):
                    turn = normalized(qpos[model.rotation_address(joint)])[0]
                    quaternion = turn if kind == FREE else quaternion_product(quaternion, turn)
            quaternions.append(quaternion)
        return array(quaternions)

    def axis_about(self, dof: int, point: Array) -> Array:
        turn = self.axis[dof][:3]
        return (
            np.concatenate([turn, cross(self._anchor[dof] - point, turn)])
            if dof in self._anchor
            else self.axis[dof]
        )

    def motions(self, rates: Array) -> list[Array]:
        """Of every body, were the degrees of freedom to move at these rates."""
        model, motions = self.model, [zeros(6)]
        for body, parent in enumerate(model.body_parentid[1:], start=1):
            own = model.chain[body][len(model.chain[parent]) :]
            motions.append(sum((self.axis[dof] * rates[dof] for dof in own), motions[parent]))
        return motions

    def joint_forces(self, wrenches: list[Array]) -> Array:
        """Of a wrench on every body, about its origin."""
        model, totals, force = self.model, list(wrenches), zeros(self.model.nv)
        for body in reversed(range(1, model.nbody)):
            parent = model.body_parentid[body]
            totals[parent] = totals[parent] + totals[body]
            for dof in model.chain[body][len(model.chain[parent]) :]:
                force[dof] = self.axis[dof] @ totals[body]
        return force

    def inertial_pose(self, body: int) -> Pose:
        return self.pose[body].moved(self.model.body_ipos[body], self.model.body_iquat[body])

    def pose_about(self, body: int, origin: Array) -> Pose:
        return Pose(self.pose[body].position + (self.origin[body] - origin), self.pose[body].rotation)

    def geom_pose(self, geom: int, origin: Array) -> Pose:
        model = self.model
        return self.pose_about(model.geom_bodyid[geom], origin).moved(
            model.geom_pos[geom], model.geom_quat[geom]
        )

    def site_pose(self, site: int, origin: Array) -> Pose:
        model = self.model
        return self.pose_about(model.site_bodyid[site], origin).moved(
            model.site_pos[site], model.site_quat[site]
        )
