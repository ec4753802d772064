"""The reductions, running totals and sorts of device arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from heddle import cuda
from heddle.errors import CaptureError
from twins import FULL_SHAPES, agree, check, numbers, searching, twins


def one_axis(a):
    return st.none() | st.integers(-a.ndim, a.ndim - 1) if a.ndim else st.none()


@searching(7)
@given(st.sampled_from("sum min max any all mean std var prod".split()), st.booleans(), st.data())
def test_reductions(name, keepdims, data):
    a, d = data.draw(twins(extreme=name in ("min", "max")))
    if name == "prod" and a.dtype.kind in "fc":
        a, d = (each[(*[slice(2)] * a.ndim, ...)] for each in (a, d))
    options = {"axis": data.draw(one_axis(a) | arrays.valid_tuple_axes(a.ndim)), "keepdims": keepdims}
    if data.draw(st.integers(0, 3)) == 3:
        options["where"] = numbers(1, a.shape[-1:], bool)
    if name in ("min", "max", "sum") and data.draw(st.booleans()):
        options["initial"] = 1
    agree(lambda: getattr(d, name)(**options), lambda: getattr(a, name)(**options), exact=False)


@searching(3)
@given(st.sampled_from(["argmin", "argmax"]), twins(extreme=True), st.booleans(), st.data())
def test_positions_of_extrema(name, pair, keepdims, data):
    (a, d), axis = pair, data.draw(one_axis(pair[0]))
    agree(
        lambda: getattr(d, name)(axis, keepdims=keepdims), lambda: getattr(a, name)(axis, keepdims=keepdims)
    )


@searching(3)
@given(twins(), st.data())
def test_cumsum(pair, data):
    (a, d), axis = pair, data.draw(one_axis(pair[0]))
    agree(lambda: d.cumsum(axis), lambda: a.cumsum(axis))


@searching(3)
@given(twins(FULL_SHAPES, st.just("f4"), extreme=True), st.data())
def test_sorts(pair, data):
    (a, d), axis = pair, data.draw(one_axis(pair[0]))
    check(d.argsort(axis), a.argsort(axis, kind="stable"))
    d.sort(axis or 0)
    check(d, np.sort(a, axis or 0, kind="stable"))


def test_long_arrays():
    a = numbers(0, 100_003, "f4")
    a[[70_000, 90_000]] = 5
    d = cuda.to_device(a)
    for name in ("sum", "argmax", "cumsum", "std"):
        check(getattr(d, name)(), np.asarray(getattr(a, name)()), exact=name != "std")


def test_long_columns():
    a = numbers(0, (2100, 3), "f4")
    d = cuda.to_device(a)
    check(d.cumsum(0), a.cumsum(0))
    check(d.argmin(0), a.argmin(0))


def test_small_floats_add_up_in_float32():
    assert cuda.ones(5000, "f2").cumsum()[-1] == 5000


def test_out_and_bad_arguments():
    d, out = cuda.to_device(np.ones((2, 3), "f4")), cuda.device_array(3, "f4")
    assert d.sum(0, out=out) is out and out[0] == 2
    with pytest.raises(ValueError, match=r"`out` has the shape \(3,\), but the result has \(2,\)"):
        d.sum(1, out=out)
    with pytest.raises(np.exceptions.AxisError):
        d.mean(2)
    with pytest.raises(ValueError, match="argmin of an empty sequence"):
        d[:0].argmin()
    with pytest.raises(TypeError, match="order records by a field"):
        cuda.device_array(3, "i4,i4").sort()


def test_all_that_needs_no_size_is_captured():
    def step(a, picks):
        b = (a - a.mean()).cumsum()[picks]
        b[b < 0] = 0
        b[picks] = b[b.argsort()] / a.std() + a[a.argmax()]
        return b

    d, picks = cuda.zeros(100, "f4"), np.arange(100)[::-1] // 2
    on_device = cuda.to_device(picks)
    with cuda.capture() as graph:
        result = step(d, on_device)
        with pytest.raises(CaptureError):
            d[d < 0]
    for seed in range(2):
        d[:] = numbers(seed, 100, "f4")
        graph.launch()
        np.testing.assert_allclose(result.copy_to_host(), step(d.copy_to_host(), picks), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("order", "CFAK")
def test_flatten(order):
    host = np.arange(24).reshape(2, 3, 4)
    for axes in ((0, 1, 2), (2, 1, 0), (1, 2, 0)):
        assert (
            cuda.to_device(host).transpose(axes).flatten(order).tolist()
            == host.transpose(axes).flatten(order).tolist()
        )
    assert cuda.to_device(3).flatten(order).tolist() == [3]
