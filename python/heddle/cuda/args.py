"""Hints that say which way a kernel's host arrays are copied, and extensions that convert its arguments."""

from collections.abc import Callable
from typing import Any

from heddle import _core, types
from heddle._core import ArgHint as ArgHint
from heddle.cuda.typing.typeof import typeof


class In(ArgHint):
    """The array is not copied back, so what the kernel writes to it is lost."""

    _discards_writes = True


class Out(ArgHint):
    """The array is copied back. It is sent too, so elements that the kernel skips keep their values."""


class InOut(Out):
    """As for a bare array: it is sent, and copied back if the kernel may write it."""


def wrap_arg(value: Any, default: type[ArgHint] = InOut) -> ArgHint:
    return value if isinstance(value, ArgHint) else default(value)


class _ExtendedLauncher:
    """Passes each argument through the `prepare_args` of the kernel's extensions, the last one first."""

    def __init__(self, launcher: _core.Launcher) -> None:
        self._launcher = launcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._launcher, name)

    def __reduce__(self) -> Any:
        return self._launcher.__reduce__()

    def _prepare(self, value: Any, afterwards: list[Callable[[], Any]]) -> Any:
        type_ = _type_or_name(value)
        for extension in reversed(self.dispatcher.extensions):
            type_, value = extension.prepare_args(type_, value, stream=self.stream, retr=afterwards)
        return value

    def __call__(self, *args: Any) -> None:
        afterwards: list[Callable[[], Any]] = []
        self._launcher(*(self._prepare(value, afterwards) for value in args))
        for action in afterwards:
            action()


def _type_or_name(value: Any) -> types.Type:
    """An extension is there for values that kernels cannot take, and those have only their class's name."""
    try:
        return typeof(value)
    except (ValueError, NotImplementedError):
        return types.Type(type(value).__name__)
