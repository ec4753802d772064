"""Vectors and matrices."""

from typing import Any

import numpy as np

from heddle.library._warp.arithmetic import _each, _need_alike, abs, max, min, sqrt
from heddle.library._warp.primitives import form, numbers, refuse, shaped_type, tabulate, total, where


def _need(name: str, value: Any, wanted: str, length: Any = None) -> None:
    if form(value) != wanted or (length is not None and len(value) != length):
        refuse("check the type of each argument", name, "() cannot take ", value)


def _need_square(name: str, m: Any) -> None:
    if form(m) != "matrix" or m.shape[0] != m.shape[1]:
        refuse("give it a square matrix", name, "() cannot take ", m)


def _vector(dtype: Any, length: Any, item: Any) -> Any:
    return shaped_type("vector", dtype, length)(tabulate(length, item))


def _matrix(dtype: Any, rows: Any, columns: Any, item: Any) -> Any:
    items = tabulate(rows * columns, lambda k: item(k // columns, k % columns))
    return shaped_type("matrix", dtype, rows, columns)(items)


def _vector_of(made: Any, x: Any = 0, y: Any = 0, z: Any = 0, w: Any = 0) -> Any:
    return made((x, y, z, w)[: len(made())])


def _dtype_among(values: Any, dtype: Any) -> Any:
    if dtype is not None:
        return dtype
    if not values:
        return np.float32
    return type(values[0]) if form(values[0]) == "scalar" else values[0].dtype


def vector(*args: Any, length: Any = None, dtype: Any = None) -> Any:
    """A vector of these numbers, or of `length` copies of one. `dtype` defaults to the first one's type."""
    if length is None:
        length = len(args[0]) if len(args) == 1 and form(args[0]) != "scalar" else len(args)
    return shaped_type("vector", _dtype_among(args, dtype), length)(*args)


def matrix(*args: Any, shape: Any = None, dtype: Any = None) -> Any:
    """A matrix of `shape`, from its numbers row by row; or a 4 by 4 of a position, rotation and scale."""
    if shape is None:
        shape = (4, 4) if len(args) == 3 else args[0].shape
    return shaped_type("matrix", _dtype_among(args, dtype), shape[0], shape[1])(*args)


def matrix_from_rows(*args: Any) -> Any:
    """The matrix that has these vectors, all of one type, from top to bottom."""
    tabulate(len(args), lambda i: _need_alike("make a matrix of", args[0], args[i]))
    return _matrix(args[0].dtype, len(args), len(args[0]), lambda i, j: args[i][j])


def matrix_from_cols(*args: Any) -> Any:
    """The matrix that has these vectors, all of one type, from left to right."""
    return transpose(matrix_from_rows(*args))


def identity(n: Any, dtype: Any) -> Any:
    """The n by n matrix with ones on its diagonal and zeros elsewhere. In a kernel, n is a constant."""
    return _matrix(dtype, n, n, lambda i, j: dtype(i == j))


def diag(vec: Any) -> Any:
    """The square matrix with this vector on its diagonal and zeros elsewhere."""
    _need("diag", vec, "vector")
    return _matrix(vec.dtype, len(vec), len(vec), lambda i, j: vec[i] if i == j else 0)


def get_diag(mat: Any) -> Any:
    """The diagonal of a square matrix, as a vector."""
    _need_square("get_diag", mat)
    return _vector(mat.dtype, len(mat), lambda i: mat[i, i])


def trace(a: Any) -> Any:
    """The sum of a square matrix's diagonal."""
    return total(get_diag(a))


def transpose(a: Any) -> Any:
    """The matrix whose rows are the columns of `a`."""
    _need("transpose", a, "matrix")
    return _matrix(a.dtype, a.shape[1], a.shape[0], lambda i, j: a[j, i])


def dot(a: Any, b: Any) -> Any:
    """The sum of each number of `a` times its match in `b`."""
    _need_alike("take the dot product of", a, b)
    x, y = numbers(a), numbers(b)
    return total(tabulate(len(x), lambda i: x[i] * y[i]))


def outer(a: Any, b: Any) -> Any:
    """The matrix that has a[i] * b[j] in row i and column j."""
    return _matrix(a.dtype, len(a), len(b), lambda i, j: a[i] * b[j])


def cross(a: Any, b: Any) -> Any:
    """The right-handed cross product of two vectors of three numbers."""
    _need("cross", a, "vector", 3)
    _need_alike("take the cross product of", a, b)
    return type(a)(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


def skew(vec: Any) -> Any:
    """The 3 by 3 matrix m for which m * u is cross(vec, u)."""
    x, y, z = vec
    return shaped_type("matrix", vec.dtype, 3, 3)(0, -z, y, z, 0, -x, -y, x, 0)


def length_sq(a: Any) -> Any:
    """dot(a, a): the square of the length, which needs no square root."""
    return dot(a, a)


def length(a: Any) -> Any:
    """The Euclidean length of a vector or a quaternion."""
    return sqrt(dot(a, a))


def normalize(a: Any) -> Any:
    """`a` scaled to length 1. A zero vector stays zero, and a zero quaternion becomes the identity."""
    size = length(a)
    if form(a) == "quaternion":
        return where(size > 0, a * (1 / size), type(a)(0, 0, 0, 1))
    return _each(lambda x: where(size > 0, x / size, 0), a)


def _first_equal(a: Any, wanted: Any) -> Any:
    return np.uint32(min(tabulate(len(a), lambda i: where(a[i] == wanted, i, len(a)))) % len(a))


def argmin(a: Any) -> Any:
    """Where a vector's least number first occurs, as a uint32."""
    return _first_equal(a, min(a))


def argmax(a: Any) -> Any:
    """Where a vector's greatest number first occurs, as a uint32."""
    return _first_equal(a, max(a))


def _product(a: Any, b: Any) -> Any:
    """Of two matrices, or of a matrix and a vector in either order."""
    if a.shape[-1] != b.shape[0] or a.dtype is not b.dtype:
        refuse("their inner lengths and their numbers' types must agree", "cannot multiply ", a, " by ", b)
    if form(b) == "vector":
        return _vector(a.dtype, len(a), lambda i: dot(a[i], b))
    if form(a) == "vector":
        return _vector(a.dtype, b.shape[1], lambda j: dot(a, b[:, j]))
    return _matrix(a.dtype, len(a), b.shape[1], lambda i, j: dot(a[i], b[:, j]))


def _cofactor(m: Any, row: Any, column: Any) -> Any:
    n = len(m) - 1
    if n == 0:
        return m.dtype(1)
    minor = determinant(_matrix(m.dtype, n, n, lambda i, j: m[i + (i >= row), j + (j >= column)]))
    return -minor if (row + column) % 2 else minor


def determinant(a: Any) -> Any:
    """The determinant of a square matrix of up to four rows."""
    _need_square("determinant", a)
    if len(a) > 4:
        refuse("it takes up to 4 rows", "determinant() cannot take ", a)
    if len(a) == 2:
        return a[0, 0] * a[1, 1] - a[0, 1] * a[1, 0]
    return a[0, 0] if len(a) == 1 else total(tabulate(len(a), lambda j: a[0, j] * _cofactor(a, 0, j)))


def inverse(a: Any) -> Any:
    """The inverse of a square matrix of up to four rows, or zeros if it has none."""
    _need_square("inverse", a)
    # Four rows cancel so much that Warp, too, works on them in 64 bits.
    m = shaped_type("matrix", np.float64, 4, 4)(a) if len(a) == 4 else a
    size = determinant(m)
    scale = where(size != 0, 1 / size, 0)
    return _matrix(a.dtype, len(a), len(a), lambda i, j: _cofactor(m, j, i) * scale)


def norm_l1(v: Any) -> Any:
    """The sum of a vector's numbers, each without its sign."""
    return total(abs(v))


def norm_huber(v: Any, delta: Any = 1.0) -> Any:
    """For a vector of length r: r * r / 2 while r is at most `delta`, and then delta * (r - delta / 2)."""
    square = dot(v, v)
    return where(square <= delta * delta, 0.5 * square, delta * (sqrt(square) - 0.5 * delta))


def norm_pseudo_huber(v: Any, delta: Any = 1.0) -> Any:
    """sqrt(delta**2 + length_sq(v)): a smooth length, which is `delta`, not 0, for a zero vector."""
    return delta * sqrt(1 + dot(v, v) / (delta * delta))


def smooth_normalize(v: Any, delta: Any = 1.0) -> Any:
    """v / norm_pseudo_huber(v, delta), which is smooth through zero and a little short of length 1."""
    return v / norm_pseudo_huber(v, delta)


def ddot(a: Any, b: Any) -> Any:
    """`dot` for two matrices: the sum of the products of their matching numbers."""
    return dot(a, b)


def norm_l2(v: Any) -> Any:
    """The Euclidean length, as `length` gives it."""
    return length(v)


def inverse_approx(a: Any) -> Any:
    """The same as `inverse`, and no less exact."""
    return inverse(a)
