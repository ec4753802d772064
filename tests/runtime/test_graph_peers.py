"""heddle's work in PyTorch's and CuPy's graphs, and theirs in heddle's."""

import gc
import time

import numpy as np
import pytest

import heddle.warp as wp
from heddle import core, cuda, vectorize
from heddle.errors import CaptureError

pytestmark = pytest.mark.gpu_only
LARGE = 1 << 21


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@cuda.jit
def affine(a, factor, term, out):
    i = cuda.grid(1)
    if i < len(a):
        out[i] = a[i] * factor + term


@vectorize(target="cuda")
def add(a, b):
    return a + b


def step(a, factor, term, stream=0, out=None):
    affine[-(-len(a) // 256), 256, stream](a, factor, term, a if out is None else out)


def filled(value, size=LARGE, dtype=np.float32):
    return cuda.to_device(np.full(size, value, dtype))


def value_of(a):
    cuda.synchronize()
    values = cuda.as_cuda_array(a).copy_to_host()
    assert (values == values.flat[0]).all()
    return values.flat[0]


class InPyTorch:
    def __init__(self, torch):
        self.torch, self.side, self.graph = torch, torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self.context, self.replay = torch.cuda.graph(self.graph, stream=self.side), self.graph.replay

    def ones(self, size=LARGE):
        return self.torch.ones(size, device="cuda")

    def __enter__(self):
        self.context.__enter__()

    def __exit__(self, *exception):
        self.context.__exit__(*exception)


class InCuPy:
    def __init__(self, cupy, non_blocking):
        self.cupy, self.side = cupy, cupy.cuda.Stream(non_blocking=non_blocking)

    def ones(self, size=LARGE):
        return self.cupy.ones(size, "f4")

    def __enter__(self):
        cuda.synchronize()
        self.side.__enter__()
        self.side.begin_capture(self.cupy.cuda.runtime.streamCaptureModeGlobal)

    def __exit__(self, *exception):
        self.side.__exit__(*exception)
        self.graph = self.side.end_capture()

    def replay(self):
        self.graph.launch()


@pytest.fixture(params=["torch", "cupy", "cupy on a blocking stream"])
def theirs(request):
    if request.param == "torch":
        return InPyTorch(request.getfixturevalue("torch"))
    return InCuPy(request.getfixturevalue("cupy"), request.param == "cupy")


@pytest.mark.parametrize("named", [False, True])
def test_our_work_lands_in_their_graph(theirs, named):
    stream, a, own, many = (
        theirs.side if named else 0,
        theirs.ones(),
        filled(1),
        [theirs.ones(9) for _ in range(70)],
    )
    with theirs:
        for each in [a, own, *many]:
            step(each, 2, 1, stream)
        step(cuda.as_cuda_array(a), 1, 1, stream)
        a += 100
        total = add.reduce(add(add(a, own, stream=stream), 1, stream=stream).reshape(2, -1), stream=stream)
        own.setitem(slice(None), 5, stream)
    assert value_of(a) == value_of(own) == 1
    theirs.replay()
    theirs.replay()
    assert (value_of(a), value_of(many[-1]), value_of(total)) == (310, 7, 2 * (310 + 11 + 1))


def test_a_kernel_is_compiled_and_memory_is_freed_during_their_capture(theirs):
    @cuda.jit
    def fresh(a):
        if a[0] < 0:
            raise ValueError
        a[0] += 1

    a, garbage = filled(0, 1), [cuda.pinned_array(LARGE), filled(0), cuda.managed_array(9)]
    step(filled(0), 1, 1)
    with theirs:
        garbage.clear()
        gc.collect()
        fresh[1, 1](a)
        for size in range(40):
            add(cuda.device_array(1000 * size + 1, np.float32), 1)
        cuda.stream()
    theirs.replay()
    assert value_of(a) == 1


def test_our_memory_lasts_as_long_as_their_graph(theirs):
    out, ours = theirs.ones(), filled(7)
    address = ours.device_ctypes_pointer.value
    with theirs:
        add(add(ours, 1), 1, out=out)
    del ours
    cuda.synchronize()
    others = [filled(-1) for _ in range(8)]
    theirs.replay()
    assert value_of(out) == 9 and address not in {each.device_ctypes_pointer.value for each in others}
    vars(theirs).clear()
    deadline = time.monotonic() + 20
    while address not in {each.device_ctypes_pointer.value for each in others}:
        assert time.monotonic() < deadline
        cuda.synchronize()
        others.append(cuda.device_array(LARGE, np.float32))
        time.sleep(0.01)


def test_what_would_spoil_their_capture_is_refused(theirs):
    a, pageable = filled(1), np.ones(LARGE, np.float32)
    with theirs:
        step(a, 2, 0)
        for action in (
            a.copy_to_host,
            cuda.synchronize,
            lambda: a.copy_to_device(pageable),
            lambda: step(pageable, 1, 1),
        ):
            with pytest.raises(CaptureError):
                action()
    theirs.replay()
    assert value_of(a) == 2


def test_our_graphs_and_loops_inside_their_capture(theirs):
    a, left, result = filled(1), filled(3, 1, np.int32), cuda.pinned_array(LARGE, np.float32)
    with cuda.capture() as ours:
        step(a, 2, 0)
        step(left, 1, -1)
    with theirs:
        ours.launch()
        cuda.capture_while(left, ours)
        cuda.capture_if(left, on_false=lambda: step(a, 1, 1))
        a.copy_to_host(result)
    del ours
    theirs.replay()
    assert value_of(a) == 9 == result[-1]


def test_warp_joins_their_capture(torch):
    @wp.kernel
    def double(a: wp.array[float]):
        a[wp.tid()] *= 2.0

    theirs, a = InPyTorch(torch), wp.ones(LARGE, dtype=float)
    stream = wp.stream_from_torch(theirs.side)
    with theirs, wp.ScopedStream(stream, sync_enter=False), wp.ScopedCapture(stream=stream, external=True):
        wp.launch(double, LARGE, [a])
    theirs.replay()
    theirs.replay()
    assert value_of(a) == 4


def scaling(torch):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            out = torch.empty_like(x)
            step(x, 3, 1, out=out)
            return out

        @staticmethod
        def backward(context, gradient):
            out = torch.empty_like(gradient)
            add(add(gradient, gradient), gradient, out=out)
            return out

    return Scale.apply


def test_make_graphed_callables(torch):
    scale = scaling(torch)
    graphed = torch.cuda.make_graphed_callables(
        lambda x: scale(x * x), (torch.ones(LARGE, device="cuda", requires_grad=True),)
    )
    for value in (2.0, 5.0):
        x = torch.full((LARGE,), value, device="cuda", requires_grad=True)
        y = graphed(x)
        y.sum().backward()
        assert (y == 3 * value**2 + 1).all() and (x.grad == 6 * value).all()


@pytest.mark.parametrize("size", [1000, LARGE])
def test_torch_compile_with_cuda_graphs(torch, size):
    calls = []

    @torch.library.custom_op(f"heddle_tests::affine{size}", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        calls.append(1)
        out = torch.empty_like(x)
        step(x, 3, 1, out=out)
        add(add(out, 1), out, out=out)
        return out

    operator.register_fake(torch.empty_like)
    compiled = torch.compile(lambda x: operator(operator(x) - 3) + 1, mode="reduce-overhead", fullgraph=True)
    for value in range(8):
        torch.compiler.cudagraph_mark_step_begin()
        assert (compiled(torch.full((size,), float(value), device="cuda")) == 36 * value + 4).all()
    assert len(calls) < 8


# Their work in our graphs


@pytest.mark.parametrize("handle_taken", ["before", "during", "from them"])
def test_their_work_on_our_stream_is_captured(cupy, handle_taken):
    a, side = cupy.ones(LARGE, "f4"), cupy.cuda.Stream(non_blocking=True)
    stream = cuda.external_stream(side.ptr) if handle_taken == "from them" else cuda.stream()
    side = cupy.cuda.Stream.from_external(stream) if handle_taken == "before" else side
    a += 0
    cuda.synchronize()
    with cuda.capture(stream) as graph:
        step(a, 2, 0, stream)
        with cupy.cuda.Stream.from_external(stream) if handle_taken == "during" else side:
            a += 1
            step(a, 10, 0)
            a += 1
    assert value_of(a) == 1
    graph.launch()
    graph.launch()
    assert value_of(a) == 631


def test_their_work_on_the_default_stream_is_not_left_out_silently(cupy):
    a = cupy.ones(LARGE, "f4")
    a += 0
    with pytest.raises(CaptureError, match="another library used the default stream"), cuda.capture():
        step(a, 2, 0)
        with pytest.raises(Exception, match=r"(?i)capture"):
            a += 1
    step(a, 3, 0)
    assert value_of(a) == 3


def test_a_launch_of_our_graph_is_ordered_with_pytorchs_stream(torch):
    a, side = torch.ones(LARGE, device="cuda"), torch.cuda.Stream()
    with cuda.capture() as graph:
        step(a, 2, 0)
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        a += 1
        graph.launch()
        a += 1
    assert value_of(a) == 5


def test_cuda_c_in_our_graph():
    source = """struct pair { float x, y; };
    extern "C" __global__ void put(char c, float *a, pair p) { a[0] += c * p.y; }"""
    kernel, a = core.Program(source, "c++").compile("cubin").get_kernel("put"), filled(0, 1)
    stream = core.Device().create_stream()
    with cuda.capture(stream) as graph:
        core.launch(stream, core.LaunchConfig(grid=1, block=1), kernel, np.int8(3), a, np.complex64(2j))
    del kernel
    graph.launch()
    graph.launch()
    assert value_of(a) == 12
