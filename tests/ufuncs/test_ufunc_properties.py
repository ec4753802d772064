"""Random calls against NumPy: broadcasts, layouts, dtypes, places and `out`.

Each new kind of plan compiles a kernel, so the search is short. HEDDLE_TEST_PROGRAMS sets its length.
"""

import math
import os

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from heddle import cuda

search = settings(
    max_examples=int(os.environ.get("HEDDLE_TEST_PROGRAMS", "20")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

# NumPy's own, in its order, so that both choose the same loop.
LOOPS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "float16", "f4", "f8"]
DTYPES = st.sampled_from(["i1", "u1", "i2", "i4", ">i4", "i8", "f2", "f4", "f8"])
SIDES = st.sampled_from([1, 2, 3, 5, 16, 33, 0])

subtract = cuda.vectorize([f"{t}({t}, {t})" for t in LOOPS])(lambda a, b: a - b)
add = cuda.vectorize([f"{t}({t}, {t})" for t in LOOPS], identity=0)(lambda a, b: a + b)


@cuda.guvectorize(["(f8[:, :], f8[:, :], f8[:, :])"], "(m?,n),(n,p?)->(m?,p?)")
def matmul(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            out[i, j] = 0
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


class Operand:
    """A random view of two equal buffers: `expected` for NumPy, and `actual` on the host or the device."""

    def __init__(self, draw, shape, dtype):
        order = draw(st.permutations(range(len(shape))))
        steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
        start = draw(st.integers(0, 1))
        whole = [shape[axis] * abs(steps[axis]) for axis in order]
        values = np.random.default_rng(draw(st.integers(0, 9))).integers(0, 4, start + math.prod(whole))
        self.buffers = (
            values.astype(dtype),
            draw(st.sampled_from([cuda.to_device, np.array]))(values.astype(dtype)),
        )
        index = (*(slice(None, None, step) for step in steps), ...)
        self.expected, self.actual = (
            buffer[start:].reshape(whole).transpose(tuple(map(int, np.argsort(order))))[index]
            for buffer in self.buffers
        )

    def check(self):
        np.testing.assert_array_equal(np.asarray(self.buffers[1]), self.buffers[0])


def check_call(ours, theirs, inputs, **options):
    expected = theirs(*(each.expected for each in inputs), **options)
    actual = ours(*(each.actual for each in inputs), **options)
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)
    return expected


@search
@given(st.data(), st.lists(SIDES, max_size=3), DTYPES, DTYPES)
def test_ufunc(data, shape, first, second):
    def part():
        kept = shape[data.draw(st.integers(0, len(shape))) :]
        return [data.draw(st.sampled_from([length, length, 1])) for length in kept]

    a, b = Operand(data.draw, shape, first), Operand(data.draw, part(), second)
    if data.draw(st.booleans()):
        check_call(subtract, np.subtract, data.draw(st.permutations([a, b])))
        return
    dtype = np.result_type(first, second)
    out = (
        a
        if dtype == first and data.draw(st.booleans())
        else Operand(data.draw, shape, data.draw(st.sampled_from([dtype, "f8"])))
    )
    mask = Operand(data.draw, part(), "?") if data.draw(st.booleans()) else None
    np.subtract(a.expected, b.expected, out=out.expected, where=mask.expected if mask else True)
    assert subtract(a.actual, b.actual, out=out.actual, where=mask.actual if mask else True) is out.actual
    out.check()


@search
@given(
    st.data(),
    arrays.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=4),
    DTYPES,
)
def test_gufunc(data, shapes, dtype):
    inputs = [Operand(data.draw, *each) for each in zip(shapes.input_shapes, ["f8", dtype], strict=True)]
    expected = check_call(matmul, np.matmul, inputs)
    out = Operand(data.draw, shapes.result_shape, data.draw(st.sampled_from(["f8", "f4"])))
    out.expected[...] = expected
    matmul(*(each.actual for each in inputs), out.actual)
    out.check()


@search
@given(st.data(), st.lists(SIDES | st.just(300), min_size=1, max_size=3), DTYPES, st.booleans())
def test_reduction(data, shape, dtype, keepdims):
    shape = [min(length, 33) for length in shape[:-1]] + shape[-1:]
    axis = data.draw(
        st.none() | arrays.valid_tuple_axes(len(shape)) | st.integers(-len(shape), len(shape) - 1)
    )
    total = "f8" if "f" in dtype else data.draw(st.sampled_from(["i8", np.dtype(dtype).name]))
    inputs = [Operand(data.draw, data.draw(st.permutations(shape)), dtype)]
    check_call(add.reduce, np.add.reduce, inputs, axis=axis, keepdims=keepdims, dtype=total)
