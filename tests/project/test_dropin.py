"""The drop-in, each case in a Python of its own whose site-packages holds only what the case needs."""

import importlib.util
import os
import shutil
import subprocess
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest

import heddle

SOURCE = Path(__file__).parents[2] / "python"
needs_numba = pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs numba")

KERNEL = """
import numpy as np
from numba import cuda, float32, njit, void

@njit
def double(x):
    return 2 * x

@cuda.jit(void(float32[:]))
def kernel(a):
    a[cuda.grid(1)] = double(a[cuda.grid(1)])

def work(n):
    a = np.arange(n, dtype=np.float32)
    kernel[1, n](a)
    return cuda.__name__, a.tolist()
"""

# As numba-cuda's does, this finder goes first and hands each name to all the finders, itself among them.
GREEDY_FINDER = """
import sys

class Greedy:
    def find_spec(self, name, path, target=None):
        if "numba.cuda" in name:
            return next(filter(None, (f.find_spec(name, path, target) for f in sys.meta_path)), None)

sys.meta_path.insert(0, Greedy())
"""


class Python:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "env", symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "env"}))
        self.link("numpy")
        self.link("_heddle_dropin")
        # An editable installation keeps the extension apart from the source.
        (self.site / "heddle").mkdir()
        for path in {*Path(heddle.__file__).parent.iterdir(), Path(heddle._core.__file__)}:
            if not (link := self.site / "heddle" / path.name).exists():
                link.symlink_to(path)
        shutil.copy(SOURCE / "heddle.pth", self.site)

    def link(self, *packages):
        for package in packages:
            folder = Path(importlib.util.find_spec(package).origin).parent
            for path in (folder, folder.with_name(f"{package}.libs")):
                (self.site / path.name).symlink_to(path)

    def write(self, path, text=""):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(textwrap.dedent(text))

    def start(self, *arguments, **variables):
        inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "HEDDLE_DROP_IN")}
        command = [self.folder / "env/bin/python", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=inherited | variables, capture_output=True, text=True
        )

    def output(self, *arguments, **variables):
        result = self.start(*arguments, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def dropped_in(self, code):
        return self.output("-c", textwrap.dedent(code), HEDDLE_DROP_IN="1")


@pytest.fixture
def python(tmp_path):
    return Python(tmp_path)


@pytest.mark.parametrize("variables", [{}, {"HEDDLE_DROP_IN": "0"}, {"HEDDLE_DROP_IN": ""}])
def test_the_hook_does_nothing_unless_asked(python, variables):
    code = "import sys; print([name for name in sys.modules if 'heddle' in name]); import heddle, numba"
    result = python.start("-c", code, **variables)
    assert result.stdout.strip() == "[]"
    assert "No module named 'numba'" in result.stderr


def test_a_value_that_means_nothing_is_reported(python):
    assert "must be 0 or 1, not 'yes'" in python.start("-c", "pass", HEDDLE_DROP_IN="yes").stderr


def test_numpy_is_not_imported_before_the_program_starts(python):
    assert python.dropped_in("import sys; print('numpy' in sys.modules)") == "False"


@pytest.mark.parametrize("packages", [(), pytest.param(("numba", "llvmlite"), marks=needs_numba)])
def test_a_numba_program_runs_unchanged(python, packages):
    python.link(*packages)
    output = python.dropped_in(KERNEL + "import numba; print(work(3), double(4), numba.__name__)")
    assert output == f"('heddle.cuda', [0.0, 2.0, 4.0]) 8 {'numba' if packages else 'heddle._numba'}"


@pytest.mark.parametrize(
    "first", ["import heddle", "import numba", "import numba.cuda.types", "from numba.cuda import jit"]
)
def test_both_names_give_one_module_in_any_order(python, first):
    python.dropped_in(f"""
        {first}
        import numba.cuda, numba.cuda._jit, heddle.cuda._jit
        assert numba.cuda is heddle.cuda and numba.cuda._jit is heddle.cuda._jit
        assert heddle.cuda.__spec__.name == "heddle.cuda"
    """)


def test_names_import_from_where_numba_defines_them(python):
    python.dropped_in("""
        from numba import cuda
        from numba.cuda.decorators import jit
        from numba.cuda.intrinsics import grid
        from numba.cuda.stubs import threadIdx
        assert (jit, grid, threadIdx) == (cuda.jit, cuda.grid, cuda.threadIdx)
        assert cuda.cudadrv.nvvm.is_available()
        assert cuda.cudadrv.nvvm.NvvmSupportError is cuda.cudadrv.error.NvvmSupportError
    """)


@pytest.mark.parametrize("pth", ["_before.pth", "later.pth"])
def test_numba_cuda_beside_it_is_never_reached(python, pth):
    python.write(python.site / "greedy.py", GREEDY_FINDER)
    python.write(python.site / pth, "import greedy")
    python.write(python.site / "numba/__init__.py")
    python.write(python.site / "numba/cuda/__init__.py", "raise SystemExit('the real one')")
    python.write(python.site / "numba/cuda/nvvmutils.py", "raise SystemExit('the real one')")
    output = python.dropped_in("""
        from numba import cuda
        try:
            import numba.cuda.nvvmutils
        except ModuleNotFoundError as error:
            print(cuda.__name__, error.name)
    """)
    assert output == "heddle.cuda numba.cuda.nvvmutils"


@pytest.mark.parametrize("beside", [False, True], ids=["alone", "beside cuda-core"])
def test_cuda_core_is_redirected_and_its_neighbours_are_not(python, beside):
    if beside:
        python.write(python.site / "cuda/core/__init__.py", "raise SystemExit('the real one')")
        python.write(python.site / "cuda/bindings/__init__.py")
        python.write(python.site / "_early.pth", "import cuda")  # as cuda-bindings does
    output = python.dropped_in("""
        import importlib.util, cuda.core, heddle.core
        from cuda.core.experimental import Device
        from cuda.core.experimental.utils import StridedMemoryView
        assert cuda.core is heddle.core and StridedMemoryView is cuda.core.utils.StridedMemoryView
        print(Device is heddle.core.Device, bool(importlib.util.find_spec("cuda.bindings")))
    """)
    assert output == f"True {beside}"


def test_warp_is_redirected_and_touches_no_device_until_it_is_used(python):
    python.write(python.site / "warp/__init__.py", "raise SystemExit('the real one')")
    output = python.dropped_in("""
        import os, warp, warp.render, heddle.warp
        from warp.utils import check_iommu
        os.environ["HEDDLE_BACKEND"] = "none such"  # so that choosing a backend would raise
        warp.kernel(lambda a: None), warp.array[warp.vec3], warp.build.clear_kernel_cache()
        print(warp is heddle.warp, check_iommu(), warp.zeros(2, device="cpu"))
    """)
    assert output == "True True [0. 0.]"


def test_the_stand_in(python):
    python.write("numba/notes.txt")  # a mere folder is no installation
    python.dropped_in("""
        import pickle, warnings
        import numba as nb, numpy as np, heddle
        from numba.core.errors import NumbaPerformanceWarning, TypingError
        from numba.core.types import int32
        from numba.extending import register_jitable
        from numba.np.numpy_support import as_dtype

        assert nb.cuda is heddle.cuda and TypingError is heddle.errors.TypingError
        assert nb.from_dtype(np.int32) is int32 is nb.int32 and as_dtype(int32) == np.int32
        assert not hasattr(nb, "stencil")

        @nb.njit(nb.int64(nb.int64), parallel=True)
        def total(n):
            return sum(nb.prange(n))

        with warnings.catch_warnings(record=True) as caught:
            assert total(4) == total(4) == total.py_func(4) == 6
        assert len(caught) == 1 and "plain Python" in str(caught[0].message)
        assert pickle.loads(pickle.dumps(total)).py_func(4) == 6
        assert nb.typeof(1.5) is nb.float64 and nb.extending.overload is heddle.cuda.extending.overload
        assert register_jitable(abs) is register_jitable(inline="always")(abs) is abs
    """)
    assert "install numba" in python.start("-c", "import numba.typed", HEDDLE_DROP_IN="1").stderr


@pytest.mark.parametrize("hook", [True, False], ids=["installed", "checkout"])
def test_heddle_run_reaches_spawned_workers(python, hook):
    if not hook:
        (python.site / "heddle.pth").unlink()
    python.write(python.site / "sitecustomize.py", "import sys; sys.customized = True")
    python.write(
        "program.py",
        KERNEL
        + textwrap.dedent("""
        if __name__ == "__main__":
            import multiprocessing, sys
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(sys.argv, sys.customized, pool.apply(work, (2,)))
        """),
    )
    output = python.output("-m", "heddle", "run", "program.py", "-h", PYTHONPATH=str(python.site))
    assert output == "['program.py', '-h'] True ('heddle.cuda', [0.0, 2.0])"


def test_heddle_run_takes_a_module_and_returns_its_status(python):
    python.write("tool.py", "from numba import cuda; print(__name__, cuda.__name__); raise SystemExit(7)")
    result = python.start("-m", "heddle", "run", "-m", "tool")
    assert (result.returncode, result.stdout) == (7, "__main__ heddle.cuda\n")


@pytest.mark.parametrize(("arguments", "status"), [([], 2), (["run"], 2), (["walk", "x"], 2), (["-h"], 0)])
def test_usage(python, arguments, status):
    result = python.start("-m", "heddle", *arguments)
    assert result.returncode == status
    assert "usage: heddle run" in (result.stderr if status else result.stdout)


def test_install_from_a_program(python):
    python.write(python.site / "numba/__init__.py")
    python.write(python.site / "numba/cuda.py")
    start = "import numba; from heddle import dropin; assert not dropin.is_installed(); "
    code = start + "dropin.install(); dropin.install(); from numba import cuda; print(cuda.__name__)"
    assert python.output("-c", code) == "heddle.cuda"
    late = python.start("-c", start + "import numba.cuda; dropin.install()")
    assert "the real numba.cuda is already imported" in late.stderr


def test_a_program_imports_only_the_front_that_it_uses(python):
    code = """
        import sys, heddle
        print([name for name in sys.modules if name.startswith(("numpy", "heddle.", "_heddle"))])
        from heddle.core import Device, StridedMemoryView
        print([name for name in ("heddle.cuda", "heddle.types", "heddle.errors") if name in sys.modules])
        from heddle import *
        print(cuda.__name__, errors.__name__, f4[:], "uint8" in dir(heddle), heddle.core.utils.__name__)
    """
    expected = ["[]", "[]", "heddle.cuda heddle.errors array(float32, 1d, A) True heddle.core.utils"]
    assert python.output("-c", textwrap.dedent(code)).splitlines() == expected
