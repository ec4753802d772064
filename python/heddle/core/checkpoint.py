"""The names of cuda.core.checkpoint, which heddle does not have."""

from heddle.core._absent import absent

__all__ = ["Process"]

Process = absent("checkpoints", "Process")
