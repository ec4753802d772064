"""The parts of Warp that heddle does not have. An annotation may name them, but nothing may use them."""

import functools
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
    "Tape and adjoints": ("Tape", "grad", "func_grad", "func_replay", "adjoint"),
    "native snippets": ("func_native",),
    "indexed and fabric arrays": ("indexedarray", "fabricarray", "indexedfabricarray"),
    "conditional graphs": ("capture_if", "capture_while"),
    "custom allocators": ("Allocator", "ScopedAllocator", "set_device_allocator", "set_cuda_allocator"),
}


class _Absent(type):
    _message: str

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(cls._message)

    def __getitem__(cls, parameters: object) -> Any:
        return cls

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or name == "py_func":
            raise AttributeError(name)
        raise NotImplementedError(cls._message)


@functools.cache
def absent(name: str, feature: str) -> Any:
    if name.rpartition(".")[2].startswith("__"):
        raise AttributeError(name)
    message = f"heddle does not have Warp's {feature}, so wp.{name} cannot be used"
    return _Absent(name, (), {"_message": message, "_heddle_builtin": f"Warp's {feature}, such as wp.{name}"})


def find(name: str) -> Any:
    for feature, prefixes in _FEATURES.items():
        if name.startswith(prefixes):
            return absent(name, feature)
    raise AttributeError(f"heddle.warp has no attribute {name!r}")
