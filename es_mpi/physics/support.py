"""Which models the physics is right for.

The lists name what is supported. Every other field of `MjModel` and `MjOption` must have its default, so a
feature of a later MuJoCo sends a model to MuJoCo and is never ignored.
"""

import fnmatch
import hashlib
import re
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from typing import Any

import mujoco
import numpy as np

from es_mpi.physics import actuation, equalities, tendons, transmissions
from es_mpi.physics.collision.pairs import contact_pairs
from es_mpi.physics.integrators import INTEGRATORS
from es_mpi.physics.model import MESH


def _fields(**owners: str) -> list[str]:
    return [
        f"{owner}{'.' if owner == 'opt' else '_'}{name}" for owner in owners for name in owners[owner].split()
    ]


MAY_VARY = [
    *("qpos0", "qpos_spring"),
    *_fields(
        opt="gravity",
        body="pos quat ipos iquat mass inertia subtreemass invweight0",
        jnt="stiffness pos range actfrcrange",
        dof="armature damping frictionloss invweight0",
        geom="friction pos quat size",
        hfield="data",
        site="pos quat",
        pair="friction",
        eq="data",
        tendon="stiffness damping frictionloss lengthspring range length0 invweight0",
        actuator="gainprm biasprm dynprm gear ctrlrange forcerange acc0",
    ),
]
"""These may differ from lane to lane."""
READ = [
    *MAY_VARY,
    *("exclude_signature", "flg_gravcomp"),
    *_fields(
        opt="timestep integrator cone impratio density viscosity wind magnetic disableflags enableflags",
        body="parentid rootid weldid mocapid jntadr jntnum dofadr dofnum gravcomp",
        jnt="type qposadr dofadr axis limited margin solref solimp actfrclimited actgravcomp",
        dof="solref solimp",
        geom="type bodyid dataid contype conaffinity condim priority solref solimp margin gap",
        mesh="vert vertadr vertnum",
        hfield="size nrow ncol adr",
        site="type bodyid size",
        pair="geom1 geom2 dim margin gap solref solimp",
        eq="type objtype obj1id obj2id active0 solref solimp",
        tendon="adr num limited margin solref_lim solimp_lim solref_fri solimp_fri actfrclimited actfrcrange",
        wrap="type objid prm",
        actuator="trntype trnid dyntype gaintype biastype ctrllimited forcelimited lengthrange "
        "actadr actnum actlimited actrange actearly history historyadr delay",
        sensor="type datatype objtype objid reftype refid adr dim cutoff intprm delay interval",
    ),
]
NO_EFFECT = [
    *("name*", "paths", "signature", "vis", "stat", "key_*", "numeric_*", "text_*", "tuple_*", "*_user"),
    *("cam_*", "light_*", "mat_*", "tex_*", "skin_*", "*_rgba", "*_group", "*_matid", "*_castshadow"),
    *("bvh_*", "oct_*", "[BDM]_*", "map?2?", "*_sameframe", "ten_J_*", "*_pathadr"),
    *_fields(
        opt="solver iterations tolerance ls_* jacobian ccd_* sdf_* *_tolerance o_*",
        tree="*adr *num sleep_policy",
        body="bvh* geom* contype conaffinity margin simple treeid",
        jnt="bodyid",
        dof="M0 Madr bodyid jntid length parentid simplenum treeid",
        geom="rbound aabb",
        mesh="[!v]*",
        site="dataid",
        pair="signature",
        tendon="type width tree* tensionref",
        actuator="length0 ctrladr outadr ctrlspec",
        sensor="needstage noise history*",
    ),
]
"""On the accelerations once the solver has converged, or else derived from fields that are read."""
SEEN_BY_RAYS = ("geom_rgba", "geom_matid", "mat_rgba")
"""A range finder looks through a geom that is invisible."""
_SWITCHES = (
    "CONSTRAINT EQUALITY FRICTIONLOSS LIMIT CONTACT SPRING DAMPER GRAVITY CLAMPCTRL WARMSTART FILTERPARENT "
    "ACTUATION REFSAFE SENSOR MIDPHASE EULERDAMP AUTORESET NATIVECCD ISLAND MULTICCD ENERGY FWDINV"
)
_PLAINEST = """
<mujoco>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1"/>
    <body><joint name="hinge"/><geom name="ball" size="1"/><site/></body>
  </worldbody>
  <contact><pair geom1="floor" geom2="ball"/></contact>
  <tendon><fixed><joint joint="hinge" coef="1"/></fixed></tendon>
  <actuator><motor joint="hinge"/></actuator>
  <sensor><jointpos joint="hinge"/></sensor>
</mujoco>
"""
_FEATURES = {
    "*_adhesion": "adhesion",
    "*_surfacevel": "a moving surface",
    "geom_fluid": "the ellipsoid model of a fluid",
    "*poly": "a polynomial spring or damper",
    "*_plasticadr": "a plastic spring",
    "*_springyield": "a plastic spring",
    "*plugin*": "a plugin",
    "flex*": "a flex",
    "efm*": "a flex",
    "tendon_armature": "an armature",
    "actuator_armature": "an armature",
    "actuator_damping": "damping",
    "*_actuatorid": "an actuator's armature or damping",
    "actuator_cranklength": "a slider-crank",
    "actuator_???num": "several inputs or outputs",
    "actuator_ctrlnum": "several inputs or outputs",
    "pair_solreffriction": "solreffriction",
    "*cap*": "capstan friction",
    "tendon_slipadr": "capstan friction",
    "opt.noslip_iterations": "the NoSlip solver (noslip_iterations)",
    "opt.disableactuator": "actuatorgroupdisable",
}
"""The modeller's words for fields that are on no list."""
_OWNERS = {
    "geom": "geom",
    "jnt": "joint",
    "tendon": "tendon",
    "actuator": "actuator",
    "pair": "pair",
    "eq": "equality",
}
_CHOICES = {
    "geom_type": (mujoco.mjtGeom, range(MESH + 1), "type"),
    "eq_type": (
        mujoco.mjtEq,
        (equalities.CONNECT, equalities.WELD, equalities.JOINT, equalities.TENDON),
        "type",
    ),
    "actuator_trntype": (
        mujoco.mjtTrn,
        (transmissions.JOINT, transmissions.JOINT_IN_PARENT, transmissions.TENDON, transmissions.SITE),
        "transmission",
    ),
    "actuator_dyntype": (mujoco.mjtDyn, range(actuation.MUSCLE_DYNAMICS + 1), "dyntype"),
    "actuator_gaintype": (mujoco.mjtGain, range(actuation.MUSCLE + 1), "gaintype"),
    "actuator_biastype": (mujoco.mjtBias, range(actuation.MUSCLE + 1), "biastype"),
}
"""For each field: its enum, the members that are supported, and what MJCF calls it."""
MOST_DOFS, MOST_GEOMS, MOST_PAIRS = 128, 4000, 100_000
"""Beyond these, compiling would take minutes."""


def any_of(patterns: list[str]) -> re.Pattern[str]:
    """Matches a name that fits one of the shell's patterns."""
    return re.compile("|".join(map(fnmatch.translate, patterns)))


@cache
def model_fields() -> list[str]:
    """All but the counts, which the arrays' lengths repeat."""
    plain, names = _plainest(), []
    for prefix, owner in (("", plain), ("opt.", plain.opt)):
        public = [name for name in dir(owner) if name[0] != "_" and not callable(getattr(owner, name))]
        names += [prefix + name for name in public if prefix or not (name[0] == "n" or name == "opt")]
    return names


@cache
def _plainest() -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(_PLAINEST)


def _owner(model: mujoco.MjModel, field: str, rows: Any) -> str:
    """The first element that has the feature, as in "the joint knee"."""
    if (kind := _OWNERS.get(field.partition("_")[0])) is None:
        return "the model"
    index = int(np.flatnonzero(rows)[0])
    return f"the {kind} {getattr(model, kind)(index).name or f'number {index}'}"


def _unlisted_fields(model: mujoco.MjModel) -> Iterator[str]:
    harmless, named = any_of(NO_EFFECT), set()
    for name in model_fields():
        if name in READ or harmless.match(name):
            continue
        value, default = (np.atleast_1d(attrgetter(name)(each)) for each in (model, _plainest()))
        differs = value != default[-1] if len(default) else np.ones(len(value), bool)
        words = next((words for pattern, words in _FEATURES.items() if fnmatch.fnmatch(name, pattern)), None)
        if differs.any() and (words or name) not in named and not (words and name.startswith("flg_")):
            named.add(words or name)
            owner = _owner(model, name, differs.reshape(len(differs), -1).any(axis=1))
            yield f"{owner} has {words or f'a value for {name}'}"


def _unlisted_choices(model: mujoco.MjModel) -> Iterator[str]:
    for flags, kinds in (
        (model.opt.disableflags, mujoco.mjtDisableBit),
        (model.opt.enableflags, mujoco.mjtEnableBit),
    ):
        for name, bit in kinds.__members__.items():
            if name[2] != "N" and flags & int(bit) and name[7:] not in _SWITCHES.split():
                yield f"the model has the flag {name[7:].lower()}"
    if model.opt.integrator not in INTEGRATORS:
        yield f"the model has the integrator {mujoco.mjtIntegrator(model.opt.integrator).name[6:].lower()}"
    if model.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4) and model.actuator_delay.any():
        yield f"{_owner(model, 'actuator_', model.actuator_delay)} has a delay, under the integrator RK4"
    for name, (kinds, supported, word) in _CHOICES.items():
        values = getattr(model, name)
        for value in sorted(set(values.tolist()) - set(supported)):
            choice = kinds(value).name.partition("_")[2].lower()
            yield f"{_owner(model, name, values == value)} has the {word} {choice}"
    wraps = model.wrap_type > tendons.SITE
    if (odd := (model.wrap_type > tendons.CYLINDER) | (wraps & np.roll(wraps, 1))).any():
        tendon = np.arange(model.ntendon) == model.tendon_adr.searchsorted(odd.argmax(), side="right") - 1
        yield f"{_owner(model, 'tendon_', tendon)} winds on a spool, or over a chain of cylinders"


def _beyond_limits(model: mujoco.MjModel) -> Iterator[str]:
    if not 0 < model.nv <= MOST_DOFS:
        yield f"the model has {model.nv} degrees of freedom, not 1 to {MOST_DOFS}"
    if model.ngeom > MOST_GEOMS:
        yield f"the model has {model.ngeom:,} geoms, and the most is {MOST_GEOMS:,}"
    elif (pairs := len(contact_pairs(model).geoms)) > MOST_PAIRS:
        yield f"the model has {pairs:,} pairs of geoms that may touch, and the most is {MOST_PAIRS:,}"


def obstacles(model: mujoco.MjModel) -> list[str]:
    """Every feature of the model that the physics lacks, in the modeller's words."""
    callbacks = [
        name for name in ("control", "passive", "contactfilter") if getattr(mujoco, f"get_mjcb_{name}")()
    ]
    found = [*_beyond_limits(model), *_unlisted_choices(model), *_unlisted_fields(model)]
    return found + [f"MuJoCo's callback mjcb_{name} is set" for name in callbacks]


def model_digest(model: mujoco.MjModel) -> bytes:
    """Of all that the physics reads."""
    arrays = [np.asarray(attrgetter(name)(model)) for name in READ]
    return hashlib.sha256(
        repr([each.shape for each in arrays]).encode() + b"".join(map(np.ndarray.tobytes, arrays))
    ).digest()
