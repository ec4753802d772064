"""What a tape saves, what it refuses, and where its work goes."""

import gc
import inspect
import operator
import threading
import weakref

import numpy as np
import pytest

import heddle
from heddle import _algorithms, _core, core, cuda
from heddle._grad import arrays, memory
from heddle.errors import GradientError
from processes import assert_quiet, run

pytestmark = pytest.mark.filterwarnings("ignore::heddle.errors.NumbaPerformanceWarning")


@cuda.jit
def square(x, y):
    i = cuda.grid(1)
    if i < len(y):
        y[i] = x[i] * x[i]


@cuda.jit
def scale(x, k, y):
    i = cuda.grid(1)
    if i < len(y):
        y[i] = x[i] * k


def pair(place=cuda.to_device):
    return place(np.array([1.0, 2, 3])), place(np.zeros(3))


def listed(array):
    return np.asarray(array).tolist()


def here():
    return f'test_tape.py", line {inspect.currentframe().f_back.f_lineno},'


class Foreign:
    """Another library, which writes an array that it was shown."""

    def __init__(self, array):
        self.__cuda_array_interface__, self.owner = array.__cuda_array_interface__, array

    def write(self, value):
        with arrays.paused():
            cuda.as_cuda_array(self)[...] = value


def test_two_buffers_swap_in_a_loop():
    x, y = u, v = pair()
    with heddle.Tape() as tape:
        for _ in range(3):
            square[1, 32](u, v)
            u, v = v, u
    for _ in range(2):
        assert [listed(each) for each in tape.gradient(u, (x, y))] == [[8, 1024, 17496], [0, 0, 0]]
    assert (listed(u), listed(v)) == ([1, 256, 6561], [1, 16, 81])


def test_views_and_aliases_share_a_gradient():
    both = cuda.to_device(np.array([[1.0, 2, 3], [0, 0, 0]]))
    with heddle.Tape() as tape:
        square[1, 32](both[0], both[1])
        square[1, 32](both.ravel()[3:], cuda.as_cuda_array(Foreign(both[0])))
    whole, last = tape.gradient(both[0], [both, both[0, 2:]])
    assert (listed(whole), listed(last)) == ([[4, 32, 108], [0, 0, 0]], [108])


def test_numpy_arguments_get_numpy_gradients():
    x, y = pair(np.array)
    with heddle.Tape() as tape:
        square[1, 32](x, y)
        square[1, 32](y, y)
    gradient = tape.gradient(y, x)
    assert (type(gradient), listed(gradient), listed(y)) == (np.ndarray, [4, 32, 108], [1, 16, 81])


def test_mapped_memory_may_be_the_hosts_to_one_step_and_the_devices_to_the_next():
    (x, y), mapped = pair(), cuda.mapped_array(3)
    with heddle.Tape() as tape:
        x.copy_to_host(mapped)
        square[1, 32](mapped, y)
        square[1, 32](y, mapped)
        z = heddle.vectorize(lambda a, b: a * b)(mapped, mapped)
        x.copy_to_host(mapped)
    assert listed(tape.gradient(z, x)) == [8, 1024, 17496]


def test_a_source_that_was_made_under_the_tape_counts_from_its_first_read():
    start = np.array([1.0, 2, 3])
    with heddle.Tape() as tape:
        x = cuda.to_device(start)
        y = cuda.device_array(3)
        square[1, 32](x, y)
        square[1, 32](y, x)
    assert listed(tape.gradient(x, y)) == [2, 8, 18]
    assert list(map(listed, tape.gradient(x, [start, y, x]))) == [[4, 32, 108], [2, 8, 18], [4, 32, 108]]


def in_another_thread(array):
    thread = threading.Thread(target=array.fill, args=(5,))
    thread.start()
    thread.join()


WRITES = {
    "a fill": lambda x: x.fill(5),
    "an upload": lambda x: x[1:].copy_to_device(np.zeros(2)),
    "a kernel": lambda x: square[1, 32](x, x),
    "a ufunc": lambda x: operator.iadd(x, x),
    "a scan": lambda x: _algorithms.inclusive_scan(x, x, 3, operator.add),
    "a memset": lambda x: x.gpu_data.memset(0),
    "another library": lambda x: Foreign(x).write(5),
    "DLPack": lambda x: cuda.as_cuda_array(
        type("Lent", (), {"__dlpack__": x.__dlpack__, "__dlpack_device__": x.__dlpack_device__})()
    ).fill(5),
    "another thread": in_another_thread,
}


@pytest.mark.parametrize("name", WRITES)
def test_a_saved_array_must_not_change_after_the_block(name):
    x, y = pair()
    with heddle.Tape() as tape:
        line, _ = here(), square[1, 32](x, y)
    WRITES[name](x)
    with pytest.raises(GradientError, match=f"changed where no tape recorded it\n.*{line}"):
        tape.gradient(y, x)


@pytest.mark.parametrize("name", WRITES)
def test_a_result_must_not_change_between_two_blocks(name):
    (x, y), tape = pair(), heddle.Tape()
    with tape:
        line, _ = here(), scale[1, 32](x, 2.0, y)
    WRITES[name](y)
    with tape:
        scale[1, 32](y, 2.0, x)
    with pytest.raises(GradientError, match=line):
        tape.gradient(x, x)


@pytest.mark.parametrize(
    ("place", "write"),
    [
        (np.array, lambda y: y.fill(5)),
        (cuda.to_device, WRITES["another library"]),
        (cuda.to_device, in_another_thread),
    ],
)
def test_a_result_must_not_change_unseen_within_the_block(place, write):
    x, y = pair(place)
    with heddle.Tape() as tape:
        line, _ = here(), scale[1, 32](x, 2.0, y)
        write(y)
    with pytest.raises(GradientError, match=line):
        tape.gradient(y, x)


def test_the_error_names_the_write_if_heddle_made_it():
    x, y = pair()
    with heddle.Tape() as tape:
        square[1, 32](x, y)
    line, x[0] = here(), 7
    with pytest.raises(GradientError, match=f"written at\n.*{line}"):
        tape.gradient(y, x)


def test_changes_that_do_not_matter_are_allowed():
    (x, y), batch = pair(), np.zeros(3)
    weights = cuda.device_array(3)
    with heddle.Tape() as tape:
        for value in (2, 3):
            batch[:] = value
            weights.copy_to_device(batch)
            y += x * weights
        Foreign(x)
        y.copy_to_host(batch)
        batch *= 2
    y.fill(0)
    assert listed(tape.gradient(y, x)) == [5, 5, 5]


def test_an_algorithm_is_refused_only_where_a_gradient_passes():
    x, y = pair()
    order, running = cuda.device_array(3, np.int64), cuda.device_array(3)
    with heddle.Tape() as tape:
        _algorithms.inclusive_scan(cuda.ones(3), running, 3, operator.add)
        _algorithms.lower_bound(x, 3, x[::-1], 3, order, operator.lt)
        z = x[order] * running
        line, _ = here(), _algorithms.inclusive_scan(x, y, 3, operator.add)
        _algorithms.inclusive_scan(running, running, 3, operator.add)
    assert listed(tape.gradient(z, x)) == [3, 2, 1]
    with pytest.raises(GradientError, match=line):
        tape.gradient(y, x)


@pytest.mark.skipif(not _core.Device(0).is_gpu, reason="CUDA C needs a GPU")
def test_cuda_c_is_refused():
    device = core.Device()
    device.set_current()
    source = 'extern "C" __global__ void twice(double *x, double *y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }'
    twice = (
        core.Program(source, "c++", core.ProgramOptions(arch=f"sm_{device.arch}"))
        .compile("cubin")
        .get_kernel("twice")
    )
    x, y = pair()
    with heddle.Tape() as tape:
        core.launch(device.default_stream, core.LaunchConfig(grid=1, block=3), twice, x, y)
    with pytest.raises(GradientError, match="CUDA C"):
        tape.gradient(y, x)


def test_a_number_that_depends_on_a_source_is_no_constant_to_a_kernel():
    x, y = pair()
    with heddle.Tape() as tape:
        scale[1, 32](x, float(x[1]), y)
        assert listed(y) == [2, 4, 6]
    assert listed(tape.gradient(y, x)) == [2, 2, 2]
    with tape:
        scale[1, 32](x, x[1], y)
    with pytest.raises(GradientError, match="by a number"):
        tape.gradient(y, x)


def assigned(y, index, value):
    y[index] = value
    return y


@cuda.jit
def by_first(x, factors, y):
    y[cuda.grid(1)] = x[cuda.grid(1)] * factors[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k, y: assigned(y, 0, 2 * k[0]),
        lambda x, k, y: assigned(y, 0, np.sin(-k[0] + k[1])),
        lambda x, k, y: assigned(y, ..., (k[0], 1, 2)),
        lambda x, k, y: y.copy_to_device([k[0], k[1], k[2]]) or y,
        lambda x, k, y: cuda.to_device([k[0], 1, 2]),
        lambda x, k, y: cuda.to_device(k[0] * np.ones(3)),
        lambda x, k, y: cuda.to_device(x / k[1] ** 2),
        lambda x, k, y: cuda.linspace(0, k[0], 3),
        lambda x, k, y: cuda.arange(k.min(), 3.5),
        lambda x, k, y: cuda.full(3, [k.max(), 1, 2]),
        lambda x, k, y: by_first[1, 3](x, (k[0], k[1]), y) or y,
        lambda x, k, y: by_first[1, 3](x, [k[0], k[1]], y) or y,
    ],
)
def test_what_the_host_makes_of_an_element_is_a_constant_only_if_that_is(function):
    (x, y), (k, other) = pair(), pair()
    with heddle.Tape() as tape:
        loss = function(x, k, y) * other + k
    assert listed(tape.gradient(loss, other)) == listed(function(x, k, y))
    with heddle.Tape() as tape:
        loss = function(x, k, y) * k
    with pytest.raises(GradientError, match=r"(an array's element|by a number.*)\n.*test_tape"):
        tape.gradient(loss, k)


def test_a_path_through_numpy_is_not_taken_for_no_path():
    x, y = pair()
    with heddle.Tape() as tape:
        square[1, 32](cuda.to_device(np.sin(x.copy_to_host())), y)
    with pytest.raises(GradientError, match="only other code"):
        tape.gradient(y, x)


def test_numpys_arithmetic_on_a_device_array_is_not_taken_for_a_constant():
    (x, y), weights = pair(), np.array([1.0, 2, 3])
    with heddle.Tape() as tape:
        line, scaled = here(), x * weights
        y += cuda.zeros(3) + x
        z = x + cuda.to_device(scaled)
    assert listed(tape.gradient(y, x)) == [1, 1, 1]
    with pytest.raises(GradientError, match=f"what NumPy computes.*\n.*{line}"):
        tape.gradient(z, x)


@pytest.fixture
def copied(monkeypatch):
    """The sizes of the copies that tapes save."""
    sizes = []
    monkeypatch.setattr(
        memory, "copy_bytes", lambda data, *rest: sizes.append(len(data)) or arrays.copy_bytes(data, *rest)
    )
    return sizes


def test_only_overwritten_values_that_the_backward_pass_reads_are_copied(copied):
    x, y = pair()
    with heddle.Tape():
        scale[1, 32](x, 2.0, y)
        scale[1, 32](y, 2.0, x)
        x += y
        x.sum()
        square[1, 32](x, y)
        y.fill(0)
        assert copied == []
        x.fill(0)
        x.fill(1)
    assert copied == [24]


def held_bytes(tape):
    return sum(span.high - span.low for span in tape.memory.spans())


def test_dropped_intermediates_are_let_go(monkeypatch):
    monkeypatch.setattr(memory, "_BYTES_BETWEEN_SWEEPS", 1 << 14)
    y = x = cuda.ones(1024)
    with heddle.Tape() as tape:
        for _ in range(30):
            y = y + x
            on_host = weakref.ref(y.copy_to_host())
            assert held_bytes(tape) <= 7 * x.nbytes
    assert (held_bytes(tape), on_host()) == (2 * x.nbytes, None)
    assert listed(tape.gradient(y, x)) == [31] * 1024


def test_a_dropped_tape_holds_nothing_without_the_collector():
    x, y = pair()
    gc.disable()
    try:
        with heddle.Tape() as tape:
            square[1, 32](x, y)
            heddle.checkpoint(square[1, 32])(y, x)
            (x * y).sum()
        del tape
        assert _core.is_last_view(x)
        assert _core.is_last_view(y)
    finally:
        gc.enable()


def test_steps_may_be_on_several_streams():
    (x, y), first, second = pair(), cuda.stream(), cuda.stream()
    with heddle.Tape() as tape:
        square[1, 32, first](x, y)
        first.synchronize()
        square[1, 32, second](y, x)
    del first, second
    assert listed(tape.gradient(x, x)) == [4, 32, 108]
    given = cuda.stream()
    gradient = tape.gradient(x, x, stream=given)
    assert (gradient.stream.handle, listed(gradient)) == (given.handle, [4, 32, 108])


def test_steps_may_be_on_several_devices():
    result = run(
        """
        import numpy as np, heddle
        from heddle import cuda
        x = cuda.to_device(np.array([1.0, 2, 3]))
        with heddle.Tape() as tape:
            y = x * x
            with cuda.gpus[1]:
                far = cuda.device_array((2, 3))
                far[...] = y
                far *= far
            y.copy_to_device(far.sum(0))
        near, middle = tape.gradient(y, [x, far])
        assert (near._device_id, near.copy_to_host().tolist()) == (0, [8, 64, 216])
        assert (middle._device_id, middle.copy_to_host().tolist()) == (1, [[2, 8, 18]] * 2)
        """,
        HEDDLE_BACKEND="cpu",
        HEDDLE_DEVICES="2",
    )
    assert_quiet(result)


def simulate(x, y, stream):
    square[1, 32, stream](x, y)
    heddle.checkpoint(square[1, 32, stream])(y, y)
    return (y.bind(stream) * 0.5 * x[:1]).max()


def test_both_passes_can_be_one_graph():
    (x, y), stream = pair(), cuda.stream()
    with cuda.capture(stream) as graph:
        with heddle.Tape() as tape:
            loss = simulate(x, y, stream)
        gradient = tape.gradient(loss, x)
    for values, expected in (([1.0, 2, 3], [40.5, 0, 54]), ([2.0, 3, 1], [40.5, 108, 0])):
        x.copy_to_device(np.array(values))
        graph.launch()
        assert listed(gradient) == expected


def test_each_pass_can_be_a_graph_without_the_other():
    (x, y), stream, seed = pair(), cuda.stream(), cuda.ones(())
    with heddle.Tape() as tape:
        loss = simulate(x, y, stream)
    with cuda.capture(stream) as backward:
        gradient = tape.gradient(loss, x, seed)
    seed.fill(2)
    backward.launch()
    assert listed(gradient) == [81, 0, 108]
    with cuda.capture(stream) as forward, heddle.Tape() as tape:
        loss = simulate(x, y, stream)
    forward.launch()
    assert listed(tape.gradient(loss, x)) == [40.5, 0, 54]


def test_a_graph_is_no_step_and_may_not_change_what_was_saved():
    (x, y), stream = pair(), cuda.stream()
    with heddle.Tape() as tape:
        square[1, 32](x, y)
    with cuda.capture(stream) as graph:
        square[1, 32, stream](y, x)
    with pytest.raises(GradientError, match="cannot record a graph"), heddle.Tape():
        graph.launch()
    graph.launch()
    with pytest.raises(GradientError, match="changed where no tape"):
        tape.gradient(y, x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda tape, x, y: tape.gradient(y, 2.0), TypeError, "a source must be an array, not float"),
        (lambda tape, x, y: tape.gradient(None, x), TypeError, "a target must be an array"),
        (lambda tape, x, y: tape.gradient(y, [[x]]), TypeError, "not list"),
        (lambda tape, x, y: tape.gradient(y, {"x": x}), TypeError, "not dict"),
        (lambda tape, x, y: tape.gradient(y, x.view(np.int64)), GradientError, "must hold floats"),
        (lambda tape, x, y: tape.gradient(y, x.copy()), GradientError, "no step on the tape has used"),
        (lambda tape, x, y: tape.gradient(np.asarray(y), x), GradientError, "no step on the tape has used"),
        (lambda tape, x, y: tape.gradient(y, x.view(np.float32)), GradientError, "another dtype"),
        (lambda tape, x, y: tape.gradient(y, x, [1, 2]), ValueError, r"its output gradient has \(2,\)"),
        (lambda tape, x, y: tape.gradient(y, x, "one"), ValueError, "one"),
        (lambda tape, x, y: tape.gradient([y, y], x, [y]), ValueError, "2 targets, but 1"),
        (lambda tape, x, y: tape.gradient(y, x, stream="first"), TypeError, "stream"),
    ],
)
def test_bad_input_leaves_the_tape_usable(call, error, message):
    x, y = pair()
    with heddle.Tape() as tape:
        square[1, 32](x, y)
    with pytest.raises(error, match=message):
        call(tape, x, y)
    assert listed(tape.gradient([y, y[1:]], x, [None, 2])) == [2, 12, 18]


def test_tapes_do_not_nest():
    x, y = pair()
    with heddle.Tape() as tape:
        square[1, 32](x, y)
        with pytest.raises(GradientError, match="another is recording"), heddle.Tape():
            pass
        with pytest.raises(GradientError, match="while it records"):
            tape.gradient(y, x)
    with heddle.Tape(), pytest.raises(GradientError, match="no gradients of gradients"):
        tape.gradient(y, x)
