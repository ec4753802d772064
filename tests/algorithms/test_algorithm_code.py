"""What the algorithms' kernels for a GPU look like."""

import pytest

from processes import assert_quiet

PROGRAM = """
import math, operator, re
from heddle import _algorithms as algorithms

def scan(input, op):
    algorithms.inclusive_scan(input, out, 9, op)
    return open(os.environ["MOCK_IMAGE"]).read()

a, out = cuda.device_array(10, "f4"), cuda.device_array(10, "f4")
ptx = scan((lambda i, a: a[i] * a[i], 9, a), operator.add)
assert re.search(r"ld.global\\S*.v4", ptx) and "st.global.v4" in ptx and ".func" not in ptx
ptx = scan(a[1:], lambda a, b: math.log(math.exp(a) + math.exp(b)))
assert not re.search(r"ld.global\\S*.v[24]", ptx) and ptx.count("ex2.approx") <= 2
"""


@pytest.mark.needs_nvrtc
def test_aligned_iterators_get_wide_loads_and_a_large_operator_is_compiled_once(run_on_mock, tmp_path):
    """No NVRTC knows compute capability 9.1, so the mock driver is given PTX."""
    settings = dict(MOCK_GPUS=1, MOCK_ARCH=91, MOCK_MEMORY=1, MOCK_PINNED=1, MOCK_IMAGE=tmp_path / "ptx")
    assert_quiet(run_on_mock(PROGRAM, HEDDLE_CACHE_SIZE=0, **settings))
