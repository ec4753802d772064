"""A ufunc advances the version of each PyTorch tensor that it writes, and of no other."""

import pytest

import heddle
from heddle import cuda

torch = pytest.importorskip("torch")


def move(source, scratch, out):
    scratch[0] = out[0] = source[0]


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu_only)])
@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize("signature", ["(f4[:], f4[:], f4[:])", "(f8[:], f8[:], f8[:])"])
def test_a_gufuncs_output_and_written_input(place, target, signature):
    tensors = [torch.full((2, 1), float(value), device=place) for value in (5, 0, 0)]
    heddle.guvectorize(signature, "(n),(n)->(n)", target=target)(move)(*tensors)
    cuda.synchronize()
    assert [each._version > 0 for each in tensors] == [False, True, True]
    assert [each.sum() for each in tensors] == [10] * 3


def test_out_of_a_ufunc_and_of_a_reduction():
    add = cuda.vectorize(lambda a, b: a + b)
    source, sums, totals = torch.ones(2, 2), torch.zeros(2, 2), torch.zeros(2)
    add(source, source, out=sums)
    add.reduce(source, out=totals)
    assert [each._version > 0 for each in (source, sums, totals)] == [False, True, True]
