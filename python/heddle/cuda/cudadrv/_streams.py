"""Streams and events, as numba.cuda spells them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

from heddle import _core
from heddle.cuda.cudadrv._pointer import Address
from heddle.errors import CudaAPIError

if TYPE_CHECKING:
    import asyncio


class Stream(_core.Stream):
    """A queue of work on a device. Work on different streams may overlap."""

    @property
    def handle(self) -> Address:
        """The driver's CUstream."""
        return Address(int(self))

    @contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        """Wait for the stream at the end of a `with` block."""
        yield self
        self.synchronize()

    def add_callback(self, callback: Callable[[Self, int, Any], object], arg: object = None) -> None:
        """Call `callback(stream, status, arg)` after the work so far, and before any later work.

        `status` is 0 or a CUresult. On a GPU the call is made on another thread, and cannot use a device.
        """
        if not callable(callback):
            raise TypeError(f"a callback must be callable, not {callback!r}")
        self._call(lambda status: callback(self, status, arg))

    def async_done(self) -> "asyncio.Future[Self]":
        """A future of the running event loop. Its result is the stream, once the work so far is done."""
        import asyncio

        loop = asyncio.get_running_loop()
        future: asyncio.Future[Self] = loop.create_future()

        def resolve(status: int) -> None:
            if future.done():
                return
            if status:
                future.set_exception(CudaAPIError(status, "the stream's work failed"))
            else:
                future.set_result(self)

        def notify(status: int) -> None:
            with suppress(RuntimeError):  # the loop has closed, so nobody is waiting
                loop.call_soon_threadsafe(resolve, status)

        self._call(notify)
        return future


class Event(_core.Event):
    """A point in a stream's work, to wait for or to time."""

    @property
    def handle(self) -> Address:
        """The driver's CUevent."""
        return Address(super().handle)


def stream() -> Stream:
    """A new stream on the current device."""
    return Stream()


def default_stream() -> Stream:
    """The stream that work goes to when it names none, on whichever device the work is.

    Its work starts after all earlier work on streams from stream(), and ends before any later work on them.
    """
    return Stream(0)


def legacy_default_stream() -> Stream:
    """default_stream(), by the driver's other handle for it."""
    return Stream(1)


def per_thread_default_stream() -> Stream:
    """Stands for a stream of its own in each thread that uses it."""
    return Stream(2)


def external_stream(ptr: int) -> Stream:
    """Wrap another library's CUstream on the current device. heddle never destroys it."""
    return Stream(getattr(ptr, "value", ptr) or 0)


def event(timing: bool = True) -> Event:
    """A new event on the current device. One without `timing` is cheaper, but cannot measure a time."""
    return Event(timing)


def event_elapsed_time(evtstart: _core.Event, evtend: _core.Event) -> float:
    """The milliseconds between two recorded events. It waits for both."""
    return evtstart.elapsed_time(evtend)
