"""Provides the modules that numba-cuda's tests import and that are no part of its API.

They are the tests' helpers, and internals that a file imports for tests which are not listed.
"""

import importlib
import importlib.util
import os
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from conformance.suites import NUMBA, PEER


def _provide(name: str, **members: Any) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __path__=[])
    return module


def _from_the_wheel(name: str) -> ModuleType:
    return importlib.import_module(f"{NUMBA.copy.name}.{name}")


def _provide_cffi() -> None:
    """Kernels only name `ffi.from_buffer`, and never run cffi's code. Some GPU machines lack it."""

    class FFI:
        def from_buffer(self, array: Any) -> Any:
            raise NotImplementedError("cffi is not installed")

    FFI.from_buffer.__module__ = "cffi.api"
    _provide("cffi", FFI=FFI)


def _vector_table() -> dict[str, SimpleNamespace]:
    from heddle import types

    names = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)] + ["float32", "float64"]
    vectors = [getattr(types, f"{name}x{count}") for name in names for count in range(1, 5)]
    return {
        v.name: SimpleNamespace(
            name=v.name, base_type=v.base_type, num_elements=v.num_elements, user_facing_object=v
        )
        for v in vectors
    }


def _provide_internals() -> None:
    from heddle import cuda, types
    from heddle.cuda import cudadrv
    from heddle.cuda.cudadrv import driver

    _provide("numba.cuda.core.callconv", CUDACallConv=None)
    _provide("numba.cuda.launchconfig")
    _provide("numba.cuda.cudadrv.nvrtc", find_closest_arch=lambda capability: capability)
    _provide("numba.cuda.typing.templates", signature=lambda result, *args: types.Signature(result, args))
    _provide("numba.cuda.vector_types", vector_types=_vector_table())
    # The real one builds a type in LLVM IR as it is imported.
    _provide(
        f"{NUMBA.copy.name}.cudapy.extensions_usecases",
        struct_model_type=types.Type("TestStructModelType"),
        MyStruct=type("MyStruct", (), {}),
    )
    vars(cuda)["launchconfig"] = sys.modules["numba.cuda.launchconfig"]
    vars(cudadrv)["nvrtc"] = sys.modules["numba.cuda.cudadrv.nvrtc"]
    vars(driver).setdefault("_have_nvjitlink", lambda: True)  # only a test that is not listed depends on it


def install() -> None:
    import numpy as np

    if os.environ.get(PEER):
        vars(np).setdefault("row_stack", np.vstack)  # numba-cuda needs it, and NumPy 2.5 dropped it
        sys.modules["numba.cuda.testing"] = importlib.import_module("conformance.numba_helpers")
        return
    if not importlib.util.find_spec("cffi"):
        importlib.import_module("numba.core.typing.cffi_utils")  # numba must not take ours for the real one
        _provide_cffi()
    importlib.import_module("numba.cuda")
    _provide_internals()
    helpers = importlib.import_module("conformance.numba_helpers")
    sys.modules["numba.cuda.testing"] = sys.modules["numba.cuda.tests.support"] = helpers
    sys.modules["numba.cuda.libdevicefuncs"] = _from_the_wheel("libdevicefuncs")
    for name in ("cudapy", "cudapy.complex_usecases", "cudapy.enum_usecases"):
        sys.modules[f"numba.cuda.tests.{name}"] = _from_the_wheel(name)
