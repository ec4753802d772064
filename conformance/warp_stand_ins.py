"""Makes `warp` the drop-in's module, with Warp's tests inside it, and stubs for what they import besides.

The copy of the tests lies in a package called `warp`, which calls `install` and so replaces itself.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from conformance.suites import PEER, WARP

_STUBBED = ("warp._src", "warp.examples")
_PUBLIC_TYPES = (
    "array matrix quaternion transformation vector Matrix Quaternion Transformation Vector".split()
)


class _Stub(ModuleType):
    """One of Warp's internals. A file may import any name from it, and a test that uses one fails."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return importlib.import_module(f"{self.__name__}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{self.__name__} is internal to Warp")


class _StubLoader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Stub(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _let_the_tests_through() -> None:
    """The drop-in's finder refuses them, and keeps itself ahead of any other finder. So it is wrapped."""
    from _heddle_dropin import _finder
    from _heddle_dropin.watch import is_within

    find_in_heddle = _finder.find_spec

    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if is_within(name, "warp.tests"):
            return PathFinder.find_spec(name, [str(WARP.tests.parent)] if name == "warp.tests" else path)
        if any(is_within(name, stubbed) for stubbed in _STUBBED):
            return ModuleSpec(name, _StubLoader(), is_package=True)  # type: ignore[arg-type]
        return find_in_heddle(name, path, target)

    vars(_finder)["find_spec"] = find_spec


def _provide_internals() -> None:
    """Files use these as they are imported, to choose which cases to register."""
    import numpy as np

    from heddle import warp as wp

    integers = (wp.int8, wp.uint8, wp.int16, wp.uint16, wp.int32, wp.uint32, wp.int64, wp.uint64)
    floats = (wp.float16, wp.bfloat16, wp.float32, wp.float64)
    from_numpy = [dtype for dtype in (wp.bool, *integers, *floats) if dtype is not wp.bfloat16]
    vars(importlib.import_module("warp._src.types")).update(
        {name: getattr(wp.types, name) for name in _PUBLIC_TYPES},
        Float=wp.Float,
        int_types=integers,
        float_types=floats,
        scalar_types=integers + floats,
        np_dtype_to_warp_type={key: dtype for dtype in from_numpy for key in (dtype, np.dtype(dtype))},
    )
    vars(importlib.import_module("warp._src.utils"))["check_p2p"] = wp.utils.check_iommu
    vars(importlib.import_module("warp._src.context.runtime.core"))["wp_is_mathdx_enabled"] = lambda: False
    vars(importlib.import_module("warp._src.context"))["_is_graph_capture_allocation_supported"] = bool

    @wp.struct
    class Sample:
        """test_struct.py wants any struct of another module, and takes this one from warp.fem."""

        index: int

    vars(wp.fem)["Sample"] = Sample


def _import_the_real_warp() -> None:
    search = sys.path[:]
    sys.path[:] = [folder for folder in search if folder != str(WARP.copy)]
    importlib.import_module("warp").__path__.insert(0, str(WARP.tests.parent))
    sys.path[:] = search


def install() -> None:
    del sys.modules["warp"]
    if os.environ.get(PEER):
        _import_the_real_warp()
        return
    from heddle import dropin

    dropin.install("warp")
    del os.environ["HEDDLE_DROP_IN"]  # a child must come through here too
    importlib.import_module("warp")
    _let_the_tests_through()
    _provide_internals()
