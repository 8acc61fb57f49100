"""MuJoCo's common sensors."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import mujoco

from es_mpi.physics import contact_sensors
from es_mpi.physics.collision.native import cast_rays
from es_mpi.physics.fields import Fields
from es_mpi.physics.inertia import body_inertia
from es_mpi.physics.spatial import (
    TINY,
    choose,
    conjugate,
    cross,
    motion_at,
    normalized,
    quaternion_product,
    wrench_at,
    zeros,
)
from es_mpi.simd.flow import Array, array
from es_mpi.simd.functions import clip, maximum
from es_mpi.simd.program import Scalar

Objects = mujoco.mjtObj
_POSITIVE = int(mujoco.mjtDataType.mjDATATYPE_POSITIVE)
_FRAMES = {
    int(Objects.mjOBJ_XBODY): None,
    int(Objects.mjOBJ_BODY): ("body_ipos", "body_iquat"),
    int(Objects.mjOBJ_GEOM): ("geom_pos", "geom_quat"),
    int(Objects.mjOBJ_SITE): ("site_pos", "site_quat"),
}
"""The fields that place each kind of frame in its body."""


class _Frame:
    """In world coordinates. With no object it is the world's own."""

    def __init__(self, fields: Fields, kind: int, index: int) -> None:
        model, kinematics = fields.model, fields.kinematics
        if index < 0:
            kind, index = int(Objects.mjOBJ_XBODY), 0
        owners = {int(Objects.mjOBJ_GEOM): model.geom_bodyid, int(Objects.mjOBJ_SITE): model.site_bodyid}
        self.body = int(owners[kind][index]) if kind in owners else index
        offset, turn = (
            (getattr(model, name)[index] for name in names)
            if (names := _FRAMES[kind])
            else (zeros(3), array([1.0, 0, 0, 0]))
        )
        self.lever, self.rotation = kinematics.pose[self.body].moved(offset, turn)
        self.position = self.lever + kinematics.origin[self.body]
        self.quaternion = quaternion_product(fields.xquat[self.body], turn)
        self.spin, self.speed = motion_at(self.lever, kinematics.velocity[self.body]).reshape(2, 3)


def _own(fields: Fields, sensor: int) -> _Frame:
    return _Frame(fields, int(fields.model.sensor_objtype[sensor]), fields.model.sensor_objid[sensor])


def _relative(reading: Callable[[_Frame, _Frame], Array], fields: Fields, sensor: int) -> Array:
    reference = _Frame(fields, int(fields.model.sensor_reftype[sensor]), fields.model.sensor_refid[sensor])
    return reading(_own(fields, sensor), reference)


def _relative_speed(own: _Frame, other: _Frame) -> Array:
    return (own.speed - other.speed + cross(own.position - other.position, other.spin)) @ other.rotation


def _acceleration(part: int, fields: Fields, sensor: int) -> Array:
    """Angular or linear, in the world's frame."""
    own = _own(fields, sensor)
    if not fields.model.chain[own.body]:  # MuJoCo reads no gravity on a body that cannot move
        return zeros(3)
    angular, linear = motion_at(own.lever, fields.acceleration(own.body)).reshape(2, 3)
    return linear + cross(own.spin, own.speed) if part else angular


def _load(part: int, fields: Fields, sensor: int) -> Array:
    own = _own(fields, sensor)
    return wrench_at(own.lever, fields.wrench_from_parent(own.body)).reshape(2, 3)[part] @ own.rotation


def _subtree_velocity(fields: Fields, sensor: int) -> Array:
    model, kinematics, root = fields.model, fields.kinematics, fields.model.sensor_objid[sensor]
    members = fields.subtree(root)
    speeds = [motion_at(kinematics.inertial_pose(b).position, kinematics.velocity[b])[3:] for b in members]
    return (model.body_mass[members] @ array(speeds)) * (1 / maximum(model.body_subtreemass[root], TINY))


def _subtree_momentum(fields: Fields, sensor: int) -> Array:
    """Angular, about its centre of mass."""
    kinematics, root, total = fields.kinematics, fields.model.sensor_objid[sensor], zeros(6)
    for body in fields.subtree(root):
        momentum = body_inertia(kinematics, body).times(kinematics.velocity[body])
        total = total + wrench_at(
            fields.subtree_centres[root] + (kinematics.origin[root] - kinematics.origin[body]), momentum
        )
    return total[:3]


def _range(fields: Fields, sensor: int, found: Array) -> Array:
    """`found` is the ray's distance and normal."""
    own, distance = _own(fields, sensor), found[0]
    direction = own.rotation[:, 2]
    at_a_hit = [
        choose(distance < 0, zeros(3), each)
        for each in (direction, own.position + direction * distance, found[1:])
    ]
    parts = [found[:1], at_a_hit[0], own.position, *at_a_hit[1:], found[:1]]
    return array(
        [
            x
            for bit, part in enumerate(parts)
            if fields.model.sensor_intprm[sensor, 0] >> bit & 1
            for x in part
        ]
    )


def _of_joint(source: Callable[[Fields], Array], address: str, fields: Fields, sensor: int) -> Array:
    first = getattr(fields.model, address)[fields.model.sensor_objid[sensor]]
    return source(fields)[first : first + fields.model.sensor_dim[sensor]]


def _of_object(name: str, fields: Fields, sensor: int) -> Array:
    return array([getattr(fields, name)[fields.model.sensor_objid[sensor]]]).ravel()


_joint_position = partial(_of_joint, lambda fields: fields.kinematics.state.qpos, "jnt_qposadr")
_joint_velocity = partial(_of_joint, lambda fields: fields.kinematics.state.qvel, "jnt_dofadr")
_SENSORS: dict[str, Callable[[Fields, int], Array]] = {
    "TOUCH": contact_sensors.touch,
    "CONTACT": contact_sensors.contact,
    "ACCELEROMETER": lambda fields, sensor: _acceleration(1, fields, sensor) @ _own(fields, sensor).rotation,
    "MAGNETOMETER": lambda fields, sensor: array(fields.model.opt.magnetic) @ _own(fields, sensor).rotation,
    "TENDONPOS": partial(_of_object, "ten_length"),
    "TENDONVEL": partial(_of_object, "ten_velocity"),
    "FRAMEANGACC": partial(_acceleration, 0),
    "FRAMELINACC": partial(_acceleration, 1),
    "SUBTREEANGMOM": _subtree_momentum,
    "VELOCIMETER": partial(_relative, lambda own, _: own.speed @ own.rotation),
    "GYRO": partial(_relative, lambda own, _: own.spin @ own.rotation),
    "TORQUE": partial(_load, 0),
    "FORCE": partial(_load, 1),
    "JOINTPOS": _joint_position,
    "JOINTVEL": _joint_velocity,
    "BALLQUAT": lambda fields, sensor: normalized(_joint_position(fields, sensor))[0],
    "BALLANGVEL": _joint_velocity,
    "JOINTACTFRC": partial(_of_joint, lambda fields: fields.qfrc_actuator, "jnt_dofadr"),
    "ACTUATORPOS": partial(_of_object, "actuator_length"),
    "ACTUATORVEL": partial(_of_object, "actuator_velocity"),
    "ACTUATORFRC": partial(_of_object, "actuator_force"),
    "FRAMEPOS": partial(_relative, lambda own, other: (own.position - other.position) @ other.rotation),
    "FRAMEQUAT": partial(
        _relative, lambda own, other: quaternion_product(conjugate(other.quaternion), own.quaternion)
    ),
    "FRAMEXAXIS": partial(_relative, lambda own, other: own.rotation[:, 0] @ other.rotation),
    "FRAMEYAXIS": partial(_relative, lambda own, other: own.rotation[:, 1] @ other.rotation),
    "FRAMEZAXIS": partial(_relative, lambda own, other: own.rotation[:, 2] @ other.rotation),
    "FRAMELINVEL": partial(_relative, _relative_speed),
    "FRAMEANGVEL": partial(_relative, lambda own, other: (own.spin - other.spin) @ other.rotation),
    "SUBTREECOM": partial(_of_object, "subtree_com"),
    "SUBTREELINVEL": _subtree_velocity,
}


def owners(source: mujoco.MjModel, rows: Sequence[int]) -> list[int]:
    """The sensors that those entries of sensordata belong to."""
    return sorted({int(source.sensor_adr.searchsorted(row, side="right")) - 1 for row in rows})


def sensor_kind(source: mujoco.MjModel, sensor: int) -> str:
    return str(mujoco.mjtSensor(source.sensor_type[sensor]).name).removeprefix("mjSENS_")


def obstacle(source: mujoco.MjModel, sensor: int) -> str | None:
    """Why the lanes cannot compute it, in words."""
    kind, name = (
        sensor_kind(source, sensor),
        f"the {sensor_kind(source, sensor).lower()} sensor {source.sensor(sensor).name or sensor}",
    )
    objects = {
        source.sensor_objtype[sensor],
        *([source.sensor_reftype[sensor]] if source.sensor_refid[sensor] >= 0 else []),
    }
    if kind not in (*_SENSORS, "RANGEFINDER"):
        return f"{name} is not computed in lanes"
    if kind.startswith(("FRAME", "RANGEFINDER")) and not objects <= _FRAMES.keys():
        return f"{name} is on a camera"
    if source.sensor_delay[sensor] or source.sensor_interval[sensor, 0]:
        return f"{name} has a delay or an interval"
    in_a_site = kind in ("TOUCH", "CONTACT") and source.sensor_objtype[sensor] == Objects.mjOBJ_SITE
    if in_a_site and source.site_type[source.sensor_objid[sensor]] not in contact_sensors.ZONES:
        return f"{name} has a mesh for its site"
    if kind == "CONTACT" and not contact_sensors.has_an_order(source, sensor):
        return f'{name} gives several contacts in no fixed order. Give it a reduce, such as "mindist"'
    return None


def sensor_data(fields: Fields, rows: Sequence[int], busy: Scalar) -> Array:
    """Only the sensors that own those entries are computed."""
    model, values = fields.model, zeros(fields.model.nsensordata)
    kinds = {
        sensor: sensor_kind(model.source, sensor)
        for sensor in owners(model.source, rows)
        if model.has("SENSOR")
    }
    finders = [sensor for sensor, kind in kinds.items() if kind == "RANGEFINDER"]
    found = cast_rays(fields.kinematics, model.sensor_objid[finders].tolist(), busy) if finders else []
    for sensor, kind in kinds.items():
        reading = (
            _range(fields, sensor, found[finders.index(sensor)])
            if sensor in finders
            else _SENSORS[kind](fields, sensor)
        )
        cutoff, datatype = model.sensor_cutoff[sensor], model.sensor_datatype[sensor]
        if cutoff > 0 and kind != "CONTACT" and datatype <= _POSITIVE:
            reading = array(
                [clip(x, -math.inf if datatype == _POSITIVE else -cutoff, cutoff) for x in reading]
            )
        values[model.sensor_adr[sensor] :][: len(reading)] = reading
    return values
