"""The parts of Warp that heddle does not have. Annotations and decorators may name them; a use raises."""

import functools
import re
from typing import Any

_FEATURES = {
    "meshes and geometry queries": (
        "Mesh",
        "mesh_",
        "Bvh",
        "bvh_",
        "MarchingCubes",
        "intersect_",
        "closest_",
    ),
    "volumes and textures": ("Volume", "volume_", "Texture", "texture_"),
    "hash grids": ("HashGrid", "hash_grid_"),
    "tiles": ("tile", "untile", "launch_tiled"),
    "native snippets": ("func_native",),
    "indexed and fabric arrays": ("indexedarray", "fabricarray", "indexedfabricarray"),
    "custom allocators": ("Allocator", "ScopedAllocator", "set_device_allocator", "set_cuda_allocator"),
    "device aliases": ("map_cuda_device", "unmap_cuda_device"),
    "addresses and fixed arrays in kernels": ("address_of", "fixedarray"),
    "exchange with Paddle and OpenGL": (
        "from_paddle",
        "to_paddle",
        "RegisteredGLBuffer",
        "GLTextureResource",
    ),
    "handles for other processes": ("from_ipc_handle", "event_from_ipc_handle"),
    "profilers": ("timing_", "cuda_profiler_", "ScopedCudaProfiler", "ScopedMemoryTracker"),
    "saved graphs and modules": ("capture_save", "capture_load", "compile_aot_module", "load_aot_module"),
}
_DECORATORS = ("func_native", "fem.integrand")
_ANNOTATION = re.compile(r"tile|tile_stack|\w*array(\dd)?")
_ANNOTATIONS_KEYWORDS = {"dtype", "ndim", "shape", "storage", "capacity"}


class Absent(type):
    _message: str

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls.__name__ in _DECORATORS:
            return lambda function: cls
        if _ANNOTATION.fullmatch(cls.__name__) and not args and set(kwargs) <= _ANNOTATIONS_KEYWORDS:
            return cls
        raise NotImplementedError(cls._message)

    def __or__(cls, other: object) -> Any:
        return cls

    def __getitem__(cls, parameters: object) -> Any:
        return cls

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or name == "py_func":
            raise AttributeError(name)
        raise NotImplementedError(cls._message)


@functools.cache
def absent(name: str, feature: str) -> Any:
    """What stands for a name that heddle lacks. An annotation may hold it, and any other use raises."""
    if name.rpartition(".")[2].startswith("__"):
        raise AttributeError(name)
    message = f"heddle does not have Warp's {feature}, so wp.{name} cannot be used"
    return Absent(
        name,
        (),
        {
            "__doc__": f"{message}.",
            "_message": message,
            "_heddle_builtin": f"Warp's {feature}, such as wp.{name}",
        },
    )


def find(name: str) -> Any:
    for feature, prefixes in _FEATURES.items():
        if name.startswith(prefixes):
            return absent(name, feature)
    raise AttributeError(f"heddle.warp has no attribute {name!r}")
