"""CUDA's functions of bfloat16, for kernels: `hadd`, `hfma`, `hexp`, `float32_to_bfloat16_rz` and so on."""

import re
from typing import TYPE_CHECKING, Any

from heddle.library import halves
from heddle.library._half_docs import described as _described
from heddle.types import bfloat16

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


__all__ = ["bfloat16"]


def _spelled_out(name: str) -> str:
    """short2bfloat16_rn is also int16_to_bfloat16_rn."""
    return re.sub("[a-z]+", lambda word: halves.NUMPY_NAMES.get(word[0], word[0]), name.replace("2", "_to_"))


_conversions = _described(halves.conversions(bfloat16, "bfloat16"), "bfloat16")
halves.publish(globals(), _conversions)
halves.publish(globals(), {_spelled_out(name): function for name, function in _conversions.items()})
halves.publish(
    globals(), _described(halves.operations(bfloat16) | halves.math_functions(bfloat16), "bfloat16")
)
