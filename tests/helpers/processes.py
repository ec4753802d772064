"""Ways to run a program in a process of its own."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from heddle import cuda

unsanitized = pytest.mark.skipif("san." in os.environ.get("LD_PRELOAD", ""), reason="needs a plain build")
HELPERS = Path(__file__).parent
TESTS = HELPERS.parent
PRELUDE = "import os, warnings\nimport numpy as np\nfrom heddle import cuda\n"
ROUND_TRIP = "assert cuda.to_device([1, 2]).copy_to_host().tolist() == [1, 2]\n"
LAUNCH = """
@cuda.jit
def number(a):
    a[cuda.grid(1)] = cuda.grid(1)

a = np.zeros(64)
number[16, 4](a)
assert a.tolist() == list(range(64))
"""


def run(program, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "HEDDLE_BACKEND"}
    return subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + textwrap.dedent(program)],
        env=inherited | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )


def assert_quiet(result):
    assert (result.returncode, result.stderr) == (0, "")


def assert_fails(result, pattern):
    assert result.returncode == 1
    assert re.search(pattern, result.stderr.strip().splitlines()[-1]), result.stderr


def build_mock_driver(folder):
    """Gives a function like `run`, with c/mock_driver.c in place of NVIDIA's driver."""
    source = TESTS / "c/mock_driver.c"
    declarations = (TESTS.parent / "src/backends/cuda/api.h").read_text()
    symbols = {name + suffix for name, suffix in re.findall(r"X\((cu\w+), *(\w*),", declarations)}
    aliases = [f"-Wl,--defsym={name}=succeed" for name in symbols if f" {name}(" not in source.read_text()]
    subprocess.run(["cc", "-shared", "-fPIC", source, *aliases, "-o", folder / "libcuda.so.1"], check=True)
    return lambda program, **variables: run(program, LD_LIBRARY_PATH=folder, **variables)


def in_child(statement):
    """A program that runs `statement` in a forked child, and exits as the child did."""
    return f"if os.fork():\n    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))\n{statement}"


def on_this_backend(program, **variables):
    return run(program, HEDDLE_BACKEND="gpu" if cuda.get_current_device().is_gpu else "cpu", **variables)


def heddle_command(*words):
    """A program that does what the `heddle` command does."""
    return f"import sys, heddle.__main__\nsys.argv[1:] = {words}\nsys.exit(heddle.__main__.main())"


def old_compiler_in(folder):
    """Variables that choose a C compiler without __builtin_convertvector, as GCC 8 is."""
    compiler = folder / "cc"
    compiler.write_text('#!/bin/sh\nexec cc "-D__builtin_convertvector(x, type)=unknown(x, type)" "$@"\n')
    compiler.chmod(0o700)
    return {"HEDDLE_BACKEND": "cpu", "CC": compiler}
