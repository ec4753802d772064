"""Where earlier versions of Warp had `wp.jax_kernel` and `wp.jax_callable`."""

from heddle.warp.jax_experimental.ffi import GraphMode as GraphMode
from heddle.warp.jax_experimental.ffi import ModulePreloadMode as ModulePreloadMode
from heddle.warp.jax_experimental.ffi import jax_callable as jax_callable
from heddle.warp.jax_experimental.ffi import jax_kernel as jax_kernel
from heddle.warp.jax_experimental.ffi import register_ffi_callback as register_ffi_callback
