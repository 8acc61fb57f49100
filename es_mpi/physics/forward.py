"""Forward dynamics: from a state to its acceleration, as `mj_forward`."""

from typing import NamedTuple

from es_mpi.physics.actuation import Actuation, actuate
from es_mpi.physics.collision.detection import find_contacts
from es_mpi.physics.collision.scene import Scene
from es_mpi.physics.constraints import Group, limits_and_friction
from es_mpi.physics.contact_list import ContactList
from es_mpi.physics.equalities import equality_constraints
from es_mpi.physics.inertia import mass_and_bias
from es_mpi.physics.kinematics import Kinematics
from es_mpi.physics.laws import is_elliptic
from es_mpi.physics.linear import Matrix
from es_mpi.physics.passive import Passive, passive_forces, with_applied_forces
from es_mpi.physics.solver import solve
from es_mpi.physics.state import State
from es_mpi.physics.tendons import Tendon, tendons
from es_mpi.simd.flow import Array
from es_mpi.simd.program import Scalar


class Forward(NamedTuple):
    scene: Scene
    kinematics: Kinematics
    tendons: list[Tendon]
    mass: Matrix
    bias: Array
    passive: Passive
    actuation: Actuation
    constraints: Group
    contacts: ContactList | None
    """Those that loops or MuJoCo found. The others are among the constraints."""
    qacc: Array


def forward(scene: Scene, state: State, busy: Scalar, is_pushed: Scalar) -> Forward:
    """Lanes that are not `busy` touch nothing. Applied forces are read only where `is_pushed`."""
    kinematics = Kinematics(scene.model, state)
    cords = tendons(kinematics)
    mass, bias = mass_and_bias(kinematics)
    passive = passive_forces(kinematics, cords)
    actuation = actuate(kinematics, cords, passive.by_actuators)
    force = with_applied_forces(kinematics, passive.force - bias + actuation.joint_force, is_pushed)
    constraints = Group(
        True, [*equality_constraints(kinematics, cords), *limits_and_friction(kinematics, cords)]
    )
    unrolled, contacts = find_contacts(scene, kinematics, busy)
    constraints.members += unrolled
    is_bold, trees = not is_elliptic(scene.model.source), scene.model.source.dof_treeid
    qacc = solve(mass, force, constraints, contacts, state.qacc_warmstart, busy, is_bold, trees)
    return Forward(scene, kinematics, cords, mass, bias, passive, actuation, constraints, contacts, qacc)
