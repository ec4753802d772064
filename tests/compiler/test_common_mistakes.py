"""What users often try in a kernel: each refusal names it as they know it, at their line, with the remedy."""

import functools
import operator
import time

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import TypingError


@cuda.jit
def other(a):
    pass


class Plain:
    pass


def refusal(line, **more):
    modules = {"cuda": cuda, "np": np, "time": time, "functools": functools, "operator": operator}
    exec(f"def kernel(a, i): {line}", names := {**modules, "other": other, "Plain": Plain, **more})
    with pytest.raises(TypingError) as caught:
        cuda.jit("(float64[:], int64)")(names["kernel"])
    return str(caught.value)


@pytest.mark.parametrize(
    ("line", "summary", "hint"),
    [
        ("cuda.device_array(3)", " cuda.device_array()", "cuda.local.array"),
        ("cuda.to_device(a)", " cuda.to_device()", "before the launch"),
        ("cuda.pinned_array(3)", "pinned_array()", "cuda.local.array"),
        ("cuda.synchronize()", " cuda.synchronize()", "cuda.syncthreads()"),
        ("cuda.stream()", "stream()", "on the host"),
        ("cuda.random.create_xoroshiro128p_states(1, 1)", "create_xoroshiro128p_states()", "on the host"),
        ("a.copy_to_host()", "copy_to_host", "after the launch"),
        ("other[1, 1](a)", "other", "cannot launch"),
        ("other.forall(3)(a)", "other", "cannot launch"),
        ("cuda.threadIdx + 1", "cuda.threadIdx", ".x"),
        ("cuda.blockDim[0]", "cuda.blockDim", ".x"),
        ("cuda.blockIdx()", "cuda.blockIdx", ".x"),
        ("cuda.grid * 2", "cuda.grid", "with parentheses"),
        ("cuda.shared(3)", "cuda.shared", "cuda.shared.array"),
        ("cuda.atomicAdd(a, 0, 1)", "atomicAdd", "cuda.atomic.add"),
        ("a.size()", "int64", "drop the parentheses"),
        ("a(0)", "array", "square brackets"),
        ("a[0].shape", "float64", "one element"),
        ("[].append(1)", "append", "cuda.local.array"),
        ("[0] * 3", "list", "cuda.local.array"),
        ("'%d' % i", "str", "print()"),
        ("Plain()", "Plain", "named tuple"),
        ("time.time()", "time.time()", "cuda.event()"),
        ("np.unique(a)", "numpy.unique()", "write a loop"),
        ("functools.reduce(max, a)", " functools.reduce()", "Python functions"),
        ("operator.add(1)", "operator.add()", "parameters"),
    ],
)
def test_the_message_leads_to_the_remedy(line, summary, hint):
    first, place, remedy = refusal(line).splitlines()
    assert summary in first
    assert "_core" not in first and not first.startswith("_")
    assert place.startswith('  File "<string>", line 1')
    assert hint in remedy


def test_a_ufunc_is_not_numpys_by_its_name():
    special = pytest.importorskip("scipy.special")
    assert "scipy.special.expit()" in refusal("special.expit(a[0])", special=special)
    assert "the ufunc abs" in refusal("own(a[0])", own=np.frompyfunc(abs, 1, 1))

    @cuda.jit
    def kernel(a):
        a[0] = special.exp2(a[0])

    kernel[1, 1](a := np.full(1, 3.0))
    assert a[0] == 8
