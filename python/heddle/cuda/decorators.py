"""Where numba defines these, so that editors import them from here."""

from heddle.cuda._jit import jit as jit
from heddle.cuda._linking import declare_device as declare_device
