"""The ufuncs behind a device array's operators, which src/python/array/operators.c finds by name.

They have NumPy's types, where a ufunc from `vectorize` has the kernel language's.
"""

from typing import Any

import numpy as np

from heddle import types
from heddle._arrays.work import OPTIONS
from heddle._ufunc.resolution import PYTHON_NUMBER, DType, Operand, rank
from heddle._ufunc.ufunc import Binding, Ufunc
from heddle.cuda.np.numpy_support import from_dtype
from heddle.library import _elementwise

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
_PYTHON_TYPES = {"i": int, "f": float, "c": complex}
# The types in which a Python int of so many digits is compared with an array of integers.
_COMPARED_AS: dict[int, DType] = {24: np.dtype(np.int32), 63: np.dtype(np.int64), 64: np.dtype(np.uint64)}


class _Operator(Ufunc):
    _model: np.ufunc

    def _bind(self, key: Any, dtype: Any, casting: Any, lengths: tuple[int, ...]) -> Binding:
        if len(key) < self.nargs:
            return super()._bind(key, dtype, casting, lengths)
        out, *inputs = (self._read_operand(at, *each) for at, each in enumerate(key))
        *taken, made = map(from_dtype, self._resolve(inputs))
        overload = self._overload(types.Signature(made, taken))
        dtypes = self._working_dtypes(overload, inputs, [out.dtype if out.origin else None], "same_kind")
        return self._loop(overload, dtypes, False, ())[0], dtypes, False

    def _resolve(self, inputs: list[Operand]) -> tuple[DType, ...]:
        """The types that the function takes, and then the one that it gives."""
        given = [_PYTHON_TYPES[each.dtype.kind] if _is_number(each) else each.dtype for each in inputs]
        for each in inputs:
            if rank(each.dtype) > rank(np.dtype(complex)) and each.dtype.kind not in "mM":
                raise TypeError(self._complaint(-1, f"takes numbers and times, not {each}"))
        *taken, made = self._model.resolve_dtypes((*given, None))
        if self._model in _COMPARISONS and int in map(_if_class, given) and taken[0].kind in "iu":
            return (*_compared_exactly(inputs), made)
        # A kernel converts between units itself, where a cast would pass through the host.
        return (*(a.dtype if a.dtype.kind in "mM" else b for a, b in zip(inputs, taken, strict=True)), made)


def _is_number(operand: Operand) -> bool:
    return operand.origin == PYTHON_NUMBER


def _if_class(given: object) -> object:
    """A dtype equals the Python type that it stands for, so it must be kept out of a search for that."""
    return given if isinstance(given, type) else None


def _compared_exactly(inputs: list[Operand]) -> list[DType]:
    """A Python int need not fit in the array's type. If no integer type holds it, only its sign matters."""
    digits = max(each.digits for each in inputs)
    fitting = next((dtype for most, dtype in _COMPARED_AS.items() if digits <= most), None)
    if fitting is None:
        return [np.dtype("f8" if _is_number(each) else "i1") for each in inputs]
    return [fitting if _is_number(each) else each.dtype for each in inputs]


def _operator(model: np.ufunc, identity: Any = None, function: Any = None) -> Ufunc:
    def unary(x: Any) -> Any:
        return model(x)

    def binary(x: Any, y: Any) -> Any:
        return model(x, y)

    function = function or (unary if model.nin == 1 else binary)
    function.__code__ = function.__code__.replace(co_name=model.__name__)
    function.__name__ = function.__qualname__ = model.__name__
    made = _Operator(function, (), None, "parallel", identity, OPTIONS)
    made._model = model
    return made


add, subtract, multiply = _operator(np.add, 0), _operator(np.subtract), _operator(np.multiply, 1)
divide, floor_divide, remainder = map(_operator, (np.divide, np.floor_divide, np.remainder))
power = _operator(np.power, function=_elementwise.power)
square, sqrt, negative, positive = map(_operator, (np.square, np.sqrt, np.negative, np.positive))
absolute, invert, left_shift, right_shift = map(_operator, (np.abs, np.invert, np.left_shift, np.right_shift))
bitwise_and, bitwise_or, bitwise_xor = map(_operator, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
equal, not_equal, less, less_equal, greater, greater_equal = map(_operator, _COMPARISONS)
minimum, maximum = _operator(np.minimum, "reorderable"), _operator(np.maximum, "reorderable")
logical_and, logical_or = _operator(np.logical_and, True), _operator(np.logical_or, False)
