"""The corners of numba.cuda that published programs reach into, and the messages for mistakes on the host."""

import re

import numpy as np
import pytest

import heddle
from heddle import core, cuda
from heddle.errors import NumbaInvalidConfigWarning
from processes import assert_quiet, on_this_backend


def scale(a, factor, count):
    i, j = cuda.grid(2)
    if i < count and j < a.shape[1]:
        a[i, j] *= factor


@pytest.fixture
def compiled():
    (only,) = cuda.jit(scale).specialize(np.zeros((2, 2)), 1.0, np.int32(1)).overloads.values()
    return only


@pytest.mark.needs_nvrtc
def test_the_librarys_ptx_has_numbas_parameters(compiled):
    ptx = compiled._codelibrary.get_asm_str()
    parameters = re.search(rf"\.entry {compiled.entry_name}\((.*?)\)", ptx, re.S)[1]
    assert re.findall(r"\.param \.[a-z](\d+)", parameters) == ["64"] * (5 + 2 * 2) + ["64", "32"]


@pytest.mark.gpu_only
def test_another_library_can_launch_that_ptx(compiled):
    code = core.Program(compiled.library.get_asm_str(), "ptx").compile("cubin")
    a = cuda.to_device(np.ones((3, 4)))
    arguments = [0, 0, a.size, a.itemsize, a, *a.shape, *a.strides, 2.5, np.int32(2)]
    config = core.LaunchConfig(grid=1, block=(4, 4))
    core.launch(core.Device().default_stream, config, code.get_kernel(compiled.entry_name), *arguments)
    assert a.copy_to_host().tolist() == [[2.5] * 4, [2.5] * 4, [1] * 4]


def test_occupancy(compiled):
    context, function = cuda.current_context(), compiled._codelibrary.get_cufunc()
    small, large, hungry = (
        context.get_active_blocks_per_multiprocessor(function, *shape)
        for shape in [(64, 0), (1024, 0), (64, 48 << 10)]
    )
    assert small > large > 0 and small > hungry > 0
    assert context.get_active_blocks_per_multiprocessor(compiled, 2048, 0) == 0
    for limit in (0, 100, 256):
        blocks, threads = context.get_max_potential_block_size(function, 0, 0, limit)
        assert 0 < threads <= (limit or function.attrs.maxthreads)
        assert blocks == compiled.max_cooperative_grid_blocks(threads)
    assert context.get_max_potential_block_size(function, lambda size: (size > 64) << 30, 0, 0)[1] <= 64
    with pytest.raises(TypeError, match="specialize"):
        context.get_max_potential_block_size(cuda.jit(scale), 0, 0, 0)


def test_ways_to_a_device():
    device = cuda.get_current_device()
    assert cuda.gpus[device.id]._device.name == device.name
    identity = device.get_device_identity()
    assert cuda.Device.from_identity(identity).get_device_identity() == identity
    with cuda.driver.driver.get_active_context() as active:
        assert active and (active.devnum, active.context_handle) == (device.id, cuda.current_context().handle)


def test_dir_lists_what_loads_lazily_and_nothing_that_is_missing():
    program = """
        from heddle import _numba, core, types
        from heddle.cuda import cudadrv
        wanted = {
            cuda: {"libdevice", "cg", "random", "float32x3", "int4", "float32", "vectorize", "__version__"},
            cudadrv: {"driver", "devicearray"},
            core: {"system", "utils", "Program"},
            types: {"float64x2"},
            _numba: {"float32", "vectorize", "extending"},
        }
        listed = {module: dir(module) for module in wanted}
        for module, names in listed.items():
            assert wanted[module] <= set(names), wanted[module] - set(names)
            for name in names:
                getattr(module, name)
    """
    assert_quiet(on_this_backend(program))


def test_importing_everything_gives_the_lazy_names():
    assert_quiet(on_this_backend("from heddle.cuda import *\nstream, jit, pinned_array, threadIdx"))


@cuda.jit
def count(a):
    if cuda.grid(1) < a.size:
        a[cuda.grid(1)] += 1


def test_forall_takes_the_shape_of_one_axis():
    a = np.zeros(300)
    for tasks in (a.shape, np.int32(300), np.array(300), 0.0):
        count.forall(tasks)(a)
    assert a.tolist() == [3] * 300


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: count.forall((2, 2)), r"forall.*\(2, 2\)\n.*a\.size"),
        (lambda: count.forall(np.ones(4, int)), "forall"),
        (lambda: count.forall(None), "forall"),
        (lambda: count[1, 1, 4096](np.zeros(1)), "shared memory comes after the stream"),
        (lambda: cuda.jit(heddle.float32[:]), "in a tuple"),
        (lambda: cuda.jit(("void(f4[:])", "void(f8[:])")), "in a list"),
        (lambda: count.inspect_types((heddle.float32[:],)), "a file"),
        (lambda: cuda.blockIdx.x * cuda.blockDim.x, "cuda.blockIdx.x has no value in host code"),
        (lambda: cuda.compile_ptx(scale, (), colour=1), r"compile\(\) got .* 'colour'"),
        (lambda: cuda.compile_ptx(scale, (), output="ltoir"), r"cuda.compile\(\)"),
    ],
)
def test_a_mistake_on_the_host_names_its_cause(mistake, message):
    with pytest.raises(TypeError, match=message):
        mistake()


def test_a_signature_in_the_place_of_device_warns():
    with pytest.warns(NumbaInvalidConfigWarning, match="a list of signatures"):
        cuda.jit("void(f4[:])", "void(f8[:])")


def test_a_list_that_the_kernel_writes_is_called_a_list():
    with pytest.raises(ValueError, match=r"(?s)is a list.*hint: pass a NumPy array"):
        count[1, 1]([0.0])
