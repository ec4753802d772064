"""The part of cuda.core.system that needs no NVML."""

from heddle import _core
from heddle.core._absent import absent

__all__ = ["CUDA_BINDINGS_NVML_IS_COMPATIBLE", "get_num_devices", "get_user_mode_driver_version"]

CUDA_BINDINGS_NVML_IS_COMPATIBLE = False

Device = absent("NVML", "system.Device")
get_driver_branch = absent("NVML", "get_driver_branch")
get_kernel_mode_driver_version = absent("NVML", "get_kernel_mode_driver_version")
get_nvml_version = absent("NVML", "get_nvml_version")
get_p2p_status = absent("NVML", "get_p2p_status")
get_process_name = absent("NVML", "get_process_name")
get_topology_common_ancestor = absent("NVML", "get_topology_common_ancestor")
register_events = absent("NVML", "register_events")


def get_num_devices() -> int:
    return _core.device_count()


def get_user_mode_driver_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports, or (0, 0) if devices are emulated."""
    version = _core.driver_version()
    return version // 1000, version % 1000 // 10
