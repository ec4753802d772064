"""Where numba defines `threadIdx` and the other intrinsics, so that editors import them from here."""

from heddle.cuda._intrinsics import *  # noqa: F403
