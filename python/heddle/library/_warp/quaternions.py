"""Quaternions, as (x, y, z, w)."""

import math
from typing import Any

import numpy as np

from heddle.library._warp.arithmetic import _real_type, abs, acos, asin, atan2, cos, sin
from heddle.library._warp.primitives import changes, is_differentiated, shaped_type, where
from heddle.library._warp.vectors import (
    _dtype_among,
    _need,
    _vector,
    argmax,
    cross,
    dot,
    get_diag,
    length,
    matrix_from_cols,
    normalize,
    trace,
)


def quaternion(*args: Any, dtype: Any = None) -> Any:
    """A quaternion of x, y, z and w, or of a vector of three and w. The real part, w, comes last."""
    return shaped_type("quaternion", _dtype_among(args, dtype), 4)(*args)


def quat_identity(dtype: Any = np.float32) -> Any:
    """The quaternion (0, 0, 0, 1), which turns nothing."""
    return quaternion(0, 0, 0, 1, dtype=dtype)


def _hamilton(a: Any, b: Any) -> Any:
    return type(a)(a.w * b[:3] + b.w * a[:3] + cross(a[:3], b[:3]), a.w * b.w - dot(a[:3], b[:3]))


def quat_inverse(quat: Any) -> Any:
    """The conjugate, which is the opposite rotation if `quat` has length 1."""
    _need("quat_inverse", quat, "quaternion")
    return type(quat)(-quat[:3], quat.w)


def quat_rotate(quat: Any, vec: Any) -> Any:
    """`vec` turned by `quat`, which must have length 1."""
    _need("quat_rotate", quat, "quaternion")
    axis, w = quat[:3], quat.w
    return vec * (2 * w * w - 1) + axis * (2 * dot(axis, vec)) + cross(axis, vec) * w * 2


def quat_rotate_inv(quat: Any, vec: Any) -> Any:
    """`vec` turned back by `quat`, which undoes `quat_rotate`."""
    return quat_rotate(quat_inverse(quat), vec)


def quat_from_axis_angle(axis: Any, angle: Any) -> Any:
    """The right-handed turn by `angle` radians about `axis`, which you must normalize first."""
    _need("quat_from_axis_angle", axis, "vector", 3)
    half = axis.dtype(angle) / 2
    return quaternion(axis * sin(half), cos(half))


@changes("axis", "angle")
def quat_to_axis_angle(quat: Any, axis: Any = None, angle: Any = None) -> Any:
    """Returns the unit axis and the angle, from 0 to pi; or in a kernel, stores them in those given."""
    _need("quat_to_axis_angle", quat, "quaternion")
    direction = normalize(where(quat.w < 0, -quat[:3], quat[:3]))
    turn = 2 * atan2(length(quat[:3]), abs(quat.w))
    if axis is None:
        return direction, turn
    axis[:], angle = direction, turn  # noqa: F841


def quat_slerp(a: Any, b: Any, t: Any) -> Any:
    """The rotation a fraction `t` of the way from `a` to `b`, at a steady rate along the shorter arc."""
    between = quat_inverse(a) * b
    if (
        is_differentiated() and length(between[:3]) == 0 and between.w != 0
    ):  # there is no axis, but a gradient
        return a * type(a)(between[:3] * (a.dtype(t) / between.w), 1)
    axis, angle = quat_to_axis_angle(between)
    return a * quat_from_axis_angle(axis, t * angle)


def _unit(dtype: Any, axis: Any) -> Any:
    return _vector(dtype, 3, lambda i: dtype(i == axis))


def quat_to_matrix(quat: Any) -> Any:
    """The 3 by 3 matrix m for which m * v is quat_rotate(quat, v)."""
    x, y, z = _unit(quat.dtype, 0), _unit(quat.dtype, 1), _unit(quat.dtype, 2)
    return matrix_from_cols(quat_rotate(quat, x), quat_rotate(quat, y), quat_rotate(quat, z))


def quat_from_matrix(mat: Any) -> Any:
    """The unit quaternion of a 3 by 3 rotation, or of the one in the top left of a 4 by 4 matrix."""
    _need("quat_from_matrix", mat, "matrix")
    m = mat[:3, :3]  # Shepperd's way: start from a part of the quaternion that is far from zero
    x, y, z = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]
    xy, xz, yz = m[0, 1] + m[1, 0], m[0, 2] + m[2, 0], m[1, 2] + m[2, 1]
    leftover, largest = 1 - trace(m), argmax(get_diag(m))
    if trace(m) >= 0:
        q = quaternion(x, y, z, 1 + trace(m))
    elif largest == 0:
        q = quaternion(leftover + 2 * m[0, 0], xy, xz, x)
    elif largest == 1:
        q = quaternion(xy, leftover + 2 * m[1, 1], yz, y)
    else:
        q = quaternion(xz, yz, leftover + 2 * m[2, 2], z)
    return normalize(q)


def _about(dtype: Any, axis: Any, angle: Any) -> Any:
    return quat_from_axis_angle(_unit(dtype, axis), angle)


def quat_rpy(roll: Any, pitch: Any, yaw: Any) -> Any:
    """Turns by `roll` about x, then `pitch` about y, then `yaw` about z: fixed axes, and radians."""
    dtype = _real_type(roll + pitch + yaw)
    return _about(dtype, 2, yaw) * _about(dtype, 1, pitch) * _about(dtype, 0, roll)


def quat_to_rpy(q: Any) -> Any:
    """The vector (roll, pitch, yaw) that `quat_rpy` takes, in radians. Pitch is from -pi/2 to pi/2."""
    x, y, z, w = q
    roll = atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    yaw = atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return type(q[:3])(roll, asin(2 * (w * y - z * x)), yaw)


def quat_from_euler(e: Any, i: Any, j: Any, k: Any) -> Any:
    """Turns about the fixed axes i, j and k in that order, by e[i], e[j] and e[k] radians. 0 is x, 2 is z."""
    return _about(e.dtype, k, e[k]) * _about(e.dtype, j, e[j]) * _about(e.dtype, i, e[i])


def quat_to_euler(q: Any, i: Any, j: Any, k: Any) -> Any:
    """The vector of radians, indexed by axis, that `quat_from_euler` takes with the same i, j and k.

    If k equals i, the last turn's angle takes the place of the unused axis.
    """
    repeats = i == k  # the method is that of Bernardes and Viollet (2022)
    k = where(repeats, 3 - i - j, k)
    handedness = q.dtype((i - j) * (j - k) * (k - i)) / 2
    a, b, c, d = q.w, q[i], q[j], q[k] * handedness
    if not repeats:
        a, b, c, d = a - c, b + d, c + a, d - b
    middle = acos(2 * (a * a + b * b) / (a * a + b * b + c * c + d * d) - 1)
    mean, spread = atan2(b, a), atan2(d, c)
    first, last = mean - spread, mean + spread
    if middle < 1e-6 or middle > math.pi - 1e-6:
        first, last = q.dtype(0), 2 * where(middle < 1, mean, spread)
    angles = type(q[:3])()
    angles[i], angles[j] = first, where(repeats, middle, middle - math.pi / 2)
    angles[k] = where(repeats, last, last * handedness)
    return angles


def quat_twist(axis: Any, q: Any) -> Any:
    """The part of the rotation `q` that is about `axis`, a unit vector, without the part that tilts it."""
    return normalize(type(q)(axis * dot(q[:3], axis), q.w))


def quat_twist_angle_signed(axis: Any, q: Any) -> Any:
    """How far `q` turns about the unit vector `axis`, in right-handed radians: within pi if q.w >= 0."""
    return 2 * atan2(dot(q[:3], axis), q.w)


def quat_twist_angle(axis: Any, q: Any) -> Any:
    """How far `q` turns about the unit vector `axis`, in radians with no sign: up to pi if q.w >= 0."""
    return 2 * atan2(abs(dot(q[:3], axis)), q.w)


def quat_between_vectors(a: Any, b: Any) -> Any:
    """The shortest rotation from the direction of `a` to that of `b`."""
    a, b = normalize(a), normalize(b)
    if dot(a, b) < -0.999999:
        return quaternion(normalize(cross(a, _unit(a.dtype, where(abs(a.x) < 0.9, 0, 1)))), 0)
    return normalize(quaternion(cross(a, b), 1 + dot(a, b)))
