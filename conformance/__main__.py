"""Runs the listed tests of numba-cuda and of Warp, and compares the failures with those that are expected.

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

from conformance import listing, wheel
from conformance.suites import BUILD, HERE, NUMBA, PEER, SUITES, WARP, Suite
from conformance.verdicts import Recorder, Verdict, summary, write_junit

# A kernel that hangs never returns to the interpreter, so a signal could not end it.
_TIMEOUT = ["--timeout=120", "--timeout-method=thread"]
_PLUGINS = ["conformance.selection", "xdist.plugin", "pytest_timeout", "no:cacheprovider"]


def _parse() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("python -m conformance", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "names", nargs="*", help="numba-cuda or warp; and groups, files such as test_math, or test_math::TEST"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run only one in N of those tests")
    parser.add_argument("--wheel", type=Path, help="the suite's wheel, or the folder it was unpacked into")
    parser.add_argument("--peer", action="store_true", help="run them on the real package instead")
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


def _choose(words: list[str]) -> dict[Suite, list[listing.Test]]:
    suites = [SUITES[word] for word in words if word in SUITES] or SUITES.values()
    names = [word for word in words if word not in SUITES]
    listed = {suite: listing.listed_tests(suite) for suite in suites}
    for name in names:
        if not any(test.is_named_by(name) for tests in listed.values() for test in tests):
            raise SystemExit(f"no listed test is in {name}")
    chosen = {
        suite: [test for test in tests if not names or any(map(test.is_named_by, names))]
        for suite, tests in listed.items()
    }
    return {suite: tests for suite, tests in chosen.items() if tests}


def _prepare_environment(suite: Suite, peer: bool, scratch: str) -> None:
    """Workers and the tests' own children inherit it. Every cache starts empty, unless it is named."""
    for variable in ("HEDDLE_CACHE_DIR", "NUMBA_CACHE_DIR", "CUDA_CACHE_PATH", "WARP_CACHE_PATH"):
        os.environ.setdefault(variable, os.path.join(scratch, variable))
    paths = [str(HERE.parent), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    paths += [str(WARP.copy)] if suite is WARP else []
    os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # some import whole frameworks, in every worker
    if peer:
        os.environ[PEER] = "1"
    elif suite is NUMBA:
        from heddle import dropin

        dropin.install()


def _run(
    suite: Suite, tests: list[listing.Test], options: list[str], scratch: str
) -> tuple[list[Verdict], int]:
    chosen = Path(scratch, "chosen")
    chosen.write_text("\n".join(test.name for test in tests))
    arguments = [f"--rootdir={suite.tests}", *(word for plugin in _PLUGINS for word in ("-p", plugin))]
    arguments += ["-q", "--disable-warnings", "--continue-on-collection-errors", f"--chosen={chosen}"]
    files = [str(suite.tests / file) for file in dict.fromkeys(test.file for test in tests)]
    recorder = Recorder(tests)
    status = pytest.main([*arguments, *_TIMEOUT, *suite.pytest_options, *options, *files], plugins=[recorder])
    return list(recorder.verdicts.values()), status


def _unexpected_failures(
    suite: Suite, verdicts: list[Verdict], expected: list[listing.Expected]
) -> list[str]:
    excused = {name for entry in expected for name in entry.names}
    return [
        f"fails: {verdict.test.name}: {summary(verdict.problem)}"
        for verdict in verdicts
        if not (verdict.passed or verdict.test.name in excused or (suite.may_skip and verdict.skipped))
    ]


def _unexpected_passes(suite: Suite, verdicts: list[Verdict], expected: list[listing.Expected]) -> list[str]:
    passed = {verdict.test.name for verdict in verdicts if verdict.passed}
    return [
        f"passes, but is in {suite.expected_failures.name}: {entry.pattern}"
        for entry in expected
        if passed.issuperset(entry.names) and not entry.is_flaky
    ]


def _print_totals(suite: Suite, verdicts: list[Verdict]) -> None:
    for group in dict.fromkeys(verdict.test.group for verdict in verdicts):
        members = [verdict for verdict in verdicts if verdict.test.group == group]
        passed, skipped = sum(each.passed for each in members), sum(each.skipped for each in members)
        label = group if suite is NUMBA else f"{suite.name}-{group}"
        print(f"{label} {passed}/{len(members)}" + (f", with {skipped} skipped" if skipped else ""))


def _check(suite: Suite, tests: list[listing.Test], given: argparse.Namespace, options: list[str]) -> int:
    wheel.unpack(suite, given.wheel)
    backend = "gpu" if given.peer and suite is NUMBA else _backend()
    expected = [] if given.peer else listing.expected_failures(suite, backend)
    tests = [test for test in tests if given.gpu_tests or backend == "gpu" or not test.needs_gpu]
    if not tests:
        raise SystemExit("those tests need a GPU: --gpu-tests tries them all the same")
    is_whole = all(word in SUITES for word in given.names)
    quiet = ["--tb=short", "--no-summary", "--assert=plain"] if is_whole else []
    device = f"--device={'cuda_0' if backend == 'gpu' else 'cpu'}"
    started = time.perf_counter()
    with tempfile.TemporaryDirectory(prefix="heddle-conformance-") as scratch:
        _prepare_environment(suite, given.peer, scratch)
        verdicts, status = _run(suite, tests[:: given.every], [*quiet, device, *options], scratch)
    if not is_whole:  # -k and -x leave some out on purpose
        verdicts = [verdict for verdict in verdicts if verdict.ran or verdict.problem]
    report = BUILD / f"{suite.report_stem}{'-peer' if given.peer else ''}.xml"
    write_junit(verdicts, report, whole_names=suite is WARP)

    surprises = _unexpected_failures(suite, verdicts, expected) + _unexpected_passes(
        suite, verdicts, expected
    )
    for surprise in surprises:
        print(surprise)
    _print_totals(suite, verdicts)
    subject = suite.distribution if given.peer else f"heddle's {backend.upper()} backend"
    print(f"{time.perf_counter() - started:.1f} s on {subject}")
    return int(bool(surprises) or status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED))


def main() -> int:
    given, options = _parse()
    chosen = _choose(given.names)
    if len(chosen) == 1:
        return _check(*chosen.popitem(), given, options)
    if given.wheel:
        raise SystemExit("--wheel is for one suite: name numba-cuda or warp")
    flags = [word for word in sys.argv[1:] if word not in given.names]
    status = 0
    for suite, tests in chosen.items():  # each in its own process, since they set up imports differently
        names = [name for name in given.names if any(test.is_named_by(name) for test in tests)]
        status |= subprocess.run([sys.executable, "-m", "conformance", suite.name, *names, *flags]).returncode
    return int(bool(status))


if __name__ == "__main__":
    sys.exit(main())
