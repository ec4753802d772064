"""Kernels on the CPU under gdb."""

import os
import shutil
import subprocess
import sys

import pytest

from processes import LAUNCH, assert_quiet, run, unsanitized

PROGRAM = """\
import numpy as np
from heddle import cuda

@cuda.jit({options})
def kernel(a):
    a[0] += 1
    a[1] = a[0] * a[2]

a = np.ones(3)
kernel[1, 1](a)
print("result", a[1])
"""


@unsanitized
@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
@pytest.mark.parametrize("options", ["", "opt=False"])
def test_gdb_stops_at_a_python_line(tmp_path, options):
    (tmp_path / "program.py").write_text(PROGRAM.format(options=options))
    commands = ["set breakpoint pending on", "break program.py:7", "break program.py:11", "run"]
    commands += ["delete 1", "continue"]
    gdb = ["gdb", "-nx", "-batch", *(f"--eval-command={command}" for command in commands)]
    result = subprocess.run(
        [*gdb, "--args", sys.executable, "program.py"],
        cwd=tmp_path,
        env=os.environ | {"HEDDLE_BACKEND": "cpu"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    if "ptrace" in result.stderr:
        pytest.skip("this machine forbids debugging")
    # In optimised code several lines share an address, and gdb may show another of them.
    stop = "7\t    a[1] = a[0] * a[2]" if options else "Breakpoint 1,"
    assert stop in result.stdout, result.stdout + result.stderr
    assert "Breakpoint 2 (program.py:11) pending" in result.stdout and "Breakpoint 2," not in result.stdout
    assert "result 2.0" in result.stdout


def test_a_debugger_that_attaches_later_is_not_sent_to_another_file():
    """It opens each library by the name that the loader has for it, and would hang on a pipe."""
    program = """
import ctypes
pipes, names = [os.pipe() for _ in range(10)], []
visitor = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_char_p), ctypes.c_size_t, ctypes.c_void_p)
ctypes.CDLL(None).dl_iterate_phdr(visitor(lambda info, *_: names.append(info[1]) or 0), None)
[name] = [name for name in names if name.startswith(b"/proc/")]
assert not os.path.exists(name)
"""
    assert_quiet(run(LAUNCH + program, HEDDLE_BACKEND="cpu"))
