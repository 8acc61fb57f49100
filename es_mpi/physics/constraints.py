"""Soft constraints: their stiffness and reference acceleration, and limits and friction loss."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import mujoco
import numpy as np

from es_mpi.core import Floats
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.laws import DryFriction, Law, Unilateral
from es_mpi.physics.linear import Row
from es_mpi.physics.model import BALL, is_enabled
from es_mpi.physics.spatial import TINY, accumulate, normalized, rotation_vector
from es_mpi.physics.tendons import Tendon
from es_mpi.simd.flow import Array, array, when
from es_mpi.simd.functions import maximum, minimum, power, where
from es_mpi.simd.program import Scalar, is_traced, is_zero

LEAST_IMPEDANCE, MOST_IMPEDANCE = 1e-4, 0.9999
SLACK = 1e15
"""The residual in a lane where the constraint does not apply. No acceleration can make it act."""


@dataclass
class Constraint:
    dofs: list[int]
    jacobian: Array
    reference: Array
    """The acceleration that it asks for: aref."""
    law: Law
    wrenches: tuple[tuple[int, Array], ...] = ()
    """Where it acts on bodies: for each, the wrench about its origin of a unit force along each row."""
    tendons: Row = field(default_factory=Row)
    """Where it acts on tendons: the force along each."""

    @classmethod
    def along(cls, row: Row, reference: Array, law: Law, **others: Any) -> "Constraint":
        return cls(sorted(row), array([[row[dof] for dof in sorted(row)]]), reference, law, **others)

    def residual(self, qacc: Array) -> Array:
        rows = zip(self.reference, self.jacobian, strict=True)
        return array([accumulate(-reference, row, qacc[self.dofs]) for reference, row in rows])

    def force(self, qacc: Array) -> Array:
        return -self.law.respond(self.residual(qacc)).gradient


@dataclass
class Group:
    """Constraints, and groups of them, that exist only while the flag holds."""

    flag: Scalar = True
    members: list["Group | Constraint"] = field(default_factory=list)
    applies: Scalar = True
    """The lanes in which they can act."""

    def for_lanes(self, lanes: Scalar = True) -> Iterator[Constraint]:
        """Each is given inside the branches that it needs. In other lanes, some may be missing."""
        with when(self.flag, rare=True), when(self.applies is True or lanes is True or self.applies & lanes):
            for member in self.members:
                yield from member.for_lanes(lanes) if isinstance(member, Group) else [member]

    def everything(self) -> list[Constraint]:
        """With no branches, so that only their constants may be read."""
        return [
            each for one in self.members for each in (one.everything() if isinstance(one, Group) else [one])
        ]


class Softness(NamedTuple):
    stiffness: Scalar
    """D = 1 / R."""
    spring: Scalar
    damping: Scalar

    def reference(self, velocity: Array, applies: Scalar) -> Array:
        """The spring acts along the first row alone."""
        damped = velocity * -self.damping
        return array([where(applies, damped[0] + self.spring, -SLACK), *damped[1:]])


def compliance(source: mujoco.MjModel, solref: Any, solimp: Any) -> Floats:
    """The constants of `softness`."""
    low, high, middle = np.clip(np.array(solimp, float)[[0, 1, 3]], LEAST_IMPEDANCE, MOST_IMPEDANCE)
    width, exponent = solimp[2], max(1.0, solimp[4])
    first, second = solref if (solref[0] > 0) == (solref[1] > 0) else (0.02, 1.0)  # MuJoCo's default
    spring, damping = -first / high**2, -second / high
    if first > 0:
        time_constant = max(first, 2 * source.opt.timestep * is_enabled(source, "REFSAFE"))
        spring, damping = 1 / max(TINY, (high * time_constant * second) ** 2), 2 / (high * time_constant)
    if width <= TINY:
        low, high, width = (low + high) / 2, (low + high) / 2, 1.0
    scales = middle ** (1 - exponent), (1 - middle) ** (1 - exponent)
    return np.array([low, high - low, middle, 1 / width, exponent, *scales, spring, damping])


def softness(violation: Scalar, compliance: Any, weight: Scalar, size: Scalar = None) -> Softness:
    """`violation` is the distance less the margin, and `size` that of all rows together where they share
    their impedance. `weight` is the inverse mass that it feels."""
    low, rise, middle, per_width, exponent, below, above, spring, damping = array(compliance)
    x = minimum((abs(violation) if size is None else size) * per_width, 1.0)
    impedance = low + rise * where(
        x <= middle, power(x, exponent) * below, 1 - power(1 - x, exponent) * above
    )
    stiffness = impedance / maximum((1 - impedance) * weight, TINY)
    return Softness(stiffness, impedance * violation * -spring, damping)


class _Coordinate(NamedTuple):
    """A joint or a tendon."""

    jacobian: Row
    weight: Scalar
    tendon: Row


def _limit(
    kinematics: Kinematics, along: _Coordinate, position: Scalar, bounds: Array, margin: float, curve: Floats
) -> Iterator[Constraint]:
    above, below = position - bounds[0], bounds[1] - position
    sides = [(minimum(above, below), where(below < above, -1.0, 1.0))]
    if is_traced(span := bounds[1] - bounds[0]) or span < 2 * margin:  # both ends can act at once
        sides = [(above, 1.0), (below, -1.0)]
    for distance, sign in sides:
        row, soft = Row().plus(along.jacobian, sign), softness(distance - margin, curve, along.weight)
        reference = soft.reference(array([row.dot(kinematics.state.qvel)]), distance < margin)
        yield Constraint.along(
            row, reference, Unilateral(soft.stiffness), tendons=Row().plus(along.tendon, sign)
        )


def _friction(kinematics: Kinematics, along: _Coordinate, loss: Scalar, curve: Floats) -> Constraint:
    soft = softness(0.0, curve, along.weight)
    reference = soft.reference(array([along.jacobian.dot(kinematics.state.qvel)]), True)
    return Constraint.along(
        along.jacobian, reference, DryFriction(soft.stiffness, loss), tendons=along.tendon
    )


def limits_and_friction(kinematics: Kinematics, tendons: list[Tendon]) -> Iterator[Constraint]:
    """They cost less to compute than to skip."""
    model, source, qpos = kinematics.model, kinematics.model.source, kinematics.state.qpos
    dofs = [_Coordinate(Row({dof: 1.0}), weight, Row()) for dof, weight in enumerate(model.dof_invweight0)]
    cords = [
        _Coordinate(each.jacobian, model.tendon_invweight0[k], Row({k: 1.0}))
        for k, each in enumerate(tendons)
    ]
    for joint in np.flatnonzero(model.jnt_limited).tolist() if model.has("CONSTRAINT", "LIMIT") else ():
        along, position, bounds = (
            dofs[model.jnt_dofadr[joint]],
            qpos[model.jnt_qposadr[joint]],
            model.jnt_range[joint],
        )
        if model.jnt_type[joint] == BALL:
            axis, position = normalized(rotation_vector(normalized(qpos[model.rotation_address(joint)])[0]))
            along = along._replace(jacobian=Row(zip(model.dofs(joint), axis, strict=True)))
            bounds = array([-SLACK, maximum(*bounds)])
        curve = compliance(source, source.jnt_solref[joint], source.jnt_solimp[joint])
        yield from _limit(kinematics, along, position, bounds, model.jnt_margin[joint], curve)
    for k in np.flatnonzero(model.tendon_limited).tolist() if model.has("CONSTRAINT", "LIMIT") else ():
        curve = compliance(source, source.tendon_solref_lim[k], source.tendon_solimp_lim[k])
        yield from _limit(
            kinematics, cords[k], tendons[k].length, model.tendon_range[k], model.tendon_margin[k], curve
        )
    for coordinates, losses, solref, solimp in (
        (dofs, model.dof_frictionloss, source.dof_solref, source.dof_solimp),
        (cords, model.tendon_frictionloss, source.tendon_solref_fri, source.tendon_solimp_fri),
    ):
        for k, loss in enumerate(losses if model.has("CONSTRAINT", "FRICTIONLOSS") else ()):
            if not is_zero(loss):
                yield _friction(kinematics, coordinates[k], loss, compliance(source, solref[k], solimp[k]))
