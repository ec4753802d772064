"""Results do not depend on the calling thread's floating-point mode, nor on the size of its stack."""

import platform
import textwrap

import pytest

from processes import assert_quiet, on_this_backend, unsanitized

# glibc's fenv_t on x86-64 has the x87 control word first, and the MXCSR last.
MODES = """
import contextlib, ctypes, math
libm = ctypes.CDLL("libm.so.6")
FLUSH_TO_ZERO, UPWARD, TRAP_INVALID = (0, 0x8040), (0x800, 0x4000), (1, 0x80)

def environment():
    libm.fegetenv(words := (ctypes.c_uint32 * 8)())
    return words

@contextlib.contextmanager
def mode(bits):
    usual, changed = environment(), environment()
    changed[0] ^= bits[0]
    changed[7] ^= bits[1]
    libm.fesetenv(changed)
    yield
    kept = environment()[7] >> 6 == changed[7] >> 6
    libm.fesetenv(usual)
    assert kept
"""
on_x86_glibc = pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="knows only that fenv_t"
)


@on_x86_glibc
def test_a_kernel_gives_the_same_bits_in_any_mode():
    """The first launch is in an odd mode, so that is when constants are folded and the pool starts."""
    program = """
        def function(out, x, scale):
            i = cuda.grid(1)
            for _ in range(50):
                out[0, i] = x[i] / np.float32(3)
            out[1, i] = np.float32(1e-30) * np.float32(1e-10)
            out[2, i] = np.float32(1) / np.float32(25)
            out[3, i] = scale
            out[4, i] = math.isnan((x[i] - x[i]) / (x[i] - x[i]))

        x = np.resize(np.array([1e-39, 1, 7, 11], "f4"), 1 << 15)
        f4 = np.float32
        rows = x / f4(3), f4(1e-30) * f4(1e-10), f4(1) / f4(25), 0.7, 1
        expected = np.array(np.broadcast_arrays(*rows), "f4")
        for bits in FLUSH_TO_ZERO, UPWARD, TRAP_INVALID:
            out, later = np.zeros_like(expected), np.zeros_like(expected)
            with mode(bits):
                kernel = cuda.jit("void(f4[:, :], f4[:], f4)")(function)
                kernel[128, 256](out, x, 0.7)
            kernel[128, 256](later, x, 0.7)
            assert out.tobytes() == later.tobytes() == expected.tobytes(), bits
    """
    assert_quiet(on_this_backend(MODES + textwrap.dedent(program), HEDDLE_THREADS=4, PYTHONWARNINGS="ignore"))


SMALLEST_STACK = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor

def on_smallest_stack(function):
    # From 3.12 on, Python itself needs more than its smallest stack to import a module.
    threading.stack_size({11: 32, 12: 64, 13: 64}.get(sys.version_info.minor, 128) << 10)
    return ThreadPoolExecutor(1).submit(function).result()
"""


def assert_runs_on_smallest_stack(program):
    text = SMALLEST_STACK + textwrap.dedent(program) + "\non_smallest_stack(main)"
    assert_quiet(on_this_backend(text, HEDDLE_CACHE_SIZE=0, PYTHONWARNINGS="ignore", PYTHONFAULTHANDLER=1))


needs_spare_stacks = pytest.mark.skipif(platform.python_version() == "3.14.0", reason="it forbids them")


@needs_spare_stacks
def test_deep_calls_and_large_frames_on_the_smallest_stack():
    assert_runs_on_smallest_stack("""
        real = np.float64
        exec("def f0(x): return x")
        exec("".join(f"def f{i + 1}(x): return f{i}(x) + 1\\n" for i in range(90)))
        length = 20 if cuda.get_current_device().is_gpu else 2000  # a GPU has a copy for every thread
        arrays = "".join(f"    a{i} = cuda.local.array({length}, real); a{i}[n] = {i}\\n" for i in range(24))
        total = " + ".join(f"a{i}[m]" for i in range(24))
        exec(f"def kernel(out, n, m):\\n{arrays}    out[cuda.grid(1)] = f90({total})")

        def main():
            for options in {}, {"opt": False}:
                out, compiled = np.zeros(4), cuda.jit(**options)(kernel)
                compiled[2, 2](out, length - 1, length - 1)
                assert (out == 90 + sum(range(24))).all()
            assert compiled.specialize(out, 1, 1).inspect_asm()
    """)


@needs_spare_stacks
@pytest.mark.needs_nvrtc
def test_nvrtc_on_the_smallest_stack():
    assert_runs_on_smallest_stack("""
        from heddle import core

        def kernel(a):
            a[0] = a[1] ** a[2]

        def main():
            assert ".entry" in cuda.compile_ptx(kernel, "void(f8[:])", cc=(9, 0))[0]
            source = 'extern "C" __global__ void mark(int *a) { *a = 1; }'
            assert core.Program(source, "c++", core.ProgramOptions(arch="sm_90")).compile("cubin").code
    """)


@needs_spare_stacks
def test_loops_over_arrays_on_the_smallest_stack():
    assert_runs_on_smallest_stack("""
        def main():
            x = np.arange(12.0).reshape(3, 4)
            on_device = cuda.to_device(x)
            assert (on_device.T[::-1].copy_to_host() == x.T[::-1]).all()
            (narrow := cuda.device_array((3, 4), "i2"))[:] = on_device
            assert (narrow.copy_to_host() == x).all()

            add = cuda.vectorize(lambda a, b: a + b)
            assert (add(x, x[::-1]) == x + x[::-1]).all() and (add.outer(x, x) == np.add.outer(x, x)).all()
            assert add.reduce(x.ravel()) == 66

            @cuda.guvectorize("(n)->(n)")
            def flip(a, out):
                for i in range(len(a)):
                    out[i] = a[-1 - i]

            assert (flip(x) == x[:, ::-1]).all()
    """)


@needs_spare_stacks
def test_warp_on_the_smallest_stack():
    assert_runs_on_smallest_stack("""
        from heddle import warp as wp

        @wp.kernel
        def lengths(out: wp.array(dtype=float)):
            out[wp.tid()] = wp.length(wp.vec2(3.0, 4.0))

        def main():
            wp.launch(lengths, 2, [out := wp.zeros(2)])
            assert out.numpy().tolist() == [5, 5]
    """)


@pytest.mark.parametrize("kibibytes", [512, 2048])
@unsanitized  # greenlet copies stacks, which AddressSanitizer takes for an overrun
def test_greenlets_may_switch_during_a_compilation(kibibytes):
    pytest.importorskip("greenlet")
    program = f"""
        import threading, greenlet
        from concurrent.futures import ThreadPoolExecutor
        from heddle.cuda.extending import overload

        def successor(x):
            pass

        @overload(successor)
        def choose(x):
            greenlet.getcurrent().parent.switch()
            return lambda x: x + 1

        @cuda.jit
        def advance(a):
            a[0] = successor(a[0])

        def main():
            a = cuda.to_device(np.zeros(1))
            task = greenlet.greenlet(lambda: advance[1, 1](a))
            task.switch()
            assert not task.dead
            while not task.dead:
                task.switch()
            return a[0]

        threading.stack_size({kibibytes} << 10)
        assert ThreadPoolExecutor(1).submit(main).result() == 1
    """
    assert_quiet(on_this_backend(program, PYTHONWARNINGS="ignore"))
