"""Pinned, mapped and managed memory, and memory that processes share."""

import gc
import multiprocessing
import pickle
import weakref
from concurrent.futures import ProcessPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import cuda
from support import counting, held_back

MAKERS = [cuda.pinned_array, cuda.mapped_array, cuda.managed_array]
RECORD = np.dtype([("a", "i1"), ("b", "f8")], align=True)


@cuda.jit
def add(a, n):
    a[cuda.grid(1)] += n


@pytest.mark.parametrize("make", MAKERS)
def test_layouts_are_numpys(make):
    for shape, dtype, order in [
        (5, "f4", "C"),
        ([2, 3], RECORD, "F"),
        ((), "M8[s]", "C"),
        (2, "U", "C"),
        (np.int8(2), "3i2", "C"),
    ]:
        array, expected = make(shape, dtype, order=order), np.zeros(shape, dtype, order)
        assert (array.shape, array.strides, array.dtype) == (expected.shape, expected.strides, expected.dtype)
        array[...] = expected
        assert_array_equal(cuda.to_device(array).copy_to_host(), expected)
    assert cuda.to_device(make((0, 3))).copy_to_host().shape == (0, 3)
    backwards = make((2, 3), "i8", (-64, 16))
    backwards[:] = counting(2, 3)
    assert_array_equal(cuda.to_device(backwards), counting(2, 3))


@pytest.mark.parametrize("make", MAKERS)
def test_bad_layouts_are_refused(make):
    for arguments, error, message in [
        (((2, -1),), ValueError, "negative"),
        ((2.0,), TypeError, "shape must be an integer"),
        ((2, object), TypeError, "Python objects"),
        ((2, "f4", (4, 4)), ValueError, "do not suit"),
        ((2, "f4", None, "K"), ValueError, "order"),
        (((2**40, 2**40),), ValueError, "too big"),
    ]:
        with pytest.raises(error, match=message):
            make(*arguments)


@pytest.mark.parametrize("make", [cuda.pinned_array_like, cuda.mapped_array_like, cuda.managed_array_like])
def test_like_keeps_the_order_of_axes(make):
    host = counting(2, 3, 4)
    for model in [host, host.T, host.transpose(1, 0, 2)[::-1, :, ::2]]:
        assert make(model).strides == make(cuda.to_device(model)).strides == np.empty_like(model).strides
    assert make(np.broadcast_to(host[0], host.shape)).strides == host.strides


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, RECORD[["b", "a"]], RECORD]
)
def test_a_dtype_that_no_typestr_says_is_kept(dtype):
    with cuda.mapped(np.zeros(3, dtype)[::-1]) as mapped:
        for array in [mapped, *(cuda.as_cuda_array(make(3, dtype)) for make in MAKERS[1:])]:
            assert array.dtype == dtype and array.dtype.alignment == np.dtype(dtype).alignment


def test_only_host_memory_is_pinned():
    for given in ([1, 2], cuda.device_array(2)):
        with pytest.raises(TypeError, match="on the host"), cuda.pinned(given):
            pass


@pytest.mark.parametrize("make", [cuda.mapped_array, cuda.managed_array])
def test_kernels_use_an_array_and_its_views_in_place(make):
    stream = cuda.stream()
    array = make(6, stream=stream)
    array[:] = 0
    view = array[::-2]
    del array
    add[1, 3, stream](view, 5)
    stream.synchronize()
    assert view.base.tolist() == [0, 5] * 3
    assert view.stream is stream and view.__cuda_array_interface__["stream"] == stream.handle
    assert view.copy_to_host().tolist() == [5] * 3


@pytest.mark.parametrize("make", [cuda.mapped_array, cuda.managed_array])
def test_copies_and_results_are_ordinary_host_arrays(make):
    array = same = make(3)
    array[:] = 1
    array += 1
    assert array is same
    assert (type(array + 1), type(array.sum())) == (np.ndarray, np.float64)
    for other in [array.copy(), array[[0, 1, 2]], pickle.loads(pickle.dumps(array))]:
        assert not cuda.is_cuda_array(other)
        add[1, 3](other, 1)
        assert (other.tolist(), array.tolist()) == ([3] * 3, [2] * 3)


@pytest.mark.gpu_only
def test_copies_of_pinned_memory_do_not_wait():
    stream, device, registered = cuda.stream(), cuda.to_device(counting(1000)), np.zeros(1000, np.int64)
    pinned = cuda.pinned_array_like(registered)
    pinned[:] = 0
    with cuda.pinned(registered):
        with held_back(stream):
            device.copy_to_host(pinned, stream)
            device.copy_to_host(registered, stream)
            assert not pinned.any() and not registered.any()
    assert_array_equal([pinned, registered], [counting(1000)] * 2)


def test_pinning_nests_and_overlaps_and_lets_go():
    host, pinned = counting(5000), cuda.pinned_array(9)
    for _ in range(2):
        with cuda.pinned(host[:3000], host[2000:], host[:0], pinned, bytearray(64)), cuda.pinned(host[::-7]):
            assert_array_equal(cuda.to_device(host), counting(5000))
    reference = weakref.ref(host)
    del host
    assert reference() is None


def test_mapping_gives_device_arrays_that_outlive_the_block():
    first, second, frozen = counting(4), counting(2, 4), counting(3)
    frozen.flags.writeable = False
    for _ in range(2):
        with cuda.mapped(first, second[::-1, 1], frozen) as (whole, column, constant):
            add[1, 4](whole, 10)
            add[1, 1](column, 100)
            assert not constant.flags["WRITEABLE"]
    assert (first.tolist(), second[:, 1].tolist()) == ([21, 22, 23, 24], [2, 206])
    with cuda.mapped(counting(3)) as alone:
        pass
    gc.collect()
    assert alone.copy_to_host().tolist() == [1, 2, 3]


def add_through(handle):
    with handle as array:
        array[...] = array.copy_to_host() + 100
        with pytest.raises(ValueError, match="already opened"):
            handle.open()
        return array.shape


@pytest.mark.gpu_only
def test_processes_share_an_array():
    array, expected = cuda.to_device(counting(4, 6)), counting(4, 6)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        for key in [np.s_[:], np.s_[1:3], np.s_[::-2, 1::2]]:
            handle = array[key].get_ipc_handle()
            assert child.submit(add_through, handle).result() == expected[key].shape
            add_through(pickle.loads(pickle.dumps(handle)))
            expected[key] += 200
            assert_array_equal(array, expected)


@pytest.mark.gpu_only
def test_what_cannot_be_shared_says_why():
    with pytest.raises(ValueError, match="empty"):
        cuda.device_array(0).get_ipc_handle()
    with pytest.raises(ValueError, match="only device memory"):
        cuda.managed_array(1).get_ipc_handle()
    with pytest.raises(cuda.driver.CudaAPIError), cuda.open_ipc_array(bytes(64), 1, "f4"):
        pass
    handle = cuda.current_context().get_ipc_handle(cuda.device_array(2).gpu_data)
    with pytest.raises(ValueError, match="needs 24 bytes"):
        handle.open_array(None, 3, "f8")


@pytest.mark.cpu_only
def test_an_emulated_device_shares_nothing_with_other_processes():
    with pytest.raises(cuda.CudaSupportError, match="emulated"):
        cuda.device_array(1).get_ipc_handle()


def test_a_stored_handle_loads():
    stored = (
        b"cheddle.cuda.cudadrv._ipc\n_rebuild\n(I1\nC\x40"
        + b"h" * 64
        + b"I80\nC\x10"
        + b"u" * 16
        + b"I24\ntR."
    )
    handle = pickle.loads(stored)
    assert (handle.handle.reserved, handle.size, handle.offset, handle.base) == (b"h" * 64, 80, 24, None)
    assert vars(pickle.loads(pickle.dumps(handle))) == vars(handle)
    with pytest.raises(ValueError, match="format 2"):
        pickle.loads(stored.replace(b"(I1", b"(I2"))
    with pytest.raises(ValueError, match="64 bytes"), cuda.open_ipc_array(b"short", 1, "f4"):
        pass
