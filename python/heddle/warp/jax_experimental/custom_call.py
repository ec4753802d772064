"""Warp's first `jax_kernel`, whose last argument is the one output."""

from typing import Any

from heddle.warp import _jax


def jax_kernel(kernel: Any, launch_dims: Any = None, quiet: bool = False) -> Any:
    """Does `wp.jax_kernel`. There is no warning for `quiet` to silence."""
    return _jax.jax_kernel(kernel, launch_dims=launch_dims)
