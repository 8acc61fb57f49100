"""What force a soft constraint answers with.

Its residual u = J·qacc − aref has a convex cost. A law gives that cost's gradient, which is minus the force,
and its Hessian. Both are linear in u within a zone, except on the side of an elliptic cone.
"""

import math
from typing import NamedTuple, Protocol

import mujoco
import numpy as np

from es_mpi.physics.spatial import TINY, choose, zeros
from es_mpi.simd.flow import Array, array
from es_mpi.simd.functions import clip, maximum, negation, sqrt, where
from es_mpi.simd.program import Scalar


class Response(NamedTuple):
    gradient: Array
    hessian: Array
    zone: list[Scalar]
    """Masks that tell the zones apart."""
    curved: Scalar = False


class Law(Protocol):
    def respond(self, residual: Array) -> Response: ...


class Bilateral(NamedTuple):
    """An equality."""

    stiffness: Scalar

    def respond(self, residual: Array) -> Response:
        return Response(residual * self.stiffness, array([[self.stiffness]]), [])


class Unilateral(NamedTuple):
    """A limit, or a contact without friction."""

    stiffness: Scalar

    def respond(self, residual: Array) -> Response:
        active = residual[0] < 0
        weight = where(active, self.stiffness, 0.0)
        return Response(residual * weight, array([[weight]]), [active])


class DryFriction(NamedTuple):
    stiffness: Scalar
    loss: Scalar

    def respond(self, residual: Array) -> Response:
        pull = residual[0] * self.stiffness
        hessian = array([[where(abs(pull) < self.loss, self.stiffness, 0.0)]])
        return Response(
            array([clip(pull, -self.loss, self.loss)]), hessian, [pull < self.loss, pull > -self.loss]
        )


class Pyramid(NamedTuple):
    """Two unilateral edges for each direction of friction."""

    stiffness: Scalar
    friction: Array

    def respond(self, residual: Array) -> Response:
        gradient, hessian, zone = zeros(len(residual)), zeros(len(residual), len(residual)), []
        for k, friction in enumerate(self.friction, start=1):
            edges = residual[0] + friction * residual[k], residual[0] - friction * residual[k]
            zone += [edge < 0 for edge in edges]
            plus, minus = (where(edge < 0, self.stiffness, 0.0) for edge in edges)
            gradient[0] = gradient[0] + plus * edges[0] + minus * edges[1]
            gradient[k] = friction * (plus * edges[0] - minus * edges[1])
            hessian[0, 0] = hessian[0, 0] + (plus + minus)
            hessian[0, k] = hessian[k, 0] = friction * (plus - minus)
            hessian[k, k] = friction * friction * (plus + minus)
        return Response(gradient, hessian, zone)


class Cone(NamedTuple):
    """An elliptic cone. The contact is open, sticks, or slides on the cone's side."""

    stiffness: Scalar
    """Along the normal."""
    friction: Array
    mu: Scalar
    """The friction of the regularized cone."""

    def respond(self, residual: Array) -> Response:
        mu, squares = self.mu, self.friction * self.friction
        normal, weighted = residual[0] * mu, residual[1:] * squares
        tangent = sqrt(weighted @ residual[1:])
        closed, sticks = normal < mu * tangent, mu * normal + tangent < 0
        slides = closed & negation(sticks)

        stuck = array([1.0, *squares * (1 / (mu * mu))]) * where(sticks, self.stiffness, 0.0)
        stiffness = where(slides, self.stiffness / (mu * mu * (1 + mu * mu)), 0.0)
        depth, inverse = where(slides, normal - mu * tangent, 0.0), 1 / maximum(tangent, TINY)
        direction = weighted * inverse
        slope, bend = array([mu, *direction * -mu]), stiffness * depth * mu * inverse
        hessian = np.diag(stuck) + np.outer(slope * stiffness, slope)
        hessian[1:, 1:] += np.outer(direction * bend, direction) - np.diag(squares * bend)
        gradient = choose(sticks, stuck * residual, slope * (stiffness * depth))
        return Response(gradient, hessian, [closed, sticks], slides)


def along_a_line(law: Law, residual: Array, change: Array) -> tuple[Scalar, Scalar]:
    """The cost's slope and curvature in that direction."""
    if not isinstance(law, Cone):
        response = law.respond(residual)
        return response.gradient @ change, response.hessian @ change @ change
    mu, weighted = law.mu, change[1:] * (law.friction * law.friction)
    normal, tangent = residual[0] * mu, sqrt(residual[1:] * (law.friction * law.friction) @ residual[1:])
    closed, sticks = normal < mu * tangent, mu * normal + tangent < 0
    inverse, mixed, square = 1 / maximum(tangent, TINY), weighted @ residual[1:], weighted @ change[1:]
    depth, deepening = normal - mu * tangent, mu * (change[0] - mixed * inverse)
    bend = depth * mu * inverse * (square - mixed * mixed * inverse * inverse)
    stuck, sliding = law.stiffness / (mu * mu), where(closed, law.stiffness / (mu * mu * (1 + mu * mu)), 0.0)
    return (
        where(
            sticks, stuck * (mu * normal * change[0] + mixed), sliding * where(closed, depth, 0.0) * deepening
        ),
        where(
            sticks,
            stuck * (mu * mu * change[0] * change[0] + square),
            where(closed, sliding * (deepening * deepening - bend), 0.0),
        ),
    )


def is_elliptic(source: mujoco.MjModel) -> bool:
    return bool(source.opt.cone == int(mujoco.mjtCone.mjCONE_ELLIPTIC))


def contact_law(source: mujoco.MjModel, stiffness: Scalar, friction: Array) -> Law:
    """`friction` has an entry for each row but the normal."""
    if not len(friction):
        return Unilateral(stiffness)
    mu = friction[0] / math.sqrt(source.opt.impratio)
    if is_elliptic(source):
        return Cone(stiffness, friction, mu)
    return Pyramid(stiffness / (2 * mu * mu * (1 + friction[0] * friction[0])), friction)
