"""CUDA's functions of float16, for kernels: `hadd`, `hfma`, `hlt`, `hexp`, `__float2half_rz` and so on."""

from typing import TYPE_CHECKING, Any

from heddle.library import halves
from heddle.types import float16

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


__half = float16
_operations = halves.operations(float16)
halves.publish(
    globals(), {f"__{n}": f for n, f in (_operations | halves.conversions(float16, "half")).items()}
)
halves.publish(globals(), _operations | halves.math_functions(float16))
