"""Where earlier versions of Warp had `wp.jax_kernel` and `wp.jax_callable`."""

from heddle.warp import _absent, _jax
from heddle.warp._jax import clear_jax_callable_graph_cache as clear_jax_callable_graph_cache
from heddle.warp._jax import jax_callable as jax_callable
from heddle.warp._jax import jax_kernel as jax_kernel

GraphMode, ModulePreloadMode = _jax.JaxCallableGraphMode, _jax.JaxModulePreloadMode
register_ffi_callback = _absent.absent("register_ffi_callback", "raw callbacks from XLA")
