"""heddle.core.graph: builders, conditions and definitions."""

import ctypes
import functools
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle
from heddle import core, cuda, errors
from heddle.core import Buffer, Device, LaunchConfig, Program, launch
from heddle.core.graph import GraphBuilder, GraphDefinition, KernelNode
from processes import assert_quiet
from support import on_cpu

ONE = LaunchConfig(grid=1, block=1)
SOURCE = """
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void choose(unsigned long long condition, long long *given)
{
    cudaGraphSetConditional(condition, *given);
}
"""


@cuda.jit
def append(a, digit):
    a[0] = a[0] * 10 + digit


@cuda.jit
def count_down(a):
    a[0] -= 1


@cuda.jit
def choose_in_python(condition, given):
    condition[0] = given[0]


@functools.cache
def choose_in_c():
    return Program(SOURCE, "c++").compile("cubin").get_kernel("choose")


@pytest.fixture(params=["cuda.jit", pytest.param("CUDA C", marks=pytest.mark.gpu_only)])
def setting(request):
    """Gives the arguments of a launch that sets a condition to an array's element."""
    if request.param == "cuda.jit":
        return lambda condition, given: (ONE, choose_in_python, condition.array, given)
    if core.system.get_user_mode_driver_version() < (12, 8):
        pytest.skip("needs a driver for CUDA 12.8")
    return lambda condition, given: (ONE, choose_in_c(), condition, given)


def number(value=0):
    return cuda.to_device([value])


def building():
    return Device().create_graph_builder().begin_building()


def appending(builder, array, digit):
    builder.begin_building()
    append[1, 1, builder](array, digit)
    return builder.end_building()


def run(graph, *arrays):
    """Launches it, and gives the arrays' first elements, which it then clears."""
    cuda.synchronize()
    graph.launch(stream := Device().create_stream())
    stream.sync()
    values = [int(array[0]) for array in arrays]
    for array in arrays:
        array[0] = 0
    return values


def test_a_builder_records_splits_joins_and_embeds():
    a, b, builder = number(), number(), building()
    child = appending(Device().create_graph_builder(), a, 4)
    launch(builder, ONE, append, a, 1)
    left, middle, right = builder.split(3)
    assert left is builder and right.is_join_required and right.is_building and not left.is_join_required
    append[1, 1, middle](a, 2)
    append[1, 1, right.stream](b, 3)
    assert GraphBuilder.join(GraphBuilder.join(middle, right), left) is builder and right.is_closed
    builder.embed(child)
    graph = builder.end_building().complete({"upload_stream": builder.stream})
    assert a[0] == 0 and not builder.is_building
    assert run(graph, a, b) == run(graph, a, b) == [124, 3] and bool(graph.handle) != on_cpu()
    graph.update(child)
    graph.upload(child.stream)
    assert run(graph, a, b) == [4, 0]
    graph.close()
    with pytest.raises(RuntimeError, match="closed"):
        run(graph)


def test_memory_and_the_host_in_a_graph():
    given, result, seen = np.zeros(4, np.int8), np.zeros(4, np.int8), []
    source, to = (Buffer.from_handle(array.ctypes.data, 4, owner=array) for array in (given, result))
    resource, builder = core.GraphMemoryResource(0), building()
    builder.callback(lambda: given.fill(len(seen) + 1))
    with resource.allocate(4, stream=builder) as scratch:
        source.copy_to(scratch, stream=builder)
        append[1, 1, builder](scratch, 5)
        scratch.copy_to(to, stream=builder)
    kind = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    builder.callback(
        kind(lambda data: seen.append((ctypes.string_at(data, 2), *result[:2]))), user_data=b"ab"
    )
    graph = builder.end_building().complete()
    for _ in range(2):
        graph.launch(builder.stream)
    del graph
    builder.stream.sync()
    assert seen == [(b"ab", 15, 1), (b"ab", 25, 2)] and resource.attributes.used_mem_high >= 4


def test_pools_and_hints_leave_a_capture_whole():
    pool, builder = core.DeviceMemoryResource(0, {}), building()
    pool.allocate(8, stream=builder).close()
    buffer = pool.allocate(8, stream=builder)
    assert buffer.handle and builder.stream.handle
    buffer.fill(np.int64(7), stream=builder)
    array = cuda.as_cuda_array(buffer).view(np.int64)
    with pytest.raises(errors.CaptureError):
        builder.stream.sync()
    assert run(builder.end_building().complete(), array) == [7]


def test_what_a_graph_holds_goes_with_it():
    def callback():
        pass

    builder, alive = building(), weakref.ref(callback)
    builder.callback(callback)
    graph = builder.end_building().complete()
    del callback, builder
    assert alive()
    del graph
    assert not alive()


def test_a_dropped_builder_frees_its_stream():
    stream, a = Device().create_stream(), number()
    cuda.synchronize()
    append[1, 1, stream.create_graph_builder().begin_building()](a, 1)
    append[1, 1, stream](a, 2)
    assert a.copy_to_host(stream=stream)[0] == 2


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda builder, condition: [builder.if_then(condition)], [9, 19, 19, 19]),
        (lambda builder, condition: builder.if_else(condition), [29, 19, 19, 19]),
        (lambda builder, condition: builder.switch(condition, 3), [19, 29, 39, 9]),
    ],
    ids=["if", "else", "switch"],
)
def test_branches(setting, make, expected):
    a, given, builder = number(), number(), building()
    condition = builder.create_condition()
    launch(builder, *setting(condition, given))
    bodies = make(builder, condition)
    append[1, 1, builder](a, 9)
    builder.end_building()
    for digit, body in enumerate(bodies, 1):  # they may be built last
        appending(body, a, digit)
    graph, results = builder.complete(), []
    for given[0] in range(4):
        results += run(graph, a)
    assert results == expected


def test_a_body_takes_uploads_and_ufuncs():
    add, given, builder = heddle.vectorize(target="cuda")(lambda a, b: a + b), np.zeros(1), building()
    body = builder.if_then(builder.create_condition(1)).begin_building()
    total = add(cuda.to_device(given, body), 1, stream=body)
    body.end_building()
    graph, given[0] = builder.end_building().complete(), 5
    assert run(graph, total) == [6]


def test_a_branch_in_a_loop(setting, tmp_path):
    a, turns, builder = number(), number(), building()
    going = builder.create_condition(default_value=True)
    loop = builder.while_loop(going).begin_building()
    count_down[1, 1, loop](turns)
    case = loop.create_condition()
    launch(loop, *setting(case, turns))
    for digit, body in enumerate(loop.switch(case, 3), 1):
        appending(body, a, digit)
    launch(loop, *setting(going, turns))
    builder.end_building()
    with pytest.raises(RuntimeError, match="not finished building"):
        builder.complete()
    loop.end_building()
    for graph in builder.complete(), builder.complete():
        for turns[0], expected in (5, 321), (1, 1):
            assert run(graph, a) == [expected]
    turns[0] = 2
    with heddle.profile():
        assert run(graph, a) == [21]
    builder.debug_dot_print(tmp_path / "graph.dot", {"kernel_node_params": True})
    text = (tmp_path / "graph.dot").read_text()
    assert 'label="while"' in text and text.count("kernel append") == 3 and "grid (1, 1, 1)" in text
    with pytest.raises(RuntimeError, match="has been completed"):
        loop.graph_definition.empty()


@pytest.mark.gpu_only
def test_a_condition_is_set_in_only_one_way():
    builder = building()
    condition = builder.create_condition()
    launch(builder, ONE, choose_in_c(), condition, condition.array)
    builder.if_then(condition)
    with pytest.raises(errors.CaptureError, match="array"):
        builder.end_building().complete()


def test_cuda_c_gets_the_drivers_handle_for_a_condition(run_on_mock):
    program = """
    import ctypes
    from heddle.core import Device, LaunchConfig, ObjectCode, launch

    kernel, one = ObjectCode.from_ptx(b"// mock").get_kernel("k"), LaunchConfig(grid=1, block=1)
    builder = Device().create_graph_builder().begin_building()
    condition = builder.create_condition(1)
    launch(builder, one, kernel, condition)
    launch(builder, one, kernel, 5)
    body = builder.while_loop(condition).begin_building()
    launch(body, one, kernel, condition.handle, None)
    body.end_building()
    builder.end_building().complete()
    assert ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "mock_handles_passed").value == 2
    """
    assert_quiet(run_on_mock(program, MOCK_GPUS=1, MOCK_ARCH=90, MOCK_MEMORY=1))


def test_a_definition_keeps_its_order_as_it_changes():
    a, definition = number(), GraphDefinition()
    last, first, middle = (definition.launch(ONE, append, a, digit) for digit in (3, 1, 2))
    first.succ.add(middle)
    last.pred = [middle.join(first)]
    assert isinstance(first, KernelNode) and first.grid == (1, 1, 1) and len(definition.edges()) == 4
    graph = definition.instantiate()
    middle.update(args=(a, 7))
    assert (run(graph, a), run(definition.instantiate(), a)) == ([123], [173])
    graph[first].disable()
    graph[last].update(config=ONE, kernel=append, args=(a, 8))
    assert run(graph, a) == [28] and not graph[first].is_enabled
    graph[first].enable()
    assert run(graph, a) == [128]
    middle.destroy()
    graph.update(definition)
    assert run(graph, a) == [13] and not middle.is_valid and len(definition.nodes()) == 3
    last.succ.add(first)
    with pytest.raises(ValueError, match="cycle"):
        definition.instantiate()


def test_a_wide_definition():
    arrays, definition, total = [number() for _ in range(40)], GraphDefinition(), []
    ends = [definition.launch(ONE, append, array, 1).launch(ONE, append, array, 2) for array in arrays]
    definition.join(*ends).launch(ONE, append, arrays[-1], 3).callback(lambda: total.append(1))
    assert run(definition.instantiate(), *arrays) == [12] * 39 + [123] and total == [1]


def test_the_memory_nodes():
    result, definition = np.zeros(8, np.uint16), GraphDefinition()
    memory = definition.allocate(16)
    rows = memory.memset(memory.dptr, 0, 16).memset(memory.dptr, np.uint16(5), 3, 2, 8)
    rows.memcpy(result.ctypes.data, memory.dptr, 16, dst_owner=result).deallocate(memory.dptr)
    outer = GraphDefinition()
    outer.embed(definition)
    rows.update(value=np.uint16(6), height=1)
    for each, expected in (outer, [5, 5, 5, 0] * 2), (definition, [6, 6, 6] + [0] * 5):
        run(each.instantiate())
        assert_array_equal(result, expected)
    assert (rows.dptr, rows.value, rows.element_size, rows.pitch) == (memory.dptr, 6, 2, 8)


def test_builders_and_definitions_mix(setting):
    a, given, builder = number(), number(1), Device().create_graph_builder()
    definition = appending(builder, a, 1).graph_definition
    (captured,), condition = definition.nodes(), definition.create_condition()
    branch = captured.launch(*setting(condition, given)).if_else(condition)
    branch.then.launch(ONE, append, a, 2)
    assert run(builder.complete(), a, given) == [12, 1] and run(builder.complete(), a) == [1]


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (RuntimeError, "already building", lambda b: b.begin_building()),
        (RuntimeError, "Cannot resume", lambda b: b.end_building().begin_building()),
        (RuntimeError, "not finished", lambda b: b.complete()),
        (RuntimeError, "must be building", lambda b: b.end_building().split(2)),
        (RuntimeError, "join it", lambda b: b.split(2)[1].end_building()),
        (RuntimeError, "must be building", lambda b: launch(b.if_then(b.create_condition()), ONE, append)),
        (ValueError, "at least two", lambda b: GraphBuilder.join(b)),
        (ValueError, "not finished", lambda b: b.embed(b)),
        (ValueError, "only one conditional", lambda b: [b.if_then(c) for c in [b.create_condition()] * 2]),
        (ValueError, "user_data", lambda b: b.callback(print, user_data=1)),
        (TypeError, "CUhostFn", lambda b: b.callback(ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0))),
        (TypeError, "GraphCondition", lambda b: b.while_loop(1)),
        (NotImplementedError, "device_launch", lambda b: b.end_building().complete({"device_launch": True})),
        (NotImplementedError, "events", lambda b: GraphDefinition().record(None)),
        (ValueError, "another graph", lambda b: GraphDefinition().join(GraphDefinition().empty())),
        (ValueError, "has 4", lambda b: GraphDefinition().memset(Device().allocate(4), 0, 5)),
        (RuntimeError, "non-capturing", lambda b: core.GraphMemoryResource(0).allocate(1, stream=None)),
    ],
)
def test_mistakes(error, message, mistake):
    builder = building()
    with pytest.raises(error, match=message):
        mistake(builder)
    builder.close()


def test_a_blocking_copy_is_refused_and_stays_out_of_the_graph():
    stream, host = Device().create_stream(), np.zeros(4)
    source, target = (
        core.StridedMemoryView.from_any_interface(a, -1) for a in (cuda.to_device(host + 1), host)
    )
    with cuda.capture(stream) as graph, pytest.raises(errors.CaptureError):
        source.copy_to(target, stream)
    graph.launch()
    stream.sync()
    assert not host.any()
