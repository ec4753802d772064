"""The list of devices, and the thread's current one."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

from heddle import _core
from heddle.cuda.cudadrv._contexts import Context, Device, device_at

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


class _DeviceList(Sequence[Device]):
    """Looking at a device does not make a context on it."""

    def __len__(self) -> int:
        return _core.device_count()

    def __getitem__(self, index: Any) -> Any:
        try:
            return self.lst[index]
        except IndexError:
            raise IndexError(
                f"there is no device {index}: they are numbered from 0 to {len(self) - 1}"
            ) from None

    def __repr__(self) -> str:
        return ", ".join(map(repr, self.lst))

    @property
    def lst(self) -> list[Device]:
        return [device_at(number) for number in range(len(self))]

    @property
    def current(self) -> Device | None:
        """This thread's device, or None before its first use of one."""
        number = _core.selected_device()
        return None if number is None else device_at(number)


gpus = _DeviceList()


def get_context(devnum: Any = None) -> Context:
    """The current device's context. With `devnum`, that device becomes the current one first."""
    if devnum is not None:
        gpus[operator.index(devnum)]._select()
    return device_at(_core.get_current_device().id).get_primary_context()


def require_context(fn: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Decorate `fn` so that the thread has a current device when it runs."""

    @functools.wraps(fn)
    def with_context(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        _core.get_current_device()
        return fn(*args, **kwargs)

    return with_context


def reset() -> None:
    """Wait for every device in use, give spare memory back to the driver, and forget this thread's device.

    Arrays and streams stay valid, and so does other libraries' memory.
    """
    for device in gpus:
        device.reset()
    _core.deselect_device()
