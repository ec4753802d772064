"""python -m bench [SECTION ...]"""

import argparse
import importlib.metadata
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable

from bench import (
    algorithms,
    arithmetic,
    arrays,
    checking,
    compiling,
    copies,
    cpu,
    gradients,
    launch,
    memory,
    operators,
    scaling,
    startup,
    tapes,
    throughput,
    ufuncs,
    views,
    warp,
)
from bench.measure import empty_caches
from bench.ordinary import section as ordinary

SECTIONS: dict[str, Callable[..., None]] = {
    "import": startup.imports,
    "start": startup.first_result,
    "compile": compiling.run,
    "launch": launch.run,
    "ordinary": ordinary.run,
    "kernels": throughput.run,
    "cpu": cpu.run,
    "copies": copies.run,
    "arrays": arrays.run,
    "ufuncs": ufuncs.run,
    "algorithms": algorithms.run,
    "arithmetic": arithmetic.run,
    "views": views.run,
    "warp": warp.run,
    "operators": operators.run,
    "gradients": gradients.run,
    "tapes": tapes.run,
    "checking": checking.run,
    "scaling": scaling.run,
    "memory": memory.run,
}
SECTION_LIMIT_SECONDS = 240


def describe_machine() -> str:
    script = "from heddle import cuda; print(cuda.get_current_device().name)"
    device = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    installed = {package.name: package.version for package in importlib.metadata.distributions()}
    peers = [name for name in sorted(installed) if name.startswith(("numpy", "numba", "cupy", "warp"))]
    versions = ", ".join(f"{name} {installed[name]}" for name in peers)
    return f"{device}; {len(os.sched_getaffinity(0))} cores; Python {platform.python_version()}, {versions}"


def run_apart(section: str) -> bool:
    """A process of its own gives a section empty caches, and keeps its crash or hang from the others."""
    command = [sys.executable, "-u", "-m", "bench", "--here", section, *sys.argv[1:]]
    with empty_caches() as environment:
        try:
            return subprocess.run(command, env=environment, timeout=SECTION_LIMIT_SECONDS).returncode == 0
        except subprocess.TimeoutExpired:
            return False


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    parser.add_argument("--here", choices=SECTIONS, help="run one section in this process, for a profiler")
    ordinary.add_options(parser)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if arguments.here:
        SECTIONS[arguments.here](*[arguments] if arguments.here == "ordinary" else [])
        return
    os.environ["PYTHONWARNINGS"] = "ignore"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a checkout needs the bytecode that pip gave its peers
    start = time.perf_counter()
    print(describe_machine(), flush=True)
    failed = [section for section in arguments.sections or SECTIONS if not run_apart(section)]
    print(f"\nTook {time.perf_counter() - start:.0f} s")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


main()
