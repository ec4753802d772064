"""The options of streams and events. They stand apart because dataclasses are slow to import and to make."""

from dataclasses import InitVar, dataclass


@dataclass
class StreamOptions:
    """A `nonblocking` stream is not ordered with the default one. A lower `priority` is more urgent."""

    nonblocking: bool = True
    priority: int | None = None


@dataclass
class EventOptions:
    """`blocking_sync` changes nothing. `enable_timing` is the older name of `timing_enabled`."""

    timing_enabled: bool | None = False
    blocking_sync: bool | None = False
    ipc_enabled: bool | None = False
    enable_timing: InitVar[bool | None] = None

    def __post_init__(self, enable_timing: bool | None) -> None:
        self.timing_enabled = self.timing_enabled or bool(enable_timing)
