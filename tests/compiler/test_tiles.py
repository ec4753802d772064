"""Loads that a grid's rows and columns share go through tiles. Results are compared with opt=False."""

import os

import numpy as np

from heddle import cuda
from random_contractions import ContractionWriter
from support import assert_same
from trials import compare, magnified, remarks

TILED = "the loop is tiled"
LAUNCH = (3, 3), (16, 16)


def random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def product(a, b, c):
    i, j = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        for k in range(a.shape[1]):
            c[i, j] += a[i, k] * b[k, j]


def test_complex_items_and_ragged_edges():
    a, b = random(41, 74).view(np.complex64), random(37, 70).view(np.complex64)
    assert TILED in compare(product, LAUNCH, a, b, np.ones((41, 35), np.complex64))


def test_views_that_run_backwards():
    kernel, out = cuda.jit(product), cuda.to_device(np.zeros((40, 35), np.int32))
    a = np.random.default_rng(0).integers(0, 9, (80, 70), np.int32)
    on_device = cuda.to_device(a)
    with magnified(4096):
        kernel[LAUNCH](on_device[::-2, ::-1], on_device[:70, ::2], out)
        assert TILED in remarks(kernel)
    assert_same(out.copy_to_host(), a[::-2, ::-1] @ a[:70, ::2])


def test_an_empty_array_that_no_turn_reads():
    def function(a, weights, out):
        i, j = cuda.grid(2)
        if j >= i and j < len(a):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += (a[i, k] * weights[k] if len(weights) else a[i, k]) * a[j, k]
            out[i, j] = out[j, i] = total

    assert TILED in compare(function, LAUNCH, random(40, 50), random(0), random(40, 40))


def test_an_operand_that_the_kernel_writes_is_not_staged():
    def function(a, out):
        i, j = cuda.grid(2)
        for k in range(48, a.shape[1]):
            out[i, j] += out[i, k] * a[j, k]

    assert TILED not in compare(function, LAUNCH, random(48, 90), random(48, 90))


def test_random_kernels():
    count, tiled = int(os.environ.get("HEDDLE_TEST_PROGRAMS", "4")), 0
    for seed in range(count):
        writer = ContractionWriter(seed)

        def same(got, wanted, writer=writer):
            assert_same(got, wanted, writer.source)

        kernel, launch, args = writer.kernel(), writer.launch(), writer.arguments()
        tiled += TILED in compare(kernel, launch, *args, shared_bytes=writer.shared_bytes(), same=same)
    assert tiled >= count / 2
