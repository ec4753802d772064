"""The version of CUDA. heddle uses no CUDA runtime library, so this is the driver's."""

from heddle.cuda.cudadrv.driver import get_version as get_version


class Runtime:
    def get_version(self) -> tuple[int, int]:
        return get_version()

    def is_supported_version(self) -> bool:
        """A driver that is too old is a CudaSupportError, never False."""
        return get_version() >= (12, 0)


runtime = Runtime()
