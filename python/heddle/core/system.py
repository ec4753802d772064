"""The part of cuda.core.system that needs no NVML."""

from heddle import _core

__all__ = ["get_num_devices", "get_user_mode_driver_version"]


def get_num_devices() -> int:
    return _core.device_count()


def get_user_mode_driver_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports, or (0, 0) if devices are emulated."""
    version = _core.driver_version()
    return version // 1000, version % 1000 // 10
