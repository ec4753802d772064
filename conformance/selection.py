"""The pytest plugin, loaded in every worker, that keeps only the cases of the tests which the runner chose.

A test of numba-cuda's is one case. One of Warp's is a function, which its file registers as a case for each
device, and often for each type as well.
"""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import pytest

# The name of the property by which a case's reports say which listed test it belongs to.
LISTED_AS = "listed_as"
_DEVICE = re.compile(r"_(cpu|cuda_\d+)$")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--chosen", type=Path, help="a file that names one test on each line")
    parser.addoption("--device", help="whose cases to prefer, as the end of their names: cpu or cuda_0")


@pytest.hookimpl(tryfirst=True)
def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    """pytest prints a letter for each subtest as it passes, and Warp's tests fail on any output."""
    return ("", "", "") if isinstance(report, pytest.SubtestReport) and not report.failed else None


def _possible_names(case: pytest.Function) -> list[str]:
    """Warp's list names a case by its function, by the kernel that it launches, or by its own name."""
    function = inspect.unwrap(case.function)
    function = getattr(function, "func", function)  # of a functools.partial
    names = [function.__qualname__]
    if function.__module__ == "warp.tests.unittest_utils" and function.__closure__:
        launcher = inspect.getclosurevars(function).nonlocals["test_func"]
        names.append(inspect.getclosurevars(launcher).nonlocals["kernel"].__name__)
    names.append(_DEVICE.sub("", case.name))
    return [case.nodeid, *(f"{case.nodeid.partition('::')[0]}::{name}" for name in names)]


def _device_of(case: pytest.Item) -> str | None:
    found = _DEVICE.search(case.name)
    return found and found[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    chosen = set(config.getoption("chosen").read_text().splitlines())
    cases = defaultdict(list)
    for case in items:
        if name := next((name for name in _possible_names(case) if name in chosen), None):
            case.user_properties.append((LISTED_AS, name))
            cases[name].append(case)
    kept = set()
    for own in cases.values():
        kept.update([case for case in own if _device_of(case) in (None, config.getoption("device"))] or own)
    items[:] = [case for case in items if case in kept]
