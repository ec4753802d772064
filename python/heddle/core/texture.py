"""The names of cuda.core.texture, which heddle does not have."""

from heddle.core._absent import absent

__all__ = [
    "MipmappedArray",
    "MipmappedArrayOptions",
    "OpaqueArray",
    "OpaqueArrayOptions",
    "ResourceDescriptor",
    "SurfaceObject",
    "TextureObject",
    "TextureObjectOptions",
]

# ruff: noqa: F822 (the next line defines them)
globals().update({name: absent("textures", name) for name in __all__})
