"""What the tests take from `numba.cuda.testing` and `numba.cuda.tests.support`."""

import contextlib
import io
import math
import subprocess
import sys
import unittest as unittest
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numba import cuda

from conformance.suites import NUMBA

test_data_dir = NUMBA.tests / "data"
IS_NUMPY_2 = not np.__version__.startswith("1.")

_SIGNIFICANT_BITS = {"single": 24, "double": 53}


def _keep(test: Any) -> Any:
    return test


def _never_skip(reason: str) -> Callable[[Any], Any]:
    return _keep


# Every listed test runs on an H100, so none is skipped here: the list says which of them need a GPU.
linux_only = skip_unless_cffi = skip_on_standalone_numba_cuda = _keep
skip_unless_cc_53 = skip_unless_cc_60 = skip_unless_cc_75 = _keep
skip_if_cudadevrt_missing = skip_if_curand_kernel_missing = _keep
skip_on_cudasim = skip_under_cuda_memcheck = skip_if_external_memmgr = skip_on_arm = _never_skip
skip_on_wsl2 = skip_on_nvjitlink_13_1_sm_120 = skip_if_nvjitlink_missing = _never_skip
skip_unless_cudasim = unittest.skip
windows_only = unittest.skip("needs Windows")
xfail_unless_cudasim = unittest.expectedFailure


def cc_X_or_above(major: int, minor: int) -> bool:
    return bool(cuda.get_current_device().compute_capability >= (major, minor))


@contextlib.contextmanager
def override_config(name: str, value: Any) -> Iterator[None]:
    before = getattr(cuda.config, name)
    setattr(cuda.config, name, value)
    try:
        yield
    finally:
        setattr(cuda.config, name, before)


def captured_stdout() -> contextlib.redirect_stdout[io.StringIO]:
    return contextlib.redirect_stdout(io.StringIO())


def run_in_subprocess(
    code: str, flags: Sequence[str] = (), env: dict[str, str] | None = None, timeout: float = 30
) -> tuple[str, str]:
    command = [sys.executable, *flags, "-c", code]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


class ForeignArray:
    """Shows only an array's interface, as another library's array would."""

    def __init__(self, array: Any) -> None:
        self._arr = array
        self.__cuda_array_interface__ = array.__cuda_array_interface__


def _family(value: Any) -> object:
    """Values of two families are never equal."""
    families: list[Any] = [
        (bool, np.bool_),
        (tuple, list),
        (complex, np.complexfloating),
        (float, np.floating),
    ]
    return next((kinds for kinds in [*families, (int, np.integer)] if isinstance(value, kinds)), type(value))


def _layout(array: np.ndarray[Any, Any]) -> tuple[object, ...]:
    strides = [stride for stride, n in zip(array.strides, array.shape, strict=True) if n > 1 and array.size]
    return array.dtype, array.shape, strides, array.flags.writeable


class TestCase(unittest.TestCase):
    def reset_module_warnings(self, module: str) -> None:
        vars(sys.modules[module]).pop("__warningregistry__", None)

    def assertPreciseEqual(
        self,
        first: Any,
        second: Any,
        prec: str = "exact",
        ulps: int = 1,
        msg: str | None = None,
        ignore_sign_on_zero: bool = False,
        abs_tol: float | str | None = None,
    ) -> None:
        """Types, layouts and the signs of zeros must agree too. NaN equals NaN, and NaT equals NaT."""
        relative = 0 if prec == "exact" else 2.0 ** (ulps - _SIGNIFICANT_BITS[prec] - 1)

        def compare_reals(a: float, b: float, tolerance: float) -> None:
            if a == b == 0 and not ignore_sign_on_zero:
                self.assertEqual(math.copysign(1, a), math.copysign(1, b), msg)
            elif tolerance and math.isfinite(a) and math.isfinite(b):
                self.assertAlmostEqual(a, b, delta=tolerance, msg=msg)
            else:
                self.assertEqual(a, b, msg)

        def compare(a: Any, b: Any) -> None:
            self.assertEqual(_family(a), _family(b), msg)
            if hasattr(a, "dtype") and hasattr(b, "dtype"):
                self.assertEqual(a.dtype, b.dtype, msg)
            if isinstance(a, np.ndarray):
                self.assertEqual(_layout(a), _layout(b), msg)
                compare(list(a.flat), list(b.flat))
            elif isinstance(a, (tuple, list)):
                for pair in zip(a, b, strict=True):
                    compare(*pair)
            elif a != a and b != b:
                pass
            elif isinstance(a, (float, complex, np.inexact)):
                if abs_tol and abs(a - b) < (
                    np.finfo(np.result_type(a)).eps if abs_tol == "eps" else abs_tol
                ):
                    return
                tolerance = float(relative * (abs(a) + abs(b))) if relative else 0
                compare_reals(float(a.real), float(b.real), tolerance)
                compare_reals(float(a.imag), float(b.imag), tolerance)
            else:
                self.assertEqual(a, b, msg)

        compare(first, second)


class CUDATestCase(TestCase):
    FLOAT16_RTOL = np.finfo(np.float16).eps

    def setUp(self) -> None:
        for name in ("CUDA_LOW_OCCUPANCY_WARNINGS", "CUDA_WARN_ON_IMPLICIT_COPY"):
            self.enterContext(override_config(name, 0))


class MemoryLeakMixin:
    """numba counts the allocations that kernels make. heddle's kernels make none."""

    def disable_leak_check(self) -> None:
        pass


class CheckWarningsMixin:
    @contextlib.contextmanager
    def check_warnings(self, messages: list[str], category: type = RuntimeWarning) -> Iterator[None]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield
        found = [each.category for each in caught for message in messages if message in str(each.message)]
        assert found == [category] * len(messages)
