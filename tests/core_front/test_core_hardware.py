"""What heddle.core offers of a GPU's hardware: green contexts, tensor maps and clusters."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import core, cuda, errors
from heddle.core import Device, LaunchConfig, Program, SMResourceOptions, StridedMemoryView, launch
from support import counting

SOURCE = r"""
extern "C" __global__ void visit(int *seen)
{
    unsigned processor;
    asm("mov.u32 %0, %%smid;" : "=r"(processor));
    seen[processor] = 1;
}

struct __align__(64) tensor_map { char bytes[128]; };

extern "C" __global__ void store_tile(const __grid_constant__ tensor_map map, int row, int column)
{
#if __CUDA_ARCH__ >= 900
    __shared__ __align__(128) int tile[8];
    for (int i = 0; i < 8; i++)
        tile[i] = i + 1;
    asm volatile("fence.proxy.async;"
                 "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                 :: "l"(&map), "r"(column), "r"(row),
                    "r"((unsigned)__cvta_generic_to_shared(tile)) : "memory");
#endif
}
"""


def kernel(name):
    return Program(SOURCE, "c++").compile("cubin").get_kernel(name)


def view_of(host):
    return StridedMemoryView.from_any_interface(cuda.to_device(host), -1)


def needs(feature):
    if not getattr(Device().properties, feature):
        pytest.skip(f"needs {feature}")


@cuda.jit
def add(a, n):
    a[cuda.grid(1)] += n


@pytest.mark.gpu_only
def test_green_contexts_keep_to_their_multiprocessors():
    if core.system.get_user_mode_driver_version() < (12, 5):
        pytest.skip("needs green contexts")
    device, visit, visited = Device(), kernel("visit"), []
    whole = device.resources.sm
    groups, rest = whole.split(SMResourceOptions(count=[8, 8]))
    assert sum(part.sm_count for part in (*groups, rest)) == whole.sm_count
    for group in groups:
        context = device.create_context(core.ContextOptions([group]))
        own = device.set_current(context)
        stream = device.create_stream()
        assert device.set_current(own) is context is stream.context and context.is_green and context.handle
        context.close()
        seen = cuda.to_device(np.zeros(256, np.int32), stream)
        launch(stream, LaunchConfig(grid=4096, block=256), visit, seen)
        add[1, 256, stream](seen, 1)
        stream.record().sync()
        visited.append(set(np.flatnonzero(seen.copy_to_host() == 2)))
        assert 0 < len(visited[-1]) <= stream.resources.sm.sm_count == group.sm_count
    assert not visited[0] & visited[1]
    with pytest.raises(RuntimeError, match="dry run"):
        device.create_context({"resources": whole.split({}, dry_run=True)[0]})


@pytest.mark.gpu_only
def test_a_tensor_map_places_a_tile():
    needs("tensor_map_access_supported")
    first, second = (view_of(np.zeros((4, 12), np.int32)) for _ in range(2))
    tiles, expected = first.as_tensor_map((2, 4)), np.zeros((4, 12))
    expected[1:3, 8:] = counting(2, 4)
    for view in first, second:
        tiles.replace_address(view)
        launch(cuda.default_stream(), LaunchConfig(grid=1, block=1), kernel("store_tile"), tiles, 1, 8)
        assert_array_equal(view.exporting_obj, expected)


@pytest.mark.gpu_only
def test_occupancy_by_shared_memory_and_in_clusters():
    occupancy = kernel("visit").occupancy
    most = occupancy.available_dynamic_shared_memory_per_block(4, 64)
    assert [occupancy.max_active_blocks_per_multiprocessor(64, size) for size in (most, most + 1)] == [4, 3]
    needs("cluster_launch")
    config = LaunchConfig(grid=64, cluster=2, block=64)
    assert occupancy.max_potential_cluster_size(config) >= 2 and occupancy.max_active_clusters(config) > 0


@pytest.mark.cpu_only
def test_an_emulated_device_says_what_needs_a_gpu():
    whole = Device().resources.sm
    assert whole.sm_count == Device().properties.multiprocessor_count
    for use in (
        lambda: whole.split(SMResourceOptions(count=1)),
        lambda: Device().create_context({"resources": [whole]}),
        lambda: view_of(np.zeros((4, 4), np.float32)).as_tensor_map((2, 4)),
    ):
        with pytest.raises(errors.CudaSupportError, match="needs a GPU"):
            use()


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, "needs ContextOptions", lambda: Device().create_context()),
        (NotImplementedError, "work queues", lambda: Device().resources.workqueue),
        (ValueError, "2 elements", lambda: view_of(np.zeros((4, 4))).as_tensor_map((2,))),
        (ValueError, "multiples of 16", lambda: view_of(np.zeros((4, 3))).as_tensor_map((2, 2))),
        (ValueError, "another size", lambda: view_of(np.zeros(4)).as_tensor_map((2,), data_type=np.int32)),
        (ValueError, "cannot hold int16", lambda: view_of(np.zeros(8, np.int16)).as_tensor_map((8,))),
        (TypeError, "both", lambda: view_of(np.zeros(4)).as_tensor_map((2,), options={"box_dim": (2,)})),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake()
