"""Warp's settings.

`mode`, `lineinfo`, `verify_fp` and `deterministic` apply to each kernel from its next launch. Setting a name
that Warp lacks warns, and so does asking for a result or a check that heddle will not give.
"""

import enum as _enum
import sys as _sys
from types import ModuleType as _ModuleType

from heddle.warp import _modules, _options
from heddle.warp._options import DeterministicMode as DeterministicMode


class LaunchArrayAccessMode(_enum.IntEnum):
    """How closely a launch checks its arrays' devices. heddle is STRICT in every mode."""

    RELAXED, CHECKED, STRICT = range(3)


version = "1.19.0"

mode = "release"
"""With "debug", a failed `assert` raises at the launch."""
lineinfo = False
verify_fp = False
"""Kernels print the line of each NaN or infinity that they load, store, or compute from finite numbers."""
enable_backward = True
"""Whether a tape differentiates the kernels of the modules that are defined from now on."""
legacy_scalar_return_types = False
"""On the host, builtins and indexing give Python's numbers for every scalar type."""

deterministic = DeterministicMode.NOT_GUARANTEED
"""In any other mode, atomics keep the order of their threads wherever that could change a result."""
verify_autograd_array_access = False
"""A tape warns of each write to an array that it has read."""

# These warn when they are turned on.
cpu_compiler_flags: str | None = None
compile_time_trace = print_launches = track_memory = verify_cuda = False

# These tune Warp's own compiler, caches and logs, or features that heddle refuses. They change no result.
cache_kernels = default_grid_stride = line_directives = use_precompiled_headers = True
enable_graph_capture_module_load_by_default = enable_mempools_at_init = enable_tiles_in_stack_memory = True
enable_mathdx_fft = enable_mathdx_gemm = enable_mathdx_solver = True
deterministic_debug = enable_cpu_blocks = enable_vector_component_overwrites = False
legacy_cpu_linker = llvm_cuda = quiet = verbose = verbose_warnings = False
cuda_arch_suffix: str | None = None
cuda_output: str | None = None
kernel_cache_dir: str | None = None
optimization_level: int | None = None
ptx_target_arch: int | None = None
deterministic_max_records = load_module_max_workers = 0
launch_array_access_mode = LaunchArrayAccessMode.RELAXED
log_level = 20
max_unroll = 16

_NAMES = [name for name in globals() if not name.startswith("_")]


class _Config(_ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        earlier = getattr(self, name, None)
        super().__setattr__(name, value)
        if name in ("mode", "lineinfo", "verify_fp", "deterministic") and value != earlier:
            _modules.renew_all_kernels()
        if not name.startswith("_"):
            _options.review("wp.config", {name: value}, _NAMES)


_sys.modules[__name__].__class__ = _Config
