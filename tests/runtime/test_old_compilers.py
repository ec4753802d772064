"""A C compiler that lacks the vector extensions which gangs are written in, as GCC 8 does."""

import pytest

from processes import assert_quiet, heddle_command, old_compiler_in, run

PROGRAM = """
@cuda.jit
def scale(a, x, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i] + i

x, y = np.arange(100, dtype=np.int16), np.ones(100, np.float32)
scale[4, 32](2.0, x, y)
assert y.tolist() == list(range(1, 301, 3))
"""


@pytest.fixture
def old_compiler(tmp_path):
    return old_compiler_in(tmp_path)


def test_kernels_run_as_lone_threads(old_compiler):
    check = "assert 'LANES' not in scale.inspect_source(scale.signatures[0])"
    assert_quiet(run(PROGRAM + check, **old_compiler))


def test_info_says_that_kernels_are_slower(old_compiler):
    result = run(heddle_command("info"), **old_compiler)
    assert_quiet(result)
    assert "compile and run, but without SIMD" in result.stdout
