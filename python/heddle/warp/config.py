"""Warp's settings. `mode` and `lineinfo` apply to the kernels that are defined afterwards.

Any other may be set, and changes nothing.
"""

version = "1.17.0"
mode = "release"
"""With "debug", a failed `assert` raises at the launch."""
lineinfo = False
quiet = verbose = verify_cuda = verify_fp = print_launches = False
enable_backward = cache_kernels = True
kernel_cache_dir: str | None = None
max_unroll = 16
log_level = 20
