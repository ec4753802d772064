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


def ways_to_current_streams() -> list[tuple[object, ...]]:
    """For each loaded library that can capture a graph, what may give its current stream on a GPU.

    A way is a class with a DLPack exchange table, a function that Cython exports, or a Python function.
    """
    ways: list[tuple[object, ...]] = []
    if raw_stream := getattr(sys.modules.get("torch._C"), "_cuda_getCurrentRawStream", None):
        ways.append((getattr(sys.modules.get("torch"), "Tensor", None), raw_stream))
    if current := getattr(sys.modules.get("cupy.cuda.stream"), "get_current_stream", None):
        exported = getattr(sys.modules.get("cupy_backends.cuda.stream"), "__pyx_capi__", {})
        ways.append((exported.get("get_stream_ptr"), current))
    return ways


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
