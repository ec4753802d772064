"""Functions that tell numba's compiler something."""

from typing import Any


def literal_unroll(container: Any) -> Any:
    """Marks a loop over a tuple whose items differ in type. heddle unrolls such a loop unasked."""
    return container
