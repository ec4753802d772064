"""Running an operator's function on one device and stream, or recording its work there."""

import functools
import gc
from collections.abc import Callable
from typing import Any

from heddle import _core, _graphs
from heddle._grad.arrays import paused
from heddle.errors import CaptureError, CudaSupportError

HOST = -1


@functools.cache
def host_device() -> int:
    """The device that works in the host's memory: an emulated one, or else the CPU itself."""
    try:
        return HOST if _core.Device(0).is_gpu else 0
    except CudaSupportError:  # a GPU that cannot be used, as after a fork, is no obstacle
        return HOST


def check_gpu(name: str) -> None:
    if not _core.Device(0).is_gpu:
        raise RuntimeError(
            f"{name} got arrays on a GPU, but heddle's kernels run on the CPU in this process\n"
            "  hint: unset HEDDLE_BACKEND, or see what `heddle info` says"
        )


def record(scope: _core.Scope, name: str, work: Callable[[], Any]) -> tuple[_graphs.Graph, Any]:
    """Gives the graph of `work`, and its result, which must hold none of the arrays that it made."""

    def capture() -> tuple[_graphs.Graph, Any]:
        with paused(), _graphs.recorded(0, "all") as graph:
            result = work()
        return graph, result

    try:
        graph, result = scope.run(capture)
    except CaptureError as error:
        error.add_note(f"The function {name} is being traced, so its arrays have shapes but no values.")
        raise
    if _core.shares_temporaries(graph):
        gc.collect()
    if _core.shares_temporaries(graph):
        raise CaptureError(
            f"{name} keeps an array that it made while it was traced, and no work has filled that array\n"
            "  hint: make arrays that outlast a call outside the function"
        )
    return graph, result


def free_spare_memory(device: int) -> None:
    """A recording's arrays were only for their addresses, and the other library will need the memory."""
    if device != HOST and _core.Device(device)._count_spare():
        _core.Device(device)._flush()


def core_array(result: Any) -> Any:
    """What lies under another front's array: a device array, or NumPy's. Anything else stays as it is."""
    return getattr(result, "_heddle_array", result)
