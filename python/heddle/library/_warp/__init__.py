"""Warp's builtins, in Warp's dialect. Each also runs in the interpreter, on NumPy's scalars, for the host.

The compiler finds the operators here, and the makers of values that are more than a list of numbers.
"""

from heddle.library._warp.arithmetic import _equal as equal  # noqa: F401
from heddle.library._warp.arithmetic import _unequal as unequal  # noqa: F401
from heddle.library._warp.arithmetic import (  # noqa: F401
    abs,
    add,
    bit_and,
    bit_or,
    bit_xor,
    div,
    invert,
    lshift,
    max,
    min,
    mod,
    neg,
    pos,
    pow,
    round,
    rshift,
    sub,
)
from heddle.library._warp.transforms import _matrix_of, _transform_of, mul  # noqa: F401
from heddle.library._warp.vectors import _vector_of  # noqa: F401
