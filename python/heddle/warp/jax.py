"""Where earlier versions of Warp had the functions that convert to and from JAX."""

from heddle.warp import from_jax as from_jax
from heddle.warp import to_jax as to_jax
from heddle.warp._jax import device_from_jax as device_from_jax
from heddle.warp._jax import device_to_jax as device_to_jax
from heddle.warp._jax import dtype_from_jax as dtype_from_jax
from heddle.warp._jax import dtype_to_jax as dtype_to_jax
