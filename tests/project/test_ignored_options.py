"""No option of the numba.cuda and cuda.core fronts is dropped unless it is listed here, with the reason."""

import ast
import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import heddle
from heddle import core, cuda
from heddle.cuda import _options, _settings, extending
from heddle.errors import HeddleWarning, NumbaInvalidConfigWarning
from processes import TESTS, assert_quiet, on_this_backend

PACKAGE = Path(heddle.__file__).parent
SOURCES = sorted(path for front in ("cuda", "core", "_numba") for path in (PACKAGE / front).rglob("*.py"))

HARMLESS_PARAMETERS = {
    "every call is inlined, and every binary is cached": "jit.inline jit.forceinline jit.cache jit.lto "
    "_export.forceinline overload.options register_jitable.options",
    "a kernel that calls the function is refused": "intrinsic.options lower_builtin.argtys",
    "the function is interpreted, and a warning says so": "jit.args jit.options set_num_threads.n",
    "all pinned memory is mapped and portable": "memhostalloc.mapped memhostalloc.portable mempin.mapped "
    "mapped_array.portable mapped_array_like.portable",
    "scratch memory comes from the pool": "copy_from.allocator copy_to.allocator",
    "the one flag matters only where global loads are cached in L1": "get_max_potential_block_size.flags "
    "get_active_blocks_per_multiprocessor.flags",
    "the answer is the same for every value": "as_bytes.target_type host_pointer.readonly typeof.purpose "
    "auto_device.user_explicit",
    "a pool of the driver's has a stream and a device of its own": "allocate.queue handle.device_id "
    "admit.owner",
    "an emulated device has one kind of memory, at any address": "_reserve.hint map_up_to.backing "
    "map_up_to.accesses first_bytes.on_host",
    "it is only the key of a cache": "common_pool.device_id",
    "the launch has no threads": "_launch_nothing.args",
}


def only_raises_or_declares(function):
    last = function.body[-1]
    is_ellipsis = isinstance(last, ast.Expr) and getattr(last.value, "value", None) is ...
    returns = any(isinstance(node, ast.Return) for node in ast.walk(function))
    return is_ellipsis or (isinstance(last, ast.Raise) and not returns)


def unused_parameters(source):
    for function in ast.walk(ast.parse(source)):
        if not isinstance(function, ast.FunctionDef) or function.name.startswith("__"):
            continue
        used = {node.id for line in function.body for node in ast.walk(line) if isinstance(node, ast.Name)}
        parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
        if not only_raises_or_declares(function):
            yield from (f"{function.name}.{name}" for name in parameters - used - {"self", "cls"})


def test_the_walk_finds_an_ignored_option():
    assert sorted(unused_parameters("def f(a, b=1, **ignored): return a")) == ["f.b", "f.ignored"]


def test_every_unused_parameter_is_known_to_be_harmless():
    found = {name for path in SOURCES for name in unused_parameters(path.read_text())}
    assert found == set(" ".join(HARMLESS_PARAMETERS.values()).split())


def test_every_setting_is_read_or_known_to_be_harmless():
    others = [path for path in SOURCES if path.name != "config.py"] + [
        *(TESTS.parent / "src/python").rglob("*.c")
    ]
    words = set(re.findall(r"\w+", "".join(path.read_text() for path in others)))
    unread = {name for name in vars(cuda.config) if re.fullmatch("[A-Z][A-Z_]+", name)} - words
    assert unread == {
        *("CUDA_ENABLE_NRT", "CUDA_NRT_STATS", "CUDA_ENABLE_PYNVJITLINK", "CUDA_USE_NVIDIA_BINDING"),
        *("ALWAYS_WARN_UNINIT_VAR", "DISABLE_JIT", "BOUNDSCHECK"),
    }


def test_every_field_of_an_option_class_is_read_or_known_to_be_harmless():
    attributes = {
        node.attr
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
    }
    classes = [value for name in dir(core) if dataclasses.is_dataclass(value := getattr(core, name))]
    fields = [field for class_ in classes for field in dataclasses.fields(class_)]
    unread = {field.name for field in fields if not field.metadata} - attributes  # metadata is NVRTC's flag
    assert unread == {"programmatic_stream_serialization"}  # it only permits an overlap


def test_the_options_that_jit_swallows():
    """Each one that could change a result is in the next test."""
    assert {*_options._WITHOUT_EFFECT, *_options._FOR_THE_HOST} == {
        *("inline", "forceinline", "cache", "lto", "nopython", "nogil", "_nrt", "no_cpython_wrapper"),
        *("forceobj", "looplift", "parallel", "target", "target_backend", "locals", "error_model"),
    }


@pytest.mark.parametrize("option", [{"locals": {"x": heddle.float32}}, {"error_model": "python"}])
def test_an_option_of_the_cpu_compiler_that_could_matter_warns(option):
    (name,) = option
    with pytest.warns(NumbaInvalidConfigWarning, match=name):
        cuda.jit(**option)
    with pytest.warns(NumbaInvalidConfigWarning, match=name):
        extending.overload(lambda: 0, jit_options=option)
    cuda.jit(locals={}, error_model="numpy")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENABLE_CUDASIM", 1),
        ("CUDA_PER_THREAD_DEFAULT_STREAM", 1),
        ("CUDA_MEMORY_MANAGER", "rmm"),
        ("CUDA_DRIVER", "libother.so"),
    ],
)
def test_a_setting_that_is_not_honoured_warns_once(name, value, monkeypatch):
    result = on_this_backend("cuda.jit()\ncuda.jit()", **{f"NUMBA_{name}": value})
    assert (result.returncode, result.stderr.count(f"NUMBA_{name} has no effect")) == (0, 1)
    monkeypatch.setattr(_settings, "_warned", set())
    monkeypatch.setattr(cuda.config, name, value)
    with pytest.warns(NumbaInvalidConfigWarning, match=name):
        cuda.jit()


def test_disabling_cuda(monkeypatch):
    program = """
        from heddle import _core
        assert not cuda.is_available() and not cuda.driver.driver.is_available
        assert "NUMBA_DISABLE_CUDA" in cuda.cuda_error() and _core.selected_device() is None
    """
    assert_quiet(on_this_backend(program, NUMBA_DISABLE_CUDA=1))
    assert_quiet(on_this_backend("assert cuda.is_available()", NUMBA_DISABLE_CUDA=0))
    monkeypatch.setattr(pytest.importorskip("numba").config, "DISABLE_CUDA", 1)
    assert not cuda.is_available()


def store(a):
    a[0] = 1


@pytest.mark.needs_nvrtc
def test_the_target_of_ptx_is_chosen(monkeypatch):
    program = "assert 'sm_86' in cuda.compile_ptx(lambda: None, ())[0]"
    assert_quiet(on_this_backend(program, NUMBA_CUDA_DEFAULT_PTX_CC="8.6"))
    assert_quiet(on_this_backend(program, NUMBA_FORCE_CUDA_CC="8.6"))
    kernel = cuda.jit(store).specialize(np.zeros(1))
    assert "sm_89" in kernel.compile(kernel.signatures[0]).inspect_asm((8, 9), target="gpu")
    monkeypatch.setattr(cuda.config, "FORCE_CUDA_CC", (8, 0))
    assert "sm_80" in cuda.compile_ptx(store, "void(f4[:])", cc=(9, 0))[0]


@pytest.mark.needs_nvrtc
def test_an_unknown_key_of_abi_info_warns():
    with pytest.warns(NumbaInvalidConfigWarning, match="abi_name"):
        cuda.compile(store, "void(f4[:])", abi_info={"name": "other"})


@pytest.mark.parametrize("option", [{"ftz": True}, {"use_fast_math": True}, {"arch": "sm_52"}])
def test_options_that_the_driver_cannot_apply_to_ptx_warn(option, monkeypatch):
    monkeypatch.setattr(heddle._core, "_has_link_library", lambda arch: False)
    monkeypatch.setattr(heddle._core, "_link_with_driver", lambda *arguments: b"cubin")
    core.Program("", "ptx", {"arch": f"sm_{core.Device().arch}"}).compile("cubin")
    with pytest.warns(HeddleWarning, match=next(iter(option))):
        core.Program("", "ptx", option).compile("cubin")
