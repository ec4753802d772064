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
from _heddle_dropin import fronts
from heddle import dropin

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

# Prints the fronts that it gets from heddle, and has a child process do so too.
WHICH = """
import cuda.core, numba.cuda, subprocess, sys, warp

names = [module.__name__ for module in (numba.cuda, cuda.core, warp)]
print([name.removeprefix("heddle.") for name in names if name.startswith("heddle.")], flush=True)
if len(sys.argv) == 1:
    subprocess.run([sys.executable, "program.py", "child"], check=True)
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

    def install_real_packages(self):
        """Empty ones, which are enough to tell whose module a program got."""
        for package in ("numba", "numba/cuda", "numba_cuda", "numba_cuda/numba", "cuda/core", "warp"):
            self.write(self.site / package / "__init__.py")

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


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("", "0"),
        ("all", "1"),
        ("warp,numba,cuda.core,cuda.compute", "1"),
        *((word, "cuda.compute") for word in ("compute", "cuda-cccl")),
        ("numba,1", "1"),
        *((word, "numba") for word in ("Numba", "numba.cuda", "numba-cuda", "numba_cuda", " numba, numba,")),
        *((word, "cuda.core") for word in ("cuda-core", "cuda_core", "core", "cuda.core.experimental")),
        ("warp-lang numba", "numba,warp"),
    ],
)
def test_spellings(text, meaning):
    assert fronts.spell(fronts.parse(text, "it")) == meaning


@pytest.mark.parametrize("wrong", ["yes", "cuda", "numba;warp"])
def test_a_wrong_name_never_gives_the_real_package(python, wrong):
    python.install_real_packages()
    names = "numba, cuda.core, cuda.compute, warp"
    message = f"takes 0, 1 or a list of fronts ({names}), and {wrong!r} is none of these\n"
    result = python.start("-c", "print('started'); import warp", HEDDLE_DROP_IN=f"numba,{wrong}")
    assert (result.returncode, result.stdout) == (1, "started\n")
    assert result.stderr.startswith(f"heddle: HEDDLE_DROP_IN {message}") and result.stderr.endswith(message)

    result = python.start("-m", "heddle", "run", "-c", "pass", HEDDLE_DROP_IN=wrong)
    assert (result.returncode, result.stderr) == (2, f"heddle: HEDDLE_DROP_IN {message}")
    result = python.start("-m", "heddle", "run", "--drop-in", wrong, "-c", "pass")
    assert (result.returncode, result.stderr) == (2, f"heddle: --drop-in {message}")
    with pytest.raises(ValueError, match="is none of these"):
        dropin.install(wrong)


@pytest.mark.parametrize(
    ("start", "variable", "replaced"),
    [
        ([], "numba", ["cuda"]),
        ([], "warp,cuda.core", ["core", "warp"]),
        (["-m", "heddle", "run"], "0", ["cuda", "core", "warp"]),
        (["-m", "heddle", "run"], "cuda.core", ["core"]),
        (["-m", "heddle", "run", "--drop-in=warp"], "1", ["warp"]),
        (["-m", "heddle", "run", "--drop-in=0"], "1", []),
        (["-m", "heddle", "profile", "--drop-in", "numba", "--drop-in=warp"], "", ["cuda", "warp"]),
    ],
)
def test_only_the_chosen_fronts_are_replaced_in_children_too(python, start, variable, replaced):
    python.install_real_packages()
    python.write("program.py", WHICH)
    assert python.output(*start, "program.py", HEDDLE_DROP_IN=variable).splitlines() == [str(replaced)] * 2


@pytest.mark.parametrize("hook", [True, False], ids=["installed", "checkout"])
def test_install_adds_fronts(python, hook):
    if not hook:
        (python.site / "heddle.pth").unlink()
    python.install_real_packages()
    python.write("program.py", WHICH)
    code = """
        import cuda.core, runpy
        from heddle import dropin

        dropin.install("numba")
        assert dropin.is_installed() and dropin.is_installed("numba") and not dropin.is_installed("warp")
        try:
            dropin.install()
        except RuntimeError as error:
            print(str(error).partition(",")[0])
        assert not dropin.is_installed("warp")
        dropin.install(["warp"])
        runpy.run_path("program.py")
    """
    expected = ["the real cuda.core is already imported", "['cuda', 'warp']", "['cuda', 'warp']"]
    assert python.output("-u", "-c", textwrap.dedent(code)).splitlines() == expected


def test_cuda_compute_is_redirected_only_if_it_is_chosen(python):
    python.write(python.site / "cuda/compute/__init__.py")
    python.write(python.site / "cuda/cccl/__init__.py")
    code = "import cuda.cccl, cuda.compute; print(cuda.cccl.__name__, cuda.compute.__name__)"
    assert python.output("-c", code, HEDDLE_DROP_IN="numba,warp") == "cuda.cccl cuda.compute"
    parts = "; from cuda.compute.iterators import ZipIterator; assert ZipIterator is cuda.compute.ZipIterator"
    assert python.output("-c", code + parts, HEDDLE_DROP_IN="compute") == "cuda.cccl heddle.compute"


def test_a_front_that_is_off_gets_no_stand_in(python):
    code = "from importlib.util import find_spec; print(find_spec('numba'), find_spec('cuda'))"
    assert python.output("-c", code, HEDDLE_DROP_IN="warp") == "None None"


@pytest.mark.parametrize(
    ("statement", "error", "package", "rest"),
    [
        ("import numba.cuda.cudadecl", "ModuleNotFoundError", "numba-cuda", "cuda.compute,warp"),
        ("from numba.cuda import descriptor", "ImportError", "numba-cuda", "cuda.compute,warp"),
        ("from numba.cuda.extending import register_model", "ImportError", "numba-cuda", "cuda.compute,warp"),
        (
            "from numba import cuda; cuda.cudadrv.nvvm.NVVM",
            "AttributeError",
            "numba-cuda",
            "cuda.compute,warp",
        ),
        ("import numba_cuda.numba.cuda", "ModuleNotFoundError", "numba-cuda", "cuda.compute,warp"),
        (
            "from cuda.core._utils.cuda_utils import driver",
            "ImportError",
            "cuda-core",
            "numba,cuda.compute,warp",
        ),
        ("import cuda.compute._bindings", "ModuleNotFoundError", "cuda-cccl", "numba,warp"),
        ("import warp._src.thirdparty", "ModuleNotFoundError", "warp-lang", "numba,cuda.core,cuda.compute"),
        ("import warp; warp._src", "AttributeError", "warp-lang", "numba,cuda.core,cuda.compute"),
    ],
)
def test_a_library_that_needs_internals_is_told_the_remedy(python, statement, error, package, rest):
    python.install_real_packages()
    python.write("curious.py", statement)
    *_, problem, remedy, _ = python.start("-c", "import curious", HEDDLE_DROP_IN="1").stderr.splitlines()
    assert problem.startswith(error)
    assert f"curious needs the real {package}" in remedy and f"HEDDLE_DROP_IN={rest}," in remedy


def test_a_library_can_still_ask_what_there_is(python):
    python.dropped_in("""
        import cuda.core, warp
        from numba.cuda import cudadrv
        from numba.cuda.cudadrv.devicearray import *
        assert not any(hasattr(module, "none_such") for module in (cuda.core, warp, cudadrv.driver))
        assert getattr(cudadrv, "none_such", None) is None
    """)


def test_nvmath_device_does_without_numba_cuda(python):
    python.install_real_packages()
    python.write("nvmath/device/common.py", "import numba_cuda; _HAS_NUMBA = True")
    python.write("nvmath/device/__init__.py", "from .common import _HAS_NUMBA; print(_HAS_NUMBA)")
    assert python.output("-c", "import nvmath.device", HEDDLE_DROP_IN="warp") == "True"
    result = python.start("-c", "import nvmath.device", HEDDLE_DROP_IN="numba")
    assert result.stdout == "False\n" and "kernels cannot call nvmath.device" in result.stderr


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


@pytest.mark.parametrize(
    ("arguments", "status"),
    [([], 2), (["run"], 2), (["run", "--drop-in", "numba"], 2), (["walk", "x"], 2), (["-h"], 0)],
)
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
