"""StridedMemoryView: by every protocol, out again, and copied with NumPy as the oracle."""

import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import producers
from heddle import cuda
from heddle.core import Buffer, Device, PinnedMemoryResource
from heddle.core._layout import _StridedLayout as Layout
from heddle.core.utils import StridedMemoryView as View
from heddle.core.utils import args_viewable_as_strided_memory
from producers import Interfaced, OldPacked, Packed, Tabled, address_of
from support import blank, counting, held_back, on_cpu

RECORD = np.dtype([("a", "i4"), ("b", "f8")])
needs_numpy_2_1 = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="needs DLPack 1.0")


def view_of(array):
    return View.from_any_interface(array, -1)


def values_of(view):
    host = np.empty(view.shape, view.dtype)
    view.copy_to(view_of(host), Device().default_stream)
    return host


@cuda.jit
def add_one(out, source):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = source[i, j] + 1


def test_a_view_of_numpy():
    array = counting(4, 6)[::-1, 1::2]
    array.flags.writeable = False
    for view in View.from_dlpack(array), View.from_any_interface(obj=array), View.from_array_interface(array):
        assert (view.ptr, view.shape, view.strides, view.size) == (array.ctypes.data, (4, 3), (-6, 2), 12)
        assert (view.dtype, view.readonly, view.is_device_accessible) == (np.int64, True, False)
        assert view.exporting_obj is array and "shape=(4, 3)" in repr(view)
        assert_array_equal(values_of(view), array)
    assert view_of(array).device_id == -1 and view_of(array).__dlpack_device__() == (1, 0)


@pytest.mark.parametrize("producer", [lambda array: array, Interfaced, Packed, OldPacked, Tabled])
def test_a_kernel_works_in_place_through_a_view(producer):
    array, expected = cuda.to_device(counting(4, 6)), counting(4, 6)
    part = array[1:, ::-2]
    view = View.from_any_interface(producer(part), stream_ptr=Device().default_stream.handle)
    assert (view.ptr, view.shape, view.strides) == (address_of(part), (3, 3), (6, -2))
    add_one[1, 1](view, view)
    expected[1:, ::-2] += 1
    assert_array_equal(array, expected)
    if view.is_device_accessible:  # DLPack calls an emulated device the CPU
        assert view.device_id == 0 and address_of(cuda.as_cuda_array(view)) == view.ptr
    else:
        assert on_cpu() and issubclass(producer, producers.Managed)


@pytest.mark.parametrize("producer", [Packed, OldPacked, Tabled])
def test_the_deleter_is_called_once_after_the_last_view(producer):
    source = producer(cuda.to_device(counting(6)))
    view = view_of(source)
    part = view.view(view._layout[2:])
    assert_array_equal(values_of(part), [3, 4, 5, 6])
    del view
    assert source.deleted == 0
    del part
    cuda.synchronize()
    assert (source.given, source.deleted) == (1, 1)


def test_nothing_leaks():
    array, dtype = np.zeros(4, RECORD), np.dtype("V12")
    counts = sys.getrefcount(array), sys.getrefcount(dtype)
    for _ in range(10):
        values_of(View.from_array_interface(array).view(dtype=dtype))
    assert (sys.getrefcount(array), sys.getrefcount(dtype)) == counts

    holder = Interfaced(cuda.device_array(1))
    holder.view, alive = view_of(holder), weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


def test_records_keep_their_fields_for_kernels():
    @cuda.jit
    def move(records):
        records[1].b = records[0].a

    array = cuda.to_device(np.array([(7, 0), (0, 0)], RECORD))
    assert view_of(array).dtype == RECORD
    view = view_of(Interfaced(array))
    assert view.dtype == np.dtype("V12")
    move[1, 1](view)
    assert array.copy_to_host().tolist() == [(7, 0), (0, 7)]


@st.composite
def slicings(draw):
    """Two ways to cut one shape out of a 6 x 6 x 6 array."""
    shape = draw(st.lists(st.integers(0, 3), min_size=3, max_size=3))

    def cut():
        steps = [draw(st.sampled_from([1, 2, -1, -2])) for _ in shape]
        key = tuple(slice(draw(st.integers(0, 1)), None, s) if s > 0 else slice(None, None, s) for s in steps)
        return draw(st.permutations(range(3))), key, tuple(map(slice, shape))

    return cut(), cut()


def in_pinned_memory(values):
    buffer = PinnedMemoryResource().allocate(values.nbytes)
    view = View.from_buffer(buffer, values.shape, dtype=values.dtype)
    view.copy_from(view_of(values), Device().default_stream)
    return view


PLACES = [lambda values: view_of(values.copy()), lambda v: view_of(cuda.to_device(v)), in_pinned_memory]


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(slicings(), st.sampled_from(PLACES), st.sampled_from([*PLACES, None]))
def test_copies_touch_only_their_elements(cuts, to_place, from_place):
    expected = counting(6, 6, 6, dtype=np.int32)
    given = -expected if from_place else expected  # with no place of its own, the source overlaps
    whole = to_place(expected)
    views = whole, from_place(given) if from_place else whole
    to, source = (v.view(v._layout.permuted(o)[k][n]) for v, (o, k, n) in zip(views, cuts, strict=True))
    stream = Device().create_stream()
    to.copy_from(source, stream, blocking=True)
    to, source = (a.transpose(o)[k][n] for a, (o, k, n) in zip((expected, given), cuts, strict=True))
    to[...] = source.copy()
    assert_array_equal(values_of(whole), expected)


def test_a_copy_broadcasts_and_takes_raw_bytes():
    stream, array = cuda.stream(), cuda.to_device(blank(2, 3))
    view_of(counting(3)).copy_to(view_of(array), stream)
    assert_array_equal(array, [[1, 2, 3], [1, 2, 3]])
    untyped = View.from_buffer(Device().allocate(48), (2, 3), itemsize=8)
    untyped.copy_from(view_of(array), stream)
    assert untyped.dtype is None and untyped.view(untyped._layout[1]).dtype is None
    assert_array_equal(values_of(untyped.view(dtype="i8")), array)


def test_a_copy_that_is_refused_changes_nothing():
    stream, array = cuda.stream(), cuda.to_device(counting(4))
    buffer = Buffer.from_handle(address_of(array), 32, owner=array)
    frozen = View.from_buffer(buffer, (4,), dtype="i8", is_readonly=True)
    for error, message, to, source, queue in [
        (TypeError, "cannot copy float64 into int64", view_of(array), view_of(np.zeros(4)), stream),
        (ValueError, "cannot be broadcast", view_of(array), view_of(blank(3)), stream),
        (ValueError, "read-only", frozen, view_of(blank(4)), stream),
        (ValueError, "read-only", frozen.view(dtype="u8"), view_of(blank(4, dtype="u8")), stream),
        (TypeError, "needs a StridedMemoryView", view_of(array), blank(4), stream),
        (TypeError, "stream", view_of(array), view_of(blank(4)), "default"),
        (NotImplementedError, "no default stream", view_of(array), view_of(blank(4)), None),
    ]:
        with pytest.raises(error, match=message):
            to.copy_from(source, queue)
    with pytest.raises(Exception, match="read-only"):
        add_one[1, 1](*[frozen.view(Layout.dense((2, 2), 8))] * 2)
    assert_array_equal(array, counting(4))


def test_a_layout_must_stay_inside_what_was_exported():
    view = view_of(counting(10)[6:1:-1])
    assert values_of(view.view(view._layout[3:]).view(view._layout[:2])).tolist() == [7, 6]
    for layout in Layout((6,), (-1,), 8), Layout((2,), None, 8), Layout((9,), None, 1):
        with pytest.raises(ValueError, match=r"too small|before the memory"):
            view.view(layout, f"i{layout.itemsize}")
    with pytest.raises(TypeError, match="host's memory"):
        view.view(dtype=object)
    with pytest.raises(TypeError, match="axes of its own"):
        view.view(dtype="2i4")


@needs_numpy_2_1
def test_dlpack_export_from_the_host():
    array = counting(3, 4)[:, ::2]
    assert np.shares_memory(np.from_dlpack(view_of(array)), array)
    array.flags.writeable = False
    assert not np.from_dlpack(view_of(array)).flags.writeable
    copy = np.from_dlpack(view_of(array), copy=True)
    assert copy.flags.writeable and not np.shares_memory(copy, array)
    assert_array_equal(copy, array)
    assert_array_equal(np.from_dlpack(view_of(cuda.to_device(array)), device="cpu"), array)
    with pytest.raises(BufferError, match=r"device \(2, 0\)"):
        view_of(array).__dlpack__(dl_device=(2, 0))


@pytest.mark.parametrize("place", [np.asarray, cuda.to_device])
def test_the_exchange_table(place):
    table = producers.contents(View.__dlpack_c_exchange_api__, producers.Table)
    view, managed, back = (
        view_of(place(counting(2, 3))),
        ctypes.POINTER(producers.Versioned)(),
        ctypes.py_object(),
    )
    assert table.from_object(view, managed) == 0 and table.to_object(managed, back) == 0
    assert type(back.value) is View and (back.value.ptr, back.value.strides) == (view.ptr, (3, 1))
    with pytest.raises(TypeError, match="expected a StridedMemoryView"):
        table.from_object(1, managed)


def test_the_decorator():
    @args_viewable_as_strided_memory((0, -1))
    def shapes(first, untouched, last=None):
        return first.view(-1).shape, untouched, last.view().shape

    assert shapes(cuda.device_array(2), 5, np.zeros(3)) == ((2,), 5, (3,)) and shapes.__name__ == "shapes"
    with pytest.raises(TypeError, match="by position"):
        shapes(first=1, untouched=2)


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (BufferError, "any data exchange protocol", lambda d: view_of([1])),
        (BufferError, "no __dlpack__", lambda d: View.from_dlpack(Interfaced(d), -1)),
        (BufferError, "no __array_interface__", lambda d: View.from_array_interface(d)),
        (BufferError, "ambiguous", lambda d: View.from_any_interface(d)),
        (BufferError, "ambiguous", lambda d: View.from_any_interface(Interfaced(d))),
        (BufferError, "this is v2", lambda d: view_of(Interfaced(d, version=2))),
        (BufferError, "mask", lambda d: view_of(Interfaced(d, mask=d))),
        (BufferError, "malformed", lambda d: view_of(Packed(d, ndim=-1))),
        (ValueError, "divisible", lambda d: view_of(np.zeros(2, RECORD)["b"])),
        (ValueError, "no size", lambda d: view_of(np.zeros(2, []))),
        (ValueError, "or -1", lambda d: View.from_dlpack(d, -2)),
        (ValueError, "int", lambda d: View.from_dlpack(d, 2**64)),
        (ValueError, "not in memory", lambda d: values_of(view_of(Interfaced(d, data=(0, False))))),
        (ValueError, "not in memory", lambda d: values_of(view_of(Interfaced(d, data=(64, False))))),
        (TypeError, "host's memory", lambda d: view_of(np.zeros(2, object))),
        (TypeError, "handle", lambda d: View.from_dlpack(d, 1.0)),
        (TypeError, "arguments", lambda d: View.from_dlpack()),
        (TypeError, "arguments", lambda d: View.from_dlpack(d, obj=d)),
        (TypeError, "arguments", lambda d: View.from_dlpack(d, stream=1)),
        (TypeError, "arguments", lambda d: View.from_array_interface(d, -1)),
        (TypeError, "expected a Buffer", lambda d: View.from_buffer(d, (1,), itemsize=1)),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake(cuda.to_device(counting(4)))


@pytest.mark.gpu_only
def test_a_handle_that_is_no_stream_is_refused():
    array = cuda.to_device(counting(4))
    for producer in array, Packed(array), Interfaced(array, stream=1):
        with pytest.raises(ValueError, match="not the handle"):
            View.from_any_interface(producer, 4096)


@pytest.mark.gpu_only
@pytest.mark.parametrize("library", ["heddle", "interface", "cupy", "torch"])
def test_the_consumer_waits_for_the_producer_and_the_host_does_not(library):
    producer, consumer = cuda.external_stream(int(keep := Device().create_stream())), Device().create_stream()
    array, out = cuda.to_device(counting(2, 3)), cuda.to_device(blank(2, 3))
    source, context = array, cuda.gpus[0]
    if library == "interface":
        source = Interfaced(array, stream=int(producer))
    elif library == "cupy":
        cupy = pytest.importorskip("cupy")
        source, context = cupy.asarray(array), cupy.cuda.Stream.from_external(producer)
    elif library == "torch":
        torch = pytest.importorskip("torch")
        source, context = (
            torch.from_dlpack(array),
            torch.cuda.stream(torch.cuda.ExternalStream(int(producer))),
        )
    add_one[1, 1](out, array)
    add_one[1, 1](array, array)
    cuda.synchronize()
    with held_back(producer), context:
        add_one[1, 1, producer](array, array)
        add_one[1, 1, consumer](out, View.from_any_interface(source, consumer.handle))
        assert not consumer.query()
    consumer.sync()
    keep.sync()
    assert_array_equal(out, counting(2, 3) + 3)


@pytest.mark.gpu_only
def test_views_and_buffers_go_to_pytorch_and_cupy():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    buffer = Device().allocate(24)
    view = View.from_buffer(buffer, (2, 3), (1, 2), dtype="f4")
    torch.from_dlpack(view).copy_(torch.arange(6).reshape(2, 3))
    assert cupy.from_dlpack(buffer).view("f4").tolist() == [0, 3, 1, 4, 2, 5]
    with pytest.raises(BufferError, match="resolve_conj"):
        view_of(torch.ones(2, dtype=torch.complex64, device="cuda").conj())


def test_a_table_is_asked_for_its_stream_only_if_there_is_a_consumer():
    asked = []

    @producers.CurrentStream
    def current_stream(device_type, device_id, out):
        asked.append((device_type, device_id))
        return 0

    class Producer(Tabled):
        table = producers.Table(1, 3, from_object=Tabled.table.from_object, current_stream=current_stream)
        __dlpack_c_exchange_api__ = producers.new_capsule(
            ctypes.addressof(table), b"dlpack_exchange_api", None
        )

    source = Producer(cuda.to_device(counting(2)), device_type=2)
    View.from_dlpack(source, -1)
    assert not asked
    View.from_dlpack(source, cuda.stream())
    assert asked == [(2, 0)]
