"""The contacts that loops find, in slots. A slot is one pair's in every lane, and may be empty in some.

Slots keep the order of their pairs, and an empty one adds exact zeros to every sum. So a lane's result does
not depend on which slots its neighbours have opened.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from es_mpi.physics.collision.scene import Scene
from es_mpi.physics.collision.shapes import Touch
from es_mpi.physics.constraints import softness
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.laws import Law, contact_law
from es_mpi.physics.spatial import choose, motion_at, zeros
from es_mpi.simd.flow import Array, counting, variable, when
from es_mpi.simd.indexing import LaneTable, Records, Rows, Table
from es_mpi.simd.operations import INDEX
from es_mpi.simd.program import Scalar

MOST_CONTACTS = 256
"""At once in one episode. With more it fails, as it does in MuJoCo once its memory is full."""
MOST_SLOTS = 16 * MOST_CONTACTS
"""No vector has more lanes."""


class Contact(NamedTuple):
    """As sensors see it."""

    pair: Scalar
    present: Scalar
    distance: Scalar
    point: Array
    origin: Array
    """What the point is relative to."""
    frame: Array
    """Its rows: the normal, from the pair's first geom to the second, and two tangents."""
    velocity: Array
    """Of the second geom against the first, along the rows of the constraint."""


class Slot(NamedTuple):
    """As the solver sees it: between a body that moves, and another or the world."""

    index: Scalar
    body: Scalar
    other: Scalar
    """Rows of `ContactList.bodies`."""
    frame: Array
    """Its normal points towards `body`."""
    levers: Array
    """From the position of each to the contact."""
    law: Law
    dimension: int

    def along_rows(self, motions: LaneTable) -> Array:
        """J · v, given each body's motion about its own position."""
        motion = motion_at(self.levers[0], motions[self.body]) - motion_at(
            self.levers[1], motions[self.other]
        )
        return unit_wrenches(self.frame, self.dimension) @ motion


def unit_wrenches(frame: Array, dimension: int) -> Array:
    """Of a contact's rows, about its point: three forces, then three torques."""
    return np.block([[zeros(3, 3), frame], [frame, zeros(3, 3)]])[:dimension]


class ContactList:
    def __init__(self, scene: Scene, kinematics: Kinematics) -> None:
        self.scene, self.kinematics, model = scene, kinematics, scene.model
        carriers = scene.carrier[scene.pairs.geoms]
        carriers[: scene.first_listed] = carriers[-1]  # what all looped pairs share then folds
        bodies, rows = np.unique([0, *np.sort(carriers).ravel()], return_inverse=True)
        self.bodies: list[int] = bodies.tolist()
        """The carriers that can touch, the world first."""
        self.ends = rows[1:].reshape(-1, 2)[:, ::-1]
        """Of each pair: `Slot.body` and `Slot.other`."""
        self._towards_body = Table(np.where(carriers[:, 1] > carriers[:, 0], 1.0, -1.0))
        self._dimensions = sorted(set(scene.pairs.dimension[scene.first_listed :].tolist()))
        largest = max(self.bodies[1:], key=lambda body: model.tree_dofnum[model.body_treeid[body]])
        self.origin = kinematics.origin[largest]
        """Positions are relative to it, so that float32 loses no digits as a robot walks away."""
        self.count, self.in_lane = variable(0, INDEX), variable(0.0)
        self.pairs = Rows("slots.pair", MOST_SLOTS, uniform=True)
        by_row = dict.fromkeys(("reference", "residual", "change"), self._dimensions[-1])
        self.slots = Records(
            "slots",
            MOST_SLOTS,
            present=1,
            levers=6,
            frame=9,
            stiffness=1,
            friction=5,
            **by_row,
            distance=1,
            point=3,
        )

    def append(self, pair: Scalar, touch: Touch, present: Scalar) -> None:
        with when(present):
            self.in_lane.add(present)
            with when(present := present & (self.in_lane.get() <= MOST_CONTACTS)):
                (point, frame), slot = touch.locate(), self.count.get()
                kept = choose(
                    present,
                    [1.0, touch.distance, *point, *frame.ravel() * self._towards_body[pair]],
                    zeros(14),
                )
                self.slots.write(slot, present=kept[:1], distance=kept[1:2], point=kept[2:5], frame=kept[5:])
                self.pairs[slot] = pair
                self.count.add(1)

    def position(self, body: int) -> Array:
        return self.kinematics.pose_about(body, self.origin).position

    def motions(self, name: str, rates: Array) -> LaneTable:
        """Of `bodies`, each about its own position, were the degrees of freedom to move at these rates."""
        poses, motions = self.kinematics.pose, self.kinematics.motions(rates)
        return LaneTable(name, [motion_at(poses[body].position, motions[body]) for body in self.bodies])

    def _of_each_dimension(self, pair: Scalar) -> Iterator[int]:
        for dimension in self._dimensions:
            with when(len(self._dimensions) == 1 or Table(self.scene.pairs.dimension)[pair] == dimension):
                yield dimension

    def _slot(self, index: Scalar, dimension: int) -> Slot:
        pair, read = self.pairs[index][0], self.slots.read
        friction, stiffness = read(index, "friction")[: dimension - 1], read(index, "stiffness")[0]
        law = contact_law(self.scene.model.source, stiffness, friction)
        frame, levers = read(index, "frame").reshape(3, 3), read(index, "levers").reshape(2, 3)
        body, other = Table(self.ends)[pair]
        return Slot(index, body, other, frame, levers, law, dimension)

    def prepare(self) -> None:
        """Makes constraints of the slots, once all are found."""
        scene, slots = self.scene, self.slots
        with when(self.count.get() > 0):
            self.positions = LaneTable("bodies.position", [self.position(body) for body in self.bodies])
            self._velocities = self.motions("bodies.velocity", self.kinematics.state.qvel)
            with counting(0, self.count.get()) as index:
                pair, point = self.pairs[index][0], slots.read(index, "point")
                violation = slots.read(index, "distance")[0] - Table(scene.pairs.margin)[pair]
                soft = softness(violation, scene.compliance[pair], scene.weight(pair))
                levers = [point - self.positions[row] for row in Table(self.ends)[pair]]
                slots.write(index, levers=levers, stiffness=[soft.stiffness], friction=scene.friction(pair))
                velocity = self._slot(index, self._dimensions[-1]).along_rows(self._velocities)
                acts = (slots.read(index, "present")[0] > 0) & (violation < 0)
                slots.write(index, reference=soft.reference(velocity, acts))

    def each(self, lanes: Scalar = True, pairs: Scalar = None) -> Iterator[Slot]:
        """Inside a loop and its branches: the slots that are filled in any of those lanes. `pairs` marks
        those that are wanted."""
        with counting(0, self.count.get()) as index:
            pair = self.pairs[index][0]
            wanted = pairs is None or Table(1 * pairs)[pair] != 0
            with when(wanted), when(lanes is True or lanes & (self.slots.read(index, "present")[0] > 0)):
                for dimension in self._of_each_dimension(pair):
                    yield self._slot(index, dimension)

    def residual(self, slot: Slot, accelerations: LaneTable) -> Array:
        return slot.along_rows(accelerations) - self.slots.read(slot.index, "reference")[: slot.dimension]

    def contact(self, slot: Slot) -> Contact:
        pair, read = self.pairs[slot.index][0], self.slots.read
        present, distance = read(slot.index, "present")[0] > 0, read(slot.index, "distance")[0]
        frame, velocity = (
            slot.frame * self._towards_body[pair],
            slot._replace(dimension=6).along_rows(self._velocities),
        )
        return Contact(pair, present, distance, read(slot.index, "point"), self.origin, frame, velocity)
