"""np.interp."""

from typing import Any

import numpy as np

from heddle.library._compiler import broadcast, expression, refuse
from heddle.library._expressions import as_operand
from heddle.library._operands import rank_of


def _between(x: Any, x0: Any, x1: Any, y0: Any, y1: Any) -> Any:
    """As in NumPy, an infinite value at one end gives NaN only if the other end does too."""
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    if y != y:
        y = slope * (x - x1) + y1
    return y0 if y != y and y0 == y1 else y


def _at(given: Any, xp: Any, fp: Any, left: Any, right: Any) -> Any:
    x, kind = np.float64(given), type(fp[0] * 1.0)
    if x != x and len(xp) > 1:
        return kind(x)
    if x < xp[0]:
        return kind(fp[0] if left is None else left)
    if x > xp[-1]:
        return kind(fp[-1] if right is None else right)
    i = max(int(np.searchsorted(xp, x, "right")) - 1, 0)
    if i == len(xp) - 1:
        return kind(fp[i])
    y0, y1 = kind(fp[i]), kind(fp[i + 1])
    y = _between(x, np.float64(xp[i]), np.float64(xp[i + 1]), y0, y1)
    return y0 if x == xp[i] and y != y0 else y


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    if rank_of(xp) != 1 or rank_of(fp) != 1:
        refuse("give it two vectors", "np.interp() cannot interpolate in ", xp, " and ", fp)
    if len(xp) != len(fp) or len(xp) == 0:
        raise ValueError("xp and fp of np.interp() must have one length, which is not 0")
    x, xp, fp = as_operand(x), as_operand(xp), as_operand(fp)
    if rank_of(x) == 0:
        return _at(x, xp, fp, left, right)
    whole = (*x.shape, len(xp))
    ends = as_operand(left), as_operand(right)
    return expression(x.ndim, _at, x, broadcast(xp, whole), broadcast(fp, whole), *ends)
