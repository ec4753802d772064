"""Keeps the Python numbers in a call of a function without signatures from being rounded too early.

Each first takes the type of the arrays beside it, so that `x * k` is computed as NumPy would. It gets its own
type back if the function also works on it apart from the arrays, or if it is an int with too many digits.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from heddle import _core
from heddle._ufunc.resolution import PYTHON_NUMBER, DType, Operand, is_inexact, real_part
from heddle.errors import TypingError

_FLOAT64 = np.dtype(np.float64)
_FLOAT_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}

Typer = Callable[[tuple[DType, ...]], _core.Loop]


def exact_types(
    inputs: Sequence[Operand], guessed: tuple[DType, ...], output_count: int, typed: Typer
) -> tuple[DType, ...]:
    """The types for the inputs. `typed` gives the function's loop for any types, as it did for `guessed`."""

    def uses(dtypes: tuple[DType, ...], positions: set[int]) -> list[set[int]]:
        masks = typed(dtypes).weak_uses(sum(1 << output_count + at for at in positions))
        return [{at for at in positions if mask >> output_count + at & 1} for mask in masks]

    def retyped(dtypes: tuple[DType, ...], changes: dict[int, DType]) -> tuple[DType, ...]:
        changed = tuple(changes.get(at, each) for at, each in enumerate(dtypes))
        with suppress(TypingError):  # the function may do what only a float can
            typed(changed)
            return changed
        return dtypes

    weak = {
        at for at, each in enumerate(inputs) if each.origin == PYTHON_NUMBER and each.dtype != guessed[at]
    }
    narrow = {at for at in weak if _is_narrow(inputs[at], guessed[at])}
    lossy = {at for at in weak if inputs[at].digits > _digits(guessed[at])}
    chosen, restored = guessed, set[int]()
    # A number that gets its own type back may widen what another one meets.
    while lossy := lossy | uses(chosen, narrow - restored)[0]:
        chosen = retyped(chosen, {at: _own_type(inputs[at]) for at in lossy})
        restored, lossy = restored | lossy, set()
    # Python makes a fraction of `10 ** -k`, where a kernel's integers would give 0.
    were_floats = {at for at in restored if is_inexact(guessed[at])}
    as_floats = {at for at in were_floats if chosen[at] == guessed[at] and inputs[at].dtype.kind == "i"}
    _, in_power, in_product = uses(chosen, were_floats)
    # Nor does Python's `k * k` wrap around. A float64 serves for that if it holds the factors exactly.
    factors_fit = all(inputs[at].digits <= _digits(_FLOAT64) for at in in_product)
    return retyped(
        chosen, dict.fromkeys(as_floats | in_power | (in_product if factors_fit else set()), _FLOAT64)
    )


def _is_narrow(operand: Operand, dtype: DType) -> bool:
    if dtype == np.uint64:
        return not operand.is_too_long
    return _digits(dtype) < _digits(_FLOAT64)


def _digits(dtype: DType) -> float:
    """Any integer type counts as long enough, since a number that does not fit in one raises."""
    return _FLOAT_DIGITS.get(real_part(dtype).name, np.inf)


def _own_type(operand: Operand) -> DType:
    return _FLOAT64 if operand.is_too_long else operand.dtype
