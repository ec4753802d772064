"""Loads that a grid's rows and columns share go through tiles. Results are compared with opt=False."""

import numpy as np

from heddle import cuda
from random_contractions import ContractionWriter
from support import assert_same
from trials import compare, magnified, naming, remarks, run, seeds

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


def test_a_float64_sum_of_any_float32_terms():
    def function(a, out):
        i, j = cuda.grid(2)
        signed = size = square = 0.0
        for k in range(a.shape[1]):
            signed -= a[i, k] * a[j, k]
            size += abs(a[i, k] - a[j, k])
            square += (a[i, k] - a[j, k]) ** 2
        out[0, i, j], out[1, i, j], out[2, i, j] = signed, size, square

    a = random(48, 200) - np.float32(0.5)
    a[:20] *= np.float32(1e-20)  # so that products are subnormal
    a[20], a[21, 0], a[22, 70], a[23:25, 199] = 0, np.inf, np.nan, 1e30
    assert TILED in compare(function, LAUNCH, a, np.zeros((3, 48, 48)))


def test_a_flat_grid_of_batches():
    def function(a, m, n, out):
        p = cuda.grid(1)
        batch, (i, j) = p // (m * n), divmod(p % (m * n), n)
        if p < len(out):
            for k in range(a.shape[2]):
                out[p] += a[batch, i, k] * a[batch, j, k]

    kernel, a = cuda.jit(function), random(2, 40, 50)
    plain = cuda.jit(function, opt=False)
    for m, n in [(37, 40), (0, 40)]:
        args = a, m, n, random(2 * 37 * 40)
        with magnified(4096):
            got = run(kernel, (24, 128), args)
            assert TILED in remarks(kernel) or not m * n
        assert_same(got[1], run(plain, (24, 128), args)[1])


def test_the_first_of_the_nearest_centres():
    def function(x, centres, labels):
        i = cuda.grid(1)
        best = np.inf
        for c in range(len(centres)):
            distance = 0
            for k in range(x.shape[1]):
                distance += x[i, k] != centres[c, k]
            if distance < best:
                best, label = distance, c
        labels[i] = label

    bits = (random(149, 40) < 0.5).astype(np.int8)
    assert "turns of the loop around it" in compare(
        function, (4, 32), bits[:128], bits[128:], np.zeros(128, int)
    )


def test_turns_that_store_to_one_element_keep_their_order():
    def function(a, b, out):
        i = cuda.grid(1)
        for j in range(len(b)):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            out[i, j % 3] = total

    assert "turns of the loop around it" in compare(
        function, (2, 32), random(64, 40), random(37, 40), random(64, 3)
    )


def test_every_point_meets_every_other():
    def function(x, out):
        i = cuda.grid(1)
        for j in range(len(x)):
            if j != i:
                out[i] += x[j, 1] / (x[i, 0] - x[j, 0]) / x[i, 1]

    assert "what all threads load" in compare(function, (9, 32), random(288, 2), random(288))


def test_random_kernels():
    tiled = []
    for seed in seeds(3):
        writer = ContractionWriter(seed)
        kernel, launch, args = writer.kernel(), writer.launch(), writer.arguments()
        said = compare(kernel, launch, *args, shared_bytes=writer.shared_bytes(), same=naming(writer.source))
        tiled.append(TILED in said)
    assert np.mean(tiled) >= 0.5
