"""Other libraries' arrays, in miniature: each offers one protocol over memory that the test owns."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import ClassVar

READ_ONLY, COPIED = 1, 2
Deleter = ctypes.CFUNCTYPE(None, c_void_p)


def struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


Tensor = struct(
    data=c_void_p,
    device_type=c_int32,
    device_id=c_int32,
    ndim=c_int32,
    code=c_uint8,
    bits=c_uint8,
    lanes=c_uint16,
    shape=POINTER(c_int64),
    strides=POINTER(c_int64),
    byte_offset=c_uint64,
)
Legacy = struct(tensor=Tensor, context=c_void_p, deleter=Deleter)
Versioned = struct(
    major=c_uint32, minor=c_uint32, context=c_void_p, deleter=Deleter, flags=c_uint64, tensor=Tensor
)

Complain = ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)
FromObject = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, POINTER(POINTER(Versioned)))
CurrentStream = ctypes.PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
Table = struct(
    major=c_uint32,
    minor=c_uint32,
    older=c_void_p,
    allocate=ctypes.CFUNCTYPE(c_int, POINTER(Tensor), POINTER(POINTER(Versioned)), c_void_p, Complain),
    from_object=FromObject,
    to_object=ctypes.PYFUNCTYPE(c_int, POINTER(Versioned), POINTER(ctypes.py_object)),
    describe=c_void_p,
    current_stream=CurrentStream,
)

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def contents(capsule, kind):
    """The structure in a capsule, which must outlive it."""
    name = {Legacy: b"dltensor", Versioned: b"dltensor_versioned", Table: b"dlpack_exchange_api"}[kind]
    return kind.from_address(_pointer(capsule, name))


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


class Interfaced:
    """Offers only the CUDA Array Interface. An entry of `...` is left out."""

    def __init__(self, array, **changes):
        self.array = array
        entries = array.__cuda_array_interface__ | changes
        self.__cuda_array_interface__ = {key: value for key, value in entries.items() if value is not ...}


class Managed:
    """Describes a device array of int64 to DLPack, and counts what it gives out and gets back."""

    kept: ClassVar[list] = []  # a consumer may call the deleter after the test has ended

    def __init__(self, array, *, legacy=False, major=1, flags=0, **changes):
        self.array, self.given, self.deleted, self.streams = array, 0, 0, []
        self.kept.append(self)
        dims = c_int64 * array.ndim
        shape, strides = dims(*array.shape), dims(*(stride // 8 for stride in array.strides))
        tensor = Tensor(address_of(array), *array.__dlpack_device__(), array.ndim, 0, 64, 1, shape, strides)
        for name, value in changes.items():
            setattr(tensor, name, value)
        deleter = Deleter(self.delete)
        self.managed = (
            Legacy(tensor, None, deleter) if legacy else Versioned(major, 0, None, deleter, flags, tensor)
        )

    def delete(self, _):
        self.deleted += 1


class Packed(Managed):
    """Offers only __dlpack__."""

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None, max_version=None):
        self.given += 1
        self.streams.append(stream)
        name = b"dltensor" if isinstance(self.managed, Legacy) else b"dltensor_versioned"
        return new_capsule(ctypes.addressof(self.managed), name, None)


class OldPacked(Packed):
    """From before DLPack 1.0."""

    def __init__(self, array):
        super().__init__(array, legacy=True)

    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


@FromObject
def _from_object(producer, out):
    producer.given += 1
    out[0] = ctypes.pointer(producer.managed)
    return 0


@CurrentStream
def _current_stream(device_type, device_id, out):
    out[0] = None
    return 0


class Tabled(Managed):
    """Offers only the C exchange table."""

    table = Table(1, 3, from_object=_from_object, current_stream=_current_stream)
    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(table), b"dlpack_exchange_api", None)
