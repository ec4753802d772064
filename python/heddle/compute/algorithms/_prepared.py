"""What the `make_` functions return.

In cuda.compute such an object holds compiled code. Here the code is compiled at the first call and kept in
the kernel cache, so the object holds only the options that its calls leave out.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any, TypeVar

from heddle.compute import _arrays, _captures
from heddle.compute._proxy import ProxyArray, ProxyValue
from heddle.compute.algorithms._buffers import DoubleBuffer
from heddle.compute.iterators import IteratorBase
from heddle.compute.op import OpAdapter, OpKind, bind_operator, kind_of_operator

_Function = TypeVar("_Function", bound=Callable[..., None])

_HEADER = b"heddle.compute 1\n"

# Scratch memory comes from the pool. Programs allocate what they are told to, and some allocators refuse 0.
_STORAGE_BYTES = 1

# For each algorithm's name, its function, and whether its calls have a `temp_storage`.
_algorithms: dict[str, tuple[Callable[..., None], bool]] = {}


def preparable(name: str, *, takes_storage: bool = True) -> Callable[[_Function], _Function]:
    """Marks the function that a prepared algorithm of that name calls."""

    def register(function: _Function) -> _Function:
        _algorithms[name] = function, takes_storage
        return function

    return register


class Algorithm:
    """An algorithm from a `make_` function. Call it with the keywords of the algorithm's own function.

    Except for searches and transforms it also takes `temp_storage`. With None it only returns the size to
    allocate for that, and with any array it runs.
    """

    def __init__(self, name: str, options: dict[str, int]) -> None:
        self._name, self._options = name, options
        self._function, self._takes_storage = _algorithms[name]

    def __call__(self, **arguments: Any) -> Any:
        if not self._takes_storage:
            return self._function(**arguments)
        if "temp_storage" not in arguments:
            raise TypeError(f"this {self._name} needs the keyword temp_storage: None, or else a device array")
        if arguments.pop("temp_storage") is not None:
            self._function(**arguments, **self._options)
        return _STORAGE_BYTES

    def serialize(self) -> bytes:
        """The bytes from which `deserialize` makes it again."""
        return _HEADER + json.dumps([self._name, self._options]).encode()

    def __reduce__(self) -> tuple[Any, ...]:
        return deserialize, (self.serialize(),)

    def __repr__(self) -> str:
        return f"<heddle.compute algorithm {self._name}>"


def serialize(algorithm: Algorithm) -> bytes:
    """The bytes from which `deserialize` makes the result of a `make_` function again. They hold no code."""
    if not isinstance(algorithm, Algorithm):
        raise TypeError(
            f"only what a make_ function returns is serializable, not a {type(algorithm).__name__}"
        )
    return algorithm.serialize()


def deserialize(blob: bytes) -> Algorithm:
    """The algorithm that was passed to `serialize`."""
    data = bytes(memoryview(blob))
    try:
        if data.startswith(_HEADER):
            name, options = json.loads(data.removeprefix(_HEADER))
            return Algorithm(name, dict(options))
    except (KeyError, TypeError, ValueError):
        pass
    raise ValueError("this blob is damaged, or does not come from the serialize() of heddle.compute")


def prepare(name: str, *operands: Any, **options: int) -> Algorithm:
    """Checks the operands. As in cuda.compute, operands of the same kinds give the same object."""
    return _algorithm_for(name, tuple(map(_kind_of, operands)), **options)


@functools.lru_cache(maxsize=1024)
def _algorithm_for(name: str, kinds: tuple[object, ...], **options: int) -> Algorithm:
    return Algorithm(name, options)


def _kind_of(operand: Any) -> object:
    if operand is None:
        return None
    if isinstance(operand, IteratorBase):
        return operand.kind
    if isinstance(operand, DoubleBuffer):
        return _kind_of(operand.current())
    if isinstance(operand, (ProxyArray, ProxyValue)):
        return operand.dtype
    if _captures.is_array(operand):
        return _arrays.dtype_of(operand)
    if hasattr(operand, "dtype"):
        return _arrays.host_item(operand, "a value on the host").dtype
    if callable(operand) or isinstance(operand, (OpKind, OpAdapter)):
        return kind_of_operator(bind_operator(operand))
    raise TypeError(f"expected a device array, an iterator, an operator or a NumPy value, not {operand!r}")


def clear_all_caches() -> None:
    """Forget the operators and the prepared algorithms. Compiled code stays in the kernel cache."""
    _algorithm_for.cache_clear()
    _captures.forget()
