"""Python functions as GPU kernels, compiled for the CPU where there is no GPU."""

import os as _os

# Every name is imported on first use, so that a program pays only for the front that it uses.
_TYPES = """
    b1 bfloat16 bool_ boolean byte c8 c16 complex64 complex128 double f4 f8 float16 float32 float64 from_dtype
    i1 i2 i4 i8 int8 int16 int32 int64 int_ intc intp none size_t u1 u2 u4 u8 uint uint8 uint16 uint32 uint64
    uintc uintp void
"""
_HOMES = {
    **dict.fromkeys(_TYPES.split(), "heddle.types"),
    "Tape": "heddle._grad.tape",
    "checkpoint": "heddle._grad.checkpoints",
    "gradcheck": "heddle._grad.differences",
    "custom_gradient": "heddle._grad.custom",
    "gradient_of": "heddle._grad.custom",
    "profile": "heddle._profile.session",
    "vectorize": "heddle._ufunc.decorators",
    "guvectorize": "heddle._ufunc.decorators",
}
_MODULES = ("_core", "compute", "core", "cuda", "errors", "jax", "linalg", "torch", "types")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from heddle import cuda as cuda
    from heddle import errors as errors
    from heddle import types as types
    from heddle._grad.checkpoints import checkpoint as checkpoint
    from heddle._grad.custom import custom_gradient as custom_gradient
    from heddle._grad.custom import gradient_of as gradient_of
    from heddle._grad.differences import gradcheck as gradcheck
    from heddle._grad.tape import Tape as Tape
    from heddle._profile.session import profile as profile
    from heddle._ufunc.decorators import guvectorize as guvectorize
    from heddle._ufunc.decorators import vectorize as vectorize
    from heddle.types import *  # noqa: F403
else:
    __all__ = ["cuda", "errors", "types", *_HOMES]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES, *_MODULES})

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _MODULES:
            return import_module(f"heddle.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(name, getattr(import_module(_HOMES[name]), name))


# heddle.pth has done this already, unless heddle runs from a checkout.
if _os.environ.get("HEDDLE_DROP_IN"):
    import _heddle_dropin

    _heddle_dropin.install_if_asked()

if _os.environ.get("HEDDLE_PROFILE", "") not in ("", "0"):
    from heddle._profile.session import profile_the_process as _profile_the_process

    _profile_the_process()
