"""Python functions as GPU kernels, compiled for the CPU where there is no GPU."""

import _heddle_dropin
from heddle import cuda as cuda
from heddle import errors as errors
from heddle import types as types
from heddle.types import b1 as b1
from heddle.types import bfloat16 as bfloat16
from heddle.types import bool_ as bool_
from heddle.types import boolean as boolean
from heddle.types import byte as byte
from heddle.types import c8 as c8
from heddle.types import c16 as c16
from heddle.types import complex64 as complex64
from heddle.types import complex128 as complex128
from heddle.types import double as double
from heddle.types import f4 as f4
from heddle.types import f8 as f8
from heddle.types import float16 as float16
from heddle.types import float32 as float32
from heddle.types import float64 as float64
from heddle.types import from_dtype as from_dtype
from heddle.types import i1 as i1
from heddle.types import i2 as i2
from heddle.types import i4 as i4
from heddle.types import i8 as i8
from heddle.types import int8 as int8
from heddle.types import int16 as int16
from heddle.types import int32 as int32
from heddle.types import int64 as int64
from heddle.types import int_ as int_
from heddle.types import intc as intc
from heddle.types import intp as intp
from heddle.types import none as none
from heddle.types import size_t as size_t
from heddle.types import u1 as u1
from heddle.types import u2 as u2
from heddle.types import u4 as u4
from heddle.types import u8 as u8
from heddle.types import uint as uint
from heddle.types import uint8 as uint8
from heddle.types import uint16 as uint16
from heddle.types import uint32 as uint32
from heddle.types import uint64 as uint64
from heddle.types import uintc as uintc
from heddle.types import uintp as uintp
from heddle.types import void as void

TYPE_CHECKING = False
if TYPE_CHECKING:
    from heddle._ufunc.decorators import guvectorize as guvectorize
    from heddle._ufunc.decorators import vectorize as vectorize
else:

    def __getattr__(name):
        from importlib import import_module

        if name in ("vectorize", "guvectorize"):
            return getattr(import_module("heddle._ufunc.decorators"), name)
        if name in ("core", "linalg"):
            return import_module(f"heddle.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


# heddle.pth has done this already, unless heddle runs from a checkout.
_heddle_dropin.install_if_asked()
