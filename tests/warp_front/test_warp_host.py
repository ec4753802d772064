"""Warp's arrays, launches, streams and graphs, on "cpu" and on a CUDA device."""

import copy
import gc
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle
import heddle.warp as wp
from heddle import core, cuda
from support import counting, held_back


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    with wp.ScopedDevice(request.param) as chosen:
        yield chosen


@wp.kernel
def shift(a: wp.array[wp.vec3], by: wp.vec3, times: float):
    i = wp.tid()
    a[i] = a[i] + by * times


def points(count=4):
    return counting(count, 3, dtype=np.float32)


@pytest.mark.parametrize(
    "data",
    [
        points(),
        points().ravel(),
        points().astype(">f8"),
        np.asfortranarray(points()),
        points().tolist(),
        [wp.vec3(*row) for row in points()],
    ],
)
def test_data_in_any_spelling_makes_the_same_array(device, data):
    a = wp.array(data, dtype=wp.vec3)
    assert (a.shape, a.strides, a.size, a.ndim, a.device, a.dtype) == ((4,), (12,), 4, 1, device, wp.vec3)
    assert_array_equal(a.numpy(), points(), strict=True)
    a.zero_()
    a.assign(data)
    assert a.list() == [wp.vec3(*row) for row in points()]


def test_makers_and_views(device):
    assert wp.ones((2, 1), dtype=wp.mat22).numpy().tolist() == [[[[1, 1], [1, 1]]]] * 2
    assert [wp.full(1, value).dtype for value in (1, 1.0, True, [1, 2], wp.quat())] == [
        *(wp.int32, wp.float32, wp.bool, wp.vec2i, wp.quat)
    ]
    a = wp.from_numpy(points())
    assert a.dtype is wp.vec3 and wp.full_like(a, (1, 2, 3)).numpy().tolist() == [[1, 2, 3]] * 4
    assert not wp.zeros_like(a).numpy().any() and wp.empty((0, 2), dtype=wp.vec3).numpy().shape == (0, 2, 3)
    a[::-2].fill_(wp.vec3(7.0, 8.0, 9.0))
    assert a.numpy()[:, 0].tolist() == [1, 7, 7, 7]
    square = a.reshape((2, -1)).transpose()
    assert not square.is_contiguous and square.contiguous()[1].numpy()[:, 1].tolist() == [8, 8]
    assert a.view(float).shape == (4, 3) and a.view(float).view(wp.vec3).ptr == a.ptr
    assert a.view(wp.vec3ui).numpy()[0, 0] == 0x3F800000
    same = wp.array(ptr=a.ptr, dtype=wp.vec3, shape=2, strides=(24,))
    assert_array_equal(same, a.numpy()[::2])
    assert a.to(device) is a and str(a.to("cpu")) == str(a.to("cuda:0"))


def test_a_deleter_runs_after_the_last_view():
    memory, freed = points(), []
    view = wp.array(
        ptr=memory.ctypes.data, dtype=float, shape=12, device="cpu", deleter=lambda *a: freed.append(a)
    )[2:]
    assert not freed and view.list()[0] == 3
    del view
    assert freed == [(memory.ctypes.data, 48)]


@pytest.mark.parametrize("to", ["cpu", "pinned", "cuda:0"])
def test_copies(device, to):
    source = wp.array(points(), dtype=wp.vec3)
    target = wp.zeros(8, dtype=wp.vec3, device=to.replace("pinned", "cpu"), pinned=to == "pinned")
    wp.copy(target, source[:1])
    wp.copy(target, source, dest_offset=1, src_offset=2, count=2)
    wp.copy(target[7:3:-1], source)
    wp.synchronize()
    assert target.numpy()[:, 0].tolist() == [1, 7, 10, 0, 10, 7, 4, 1]
    with pytest.raises(RuntimeError, match="cannot copy 8 items from 0 of 8 to 0 of 4"):
        wp.copy(source, target)


def test_on_the_cpu_numpy_shares_memory():
    given = points()
    a = wp.array(given, dtype=wp.vec3, device="cpu", copy=False)
    wp.launch(shift, 4, [a, (1, 1, 1), 1], device="cpu")
    wp.launch(shift, 2, [given[::2], np.ones(3), np.float64(2)], device="cpu")
    assert np.shares_memory(a.numpy(), given) and given[:, 0].tolist() == [4, 5, 10, 11]
    assert wp.from_dlpack(wp.to_dlpack(a)).ptr == a.ptr


def test_any_fronts_array_goes_to_any_fronts_kernel():
    @cuda.jit
    def double(a):
        a[cuda.grid(1), 0] *= 2

    stream = core.Device(0).create_stream()
    wide = cuda.to_device(np.pad(points(), ((0, 0), (0, 1))))
    ours = wp.array(points(), dtype=wp.vec3, device="cuda:0")
    for array in [
        ours,
        cuda.to_device(points()),
        wide[:, :3],
        core.DeviceArray.from_numpy(points(), stream=stream),
    ]:
        wp.launch(shift, 4, [array, wp.vec3(1.0), 1.0], device="cuda:0")
        double[1, 4](array)
        shared = wp.from_dlpack(array, dtype=wp.vec3)
        assert shared.device == "cuda:0" and shared.numpy()[:, 0].tolist() == [4, 10, 16, 22]
    assert heddle.vectorize(target="cuda")(lambda x: -x)(ours)[3, 0] == -22
    on_host = ours.to("cpu")
    double[1, 4](on_host)
    assert on_host.numpy()[3, 0] == 44
    assert cuda.as_cuda_array(ours)._address() == ours.ptr == core.StridedMemoryView.from_dlpack(ours, -1).ptr


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"kernel": print}, RuntimeError, "needs a function under @wp.kernel"),
        ({"dim": -1}, ValueError, "`dim` must be one to four integers"),
        ({"dim": 2**31}, ValueError, "`dim` must be"),
        ({"dim": (1,) * 5}, ValueError, "`dim` must be"),
        ({"dim": 1.5}, TypeError, "`dim` must be"),
        ({"inputs": []}, RuntimeError, "takes 3 arguments, but got 2"),
        ({"inputs": 3}, TypeError, "`inputs` must be a list"),
        ({"inputs": [3]}, RuntimeError, r"'a' must be array\(dtype=vec3f, ndim=1\), but is an int"),
        ({"inputs": [wp.array[wp.vec3]]}, RuntimeError, "'a' must be array"),
        ({"inputs": [np.zeros((4, 3))]}, RuntimeError, r"is an array of float64 with the shape \(4, 3\)"),
        ({"inputs": [np.zeros((3, 4), "f4").T]}, RuntimeError, r"the strides \(4, 16\)"),
        ({"inputs": [np.broadcast_to(np.zeros(3, "f4"), (4, 3))]}, ValueError, "read-only"),
        ({"outputs": [wp.vec2(), 1]}, RuntimeError, "'by' must be vec3f, but is vec2f"),
        ({"outputs": [None, 1]}, RuntimeError, "'by' must be vec3f, but is a NoneType"),
        ({"outputs": [wp.vec3(), "1"]}, RuntimeError, "'times' must be float32, but is a str"),
        ({"device": "cuda:0"}, RuntimeError, "on device cpu, but the launch is on device cuda:0"),
        ({"device": "gpu"}, ValueError, "Invalid device identifier"),
        ({"stream": 1}, TypeError, "must be a wp.Stream"),
        ({"block_dim": 0}, ValueError, "`block_dim` must be from 1 to 1024"),
        ({"adjoint": True, "adj_inputs": [1.0]}, RuntimeError, "3 arguments needs as many adjoints, not 1"),
        ({"threads": 1}, TypeError, "unexpected argument, 'threads'"),
    ],
)
def test_a_bad_launch_names_its_cause(change, error, message):
    a = wp.zeros(4, dtype=wp.vec3, device="cpu")
    good = {"kernel": shift, "dim": 4, "inputs": [a], "outputs": [wp.vec3(1.0), 1.0], "device": "cpu"}
    with pytest.raises(error, match=message):
        wp.launch(**good | change)
    wp.launch(**good | {"dim": (0, 4)})
    assert not a.numpy().any()


def test_a_graph_runs_what_was_captured_each_time(device):
    a, total = wp.array(points(), dtype=wp.vec3), wp.zeros(4, dtype=wp.vec3)
    with wp.ScopedCapture() as capture:
        scratch = wp.full(4, wp.vec3(1.0, 0.0, 0.0))
        for times in (1, 2):
            wp.launch(shift, 4, [a, wp.vec3(10.0), times])
        wp.launch(shift, 4, [scratch, wp.vec3(1.0), 1])
        wp.copy(total[:2], a[2:])
        wp.copy(total[2:], scratch[2:])
    del scratch
    gc.collect()
    bystander = wp.zeros(4, dtype=wp.vec3)
    assert not total.numpy().any()
    wp.capture_launch(capture.graph)
    with wp.ScopedCapture() as twice:
        wp.capture_launch(capture.graph)
        wp.capture_launch(capture.graph)
    del capture
    wp.capture_launch(twice.graph)
    assert total.numpy()[:, 0].tolist() == [97, 100, 2, 2] and not bystander.numpy().any()


def test_a_capture_spreads_by_events_and_refuses_what_cannot_wait():
    with wp.ScopedDevice("cuda:0"):
        a, side = wp.zeros(4, dtype=wp.vec3), wp.Stream()
        pinned = wp.zeros(4, dtype=wp.vec3, device="cpu", pinned=True)
        with wp.ScopedCapture() as capture:
            side.wait_event(wp.record_event())
            wp.launch(shift, 4, [a, wp.vec3(1.0), 1], stream=side)
            wp.wait_stream(side)
            wp.copy(pinned, a)
            for call in (a.numpy, wp.synchronize, wp.capture_begin, lambda: a.assign(points())):
                with pytest.raises(RuntimeError, match=r"capture|pinned"):
                    call()
        assert not side.is_capturing and not a.numpy().any()
        wp.capture_launch(capture.graph, stream=side)
        wp.synchronize_stream(side)
        assert pinned.numpy().all()
        with pytest.raises(KeyError), wp.ScopedCapture():
            raise KeyError
        with pytest.raises(RuntimeError, match="in no capture"):
            wp.capture_end()


def test_streams_and_events_order_work():
    with wp.ScopedDevice("cuda:0"):
        a, b, first, second = wp.zeros(4, dtype=wp.vec3), wp.zeros(4, dtype=wp.vec3), wp.Stream(), wp.Stream()
        command = wp.launch(shift, 4, [a, wp.vec3(1.0), 0], record_cmd=True)
        command.launch()
        command.set_param_by_name("times", 5)
        start = first.record_event(wp.Event(enable_timing=True))
        with held_back(cuda.external_stream(first.cuda_stream)):
            command.launch(first)
            with wp.ScopedStream(second):
                assert wp.get_stream() is second
                wp.wait_stream(first)
                wp.copy(b, a)
                end = wp.record_event(wp.Event(enable_timing=True))
        assert wp.get_stream() is wp.get_device().null_stream and (b.numpy() == 5).all()
        assert wp.get_event_elapsed_time(start, end) >= 0 and end.is_complete


def test_a_thread_follows_the_default_device_until_it_chooses():
    seen = []

    def work():
        seen.append(wp.get_device())
        wp.set_device("cuda:0")
        seen.append(wp.get_device())

    with wp.ScopedDevice("cpu"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        assert [*seen, wp.get_device()] == ["cpu", "cuda", "cpu"]
    assert wp.get_device().is_cuda == cuda.get_current_device().is_gpu


@pytest.mark.parametrize("at_first", [None, "cuda:0"])
def test_a_thread_follows_the_default_device_again_after_a_scope(monkeypatch, at_first):
    monkeypatch.setattr(wp._devices._Current, "device", at_first and wp.get_device(at_first))

    def scope():
        with wp.ScopedDevice("cpu"):
            pass
        return wp.get_device()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(scope).result() == (at_first or wp.get_preferred_device())
        for name in ("cpu", "cuda:0"):
            with wp.ScopedDevice(name):
                assert thread.submit(wp.get_device).result() == name


def test_values_on_the_host():
    m = wp.mat22(1, 2, 3, 4)
    m[1][0], t = 5, wp.transform()
    t.p.x = 0.5
    assert (repr(m), str(t), type(m[0, 0])) == (
        "mat22f([[1.0, 2.0], [5.0, 4.0]])",
        str([0.5, *[0.0] * 5, 1.0]),
        float,
    )
    assert np.float32(2) * wp.vec2(1, 2) == (2, 4) and (wp.vec2d(1) * 0.1)[0] == 0.1
    assert wp.sin(1.0) == float(np.sin(np.float32(1))) and wp.vec(5, float)(1) == [1] * 5
    assert copy.deepcopy(m) == m == pickle.loads(pickle.dumps(m))
    stored = b"cheddle.warp._types\n_unpickle\n(I1\nVvector\nVfloat64\n(F1.5\nF2.0\nltR."
    assert repr(pickle.loads(stored)) == "vec2d([1.5, 2.0])"
    with pytest.raises(TypeError, match="cannot add vec2f and vec3f"):
        wp.vec2() + wp.vec3()
    with pytest.raises(TypeError, match="a mat22f with a NumPy array"):
        m * np.ones(2)
    assert (np.ones(2) + wp.vec2(1, 2)).tolist() == [2, 3]
    with pytest.raises(RuntimeError, match="only in a kernel"):
        wp.randf(wp.rand_init(1))


def test_a_row_is_a_value_of_its_own():
    m, t = wp.mat22(1, 2, 3, 4), wp.transform()
    m[0], m[1] = m[1], m[0]
    for i in range(2):
        row, position = m[i], t.p
        row[0] = position.x = 9
    del row, position
    wp.transform_get_translation(t)[1] = 9
    m[1][1] += 5
    m.set_col(0, m.get_row(0))
    assert (m, t) == (wp.mat22(3, 4, 4, 7), wp.transform())


def test_what_warp_converts_is_converted(device):
    @wp.struct
    class Cell:
        mask: wp.uint32

        def __init__(self):
            raise AssertionError("Warp never calls this")

    assert wp.full(1, -1, dtype=wp.uint32).list() == [Cell(-1).mask] == [2**32 - 1]
    with pytest.raises(OverflowError):
        wp.full(1, 2**32, dtype=wp.uint32)
    with pytest.warns(UserWarning, match="so it is copied"):
        a = wp.array(np.ones(4), dtype=float, copy=False, requires_grad=True)
    a.reshape((2, 2)).transpose()[1].grad.fill_(2.0)
    assert (a.list(), a.grad.list()) == ([1] * 4, [0, 2, 0, 2])
    with pytest.raises(RuntimeError, match="fill_"):
        a.assign(3.0)
    with pytest.raises(TypeError, match="cannot inherit"):
        wp.struct(type("Derived", (Cell,), {}))


def test_a_launch_can_be_put_together_later(device):
    a = wp.ones(4, dtype=wp.vec3)
    for command in (wp.Launch(shift, device), wp.launch(shift, 1, record_cmd=True)):
        command.set_dim(2)
        command.set_params([a])
        command.launch()
        command.set_param_by_name("by", wp.vec3(1.0))
        command.set_param_at_index(2, 3.0)
        command.launch()
    assert a.numpy()[:, 0].tolist() == [7, 7, 1, 1]


def test_an_adjoint_launch_can_be_put_together_later(device):
    @wp.kernel
    def square(x: wp.array[float], out: wp.array[float]):
        out[wp.tid()] = x[wp.tid()] * x[wp.tid()]

    x, gradient = wp.array([3.0, 4.0], float), wp.zeros(2)
    command = wp.Launch(square, device, adjoint=True)
    command.set_dim(2)
    command.set_params([x, wp.zeros(2)])
    command.set_param_by_name("x", gradient, adjoint=True)
    command.set_param_at_index(1, wp.ones(2), adjoint=True)
    command.launch()
    assert gradient.list() == [6, 8]


def test_switches_for_pools_and_peers_are_accepted():
    with wp.ScopedMempool("cuda:0", False):
        wp.set_peer_access_enabled("cuda:0", "cuda:0", True)
        assert [wp.is_mempool_enabled(name) for name in ("cpu", "cuda:0")] == [False, True]
    assert [wp.is_peer_access_supported(name, "cuda:0") for name in ("cpu", "cuda:0")] == [False, True]
    device = wp.get_device("cuda:0")
    assert device.max_shared_memory_per_block >= 48 * 1024 and device.sm_count
    assert (wp.get_cuda_driver_version() is None) != cuda.get_current_device().is_gpu


def test_what_is_left_out_may_be_named_in_definitions():
    @wp.struct
    class Scene:
        mesh: wp.Mesh

    @wp.func_native("return 1;")
    def native() -> int: ...

    @wp.func_grad(native)
    def adjoint(): ...

    @wp.kernel
    def query(scene: Scene, picked: wp.indexedarray(dtype=float), volume: wp.Volume | None):
        native()

    with pytest.raises(NotImplementedError, match="meshes"):
        Scene()
    with pytest.raises(heddle.errors.UnsupportedError, match="native snippets"):
        wp.launch(query, 1, [0, 0, 0])


def test_a_timer_prints_and_keeps_its_time(capsys):
    times = {}
    with wp.ScopedTimer("outer", dict=times, synchronize=True) as timer, wp.ScopedTimer("inner"):
        pass
    assert times == {"outer": [timer.elapsed]} and capsys.readouterr().out.startswith("    inner took ")


def test_what_is_left_out_says_so_when_it_is_used():
    import heddle.warp.render

    assert wp.Mesh | None and not hasattr(wp, "no_such_name")
    for feature in (wp.Mesh, wp.HashGrid, wp.fem.Grid2D, heddle.warp.render.UsdRenderer):
        with pytest.raises(NotImplementedError, match="heddle does not have Warp's"):
            feature()
    with pytest.raises(NotImplementedError, match="volumes"):
        wp.Volume.load_from_nvdb  # noqa: B018


def test_pytorch_shares_memory_and_streams(device):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(points(), device=wp.device_to_torch(device), requires_grad=True)
    a = wp.from_torch(tensor, dtype=wp.vec3)
    assert a.ptr == tensor.data_ptr() == wp.to_torch(a).data_ptr() and a.requires_grad
    for given in (a, tensor.detach()):
        wp.launch(shift, 4, [given, wp.vec3(1.0), 1], device=wp.device_from_torch(tensor.device))
    assert tensor[:, 0].tolist() == [3, 6, 9, 12]
    if tensor.is_cuda:
        with torch.cuda.stream(torch.cuda.Stream()), wp.ScopedStream(wp.stream_from_torch(tensor.device)):
            assert wp.stream_to_torch().cuda_stream == torch.cuda.current_stream().cuda_stream
            torch.cuda._sleep(50_000_000)
            tensor.detach().zero_()
            with wp.ScopedCapture() as capture:
                wp.launch(shift, 4, [a, wp.vec3(1.0), 7])
            wp.capture_launch(capture.graph)
            assert (a.numpy() == 7).all()


def test_a_read_only_array_is_refused_only_where_it_is_written():
    @wp.kernel
    def assign(to: wp.array(dtype=float), source: wp.array(dtype=float)):
        to[0] = source[0]

    to, fixed = np.zeros(1, np.float32), np.ones(1, np.float32)
    fixed.flags.writeable = False
    wp.launch(assign, 1, [to, fixed], device="cpu")
    assert to[0] == 1

    @wp.kernel
    def assign_second(source: wp.array(dtype=float), to: wp.array(dtype=float)):
        to[0] = source[0]

    with pytest.raises(ValueError, match=r"argument 2 .* read-only"):
        wp.launch(assign_second, 1, [to, fixed], device="cpu")
