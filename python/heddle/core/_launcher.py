"""LaunchConfig and launch."""

import operator
from dataclasses import InitVar, dataclass
from functools import cached_property
from typing import Any

from heddle import _core
from heddle.core._module import Kernel
from heddle.core._stream import as_stream
from heddle.core._utils.cuda_utils import cast_to_3_tuple


@dataclass(unsafe_hash=True)
class LaunchConfig:
    """The shape of a launch. With a `cluster`, which counts blocks, the `grid` counts clusters.

    `programmatic_stream_serialization` only permits an overlap, and heddle makes none. `cooperative_launch`
    is the older name of `is_cooperative`.
    """

    grid: Any = None
    cluster: Any = None
    block: Any = None
    shmem_size: Any = None
    is_cooperative: bool = False
    programmatic_stream_serialization: bool = False
    cooperative_launch: InitVar[bool] = False

    def __post_init__(self, cooperative_launch: bool) -> None:
        self.is_cooperative = bool(self.is_cooperative or cooperative_launch)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("grid", "block") or (name == "cluster" and value is not None):
            value = cast_to_3_tuple(f"LaunchConfig.{name}", value)
        elif name == "shmem_size" and (value := operator.index(value or 0)) < 0:
            raise ValueError(f"LaunchConfig.shmem_size cannot be negative (got {value})")
        super().__setattr__(name, value)
        vars(self).pop("_sizes", None)

    @cached_property
    def _sizes(self) -> tuple[int, ...]:
        grid = map(operator.mul, self.grid, self.cluster or (1, 1, 1))
        return *grid, *self.block, *(self.cluster or (0, 0, 0)), self.shmem_size, bool(self.is_cooperative)


def launch(stream: object, config: LaunchConfig, kernel: Kernel | _core.Kernel, *kernel_args: object) -> None:
    """Give `stream` a kernel to run: one in CUDA C, or a function under `cuda.jit`.

    CUDA C gets a Buffer or any library's device array as a pointer to its first element. An int fits any
    parameter that can hold it, a float is a double, and NumPy's and ctypes' values go as they are.
    """
    if not isinstance(config, LaunchConfig):
        raise TypeError(f"config must be a LaunchConfig, not a {type(config).__name__}")
    queue = as_stream(stream)
    if isinstance(kernel, Kernel):
        function = kernel._functions.get(queue._device_id) or kernel._on(queue._device_id)
        function.launch(queue, config._sizes, kernel_args)
    elif not isinstance(kernel, _core.Kernel):
        raise TypeError(f"kernel must come from ObjectCode.get_kernel() or cuda.jit, not be {kernel!r}")
    elif config.cluster:
        raise ValueError("a cuda.jit kernel cannot be launched in clusters")
    else:
        kernel[config.grid, config.block, queue, config.shmem_size](*kernel_args)
