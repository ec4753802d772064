"""Where numba defines `grid`, `syncthreads` and the shuffles, so that editors import them from here."""

from heddle.cuda._intrinsics import *  # noqa: F403
