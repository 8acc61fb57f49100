"""MuJoCo's own colliders and rays, called from the lanes' code, one lane at a time.

The traced half writes a request to a port, and reads the answer from another. The compiled half puts each
lane's poses into an `MjData` of its own, and calls MuJoCo.
"""

import copy
import ctypes
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from es_mpi.core import Floats, Ints
from es_mpi.core.jit import step_kernel
from es_mpi.physics.collision.separation import REMEMBERED, TOUCHED, are_apart, in_frame
from es_mpi.physics.collision.shapes import Shape, Touch, contact_frame
from es_mpi.physics.kinematics import Kinematics, Pose
from es_mpi.physics.model import HFIELD, MESH, Model, carriers
from es_mpi.physics.spatial import zeros
from es_mpi.simd.calling import Callback, call_c
from es_mpi.simd.flow import Array, call, counting
from es_mpi.simd.indexing import Rows
from es_mpi.simd.program import Scalar

FUNCTIONS, REQUEST, FOUND, MEMORY, SCENE, RAYS = (
    f"mujoco.{name}" for name in ("functions", "request", "found", "memory", "scene", "rays")
)
COLLIDE, CAST = 1, 2
"""Rows of the port `FUNCTIONS`."""
GEOM, CONTACT, RAY = 15, 10, 8
"""The rows of a geom's pose and size; of an `mjPreContact`; and of a ray's body, start, direction and
lane."""
MOST_PER_PAIR = 4 * mujoco.mjMAXCONPAIR


def _entries(pose: Pose, size: Array) -> list[Scalar]:
    return [*pose.position, *pose.rotation.ravel(), *size]


def collide(
    geoms: Any, record: Scalar, shapes: list[Shape], margin: Scalar, lanes: Scalar
) -> Iterator[Touch]:
    """One touch, inside a loop over the contacts. Its distance is infinite in lanes that have fewer.
    `record` is the pair's in `MEMORY`, or 0."""
    first, second = (_entries(shape.pose, shape.size) for shape in shapes)
    Rows(MEMORY, 1, REMEMBERED, np.float64)
    Rows(REQUEST, 1, 2 * GEOM + 2, np.float64)[0] = [*first, *second, margin, lanes]
    with counting(0, call(FUNCTIONS, COLLIDE, (record * 2**16 + geoms[0]) * 2**16 + geoms[1])) as k:
        found = Rows(FOUND, MOST_PER_PAIR, CONTACT, np.float64)[k]
        yield Touch(found[0], lambda: (found[1:4], contact_frame(found[4:7], found[7:])))


def _changing_geoms(source: mujoco.MjModel, varying: Any) -> Ints:
    """Those whose pose or size may not be the model's own."""
    if {"geom_pos", "geom_quat", "geom_size", "body_pos", "body_quat"} & set(varying):
        return np.arange(source.ngeom)
    is_mocap = source.body_mocapid[source.body_rootid] >= 0
    return np.flatnonzero(((carriers(source) > 0) | is_mocap)[source.geom_bodyid])


def cast_rays(kinematics: Kinematics, sites: list[int], lanes: Scalar) -> list[Array]:
    """Along each site's z-axis: the distance or −1, and the surface's normal."""
    model: Model = kinematics.model
    geoms = _changing_geoms(model.source, model.varying)
    scene, rays = Rows(SCENE, len(geoms), GEOM, np.float64), Rows(RAYS, len(sites), RAY, np.float64)
    for row, geom in enumerate(geoms.tolist()):
        scene[row] = _entries(kinematics.geom_pose(geom, zeros(3)), model.geom_size[geom])
    for row, site in enumerate(sites):
        pose = kinematics.site_pose(site, zeros(3))
        rays[row] = [model.site_bodyid[site], *pose.position, *pose.rotation[:, 2], lanes]
    call(FUNCTIONS, CAST, len(sites))
    return [rays.read(row, range(4)) for row in range(len(sites))]


class _Context(NamedTuple):
    model: int
    data: int
    ray: int
    colliders: Ints
    """The addresses in `mjCOLLISIONFUNC`."""
    sizes_vary: bool
    changing: Ints
    scratch: Floats
    # Ports, by record, row and lane:
    request: Floats
    found: Floats
    memory: Floats
    scene: Floats
    rays: Floats
    terrain: NDArray[np.uint8]
    """The bytes of the port `model.hfield_data`, by row. Empty unless it differs between lanes."""
    # MuJoCo's arrays:
    geom_xpos: Floats
    geom_xmat: Floats
    geom_size: Floats
    geom_rbound: Floats
    geom_aabb: Floats
    geom_type: NDArray[np.int32]
    geom_dataid: NDArray[np.int32]
    mesh_vert: NDArray[np.float32]
    mesh_vertadr: NDArray[np.int32]
    mesh_vertnum: NDArray[np.int32]
    mesh_graph: NDArray[np.int32]
    mesh_graphadr: NDArray[np.int32]
    hfield_size: Floats
    hfield_nrow: NDArray[np.int32]
    hfield_ncol: NDArray[np.int32]
    hfield_adr: NDArray[np.int32]
    hfield_data: NDArray[np.float32]


@step_kernel
def _place(c: _Context, geom: int, rows: Floats, lane: int) -> None:
    for k in range(3):
        c.geom_xpos[geom, k] = rows[k, lane]
    for k in range(9):
        c.geom_xmat[geom, k] = rows[3 + k, lane]
    if not c.sizes_vary:
        return
    for k in range(3):
        c.geom_size[geom, k] = rows[12 + k, lane]  # even a plane's, at whose edge rays miss it
    if HFIELD < c.geom_type[geom] < MESH:
        c.geom_rbound[geom] = reach = rows[12, lane] + rows[13, lane] + rows[14, lane]
        for k in range(3):
            c.geom_aabb[geom, 3 + k] = reach


@step_kernel
def _load_terrain(c: _Context, ground: int, x: float, y: float, radius: float, lane: int) -> None:
    """The lane's own heights, within a square about a point of the field."""
    field = c.geom_dataid[ground]
    rows, columns, (half_x, half_y) = c.hfield_nrow[field], c.hfield_ncol[field], c.hfield_size[field, :2]
    x, y = (x + half_x) * (columns - 1) / (2 * half_x), (y + half_y) * (rows - 1) / (2 * half_y)
    across, along = radius * (columns - 1) / (2 * half_x) + 3, radius * (rows - 1) / (2 * half_y) + 3
    is_single = c.terrain.shape[1] == 4 * c.rays.shape[2]
    for row in range(int(min(max(y - along, 0), rows)), int(min(max(y + along, 0), rows))):
        for column in range(int(min(max(x - across, 0), columns)), int(min(max(x + across, 0), columns))):
            entry = c.hfield_adr[field] + row * columns + column
            raw = c.terrain[entry]
            c.hfield_data[entry] = raw.view(np.float32)[lane] if is_single else raw.view(np.float64)[lane]


@step_kernel
def _collide(c: _Context, packed: int) -> int:
    """Returns the most contacts of a lane."""
    record, first, second, request, most = (
        packed >> 32,
        packed >> 16 & 0xFFFF,
        packed & 0xFFFF,
        c.request[0],
        0,
    )
    collider, memory = c.colliders[c.geom_type[first], c.geom_type[second]], c.memory[record]
    for lane in range(request.shape[1]):
        if not request[-1, lane]:
            continue
        _place(c, first, request, lane)
        _place(c, second, request[GEOM:], lane)
        margin = request[-2, lane]
        if len(c.terrain) and c.geom_type[first] == HFIELD:
            a, b = c.geom_xpos[first], c.geom_xpos[second]
            x, y, _ = in_frame(c.geom_xmat[first], (b[0] - a[0], b[1] - a[1], b[2] - a[2]))
            _load_terrain(c, first, x, y, c.geom_rbound[second] + margin, lane)
        if record and are_apart(c, first, second, margin, memory[:, lane]):
            continue
        count = call_c(np.int32, collider, (c.model, c.data, c.scratch.ctypes.data, first, second, margin))
        memory[TOUCHED, lane] = count
        for k in range(count):
            if k == most:
                c.found[k, 0], most = math.inf, most + 1
            for row in range(CONTACT):
                c.found[k, row, lane] = c.scratch[k * CONTACT + row]
    return most


@step_kernel
def _load_terrain_under(c: _Context, ray: Floats, lane: int) -> None:
    """Of every height field, where the ray passes between its base and its top."""
    for ground in range(len(c.geom_type)):
        if c.geom_type[ground] == HFIELD:
            at, size = c.geom_xpos[ground], c.hfield_size[c.geom_dataid[ground]]
            x, y, z = in_frame(c.geom_xmat[ground], (ray[0] - at[0], ray[1] - at[1], ray[2] - at[2]))
            u, v, w = in_frame(c.geom_xmat[ground], (ray[3], ray[4], ray[5]))
            if abs(w) < 1e-6:
                _load_terrain(c, ground, 0.0, 0.0, size[0] + size[1], lane)
            else:
                middle = (size[2] / 2 - z) / w
                _load_terrain(
                    c, ground, x + u * middle, y + v * middle, size[2] * max(abs(u), abs(v)) / abs(w), lane
                )


@step_kernel
def _cast(c: _Context, count: int) -> int:
    at = c.scratch.ctypes.data
    for lane in range(c.rays.shape[2]):
        if not c.rays[0, RAY - 1, lane]:
            continue
        for row, geom in enumerate(c.changing):
            _place(c, geom, c.scene[row], lane)
        for ray in c.rays[:count]:
            for k in range(6):
                c.scratch[k] = ray[1 + k, lane]
            if not abs(c.scratch[3]) + abs(c.scratch[4]) + abs(c.scratch[5]) > 0.5:  # the episode blew up
                continue
            if len(c.terrain):
                _load_terrain_under(c, c.scratch, lane)
            arguments = c.model, c.data, at, at + 24, 0, 1, int(ray[0, lane]), at + 72, at + 48
            ray[0, lane] = call_c(np.float64, c.ray, arguments)
            for k in range(3):
                ray[1 + k, lane] = c.scratch[6 + k]
    return 0


def _callback(function: Any, source: mujoco.MjModel, varying: Any, ports: Mapping[str, NDArray[Any]]) -> Any:
    """With the model and the data that it works in."""
    library = ctypes.CDLL(str(next(Path(mujoco.__path__[0]).glob("libmujoco.*"))))
    model, lanes, types = copy.copy(source), ports[FUNCTIONS].shape[1], int(mujoco.mjtGeom.mjNGEOMTYPES)
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))

    def records(name: str, width: int) -> Floats:
        return ports.get(name, np.zeros(0)).reshape(-1, width, lanes)

    context = _Context._make(
        (
            model._address,
            data._address,
            ctypes.cast(library.mj_ray, ctypes.c_void_p).value,
            np.array((ctypes.c_int64 * types * types).in_dll(library, "mjCOLLISIONFUNC")),
            "geom_size" in varying,
            _changing_geoms(source, varying),
            np.zeros(MOST_PER_PAIR * CONTACT),
            *map(
                records, (REQUEST, FOUND, MEMORY, SCENE, RAYS), (2 * GEOM + 2, CONTACT, REMEMBERED, GEOM, RAY)
            ),
            (ports["model.hfield_data"] if "hfield_data" in varying else np.zeros((0, 1))).view(np.uint8),
            *(
                getattr(data if hasattr(data, name) else model, name)
                for name in _Context._fields[_Context._fields.index("geom_xpos") :]
            ),
        )
    )
    return Callback(function, context), model, data


def connect(source: mujoco.MjModel, varying: Any, ports: Mapping[str, NDArray[Any]]) -> object:
    """Fills the rows of `FUNCTIONS` that a kernel calls. Keep what it returns as long as the kernel."""
    kept = []
    for row, function, port in ((COLLIDE, _collide, REQUEST), (CAST, _cast, RAYS)):
        if port in ports:
            kept.append(_callback(function, source, varying, ports))
            ports[FUNCTIONS][row, :2] = kept[-1][0].addresses
    return kept
