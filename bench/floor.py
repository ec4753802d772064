"""The driver and NVRTC with nothing on top: the least that a launch or a compilation can cost."""

import ctypes
import os
import subprocess
import tempfile
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

from bench.kernels import SMALL_IN_C

CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76
# The options that make NVRTC quicker, and the releases that brought them.
SHORTCUTS = {b"--minimal": (12, 4), b"--no-cache": (12, 9)}


def check(result: int) -> None:
    if result:
        raise RuntimeError(f"a call to the driver or NVRTC gave error {result}")


def loaded_nvrtc() -> ctypes.CDLL:
    """The very library that heddle has loaded, so that versions cannot differ."""
    paths = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    return ctypes.CDLL(next(path for path in paths if "/libnvrtc.so" in path))


def compile_cubin(nvrtc: ctypes.CDLL, source: str, architecture: str) -> bytes:
    program, size, major, minor = c_void_p(), c_size_t(), c_int(), c_int()
    check(nvrtc.nvrtcVersion(byref(major), byref(minor)))
    shortcuts = [option for option, since in SHORTCUTS.items() if (major.value, minor.value) >= since]
    options = (c_char_p * (1 + len(shortcuts)))(f"--gpu-architecture={architecture}".encode(), *shortcuts)
    check(nvrtc.nvrtcCreateProgram(byref(program), source.encode(), b"floor.cu", 0, None, None))
    check(nvrtc.nvrtcCompileProgram(program, len(options), options))
    check(nvrtc.nvrtcGetCUBINSize(program, byref(size)))
    cubin = ctypes.create_string_buffer(size.value)
    check(nvrtc.nvrtcGetCUBIN(program, cubin))
    check(nvrtc.nvrtcDestroyProgram(byref(program)))
    return cubin.raw


def build_launch_loop() -> ctypes.CDLL:
    source = Path(__file__).with_name("launch_loop.c")
    with tempfile.TemporaryDirectory() as folder:
        library = os.path.join(folder, "launch_loop.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library)


class Floor:
    """Compiles and launches the small kernel. heddle must have compiled a kernel first."""

    def __init__(self) -> None:
        self.driver, self.nvrtc, self.loop = ctypes.CDLL("libcuda.so.1"), loaded_nvrtc(), build_launch_loop()
        context, major, minor = c_void_p(), c_int(), c_int()
        check(self.driver.cuDevicePrimaryCtxRetain(byref(context), 0))
        check(self.driver.cuCtxSetCurrent(context))
        check(self.driver.cuDeviceGetAttribute(byref(major), CAPABILITY_MAJOR, 0))
        check(self.driver.cuDeviceGetAttribute(byref(minor), CAPABILITY_MINOR, 0))
        self.architecture = f"sm_{major.value}{minor.value}"
        self.arguments = [c_uint64(), c_uint64(), c_uint64(), c_int(32)]
        for pointer in self.arguments[:3]:
            check(self.driver.cuMemAlloc_v2(byref(pointer), c_size_t(32 * 4)))
        self.params = (c_void_p * 4)(*map(ctypes.addressof, self.arguments))

    def load(self, factor: int) -> c_void_p:
        module, function = c_void_p(), c_void_p()
        cubin = compile_cubin(self.nvrtc, SMALL_IN_C % factor, self.architecture)
        check(self.driver.cuModuleLoadData(byref(module), cubin))
        check(self.driver.cuModuleGetFunction(byref(function), module, b"small"))
        return function

    def launch(self, function: c_void_p, count: int) -> None:
        check(self.loop.launch_loop(self.driver.cuLaunchKernel, function, self.params, count))

    def synchronize(self) -> None:
        check(self.driver.cuCtxSynchronize())
