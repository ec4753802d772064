"""Device arrays as the host sees them. NumPy decides what is right."""

import copy
import ctypes
import itertools
import os
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import cuda
from heddle.cuda.cudadrv import devicearray
from heddle.cuda.kernels.transpose import transpose
from producers import Interfaced
from support import counting

RECORD = np.dtype([("tag", "i1"), ("value", "f8"), ("pair", "u2", 2)])
LAYOUTS = {
    "C": lambda a: a,
    "F": np.asfortranarray,
    "permuted": lambda a: np.ascontiguousarray(a.transpose(1, 2, 0)).transpose(2, 0, 1),
    "reversed": lambda a: a[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "gaps": lambda a: np.repeat(a, 2, axis=2)[:, :, ::2],
}
KEYS = [
    (),
    ...,
    1,
    -1,
    np.int8(1),
    (1, 2),
    np.s_[:, 1],
    np.s_[..., 1],
    np.s_[1, ..., ::-2],
    np.s_[1, 2, 3, ...],
    np.s_[None, 1:, None, ::2],
    np.s_[::-1, 1:3, 4:0:-3],
    np.s_[:, 3:1],
    np.s_[:: sys.maxsize],
    np.s_[-(10**30) : 10**30],
]


def assert_mirrors(device, host):
    assert (device.shape, device.dtype) == (host.shape, host.dtype)
    assert_array_equal(device.copy_to_host(), host, strict=True)


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u2", ">i4", "i8", "f2", "f4", "f8", "c16", "M8[s]", "S3", RECORD]
)
def test_any_dtype_makes_the_round_trip(dtype):
    host = counting(3, 4).astype(dtype)
    assert_mirrors(cuda.to_device(host), host)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (0, 3), (3, 0), (2, 1, 3), (1,) * 32])
def test_attributes_are_numpys(shape):
    host = np.ones(shape, np.float32)
    device = cuda.to_device(host)
    assert_mirrors(device, host)
    for name in ["ndim", "size", "itemsize", "nbytes"]:
        assert getattr(device, name) == getattr(host, name)
    assert device.flags == {name: host.flags[name] for name in ["C_CONTIGUOUS", "F_CONTIGUOUS", "WRITEABLE"]}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_new_array_keeps_the_order_of_its_model(layout):
    host = layout(counting(3, 4, 5))
    device = cuda.to_device(host)
    assert_mirrors(device, host)
    for made in [device, device.copy_to_host(), cuda.device_array_like(host), cuda.device_array_like(device)]:
        assert made.strides == np.empty_like(host).strides


@pytest.mark.parametrize(
    "source",
    [3, 2.5, [[1, 2], [3, 4]], range(3), np.frombuffer(b"abc", "u1"), np.broadcast_to([1, 2], (3, 2))],
)
def test_to_device_takes_what_numpy_takes(source):
    assert_mirrors(cuda.to_device(source), np.asarray(source))


def test_to_device_options():
    device = cuda.to_device(counting(4), copy=False)
    assert cuda.to_device(device) is device
    assert cuda.to_device(counting(4), to=device) is device
    assert cuda.to_device(-counting(4), to=device, copy=False) is device
    assert_mirrors(device, counting(4))


def test_device_array_layouts():
    assert cuda.device_array(3).dtype == np.float64
    assert cuda.device_array([2, np.int32(3)], np.int16).strides == (6, 2)
    assert cuda.device_array(np.array([2, 3]), "i2", order="F").strides == (2, 4)
    assert cuda.device_array(2, str).dtype == np.empty(2, str).dtype
    assert cuda.device_array(2, ("f4", 3)).shape == (2, 3)
    strided = cuda.device_array((2, 3), np.int64, strides=(-64, 16))
    strided.copy_to_device(counting(2, 3))
    assert strided.strides == (-64, 16)
    assert_mirrors(strided, counting(2, 3))


@pytest.mark.parametrize("key", KEYS, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_indexing_gives_a_view(key, order):
    host = counting(3, 4, 5).copy(order)
    device = cuda.to_device(host)
    view = device[key]
    assert_mirrors(view, host[key])
    assert_mirrors(view.T, host[key].T)
    assert view.is_c_contiguous() == host[key].flags.c_contiguous
    assert view.is_f_contiguous() == host[key].flags.f_contiguous
    host[key] *= -1
    view.copy_to_device(host[key])
    assert_mirrors(device, host)


def test_every_small_slice():
    host = counting(4)
    device = cuda.to_device(host)
    bounds = [None, *range(-6, 7)]
    for start, stop, step in itertools.product(bounds, bounds, [None, -5, -2, -1, 2, 5]):
        assert_mirrors(device[start:stop:step], host[start:stop:step])


def test_an_element_is_a_numpy_scalar():
    element = cuda.to_device(counting(2, 3, dtype=np.float32))[np.array(1), -1]
    assert (type(element), element) == (np.float32, 6)
    assert cuda.to_device(7)[()] == 7
    assert cuda.to_device(counting(3).astype(RECORD))[1]["value"] == 2


def test_len_and_iteration():
    device = cuda.to_device(counting(2, 3))
    assert len(device) == 2
    assert [list(row) for row in device] == [[1, 2, 3], [4, 5, 6]]
    for function in [len, list]:
        with pytest.raises(TypeError, match="no axes"):
            function(cuda.to_device(7))


@pytest.mark.parametrize("place", [np.asarray, cuda.to_device], ids=["host", "device"])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ((1, 2), 7),
        (..., 2.9),
        (np.s_[:, 1], [7, 8, 9]),
        (np.s_[::-2, 1:3], [[7], [8]]),
        (np.s_[1:, ::-1], [6.5, 7, 8, 9]),
        (1, counting(1, 1, 4)),
        (np.s_[2:1], 7),
    ],
)
def test_assignment_casts_and_broadcasts(key, value, place):
    host = counting(3, 4)
    device = cuda.to_device(host)
    host[key] = value
    device[key] = place(value)
    assert_mirrors(device, host)


@pytest.mark.parametrize("keys", [np.s_[1:, :-1], np.s_[:-1, 1:], np.s_[:, ::-1]], ids=str)
def test_an_overlapping_assignment_reads_first(keys):
    to, source = keys
    host = counting(1000)
    device = cuda.to_device(host)
    host[to] = host[source].copy()
    device[to] = device[source]
    assert_mirrors(device, host)


def test_copy_to_host_leaves_the_gaps_alone():
    host, expected = np.zeros((2, 3, 4), np.int64)
    expected[:2, :2] = counting(3, 4)[1:, 2:]
    target = host[:2, :2]
    assert cuda.to_device(counting(3, 4))[1:, 2:].copy_to_host(target) is target
    assert_array_equal(host, expected)


def test_copies_ignore_axes_of_length_one():
    device = cuda.device_array((1, 3), np.int64)
    device.copy_to_device(counting(3, 1))
    assert_array_equal(device.copy_to_host(np.zeros(3, np.int64)), counting(3))


def test_conversion_to_numpy():
    device = cuda.to_device(counting(3, dtype=np.int32))
    assert_array_equal(np.asarray(device), counting(3, dtype=np.int32), strict=True)
    assert_array_equal(np.array(device, "f4"), counting(3, dtype=np.float32), strict=True)
    with pytest.raises(ValueError, match="copy=False"):
        device.__array__(copy=False)


def test_a_view_keeps_its_memory_but_not_its_parent():
    device = cuda.to_device(counting(100))
    view, parent = device[50:], weakref.ref(device)
    del device
    assert parent() is None
    cuda.to_device(-counting(100))
    assert_mirrors(view, counting(100)[50:])


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


def test_the_cuda_array_interface():
    device = cuda.to_device(counting(3, 4, dtype=np.float32))
    cuda.synchronize()
    assert device.__cuda_array_interface__ == {
        "shape": (3, 4),
        "strides": None,
        "typestr": "<f4",
        "descr": [("", "<f4")],
        "data": (address_of(device), False),
        "stream": None,
        "version": 3,
    }
    assert device.T.__cuda_array_interface__["strides"] == (4, 16)
    assert address_of(device[::-1, 1]) == address_of(device) + 36
    assert address_of(device[2:1]) == 0
    assert np.dtype(cuda.device_array(1, RECORD).__cuda_array_interface__["descr"]) == RECORD


@pytest.mark.cpu_only
def test_the_exported_address_holds_the_data():
    device = cuda.to_device(np.frombuffer(b"abc", "u1"))
    assert ctypes.string_at(address_of(device), 3) == b"abc"


def test_reshaping_copies_only_where_it_must():
    host = counting(4, 6)
    device = cuda.to_device(host)
    assert address_of(device[::2].reshape(2, 2, -1)) == address_of(device.T.ravel("A")) == address_of(device)
    assert address_of(device.reshape(24, copy=True)) != address_of(device)
    assert_mirrors(device.T.ravel(), host.T.ravel())
    assert_mirrors(np.reshape(device, (3, 8), order="F"), host.reshape(3, 8, order="F"))
    assert_mirrors(np.transpose(device), host.T)
    assert_mirrors(transpose(device, cuda.device_array((6, 4), np.int64)), host.T)
    assert transpose(device).strides == (32, 8)
    assert_mirrors(transpose(Interfaced(device), Interfaced(cuda.device_array((6, 4), np.int64))), host.T)
    assert_mirrors(device[None].transpose(axes=(2, 0, -2)).squeeze(axis=1), host.T)


@pytest.mark.parametrize("order", ["C", "F", "a", None])
def test_ravel_is_contiguous_and_a_view_only_where_numpys_is(order):
    host = counting(4, 6)
    device = cuda.to_device(host)
    for key in [
        ...,
        np.s_[::-1, ::-1],
        np.s_[1, ::-1],
        np.s_[1:2],
        np.s_[:, ::2],
        np.s_[::3, 1:],
        (1, 1, ...),
    ]:
        for ours, theirs in [(device[key], host[key]), (device[key].T, host[key].T)]:
            flat, expected = ours.ravel(order), theirs.ravel(order)
            assert_mirrors(flat, expected)
            assert flat.is_c_contiguous()
            assert (address_of(flat) == address_of(ours)) == np.shares_memory(expected, theirs)


def test_ravel_in_the_order_of_memory():
    host = counting(3, 4, 5)
    for axes in itertools.permutations(range(3)):
        for key in [..., np.s_[::-1], np.s_[:, ::2, ::-2], np.s_[1:2]]:
            ours, theirs = cuda.to_device(host).transpose(axes)[key], host.transpose(axes)[key]
            assert_array_equal(ours.ravel("K"), theirs.ravel("K"), strict=True)


def test_other_things_that_numba_refuses_are_as_in_numpy():
    host = counting(3, 4)
    device = cuda.to_device(host)
    assert (host[1, 2] in device, -5 in device) == (True, False)
    assert_mirrors(device.view(), host.view())
    assert_array_equal(cuda.devicearray.auto_device(host[:, ::2])[0], host[:, ::2])


@pytest.mark.parametrize("order", ["f", None])
def test_an_order_is_spelled_as_in_numpy(order):
    for make in (cuda.device_array, cuda.pinned_array):
        assert make((2, 3), order=order).strides == np.empty((2, 3), order=order).strides


@pytest.mark.parametrize("dtype", ["i4", "c16", "M8[s]", "U3", np.dtype("u1, f8", align=True)], ids=str)
def test_a_host_array_may_have_the_other_byte_order(dtype):
    values = counting(3, 4).astype(dtype)
    swapped = values.astype(np.dtype(dtype).newbyteorder())
    device = cuda.device_array_like(values)
    device.copy_to_device(swapped[:, None])
    assert_mirrors(device, values)
    back = np.zeros((4, 1, 6), swapped.dtype)
    device.T.copy_to_host(back[..., ::2])
    assert (back[:, 0, ::2] == values.T).all() and (back[..., 1::2] == np.zeros((), dtype)).all()
    with pytest.raises(ValueError, match="incompatible shape"):
        device.copy_to_host(swapped.T)


def test_an_address_is_not_copied_without_its_memory():
    pointer = cuda.device_array(4).gpu_data
    assert copy.copy(pointer) == pointer
    for duplicate in (copy.deepcopy, pickle.dumps):
        with pytest.raises(TypeError, match="copy the array"):
            duplicate(pointer)


def test_an_array_with_no_axes_converts_to_a_number():
    assert float(cuda.to_device(2.5)) == 2.5 and int(cuda.to_device(2**62 + 1)) == 2**62 + 1
    assert complex(cuda.to_device(1j)) == 1j
    assert cuda.to_device(3) and not cuda.to_device(0)
    assert cuda.to_device([0]) and not cuda.to_device([])
    assert_mirrors(cuda.to_device([cuda.to_device(1.5), cuda.to_device(2.5)]), np.array([1.5, 2.5]))


def test_an_array_over_gpu_data_keeps_to_its_rules():
    device = cuda.to_device(counting(6))
    assert_mirrors(cuda.DeviceNDArray(3, -8, "i8", gpu_data=device[4:].gpu_data), np.array([5, 4, 3]))
    frozen = cuda.as_cuda_array(Interfaced(device, data=(address_of(device), True)))
    assert not cuda.DeviceNDArray(2, 8, "i8", gpu_data=frozen.gpu_data.view(8)).flags["WRITEABLE"]


def test_split_bind_and_streams():
    stream, other = cuda.stream(), cuda.stream()
    device = cuda.to_device(counting(5), stream)
    assert [list(part) for part in device[::-1].split(2)] == [[5, 4], [3, 2], [1]]
    assert device[1:].reshape(2, 2).T.view("u8").stream == stream
    for view in [device.bind(other), next(device.split(2, other)), device.getitem(np.s_[1:], other)]:
        assert view.stream == other
    assert (device.bind().stream, device.stream) == (0, stream)
    device.setitem(0, 7, other)
    assert device.getitem(0, other) == 7


def test_fields_are_views():
    host = counting(2, 3).astype(RECORD)
    device = cuda.to_device(host)
    for array in [host, device]:
        array["value"][1] = 0.5
        array["pair"] = [8, 9]
        array[["tag", "pair"]][0] = (-1, [2, 3])
        array[1, 2]["pair"][1] = 77
        array[1, 0][0] = 66
        array[0, 0] = array[1, 2]
    assert_mirrors(device, host)
    assert_mirrors(device["pair"], host["pair"])
    target = np.zeros_like(host)
    device[["tag", "pair"]].copy_to_host(target[["tag", "pair"]])
    assert_array_equal(target["pair"], host["pair"])
    assert not target["value"].any()
    for key in ["absent", ["tag", "tag"], ["tag", 0]]:
        with pytest.raises((KeyError, ValueError, TypeError)):
            device[key]


def test_a_record():
    host = counting(2).astype([("inner", RECORD), ("count", "i4")])
    record = cuda.to_device(host[0])
    assert (type(record), type(record["inner"])) == (devicearray.DeviceRecord,) * 2
    record["inner"]["value"] = 2.5
    assert (record[-1], record["inner"][1], type(record["count"])) == (1, 2.5, np.int32)
    record.copy_to_host(host[1])
    assert host[1]["inner"]["value"] == 2.5
    record.copy_to_device(host[0])
    assert record.copy_to_host() == host[0]
    with pytest.raises(IndexError):
        record[2]


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda array: pickle.loads(pickle.dumps(array))])
def test_a_clone_has_its_own_memory(clone):
    host = counting(3, 4).astype(RECORD)
    device = cuda.to_device(host, cuda.stream())
    array, record = clone(device[::-1].T), clone(device[1, 1])
    device["tag"] = 0
    assert_mirrors(array, host[::-1].T)
    assert (type(record), record["tag"]) == (devicearray.DeviceRecord, 6)


def test_a_stored_pickle_loads():
    stored = b"cheddle._core\n_load_array\n(I1\ncnumpy\narray\n((I1\nI2\ntVi2\ntRI00\ntR."
    assert_mirrors(pickle.loads(stored), np.array([1, 2], "i2"))
    with pytest.raises(ValueError, match="format 2"):
        pickle.loads(stored.replace(b"(I1\n", b"(I2\n", 1))


def test_the_names_in_devicearray():
    device, made = devicearray.auto_device(counting(3, 4))
    assert made
    assert devicearray.auto_device(device) == (device, False)
    assert device[1:].device_ctypes_pointer.value == address_of(device) + 32
    assert device[:, ::2].alloc_size == 88
    over = devicearray.DeviceNDArray((2,), (32,), "i8", gpu_data=device.gpu_data.view(8))
    assert devicearray.from_array_like(counting(2, 3).T).strides == (8, 24)
    assert [str(view._numba_type_) for view in (device, device.T, over)] == [
        "array(int64, 2d, C)",
        "array(int64, 2d, F)",
        "array(int64, 1d, A)",
    ]
    del device
    cuda.to_device(-counting(3, 4))
    assert list(over) == [2, 6]


def test_repr():
    assert repr(cuda.device_array((2, 3), "f4")) == "<DeviceNDArray shape=(2, 3) dtype=float32 on device 0>"
    assert "shape=(3,) strides=(-8,)" in repr(cuda.device_array(3)[::-1])


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("cuda.DeviceNDArray()", TypeError, "shape"),
        ("cuda.to_device([object()])", TypeError, "dtype object"),
        ("cuda.to_device(host, to=host)", TypeError, "must be a device array"),
        ("cuda.device_array(2, [('a', 'O')])", TypeError, "host's memory"),
        ("cuda.device_array(2.0)", TypeError, "shape must be an integer"),
        ("cuda.device_array('12')", TypeError, "shape must be an integer"),
        ("cuda.device_array(-1)", ValueError, "negative"),
        ("cuda.device_array(2**64)", ValueError, "cannot fit"),
        ("cuda.device_array((2**40, 0, 2**40))", ValueError, "too big"),
        ("cuda.device_array((1,) * 33)", ValueError, "at most 32 axes"),
        ("cuda.device_array(2**58)", MemoryError, "out of device memory"),
        ("cuda.device_array(2, order='K')", ValueError, "order"),
        ("cuda.device_array(2, strides=(8, 8))", ValueError, "do not suit"),
        ("cuda.device_array(2, strides=(3,))", ValueError, "multiple of 8"),
        ("cuda.device_array(9, strides=(2**62,))", ValueError, "too big"),
        ("device[3]", IndexError, "index 3 is out of bounds for axis 0 with size 3"),
        ("device[0, -5]", IndexError, "axis 1"),
        ("device[2**70]", IndexError, "cannot fit"),
        ("device[0, 0, 0]", IndexError, "too many"),
        ("device[..., ...]", IndexError, "one ellipsis"),
        ("device[(None,) * 31]", IndexError, "at most 32 axes"),
        ("device[1.0]", IndexError, "not a float"),
        ("device[::0]", ValueError, "zero"),
        ("device[0] = [1, 2]", ValueError, r"shape \(2,\) into shape \(4,\)"),
        ("device[:] = device.T", ValueError, "could not broadcast"),
        ("device[0] = 'text'", ValueError, "invalid literal"),
        ("device[0] = device", ValueError, "2-D array to 1-D"),
        ("device.view('i1')[0] = 2**70", OverflowError, "too large|out of bounds"),
        ("device[0] = np.float64('inf')", OverflowError, "infinity"),
        ("device['name']", IndexError, "not a str"),
        ("device.reshape(5, -1)", ValueError, "cannot reshape"),
        ("device.reshape(12, order='K')", ValueError, "order"),
        ("device.T.reshape(12, copy=False)", ValueError, "no view"),
        ("device.reshape((1,) * 32 + (12,))", ValueError, "32"),
        ("device.transpose(0, 0)", ValueError, "repeated axis"),
        ("device.squeeze(0)", ValueError, "not equal to one"),
        ("device.T.view('i4')", ValueError, "contiguous"),
        ("device.view(object)", TypeError, "data-type"),
        ("device.split(0)", ValueError, "at least 1"),
        ("device.bind('stream')", TypeError, "stream"),
        ("devicearray.DeviceRecord('i4')", TypeError, "structured"),
        ("cuda.DeviceNDArray(2**44, 8, 'i8', gpu_data=device.gpu_data)", ValueError, "memory"),
        ("cuda.DeviceNDArray(13, 8, 'i8', gpu_data=device.gpu_data)", ValueError, "outside the 96 bytes"),
        ("cuda.DeviceNDArray(2, -8, 'i8', gpu_data=device)", ValueError, "outside"),
        ("cuda.DeviceNDArray(9, 8, 'i8', gpu_data=device.gpu_data.view(32))", ValueError, "outside"),
        ("cuda.DeviceNDArray(2, 8, 'i8', gpu_data=5)", TypeError, "gpu_data must be"),
        ("float(device)", TypeError, "no axes"),
        ("del device[0]", ValueError, "cannot delete"),
        ("device.copy_to_device(host.T)", ValueError, r"cannot copy \(4, 3\) into \(3, 4\)"),
        ("device.copy_to_device(host[:0])", ValueError, "incompatible shape"),
        ("device.copy_to_device(host * 1.0)", TypeError, "cannot copy float64 into int64"),
        ("device.copy_to_host(host[0])", ValueError, "incompatible shape"),
        ("device.copy_to_host(np.broadcast_to(0, (3, 4)))", ValueError, "read-only"),
        ("device.copy_to_host(device)", TypeError, "into a NumPy array"),
        ("cuda.device_array(1, 'M8[s]').copy_to_host(np.zeros(1, 'M8[ms]'))", TypeError, "incompatible"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(statement, error, words):
    host = counting(3, 4)
    device = cuda.to_device(host)
    with pytest.raises(error, match=words):
        exec(statement, globals(), {"host": host, "device": device})
    assert_mirrors(device, counting(3, 4))


def test_no_references_leak():
    dtype, stream = np.dtype([("a", "i8")]), cuda.stream()
    host = np.zeros(4, dtype)

    def exercise():
        device = cuda.to_device(host, stream)
        device[1:] = device[:-1]
        device[:] = device[0]
        device.T.copy_to_host(host)
        device.__array__(dtype)
        cuda.device_array(2, (dtype, 2), stream=stream)
        return cuda.device_array_like(device).__cuda_array_interface__

    exercise()
    before = [sys.getrefcount(item) for item in (dtype, stream, host)]
    exercise()
    assert [sys.getrefcount(item) for item in (dtype, stream, host)] == before


BETWEEN_DEVICES = """
import numpy as np
from heddle import cuda

with cuda.gpus[1]:
    stream = cuda.stream()
    sources = [cuda.to_device(np.arange(12).reshape(3, 4) + i, stream) for i in range(20)]
out = cuda.device_array((20, 4, 3), np.float32)
for i, source in enumerate(sources):
    out[i] = source[::-1].T
sources[0].copy_to_device(cuda.to_device(np.ones((4, 3), np.int64)).T)
assert (out.copy_to_host() == np.arange(12).reshape(3, 4)[::-1].T + np.arange(20)[:, None, None]).all()
print(sources[0].T.ravel(), sources[0].copy_to_host().sum())
"""


def test_copies_between_devices():
    command, settings = [sys.executable, "-Wignore", "-c", BETWEEN_DEVICES], {"HEDDLE_DEVICES": "2"}
    output = subprocess.check_output(command, env=os.environ | settings, text=True)
    assert output == "<DeviceNDArray shape=(12,) dtype=int64 on device 1> 12\n"
