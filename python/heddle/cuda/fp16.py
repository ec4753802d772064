"""CUDA's functions of float16, for kernels: `hadd`, `hfma`, `hlt`, `hexp`, `__float2half_rz` and so on."""

from typing import TYPE_CHECKING, Any

from heddle.library import halves
from heddle.library._half_docs import described as _described
from heddle.types import float16

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


__half = float16
_operations = _described(halves.operations(float16), "float16")
_conversions = _described(halves.conversions(float16, "half"), "float16")
halves.publish(globals(), {f"__{name}": function for name, function in (_operations | _conversions).items()})
halves.publish(globals(), _operations | _described(halves.math_functions(float16), "float16"))
