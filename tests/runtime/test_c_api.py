"""`kernel.export` and libheddle, which is built and installed as a user would do it."""

import ctypes
import fcntl
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path

import numpy as np
import pytest

import processes
from heddle import _core, cuda
from heddle.errors import UnsupportedError
from support import assert_same, counting, on_cpu

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/c"
STORED = ROOT / "tests/data/saxpy-format-1.heddle"
ARGUMENT, MEMORY, FILE, COMPILER, DEVICE, KERNEL = range(1, 7)


def run(*command, **variables):
    environment = os.environ | variables
    if command[0] != sys.executable:
        environment.pop("LD_PRELOAD", None)  # CMake hangs under a preloaded ThreadSanitizer
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """One installation serves all of xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    build, installed = base / "libheddle-build", base / "libheddle"
    with open(base / "libheddle.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            options = ["-DHEDDLE_PYTHON=OFF", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_INSTALL_LIBDIR=lib"]
            run("cmake", "-S", ROOT, "-B", build, *options)
            run("cmake", "--build", build, "--parallel", 4)
            run("cmake", "--install", build, "--prefix", installed)
    return installed


class Argument(ctypes.Structure):
    _fields_ = (
        ("dtype", c_char_p),
        ("data", c_void_p),
        ("ndim", c_int),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


class Failure(Exception):
    pass


def argument(value, **changes):
    if isinstance(value, Argument):
        return value
    if isinstance(value, np.generic):
        held = np.array(value)
        made = Argument(value.dtype.name.encode(), held.ctypes.data)
    else:
        held, numbers = value, c_int64 * max(value.ndim, 1)
        address = value.__cuda_array_interface__["data"][0]
        made = Argument(
            value.dtype.name.encode(), address, value.ndim, numbers(*value.shape), numbers(*value.strides)
        )
    made.held = held
    for name, new in changes.items():
        setattr(made, name, (c_int64 * len(new))(*new) if isinstance(new, tuple) else new)
    return made


class Library:
    def __init__(self, path):
        self.functions, self.device = ctypes.CDLL(path), c_void_p()
        self.functions.heddle_last_error.restype = c_char_p
        self.call("device_open", 0, byref(self.device))

    def call(self, name, *values):
        if status := getattr(self.functions, f"heddle_{name}")(*values):
            raise Failure(status, self.functions.heddle_last_error().decode(errors="replace"))

    def load(self, path):
        kernel = c_void_p()
        self.call("kernel_load", self.device, os.fsencode(path), byref(kernel))
        return kernel

    def launch(self, kernel, blocks, threads, *values):
        cuda.synchronize()
        arguments, sizes = [argument(value) for value in values], c_uint32 * 3
        packed = (Argument * len(values))(*arguments)
        self.call("launch", kernel, sizes(blocks, 1, 1), sizes(threads, 1, 1), 0, packed, len(values))
        self.call("synchronize", self.device)


@pytest.fixture(scope="module")
def c(prefix):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in nvrtc_path().items():
            patch.setenv(name, value)
        yield Library(prefix / "lib/libheddle.so")


@pytest.fixture
def exported(c, tmp_path):
    def load(function, signature):
        cuda.jit(function).export(tmp_path / "kernel", signature)
        return c.load(tmp_path / "kernel")

    return load


def assert_fails(status, words, function, *values):
    with pytest.raises(Failure) as caught:
        function(*values)
    assert caught.value.args[0] == status and words in caught.value.args[1], caught.value


def test_the_example_builds_with_cmake(prefix, tmp_path):
    run(sys.executable, EXAMPLE / "export.py", tmp_path / "saxpy.heddle")
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    name = cuda.get_current_device().name
    assert run(tmp_path / "saxpy", tmp_path / "saxpy.heddle", **nvrtc_path()) == f"{name}: 1 3 5 ... 1999\n"


def nvrtc_path():
    """A C program does not know where Python keeps NVIDIA's wheels."""
    if on_cpu():
        return {}
    major, minor = cuda.get_current_device().compute_capability
    folder = os.path.dirname(_core._find_nvrtc(10 * major + minor)[0])
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), folder]))}


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_the_example_builds_with_pkg_config(prefix, tmp_path):
    flags = run("pkg-config", "--cflags", "--libs", "heddle", PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    strict = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-Wl,-rpath,{prefix}/lib"]
    run("cc", *strict, EXAMPLE / "saxpy.c", *flags.split(), "-o", tmp_path / "saxpy")
    assert run(tmp_path / "saxpy", STORED, **nvrtc_path()).endswith(": 1 3 5 ... 1999\n")


def test_the_library_offers_only_its_header_and_needs_no_python(prefix):
    symbols = run("nm", "--dynamic", "--defined-only", prefix / "lib/libheddle.so").split()[2::3]
    header = (prefix / "include/heddle.h").read_text()
    assert set(symbols) == set(re.findall(r"(heddle_\w+)\(", header))
    assert not re.search(r"\b(_?Py|hd_)", run("nm", "--dynamic", prefix / "lib/libheddle.so"))


def test_a_file_of_format_1_runs_from_many_threads(c):
    kernel = c.load(STORED)

    def work(overlap):
        y = cuda.to_device(counting(100, dtype=np.float32))
        x = y if overlap else cuda.to_device(counting(100, dtype=np.float32))
        c.launch(kernel, 4, 32, np.float32(2), x, y)
        return y.copy_to_host()

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(work, [False, True] * 2)), [3 * counting(100)] * 4)
    c.functions.heddle_kernel_free(kernel)


def mix(out, by_rows, by_columns, anyhow, single, small, flag, z, half, steps):
    tile = cuda.shared.array(3, np.float64)
    i = cuda.threadIdx.x
    tile[i] = by_rows[i, 1] + 10 * by_columns[i, 1] + 100 * anyhow[i, 1] + single[()]
    cuda.syncthreads()
    out[i] = tile[2 - i] * z + small * half + flag
    for k in range(steps, 2):
        out[i] += k


def test_every_kind_of_argument_gives_what_python_gives(c, exported):
    kernel = exported(
        mix, "(c16[::1], i4[:, ::1], f4[::1, :], u1[:, :], Array(f8, 0, 'C'), i1, b1, c8, float16, i1)"
    )
    rows, columns = counting(3, 2, dtype="i4"), np.asfortranarray(counting(3, 2, dtype="f4"))
    arrays = [*map(cuda.to_device, (rows, columns)), cuda.to_device(counting(6, 4, dtype="u1"))[::-2, ::-1]]
    for steps in (1, -3):
        values = [*arrays, cuda.to_device(np.array(0.5)), np.int8(-3), np.True_, np.complex64(2 - 1j)]
        values += [np.float16(1.5), np.int8(steps)]
        expected, actual = cuda.device_array(3, "c16"), cuda.device_array(3, "c16")
        cuda.jit(mix)[1, 3](expected, *values)
        c.launch(kernel, 1, 3, actual, *values)
        assert_same(actual.copy_to_host(), expected.copy_to_host())


def test_overlapping_arrays_and_exceptions(c, exported):
    def carry(to, source):
        for i in range(len(to)):
            if source[i] < 0:
                raise ValueError("negative")
            to[i] = source[i] + 1

    kernel = exported(carry, "(int64[::1], int64[::1])")
    a = cuda.to_device(np.zeros(100, np.int64))
    assert_fails(
        KERNEL, "ValueError in a kernel: negative", c.launch, kernel, 1, 1, a[:1], cuda.to_device([-1])
    )
    c.launch(kernel, 1, 1, a[1:], a[:-1])
    c.launch(kernel, 1, 1, a[:0], a[:0])
    assert_same(a.copy_to_host(), np.arange(100))


def test_bad_arguments_are_named(c):
    kernel, a, x = c.load(STORED), np.float32(2), cuda.to_device(np.ones(8, np.float32))
    for words, values in [
        ("saxpy takes 3 arguments, not 2", (a, x)),
        ("argument 1 of saxpy: its dtype must be float32, not float64", (np.float64(2), x, x)),
        ("argument 1 of saxpy: it must point to a number", (x, x, x)),
        ("argument 2 of saxpy: it must be an array", (a, a, x)),
        ("it must be an array", (a, x.reshape(2, 4), x)),
        ("not NULL", (a, argument(x, dtype=None), x)),
        ("must be contiguous", (a, x[::2], x)),
        ("cannot be negative", (a, argument(x, shape=(-1,)), x)),
        ("too big", (a, argument(x, shape=(2**62,)), x)),
        ("pass the end", (a, argument(x, shape=(2**45,)), x)),
        ("not aligned", (a, argument(x, data=argument(x).data + 1), x)),
        ("is not memory that", (a, argument(x, data=None), x)),
    ]:
        assert_fails(ARGUMENT, words, c.launch, kernel, 1, 8, *values)
    assert_fails(ARGUMENT, "cannot launch a block", c.launch, kernel, 1, 2000, a, x, x)
    assert_fails(ARGUMENT, "heddle_launch was given a null pointer", c.launch, None, 1, 8, a, x, x)
    assert_fails(ARGUMENT, "there is no device 99", c.call, "device_open", 99, byref(c_void_p()))
    assert_same(x.copy_to_host(), np.ones(8))


def test_memory_that_is_too_large_or_too_small(c):
    memory, size = c_void_p(), 2**26
    for vast in (2**50, 2**64 - 1):
        assert_fails(
            MEMORY, "out of device memory", c.call, "allocate", c.device, c_size_t(vast), byref(memory)
        )
    c.call("allocate", c.device, c_size_t(8), byref(memory))
    host = np.empty(size, np.uint8).ctypes
    assert_fails(ARGUMENT, "pass the end", c.call, "copy_to_device", c.device, memory, host, c_size_t(size))
    c.functions.heddle_free(c.device, memory)


def test_a_bad_file_says_what_is_wrong(c, tmp_path):
    sound, path, version_at = STORED.read_bytes(), tmp_path / "kernel", len("heddle kernel\n")
    assert_fails(FILE, f"cannot load {path}: No such file", c.load, path)
    assert_fails(FILE, f"cannot load {tmp_path}", c.load, tmp_path)
    cases = [(b"", "not a file that kernel.export wrote"), (sound + b"\n", "damaged")]
    cases += [(sound[:version_at] + b"\2" + sound[version_at + 1 :], "its format is version 2")]
    for at in range(version_at + 4, len(sound), 397):
        cases += [(sound[:at], "damaged"), (sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :], "damaged")]
    for contents, words in cases:
        path.write_bytes(contents)
        assert_fails(FILE, words, c.load, path)


def fill(a):
    a[0] = 1


def test_export_takes_the_only_signature_and_leaves_the_kernel_alone(tmp_path):
    declared, lazy = cuda.jit("(int64[::1],)")(fill), cuda.jit(check=True)(fill)
    declared.export(tmp_path / "declared")
    lazy.export(str(tmp_path / "lazy"), "void(int64[::1])")
    assert (tmp_path / "declared").read_bytes() == (tmp_path / "lazy").read_bytes()
    assert lazy.signatures == []


def test_what_cannot_be_exported_says_why_and_keeps_the_old_file(tmp_path):
    captured, path = cuda.to_device([1]), tmp_path / "kernel"
    path.write_text("old")

    def captures(a):
        a[0] = captured[0]

    for error, words, kernel, signature in [
        (TypeError, "needs a signature", cuda.jit(fill), None),
        (TypeError, "device function", cuda.jit(device=True)(fill), "(int64[:],)"),
        (UnsupportedError, "captures a device array", cuda.jit(captures), "(int64[:],)"),
        (UnsupportedError, "argument 1 is", cuda.jit(lambda pair: None), "(UniTuple(int64, 2),)"),
    ]:
        with pytest.raises(error, match=words):
            kernel.export(path, signature)
    with pytest.raises(FileNotFoundError, match="missing/kernel"):
        cuda.jit(fill).export(tmp_path / "missing/kernel", "(int64[:],)")
    with pytest.raises(ValueError, match="not a regular file"):
        cuda.jit(fill).export(tmp_path, "(int64[:],)")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_kernel_with_many_live_values_runs_in_the_largest_block(c, exported):
    """On a GPU it takes more than the 64 registers that such a block leaves each thread."""
    loads = "".join(f"    x{k} = a[{k}, i]\n" for k in range(60))
    stores = "".join(f"    a[{59 - k}, i] = x{k}\n" for k in range(60))
    source = f"def flip(a):\n    i = cuda.threadIdx.x\n{loads}    cuda.syncthreads()\n{stores}"
    exec(source, names := {"cuda": cuda})
    given = np.arange(60 * 1024.0).reshape(60, 1024)
    c.launch(exported(names["flip"], "void(float64[:, ::1])"), 1, 1024, a := cuda.to_device(given))
    np.testing.assert_array_equal(a.copy_to_host(), given[::-1])


LAUNCH_FROM_FILE = """
import ctypes
lib, device, kernel = ctypes.CDLL(os.environ["LIBRARY"]), ctypes.c_void_p(), ctypes.c_void_p()
lib.heddle_last_error.restype = ctypes.c_char_p

def launch(threads, address):
    sizes, word = ctypes.c_uint32 * 3, ctypes.c_int64
    shape, strides = word(threads), word(4)
    fields = ctypes.addressof(dtype := ctypes.create_string_buffer(b"float32")), address, 1
    argument = (word * 5)(*fields, ctypes.addressof(shape), ctypes.addressof(strides))
    assert not lib.heddle_launch(kernel, sizes(1, 1, 1), sizes(threads, 1, 1), 0, argument, 1), (
        lib.heddle_last_error())

assert not lib.heddle_device_open(0, ctypes.byref(device)), lib.heddle_last_error()
assert not lib.heddle_kernel_load(device, os.environb[b"FILE"], ctypes.byref(kernel)), lib.heddle_last_error()
"""


@pytest.fixture
def halves_file(prefix, tmp_path):
    def halves(a):
        a[cuda.grid(1)] = cuda.grid(1) / 2

    cuda.jit(halves).export(tmp_path / "halves", "void(float32[::1])")
    return {"LIBRARY": prefix / "lib/libheddle.so", "FILE": tmp_path / "halves", "HEDDLE_CACHE_SIZE": 0}


def test_gangs_run_with_a_compiler_that_lacks_their_conversion(halves_file, tmp_path):
    assert b"__builtin_convertvector" in halves_file["FILE"].read_bytes()
    program = "launch(64, (a := np.zeros(64, 'f4')).ctypes.data)\nassert (a == np.arange(64) / 2).all()"
    compiler = processes.old_compiler_in(tmp_path)
    processes.assert_quiet(processes.run(LAUNCH_FROM_FILE + program, **halves_file, **compiler))
