"""Linker, and the kinds of ObjectCode that it takes. With nvJitLink, only running the result needs a GPU."""

import functools
import pickle
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle
from heddle import cuda, errors
from heddle.core import LaunchConfig, Linker, LinkerOptions, ObjectCode, Program, launch
from support import on_cpu

pytestmark = pytest.mark.needs_nvrtc

CALLER = "__device__ float half(float); template <class T> __global__ void k(T *a) { *a = half(*a); }"
CALLEE = "__device__ float half(float x) { return x * 0.5f; }"
LTO = {"link_time_optimization": True}


@pytest.fixture(autouse=True)
def nvjitlink():
    if Linker.which_backend() != "nvJitLink":
        pytest.skip("needs nvJitLink")


@functools.cache
def piece(source, target):
    options = LTO if target == "ltoir" else {"relocatable_device_code": True}
    return Program(source, "c++", options).compile(target, ["k<float>"] * (source == CALLER))


def assert_halves(code, given=6.0, expected=3.0):
    assert (code.code_type, code.code[:4]) == ("cubin", b"\x7fELF")
    if not on_cpu():
        array = cuda.to_device(np.float32([given]))
        launch(cuda.default_stream(), LaunchConfig(grid=1, block=1), code.get_kernel("k<float>"), array)
        assert_array_equal(array, np.float32([expected]))


@pytest.mark.parametrize("kinds", ["cubin cubin", "ptx cubin", "ltoir ltoir", "ltoir ptx"])
def test_pieces_link(kinds):
    options = LinkerOptions(name="whole", link_time_optimization="ltoir" in kinds)
    code = Linker(*map(piece, (CALLER, CALLEE), kinds.split()), options=options).link("cubin")
    assert code.name == "whole"
    assert_halves(pickle.loads(pickle.dumps(code)))


def test_options_reach_the_code():
    pieces = piece(CALLER, "ltoir"), ObjectCode.from_ltoir(piece(CALLEE, "ltoir").code)
    linker = Linker(*pieces, options=LinkerOptions(ftz=True, time=True, **LTO))
    assert b"mul.ftz.f32" in linker.link("ptx").code and linker.get_info_log()
    assert_halves(linker.link("cubin"), 1e-39, 0)
    assert b".target sm_100" in Linker(*pieces, options={"arch": "sm_100", **LTO}).link("ptx").code
    with pytest.warns(errors.HeddleWarning, match="not LTO IR: ftz"):
        Linker(piece(CALLEE, "ptx"), options={"ftz": True}).link("cubin")


def test_options_are_spelt_as_nvjitlink_wants():
    options = LinkerOptions(
        arch="sm_80", optimization_level=0, debug=True, fma=False, kernels_used=["a", "b"]
    )
    assert b" ".join(options.as_bytes()) == b"-arch=sm_80 -O0 -g -fma=0 -kernels-used=a -kernels-used=b"


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.gpu_only
def test_what_nvcc_made_links(tmp_path):
    (tmp_path / "half.cu").write_text(CALLEE)
    command = "nvcc -arch=native -dc half.cu && ar rc half.a half.o"
    subprocess.run(command, shell=True, check=True, cwd=tmp_path)
    for callee in ObjectCode.from_object(tmp_path / "half.o"), ObjectCode.from_library(tmp_path / "half.a"):
        assert_halves(Linker(piece(CALLER, "cubin"), callee).link("cubin"))


def test_a_failure_has_a_log():
    linker = Linker(piece(CALLER, "cubin"))
    with pytest.raises(errors.ToolchainError, match="half"):
        linker.link("cubin")
    linker.close()
    assert linker.is_closed and "half" in linker.get_error_log()
    with pytest.raises(RuntimeError, match="closed"):
        linker.link("cubin")


def test_ptx_is_assembled_without_a_gpu():
    ptx = Program(CALLEE + CALLER, "c++").compile("ptx", ["k<float>"])
    cubin = Program(ptx.code.decode(), "ptx", {"max_register_count": 32}).compile("cubin")
    assert_halves(ObjectCode.from_cubin(cubin.code, symbol_mapping=ptx.symbol_mapping))


def test_the_driver_links_where_nvjitlink_is_missing(monkeypatch):
    monkeypatch.setattr(heddle._core, "_has_link_library", lambda arch: False)
    assert Linker.which_backend() == "driver"
    with pytest.raises(errors.ToolchainError, match="nvidia-nvjitlink"):
        Linker(piece(CALLEE, "ltoir")).link("cubin")
    linker = Linker(piece(CALLER, "ptx"), piece(CALLEE, "cubin"))
    if on_cpu():
        with pytest.raises(errors.CudaSupportError, match="need a GPU"):
            linker.link("cubin")
    else:
        assert_halves(linker.link("cubin"))


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, "At least one", lambda code: Linker()),
        (TypeError, "ObjectCode", lambda code: Linker(code.code)),
        (ValueError, "target type", lambda code: Linker(code).link("ltoir")),
        (ValueError, "arch", lambda code: Linker(code, options={"arch": "90"}).link("cubin")),
        (errors.ToolchainError, "99", lambda code: Linker(code, options={"arch": "sm_99"}).link("cubin")),
        (errors.ToolchainError, "(?i)lto", lambda code: Linker(code).link("ptx")),
        (errors.ToolchainError, "link", lambda code: Linker(ObjectCode.from_object(b"text")).link("cubin")),
        (RuntimeError, "give it to a Linker", lambda code: ObjectCode.from_library(b"!").get_kernel("k")),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake(piece(CALLEE, "ptx"))
