"""What heddle must ask of other array libraries by name, because no protocol covers it.

Nothing here imports one: a library that matters is loaded already.
"""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any


@functools.lru_cache(maxsize=64)
def libraries_of(class_: type) -> tuple[str, ...]:
    """The packages that define a class and its bases."""
    return tuple({str(base.__module__).partition(".")[0] for base in class_.__mro__})


def current_stream(library: str, device: int) -> int:
    """The handle of the stream that gets the library's next work on that GPU."""
    module = sys.modules[library]
    if library == "torch":
        return int(module.cuda.current_stream(device).cuda_stream)
    if library == "warp":
        return int(module.get_stream(f"cuda:{device}").cuda_stream or 0)
    with module.cuda.Device(device):
        return int(module.cuda.get_current_stream().ptr)


def stream_getters() -> tuple[Callable[[int], Any], ...]:
    """For each loaded library that can capture a graph, its quickest way from a GPU to the current stream."""
    torch, cupy = sys.modules.get("torch._C"), sys.modules.get("cupy.cuda.stream")
    getters = getattr(torch, "_cuda_getCurrentRawStream", None), getattr(cupy, "get_current_stream", None)
    return tuple(getter for getter in getters if getter)


def version_advancer() -> Callable[[Iterable[Any]], object]:
    """A function that tells autograd that some tensors have been written. It skips inference tensors."""
    torch = sys.modules["torch"]
    if tuple(map(int, torch.__version__.split(".")[:2])) < (2, 5):
        return _write_no_elements
    # This is all that torch.autograd.graph.increment_version calls, and a launch has no time for the wrapper.
    advance: Callable[[Iterable[Any]], object] = torch._C._increment_version
    return advance


def _write_no_elements(tensors: Iterable[Any]) -> None:
    """A view shares its base's version, so a write to an empty one advances that and changes nothing else."""
    for tensor in tensors:
        if not tensor.is_inference():
            tensor.detach().as_strided((0,), (1,)).zero_()
