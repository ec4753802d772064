"""NumPy's rules for the types of a call."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from heddle import types

DType = np.dtype[Any]

# As src/python/ufunc/ufunc.h numbers them.
ABSENT, PYTHON_NUMBER, NUMPY_SCALAR, HOST_ARRAY, DEVICE_ARRAY = range(5)

# A weak number takes the type of any parameter of these kinds.
_TAKEN_BY = {"b": "biufc", "i": "iufcm", "u": "iufcm", "f": "fc", "c": "c"}
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


class Operand(NamedTuple):
    dtype: DType  # in this machine's byte order; for a Python number, the one that NumPy would give it
    origin: int
    digits: int = 0  # of a Python int: it has at most so many binary ones

    @property
    def is_too_long(self) -> bool:
        """Whether it is an int that no int64 holds."""
        return self.digits >= np.iinfo(np.int64).bits

    def __str__(self) -> str:
        return (
            f"a Python {self.dtype.name.rstrip('12468')}" if self.origin == PYTHON_NUMBER else str(self.dtype)
        )


class Overload(NamedTuple):
    """`signature` is the function's own, and the dtypes are those of its elements."""

    signature: types.Signature
    inputs: tuple[DType, ...]
    outputs: tuple[DType, ...]
    family: tuple[DType, ...] = ()  # the overloads of one family see the same globals


Rule = Callable[[Operand, DType], bool]


def rank(dtype: DType) -> int:
    """bfloat16 has no kind of its own."""
    return _RANKS.get(dtype.kind, 2 if "float" in dtype.name else len(_RANKS))


def is_inexact(dtype: DType) -> bool:
    return rank(dtype) in (_RANKS["f"], _RANKS["c"])


def _fits_weakly(operand: Operand, wanted: DType) -> bool:
    kind = "f" if rank(wanted) == _RANKS["f"] else wanted.kind
    return kind in _TAKEN_BY.get(operand.dtype.kind, "")


def _rules(inputs: Sequence[Operand], casting: Any, forced: bool, narrows_host: bool) -> Iterator[Rule]:
    """From the strictest to the most lenient."""
    highest = max((rank(each.dtype) for each in inputs if each.origin != PYTHON_NUMBER), default=-1)

    def is_weak(operand: Operand) -> bool:
        return operand.origin == PYTHON_NUMBER and rank(operand.dtype) <= highest

    def is_safe(operand: Operand, wanted: DType) -> bool:
        return np.can_cast(operand.dtype, wanted, "equiv" if casting in ("no", "equiv") else "safe")

    yield lambda a, to: rank(a.dtype) == rank(to) if is_weak(a) else a.dtype == to
    yield lambda a, to: _fits_weakly(a, to) if is_weak(a) else a.dtype == to
    yield lambda a, to: _fits_weakly(a, to) if is_weak(a) else is_safe(a, to)
    if forced:
        yield (
            lambda a, to: (
                (a.origin == PYTHON_NUMBER and _fits_weakly(a, to)) or np.can_cast(a.dtype, to, casting)
            )
        )
    # NumPy would stop here. numba-cuda goes on to convert what is on the host, and programs rely on that.
    yield lambda a, to: is_safe(a, to) or (a.origin <= NUMPY_SCALAR and _fits_weakly(a, to))
    if narrows_host:
        yield lambda a, to: is_safe(a, to) or (a.origin <= HOST_ARRAY and _fits_weakly(a, to))


def choose(
    overloads: Sequence[Overload],
    inputs: Sequence[Operand],
    outputs: Sequence[DType | None],
    dtype: DType | None,
    casting: Any,
    narrows_host: bool,
) -> Overload | None:
    """An exact match, or else the first that the inputs can be cast to safely."""
    if dtype is not None:
        overloads = [each for each in overloads if all(output == dtype for output in each.outputs)]
    for rule in _rules(inputs, casting, dtype is not None, narrows_host):
        found = [each for each in overloads if all(map(rule, inputs, each.inputs))]
        alike = [each for each in found if each.inputs == found[0].inputs]
        if alike:
            return min(alike, key=lambda each: sum(map(_differs, outputs, each.outputs)))
    return None


def _differs(given: DType | None, declared: DType) -> bool:
    return given is not None and given != declared


def guesses(inputs: Sequence[Operand], dtype: DType | None, casting: Any) -> Iterator[tuple[DType, ...]]:
    """The types to try for a function without signatures, in order.

    A Python number takes the precision of the floats beside it. Integers keep 64 bits. This settles the
    type of the result, but weak.py may then give a number its own type back.
    """
    own = tuple(each.dtype for each in inputs)
    if dtype is not None:
        yield tuple(dtype if _goes_into(each, dtype, casting) else each.dtype for each in inputs)
    floats = [each.dtype for each in inputs if each.origin != PYTHON_NUMBER and is_inexact(each.dtype)]
    real = max(map(real_part, floats), key=lambda each: each.itemsize, default=None)
    if real is not None and real.itemsize < np.dtype(float).itemsize:
        weak = {"i": real, "f": real, "c": np.dtype(np.complex64)}
        for kinds in ("ifc", "fc"):  # an integer may be a count or an index
            yield tuple(
                weak[each.dtype.kind]
                if each.origin == PYTHON_NUMBER and each.dtype.kind in kinds
                else each.dtype
                for each in inputs
            )
    if floats and any(each.is_too_long for each in inputs):
        yield tuple(np.dtype(float) if each.is_too_long else each.dtype for each in inputs)
    if any(each.dtype == np.uint64 for each in inputs):
        yield tuple(
            np.dtype(np.uint64) if each.origin == PYTHON_NUMBER and each.dtype.kind == "i" else each.dtype
            for each in inputs
        )
    yield own


def real_part(dtype: DType) -> DType:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def _goes_into(operand: Operand, dtype: DType, casting: Any) -> bool:
    if operand.origin == PYTHON_NUMBER:
        return _fits_weakly(operand, dtype)
    return np.can_cast(operand.dtype, dtype, casting)


def converts_in_kernel(source: DType, target: DType) -> bool:
    """Whether a kernel's own conversion is NumPy's, so that no copy is needed."""
    return max(rank(source), rank(target)) < len(_RANKS) and (source.kind != "c" or target.kind == "c")
