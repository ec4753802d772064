"""Small matrices, one to a thread. Loops index by their counters, so constant shapes stay in registers."""

import math
from typing import Any

from heddle import cuda
from heddle.library._compiler import is_differentiated, refuse, with_derivative
from heddle.library._overlap import share_memory

# In a kernel a matrix's shape may be unknown until it runs, so there is room for any up to this.
LARGEST_IN_KERNEL = 16


def _size(x: Any) -> Any:
    return abs(x.real) + abs(x.imag)


def _copy(source: Any, target: Any) -> None:
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] = source[i, j]


def _swap_rows_if(wanted: Any, a: Any, first: Any, second: Any, start: Any) -> None:
    for j in range(start, a.shape[1]):
        x, y = a[first, j], a[second, j]
        a[first, j], a[second, j] = (y, x) if wanted else (x, y)


def _subtract_row(a: Any, target: Any, factor: Any, source: Any, start: Any) -> None:
    for j in range(start, a.shape[1]):
        a[target, j] -= factor * a[source, j]


def _eliminate(work: Any, sides: Any) -> Any:
    """Makes `work` triangular by partial pivoting, and does the same to the rows of `sides`.

    Returns the sign of the permutation, or 0 if the matrix is singular.
    """
    n, sign = len(work), 1
    for k in range(n):
        best, greatest = k, _size(work[k, k])
        for i in range(k + 1, n):
            size = _size(work[i, k])
            if size > greatest or math.isnan(size):
                best, greatest = i, size
        if greatest == 0:
            return 0
        sign = sign if best == k else -sign
        for i in range(k + 1, n):
            _swap_rows_if(i == best, work, k, i, k)
            _swap_rows_if(i == best, sides, k, i, 0)
        for i in range(k + 1, n):
            factor = work[i, k] / work[k, k]
            _subtract_row(work, i, factor, k, k + 1)
            _subtract_row(sides, i, factor, k, 0)
    return sign


def _solve_in_place(work: Any, sides: Any) -> None:
    n, solvable = len(work), _eliminate(work, sides) != 0
    for j in range(sides.shape[1]):
        for i in range(n - 1, -1, -1):
            rest = sides[i, j]
            for k in range(i + 1, n):
                rest -= work[i, k] * sides[k, j]
            sides[i, j] = rest / work[i, i] if solvable else type(rest)(math.nan)


def _invert(work: Any, out: Any) -> None:
    for i in range(len(work)):
        for j in range(len(work)):
            out[i, j] = 1 if i == j else 0
    _solve_in_place(work, out)


def _determinant(work: Any) -> Any:
    sign = _eliminate(work, work[:, :0])
    product = work.dtype.type(sign)
    for k in range(len(work)):
        if sign:
            product *= work[k, k]
    return product


def _singular_determinant(work: Any) -> Any:
    """By complete pivoting, which meets a pivot of 0 last if the determinant has a gradient at all."""
    n, product = len(work), work.dtype.type(1)
    for k in range(n):
        row, column = k, k
        for i in range(k, n):
            for j in range(k, n):
                if _size(work[i, j]) > _size(work[row, column]):
                    row, column = i, j
        _swap_rows_if(True, work, k, row, k)
        _swap_rows_if(True, work.T, k, column, k)
        product *= work[k, k] if (row == k) == (column == k) else -work[k, k]
        for i in range(k + 1, n):
            if work[k, k] != 0:
                _subtract_row(work, i, work[i, k] / work[k, k], k, k + 1)
    return product


@with_derivative(lambda value, smooth, seed: (None, seed))
def _with_slope_of(value: Any, smooth: Any) -> Any:
    return value


def _smooth_determinant(a: Any, work: Any) -> Any:
    """Elimination gives up on a singular matrix, whose determinant still has a gradient."""
    product = _determinant(work)
    if is_differentiated() and product == 0:
        _copy(a, work)
        return _with_slope_of(product, _singular_determinant(work))
    return product


def multiply_matrices(a: Any, b: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = type(a[0, 0] * b[0, 0])(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            out[i, j] = total


# Under guvectorize the shapes are constants.


def _local_copy(a: Any) -> Any:
    work = cuda.local.array(a.shape, a.dtype)
    _copy(a, work)
    return work


def invert_each(a: Any, out: Any) -> None:
    _invert(_local_copy(a), out)


def solve_each(a: Any, b: Any, out: Any) -> None:
    _copy(b, out)
    _solve_in_place(_local_copy(a), out)


def determinant_of_each(a: Any, out: Any) -> None:
    out[0] = _smooth_determinant(a, _local_copy(a))


# What kernels call.


def _copy_of_square(a: Any, like: Any) -> Any:
    """Its elements are floats, and as precise as those of `like`."""
    if a.ndim != 2:
        refuse("index the stack to get one matrix", "this needs a matrix, not ", a)
    if a.shape[0] != a.shape[1] or len(a) > LARGEST_IN_KERNEL:
        raise ValueError("in a kernel, the matrix must be square and at most 16 x 16")
    room = cuda.local.array((LARGEST_IN_KERNEL, LARGEST_IN_KERNEL), type(a[0, 0] / like.dtype.type(1)))
    work = room[: len(a), : len(a)]
    _copy(a, work)
    return work


def _as_columns(a: Any) -> Any:
    return a[:, None] if a.ndim == 1 else a


def _check_output(out: Any, rows: Any, columns: Any) -> None:
    if not isinstance(out[0, 0] * out[0, 0], (float, complex)):
        refuse("give it floats", "the output cannot be ", out)
    if out.shape != (rows, columns):
        raise ValueError("the shapes of the operands do not fit together")


def matmul(a: Any, b: Any, out: Any) -> None:
    if a.ndim == 1:
        matmul(a[None], b, out[None])
    elif b.ndim == 1:
        matmul(a, b[:, None], out[:, None])
    elif a.shape[1] != b.shape[0] or out.shape != (a.shape[0], b.shape[1]):
        raise ValueError("the shapes of the operands do not fit together")
    elif share_memory(out, a) or share_memory(out, b):
        raise ValueError("the output of matmul() overlaps an operand: copy that to a local array first")
    else:
        multiply_matrices(a, b, out)


def inv(a: Any, out: Any) -> None:
    work = _copy_of_square(a, out)
    _check_output(out, len(a), len(a))
    _invert(work, out)


def solve(a: Any, b: Any, out: Any) -> None:
    work, given, sides = _copy_of_square(a, out), _as_columns(b), _as_columns(out)
    _check_output(sides, len(a), given.shape[1])
    if len(b) != len(a):
        raise ValueError("the shapes of the operands do not fit together")
    sides[...] = given
    _solve_in_place(work, sides)


def det(a: Any) -> Any:
    return _smooth_determinant(a, _copy_of_square(a, a))
