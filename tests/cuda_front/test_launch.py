"""Configuring a launch, what it takes as arguments, and the variants that it picks."""

import gc
import re
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import TypingError
from support import NUMBERS, assert_same, blank, counting, line_of


@cuda.jit
def store(out, value):
    out[0] = value


@cuda.jit
def record_shape(out):
    for axis, size in ((0, cuda.gridDim.x), (1, cuda.gridDim.y), (2, cuda.gridDim.z)):
        out[0, axis] = size
    for axis, size in ((0, cuda.blockDim.x), (1, cuda.blockDim.y), (2, cuda.blockDim.z)):
        out[1, axis] = size


def increment(a):
    i = cuda.grid(1)
    if i < a.size:
        a[i] += 1


@pytest.mark.parametrize(
    ("grid", "block", "expected"),
    [
        (2, 3, [[2, 1, 1], [3, 1, 1]]),
        ((2, 3), [4], [[2, 3, 1], [4, 1, 1]]),
        ([1, 2, 3], (4, 5, 6), [[1, 2, 3], [4, 5, 6]]),
        (np.int32(2), (np.uint8(3), np.int64(2)), [[2, 1, 1], [3, 2, 1]]),
        (np.array([2, 3]), np.array(4), [[2, 3, 1], [4, 1, 1]]),
    ],
)
def test_ways_to_write_a_shape(grid, block, expected):
    out = blank(2, 3)
    record_shape[grid, block](out)
    assert_same(out, expected)


@pytest.mark.parametrize(
    ("configuration", "error", "message"),
    [
        (((1, 2, 3, 4), 1), ValueError, "griddim must be a sequence of 1, 2 or 3 integers, got [1, 2, 3, 4]"),
        ((1, ()), ValueError, "blockdim must be a sequence of 1, 2 or 3 integers, got []"),
        ((2.0, 1), TypeError, "griddim must be a sequence of integers, got [2.0]"),
        ((1, (1, "2")), TypeError, "blockdim must be a sequence of integers, got [1, '2']"),
        ((-1, 1), ValueError, "griddim cannot be negative, got -1"),
        ((2**32 + 1, 1), ValueError, "griddim cannot be this large, got 4294967297"),
        ((1, 2**70), ValueError, "blockdim cannot be this large"),
        ((0, 1), ValueError, "grid of (0, 1, 1)"),
        (((1, 65536), 1), ValueError, "its size in y must be from 1 to 65535"),
        ((1, (32, 33)), ValueError, "1056 threads"),
        ((1, 1, 0, -4), ValueError, "sharedmem cannot be negative"),
        ((1, 1, 0, 1.5), TypeError, "sharedmem must be a whole number of bytes"),
        ((1, 1, 0, 2**30), ValueError, "dynamic shared memory"),
        ((1, 1, "stream"), TypeError, "tream"),
        (1, ValueError, "at least the griddim and blockdim"),
        ((1, 1, 0, 0, 0), ValueError, "at least the griddim and blockdim"),
    ],
)
def test_a_bad_configuration_names_its_cause(configuration, error, message):
    with pytest.raises(error, match=re.escape(message)):
        store[configuration](blank(1), 1)


def test_a_call_needs_a_configuration():
    with pytest.raises(ValueError, match="launch configuration was not specified"):
        store(blank(1), 1)


def test_the_host_cannot_call_what_is_for_the_device():
    with pytest.raises(TypeError, match="increment is a device function"):
        cuda.jit(device=True)(increment)(blank(1))
    with pytest.raises(NotImplementedError, match=r"cuda\.grid cannot be called from host code"):
        cuda.grid(1)


def test_a_configured_kernel_can_be_kept_and_launched_again():
    stream = cuda.stream()
    a = cuda.to_device(counting(4), stream=stream)
    launch = cuda.jit(increment)[1, 4, stream]
    del stream
    for _ in range(3):
        launch(a)
    cuda.synchronize()
    assert_same(a.copy_to_host(), counting(4) + 3)


@pytest.mark.parametrize(("count", "threads"), [(0, 0), (1, 0), (1000, 0), (1000, 32), (np.int32(65), 64)])
def test_forall_covers_every_task(count, threads):
    a = counting(count)
    cuda.jit(increment).forall(count, threads)(a)
    assert_same(a, counting(count) + 1)


def test_forall_refuses_what_is_not_a_count():
    with pytest.raises(ValueError, match="Can't create ForAll with negative task count"):
        store.forall(-1)
    with pytest.raises(TypeError, match="ntasks must be an integer"):
        store.forall(2.5)


@pytest.mark.parametrize("dtype", [*NUMBERS, np.float16])
def test_a_numpy_scalar_keeps_its_type(dtype):
    kernel = cuda.jit(store.py_func)
    value = np.array(-3).astype(dtype)[()]
    out = blank(1, dtype=np.float64)
    kernel[1, 1](out, value)
    assert out[0] == float(value)
    assert kernel.signatures[0][1].name == np.dtype(dtype).name


def test_python_numbers_take_numbas_types():
    kernel = cuda.jit(store.py_func)
    out = blank(1, dtype=np.float64)
    for value in (True, -(2**63), 2**63, 0.1, 7):
        kernel[1, 1](out, value)
        assert out[0] == value
    assert [args[1] for args in kernel.signatures] == [
        heddle.boolean,
        heddle.int64,
        heddle.uint64,
        heddle.float64,
    ]


def test_functions_and_types_are_arguments():
    @cuda.jit
    def kernel(out, function, number):
        out[0] = number(function(out[0]))

    out = np.array([5.0])
    kernel[1, 1](out, cuda.jit(device=True)(lambda x: x / 2), np.float32)
    assert out[0] == 2.5
    kernel[1, 1](out, lambda x: x * 3, heddle.int32)
    assert out[0] == 7


def test_a_kernel_has_defaults_and_a_star():
    @cuda.jit
    def kernel(out, first=10, *others):
        out[0] = first + len(others)

    out = blank(1)
    for args, expected in (((), 10), ((1,), 1), ((1, 0.5, None), 3)):
        kernel[1, 1](out, *args)
        assert out[0] == expected


def nested(depth):
    return (nested(depth - 1),) if depth else 1


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([1, [2, 3]], "a list that is ragged"),
        (["text"], "not all numbers"),
        (b"text", "its type is bytes"),
        ((1, {2: 3}), "a dict with the key 2"),
        (2**64, "more than 64 bits"),
        (-(2**63) - 1, "more than 64 bits"),
        (np.longdouble(1), "its type is numpy.longdouble"),
        (np.array([None]), "an array of object"),
        (np.ma.array([1, 2], mask=[0, 1]), "a masked array"),
        (np.zeros(1, "i4,O"), "an array of ["),
        ((0,) * 2000, "1024 values in all"),
        (((0,) * 600,) * 2, "1024 values in all"),
        (nested(100), "nested 32 deep"),
    ],
)
def test_an_argument_that_kernels_cannot_take(value, message):
    with pytest.raises(TypingError, match=f"cannot pass argument 2 to a kernel: .*{re.escape(message)}"):
        store[1, 1](blank(1), value)


def test_wrong_calls():
    with pytest.raises(TypingError, match="missing its argument 'value'"):
        store[1, 1](blank(1))
    with pytest.raises(TypingError, match="takes 2 arguments, but got 3"):
        store[1, 1](blank(1), 1, 2)
    with pytest.raises(TypeError, match="by position, but got the keyword 'value'"):
        store[1, 1](blank(1), value=1)
    with pytest.raises(TypingError, match="cannot pass the class ThreadPoolExecutor"):
        store[1, 1](blank(1), ThreadPoolExecutor)


def test_a_read_only_array_can_be_read_and_not_written():
    @cuda.jit
    def copy(to, source):
        to[0] = source[0]

    frozen, out = np.frombuffer(bytes([7]), np.uint8), blank(1, dtype=np.uint8)
    copy[1, 1](out, frozen)
    assert out[0] == 7
    with pytest.raises(ValueError, match="argument 1 of copy is a read-only array") as caught:
        copy[1, 1](frozen, out)
    assert f"line {line_of(copy, 2)}" in str(caught.value)


def test_any_number_of_patterns_gives_right_results():
    @cuda.jit
    def kernel(out, a, b, c, d):
        i = cuda.grid(1)
        out[i] = a[i] + b[i] + c[i] + d[i]

    host = counting(8)
    device, out = cuda.to_device(host), cuda.device_array(4, np.int64)
    steps = [slice(None, 4), slice(None, None, 2), slice(None, 3, -1)]
    for pattern in range(0, 3**4, 5):
        cuts = [steps[pattern // 3**place % 3] for place in range(4)]
        kernel[1, 4](out, *(device[cut] for cut in cuts))
        assert_same(out.copy_to_host(), sum(host[cut] for cut in cuts))


def test_threads_can_race_to_the_first_launch():
    kernel, barrier = cuda.jit(increment), threading.Barrier(8)

    def work(number):
        a = counting(64, dtype=(np.int32, np.float64)[number % 2])
        barrier.wait()
        for _ in range(20):
            kernel[2, 32](a)
        return a

    with ThreadPoolExecutor(8) as pool:
        for result in pool.map(work, range(8)):
            assert_same(result, counting(64) + 20)
    assert len(kernel.signatures) == 2


def test_a_launch_keeps_no_argument():
    host, device = blank(1), cuda.to_device(blank(1))
    before = sys.getrefcount(host), sys.getrefcount(device)
    store[1, 1](host, 1)
    store[1, 1](device, 1)
    with pytest.raises(TypingError):
        store[1, 1](host, (device, []))
    assert (sys.getrefcount(host), sys.getrefcount(device)) == before


def test_a_kernel_in_a_cycle_is_collected():
    def make():
        @cuda.jit
        def kernel(a):
            if a.ndim == 2:
                launch(a)

        launch = kernel[1, 1]
        launch(blank(1))
        return weakref.ref(kernel)

    reference = make()
    gc.collect()
    assert reference() is None


def test_an_exception_from_a_captured_object_reaches_the_caller():
    class Settings:
        @property
        def size(self):
            raise KeyError("no size")

    settings = Settings()

    @cuda.jit
    def kernel(a):
        a[0] = settings.size

    with pytest.raises(KeyError, match="no size"):
        kernel[1, 1](blank(1))


def test_a_captured_dict_that_offers_its_keys_as_attributes():
    class Settings(dict):
        __getattr__ = dict.__getitem__

    settings = Settings(size=7)

    @cuda.jit
    def kernel(a):
        a[0] = settings.size

    out = blank(1)
    kernel[1, 1](out)
    assert out[0] == 7


def multiply_add(a, b, c):
    return a * b + c


@pytest.mark.parametrize(
    ("kernel_fma", "callee_fma", "expected"), [(True, True, 2**-60), (False, True, 0), (True, False, 0)]
)
def test_fma_false_rounds_the_product(kernel_fma, callee_fma, expected):
    callee = cuda.jit(device=True, fma=callee_fma)(multiply_add)

    @cuda.jit(fma=kernel_fma)
    def kernel(a):
        a[0] = callee(a[0], a[0], a[1])

    a = np.array([1 + 2**-30, -1 - 2**-29])
    kernel[1, 1](a)
    assert a[0] == expected


@pytest.mark.parametrize(
    "options",
    [
        {"opt": False},
        {"debug": True, "opt": False},
        {"fastmath": True, "lineinfo": True},
        {"fastmath": {"nnan"}, "cache": True, "inline": "always", "forceinline": True, "lto": False},
        {"link": [], "launch_bounds": 128, "max_registers": 32},
    ],
    ids=str,
)
def test_options_that_change_no_result(options):
    a = counting(4)
    cuda.jit(**options)(increment)[1, 4](a)
    assert_same(a, counting(4) + 1)


def test_options_and_functions_that_are_refused():
    with pytest.raises(TypeError, match="unexpected keyword argument 'devise'"):
        cuda.jit(devise=True)
    with pytest.raises(TypeError, match="needs a Python function"):
        cuda.jit(len)


def test_a_kernel_looks_like_its_function():
    def documented(a):
        """Does nothing."""

    kernel = cuda.jit(documented)
    assert (kernel.__name__, kernel.__doc__, kernel.py_func) == ("documented", "Does nothing.", documented)


def test_inspection():
    kernel = cuda.jit(increment)
    assert kernel.inspect_source() == {}
    kernel[1, 4](counting(4))
    (signature,) = kernel.signatures
    assert kernel.inspect_source() == {signature: kernel.inspect_source(signature)}
    assert "increment" in kernel.inspect_asm(signature)
    assert "__global__" in kernel.inspect_source("(float32[:],)", target="gpu")
    assert "__global__" not in kernel.inspect_source(signature, target="cpu")


def test_optimize_0_gives_what_opt_false_gives(monkeypatch):
    def source(**options):
        kernel = cuda.jit(**options)(increment)
        kernel[1, 4](counting(4))
        return kernel.inspect_source(kernel.signatures[0])

    monkeypatch.delenv("HEDDLE_OPTIMIZE", raising=False)
    special, generic = source(), source(opt=False)
    monkeypatch.setenv("HEDDLE_OPTIMIZE", "0")
    assert source() == generic != special
