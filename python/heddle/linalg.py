"""Linear algebra for stacks of small matrices, with one thread to a matrix.

Each is a gufunc, with the shapes of its namesake in NumPy 2. A kernel can call it too, on one matrix:
`matmul(a, b, out)`, `inv(a, out)`, `solve(a, b, out)` and `det(a)`.
"""

from typing import Any

from heddle import types as _types
from heddle._ufunc import ufunc as _ufunc
from heddle.cuda import _options
from heddle.cuda.dispatcher import CUDADispatcher as _Dispatcher
from heddle.library import _linalg

__all__ = ["det", "inv", "matmul", "solve"]

_LARGEST = 32
_INTEGERS = (_types.int32, _types.uint32, _types.int64, _types.uint64)


class _Factorising(_ufunc.Ufunc):
    """Each thread has a copy of its matrix, and a GPU sets that much aside for all that it can run."""

    def _bind(self, key: Any, dtype: Any, casting: Any, lengths: tuple[int, ...]) -> _ufunc.Binding:
        side = lengths[self._layout.names.index("n")]
        if side > _LARGEST:
            hint = "hint: cupy.linalg and torch.linalg take large ones, from a device array with no copy"
            raise ValueError(
                self._complaint(
                    -1, f"takes matrices up to {_LARGEST} x {_LARGEST}, not {side} x {side}\n  {hint}"
                )
            )
        return super()._bind(key, dtype, casting, lengths)


def _gufunc(
    cls: type[_ufunc.Ufunc], in_kernel: Any, each: Any, layout: str, elements: tuple[Any, ...], doc: str
) -> _ufunc.Ufunc:
    cores = layout.replace("->", ",").split("),")
    signatures = tuple(
        _types.Signature(None, [_types.Array(element, core.count(",") + 1, "A") for core in cores])
        for element in elements
    )
    options = _options.read(device=True, debug=False, opt=True)
    made = cls(each, signatures, layout, "cuda", None, options)
    made._heddle_function = _Dispatcher(in_kernel, options)
    made.__name__ = made.__qualname__ = in_kernel.__name__
    made.__module__, made.__doc__ = __name__, doc
    return made


# float64 comes first so that integers become it, as in NumPy.
_INEXACT = (_types.float64, _types.float32, _types.complex64, _types.complex128)

matmul = _gufunc(
    _ufunc.Ufunc,
    _linalg.matmul,
    _linalg.multiply_matrices,
    "(m?,n),(n,p?)->(m?,p?)",
    (*_INTEGERS, _types.float32, _types.float64, _types.complex64, _types.complex128),
    "The product of each pair of matrices.",
)
inv = _gufunc(
    _Factorising,
    _linalg.inv,
    _linalg.invert_each,
    "(n,n)->(n,n)",
    _INEXACT,
    "The inverse of each matrix, or NaNs if it is singular.",
)
solve = _gufunc(
    _Factorising,
    _linalg.solve,
    _linalg.solve_each,
    "(n,n),(n,k?)->(n,k?)",
    _INEXACT,
    "Each x with a @ x = b, or NaNs where `a` is singular. `b` is a vector only if it has one axis.",
)
det = _gufunc(
    _Factorising,
    _linalg.det,
    _linalg.determinant_of_each,
    "(n,n)->()",
    _INEXACT,
    "The determinant of each matrix.",
)
