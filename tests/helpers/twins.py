"""Hypothesis strategies for a NumPy array and its twin on the device, and the comparison of their results.

Each new dtype and layout compiles a kernel, so a search is short. HEDDLE_TEST_PROGRAMS sets its length.
"""

import os
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from heddle import cuda
from support import assert_same

DTYPES = st.sampled_from("f4 i4 ? u1 f8 i8 u8 i1 f2 c8 u2".split()).map(np.dtype)
SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5)
FULL_SHAPES = arrays.array_shapes(min_dims=1, max_dims=3, min_side=1, max_side=5)


def searching(usual):
    return settings(
        max_examples=int(os.environ.get("HEDDLE_TEST_PROGRAMS", usual)),
        deadline=None,
        derandomize=True,
        database=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def numbers(seed, shape, dtype, extreme=False):
    """Small whole numbers, whose sums are exact in any order; if `extreme`, with the type's limits too."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    made = np.array(random.integers(-3 * (dtype.kind in "ifc"), 4 - 2 * (dtype.kind == "b"), shape), dtype)
    if dtype.kind == "c":
        made += 1j * random.integers(-2, 3, shape)
    if extreme and dtype.kind in "iuf":
        limits = (
            [np.nan, np.inf, -np.inf, -0.0]
            if dtype.kind == "f"
            else [np.iinfo(dtype).min, np.iinfo(dtype).max]
        )
        made = np.where(random.random(shape) < 0.2, random.choice(np.array(limits, dtype), shape), made)
    return made


@st.composite
def twins(draw, shapes=SHAPES, dtypes=DTYPES, extreme=False):
    """Both may be transposed, and reversed with gaps."""
    shape, step = draw(shapes), draw(st.sampled_from([1, 1, -2]))
    order = draw(st.permutations(range(len(shape)))) if draw(st.booleans()) else range(len(shape))
    whole = numbers(
        draw(st.integers(0, 99)), [shape[axis] * abs(step) for axis in order], draw(dtypes), extreme
    )
    key = (*[slice(None, None, step)] * len(shape), ...)
    return tuple(each[key].transpose(*np.argsort(order).tolist()) for each in (whole, cuda.to_device(whole)))


def check(actual, expected, exact=True):
    assert isinstance(actual, cuda.DeviceNDArray)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if exact or expected.dtype.kind not in "fc":
        assert_same(actual, expected)
    else:
        tolerance = 8 * np.finfo(expected.dtype).eps
        np.testing.assert_allclose(actual.copy_to_host(), expected, tolerance, tolerance)


def agree(on_device, on_host, exact=True):
    """The two functions give equal results, or raise the same kind of error."""
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = on_host()
    except (TypeError, IndexError, ValueError, OverflowError) as error:
        with pytest.raises(
            tuple(k for k in (TypeError, IndexError, ValueError, OverflowError) if isinstance(error, k))
        ):
            np.asarray(on_device())
    else:
        check(on_device(), np.asarray(expected), exact)
