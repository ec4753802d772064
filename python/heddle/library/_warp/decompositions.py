"""Small matrices in factors, by plane rotations: Givens's for QR, and Jacobi's for the rest.

Each returns its factors, or stores them in the arguments that follow the matrix.
"""

from typing import Any

import numpy as np

from heddle.library._compiler import with_derivative
from heddle.library._warp.arithmetic import abs, copysign, max, sqrt
from heddle.library._warp.primitives import changes, numbers, where
from heddle.library._warp.vectors import _matrix, _need, _need_square, dot, get_diag, identity, transpose


def _turned(m: Any, p: int, q: int, cosine: Any, sine: Any) -> Any:
    turned = type(m)(m)
    turned[p] = cosine * m[p] + sine * m[q]
    turned[q] = cosine * m[q] - sine * m[p]
    return turned


def _jacobi_angle(pp: Any, qq: Any, pq: Any) -> Any:
    """The cosine and sine of the smaller turn that makes [[pp, pq], [pq, qq]] diagonal."""
    half = (pp - qq) / 2
    below = half + copysign(sqrt(half * half + pq * pq), half)
    tangent = where(half * half + pq * pq > 0, pq / below, 0)
    cosine = 1 / sqrt(1 + tangent * tangent)
    return cosine, cosine * tangent


def _sweeps(m: Any) -> int:
    return 1 if len(m) == 2 else 7 if m.dtype is np.float64 else 5


def _size_of(m: Any) -> Any:
    """Dividing by it keeps squares from overflowing."""
    size = max(numbers(abs(m)))
    return where(size > 0, size, m.dtype(1))


def _cleared(qt: Any, r: Any, p: int, q: int) -> Any:
    size = sqrt(r[p, p] * r[p, p] + r[q, p] * r[q, p])
    cosine, sine = where(size > 0, r[p, p] / size, 1), where(size > 0, r[q, p] / size, 0)
    r = _turned(r, p, q, cosine, sine)
    r[q, p] = 0
    return _turned(qt, p, q, cosine, sine), r


def _each_pair(function: Any, a: Any, b: Any) -> Any:
    a, b = function(a, b, 0, 1)
    if len(a) == 3:
        a, b = function(a, b, 0, 2)
        a, b = function(a, b, 1, 2)
    return a, b


def _qr(m: Any) -> Any:
    qt, r = _each_pair(_cleared, identity(len(m), m.dtype), m)
    return transpose(qt), r


def _made_orthogonal(vt: Any, rows: Any, p: int, q: int) -> Any:
    cosine, sine = _jacobi_angle(dot(rows[p], rows[p]), dot(rows[q], rows[q]), dot(rows[p], rows[q]))
    return _turned(vt, p, q, cosine, sine), _turned(rows, p, q, cosine, sine)


def _longer_first(vt: Any, rows: Any, p: int, q: int) -> Any:
    swap = rows.dtype(dot(rows[p], rows[p]) < dot(rows[q], rows[q]))
    return _turned(vt, p, q, 1 - swap, swap), _turned(rows, p, q, 1 - swap, swap)


def _over_gap(amount: Any, gap: Any, size: Any) -> Any:
    """Where two values are equal, their vectors may turn freely, and get no gradient for that."""
    return where(abs(gap) > size * (1e-14 if type(gap) is np.float64 else 1e-6), amount / gap, 0)


def _svd_gradient(m: Any, seed: Any) -> Any:
    """The rotations' own derivatives would lose that of U V^T wherever two singular values are equal."""
    u, values, v = _svd(m)
    left, right = transpose(u) * seed[0], transpose(v) * seed[2]
    together, apart = left + right - transpose(left + right), left - right - transpose(left - right)

    def item(i: Any, j: Any) -> Any:
        a, b, size = values[i], values[j], values[0]
        return (
            seed[1][i]
            if i == j
            else (_over_gap(together[i, j], b - a, size) + _over_gap(apart[i, j], b + a, size)) / 2
        )

    return u * _matrix(m.dtype, len(m), len(m), item) * transpose(v)


@with_derivative(_svd_gradient)
def _svd(m: Any) -> Any:
    size = _size_of(m)
    vt, rows = identity(len(m), m.dtype), transpose(m / size)
    for _ in range(_sweeps(m)):
        vt, rows = _each_pair(_made_orthogonal, vt, rows)
    vt, rows = _each_pair(_longer_first, vt, rows)
    u, r = _qr(transpose(rows))
    return u, get_diag(r) * size, transpose(vt)


def _made_diagonal(qt: Any, m: Any, p: int, q: int) -> Any:
    cosine, sine = _jacobi_angle(m[p, p], m[q, q], m[p, q])
    m = _turned(transpose(_turned(m, p, q, cosine, sine)), p, q, cosine, sine)
    return _turned(qt, p, q, cosine, sine), m


def _eig_gradient(m: Any, seed: Any) -> Any:
    q, values = _eig(m)
    turns, size = transpose(q) * seed[0], _size_of(m)

    def item(i: Any, j: Any) -> Any:
        return seed[1][i] if i == j else _over_gap(turns[i, j] - turns[j, i], values[j] - values[i], size) / 2

    return q * _matrix(m.dtype, 3, 3, item) * transpose(q)


@with_derivative(_eig_gradient)
def _eig(given: Any) -> Any:
    size = _size_of(given)
    qt, m = identity(3, given.dtype), given / size
    for _ in range(_sweeps(given)):
        qt, m = _each_pair(_made_diagonal, qt, m)
    return transpose(qt), get_diag(m) * size


def _need_rows(name: str, m: Any, rows: int) -> None:
    _need(name, m, "matrix", rows)
    _need_square(name, m)


@changes("U", "sigma", "V")
def svd3(A: Any, U: Any = None, sigma: Any = None, V: Any = None) -> Any:
    """Returns U, sigma and V of a 3 by 3 A = U diag(sigma) V^T, or stores them in the arguments given.

    Sigma has the largest first. U and V are rotations, so the last of sigma may be negative.
    """
    _need_rows("svd3", A, 3)
    if U is None:
        return _svd(A)
    U[:], sigma[:], V[:] = _svd(A)


@changes("U", "sigma", "V")
def svd2(A: Any, U: Any = None, sigma: Any = None, V: Any = None) -> Any:
    """Returns U, sigma and V of a 2 by 2 A = U diag(sigma) V^T, or stores them in the arguments given.

    Sigma has the largest first, and none negative.
    """
    _need_rows("svd2", A, 2)
    u, values, v = _svd(A)
    u[:, 1] = u[:, 1] * copysign(A.dtype(1), values[1])
    if U is None:
        return u, abs(values), v
    U[:], sigma[:], V[:] = u, abs(values), v


@changes("Q", "R")
def qr3(A: Any, Q: Any = None, R: Any = None) -> Any:
    """Returns the rotation Q and the upper triangle R of a 3 by 3 A = Q R, or stores them in those given."""
    _need_rows("qr3", A, 3)
    size = _size_of(A)
    q, r = _qr(A / size)
    if Q is None:
        return q, r * size
    Q[:], R[:] = q, r * size


@changes("Q", "d")
def eig3(A: Any, Q: Any = None, d: Any = None) -> Any:
    """Returns Q and d of a symmetric 3 by 3 A = Q diag(d) Q^T, or stores them in the arguments given.

    The eigenvalues d are in no particular order, and the eigenvectors are the columns of Q.
    """
    _need_rows("eig3", A, 3)
    if Q is None:
        return _eig(A)
    Q[:], d[:] = _eig(A)
