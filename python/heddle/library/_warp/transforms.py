"""Rigid transforms (a position `p` and a rotation `q`), spatial vectors, and `*` on any two values."""

from typing import Any

import numpy as np

from heddle.library._warp.arithmetic import _scaled
from heddle.library._warp.primitives import changes, form, refuse, shaped_type, where
from heddle.library._warp.quaternions import (
    _hamilton,
    quat_from_matrix,
    quat_identity,
    quat_inverse,
    quat_rotate,
    quat_to_matrix,
)
from heddle.library._warp.vectors import (
    _dtype_among,
    _matrix,
    _need,
    _product,
    _vector,
    cross,
    dot,
    identity,
    length,
)


def mul(a: Any, b: Any) -> Any:
    """a * b: a scaling if either is a number, or else the product of matrices, quaternions or transforms.

    A vector may stand on either side of a matrix. For two vectors, use `dot` or `cw_mul`.
    """
    if form(a) == "scalar":
        return a * b if form(b) == "scalar" else _scaled(b, a)
    if form(b) == "scalar":
        return _scaled(a, b)
    if form(a) == "quaternion" and form(b) == "quaternion":
        return _hamilton(a, b)
    if form(a) == "transform" and form(b) == "transform":
        return transform_multiply(a, b)
    if (form(a), form(b)) not in (("matrix", "matrix"), ("matrix", "vector"), ("vector", "matrix")):
        refuse(
            "use wp.dot, wp.cw_mul, wp.quat_rotate or wp.transform_point", "cannot multiply ", a, " by ", b
        )
    return _product(a, b)


def _transform_of(made: Any, p: Any = (0, 0, 0), q: Any = (0, 0, 0, 1)) -> Any:
    return made(p, q)


def _matrix_of(made: Any, pos: Any, rot: Any, scale: Any) -> Any:
    return made(transform_compose(pos, rot, scale))


def transformation(*args: Any, p: Any = None, q: Any = None, dtype: Any = None) -> Any:
    """The transform that turns by the quaternion `q` and then moves by `p`. Its seven numbers are p, q."""
    args = args if p is None else (p, *args)
    args = args if q is None else (*args, q)
    return shaped_type("transform", _dtype_among(args, dtype), 7)(*args)


def transform_identity(dtype: Any = np.float32) -> Any:
    """The transform that neither turns nor moves."""
    return transformation((0, 0, 0), quat_identity(dtype), dtype=dtype)


def transform_get_translation(xform: Any) -> Any:
    """xform.p: the vector that the transform moves by."""
    return xform.p


def transform_get_rotation(xform: Any) -> Any:
    """xform.q: the quaternion that the transform turns by."""
    return xform.q


@changes("xform")
def transform_set_translation(xform: Any, p: Any) -> None:
    """Sets xform.p in the caller's own variable, and returns nothing."""
    xform.p = p


@changes("xform")
def transform_set_rotation(xform: Any, q: Any) -> None:
    """Sets xform.q in the caller's own variable, and returns nothing."""
    xform.q = q


def transform_multiply(a: Any, b: Any) -> Any:
    """a * b: the transform that applies `b` first, and then `a`."""
    return type(a)(quat_rotate(a.q, b.p) + a.p, _hamilton(a.q, b.q))


def transform_inverse(xform: Any) -> Any:
    """The transform that undoes `xform`, whose quaternion must have length 1."""
    back = quat_inverse(xform.q)
    return type(xform)(-quat_rotate(back, xform.p), back)


def transform_vector(xform: Any, vec: Any) -> Any:
    """A direction under a transform or a 4 by 4 matrix, whose translation is left out."""
    return xform[:3, :3] * vec if form(xform) == "matrix" else quat_rotate(xform.q, vec)


def transform_point(xform: Any, point: Any) -> Any:
    """A position turned and then moved by a transform or a 4 by 4 matrix, whose last row is ignored."""
    return transform_vector(xform, point) + (xform[:3, 3] if form(xform) == "matrix" else xform.p)


def transform_compose(position: Any, rotation: Any, scale: Any) -> Any:
    """The 4 by 4 matrix that scales along each axis, then turns by a quaternion, then moves."""
    m, turn = identity(4, position.dtype), quat_to_matrix(rotation)
    m[:3, :3] = _matrix(position.dtype, 3, 3, lambda i, j: turn[i, j] * scale[j])
    m[:3, 3] = position
    return m


def transform_decompose(m: Any) -> Any:
    """The position, the quaternion and the scale that `transform_compose` took. No scale is negative."""
    scale = _vector(m.dtype, 3, lambda j: length(m[:3, j]))
    turn = _matrix(m.dtype, 3, 3, lambda i, j: where(scale[j] != 0, m[i, j] / scale[j], m[i, j]))
    return m[:3, 3], quat_from_matrix(turn), scale


def transform_from_matrix(mat: Any) -> Any:
    """The transform of a 4 by 4 matrix that only turns and moves, with the position in its last column."""
    return transformation(mat[:3, 3], quat_from_matrix(mat))


def transform_to_matrix(xform: Any) -> Any:
    """The 4 by 4 matrix of a transform, with the position in its last column."""
    return transform_compose(xform.p, xform.q, (1, 1, 1))


def _spatial(top: Any, bottom: Any) -> Any:
    return shaped_type("vector", top.dtype, 6)(top, bottom)


def spatial_top(svec: Any) -> Any:
    """The first three numbers of a spatial vector: its angular part."""
    _need("spatial_top", svec, "vector", 6)
    return svec[:3]


def spatial_bottom(svec: Any) -> Any:
    """The last three numbers of a spatial vector: its linear part."""
    _need("spatial_bottom", svec, "vector", 6)
    return svec[3:]


def spatial_dot(a: Any, b: Any) -> Any:
    """`dot` for spatial vectors. For a twist and a wrench, that is the power."""
    return dot(a, b)


def spatial_cross(a: Any, b: Any) -> Any:
    """How fast the twist `b` changes in a frame that carries it with the twist `a`. Angular parts first."""
    return _spatial(cross(a[:3], b[:3]), cross(a[3:], b[:3]) + cross(a[:3], b[3:]))


def spatial_cross_dual(a: Any, b: Any) -> Any:
    """How fast the wrench `b` changes in a frame that carries it with the twist `a`. Angular parts first."""
    return _spatial(cross(a[:3], b[:3]) + cross(a[3:], b[3:]), cross(a[:3], b[3:]))


def spatial_adjoint(r: Any, s: Any) -> Any:
    """The 6 by 6 matrix of the 3 by 3 blocks [[r, 0], [s, r]]."""
    m = shaped_type("matrix", r.dtype, 6, 6)()
    m[:3, :3], m[3:, :3], m[3:, 3:] = r, s, r
    return m


def velocity_at_point(qd: Any, r: Any) -> Any:
    """The velocity at the offset `r` from a body's origin, given its twist `qd` as (angular, linear)."""
    return qd[3:] + cross(qd[:3], r)


def transform_twist(t: Any, x: Any) -> Any:
    """The twist `x`, as (angular, linear), in the frame into which `t` takes points."""
    spin = quat_rotate(t.q, x[:3])
    return _spatial(spin, quat_rotate(t.q, x[3:]) + cross(t.p, spin))


def transform_wrench(t: Any, x: Any) -> Any:
    """The wrench `x`, as (torque, force), in the frame into which `t` takes points."""
    force = quat_rotate(t.q, x[3:])
    return _spatial(quat_rotate(t.q, x[:3]) + cross(t.p, force), force)
