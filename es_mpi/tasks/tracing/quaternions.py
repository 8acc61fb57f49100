"""MuJoCo's utilities for rotations, which tasks often call in a step. Each writes its first argument."""

from collections.abc import Callable
from typing import Any

import numpy as np

from es_mpi.tasks.tracing.arrays import lift


def _product(a: Any, b: Any) -> Any:
    return np.append(a[0] * b[0] - a[1:] @ b[1:], a[0] * b[1:] + b[0] * a[1:] + np.cross(a[1:], b[1:]))


def _conjugate(quaternion: Any) -> Any:
    return quaternion * np.array([1, -1, -1, -1])


def _rotated(vector: Any, quaternion: Any) -> Any:
    axis = quaternion[1:]
    return vector + 2 * np.cross(axis, quaternion[0] * vector + np.cross(axis, vector))


def _matrix(quaternion: Any) -> Any:
    w, axis = quaternion[0], quaternion[1:]
    turn = np.cross(np.eye(3), axis)
    return ((w * w - axis @ axis) * np.eye(3) + 2 * np.outer(axis, axis) + 2 * w * turn).ravel()


def _about(axis: Any, angle: Any) -> Any:
    return np.append(np.cos(angle / 2), axis * np.sin(angle / 2))


def _writing(function: Callable[..., Any]) -> Callable[..., None]:
    def write(result: Any, *arguments: Any) -> None:
        result[:] = function(*(lift(lift(x).astype(float)) for x in arguments))

    return write


UTILITIES = {
    "mju_mulQuat": _writing(_product),
    "mju_negQuat": _writing(_conjugate),
    "mju_rotVecQuat": _writing(_rotated),
    "mju_quat2Mat": _writing(_matrix),
    "mju_axisAngle2Quat": _writing(_about),
}
