"""numba.cuda.typing, of which programs use `signature` and `typeof`."""

from heddle.types import Signature as Signature
from heddle.types import Type


def signature(return_type: Type | None, *args: Type) -> Signature:
    return Signature(return_type, args)
