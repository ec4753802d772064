"""`vectorize` and `guvectorize` with the GPU as their default target, and what numba's own call for it."""

from collections.abc import Callable
from typing import Any, overload

from heddle._ufunc import decorators
from heddle._ufunc.ufunc import Ufunc


@overload
def vectorize(signatures: Callable[..., Any], **options: Any) -> Ufunc: ...
@overload
def vectorize(signatures: object = (), **options: Any) -> Callable[[Any], Ufunc]: ...


def vectorize(signatures: Any = (), *, target: str = "cuda", **options: Any) -> Any:
    """As `heddle.vectorize`."""
    return decorators.vectorize(signatures, target=target, **options)


def guvectorize(
    signatures: Any, layout: str | None = None, *, target: str = "cuda", **options: Any
) -> Callable[[Any], Ufunc]:
    """As `heddle.guvectorize`."""
    return decorators.guvectorize(signatures, layout, target=target, **options)


class _Builder:
    """`numba.vectorize(target="cuda")` makes one of these, adds each signature, and then builds."""

    def __init__(self, function: Any, *layout: str, targetoptions: dict[str, Any], **options: Any) -> None:
        self._function, self._layout, self._options = function, layout, options | targetoptions
        self._signatures: list[Any] = []

    def add(self, sig: Any) -> None:
        self._signatures.append(sig)

    def disable_compile(self) -> None:
        """A ufunc with signatures takes no others anyway."""

    def build_ufunc(self) -> Any:
        decorator: Any = guvectorize if self._layout else vectorize
        return decorator(self._signatures, *self._layout, **self._options)(self._function)


CUDAVectorize = CUDAGUFuncVectorize = _Builder
