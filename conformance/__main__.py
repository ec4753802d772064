"""Runs the listed tests of numba-cuda, and compares the failures with expected-failures.txt.

Options that are not named here, such as -x, -k or -n, go to pytest. Put them last.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from conformance import listing, stand_ins, wheel
from conformance.verdicts import Recorder, Verdict, summary, write_junit

# A kernel that hangs never returns to the interpreter, so a signal could not end it.
_TIMEOUT = ["--timeout=120", "--timeout-method=thread"]


def _parse() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("python -m conformance", description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", help="groups, files such as test_math, or test_math::TEST")
    parser.add_argument("--wheel", type=Path, help="numba-cuda's wheel, or the folder it was unpacked into")
    parser.add_argument("--peer", action="store_true", help="run them on the real numba-cuda instead")
    parser.add_argument("--gpu-tests", action="store_true", help="on the CPU, also try those that need a GPU")
    unknown = parser.parse_known_args()[1]
    first = sys.argv.index(unknown[0]) if unknown else len(sys.argv)  # or the 2 of `-n 2` would be a name
    return parser.parse_args(sys.argv[1:first]), sys.argv[first:]


def _backend() -> str:
    """Asked of another process, so that this one has no context when it forks or starts its workers."""
    code = "from heddle import cuda; print(cuda.get_current_device().is_gpu)"
    answer = subprocess.run([sys.executable, "-W", "ignore", "-c", code], stdout=subprocess.PIPE, text=True)
    if answer.returncode:
        raise SystemExit("heddle has no device to run the tests on")
    return "gpu" if answer.stdout.strip() == "True" else "cpu"


def _choose(names: list[str], with_gpu_tests: bool) -> list[listing.Test]:
    tests = listing.listed_tests()
    for name in names:
        if not any(test.is_named_by(name) for test in tests):
            raise SystemExit(f"no listed test is in {name}")
    named = [test for test in tests if not names or any(map(test.is_named_by, names))]
    return [test for test in named if with_gpu_tests or not test.needs_gpu]


def _prepare_environment(peer: bool, scratch: str) -> None:
    """Workers and the tests' own children inherit it. Every cache starts empty, unless it is named."""
    for variable in ("HEDDLE_CACHE_DIR", "NUMBA_CACHE_DIR", "CUDA_CACHE_PATH"):
        os.environ.setdefault(variable, os.path.join(scratch, variable))
    paths = [str(listing.HERE.parent), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # some import whole frameworks, in every worker
    if peer:
        os.environ[stand_ins.PEER] = "1"
    else:
        from heddle import dropin

        dropin.install()


def _run(tests: list[listing.Test], options: list[str], scratch: str) -> tuple[list[Verdict], int]:
    chosen = Path(scratch, "chosen")
    chosen.write_text("\n".join(test.name for test in tests))
    files = [str(wheel.PACKAGE / file) for file in dict.fromkeys(test.file for test in tests)]
    plugins = [
        "-p",
        "conformance.selection",
        "-p",
        "xdist.plugin",
        "-p",
        "pytest_timeout",
        "-p",
        "no:cacheprovider",
    ]
    fixed = [
        "-q",
        "--disable-warnings",
        "--continue-on-collection-errors",
        "--maxschedchunk=1",
        f"--chosen={chosen}",
    ]
    recorder = Recorder(tests)
    arguments = [f"--rootdir={wheel.PACKAGE}", *plugins, *fixed, *_TIMEOUT, *options, *files]
    status = pytest.main(arguments, plugins=[recorder])
    return list(recorder.verdicts.values()), status


def _surprises(verdicts: list[Verdict], expected: dict[str, str]) -> list[str]:
    return [
        f"passes, but is in {listing.EXPECTED_FAILURES.name}: {verdict.test.name}"
        if verdict.passed
        else f"fails: {verdict.test.name}: {summary(verdict.problem)}"
        for verdict in verdicts
        if verdict.passed == (verdict.test.name in expected)
    ]


def main() -> int:
    given, options = _parse()
    wheel.unpack(given.wheel)
    backend = "gpu" if given.peer else _backend()
    expected = {} if given.peer else listing.expected_failures(backend)
    tests = _choose(given.names, given.gpu_tests or backend == "gpu")
    if not tests:
        raise SystemExit("those tests need a GPU: --gpu-tests tries them all the same")
    started = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="heddle-conformance-") as scratch:
        _prepare_environment(given.peer, scratch)
        quiet = [] if given.names else ["--tb=short", "--no-summary", "--assert=plain"]
        verdicts, status = _run(tests, [*quiet, *options], scratch)
    if given.names:  # -k and -x leave some out on purpose
        verdicts = [verdict for verdict in verdicts if verdict.ran or verdict.problem]
    write_junit(verdicts, wheel.BUILD / ("conformance-peer.xml" if given.peer else "conformance.xml"))

    surprises = _surprises(verdicts, expected)
    for surprise in surprises:
        if not given.names or surprise.startswith("passes"):  # pytest has told of the others
            print(surprise)
    for group in dict.fromkeys(verdict.test.group for verdict in verdicts):
        passes = [verdict.passed for verdict in verdicts if verdict.test.group == group]
        print(f"{group} {sum(passes)}/{len(passes)}")
    subject = "numba-cuda" if given.peer else f"heddle's {backend.upper()} backend"
    print(f"{time.perf_counter() - started:.1f} s on {subject}")
    return int(bool(surprises) or status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED))


if __name__ == "__main__":
    sys.exit(main())
