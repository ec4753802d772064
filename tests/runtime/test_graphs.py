"""cuda.capture(): what is recorded, what is refused, and what a graph keeps alive."""

import concurrent.futures
import gc
import threading
import weakref

import numpy as np
import pytest

import heddle
import heddle.warp as wp
from heddle import cuda, guvectorize, vectorize
from heddle.cuda.cudadrv._memory import pinnings_under
from heddle.errors import CaptureError, HeddleWarning
from processes import assert_quiet
from support import assert_same

N = 64


@cuda.jit
def affine(a, factor, term):
    i = cuda.grid(1)
    if i < a.size:
        a[i] = a[i] * factor + term


@vectorize(target="cuda")
def add(a, b):
    return a + b


@guvectorize(["i8[:], i8[:]"], "(n)->()", target="cuda")
def row_sum(row, out):
    out[0] = 0
    for item in row:
        out[0] += item


def step(a, factor, term, stream=0):
    affine[1, N, stream](a, factor, term)


def filled(value, shape=N, dtype=np.int64):
    return cuda.to_device(np.full(shape, value, dtype))


def value_of(a):
    cuda.synchronize()
    (value,) = set(a.copy_to_host().ravel().tolist())
    return value


@pytest.mark.parametrize("named", [False, True])
def test_launches_run_at_each_replay_and_not_before(named):
    a, stream = filled(1), cuda.stream() if named else 0
    with cuda.capture(stream) as graph:
        step(a, 2, 0, stream)
        step(a, 1, 1, stream)
    assert value_of(a) == 1
    graph.launch()
    graph.launch(cuda.stream())
    assert value_of(a) == 7


def test_ufuncs_reductions_copies_and_fills():
    source, turned, small = filled(0, (8, 8)), filled(0, (8, 8)), filled(0, 8, np.int16)
    with cuda.capture() as graph:
        doubled = add(source, source)
        turned[:] = add(doubled, 1).T
        turned[0] = -1
        turned[1, 1] = 100
        sums, columns = row_sum(turned), add.reduce(turned, axis=0)
        small[:] = sums
        copy = cuda.device_array_like(turned)
        copy.copy_to_device(turned)
        copy[1:] = copy[:-1]
    for seed in range(2):
        given = np.random.default_rng(seed).integers(0, 50, (8, 8))
        source.copy_to_device(given)
        graph.launch()
        wanted = (2 * given + 1).T.copy()
        wanted[0], wanted[1, 1] = -1, 100
        assert_same(small.copy_to_host(), wanted.sum(1).astype(np.int16))
        assert_same(columns.copy_to_host(), wanted.sum(0))
        assert_same(copy.copy_to_host(), wanted[[0, *range(7)]])


def test_one_graph_takes_every_front():
    @wp.kernel
    def double(a: wp.array[wp.int64]):
        a[wp.tid()] *= wp.int64(2)

    a = wp.ones(N, dtype=wp.int64, device="cuda:0")
    with cuda.capture() as ours:
        wp.launch(double, N, [a], device="cuda:0")
        step(a, 1, 1)
    with wp.ScopedCapture("cuda:0") as warps:
        step(a, 1, 10)
        ours.launch()
    wp.capture_launch(warps.graph)
    assert set(a.numpy()) == {23}


# Memory


def test_a_graph_keeps_its_arrays_and_gives_them_back():
    class Owner:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    out, theirs = filled(0), Owner(filled(5))
    alive = weakref.ref(theirs)
    with cuda.capture() as graph:
        add(add(filled(2), theirs), out, out=out)
    del theirs
    gc.collect()
    bystanders = [filled(-1) for _ in range(8)]
    graph.launch()
    graph.launch()
    assert value_of(out) == 14 and {value_of(each) for each in bystanders} == {-1} and alive()
    del graph
    cuda.synchronize()
    assert not alive()


def address(array):
    return array.__cuda_array_interface__["data"][0]


def test_temporaries_serve_again_within_a_graph_but_inputs_do_not():
    a, addresses = filled(0), set()
    with cuda.capture() as graph:
        for _ in range(50):
            a = add(a, 1)
            addresses.add(address(a))
    graph.launch()
    graph.launch()
    assert len(addresses) == 2 and value_of(a) == 50


def test_a_temporary_that_another_stream_may_still_use_does_not_serve_again():
    side, out = cuda.stream(), filled(0)
    with cuda.capture():
        temporary = add(out, 1)
        add(temporary, 1, out=out, stream=side)
        used = address(temporary)
        del temporary
        assert address(add(out, 1)) != used


# The host's memory


@pytest.mark.parametrize(
    "make", [lambda: np.zeros(2 * N, np.int64), lambda: cuda.pinned_array(2 * N, np.int64)]
)
@pytest.mark.parametrize("stride", [1, -2])
def test_each_launch_reads_and_writes_the_hosts_arrays(make, stride):
    given, result = make()[::stride][:N], cuda.pinned_array(2 * N, np.int64)[::stride][:N]
    narrow = filled(0, dtype=np.float32)
    given[:] = 0
    with cuda.capture() as graph:
        a = cuda.to_device(given)
        narrow[:] = given
        step(a, 3, 0)
        a.copy_to_host(result)
    for start in (0, 10):
        given[:] = np.arange(start, start + N)
        graph.launch()
        cuda.synchronize()
        assert_same(result, 3 * given)
        assert_same(narrow.copy_to_host(), given.astype(np.float32))


def test_lists_and_records_are_kept_as_values():
    point = np.dtype([("x", "f4"), ("tag", "u1")], align=True)
    a, points = filled(0, 3), cuda.to_device(np.zeros(3, point))
    with cuda.capture() as graph:
        a[:] = [1, 2, 3]
        points[:] = np.array((1.5, 7), point)
    graph.launch()
    assert a.copy_to_host().tolist() == [1, 2, 3] and points.copy_to_host().tolist() == [(1.5, 7)] * 3


def test_a_cast_of_a_pinned_array_sees_what_the_graph_wrote_there():
    a, narrow, pinned = filled(0), filled(0, dtype=np.int8), cuda.pinned_array(N, np.int64)
    with cuda.capture() as graph:
        step(a, 1, 1)
        a.copy_to_host(pinned)
        narrow[:] = pinned
        with pytest.raises(CaptureError, match="cannot cast a pinned array"):
            narrow[:] = pinned.view(">i8")
    for wanted in (1, 2):
        graph.launch()
        assert value_of(narrow) == wanted


def test_a_graph_keeps_arrays_pinned_past_the_end_of_their_block():
    given, result = np.zeros(1 << 16), np.zeros(1 << 16)
    with cuda.pinned(given, result), cuda.capture() as graph:
        cuda.to_device(given).copy_to_host(result)
    assert pinnings_under(given)
    assert pinnings_under(result)
    given[:] = 2
    graph.launch()
    cuda.synchronize()
    assert_same(result, given)


def test_a_ufunc_writes_to_a_mapped_array():
    a, mapped = filled(1), cuda.mapped_array(N, np.int64)
    mapped[:] = 0
    with cuda.capture() as graph:
        add(mapped, 2, out=mapped)
        add.reduce(a, out=mapped[:1], keepdims=True)
    graph.launch()
    cuda.synchronize()
    assert mapped.tolist() == [N] + [2] * (N - 1)


@pytest.mark.parametrize("make", [np.zeros, cuda.pinned_array])
def test_an_upload_from_an_array_that_changes_during_the_capture_is_refused(make):
    a, given = filled(0), make(N, np.int64)
    with pytest.raises(CaptureError, match="changed during the capture"), cuda.capture() as graph:
        for turn in range(2):
            given[:] = turn
            a.copy_to_device(given)
    with pytest.raises(CaptureError, match="changed during the capture"):
        graph.launch()


# What is refused


def recorded_event(stream):
    event = cuda.event()
    event.record(stream)
    return event


def nest(a, stream):
    with cuda.capture(stream):
        pass


REFUSED = {
    "a download": lambda a, stream: a.copy_to_host(stream=stream),
    "a download to pageable memory": lambda a, stream: a.copy_to_host(np.zeros(N, np.int64), stream),
    "an item": lambda a, stream: a.bind(stream)[0],
    "NumPy": lambda a, stream: np.asarray(a.bind(stream)),
    "a host argument": lambda a, stream: step(np.zeros(N, np.int64), 1, 1, stream),
    "a host operand": lambda a, stream: add(a, np.ones(N, np.int64), stream=stream),
    "a host output": lambda a, stream: add(a, a, out=np.ones(N, np.int64), stream=stream),
    "a reduction to the host": lambda a, stream: cuda.reduce(lambda x, y: x + y)(a, stream=stream),
    "a wait for the stream": lambda a, stream: stream.synchronize(),
    "a query": lambda a, stream: stream.query(),
    "a wait for the device": lambda a, stream: cuda.synchronize(),
    "a wait for an event": lambda a, stream: recorded_event(stream).synchronize(),
    "a query of an event": lambda a, stream: recorded_event(stream).query(),
    "a time": lambda a, stream: recorded_event(stream).elapsed_time(recorded_event(stream)),
    "a callback": lambda a, stream: stream.add_callback(print),
    "another capture": nest,
}


@pytest.mark.filterwarnings("ignore::heddle.errors.NumbaPerformanceWarning")
@pytest.mark.parametrize("named", [False, True])
def test_what_needs_the_work_done_is_refused_and_the_capture_goes_on(named):
    a, stream = filled(1), cuda.stream() if named else cuda.default_stream()
    with cuda.capture(stream) as graph:
        step(a, 2, 0, stream)
        for name, action in REFUSED.items():
            with pytest.raises(CaptureError, match=r"captur|graph"):
                action(a, stream)
                pytest.fail(f"{name} was allowed")
        with pytest.raises(CaptureError, match="has not ended"):
            graph.launch()
        step(a, 1, 1, stream)
    graph.launch()
    assert value_of(a) == 3


def test_an_exception_ends_the_capture_and_spoils_the_graph():
    a = filled(1)
    with pytest.raises(KeyError), cuda.capture() as graph:
        step(a, 2, 0)
        raise KeyError
    with pytest.raises(CaptureError, match="failed"):
        graph.launch()
    step(a, 1, 1)
    assert value_of(a) == 2


def test_a_kernels_fault_is_reported_after_the_launch():
    @cuda.jit(debug=True, opt=True)
    def strict(a):
        if a[0]:
            raise ValueError("not zero")

    a = filled(0)
    with cuda.capture() as graph:
        strict[1, 1](a)
        step(a, 1, 1)
    graph.launch()
    cuda.synchronize()
    graph.launch()
    with pytest.raises(ValueError, match="not zero"):
        cuda.synchronize()


# Several streams


def test_streams_fork_and_join_by_events():
    main, side, a, b = cuda.stream(), cuda.stream(), filled(1), filled(0)
    with cuda.capture(main) as graph:
        step(a, 2, 0, main)
        recorded_event(main).wait(side)
        add(a, 10, out=b, stream=side)
        step(b, 3, 0, side)
        recorded_event(side).wait(main)
        add(a, b, out=a, stream=main)
    assert value_of(b) == 0
    graph.launch()
    assert value_of(a) == 38
    step(b, 0, 5, side)
    assert value_of(b) == 5


def test_blocking_streams_keep_their_order_with_the_default_one():
    streams, arrays = [cuda.stream() for _ in range(3)], [filled(0) for _ in range(3)]
    with cuda.capture() as graph:
        for _ in range(5):
            for a in arrays:
                step(a, 2, 0)
            for a, stream in zip(arrays, streams, strict=True):
                step(a, 1, 1, stream)
    assert {value_of(a) for a in arrays} == {0}
    graph.launch()
    assert {value_of(a) for a in arrays} == {31}


def test_a_stream_outside_the_capture_runs_at_once():
    main, other, a, b = cuda.stream(), cuda.stream(), filled(1), filled(1)
    with cuda.capture(main) as graph:
        step(a, 2, 0, main)
        step(b, 3, 0, other)
        assert set(b.copy_to_host(stream=other)) == {3}
    graph.launch()
    assert (value_of(a), value_of(b)) == (2, 3)


@pytest.mark.parametrize("where", ["before", "after", "in a body"])
def test_a_launch_that_forgets_the_stream_is_warned_of(where):
    stream, a = cuda.stream(), filled(1)
    with pytest.warns(HeddleWarning, match="not in the graph") as caught, cuda.capture(stream):
        if where == "before":
            step(a, 1, 1)
        cuda.capture_if(a, lambda: step(a, 2, 0, 0 if where == "in a body" else stream))
        if where == "after":
            step(a, 1, 1)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_an_allocation_needs_no_stream():
    stream = cuda.stream()
    with cuda.capture(stream) as graph:
        a = cuda.device_array(N, np.int64)
        step(a, 0, 7, stream)
    graph.launch()
    assert value_of(a) == 7


def test_the_per_thread_stream_joins_a_capture_of_the_default_one():
    a = filled(1)
    with cuda.capture() as graph:
        step(a, 2, 0)
        step(a, 1, 1, cuda.per_thread_default_stream())
        step(a, 3, 0)
    assert value_of(a) == 1
    graph.launch()
    assert value_of(a) == 9


def test_another_threads_work_is_kept_out_of_a_capture_of_the_default_stream():
    a = filled(1)
    with concurrent.futures.ThreadPoolExecutor() as pool, cuda.capture() as graph:
        with pytest.raises(CaptureError, match="another thread is capturing"):
            pool.submit(step, a, 2, 0).result()
        step(a, 1, 1)
    graph.launch()
    assert value_of(a) == 2


def test_threads_capture_side_by_side():
    arrays, barrier = [filled(0) for _ in range(3)], threading.Barrier(3, timeout=60)

    def work(a):
        stream = cuda.stream()
        with cuda.capture(stream) as graph:
            barrier.wait()
            for _ in range(100):
                add(add(a, 2, stream=stream), -1, out=a, stream=stream)
            barrier.wait()
        graph.launch()

    threads = [threading.Thread(target=work, args=[a]) for a in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert {value_of(a) for a in arrays} == {100}


@pytest.mark.gpu_only
def test_independent_branches_run_side_by_side():
    @cuda.jit
    def meet(flags, me, met):
        cuda.atomic.exch(flags, me, 1)
        for _ in range(5_000_000):
            if cuda.atomic.add(flags, 1 - me, 0):
                met[me] = 1
                return

    flags, met, streams = filled(0, 2, np.int32), filled(0, 2), [cuda.stream(), cuda.stream()]
    with cuda.capture() as graph:
        for me, stream in enumerate(streams):
            meet[1, 1, stream](flags, me, met)
    graph.launch()
    assert value_of(met) == 1


def test_a_kernel_that_uses_the_grid_group():
    @cuda.jit
    def reverse(a):
        i = cuda.grid(1)
        item = a[N - 1 - i]
        cuda.cg.this_grid().sync()
        a[i] = item

    a = cuda.to_device(np.arange(N))
    with cuda.capture() as graph:
        reverse[2, N // 2](a)
    graph.launch()
    assert_same(a.copy_to_host(), np.arange(N)[::-1])


# Branches and loops


def collatz(number, steps, odd, going, stream=0):
    """Counts the steps from `number` to 1, with every decision taken on the device."""

    def turn():
        look[1, 1, stream](number, odd, going)
        cuda.capture_if(odd, lambda: step(number, 3, 1, stream), lambda: halve[1, 1, stream](number), stream)
        add(add(steps, 2, stream=stream), -1, out=steps, stream=stream)
        look[1, 1, stream](number, odd, going)

    look[1, 1, stream](number, odd, going)
    cuda.capture_while(going, turn, stream)


@cuda.jit
def look(number, odd, going):
    odd[0], going[0] = number[0] % 2, 256 * (number[0] != 1)


@cuda.jit
def halve(number):
    number[0] //= 2


@pytest.mark.parametrize("how", ["live", "captured", "on a stream", "profiled"])
def test_a_branch_in_a_loop(how):
    stream = cuda.stream() if how == "on a stream" else 0
    arrays = number, steps, *_ = filled(0, 1), filled(0, 1), filled(0, 1, bool), filled(0, 1, np.int16)
    with cuda.capture(stream) as graph:
        collatz(*arrays, stream)
    for start, wanted in [(27, 111), (1, 0), (6, 8)]:
        number[0], steps[0] = start, 0
        if how == "live":
            collatz(*arrays)
        elif how == "profiled":
            with heddle.profile(show=False) as profile:
                graph.launch()
            assert {kernel.name: kernel.launches for kernel in profile.kernels}["look"] == 2 * wanted + 1
        else:
            graph.launch()
        assert value_of(steps) == wanted


def test_only_one_side_runs_even_if_it_changes_the_condition():
    flag, a = filled(1, 1), filled(0)
    with cuda.capture() as clear:
        flag[0] = 0
    with cuda.capture() as graph:
        cuda.capture_if(flag, clear, step, a=a, factor=1, term=1)
        cuda.capture_if(flag, None, lambda: None)
    results = []
    for _ in range(2):
        graph.launch()
        results.append(value_of(a))
    assert results == [0, 1]


def test_a_loop_does_not_overwrite_a_temporary_that_its_next_turn_reads():
    left, total = filled(3, 1), filled(0)
    with cuda.capture() as graph:
        held = [add(total, 5)]

        def turn():
            add(total, held.pop(), out=total)
            add(total, 1000)
            step(left, 1, -1)

        cuda.capture_while(left, turn)
    graph.launch()
    assert value_of(total) == 15


@pytest.mark.parametrize(
    ("condition", "body", "error", "message"),
    [
        (lambda: np.ones(1, int), lambda: filled(0), TypeError, "must be a device array"),
        (lambda: True, lambda: filled(0), TypeError, "must be a device array"),
        (lambda: filled(1, 1, float), lambda: filled(0), TypeError, "an integer or a bool"),
        (lambda: filled(1, 0), lambda: filled(0), ValueError, "is empty"),
        (lambda: filled(1), 3, TypeError, "a function or a graph"),
        (lambda: filled(1), lambda: 1 / 0, ZeroDivisionError, "division"),
    ],
)
@pytest.mark.parametrize("construct", [cuda.capture_if, cuda.capture_while])
def test_a_bad_condition_or_body(construct, condition, body, error, message):
    given, a = condition(), filled(0)
    with pytest.raises(error, match=message):
        construct(given, body)
    with cuda.capture() as graph:
        with pytest.raises(error, match=message):
            construct(given, body)
        step(a, 1, 1)
    graph.launch()
    assert value_of(a) == 1


def test_a_branch_is_on_the_captures_stream_unless_it_names_one():
    stream, a, condition = cuda.stream(), filled(1), filled(1, 1)
    with cuda.capture(stream) as graph:
        cuda.capture_if(condition, lambda: step(a, 2, 0, stream))
    condition[0] = 0
    graph.launch()
    assert value_of(a) == 1


def test_a_body_on_the_wrong_stream_is_refused():
    stream, a = cuda.stream(), filled(1)
    with cuda.capture(), pytest.raises(CaptureError, match="a stream that is outside it"):
        cuda.capture_if(a, lambda: step(a, 2, 0), stream=stream)
    with cuda.capture(stream), pytest.raises(CaptureError, match="would never end"):
        cuda.capture_while(a, lambda: step(a, 0, 0))


def test_the_host_gets_no_stale_values_by_dlpack_or_as_warps_sum():
    a, on_host = filled(1), wp.ones(3, device="cpu")
    with cuda.capture(), pytest.raises(CaptureError):
        np.from_dlpack(a, device="cpu")
    with wp.ScopedCapture("cpu"), pytest.raises(RuntimeError, match="cannot read a sum"):
        wp.utils.array_sum(on_host)


def test_graphs_nest_only_so_deep():
    a = filled(0)
    with cuda.capture() as graph:
        step(a, 1, 1)
    with pytest.raises(CaptureError, match="only 64 deep"):
        while True:
            with cuda.capture() as outer:
                graph.launch()
            graph = outer
    graph.launch()
    assert value_of(a) == 1


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_warps_branches_and_loops(device):
    @wp.kernel
    def count_down(left: wp.array[int], total: wp.array[int]):
        total[0] += left[0]
        left[0] -= 1

    def work():
        wp.capture_while(left, lambda out: wp.launch(count_down, 1, [left, out]), out=total)
        wp.capture_if(left, on_true=total.zero_, on_false=lambda: left.fill_(3))

    with wp.ScopedDevice(device):
        left, total = wp.array([4], dtype=int), wp.zeros(1, dtype=int)
        work()
        with wp.ScopedCapture() as capture:
            work()
        wp.capture_launch(capture.graph)
        assert (left.numpy()[0], total.numpy()[0]) == (3, 16)
        with pytest.raises(TypeError, match="int32"):
            wp.capture_if(wp.zeros(1), print)


def test_warps_array_of_data_is_uploaded_once():
    with wp.ScopedCapture("cuda:0") as capture:
        total = wp.array([5], dtype=wp.int64, device="cuda:0")
        step(total, 1, 1)
    wp.capture_launch(capture.graph)
    wp.capture_launch(capture.graph)
    assert total.numpy()[0] == 7


def test_a_warp_array_from_a_capture_has_memory_of_its_own():
    with wp.ScopedCapture("cuda:0") as capture:
        wp.zeros(4, dtype=int, device="cuda:0")
        later = wp.empty(4, dtype=int, device="cuda:0")
    later.fill_(3)
    wp.capture_launch(capture.graph)
    assert set(later.numpy()) == {3}


# Another library's capture, on a mock driver that knows its rules. test_graph_peers.py has the real thing.


@pytest.mark.needs_nvrtc
@pytest.mark.parametrize("pool", [0, 1])
def test_nothing_spoils_another_librarys_capture(run_on_mock, pool):
    program = """
    import ctypes, sys, types
    from heddle import vectorize
    from heddle.errors import CaptureError

    driver, theirs = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(8)
    captured = ctypes.c_void_p.in_dll(driver, "mock_captured")
    spoilers, frees = (ctypes.c_int.in_dll(driver, name) for name in ("mock_spoilers", "mock_frees"))
    sys.modules["torch._C"] = types.SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu: captured.value or 0)
    negate, spare = vectorize(target="cuda")(lambda x: -x), cuda.current_context().deallocations
    garbage = [negate(cuda.device_array(1 << 20)) for _ in range(40)]
    del garbage[20:]

    captured.value = ctypes.addressof(theirs)
    a = cuda.device_array(1 << 20)
    addresses = {negate(negate(a)).__cuda_array_interface__["data"][0] for _ in range(300)}
    garbage.clear()
    a[3:] = 1
    for refused in (cuda.synchronize, a.copy_to_host, cuda.external_stream(captured.value).query):
        try:
            refused()
        except CaptureError:
            continue
        raise AssertionError(refused)
    del a, refused
    assert spoilers.value == 0 and len(addresses) <= 2

    captured.value = None
    cuda.synchronize()
    spare.clear()
    freed = frees.value
    driver.mock_expire()
    spare.clear()
    assert frees.value == freed + 3
    """
    assert_quiet(run_on_mock(program, MOCK_GPUS=1, MOCK_ARCH=90, MOCK_MEMORY=1, HEDDLE_POOL=pool))
