"""Streams and events, as numba.cuda spells them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from heddle import _core


class Stream(_core.Stream):
    """A queue of work on a device. Work on different streams may overlap."""

    @contextmanager
    def auto_synchronize(self) -> Iterator[Self]:
        """Wait for the stream at the end of a `with` block."""
        yield self
        self.synchronize()


def stream() -> Stream:
    """A new stream on the current device."""
    return Stream()


def default_stream() -> Stream:
    """The stream that work goes to when it names none.

    Its work starts after all earlier work on other streams, and ends before any later work on them.
    """
    return Stream(0)


def event(timing: bool = True) -> _core.Event:
    """A new event on the current device. One without `timing` is cheaper, but cannot measure a time."""
    return _core.Event(timing)


def event_elapsed_time(evtstart: _core.Event, evtend: _core.Event) -> float:
    """The milliseconds between two recorded events. It waits for both."""
    return evtstart.elapsed_time(evtend)
