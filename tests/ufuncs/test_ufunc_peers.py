"""Ufuncs among other libraries: pickling, `__array_ufunc__`, and other GPU arrays."""

import copy
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from heddle import cuda
from support import assert_same, counting

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "data" / "ufunc-format-1-python-3.11.pickle"


@cuda.vectorize(["f8(f8, f8)"])
def add(a, b):
    """pandas knows this name, and must not take it for its own."""
    return a + 2 * b


def make_ufuncs(scale):
    scaled = cuda.vectorize(["f4(f4, f4)"], identity="reorderable", target="cpu")(lambda a, b: scale * a * b)

    @cuda.guvectorize("(n)->()")
    def ends(a, out):
        out[0] = scaled(a[0], a[-1])

    return scaled, ends


def check_ufuncs(scaled, ends):
    assert (scaled.target, scaled.types, ends.signature) == ("cpu", ["ff->f"], "(n)->()")
    assert scaled.reduce(np.ones((2, 1), "f4"), None) == 3
    assert ends([2.0, 0.0, 5.0]) == 30


def test_pickling():
    assert pickle.loads(pickle.dumps(add)) is add is copy.deepcopy(add)
    check_ufuncs(*pickle.loads(pickle.dumps(make_ufuncs(3))))
    assert pickle.loads(pickle.dumps(cuda.reduce(lambda a, b: a + b)))([1.0, 2.0]) == 3


def test_stored_bytes_still_open():
    if sys.version_info[:2] == (3, 11):
        check_ufuncs(*pickle.loads(STORED.read_bytes()))
    else:
        with pytest.raises(pickle.UnpicklingError, match="another version of Python"):
            pickle.loads(STORED.read_bytes())


class Recorder:
    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        return type(self), ufunc(1.0, 1.0), method, len(inputs), kwargs


class Special(Recorder):
    pass


class Unwilling:
    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented


def test_overrides_are_asked_as_numpy_asks_them():
    out = np.zeros(1)
    assert add(Recorder(), Special(), out) == (Special, 3, "__call__", 2, {"out": (out,)})
    assert add(Unwilling(), Recorder(), dtype="f8") == (Recorder, 3, "__call__", 2, {"dtype": "f8"})
    assert add.reduce(Recorder(), 1) == (Recorder, 3, "reduce", 1, {"axis": 1})
    assert add.outer(1.0, Recorder())[2] == "outer"
    for refuser in (Unwilling(), type("Closed", (), {"__array_ufunc__": None})()):
        with pytest.raises(TypeError, match=f"__array_ufunc__ of {type(refuser).__name__} refused"):
            add(1.0, refuser)


def test_pandas_aligns_and_xarray_broadcasts_by_name():
    pandas, xarray = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    first, second = pandas.Series({"a": 1.0, "b": 2.0}), pandas.Series({"b": 10.0, "a": 20.0})
    assert add(first, second).to_dict() == {"a": 41, "b": 22}
    assert add(first.to_frame("x"), 1.0).to_dict() == {"x": {"a": 3, "b": 4}}
    result = add(xarray.DataArray([1.0, 2.0], dims="x"), xarray.DataArray([10.0], dims="y"))
    assert (result.dims, result.values.tolist()) == (("x", "y"), [[21], [22]])


@pytest.mark.gpu_only
def test_cupy_and_pytorch_mixed_on_streams_of_their_own():
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    x = counting(1000, 1000, dtype="f8")
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        a, b = cupy.asarray(x) * 3, torch.as_tensor(x, device="cuda")
        torch.cuda._sleep(50_000_000)
        b *= 2
        out = torch.zeros_like(b)
        assert isinstance(add(a, b, out=out), cuda.DeviceNDArray)
        assert_same(out.cpu(), 7 * x)
        assert_same(cupy.asarray(add(b.T, x)).get(), 2 * x.T + 2 * x)
        assert cuda.reduce(lambda a, b: a + b)(b.reshape(-1)) == 2 * x.sum()
    assert type(add(torch.ones(2), x[0, :2])) is np.ndarray
