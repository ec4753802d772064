"""Compiled CUDA C, and its kernels. Each device loads the code when it first needs it."""

from __future__ import annotations

import bisect
import os
import struct
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from heddle import _core
from heddle.core._absent import absent
from heddle.core._device import Device
from heddle.core._stream import as_stream
from heddle.core.typing import ObjectCodeFormatType

if TYPE_CHECKING:
    from heddle.core._launcher import LaunchConfig

_Code = bytes | bytearray | str | os.PathLike[str]
_Symbols = Mapping[str, str | bytes] | None

_PICKLE_VERSION = 1
_ELF, _FATBIN = b"\x7fELF", b"\x50\xed\x55\xba"

# The driver's number for each.
_KERNEL_ATTRIBUTES = {
    name: number
    for number, name in enumerate(
        """max_threads_per_block shared_size_bytes const_size_bytes local_size_bytes num_regs ptx_version
        binary_version cache_mode_ca max_dynamic_shared_size_bytes preferred_shared_memory_carveout
        cluster_size_must_be_set required_cluster_width required_cluster_height required_cluster_depth
        non_portable_cluster_size_allowed cluster_scheduling_policy_preference""".split()
    )
}


def _claimed_size(code: bytes) -> int:
    """What a binary's header says. The driver is given no size, and would read past a short file."""
    header = code[:64].ljust(64, b"\0")
    if code.startswith(_ELF):
        segments, sections, segment_size, segment_count, section_size, section_count = struct.unpack_from(
            "<32x2Q6x4H", header
        )
        ends = 64, segments + segment_size * segment_count, sections + section_size * section_count
        return int(max(ends))
    return max(16, sum(struct.unpack_from("<6xHQ", header))) if code.startswith(_FATBIN) else 1


def _unpickle(version: int, *state: Any) -> ObjectCode:
    if version != _PICKLE_VERSION:
        raise ValueError(f"this ObjectCode was pickled in format {version}, which needs a newer heddle")
    return ObjectCode._create(*state)


class ObjectCode:
    """What `Program.compile` gives. The `from_` methods take the bytes, or the path of a file."""

    _code: bytes
    _code_type: ObjectCodeFormatType
    _name: str
    _symbols: dict[str, bytes]
    _libraries: dict[int, _core.CudaLibrary]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError("an ObjectCode cannot be instantiated directly: use a Program, or from_cubin()")

    @classmethod
    def _create(cls, code: _Code, code_type: str, name: str, symbols: _Symbols) -> Self:
        if isinstance(code, str | os.PathLike):
            with open(code, "rb") as file:
                code = file.read()
        self = object.__new__(cls)
        self._code = bytes(memoryview(code))
        self._code_type, self._name, self._libraries = ObjectCodeFormatType(code_type), name, {}
        self._symbols = {key: os.fsencode(symbol) for key, symbol in (symbols or {}).items()}
        if len(self._code) < _claimed_size(self._code):
            raise ValueError(f"the {code_type} is cut short: it has only {len(self._code)} bytes")
        return self

    @staticmethod
    def from_cubin(module: _Code, *, name: str = "", symbol_mapping: _Symbols = None) -> ObjectCode:
        """A GPU's machine code, as bytes or as the path of a file."""
        return ObjectCode._create(module, "cubin", name, symbol_mapping)

    @staticmethod
    def from_ptx(module: _Code, *, name: str = "", symbol_mapping: _Symbols = None) -> ObjectCode:
        """As `from_cubin`, for PTX."""
        return ObjectCode._create(module, "ptx", name, symbol_mapping)

    @staticmethod
    def from_fatbin(module: _Code, *, name: str = "", symbol_mapping: _Symbols = None) -> ObjectCode:
        """As `from_cubin`, for a bundle of code for several GPUs."""
        return ObjectCode._create(module, "fatbin", name, symbol_mapping)

    @staticmethod
    def from_ltoir(module: _Code, *, name: str = "", symbol_mapping: _Symbols = None) -> ObjectCode:
        """As `from_cubin`, for LTO IR, which only a Linker takes."""
        return ObjectCode._create(module, "ltoir", name, symbol_mapping)

    @staticmethod
    def from_object(module: _Code, *, name: str = "", symbol_mapping: _Symbols = None) -> ObjectCode:
        """As `from_cubin`, for an object file of nvcc's, which only a Linker takes."""
        return ObjectCode._create(module, "object", name, symbol_mapping)

    @staticmethod
    def from_library(module: _Code, *, name: str = "", symbol_mapping: _Symbols = None) -> ObjectCode:
        """As `from_cubin`, for a static library of such objects, which only a Linker takes."""
        return ObjectCode._create(module, "library", name, symbol_mapping)

    def get_kernel(self, name: str | bytes) -> Kernel:
        """The kernel with that `extern "C"` name, name expression or mangled name."""
        text = os.fsdecode(name)
        return Kernel._create(self, self._symbols.get(text) or os.fsencode(text))

    def _library(self, device_id: int) -> _core.CudaLibrary:
        if self._code_type in ("ltoir", "object", "library"):
            raise RuntimeError(f"code of the type {self.code_type!r} cannot be loaded: give it to a Linker")
        if device_id not in self._libraries:
            self._libraries.setdefault(device_id, _core.CudaLibrary(self._code, device_id))
        return self._libraries[device_id]

    def get_module(self) -> int:
        """The CUmodule on the current device."""
        return self._library(Device().device_id).handle

    @property
    def code(self) -> bytes:
        return self._code

    @property
    def code_type(self) -> str:
        return self._code_type.value

    @property
    def name(self) -> str:
        return self._name

    @property
    def symbol_mapping(self) -> dict[str, bytes]:
        """The mangled name of each name expression."""
        return dict(self._symbols)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_PICKLE_VERSION, self._code, self.code_type, self._name, self._symbols)

    def __repr__(self) -> str:
        return f"<ObjectCode {self._name!r}: {len(self._code)} bytes of {self._code_type}>"


class ParamInfo(NamedTuple):
    offset: int
    size: int


class MaxPotentialBlockSizeOccupancyResult(NamedTuple):
    min_grid_size: int
    max_block_size: int


class Kernel:
    """A kernel in CUDA C, for `launch`. Get one from `ObjectCode.get_kernel`."""

    _code: ObjectCode
    _symbol: bytes
    _functions: dict[int, _core.CudaFunction]

    from_handle = absent("kernels from a CUlibrary", "Kernel.from_handle")

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError("a Kernel cannot be instantiated directly: use ObjectCode.get_kernel()")

    @classmethod
    def _create(cls, code: ObjectCode, symbol: bytes) -> Self:
        self = object.__new__(cls)
        self._code, self._symbol, self._functions = code, symbol, {}
        self._on(None)  # a name that is wrong should fail here
        return self

    def _on(self, device: Device | int | None) -> _core.CudaFunction:
        number = Device(device).device_id
        if number not in self._functions:
            self._functions.setdefault(number, self._code._library(number).function(self._symbol))
        return self._functions[number]

    @property
    def handle(self) -> int:
        """The CUfunction on the current device."""
        return self._on(None).handle

    @property
    def arguments_info(self) -> list[ParamInfo]:
        parameters = self._on(None).parameters
        if parameters is None:
            raise NotImplementedError("only a driver for CUDA 12.4 or later describes a kernel's parameters")
        return [ParamInfo(*parameter) for parameter in parameters]

    @property
    def num_arguments(self) -> int:
        return len(self.arguments_info)

    @property
    def attributes(self) -> KernelAttributes:
        return KernelAttributes(self, None)

    @property
    def occupancy(self) -> KernelOccupancy:
        return KernelOccupancy(self)

    def __repr__(self) -> str:
        return f"<Kernel {os.fsdecode(self._symbol)}>"


class KernelAttributes:
    """Such as `num_regs` and `shared_size_bytes`: on the current device, or with `[device]` on another."""

    def __init__(self, kernel: Kernel, device: Device | int | None) -> None:
        self._kernel, self._device = kernel, device

    def __getitem__(self, device: Device | int) -> KernelAttributes:
        return KernelAttributes(self._kernel, device)

    def __getattr__(self, name: str) -> int:
        if name not in _KERNEL_ATTRIBUTES:
            raise AttributeError(f"a kernel has no attribute {name!r}")
        return self._kernel._on(self._device).attribute(_KERNEL_ATTRIBUTES[name])

    def __dir__(self) -> list[str]:
        return list(_KERNEL_ATTRIBUTES)


class KernelOccupancy:
    """How much of a kernel the current device can run at once."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    def max_active_blocks_per_multiprocessor(self, block_size: int, dynamic_shared_memory_size: int) -> int:
        return self._kernel._on(None).occupancy(block_size, dynamic_shared_memory_size)

    def max_potential_block_size(
        self, dynamic_shared_memory_needed: int, block_size_limit: int
    ) -> MaxPotentialBlockSizeOccupancyResult:
        """The largest block with which the most threads run at once, and the grid that then fills the device.

        A `block_size_limit` of 0 is no limit.
        """
        properties, own_limit = Device().properties, self._kernel.attributes.max_threads_per_block
        limit = min(block_size_limit or own_limit, own_limit)
        blocks = {
            size: self.max_active_blocks_per_multiprocessor(size, dynamic_shared_memory_needed)
            for size in (limit, *range(properties.warp_size, limit, properties.warp_size))
        }
        best = max(blocks, key=lambda size: (size * blocks[size], size))
        return MaxPotentialBlockSizeOccupancyResult(blocks[best] * properties.multiprocessor_count, best)

    def available_dynamic_shared_memory_per_block(
        self, num_blocks_per_multiprocessor: int, block_size: int
    ) -> int:
        """The most bytes with which that many such blocks still fit on a multiprocessor."""
        limit = (
            Device().properties.max_shared_memory_per_block_optin - self._kernel.attributes.shared_size_bytes
        )

        def is_too_much(size: int) -> bool:
            return self.max_active_blocks_per_multiprocessor(block_size, size) < num_blocks_per_multiprocessor

        if is_too_much(0):
            raise ValueError(
                f"{num_blocks_per_multiprocessor} blocks of {block_size} do not fit on a multiprocessor"
            )
        return bisect.bisect_left(range(limit + 1), True, key=is_too_much) - 1

    def max_potential_cluster_size(self, config: LaunchConfig, *, stream: object = None) -> int:
        """The most blocks that a cluster can have in such a launch, on the stream's device."""
        return self._kernel._on(as_stream(stream)._device_id).cluster_occupancy(config._sizes, True)

    def max_active_clusters(self, config: LaunchConfig, *, stream: object = None) -> int:
        """How many of the launch's clusters the stream's device runs at once."""
        return self._kernel._on(as_stream(stream)._device_id).cluster_occupancy(config._sizes, False)
